"""One image, of any size and mode, as an array of a given shape."""

import contextlib
import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, PngImagePlugin, UnidentifiedImageError

from . import limits
from .text import Refusal

# Pillow knows other formats, but hands some of them to outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM")
#: What makes an image upright, by its EXIF orientation.
_UPRIGHT = dict(zip(range(2, 9), map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), strict=True))


def read_image(path: Path, shape: Sequence[int], deep: bool = False) -> np.ndarray | None:
    """Upright, on white, and stretched to (height, width, 1 or 3). None if it is no image.

    It is in bytes, but with `deep` an image of more than 8 bits keeps its own values, as float32.
    """
    if not path.is_file():
        return None
    height, width, channels = shape
    too_large = Refusal(f"{path} is past the limit of {limits.IMAGE_PIXELS:,} pixels")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of odd metadata, and of sizes within our own limit.
        try:
            with _open(path) as image:
                if image.width * image.height > limits.IMAGE_PIXELS:
                    raise too_large
                image.draft(None, (2 * max(height, width),) * 2)
                planes = _deep_planes(path, image) if deep else []
                planes = planes or [_flattened(image).convert("L" if channels == 1 else "RGB")]
                with contextlib.suppress(Exception):  # EXIF may be absent, or damaged in any way.
                    turn = _UPRIGHT[image.getexif()[ExifTags.Base.Orientation]]
                    planes = [plane.transpose(turn) for plane in planes]
            planes = [plane.resize((width, height), Image.Resampling.BILINEAR) for plane in planes]
            return np.broadcast_to(np.dstack([np.asarray(plane) for plane in planes]), shape)
        except UnidentifiedImageError:
            return None
        except (Image.DecompressionBombError, Refusal):
            raise too_large from None
        except PermissionError:
            raise
        except Exception as error:  # Each decoder has exceptions of its own.
            problem = f"is a damaged image ({error!s:.200}). Remove or replace it"
            raise Refusal(f"{path} {problem}") from None


def _open(path: Path) -> ImageFile.ImageFile:
    """Leniently, as only metadata is read yet. The pixels must be whole."""
    Image.init()
    PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY
    ImageFile.LOAD_TRUNCATED_IMAGES = True
    try:
        return Image.open(path, formats=[name for name in FORMATS if name in Image.OPEN])
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = False


def _deep_planes(path: Path, image: ImageFile.ImageFile) -> list[Image.Image]:
    """Each channel as floats, if the image has more than 8 bits."""
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image, np.float32)
        finite = np.abs(values) < 1e30  # Maps mark a gap with NaN, or the least float.
        least = values[finite].min() if finite.any() else 0
        return [Image.fromarray(np.where(finite, values, least))]
    if not image.tile or not re.search(r"\bRGB[AX]?;16[BLN]", str(image.tile[0].args)):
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
