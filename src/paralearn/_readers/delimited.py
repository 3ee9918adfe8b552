"""A CSV or TSV file, in whatever encoding and with whatever separator."""

import codecs
import contextlib
import csv
import gzip
import io
import itertools
import re
import zlib
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import IO, cast

from . import limits
from .grid import Grid
from .header import Row, find_header, first_rows
from .options import Format
from .text import Refusal, counted, quoted

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
# A few accents cannot tell one code page from another, so any other needs --encoding.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_ENCODING_BYTES = 2**24
# These bytes are in UTF-16 and in binary files, and hardly ever in a table in UTF-8.
_CONTROLS = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_NAMES = {"utf-8-sig": "UTF-8", "cp1252": "Windows-1252"}


class Delimited(Grid):
    separator: str
    #: The number of a last line that has no line end, and of cells in the first row of data.
    _unended = _first_width = 0
    _row_names = _padded = False

    def __init__(self, path: Path, wanted: Collection[str], form: Format) -> None:
        self.path = path
        csv.field_size_limit(limits.CELL_CHARACTERS)
        self._encoding = _known(form.encoding) if form.encoding else self._detect_encoding()
        self._charset = _NAMES.get(self._encoding, self._encoding.upper())
        fits = {separator: self._fit(separator, wanted) for separator in ",;\t|"}
        if not any(fit[1] for fit in fits.values()):
            spaces = self._fit(" ", wanted)
            fits |= {" ": spaces} if spaces[0] > max(fits.values())[0] else {}
        self.separator = max(fits, key=fits.__getitem__)
        told = f"{self._charset} text separated by {_SEPARATORS[self.separator]}"
        super().__init__(path, told, wanted, form.header)
        if self._row_names:
            self.notes.append("The header is one cell short, so rows start with their own names.")

    @contextlib.contextmanager
    def _bytes(self) -> Iterator[IO[bytes]]:
        with self.path.open("rb") as file:
            try:
                zipped = file.peek(2).startswith(b"\x1f\x8b")
                yield cast(IO[bytes], gzip.GzipFile(fileobj=file)) if zipped else file
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise Refusal(f"{self.path} is cut short or damaged: {error}") from None

    def _detect_encoding(self) -> str:
        with self._bytes() as file:
            start = file.read(_ENCODING_BYTES + 1)
        with contextlib.suppress(UnicodeError):  # The usual case needs no statistics.
            if start and not _CONTROLS.search(start) and start[:_ENCODING_BYTES].decode():
                return _known("utf-8")
        import chardet

        found = chardet.detect(start, max_bytes=_ENCODING_BYTES, include_encodings=_ENCODINGS)
        if found["encoding"] is None:
            raise Refusal(
                f"{self.path} is not a CSV, TSV, Parquet or xlsx table. If it is text, name its "
                "encoding with --encoding"
            )
        return _known(found["encoding"])

    def _lines(self) -> Iterator[str]:
        try:
            with self._bytes() as raw, io.TextIOWrapper(raw, self._encoding) as file:
                lines = iter(lambda: file.readline(limits.LINE_CHARACTERS + 1), "")
                for number, line in enumerate(lines, 1):
                    if len(line) > limits.LINE_CHARACTERS:
                        limit = f"the limit of {limits.LINE_CHARACTERS:,} characters"
                        raise Refusal(f"{self.path}, line {number}: it is past {limit}")
                    if line[-1] != "\n":
                        self._unended = number
                    yield line
        except UnicodeError:
            with self._bytes() as raw, io.TextIOWrapper(raw, self._encoding, "replace") as file:
                number = next((n for n, line in enumerate(file, 1) if "\ufffd" in line), 1)
            raise Refusal(
                f"{self.path}, line {number}: it is not valid {self._charset} text. Save the file "
                "as UTF-8, or name its encoding with --encoding"
            ) from None

    def _rows(self, after: int | None) -> Iterator[Row]:
        return self._parse(self.separator, after)

    def _parse(self, separator: str, after: int | None) -> Iterator[Row]:
        """A stray quotation mark is text in a title, a comment or a TSV file; else an error."""
        # The reader allows spaces before a quoted cell, but not after it. Paired marks are text.
        closing = rf'(?<!")(?:"")*"|(?:^|[{separator}]) *""'
        padding = re.compile(rf"({closing}) +(?=[{separator}\n]|$)")
        lines, again, taken, number = self._lines(), deque[str](), list[str](), 1

        def feed() -> Iterator[str]:
            while line := again.popleft() if again else next(lines, ""):
                taken.append(line)
                yield padding.sub(r"\1", line) if '" ' in line and separator != " " else line

        while True:
            try:
                reader = csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=True)
                for cells in reader:
                    if len(taken) > 1 and after is not None and self._are_rows(taken):
                        raise csv.Error
                    if number > (after or 0):
                        yield number, cells
                    number += len(taken)
                    taken.clear()
                return
            except csv.Error as error:
                is_data = after is not None and number > after and taken[0][0] != "#"
                too_long = "limit" in str(error) and len(taken[0]) > limits.CELL_CHARACTERS
                if is_data and (separator != "\t" or too_long):
                    problem = 'a quotation mark (") is not closed at the end of its cell'
                    if "limit" in str(error):
                        limit = f"the limit of {limits.CELL_CHARACTERS:,} characters"
                        problem = f"a cell is past {limit}, or {problem}"
                    raise Refusal(f"{self.path}, line {number}: {problem}") from None
            if number > (after or 0):
                cells = taken[0].rstrip("\n").split(separator)
                yield number, [re.sub(r'^"([^"]*)"$', r"\1", cell) for cell in cells]
            again.extendleft(reversed(taken[1:]))
            taken.clear()
            number += 1

    def _are_rows(self, lines: list[str]) -> bool:
        """Whether two stray marks in a TSV file have joined whole rows into one cell."""
        tabs = min(lines[0].count("\t"), lines[-1].count("\t"))
        return self.separator == "\t" and tabs >= self._cells - 1 > 0

    def _fit(self, separator: str, wanted: Collection[str]) -> tuple[int, float, int, int]:
        if not (sample := first_rows(self._parse(separator, None))):
            return 0, 0, 0, 0
        limits.check_columns(self.path, max(len(cells) for _, cells in sample), spare=2)
        header = find_header(sample, wanted)
        width = len(sample[header.place][1])
        alike = sum(len(cells) == width for _, cells in sample[header.place :])
        if separator != "," and alike == 1 and len(sample[-1][1]) == width + 1:  # Row names.
            width, alike = width + 1, sum(len(cells) == width + 1 for _, cells in sample)
        # The last keeps a lone column of decimal commas in one piece.
        return header.matches, (width > 1) * alike / len(sample), width, alike

    def _heading(self, body: Sequence[Row]) -> list[str]:
        """R writes no name over the rows' names, so that its header is one cell short."""
        rows = [cells for _, cells in body if len(cells) > 1]
        self._row_names = (
            {len(cells) for cells in rows} == {len(self._header) + 1}
            and len({cells[0] for cells in rows}) == len(rows)
            and any(cells[-1].strip() for cells in rows)
            and not (self.separator == "," and self._has_bare_commas(body[0][0], rows))
        )
        return [""] * self._row_names + self._header

    def _has_bare_commas(self, number: int, rows: list[list[str]]) -> bool:
        """Whether each row's extra cell may rather come from `1,5` or `Smith, Ann`."""
        line = next(itertools.islice(self._lines(), number - 1, None))
        whole = [all(c.lstrip("-").isdigit() for c in cells) for cells in zip(*rows, strict=True)]
        splits = (True, True) in itertools.pairwise(whole) and not re.search(r"\d\.\d", line)
        return line[0] != '"' and (splits or ", " in line or len(rows) < 3)

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        count, width = len(cells), len(self.names)
        self._first_width = self._first_width or count
        cut = count < width and line == self._unended and not self._padded
        # Some programs end every row with a separator, but not the header.
        if cut or (count > self._cells and (count != self._first_width or any(cells[width:]))):
            hint = f"A value that contains {self.separator!r} needs quotation marks"
            hint += "; and row names need a heading" * (count == self._first_width)
            raise Refusal(
                f"{self.path}, line {line}: it has {counted(count, 'cell')}, but the header has "
                f"{self._cells}. {'The file seems to be cut short' if cut else hint}"
            )
        if count < width and not self._padded:
            self._padded = True
            self.notes.append(f"Took the last cells of short rows as empty, as on line {line}.")
        return cells if count >= width else cells + [""] * (width - count)


def _known(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise Refusal(f"--encoding: {quoted(encoding)} is not a known text encoding") from None
    name = codecs.lookup(encoding).name
    return "utf-8-sig" if name == "utf-8" else name
