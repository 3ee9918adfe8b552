"""Dates and times as days since 1970, in UTC where they have an offset."""

import functools
import math
import re
from collections.abc import Collection
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
from dateutil import parser

from .readings import Convention, Readings, filled
from .table import Column

_EPOCH = datetime(1970, 1, 1)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
_YEAR = r"\d\d(?:\d\d)?"
# dateutil finds a date in almost anything, such as "12" or "May", so it sees only these shapes.
_SHAPE = re.compile(
    rf"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{{0,6}},?\s+)?
    (?: (?P<either> \d\d?[/-]\d\d?[/-]{_YEAR} )
      | (?P<dotted> \d\d?\.\s?\d\d?\.\s?\d{{4}} | \d\d\.\d\d\.\d\d )
      | (?P<plain> \d{{4}}[/.-]\d\d?[/.-]\d\d? | (?:19|20)\d\d[/-]\d\d | \d\d?/(?:19|20)\d\d
                 | {_DAY}[\s/-]?{_MONTH}[\s,/-]*{_YEAR} | {_MONTH}[\s-]{_DAY}[\s,-]+{_YEAR}
                 | {_MONTH}[\s-]\d{{4}} | \d{{4}}[\s/-]{_MONTH}[\s/-]\d\d? ) )?
    (?: (?:^|T|,?\s+)
        (?P<time> \d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[ap]m)? )
        \s?(?P<zone> z|utc|gmt|[+-]\d\d(?::?\d\d)? )? )?""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)


class _Pivot(parser.parserinfo):  # type: ignore[misc]
    """Two-digit years as POSIX reads them. dateutil's own rule moves with today's date."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if year > 99 or century_specified else year + (1900 if year > 68 else 2000)


_PARSER = parser.parser(_Pivot())


def date_convention(given: str | None, usual: str | None) -> Convention:
    meanings = {"dmy": "the day first", "mdy": "the month first"}
    return Convention("date", "--dates", meanings, given, usual)


def read_dates(column: Column, missing: Collection[str] = ()) -> Readings:
    text = filled(column, missing)
    distinct = text.drop_nulls().unique()
    days = np.array([_days(cell) for cell in distinct.to_list()] + [(math.nan, math.nan)])
    codes = text.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
    return Readings(column, codes >= 0, {"dmy": days[codes, 0], "mdy": days[codes, 1]})


def _days(text: str) -> tuple[float, float]:
    """With the day first, and with the month first."""
    found = _SHAPE.fullmatch(" ".join(text.split())) if len(text) < 80 else None
    if found is None or found.lastgroup is None:
        return math.nan, math.nan
    time = _time(found["time"], found["zone"] or "") if found["time"] else 0.0
    if numeric := found["either"] or found["dotted"]:
        day_first = _numeric(numeric, True) + time
        return day_first, (_numeric(numeric, False) + time if found["either"] else day_first)
    days = (_date(found["plain"]) if found["plain"] else 0.0) + time
    return days, days


@functools.lru_cache(maxsize=2**16)
def _numeric(text: str, day_first: bool) -> float:
    first, second, year = re.findall(r"\d+", text)
    day, month = (first, second) if day_first else (second, first)
    return _date(f"{_Pivot().convertyear(int(year), len(year) > 2):04}-{month}-{day}")


@functools.lru_cache(maxsize=2**16)
def _date(text: str) -> float:
    try:
        date = _PARSER.parse(text, default=_EPOCH)
    except (ValueError, OverflowError):
        return math.nan
    # Given a month past 12, dateutil takes it for the day.
    written = re.match(r"\d{4}[/.-](\d+)", text)
    return math.nan if written and int(written[1]) != date.month else (date - _EPOCH).days


@functools.lru_cache(maxsize=2**17)
def _time(time: str, zone: str) -> float:
    zone = "+00:00" if zone.isalpha() else zone
    try:
        try:
            moment = datetime.fromisoformat(f"1970-01-01T{time}{zone}")
        except ValueError:
            moment = _PARSER.parse(f"{time} {zone}", default=_EPOCH)
        moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        return math.nan
    return (moment - _EPOCH) / timedelta(days=1)
