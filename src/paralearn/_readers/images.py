"""Folders of images, with a subfolder for each class."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from ..learners import _pictures as pictures
from . import limits
from .labels import Labels
from .options import Roles
from .text import Refusal, counted, encodable, label_key, listed, words
from .typed import ImageData, ImageReading

_SPLIT = re.compile(
    r"\b(?:(?P<train>train(?:ing|val)?|(?:fold|split|part)(?= ?\d))|(?P<test>test(?:ing)?|holdout)"
    r"|(?P<validation>val(?:id(?:ation|ate)?)?|dev|eval(?:uation)?)) ?(?:set|data|images)? ?\d*\b"
)
#: So many of a column's files, at this shape, set its levels.
_SAMPLE_FILES, _SAMPLE_SHAPE = 256, (100, 100, 3)


def read_image(path: Path, shape: Sequence[int], deep: bool = False) -> np.ndarray | None:
    try:
        return pictures.read_image(path, shape, deep)
    except ValueError as error:
        raise Refusal(str(error)) from None


def _levels(sample: np.ndarray, notes: list[str]) -> pictures.Levels:
    black, white = pictures.levels_of(sample)
    notes.append(f"Took {black:g} as black and {white:g} as white, in images past 8 bits.")
    return black, white


def column_levels(paths: Sequence[str], notes: list[str]) -> pictures.Levels | None:
    """Black and white for the images of more than 8 bits among these files, if there are any."""
    some = paths[:: 1 + len(paths) // _SAMPLE_FILES]
    images = (read_image(Path(path), _SAMPLE_SHAPE, deep=True) for path in some)
    deep = [image for image in images if image is not None and image.dtype != np.uint8]
    return _levels(np.stack(deep), notes) if deep else None


def on_one_scale(data: ImageData, train: np.ndarray) -> ImageData:
    """The images on the scale that these training rows give."""
    if data.deep is None or not len(data.deep):
        return data
    rows = rows if len(rows := np.intersect1d(train, data.deep)) else data.deep
    sample = data.images[rows[:: 1 + len(rows) * data.images[0].size // 2**23]]
    levels, images = _levels(sample, data.notes), data.images.copy()
    for row in data.deep:
        images[row] = pictures.scaled(images[row], levels)
    reading = ImageReading(shape=data.reading.shape, levels=levels)
    return replace(data, images=images, reading=reading, deep=None)


def _hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def files_under(folder: Path) -> list[Path]:
    """Sorted by path. Hidden files and folders are not the user's data."""

    def fail(error: OSError) -> None:
        raise error

    found, seen = [], set()
    for root, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        if (real := os.path.realpath(root)) in seen:  # Links may lead to one folder twice.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not _hidden(name))
        found += [Path(root, name) for name in names if not _hidden(name)]
    return sorted(found)


def _stray_notes(strays: Sequence[Path], root: Path, reason: str = "not images") -> list[str]:
    names = listed((_name(path, root) for path in strays), 5)
    return [f"Skipped {counted(len(strays), 'file')}, as {reason}: {names}."] if strays else []


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not _hidden(path.name))


def _split(folder: Path) -> re.Match[str] | None:
    return _SPLIT.search(" ".join(words(folder.name)))


def _class_folders(root: Path) -> dict[Path, str]:
    """Each class's folders, and whether they are for "train", "validation" or "test"."""
    if not (folders := _subfolders(root)):
        raise Refusal(f"{root} has neither IDX files nor a subfolder of images for each class")
    splits = {folder: found for folder in folders if (found := _split(folder))}
    inside: dict[Path, str] = {}
    for folder, found in splits.items():
        while len(classes := _subfolders(folder)) == 1 and _split(classes[0]):
            folder = classes[0]  # An archive often unpacks to train/train.
        inside |= dict.fromkeys(classes, str(found.lastgroup))
    names = {label_key(folder.name) for folder, split in inside.items() if split == "train"}
    # Among other vehicles that have subfolders of their own, `train` is a class.
    rivals = len(splits) == 1 and any(_subfolders(f) for f in folders if f not in splits)
    if len(names) > 1 and not rivals:
        labelled = {folder.parent for folder in inside if label_key(folder.name) in names}
        return {folder: split for folder, split in inside.items() if folder.parent in labelled}
    plain = [found.lastgroup for found in splits.values() if found[0] == found.string]
    kinds = {found.lastgroup for found in splits.values() if len(splits) == len(folders)}
    if len(plain) == len(folders) or len(set(plain)) > 1 or len(kinds) > 1:
        raise Refusal(
            f"{root} has the subfolders {listed(path.name for path in splits)}, which are not "
            "classes. Give a folder that holds one subfolder per class"
        )
    return dict.fromkeys(folders, "train")


