"""Checking where a command will write, before it starts on the work."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from .._readers.text import Refusal


def check_outputs(outputs: dict[str, Path | None], inputs: dict[str, Path]) -> None:
    """Both map what to call a path, such as "--out" or "the data", to that path."""
    taken = dict(inputs)
    for flag, path in outputs.items():
        if path is None:
            continue
        folder = Path(os.path.realpath(path)).parent
        if path.exists() and not path.is_file():
            raise Refusal(f"{flag}: {path} is {'a folder' if path.is_dir() else 'not a file'}")
        if not folder.is_dir():
            raise Refusal(f"{flag}: there is no folder {path.parent}")
        if not os.access(folder, os.W_OK):
            raise Refusal(f"{flag}: the folder {path.parent} cannot be written to")
        for name, other in taken.items():
            if _same(path, other):
                raise Refusal(f"{flag}: {path} would overwrite {name}")
        taken[f"the file of {flag}"] = path


@contextlib.contextmanager
def sole_writer(out: Path) -> Iterator[None]:
    """Refuse a second run with this `--out`, which would share its checkpoint and replace it."""
    real = Path(os.path.realpath(out))
    path = real.with_name(f".{real.name[:200]}.lock")
    try:
        held = FileLock(path, timeout=0).acquire()
    except Timeout:
        raise Refusal(f"another run is writing {out}. Wait, or choose another --out") from None
    with held:
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                path.unlink()


def _same(a: Path, b: Path) -> bool:
    if a.exists() and b.exists():
        return a.samefile(b)
    return os.path.realpath(a) == os.path.realpath(b)
