"""A table of any format as named columns, read a chunk of rows at a time."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from . import limits
from .text import Refusal, listed, name_key, quoted, suggestion

CHUNK_CELLS = 2**21
CHUNK_ROWS = 2**16


@dataclass(frozen=True)
class Column:
    """Some cells of one column: text, or typed values where the file's format has them."""

    name: str
    cells: pl.Series
    #: How a message names a place, such as "a.csv, line", and each cell's number there.
    origin: str
    lines: np.ndarray

    def take(self, rows: np.ndarray) -> "Column":
        return replace(self, cells=self.cells.gather(rows), lines=self.lines[rows])

    def text(self) -> pl.Series:
        cells = self.cells
        if cells.dtype == pl.List:
            cells = "[" + cells.cast(pl.List(pl.String)).list.join(", ") + "]"
        return cells.cast(pl.String).fill_null("").str.strip_chars()

    def refusal(self, row: int | np.integer, problem: str) -> Refusal:
        """`problem` follows the cell's value, as in "is not a number"."""
        place = f"{self.origin} {self.lines[row]}, column {quoted(self.name)}"
        return Refusal(f"{place}: {quoted(self.text()[int(row)])} {problem}")


class Table:
    """`names` has "" for a column with no name. `notes` grows as rows are read."""

    separator: str | None = None
    #: Keys of labels that are known to be data, so that their rows are never totals or notes.
    known: Collection[str] = ()
    #: The columns that the file marks as a dataframe's index.
    index: Collection[int] = ()
    #: Why a column may not have been found.
    doubt = ""

    def __init__(self, path: Path, names: Sequence[str], form: str) -> None:
        limits.check_columns(path, len(names))
        self.path, self.notes = path, [f"Read {path.name} as {form}."]
        self.rename([" ".join(name.split()) for name in names])
        if self.repeats:
            names = listed(self.names[place] for place in self.repeats)
            self.notes.append(f"Some columns share a name, so the later ones are called {names}.")

    def rename(self, names: Sequence[str]) -> None:
        """A name that is repeated gets `.1`, `.2` and so on, as in pandas."""
        self.names, self._written, self.repeats = list(names), names, list[int]()
        self._places: dict[str, list[int]] = defaultdict(list)
        taken, counters = set(names), dict[str, Iterator[int]]()
        for place, name in enumerate(names):
            if name and name in counters:
                others = (f"{name}.{n}" for n in counters[name])
                self.names[place] = next(other for other in others if other not in taken)
                self.repeats.append(place)
            counters.setdefault(name, itertools.count(1))
            self.alias(place, name, self.names[place])

    def alias(self, place: int, *names: str) -> None:
        for key in {name_key(name) for name in names if name}:
            if place not in self._places[key]:
                self._places[key].append(place)

    def places(self, name: str) -> list[int]:
        """The columns of this name; or, if none is spelled just so, those spelled like it."""
        alike = self._places.get(name_key(name), [])
        return [i for i in alike if name in (self.names[i], self._written[i])] or alike

    def place(self, name: str, besides: Collection[int] = ()) -> int:
        """The one column of this name. Among several, those in `besides` do not count."""
        if not (found := self.places(name)):
            named = [name for name in self.names if name]
            raise Refusal(
                f"{self.path} has no column {quoted(name)}.{suggestion(name, named)} "
                f"Its columns are {listed(named, 20)}{self.doubt and '. '}{self.doubt}"
            )
        if len(found := [place for place in found if place not in besides] or found) > 1:
            raise Refusal(
                f"{self.path}: columns {found[0] + 1} and {found[1] + 1} are both called "
                f"{quoted(name)}. Rename one"
            )
        return found[0]

    def select(self, given: Sequence[str]) -> list[int]:
        """The columns that a flag names: each of `given` is a name, or several with commas."""
        names = (name for g in given for name in ([g] if self.places(g) else g.split(",")))
        return [place for name in names for place in self.places(name) or [self.place(name)]]

    def chunks(self, places: Sequence[int], width: int = 1) -> Iterator[list[Column]]:
        """These columns, some rows at a time: fewer if each row holds `width` numbers."""
        size = max(1, min(CHUNK_ROWS, CHUNK_CELLS // max(len(self.names), width)))
        empty = True
        for chunk in self._chunks(places, size):
            empty = False
            yield chunk
        if empty:
            raise Refusal(f"{self.path} has column names but no rows")

    def _chunks(self, places: Sequence[int], size: int) -> Iterator[list[Column]]:
        raise NotImplementedError

    def read(self, places: Sequence[int]) -> list[Column]:
        """These columns, whole."""
        chunks, cells = [], 0
        for chunk in self.chunks(places):
            chunks.append(chunk)
            if (cells := cells + len(chunk[0].cells) * len(places)) > limits.CELLS:
                raise Refusal(f"{self.path} is past the limit of {limits.CELLS:,} cells")
        lines = np.concatenate([chunk[0].lines for chunk in chunks])
        return [
            replace(pieces[0], cells=pl.concat([p.cells for p in pieces]).rechunk(), lines=lines)
            for pieces in zip(*chunks, strict=True)
        ]
