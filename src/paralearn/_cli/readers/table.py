"""A table of any format as named columns, read a chunk of rows at a time."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from . import limits
from .delimited import Delimited, too_wide
from .header import SAMPLE_ROWS, Row, find_header, is_empty
from .options import Format
from .text import MISSING, Refusal, counted, label_key, listed, name_key, quoted, suggestion
from .workbook import Workbook

CHUNK_CELLS = 2**21
CHUNK_ROWS = 2**16
_TOTALS = {"total", "totals", "grand total", "sum"}


@dataclass(frozen=True)
class Column:
    """Some cells of one column: text, or numbers where the file's format says so."""

    name: str
    cells: pl.Series
    #: How a message names a place, such as "a.csv, line", and each cell's number there.
    origin: str
    lines: np.ndarray

    def take(self, rows: np.ndarray) -> "Column":
        return replace(self, cells=self.cells.gather(rows), lines=self.lines[rows])

    def text(self) -> pl.Series:
        return self.cells.cast(pl.String).fill_null("").str.strip_chars()

    def refusal(self, row: int, problem: str) -> Refusal:
        """`problem` follows the cell's value, as in "is not a number"."""
        place = f"{self.origin} {self.lines[row]}, column {quoted(self.name)}"
        return Refusal(f"{place}: {quoted(self.text()[int(row)])} {problem}")