def training_images(root: Path, roles: Roles) -> ImageData:
    folders, shape = _class_folders(root), (roles.size, roles.size, 3)
    files = {path: folder for folder in folders for path in files_under(folder)}
    limits.check_size(root, len(files), 3 * roles.size**2, "Use fewer images, or a smaller --size")
    images = np.empty((len(files), *shape), np.uint8)
    places, deep, strays = list[Path](), list[bool](), list[Path]()
    for path, folder in files.items():
        if (image := read_image(path, shape, deep=True)) is None:
            strays.append(path)
            continue
        images = images.astype(np.result_type(images, image), copy=False)
        images[len(places)] = image
        places.append(folder)
        deep.append(image.dtype != np.uint8)
    if not places:
        raise Refusal(
            f"{root} has no images in its subfolders, in any of {', '.join(pictures.FORMATS)}"
        )
    notes = _stray_notes(strays, root)
    loose = [path for path in files_under(root) if folders.keys().isdisjoint(path.parents)]
    notes += _stray_notes(loose, root, "in no class's folder")
    if unused := sorted(folders.keys() - set(places)):
        notes.append(f"Skipped, as having no images: {listed(_name(p, root) for p in unused)}.")
    held = {}
    for split in ("validation", "test"):
        if len(rows := np.flatnonzero([folders[place] == split for place in places])):
            held[split] = rows
            names = listed(sorted({_name(places[row].parent, root) for row in rows}))
            notes.append(f"The {split} rows are the images in {names}.")
    labels = Labels.of(pl.Series([encodable(place.name) for place in places]), roles.keep_case)
    parts = labels, held.get("test"), ImageReading(shape=shape), notes, "images"
    skipped = set(strays)
    more = np.flatnonzero(deep), tuple(path for path in files if path not in skipped)
    return ImageData(images[: len(places)], *parts, held.get("validation"), *more)


def _name(path: Path, root: Path) -> str:
    return encodable(path.relative_to(root).as_posix())


class ImageRows:
    """One image, or all under a folder, read as in training, beside their files' names."""

    kept = ("file",)

    def __init__(self, path: Path, inputs: ImageReading) -> None:
        if len(inputs.shape) != 3 or inputs.shape[2] not in (1, 3):
            raise Refusal(f"{path} is not an IDX file, which is what this model reads")
        self._path, self._inputs = path, inputs
        self.notes: list[str] = []

    def _read(self, path: Path) -> np.ndarray | None:
        image = read_image(path, self._inputs.shape, deep=bool(levels := self._inputs.levels))
        deep = image is not None and image.dtype != np.uint8
        return pictures.scaled(image, levels) if image is not None and levels and deep else image

    def __iter__(self) -> Iterator[tuple[np.ndarray, list[list[str]]]]:
        path, shape = self._path, self._inputs.shape
        root, files = (path, files_under(path)) if path.is_dir() else (path.parent, [path])
        size, strays = max(1, 2**22 // int(np.prod(shape))), []
        for start in range(0, len(files), size):
            read = {file: self._read(file) for file in files[start : start + size]}
            strays += [file for file, image in read.items() if image is None]
            if images := {file: image for file, image in read.items() if image is not None}:
                yield np.stack(list(images.values())), [[_name(file, root) for file in images]]
        if len(strays) == len(files):
            problem = "has no images" if path.is_dir() else "is not an image"
            raise Refusal(f"{path} {problem}, and the model was trained on images")
        self.notes += _stray_notes(strays, root)
