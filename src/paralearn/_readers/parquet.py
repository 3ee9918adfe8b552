"""A Parquet file."""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from .dates import MONTHS
from .table import Column, Table
from .text import Refusal, quoted

_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_UNITS = {"H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"}


class Parquet(Table):
    def __init__(self, path: Path) -> None:
        # Polars knows zones only by name, and otherwise fails on a file that has `+05:30`.
        os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"
        self._frame = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
        try:
            names = self._frame.collect_schema().names()
        except _ERRORS as error:
            raise _unreadable(path, error) from None
        if not names:
            raise Refusal(f"{path} is empty")
        super().__init__(path, names, "Parquet")
        with path.open("rb") as file, contextlib.suppress(KeyError, TypeError, ValueError):
            index = json.loads(pl.read_parquet_metadata(file)["pandas"])["index_columns"]
            self.index = {place for place, name in enumerate(names) if name in index}

    def _chunks(self, places: Sequence[int], size: int) -> Iterator[list[Column]]:
        for start in itertools.count(0, size):
            chunk = self._read(places, start, size)
            if not len(chunk[0]):
                return
            lines = start + 1 + np.arange(len(chunk[0]))
            yield [
                Column(self.names[place], cells, f"{self.path}, row", lines)
                for place, cells in zip(places, chunk, strict=True)
            ]

    def _read(self, places: Sequence[int], start: int, size: int) -> list[pl.Series]:
        frame = self._frame.select(pl.nth(place).alias(str(i)) for i, place in enumerate(places))
        try:
            return [_plain(cells) for cells in frame.slice(start, size).collect()]
        except _ERRORS as error:
            if len(places) == 1:
                raise _unreadable(self.path, error, self.names[places[0]]) from None
            return [self._read([place], start, size)[0] for place in places]


def _unreadable(path: Path, error: BaseException, column: str = "") -> Refusal:
    cause = str(error).partition("\n")[0][:200]
    if column:
        remedy = "Save it in another type, or leave it out with --ignore"
        return Refusal(f"{path}, column {quoted(column)}: it cannot be read ({cause}). {remedy}")
    if "PAR1" in cause or "out of specification" in cause:
        return Refusal(f"{path} is a Parquet file that is cut short or damaged: {cause}")
    return Refusal(f"{path} is a Parquet file that Polars cannot read ({cause}). Save it as CSV")


def _plain(cells: pl.Series) -> pl.Series:
    """Numbers, lists of numbers, or text. Structures have no reading, so are missing."""
    kind = cells.dtype
    if isinstance(kind, pl.BaseExtension):
        if kind.ext_name() != "pandas.period":
            return _plain(cells.ext.storage())
        return _period_starts(cells.ext.storage(), json.loads(kind.ext_metadata() or "")["freq"])
    if isinstance(kind, pl.Datetime) and not re.match("[A-Z][a-z]+/", kind.time_zone or ""):
        cells = cells.to_physical().cast(pl.Datetime(kind.time_unit, kind.time_zone and "UTC"))
    if isinstance(kind, pl.List | pl.Array) and kind.inner.is_numeric():
        return cells.cast(pl.List(pl.Float32))
    if kind == pl.List(pl.String):
        return cells.list.join(" ")
    if kind == pl.Binary:
        texts = (cell and cell.decode(errors="backslashreplace") for cell in cells)
        return pl.Series([text or None for text in texts], dtype=pl.String)
    if kind.is_nested() or kind == pl.Object:
        return pl.Series([None] * len(cells), dtype=pl.String)
    if kind == pl.Duration:
        return cells.dt.total_microseconds() / 1e6
    if kind.is_float():
        return cells.fill_nan(None)
    return cells if kind.is_numeric() else cells.cast(pl.String)


def _period_starts(cells: pl.Series, frequency: str) -> pl.Series:
    """pandas numbers its periods from 1970. `Q-MAR` is a quarter of a year that ends in March."""
    unit, _, end = re.sub(r"^\d+", "", frequency).partition("-")
    n = cells.fill_null(0).to_numpy()
    if unit in ("Y", "A", "Q"):
        n, unit = n * (3 if unit == "Q" else 12) + MONTHS.index(end.lower() or "dec") - 11, "M"
    elif unit == "W":
        n, unit = 7 * n + _WEEKDAYS.index(end or "SUN") - 10, "D"
    elif unit == "B":
        n, unit = (n + 3) // 5 * 7 + (n + 3) % 5 - 3, "D"
    starts = pl.Series(n.astype(f"datetime64[{_UNITS.get(unit, unit)}]").astype("datetime64[us]"))
    return starts.cast(pl.String).set(cells.is_null(), None)