class Table:
    """`names` has "" for a column with no name. `notes` grows as rows are read."""

    separator: str | None = None
    #: Keys of labels that are known to be data, so that their rows are never totals or notes.
    known: Collection[str] = ()

    def __init__(self, path: Path, names: Sequence[str], form: str) -> None:
        if len(names) > limits.COLUMNS:
            raise too_wide(path, len(names))
        self.path, self.names = path, list(names)
        self.notes = [f"Read {path.name} as {form}."]
        self._places: dict[str, list[int]] = defaultdict(list)
        for place, name in enumerate(names):
            if name:
                self._places[name_key(name)].append(place)

    def places(self, name: str) -> list[int]:
        """The columns of this name; or, if none is spelled just so, those spelled like it."""
        alike = self._places.get(name_key(name), [])
        return [place for place in alike if self.names[place] == name] or alike

    def place(self, name: str) -> int:
        found = self.places(name)
        if not found:
            named = [name for name in self.names if name]
            raise Refusal(
                f"{self.path} has no column {quoted(name)}.{suggestion(name, named)} "
                f"Its columns are {listed(named, 20)}"
            )
        if len(found) > 1:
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
        """These columns, some rows at a time: fewer if each will become `width` numbers."""
        size = max(1, min(CHUNK_ROWS, CHUNK_CELLS // len(self.names), 8 * CHUNK_CELLS // width))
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


class _Grid(Table):
    """Rows of text, among which the header and the data must be found."""

    def __init__(self, source: Delimited | Workbook, wanted: Collection[str]) -> None:
        self._source, self._skipped = source, Counter[str]()
        self._unit = "line" if isinstance(source, Delimited) else "row"
        self.separator = source.separator if isinstance(source, Delimited) else None
        rows = (row for row in source.rows() if not is_empty(row[1]))
        if not (sample := list(itertools.islice(rows, SAMPLE_ROWS))):
            raise Refusal(f"{source.path} is empty")
        place = find_header(sample, wanted).place
        self._start, self._header = sample[place]
        names = [" ".join(cell.split()) for cell in self._header]
        while not names[-1]:
            names.pop()
        super().__init__(source.path, names, str(source))
        if place:
            self.notes.append(
                f"The column names are on {self._unit} {self._start}; what is above is left out."
            )

    def _chunks(self, places: Sequence[int], size: int) -> Iterator[list[Column]]:
        rows, origin = self._data(), f"{self.path}, {self._unit}"
        while chunk := list(itertools.islice(rows, size)):
            lines = np.array([line for line, _ in chunk])
            columns = list(zip(*(cells for _, cells in chunk), strict=False))
            yield [
                Column(self.names[place], pl.Series(columns[place], dtype=pl.String), origin, lines)
                for place in places
            ]
        self.notes += [f"Skipped {counted(n, kind)}." for kind, n in self._skipped.items()]

    def _body(self) -> Iterator[Row]:
        """The rows under the header, less empty ones and any footnotes."""
        # Alone on its line, "" is how programs write a one-column table's missing value.
        missing = [""] if self.separator and len(self._header) == 1 else None
        footnotes: list[Row] = []
        after_gap = False
        for line, cells in itertools.islice(self._source.rows(self._start), 1, None):
            if is_empty(cells) and cells != missing:
                self._skipped["empty row"] += 1
                after_gap = True
            elif cells == self._header:
                self._skipped["repeated header"] += 1
            elif after_gap and len(footnotes) < SAMPLE_ROWS and self._is_prose(cells):
                footnotes.append((line, cells))
            else:
                yield from (*footnotes, (line, cells))
                footnotes, after_gap = [], False
        if footnotes:
            self.notes.append(f"Skipped the notes from {self._unit} {footnotes[0][0]} on.")

    def _is_prose(self, cells: list[str]) -> bool:
        first, *others = [cell.strip() for cell in cells if cell.strip()] or [""]
        return len(self.names) > 1 and not others and " " in first and self._is_new(first)

    def _is_total(self, cells: list[str]) -> bool:
        """Whether it starts with a word such as `Total`, and has no other."""
        first = cells[0] or next((cell for cell in cells if cell), "")
        if first[:1] not in "TtGgSs " or label_key(first).rstrip(":") not in _TOTALS:
            return False
        keys = (key for key in map(label_key, cells) if key not in MISSING)
        return sum(key[:2].isalpha() for key in keys) == 1 and self._is_new(first)

    def _is_new(self, cell: str) -> bool:
        return label_key(cell) not in self.known

    def _data(self) -> Iterator[Row]:
        """The rows of data, each with a cell under every name."""
        last: Row | None = None
        widths: set[int] = set()
        totals = 0
        for line, cells in self._body():
            widths = widths or {len(self._header), len(cells)}
            if last is not None:
                totals += self._is_total(last[1])
                yield last
            last = line, self._fitted(line, cells, widths)
        if last is not None and not totals and self._is_total(last[1]) and len(self.names) > 1:
            self.notes.append(f"Skipped the totals on {self._unit} {last[0]}.")
        elif last is not None:
            yield last

    def _fitted(self, line: int, cells: list[str], widths: Collection[int]) -> list[str]:
        width = len(self.names)
        spills = len(cells) > width and not is_empty(cells[width:])
        if self.separator is None:  # A sheet's cells cannot slip into another column.
            if spills:
                self._skipped["unheaded cell"] += sum(map(bool, cells[width:]))
            return cells + [""] * (width - len(cells))
        slipped = len(cells) not in widths or (spills and len(cells) > len(self._header))
        if len(cells) < width or slipped:
            hint = f". A value that contains {self.separator!r} needs quotation marks"
            raise Refusal(
                f"{self.path}, line {line}: it has {counted(len(cells), 'cell')}, but the header "
                f"on line {self._start} has {len(self._header)}{hint * (len(cells) > width)}"
            )
        return cells


class _Parquet(Table):
    def __init__(self, path: Path) -> None:
        self._frame = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
        try:
            names = self._frame.collect_schema().names()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise _damaged(path, error) from None
        if not names:
            raise Refusal(f"{path} is empty")
        super().__init__(path, [" ".join(name.split()) for name in names], "Parquet")

    def _chunks(self, places: Sequence[int], size: int) -> Iterator[list[Column]]:
        frame = self._frame.select(pl.nth(place).alias(str(i)) for i, place in enumerate(places))
        for start in itertools.count(0, size):
            try:
                chunk = [_plain(cells) for cells in frame.slice(start, size).collect()]
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
                raise _damaged(self.path, error) from None
            if not len(chunk[0]):
                return
            lines = start + 1 + np.arange(len(chunk[0]))
            yield [
                Column(self.names[place], cells, f"{self.path}, row", lines)
                for place, cells in zip(places, chunk, strict=True)
            ]


def _damaged(path: Path, error: BaseException) -> Refusal:
    cause = str(error).partition("\n")[0]
    return Refusal(f"{path} is a Parquet file that is cut short or damaged: {cause:.200}")


def _plain(cells: pl.Series) -> pl.Series:
    """Numbers or text. Lists, structures and bytes have no reading, so they are missing."""
    kind = cells.dtype
    if kind.is_nested() or kind in (pl.Binary, pl.Object):
        return pl.Series([None] * len(cells), dtype=pl.String)
    if kind == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    if kind.is_float():
        return cells.fill_nan(None)
    return cells if kind.is_numeric() else cells.cast(pl.String)


def open_table(path: Path, wanted: Collection[str], form: Format) -> Table:
    """A file's format is told from its first bytes. `wanted` names help to find the header."""
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return _Parquet(path)
    if magic == b"PK\x03\x04":
        return _Grid(Workbook(path, wanted, form.sheet), wanted)
    if magic == b"\xd0\xcf\x11\xe0":
        raise Refusal(f"{path} is an old or password-protected workbook. Save it as xlsx or CSV")
    return _Grid(Delimited(path, wanted, form.encoding), wanted)
