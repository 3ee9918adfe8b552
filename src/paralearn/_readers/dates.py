"""Dates and times as days since 1970, in UTC where they have a zone."""

import functools
import math
import re
import zoneinfo
from collections.abc import Collection
from datetime import date, datetime, timedelta

from .readings import Readings, filled, parsed
from .table import Column

MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905

_EPOCH = datetime(1970, 1, 1)
_FIELDS = {
    "D": r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?",
    "M": r"(?P<month>\d\d?)",
    "N": rf"(?P<name>{'|'.join(MONTHS)})(?:r?uary|ch|il|e|y|ust|t|(?:t?em|o)ber)?\.?",
    "Y": r"(?P<year>\d{4})",
    "Z": r"(?P<year>\d\d(?:\d\d)?)",
    "C": r"(?P<year>(?:19|20)\d\d)",
}
# Parsers of free-form dates find one in almost anything, such as "12" or "May".
_SHAPES = [
    re.compile(re.sub("[DMNYZC]", lambda field: _FIELDS[field[0]], shape), re.ASCII)
    for shape in (
        "Y[/.年-]M[/.月-]D日?",
        r"(?P<day>\d\d?)(?P<either>[/-])M[/-]Z",
        r"(?P<day>\d\d?)\. ?M\. ?Y",
        r"(?=.{8}$)(?P<day>\d\d)\.(?P<month>\d\d)\.Z",
        r"C[/m-](?P<month>\d\d)",
        "M/C",
        "D(?: of )?[ /-]?N[ ,/-]*Z",
        "N[ /-]D[ ,/-]+Z",
        r"N(?:[ ,/'-]+|(?=\d{4}))Z",
        "Y[ /-]?N(?:[ /-]D)?",
        "Z-N",
        "C[ :-]?q(?P<quarter>[1-4])",
        "q(?P<quarter>[1-4])[ /-]C",
        r"C[ -]?w(?P<week>\d\d)",
    )
]
_MOMENT = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},?\s)? (?P<date>.*?)
    (?: (?:^|[T:]|,?\s(?:at\s)?) (?P<h>\d\d?) : (?P<m>[0-5]\d) (?: :(?P<s>[0-5]\d(?:[.,]\d+)?) )?
        (?:\s?(?P<half>[ap])\.?m\.?)? \s?(?P<zone>\D.*?)?? (?P<year>\s\d{4})? )?""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
_OFFSET = re.compile(r"(?:utc|gmt|(?=.\d\d))([+-])([01]?\d)(?::?([0-5]\d))?(?: ?[a-z(\[].*)?")
# In hours. Where a name has several meanings, it is the most widely used.
_ZONES = {
    name: hours
    for hours, names in {
        -10: "hst", -9: "akst hdt", -8: "pst akdt", -7: "mst pdt", -6: "cst mdt", -5: "est cdt cot",
        -4: "ast edt clt", -3.5: "nst", -3: "adt brt art", -2.5: "ndt", 0: "z ut utc gmt wet",
        1: "bst cet met mez wat west", 2: "cest mest mesz eet cat sast", 3: "eest eat msk trt",
        4: "gst", 5: "pkt", 5.5: "ist", 5.75: "npt", 7: "ict wib", 8: "awst hkt myt pht sgt wita",
        9: "jst kst wit", 9.5: "acst", 10: "aest", 10.5: "acdt", 11: "aedt", 12: "nzst", 13: "nzdt",
    }.items()
    for name in names.split()
}  # fmt: skip


def read_dates(
    column: Column, missing: Collection[str] = (), span: tuple[float, float] | None = None
) -> Readings:
    """`span` has the first and last training dates, near which two-digit years are put."""
    present, days = parsed(filled(column, missing), lambda cell: _days(cell, span), 2)
    return Readings(column, present, {"dmy": days[:, 0], "mdy": days[:, 1]})


def _days(text: str, span: tuple[float, float] | None) -> tuple[float, float]:
    """With the day first, and with the month first."""
    if span and span[1] > 2 and re.fullmatch(r"\d{5}(?:\.\d+)?|\d{8}", text):
        # In a column that is known to hold dates: a spreadsheet's serial number, or 20240131.
        if float(text) < 1e5:
            return float(text) - 25_569, float(text) - 25_569
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    found = _MOMENT.fullmatch(" ".join(text.split())) if len(text) < 100 else None
    if found is None or not (found["date"] or found["h"]):
        return math.nan, math.nan
    written = (found["date"] + (found["year"] or "")).lower()
    first, second = _dates(written, span) if written else (0.0, 0.0)
    if not found["h"]:
        return first, second
    hour, seconds = int(found["h"]), float((found["s"] or "0").replace(",", "."))
    if hour > (12 if found["half"] else 23 if written or not span else 99):
        return math.nan, math.nan
    hour = hour % 12 + 12 * (found["half"] in "pP") if found["half"] else hour
    time = (3_600 * hour + 60 * int(found["m"]) + seconds) / 86_400
    return _utc(first + time, found["zone"]), _utc(second + time, found["zone"])


@functools.lru_cache(maxsize=2**16)
def _dates(text: str, span: tuple[float, float] | None) -> tuple[float, float]:
    if not (found := next(filter(None, (shape.fullmatch(text) for shape in _SHAPES)), None)):
        return math.nan, math.nan
    fields = found.groupdict()
    year, day = int(found["year"]), int(fields.get("day") or 1)
    if len(found["year"]) == 2:
        # The hundred years round the training dates, but reaching their last. Or else POSIX's.
        low, high = (1970 + days / 365.2425 for days in span or (0, 0))
        start = int(max((low + high) / 2 - 50, high - 99)) if span else 1969
        year = start + (year - start) % 100
    month = MONTHS.index(found["name"]) + 1 if "name" in fields else int(fields.get("month", 1))
    month = 3 * int(fields["quarter"]) - 2 if "quarter" in fields else month

    def days(month: int, day: int) -> float:
        try:
            week = "week" in fields and date.fromisocalendar(year, int(fields["week"]), 1)
            return (week or date(year, month, day)).toordinal() - _EPOCH.toordinal()
        except ValueError:
            return math.nan

    return days(month, day), days(day, month) if "either" in fields else days(month, day)


def _utc(days: float, zone: str | None) -> float:
    if not zone or math.isnan(days):
        return days
    if offset := _OFFSET.fullmatch(zone.lower()):
        return days - int(offset[1] + "1") * (int(offset[2]) + int(offset[3] or 0) / 60) / 24
    if (name := zone.strip("()[]")).lower() in _ZONES:
        return days - _ZONES[name.lower()] / 24
    try:
        shift = zoneinfo.ZoneInfo(name).utcoffset(_EPOCH + timedelta(days))
    except (LookupError, ValueError, OSError):
        return math.nan
    return days - (shift or timedelta()) / timedelta(1)
