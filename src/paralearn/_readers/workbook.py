"""One sheet of an xlsx workbook."""

import datetime
import itertools
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from . import limits
from .grid import Grid
from .header import Row, find_header, first_rows, is_figure
from .options import Format
from .table import Column
from .text import Refusal, label_key, listed, quoted

#: With its address, it stands for a formula that has no value. No cell can hold it.
_UNSAVED = "\0="


class Workbook(Grid):
    """Without a sheet's name, it reads the first that has the most of the `wanted` columns."""

    unit = "row"

    def __init__(self, path: Path, wanted: Collection[str], form: Format) -> None:
        self.path = path
        try:
            with path.open("rb") as file, zipfile.ZipFile(path) as parts:
                if (size := sum(p.file_size for p in parts.infolist())) > limits.WORKBOOK_BYTES:
                    raise Refusal(
                        f"{path} unpacks to {size:,} bytes, past the limit of "
                        f"{limits.WORKBOOK_BYTES:,}. Save it as CSV"
                    )
                book = CalamineWorkbook.from_filelike(file)
                sheets = map(book.get_sheet_by_name, self._titles(book, form.sheet))
                self._sheet = max(sheets, key=lambda sheet: _fit(sheet, wanted))
                self._unsaved = _unsaved_formulas(parts, self._sheet.name)
        except Refusal:
            raise
        except Exception as error:  # A damaged part raises whatever its parser does.
            problem = f"is not an xlsx workbook, or is damaged: {error!s:.200}"
            raise Refusal(f"{path} {problem}") from None
        #: By its top row, each merged range's bottom row and its columns.
        self._merges: dict[int, list[tuple[int, range]]] = defaultdict(list)
        for (top, left), (bottom, right) in self._sheet.merged_cell_ranges or ():
            self._merges[top + 1].append((bottom + 1, range(left, right + 1)))
        self._headings: list[tuple[str, ...]] = []
        hint = " (--sheet chooses another)" * (len(book.sheet_names) > 1 and form.sheet is None)
        told = f"a workbook, from the sheet {quoted(self._sheet.name)}{hint}"
        super().__init__(path, told, wanted, form.header)
        for place, words in enumerate(self._headings[: len(self.names)]):
            self.alias(place, " ".join(words), *words[-1:])
        if any(self._merges.values()):
            self.notes.append("Gave each merged cell's value to all the cells that it covers.")

    def _titles(self, book: CalamineWorkbook, sheet: str | None) -> list[str]:
        pages = [page for page in book.sheets_metadata if page.typ == SheetTypeEnum.WorkSheet]
        if sheet is None:
            return [page.name for page in pages if page.visible == SheetVisibleEnum.Visible]
        if titles := [page.name for page in pages if label_key(page.name) == label_key(sheet)]:
            return titles
        raise Refusal(f"{self.path} has no sheet {quoted(sheet)}, only {listed(book.sheet_names)}")

    def _rows(self, after: int | None) -> Iterator[Row]:
        covering: list[tuple[int, range, str]] = []
        for number, cells in _rows(self._sheet):
            for column, address in self._unsaved.get(number, ()):
                cells += [""] * (column + 1 - len(cells))
                cells[column] = _UNSAVED + address
            covering = [merge for merge in covering if merge[0] >= number]
            for bottom, columns in self._merges.get(number, ()):
                # A title or a note, alone in its row, is merged only to be seen whole.
                is_title = columns[0] <= _corner(self._sheet) and sum(map(bool, cells)) == 1
                if columns[0] < len(cells) and not (is_title and len(columns) > 1 and not covering):
                    covering.append((bottom, columns, cells[columns[0]]))
            for _, columns, value in covering:
                cells[columns.start : columns.stop] = [value] * len(columns)
            if number > (after or 0):
                yield number, cells

    def _heading(self, body: Sequence[Row]) -> list[str]:
        """Rows that merged cells tie to the header's are part of it: `Size` over `width`."""
        rows = dict(itertools.islice(self._rows(None), self._start + 10))

        def tied(number: int) -> bool:
            """Whether this row and the next are one heading."""
            above, below = rows.get(number, []), rows.get(number + 1, [])
            return any(
                top <= number < bottom or (bottom == number and _splits(above, below, columns))
                for top in range(number + 1)
                for bottom, columns in self._merges.get(top, ())
                if any(above[columns.stop - 1 : columns.stop])
            )

        top = self._start
        while tied(top - 1):
            top -= 1
        while self._start + 1 in rows and tied(self._start):
            self._start += 1
        block = itertools.zip_longest(*(rows[n] for n in range(top, self._start + 1)), fillvalue="")
        self._headings = [tuple(dict.fromkeys(filter(None, cells))) for cells in block]
        # The lowest row's own names will do if they tell the columns apart.
        lowest = next(itertools.islice(_rows(self._sheet), self._start - 1, None))[1]
        enough = len(set(lowest) - {""}) == sum(map(bool, self._headings))
        names = lowest if enough else [" ".join(words) for words in self._headings]
        for name in names:
            self._check(name)
        return names

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        if unheaded := sum(map(bool, cells[len(self.names) :])):
            self._skipped["unheaded cell"] += unheaded
        return cells + [""] * (len(self.names) - len(cells))

    def _chunks(self, places: Sequence[int], size: int) -> Iterator[list[Column]]:
        for chunk in super()._chunks(places, size):
            for column in chunk if self._unsaved else ():
                for cell in column.cells.filter(column.cells.str.starts_with(_UNSAVED)):
                    self._check(cell, f", or leave {quoted(column.name)} out")
            yield chunk

    def _check(self, cell: str, remedy: str = "") -> None:
        if _UNSAVED in cell:
            raise Refusal(
                f"{self.path}, cell {cell.partition(_UNSAVED)[2]}: its formula has no saved value. "
                f"Open the workbook in a spreadsheet program and save it again{remedy}"
            )


