"""XLA's programs on disk, for processes that are short and alike, such as the command's."""

import contextlib
from pathlib import Path

from .._base.caches import cache_folder, read_sealed, write_sealed

_MOST_BYTES = 2**28
_wanted = False


class _SealedPrograms:
    """Stands in for JAX's own cache, which neither replaces a damaged file nor stays small."""

    def __init__(self, folder: Path) -> None:
        self._path = folder

    def get(self, key: str) -> bytes | None:
        return read_sealed(self._path / key, key)

    def put(self, key: str, program: bytes) -> None:
        write_sealed(self._path / key, program, key)
        with contextlib.suppress(OSError):  # Another process may be tidying too.
            files, room = [(file.stat(), file) for file in self._path.iterdir()], _MOST_BYTES
            for facts, file in sorted(files, key=lambda pair: -pair[0].st_mtime):
                if (room := room - facts.st_size) < 0:
                    file.unlink()


def keep_compiled_code() -> None:
    """Have XLA's programs kept in this user's cache, if any are compiled. It imports nothing."""
    global _wanted
    _wanted = True


def open_cache() -> None:
    """Do that now, if it was asked for and JAX has no cache of its own."""
    if not _wanted:
        return
    import jax
    from jax._src import compilation_cache

    known = vars(compilation_cache)  # JAX has no public way to choose how it keeps them.
    if getattr(jax.config, "jax_compilation_cache_dir", None) or known.get("_cache", 0) is not None:
        return
    folder = cache_folder() / "xla"
    known["_cache"] = _SealedPrograms(folder)
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_persistent_cache_enable_xla_caches", "none")
