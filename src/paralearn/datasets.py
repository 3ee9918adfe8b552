"""Reading IDX files, the format of MNIST and Fashion-MNIST."""

import gzip
import math
import os
import zlib
from pathlib import Path

import numpy as np

__all__ = ["fashion_mnist", "read_idx"]

_DEBIAN_FOLDER = "/usr/share/datasets/fashion-mnist"
_TYPES = {0x08: ">u1", 0x09: ">i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_idx(path: str | os.PathLike[str], *, max_bytes: int = 2**32) -> np.ndarray:
    """Read the array in an IDX file, gzipped or not.

    Args:
        path: The file.
        max_bytes: The size past which an array is refused, before it is read.

    Returns:
        An array of the file's own shape and type.

    Raises:
        ValueError: If it is no IDX file, is damaged, or is too large.

    Examples:
        >>> import pathlib, tempfile
        >>> import paralearn as plr
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "labels-idx1-ubyte")
        ...     _ = path.write_bytes(bytes([0, 0, 8, 1, 0, 0, 0, 2, 7, 3]))
        ...     plr.datasets.read_idx(path)
        array([7, 3], dtype=uint8)
    """
    with open(path, "rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    try:
        with (gzip.open if zipped else open)(path, "rb") as file:
            magic = file.read(4)
            if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES or not magic[3]:
                raise ValueError(f"{path} is not an IDX file")
            sizes = file.read(4 * magic[3])
            if len(sizes) < 4 * magic[3]:
                raise ValueError(f"{path} is cut short in its header")
            shape, dtype = np.frombuffer(sizes, ">u4").tolist(), np.dtype(_TYPES[magic[2]])
            if (size := math.prod(shape) * dtype.itemsize) > max_bytes:
                raise ValueError(f"{path} holds {size:,} bytes, past the limit of {max_bytes:,}")
            content = file.read(size + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is cut short or damaged: {error}") from None
    if len(content) != size:
        problem = "is cut short" if len(content) < size else "has data past its end"
        raise ValueError(f"{path} {problem}: its shape {tuple(shape)} needs {size:,} bytes")
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="))


def fashion_mnist(
    folder: str | os.PathLike[str] | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Read Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017). Nothing is downloaded.

    Args:
        folder: Where its four IDX files are. By default, where Debian's `dataset-fashion-mnist`
            puts them.

    Returns:
        The training images and labels, then the test ones. Images are (rows, 28, 28) bytes, and
        labels are (rows,) bytes from 0 to 9.

    Raises:
        FileNotFoundError: If the folder lacks one of the files.
    """
    root = Path(_DEBIAN_FOLDER if folder is None else folder)

    def read(name: str) -> np.ndarray:
        for path in (root / name, root / f"{name}.gz"):
            if path.is_file():
                return read_idx(path)
        raise FileNotFoundError(
            f"{root} has no {name} or {name}.gz. Name the folder that holds Fashion-MNIST's four "
            "IDX files, or install Debian's dataset-fashion-mnist"
        )

    return (
        read("train-images-idx3-ubyte"),
        read("train-labels-idx1-ubyte"),
        read("t10k-images-idx3-ubyte"),
        read("t10k-labels-idx1-ubyte"),
    )
