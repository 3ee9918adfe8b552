"""Folders of IDX files, laid out as MNIST's are."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from ..datasets import read_idx
from . import limits
from .labels import Labels
from .options import Roles
from .text import Refusal, listed
from .typed import ImageData, ImageReading

_NAME = re.compile(r"[-._](idx\d?([-.]\w+)?|ubyte)(\.gz)?$", re.IGNORECASE)


def is_idx(path: Path) -> bool:
    """Whether this is an IDX file, or a folder with some."""
    return bool(_files(path))


def _files(path: Path) -> list[Path]:
    found = sorted(path.iterdir()) if path.is_dir() else [path]
    found = [p for p in found if _NAME.search(p.name) and p.name[0] != "." and p.is_file()]
    return [p for p in found if p.suffix != ".gz" or p.with_suffix("") not in found]


def _find(folder: Path, test: bool, labels: bool) -> Path | None:
    found = [
        path
        for path in _files(folder)
        if bool(re.search("test|t10k", path.name.lower())) == test
        and bool(re.search("label|idx1", path.name.lower())) == labels
    ]
    if len(found) > 1:
        raise Refusal(f"{folder} has several data sets: {listed(p.name for p in found)}. Keep one")
    return found[0] if found else None


def _read(path: Path) -> np.ndarray:
    try:
        array = read_idx(path, max_bytes=limits.NUMBERS)
    except ValueError as error:
        raise Refusal(str(error)) from None
    if not array.size:
        raise Refusal(f"{path} is empty")
    if array.dtype.kind == "f" and not (finite := np.isfinite(array)).all():
        raise Refusal(f"{path}, item {np.argwhere(~finite)[0, 0] + 1}: it has NaN or infinity")
    return array


def _images(path: Path) -> np.ndarray:
    array = _read(path)
    if array.ndim == 1:
        raise Refusal(f"{path} has one number per item, so it holds labels and not images")
    return array[..., None] if array.ndim == 3 else array


def _pair(folder: Path, test: bool) -> tuple[np.ndarray, np.ndarray] | None:
    images, labels = _find(folder, test, False), _find(folder, test, True)
    if images is None and labels is None:
        return None
    if images is None or labels is None:
        lacking = "images" if images is None else "labels"
        raise Refusal(f"{images or labels} has no file of {lacking} beside it")
    x, y = _images(images), _read(labels)
    if y.shape != (len(x),):
        raise Refusal(f"{images} has {len(x):,} images, but {labels.name} has the shape {y.shape}")
    return x, y


def training_idx(folder: Path, roles: Roles) -> ImageData:
    pairs = [pair for test in (False, True) if (pair := _pair(folder, test))]
    if len(shapes := {x.shape[1:] for x, _ in pairs}) > 1:
        raise Refusal(f"{folder}: the training and test images differ in shape: {sorted(shapes)}")
    x, y = (np.concatenate(arrays) for arrays in zip(*pairs, strict=True))
    limits.check_size(folder, len(x), x[0].size, "Use fewer images")
    notes = [f"Read {len(x):,} images of {' x '.join(map(str, x.shape[1:]))} from IDX files."]
    test = np.arange(len(pairs[0][0]), len(x)) if len(pairs) == 2 else None
    if test is not None:
        notes.append("The test rows are those of the folder's test files.")
    labels = Labels.of(pl.Series(y).cast(pl.String), keep_case=True)
    return ImageData(x, labels, test, ImageReading(shape=x.shape[1:]), notes, "idx")


class IdxRows:
    """The images of an IDX file, or a folder's test images."""

    kept = ()

    def __init__(self, path: Path, inputs: ImageReading) -> None:
        file = (_find(path, True, False) or _find(path, False, False)) if path.is_dir() else path
        if file is None:
            raise Refusal(f"{path} has no IDX file of images")
        self._images = _images(file)
        if (shape := self._images.shape[1:]) != inputs.shape:
            raise Refusal(f"{file} has images of shape {shape}; the model needs {inputs.shape}")
        self.notes = [f"Read the images of {file.name}."]

    def __iter__(self) -> Iterator[tuple[np.ndarray, list[list[str]]]]:
        size = max(1, 2**22 // self._images[0].size)
        for start in range(0, len(self._images), size):
            yield self._images[start : start + size], []