def _splits(above: list[str], below: list[str], columns: range) -> bool:
    """Whether a cell that is merged across these columns has a name for each under it."""
    names = set(below[columns.start : columns.stop]) - {""}
    # A column in no group is named in only one of the two rows. Else the lower one is data.
    lone = [{a, b} for a, b in zip(above, below, strict=False) if not a or above.count(a) == 1]
    is_data = any(len(pair - {""}) > 1 for pair in lone) if lone else any(map(is_figure, names))
    return len(names) > 1 and not is_data


def _corner(sheet: CalamineSheet) -> int:
    return sheet.start[1] if sheet.start else 0


def _fit(sheet: CalamineSheet, wanted: Collection[str]) -> tuple[int, bool]:
    if not (sample := first_rows(_rows(sheet))):
        return 0, False
    header = find_header(sample, wanted)
    return header.matches, sum(map(bool, sample[header.place][1])) > 1


def _rows(sheet: CalamineSheet) -> Iterator[Row]:
    margin = [""] * _corner(sheet)
    for number, values in enumerate(sheet.iter_rows() if sheet.start else (), 1):
        yield number, margin + [_text(value) for value in values]


def _text(value: object) -> str:
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        # A fourth decimal shows that this point does not separate thousands.
        return f"{text}0" if text[-4:-3] == "." and 1 <= abs(value) < 1000 else text
    return str(value)


def _unsaved_formulas(parts: zipfile.ZipFile, title: str) -> dict[int, list[tuple[int, str]]]:
    """By row, the column and address of each formula with no value, which calamine reads as ""."""
    book = ElementTree.fromstring(parts.read("xl/workbook.xml"))
    sheet = next(s for s in book.iterfind(".//{*}sheet") if s.get("name") == title)
    links = ElementTree.fromstring(parts.read("xl/_rels/workbook.xml.rels"))
    key = next(value for name, value in sheet.items() if name.endswith("}id"))
    part = posixpath.join("/xl", next(e.attrib["Target"] for e in links if e.get("Id") == key))[1:]
    values: dict[str, str | None] = {}
    if re.search(rb"[<:]f[ >/]", parts.read(part)):
        for _, element in ElementTree.iterparse(parts.open(part)):
            if element.tag.endswith("}row"):
                for cell in element.iterfind("{*}c[@r]/{*}f/.."):
                    value = cell.findtext("{*}v")
                    values[cell.attrib["r"]] = value if value or cell.get("t") == "str" else None
                element.clear()
    # XlsxWriter saves 0 for every formula, and asks that they be calculated on opening.
    zeros = set(values.values()) == {"0"} and book.find("{*}calcPr[@fullCalcOnLoad]") is not None
    unsaved = defaultdict(list)
    for address in (address for address, value in values.items() if value is None or zeros):
        letters = address.rstrip("0123456789")
        column = sum((ord(letter) - 64) * 26**i for i, letter in enumerate(reversed(letters)))
        unsaved[int(address[len(letters) :])].append((column - 1, address))
    return unsaved
