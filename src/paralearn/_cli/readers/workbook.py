"""The rows of one sheet of an xlsx workbook."""

import contextlib
import datetime
import itertools
import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from . import limits
from .header import SAMPLE_ROWS, Row, find_header, is_empty
from .text import Refusal, label_key, listed, quoted


class Workbook:
    """Without a sheet's name, it reads the first that has the most of the `wanted` columns."""

    def __init__(self, path: Path, wanted: Collection[str], sheet: str | None) -> None:
        self.path = path
        with self._open() as book:
            sheets = {page.title: page for page in book.worksheets}
            if sheet is None:
                titles = [title for title, page in sheets.items() if page.sheet_state == "visible"]
            else:
                titles = [title for title in sheets if label_key(title) == label_key(sheet)]
                if not titles:
                    raise Refusal(f"{path} has no sheet {quoted(sheet)}, only {listed(sheets)}")
            self.title = max(titles, key=lambda title: _fit(sheets[title], wanted))
            self._others = len(sheets) > 1 and sheet is None

    def __str__(self) -> str:
        hint = " (--sheet chooses another)" if self._others else ""
        return f"a workbook, from the sheet {quoted(self.title)}{hint}"

    def rows(self, header: int = 1) -> Iterator[Row]:
        with self._open() as book:
            yield from itertools.islice(_rows(book[self.title]), header - 1, None)

    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        import openpyxl

        # It warns of styles and extensions that it drops, which hold no values.
        warnings.filterwarnings("ignore", module="openpyxl")
        with self.path.open("rb") as file:
            try:
                size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
                if size > limits.WORKBOOK_BYTES:
                    raise Refusal(
                        f"{self.path} unpacks to {size:,} bytes, past the limit of "
                        f"{limits.WORKBOOK_BYTES:,}. Save it as CSV"
                    )
                yield openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            except Refusal:
                raise
            except Exception as error:  # A damaged part raises whatever its parser does.
                raise Refusal(
                    f"{self.path} is not an xlsx workbook, or is damaged: {error!s:.200}"
                ) from None


def _fit(sheet: Any, wanted: Collection[str]) -> tuple[int, bool]:
    rows = (row for row in _rows(sheet) if not is_empty(row[1]))
    sample = list(itertools.islice(rows, SAMPLE_ROWS))
    if not sample:
        return 0, False
    header = find_header(sample, wanted)
    return header.matches, len(sample[header.place][1]) > 1


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs write a wrong size.
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        yield number, [_text(value) for value in values]


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        # A fourth decimal shows that this point does not separate thousands.
        return f"{text}0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text
    return str(value)
