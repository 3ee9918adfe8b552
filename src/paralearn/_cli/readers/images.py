"""Folders of images, of any size and mode, as arrays of one shape."""

import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from PIL import Image, ImageOps, UnidentifiedImageError

from . import limits
from .labels import Labels
from .options import Roles
from .text import Refusal, counted, encodable, listed
from .typed import ImageData, ImageReading

# Pillow knows other formats, but hands some of them to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM")
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}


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


def read_image(path: Path, shape: Sequence[int]) -> np.ndarray | None:
    """Upright, on white, and stretched to (height, width, 1 or 3). None if it is no image."""
    if not path.is_file():
        return None
    height, width, channels = shape
    too_large = Refusal(f"{path} is past the limit of {limits.IMAGE_PIXELS:,} pixels")
    Image.init()
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of odd metadata, and of sizes within our own limit.
        try:
            opened = Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
            if opened.width * opened.height > limits.IMAGE_PIXELS:
                raise too_large
            opened.draft(None, (2 * max(height, width),) * 2)
            image = _flattened(ImageOps.exif_transpose(opened))
            image = image.convert("L" if channels == 1 else "RGB")
            return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)).reshape(
                shape
            )
        except UnidentifiedImageError:
            return None
        except (Image.DecompressionBombError, Refusal):
            raise too_large from None
        except Exception as error:  # Each decoder has exceptions of its own.
            raise Refusal(
                f"{path} is a damaged image ({error!s:.200}). Remove or replace it"
            ) from None


def _flattened(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255.
        values = np.nan_to_num(np.asarray(image, np.float32))
        top = values.max()
        full = 65535 if image.mode.startswith("I;16") or top > 255 else 255
        full = 1 if image.mode == "F" and top <= 1 else full
        return Image.fromarray((values * (255 / full)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


def _stray_notes(strays: Sequence[Path], root: Path, reason: str = "not images") -> list[str]:
    names = listed((path.relative_to(root).as_posix() for path in strays), 5)
    return [f"Skipped {counted(len(strays), 'file')}, as {reason}: {names}."] if strays else []


def training_images(folder: Path, roles: Roles) -> ImageData:
    entries = sorted(path for path in folder.iterdir() if not _hidden(path.name))
    folders = [path for path in entries if path.is_dir()]
    if not folders:
        raise Refusal(f"{folder} has neither IDX files nor a subfolder of images for each class")
    if all(path.name.lower() in _SPLITS for path in folders):
        raise Refusal(
            f"{folder} has the subfolders {listed(path.name for path in folders)}, which are not "
            "classes. Give the folder that holds one subfolder per class"
        )
    files = [(path, place.name) for place in folders for path in files_under(place)]
    shape = (roles.size, roles.size, 3)
    limits.check_size(
        folder, len(files), 3 * roles.size**2, "Use fewer images, or a smaller --size"
    )
    images, names, strays = np.empty((len(files), *shape), np.uint8), list[str](), []
    for path, name in files:
        if (image := read_image(path, shape)) is None:
            strays.append(path)
        else:
            images[len(names)] = image
            names.append(encodable(name))
    if not names:
        raise Refusal(f"{folder} has no images in its subfolders, in any of {', '.join(_FORMATS)}")
    notes = [f"Read {counted(len(names), 'image')}, resized to {roles.size} x {roles.size} in RGB."]
    notes += _stray_notes(strays, folder)
    notes += _stray_notes([p for p in entries if not p.is_dir()], folder, "in no class's folder")
    if unused := sorted({encodable(path.name) for path in folders} - set(names)):
        notes.append(f"Skipped, as having no images: {listed(unused)}.")
    labels = Labels.of(pl.Series(names), roles.keep_case)
    return ImageData(images[: len(names)], labels, None, ImageReading(shape=shape), notes, "images")


class ImageRows:
    """One image, or all under a folder, read as in training, beside their files' names."""

    kept = ("file",)

    def __init__(self, path: Path, inputs: ImageReading) -> None:
        if len(inputs.shape) != 3 or inputs.shape[2] not in (1, 3):
            raise Refusal(f"{path} is not an IDX file, which is what this model reads")
        self._path, self._inputs = path, inputs
        self.notes: list[str] = []

    def __iter__(self) -> Iterator[tuple[np.ndarray, list[list[str]]]]:
        path, shape = self._path, self._inputs.shape
        root, files = (path, files_under(path)) if path.is_dir() else (path.parent, [path])
        size, strays = max(1, 2**22 // int(np.prod(shape))), []
        for start in range(0, len(files), size):
            read = {file: read_image(file, shape) for file in files[start : start + size]}
            strays += [file for file, image in read.items() if image is None]
            if images := {file: image for file, image in read.items() if image is not None}:
                names = [encodable(file.relative_to(root).as_posix()) for file in images]
                yield np.stack(list(images.values())), [names]
        if len(strays) == len(files):
            problem = "has no images" if path.is_dir() else "is not an image"
            raise Refusal(f"{path} {problem}, and the model was trained on images")
        self.notes += _stray_notes(strays, root)
