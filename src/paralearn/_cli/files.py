"""Checking where a command will write, before it starts on the work."""

import os
from pathlib import Path

from .readers.text import Refusal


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


def _same(a: Path, b: Path) -> bool:
    if a.exists() and b.exists():
        return a.samefile(b)
    return os.path.realpath(a) == os.path.realpath(b)
