"""Compiled code on disk. Each file carries a checksum, because damaged code would crash or lie."""

import contextlib
import hashlib
import os
import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_SEAL_BYTES = 32


def cache_folder() -> Path:
    """Where this user's compiled code is kept. It may not exist, or may not be writable."""
    if asked := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(asked, "paralearn")
    root = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    return Path(root or os.path.expanduser("~/.cache"), "paralearn")


def _seal(data: bytes, edition: str) -> bytes:
    return hashlib.sha256(edition.encode() + data).digest()


def read_sealed(path: Path, edition: str = "") -> bytes | None:
    """What `write_sealed` wrote, or None if it is missing, damaged or of another edition."""
    try:
        whole = path.read_bytes()
    except OSError:
        return None
    data = whole[_SEAL_BYTES:]
    return data if whole[:_SEAL_BYTES] == _seal(data, edition) else None


def write_sealed(path: Path, data: bytes, edition: str = "") -> None:
    """Replace a file in one step. Where that cannot be done, the code is compiled next time too."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, "draft")
            draft.write_bytes(_seal(data, edition) + data)
            draft.replace(path)


class _NumbaFiles:
    """Stands in for Numba's index and data files, with one sealed file for each signature."""

    def __init__(self, stem: Path, edition: str) -> None:
        self._stem, self._edition = stem, edition

    def _place(self, key: Any) -> tuple[Path, str]:
        variant = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return Path(f"{self._stem}.{variant}.nbc"), self._edition + variant

    def load(self, key: Any) -> Any:
        data = read_sealed(*self._place(key))
        return None if data is None else pickle.loads(data)

    def save(self, key: Any, code: Any) -> None:
        from numba.core.serialize import dumps

        path, edition = self._place(key)
        write_sealed(path, dumps(code), edition)

    def flush(self) -> None:
        """Nothing is stale, since the edition is part of each seal."""


def compiled(function: F, **options: Any) -> F:
    """Compile a function with Numba on its first call, and keep the code on disk.

    A cached file that is damaged, or older than the function's source file, is replaced. With no
    folder to write in, the function is compiled in each process.

    Args:
        function: A function that `numba.njit` accepts.
        options: Passed to `numba.njit`. `nogil` is on unless it is given.

    Returns:
        The compiled function.

    Examples:
        >>> from paralearn.protocol import compiled
        >>> compiled(lambda x: 2 * x)(21)
        42
    """
    import numba

    dispatcher: Any = numba.njit(**{"nogil": True, **options})(function)
    # Numba finds no folder to write in, or no source file, or is told to compile nothing.
    with contextlib.suppress(RuntimeError, OSError, AttributeError):
        source = hashlib.sha256(Path(function.__code__.co_filename).read_bytes()).hexdigest()
        dispatcher.enable_caching()
        cache = dispatcher._cache
        stem = Path(cache.cache_path, cache._impl.filename_base)
        cache._cache_file = _NumbaFiles(stem, f"{numba.__version__} {source} {options}")
    return cast(F, dispatcher)
