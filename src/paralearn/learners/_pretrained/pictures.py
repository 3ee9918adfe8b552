"""A row of an image wire as an RGB picture."""

import os
from typing import Any

import numpy as np
from PIL import Image, ImageOps


def picture(value: Any) -> Image.Image:
    """From a path, a PIL image, or an array of shape (height, width) or (height, width, 1 to 4)."""
    if isinstance(value, Image.Image):
        return _rgb(value)
    if isinstance(value, str | os.PathLike):
        try:
            with Image.open(value) as opened:
                return _rgb(ImageOps.exif_transpose(opened))
        except Exception as error:  # Each decoder has exceptions of its own.
            reason = getattr(error, "strerror", None) or error
            raise ValueError(f"cannot read the image {os.fspath(value)}: {reason}") from None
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
    return _rgb(Image.fromarray(np.round(array * (255 / top)).astype(np.uint8)))


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255.
        values = np.nan_to_num(np.asarray(image, np.float32))
        full = 65535 if image.mode.startswith("I;16") or values.max() > 255 else 255
        full = 1 if image.mode == "F" and values.max() <= 1 else full
        image = Image.fromarray((values * (255 / full)).round().clip(0, 255).astype(np.uint8))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
