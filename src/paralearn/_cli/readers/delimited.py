"""The rows of a CSV or TSV file, in whatever encoding and with whatever separator."""

import codecs
import contextlib
import csv
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from . import limits
from .header import SAMPLE_ROWS, Row, find_header, is_empty
from .text import Refusal, quoted

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_NAMES = {"utf-8-sig": "UTF-8", "cp1252": "Windows-1252"}


class Delimited:
    def __init__(self, path: Path, wanted: Collection[str], encoding: str | None) -> None:
        self.path = path
        csv.field_size_limit(limits.CELL_CHARACTERS)
        self.encoding = _known(encoding) if encoding else self._detect_encoding()
        self.separator = self._detect_separator(wanted)

    def __str__(self) -> str:
        name = _NAMES.get(self.encoding, self.encoding.upper())
        return f"{name} text separated by {SEPARATORS[self.separator]}"

    def rows(self, header: int | None = None) -> Iterator[Row]:
        """Each row with the line on which it starts, from the header's line if that is known.

        Until it is, stray quotation marks pass, since a title may have them.
        """
        lines = itertools.islice(self._lines(), (header or 1) - 1, None)
        return self._parse(lines, self.separator, header)

    @contextlib.contextmanager
    def _bytes(self) -> Iterator[Any]:
        with self.path.open("rb") as file:
            if not file.peek(2).startswith(b"\x1f\x8b"):
                yield file
                return
            try:
                yield gzip.GzipFile(fileobj=file)
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise Refusal(f"{self.path} is cut short or damaged: {error}") from None

    def _lines(self) -> Iterator[str]:
        with self._bytes() as raw, io.TextIOWrapper(raw, self.encoding) as file:
            try:
                for number in itertools.count(1):
                    if not (line := file.readline(limits.LINE_CHARACTERS + 1)):
                        return
                    if len(line) > limits.LINE_CHARACTERS:
                        raise Refusal(
                            f"{self.path}, line {number}: it is past the limit of "
                            f"{limits.LINE_CHARACTERS:,} characters"
                        )
                    yield line
            except UnicodeError:
                raise self._undecodable(self.encoding) from None

    def _undecodable(self, encoding: str) -> Refusal:
        name = _NAMES.get(encoding, encoding.upper())
        with self._bytes() as raw, io.TextIOWrapper(raw, encoding, "replace") as file:
            number = next((n for n, line in enumerate(file, 1) if "\ufffd" in line), 1)
        return Refusal(
            f"{self.path}, line {number}: it is not valid {name} text. Save the file as UTF-8, "
            "or name its encoding with --encoding"
        )

    def _parse(self, lines: Iterable[str], separator: str, header: int | None) -> Iterator[Row]:
        # The reader allows spaces before a quoted cell, but not after it. Paired marks are text.
        closing = rf'(?<!")(?:"")*"|(?:^|[{separator}]) *""'
        padding = re.compile(rf"({closing}) +(?=[{separator}\n]|$)")
        lines = (padding.sub(r"\1", line) if '" ' in line else line for line in lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=bool(header))
        first = start = header or 1
        try:
            for cells in reader:
                yield start, cells
                start = first + reader.line_num
        except csv.Error as error:
            problem = 'a quotation mark (") is not closed at the end of its cell'
            if "limit" in str(error):
                limit = f"the limit of {limits.CELL_CHARACTERS:,} characters"
                problem = f"a cell is past {limit}, or {problem}"
            raise Refusal(f"{self.path}, line {start}: {problem}") from None

    def _detect_encoding(self) -> str:
        with self._bytes() as file:
            start = file.read(4096)
            if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
                return "utf-32"
            if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                return "utf-16"
            even, odd = start[::2].count(0), start[1::2].count(0)
            if max(even, odd) > len(start) / 8 and min(even, odd) < len(start) / 50:
                return "utf-16-le" if odd > even else "utf-16-be"
            if len(re.findall(rb"[\x00-\x08\x0e-\x19]", start)) > max(4, len(start) / 25):
                raise Refusal(f"{self.path} is not a CSV, TSV, Parquet or xlsx table")
            file.seek(0)
            return "utf-8-sig" if _looks_like_utf8(file) else "cp1252"

    def _detect_separator(self, wanted: Collection[str]) -> str:
        lines: list[str] = []
        size = 0
        for line in self._lines():
            if line.strip():
                lines.append(line)
                size += len(line)
            if len(lines) >= 2 * SAMPLE_ROWS or (size > 2**20 and len(lines) > 10):
                break

        def fit(separator: str) -> tuple[int, float, int, int]:
            rows = (r for r in self._parse(lines, separator, None) if not is_empty(r[1]))
            sample: list[Row] = []
            with contextlib.suppress(Refusal):  # It may be the wrong separator's fault.
                sample.extend(itertools.islice(rows, SAMPLE_ROWS))
            if not sample:
                return 0, 0, 0, 0
            if (widest := max(len(cells) for _, cells in sample)) > 2 * limits.COLUMNS:
                raise too_wide(self.path, widest)
            header = find_header(sample, wanted)
            width = len(sample[header.place][1])
            alike = sum(len(cells) == width for _, cells in sample[header.place :])
            # The last keeps a lone column of decimal commas in one piece.
            return header.matches, (width > 1) * alike / len(sample), width, alike

        return max(SEPARATORS, key=fit)


def too_wide(path: Path, columns: int) -> Refusal:
    return Refusal(f"{path} has {columns:,} columns, past the limit of {limits.COLUMNS:,}")


def _known(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise Refusal(f"--encoding: {quoted(encoding)} is not a known text encoding") from None
    name = codecs.lookup(encoding).name
    return "utf-8-sig" if name == "utf-8" else name


def _looks_like_utf8(file: IO[bytes]) -> bool:
    """Judged on the first block that is not ASCII, so that damaged UTF-8 is not misread."""
    while block := file.read(2**20) + file.readline(2**20):
        if not block.isascii():
            text = block.decode("utf-8", "surrogateescape")
            flaws = len(re.findall("[\udc80-\udcff]", text))
            return len(re.findall("[^\0-\x7f]", text)) >= 2 * flaws
    return True
