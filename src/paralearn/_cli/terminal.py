"""What a command prints, and how it fails: with one message, and no traceback."""

import contextlib
import io
import json
import os
import re
import sys
from collections.abc import Iterable
from types import TracebackType
from typing import Any, Self

import typer

from .._readers.text import Refusal

# Control characters, and the marks that make a terminal reorder text.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def inert(text: str) -> str:
    """One line that a terminal can only show."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what to tell the user."""


class Terminal:
    """Results go to standard output; progress, errors and whatever else is printed do not.

    Set PARALEARN_TRACEBACK=1 to see where an error arose.
    """

    def __init__(self, as_json: bool) -> None:
        self.as_json, self.stdout = as_json, sys.stdout
        self._said = sys.stderr if as_json else sys.stdout
        self._redirect = contextlib.redirect_stdout(sys.stderr)

    def __enter__(self) -> Self:
        if isinstance(self.stdout, io.TextIOWrapper):
            self.stdout.reconfigure(errors="backslashreplace")
        self._redirect.__enter__()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._redirect.__exit__(None, None, None)
        if error is None or os.environ.get("PARALEARN_TRACEBACK"):
            return
        if isinstance(error, BrokenPipeError):  # As under `| head`. Typer ends quietly.
            return
        stopped = isinstance(error, KeyboardInterrupt)
        message = (str(error) or "Stopped.") if stopped else _message(error)
        self.aside(message if stopped else f"error: {message}")
        self.result({"error": message})
        raise typer.Exit(130 if stopped else 1)

    def give_up_stdout(self) -> None:
        """Leave standard output to data."""
        self._said = sys.stderr

    def say(self, *lines: str) -> None:
        for line in lines:
            print(inert(line), file=self._said, flush=True)

    def aside(self, line: str) -> None:
        print(inert(line), file=sys.stderr, flush=True)

    def status(self, line: str) -> None:
        """For a person who is waiting, and not for a log."""
        if sys.stderr.isatty():
            self.aside(line)

    def table(self, rows: Iterable[Iterable[str]]) -> None:
        """The first column flush left, and the others flush right."""
        cells = [list(row) for row in rows]
        first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
        for label, *rest in cells:
            padded = (cell.rjust(width) for cell, width in zip(rest, others, strict=True))
            self.say("   ".join([f"  {label.ljust(first)}", *padded]))

    def result(self, fields: dict[str, Any]) -> None:
        if self.as_json:
            print(json.dumps(fields, indent=2, allow_nan=False), file=self.stdout, flush=True)


def _message(error: BaseException) -> str:
    if isinstance(error, Refusal):
        return str(error).strip()
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return "there is not enough memory. Use fewer rows, or a smaller model"
    text = " ".join(str(error).split())[:1000]
    if isinstance(error, OSError | ImportError) or hasattr(error, "part"):
        return text
    return f"{type(error).__name__}: {text} (PARALEARN_TRACEBACK=1 shows where this arose)"
