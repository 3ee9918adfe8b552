"""Images of any size and mode as arrays: for an encoder, and for the command. It needs no JAX."""

import contextlib
import os
import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, PngImagePlugin, UnidentifiedImageError

# Pillow knows other formats, but hands some of them to outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM")
MOST_PIXELS = 150_000_000
#: What makes an image upright, by its EXIF orientation.
_UPRIGHT = dict(zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), strict=True))

#: The values that stand for black and for white in images of more than 8 bits.
Levels = tuple[float, float]


def read_image(path: Path, shape: Sequence[int] | None, deep: bool = False) -> np.ndarray | None:
    """Upright, on white, and stretched to any (height, width, 1 or 3). None if it is no image.

    It is in bytes, but with `deep` an image of more than 8 bits keeps its own values, as float32.
    """
    if not path.is_file():
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of odd metadata, and of sizes within our own limit.
        try:
            with _open(path) as image:
                if image.width * image.height > MOST_PIXELS:
                    raise Image.DecompressionBombError
                if shape:
                    image.draft(None, (2 * max(shape[:2]),) * 2)
                planes = _deep_planes(image, path) if deep else []
                planes = planes or [_flattened(image, "L" if shape and shape[2] == 1 else "RGB")]
                with contextlib.suppress(Exception):  # EXIF may be absent, or damaged in any way.
                    turn = _UPRIGHT[image.getexif()[ExifTags.Base.Orientation]]
                    planes = [plane.transpose(turn) for plane in planes]
            return _stacked(planes, shape)
        except UnidentifiedImageError:
            return None
        except Image.DecompressionBombError:
            raise ValueError(f"{path} is past the limit of {MOST_PIXELS:,} pixels") from None
        except PermissionError:
            raise
        except Exception as error:  # Each decoder has exceptions of its own.
            problem = f"is a damaged image ({error!s:.200}). Remove or replace it"
            raise ValueError(f"{path} {problem}") from None


def picture(value: Any, levels: Levels | None = None) -> np.ndarray:
    """RGB bytes from a path, a PIL image, or an array of shape (height, width[, 1 to 4])."""
    if isinstance(value, str | os.PathLike):
        if (array := read_image(Path(value), None, deep=bool(levels))) is None:
            there = os.path.isfile(value)
            reason = f"It is none of {', '.join(FORMATS)}" if there else "No such file"
            raise ValueError(f"cannot read the image {os.fspath(value)}: {reason}")
    else:
        image = value if isinstance(value, Image.Image) else _from_array(value)
        array = _stacked((levels and _deep_planes(image)) or [_flattened(image, "RGB")], None)
    if levels and array.dtype != np.uint8:
        array = scaled(array, levels).round()
    return array.astype(np.uint8)


def levels_of(sample: np.ndarray) -> Levels:
    """Black and white for deep images with these values."""
    least, low, high, most = np.quantile(sample, [0, 0.01, 0.99, 1]).tolist()
    if high > low:  # A few dead or hot pixels would squeeze all the others together.
        least, most = max(least, 2 * low - high), min(most, 2 * high - low)
    return least, most


def scaled(images: np.ndarray, levels: Levels) -> np.ndarray:
    """From a deep image's own values to 0 to 255, unrounded."""
    low, high = levels
    return ((images - low) * (255 / (high - low or 1))).clip(0, 255)


def _stacked(planes: list[Image.Image], shape: Sequence[int] | None) -> np.ndarray:
    if shape:
        planes = [each.resize((shape[1], shape[0]), Image.Resampling.BILINEAR) for each in planes]
    array = np.dstack([np.asarray(plane) for plane in planes])
    return np.broadcast_to(array, shape or (*array.shape[:2], 3))


def _from_array(value: Any) -> Image.Image:
    array = np.asarray(value)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.ndim < 2 or array.shape[2:] not in ((), (2,), (3,), (4,)) or not array.size:
        found = f"shape {array.shape}" if array.ndim else repr(value)
        raise ValueError(
            f"an image is a path, a PIL image, or an array with its channels last; got {found:.60}"
        )
    top = 255 if array.dtype.kind in "iu" else 1
    if array.dtype.kind not in "biuf" or not 0 <= array.min() <= array.max() <= top:
        raise ValueError("an image's array holds whole numbers to 255, or floats from 0 to 1")
    return Image.fromarray(np.round(array * (255 / top)).astype(np.uint8))


def _open(path: Path) -> ImageFile.ImageFile:
    """Leniently, as only metadata is read yet. The pixels must be whole."""
    Image.init()
    PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY
    ImageFile.LOAD_TRUNCATED_IMAGES = True
    try:
        return Image.open(path, formats=[name for name in FORMATS if name in Image.OPEN])
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = False


def _deep_planes(image: Any, path: Path | None = None) -> list[Image.Image]:
    """Each channel as floats, if the image has more than 8 bits."""
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image, np.float32)
        finite = np.abs(values) < 1e30  # Maps mark a gap with NaN, or the least float.
        least = values[finite].min() if finite.any() else 0
        return [Image.fromarray(np.where(finite, values, least))]
    if not path or not image.tile or not re.search(r"\bRGB[AX]?;16[BLN]", str(image.tile[0].args)):
        return []
    # Of 16-bit colour, Pillow keeps the high bytes. In the other byte order, it keeps the low ones.
    with _open(path) as low:
        low.tile = [tile._replace(args=_swapped(tile.args)) for tile in low.tile]
        values = 256 * np.asarray(image, np.float32) + np.asarray(low)
    if image.mode == "RGBA" and values[..., 3].min() < 65_535:
        return []
    return [Image.fromarray(values[..., channel]) for channel in range(3)]


def _swapped(args: Any) -> Any:
    if not isinstance(args, str):
        return (_swapped(args[0]), *args[1:])
    big = args[-1] == "B" or (args[-1] == "N" and sys.byteorder == "big")
    return args[:-1] + ("L" if big else "B")


def _flattened(image: Image.Image, mode: str) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255.
        values = np.nan_to_num(np.asarray(image, np.float32))
        top = values.max()
        full = 65535 if image.mode.startswith("I;16") or top > 255 else 255
        full = 1 if image.mode == "F" and top <= 1 else full
        image = Image.fromarray(scaled(values, (0, full)).round().astype(np.uint8))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode)
