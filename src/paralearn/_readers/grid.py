"""Rows of text, among which the header and the data must be found."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from .header import SAMPLE_ROWS, Row, find_header, first_rows, is_empty, is_figure, looks_like_data
from .table import Column, Table
from .text import MISSING, Refusal, counted, label_key

_TOTALS = {"total", "totals", "grand total", "sum"}


class Grid(Table):
    """What text files and workbooks share. Without a header, the columns are named 1, 2, 3."""

    unit = "line"

    def __init__(self, path: Path, form: str, wanted: Collection[str], header: bool) -> None:
        if not (sample := first_rows(self._rows(None))):
            raise Refusal(f"{path} is empty")
        place = find_header(sample, wanted).place if header else -1
        body = [row for row in sample[place + 1 :] if row[1][0][:1] != "#"]
        self._figures_first = 2 * sum(bool(is_figure(cells[0])) for _, cells in body) > len(body)
        self._commented = any(cells[0][:1] == "#" for _, cells in sample[: max(place, 0)])
        self._skipped = Counter[str]()
        if header:
            self._start, self._header = sample[place]
            names = self._heading(body)
        else:
            self._start, self._header = 0, []
            names = [str(i + 1) for i in range(max(_width(c) for _, c in body or sample))]
        self._cells = len(names)
        super().__init__(path, names[: _width(names)], form)
        where = f"{self.unit} {self._start}"
        if place > 0:
            self.notes.append(f"The column names are on {where}; what is above is left out.")
        if header and looks_like_data(names, body):
            self.doubt = (
                f"The column names on {where} look like data. If there is no header, pass "
                "--no-header, which names the columns 1, 2, 3 and so on"
            )
            self.notes.append(f"{self.doubt}.")

    def _rows(self, after: int | None) -> Iterator[Row]:
        """The rows under the header's; or, while that is not known, all of them."""
        raise NotImplementedError

    def _heading(self, body: Sequence[Row]) -> list[str]:
        """The name over each cell of a row, given the first rows under `_header`."""
        raise NotImplementedError

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        """A row with a cell under every name."""
        raise NotImplementedError

    def _chunks(self, places: Sequence[int], size: int) -> Iterator[list[Column]]:
        rows, origin = self._data(), f"{self.path}, {self.unit}"
        while chunk := list(itertools.islice(rows, size)):
            lines = np.array([line for line, _ in chunk])
            columns = list(zip(*(cells for _, cells in chunk), strict=False))
            yield [
                Column(self.names[place], pl.Series(columns[place], dtype=pl.String), origin, lines)
                for place in places
            ]
        self.notes += [f"Skipped {counted(n, kind)}." for kind, n in self._skipped.items()]

    def _data(self) -> Iterator[Row]:
        """The rows of data, less a last one of totals."""
        last: Row | None = None
        totals = 0
        for line, cells in self._body():
            if last is not None:
                totals += self._is_total(last[1])
                yield last
            last = line, self._fitted(line, cells)
        if last is not None and not totals and self._is_total(last[1]) and len(self.names) > 1:
            self.notes.append(f"Skipped the totals on {self.unit} {last[0]}.")
        elif last is not None:
            yield last

    def _body(self) -> Iterator[Row]:
        """The rows under the header, less empty ones, comments and any footnotes."""
        # Alone on its line, "" is how programs write a one-column table's missing value.
        missing = [""] if self.separator and self._cells == 1 else None
        footnotes: list[Row] = []
        after_gap = False
        for line, cells in self._rows(self._start):
            if is_empty(cells) and cells != missing:
                self._skipped["empty row"] += 1
                after_gap = True
            elif cells == self._header:
                self._skipped["repeated header"] += 1
            elif cells[0][:1] == "#" and self._is_comment(cells):
                self._skipped["comment"] += 1
            elif (after_gap or len(cells) == 1) and self._is_prose(cells, after_gap):
                footnotes.append((line, cells))
                if len(footnotes) > SAMPLE_ROWS:
                    yield footnotes.pop(0)
            else:
                yield from (*footnotes, (line, cells))
                footnotes, after_gap = [], False
        if footnotes:
            self.notes.append(f"Skipped the notes from {self.unit} {footnotes[0][0]} on.")

    def _is_comment(self, cells: list[str]) -> bool:
        """A full row of data may start with `#ff0000`, `#12` or `####`."""
        if cells[0].lower() in MISSING or not self._is_new(cells[0]):
            return False
        if not 0 <= len(cells) - self._cells <= 1:
            return len(cells) == 1 or " " in cells[0] or self._figures_first
        likely = self._commented or self._figures_first or self._is_prose(cells)
        return cells[0][:2] == "# " and likely

    def _is_prose(self, cells: list[str], apart: bool = True) -> bool:
        """Whether it is one cell of words. Unless it stands `apart`, it may be a short row."""
        first, *others = [cell.strip() for cell in cells if cell.strip()] or [""]
        worded = " " in first and (apart or len(self.names) > 2)
        worded |= len(cells) == 1 and self._figures_first and not re.search(r"\d", first[:2])
        known = first.lower() in MISSING or not self._is_new(first)
        return worded and len(self.names) > 1 and not others and not known

    def _is_total(self, cells: list[str]) -> bool:
        """Whether it starts with a word such as `Total`, and has no other."""
        first = cells[0] or next((cell for cell in cells if cell), "")
        if first[:1] not in "TtGgSs " or label_key(first).rstrip(":") not in _TOTALS:
            return False
        keys = {key for key in map(label_key, cells) if key not in MISSING}
        return sum(key[:2].isalpha() for key in keys) == 1 and self._is_new(first)

    def _is_new(self, cell: str) -> bool:
        return label_key(cell) not in self.known


def _width(cells: list[str]) -> int:
    return max(i + 1 for i, cell in enumerate(cells) if cell.strip())
