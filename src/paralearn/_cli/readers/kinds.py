"""Telling what each column holds: numbers, dates, categories, or nothing to learn from."""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np

from . import limits
from .dates import read_dates
from .numbers import read_numbers
from .readings import Readings, filled
from .table import Column
from .text import Refusal, quoted, words

_ID_WORDS = {"id", "uuid", "guid"}
# Names such as `CUSTOMERID` and `Order No`, less their spaces. `paid` is no such name.
_ID_NAME = re.compile(
    r"(?:account|case|client|customer|employee|invoice|item|member|order|passenger|patient|person"
    r"|phone|product|record|row|sample|serial|student|subject|ticket|transaction|user)"
    r"(?:id|no|nr|number)"
)
_COUNTER_NAMES = {"#", "no", "nr", "index", "idx", "row", "key", "rownames", "unnamed 0"}
_TIME_WORDS = {"year", "month", "week", "day", "hour", "time", "t", "age", "period", "step"}
_CLASS_WORDS = {"class", "label", "category", "type", "species", "digit", "letter", "code", "id"}
#: A column of whole numbers with at most this many values is taken for classes.
_FEW = 20


class Kind(NamedTuple):
    name: Literal["number", "date", "category", "identifier", "empty"]
    readings: Readings | None = None
    remark: str = ""


def kind_of(column: Column, missing: Collection[str]) -> Kind:
    """By its cells alone. A few odd cells do not make a column text: they are refused later."""
    sample = column.take(np.linspace(0, len(column.cells) - 1, 200).astype(int))
    if len(column.cells) <= 200:
        sample = column
    remark = ""
    for name, read in (("number", read_numbers), ("date", read_dates)):
        readings = read(sample, missing)
        if 4 * readings.unreadable.sum() > 3 * readings.present.sum():
            continue
        readings = readings if sample is column else read(column, missing)
        odd, present = readings.unreadable, readings.present.sum()
        if not present:
            return Kind("empty")
        if not odd.any() or (2 * odd.sum() < present and _are_slips(readings)):
            return Kind(name, readings)  # type: ignore[arg-type]
        if 2 * odd.sum() < present:
            row = int(odd.argmax())
            remark = (
                f"Took {quoted(column.name)} as text, since {odd.sum():,} of its values are not "
                f"{name}s, such as {quoted(column.text()[row])}."
            )
    text = filled(column, missing).drop_nulls()
    distinct = text.n_unique()
    if distinct > 5 and distinct > len(text) * (0.5 if distinct > 50 else 0.9):
        return Kind("identifier", remark=remark)
    return Kind("category", remark=remark)


def _are_slips(readings: Readings) -> bool:
    """Whether the cells that cannot be read look like mistakes, unlike `3+` among 0, 1 and 2."""
    text, odd = readings.column.text(), readings.unreadable
    spellings = text.filter(odd).n_unique()
    if text.filter(readings.present).n_unique() <= 12 and odd.sum() >= 3 * spellings:
        return False
    return bool(spellings <= 3 or odd.sum() <= readings.present.sum() / 10)


def check_categories(column: Column) -> None:
    if (count := column.cells.n_unique()) > limits.CATEGORIES:
        raise Refusal(
            f"{column.origin.rpartition(',')[0]}, column {quoted(column.name)}: it has {count:,} "
            f"categories, past the limit of {limits.CATEGORIES:,}. Leave it out with --ignore"
        )


def role_of_numbers(name: str, values: np.ndarray) -> Literal["number", "category", "identifier"]:
    """Whole numbers may only name things: by the column's name, or as they count the rows."""
    known, parts = values[~np.isnan(values)], words(name)
    if (known != np.round(known)).any():
        return "number"
    distinct = len(np.unique(known))
    if _ID_WORDS.intersection(parts[:1] + parts[-1:]) or _ID_NAME.fullmatch("".join(parts)):
        return "identifier" if 2 * distinct > len(known) else "category"
    if distinct < len(known) or _TIME_WORDS.intersection(parts):
        return "number"
    counts_rows = distinct >= 20 and np.ptp(known) < 1.25 * distinct
    return "identifier" if counts_rows or " ".join(parts) in _COUNTER_NAMES else "number"


def are_classes(name: str, values: np.ndarray) -> bool:
    """Whether a target of numbers stands for classes."""
    distinct = len(np.unique(values))
    if distinct <= 2:
        return True
    if (values != np.round(values)).any() or 3 * distinct > len(values):
        return False
    return distinct <= _FEW or bool(_CLASS_WORDS.intersection(words(name)))
