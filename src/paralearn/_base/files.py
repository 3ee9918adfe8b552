"""Writing a file so that a failure never harms the old one."""

import contextlib
import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout


@contextlib.contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch file that takes the place of `path` only once it is whole."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    stem = f".{target.name[:64]}."
    scratch = target.with_name(f"{stem}{secrets.token_hex(4)}.tmp")
    try:
        _clear(target.parent, stem)
        with FileLock(f"{scratch}.lock"):
            yield scratch
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, scratch)
            os.replace(scratch, target)
    except OSError as error:
        if error.errno and (error.filename is None or scratch.name in str(error.filename)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    finally:
        _remove(scratch)


def _clear(folder: Path, stem: str) -> None:
    """Remove the scratch files of writers that were killed. A living writer holds its lock."""
    for found in folder.glob(f"{glob.escape(stem)}{'[0-9a-f]' * 8}.tmp*"):
        scratch = found.with_name(found.name.removesuffix(".lock"))
        with contextlib.suppress(Timeout, OSError), FileLock(f"{scratch}.lock", timeout=0):
            _remove(scratch)


def _remove(scratch: Path) -> None:
    for file in (scratch, Path(f"{scratch}.lock")):
        with contextlib.suppress(OSError):
            file.unlink()
