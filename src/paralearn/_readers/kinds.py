"""Telling what each column holds, from its cells and its name."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from .cells import find_file
from .dates import read_dates
from .durations import read_durations
from .numbers import read_numbers
from .readings import Readings, filled
from .table import Column
from .text import quoted, words

# These match a name's words, in lower case with one space between.
_THING = (
    "(?:account|case|client|customer|employee|invoice|item|member|order|passenger|patient|person"
    "|phone|product|record|row|sample|serial|student|subject|ticket|transaction|user"
    "|batch|card|lot|model|part|participant|policy|reference|respondent|tracking)"
)
_ID_NAME = re.compile(rf"(?:gu|uu)?id(?: .*)?|.* (?:gu|uu)?id|{_THING} ?(?:id|no|nr|number)")
_CODE_NAME = re.compile(
    r"(?!.*\b(?:of|per|by|in|n|num|has|is)\b)(?:.* )?"
    r"(?:(?:zip|post|postal|bar)?code|zip|plz|fips|sku|isbn|ean|upc|ssn|(?:tele)?phone|file ?name)"
)
_COUNTER_NAME = re.compile(
    r"#|no|nr|obs(?:ervation)?|index|idx|row|key|rownames|unnamed \d+|(?:index )?level \d"
)
_TIME_NAME = re.compile(r"\b(?:year|month|week|day|hour|time|t|age|period|step)\b")
_MEASURE_NAME = re.compile(
    r"\b(?:temp|temperature|pressure|speed|velocity|rpm|angle|depth|height|length|width|distance"
    r"|size|weight|mass|load|force|volume|dose|dosage|concentration|voltage|current|power|energy"
    r"|frequency|wavelength|altitude|radius|diameter|humidity|price|cost|amount|quantity|count|rate"
    r"|percent|score|level|setting|setpoint|heat|duration|timestamp|date|(?:year|month|week|day|hour)s"
    r"|(?:minute|second|degree)s?|celsius|kelvin|x|[cmk]m|[mk]g|ml|ms|hz|pct)\b"
)
_DURATION_WORDS = {"duration", "elapsed", "lap", "length", "pace", "runtime", "spent", "taken"}
_CLASS_WORDS = {"class", "label", "category", "type", "species", "digit", "letter", "code", "id"}
_CAPITAL_UNIT = re.compile(
    "[KMGT]?[BW]?|[CFLV]|[KCM][GML]|HP|HZ|LBS?|FT|CC|RPM|PSI|USD|EUR|GBP|CHF"
)
_IMAGE = r"(?i)\.(?:jpe?g|png|webp|gif|bmp|tiff?|avif|p[bgp]m)$"
#: A column of whole numbers with at most this many values is taken for classes.
_FEW = 20


class Kind(NamedTuple):
    #: One of `ColumnReading.kind`, "identifier", "empty" or "uneven".
    name: str
    readings: Readings | None = None
    remark: str = ""


def kind_of(column: Column, missing: Collection[str], is_target: bool = False) -> Kind:
    """By its cells. A few odd cells do not make a column text: they are refused later."""
    if column.cells.dtype == pl.List:
        lengths = set(column.cells.list.len().drop_nulls().unique())
        return Kind("uneven" if len(lengths) > 1 else "vector" if any(lengths) else "empty")
    rows = np.linspace(0, len(column.cells) - 1, 200).astype(int)
    sample, partial = column.take(rows) if len(column.cells) > 200 else column, []
    times = [("date", read_dates), ("number", read_durations)]
    # `12:30` is a time of day, unless it is to be predicted or its name says otherwise.
    lasts = is_target or _DURATION_WORDS.intersection(words(column.name))
    for name, read in [("number", read_numbers), *(reversed(times) if lasts else times)]:
        readings = read(sample, missing)
        if 4 * readings.unreadable.sum() > 3 * readings.present.sum():
            continue
        readings = readings if sample is column else read(column, missing)
        if not readings.unreadable.any():
            return Kind(name, readings) if readings.present.any() else Kind("empty")
        if 2 * readings.unreadable.sum() < readings.present.sum():
            partial.append((name, readings))
    remark = ""
    for name, readings in partial:
        if _are_slips(readings):
            return Kind(name, readings)
        odd = column.text().filter(readings.unreadable)
        remark = (
            f"Took {quoted(column.name)} as text, since {len(odd):,} of its values are not "
            f"{name}s, such as {quoted(odd[0])}."
        )
    text = filled(column, missing).drop_nulls()
    distinct = text.n_unique()
    seldom = distinct > 5 and distinct > len(text) * (0.5 if distinct > 50 else 0.9)
    return Kind("identifier" if seldom else "category", remark=remark)


def _are_slips(readings: Readings) -> bool:
    """Whether the cells that cannot be read look like mistakes, unlike `3+` among 0, 1 and 2."""
    text, odd = readings.column.text(), readings.unreadable
    spellings, text = text.filter(odd).n_unique(), text.filter(readings.present)
    if text.n_unique() <= 12 and odd.sum() >= 3 * spellings:
        return False
    name = " ".join(words(readings.column.name))
    codes = spellings > 3 and text.str.contains(r"^[A-Z]{0,3}\d{4,}[A-Z]{0,2}$").all()
    if codes or _CODE_NAME.fullmatch(name) or _ID_NAME.fullmatch(name):
        return False
    return bool(spellings <= 3 or odd.sum() <= len(text) / 10)


def role_of_text(column: Column, kind: str, missing: Collection[str], folder: Path) -> str:
    """Text may be prose, vectors, or paths of images. `kind` is "category" or "identifier"."""
    distinct = filled(column, missing).drop_nulls().unique(maintain_order=True)
    text = distinct.gather_every(1 + len(distinct) // 200)
    if text.str.contains(_IMAGE).all() and any(find_file(path, folder) for path in text):
        return "image"
    if kind == "identifier" and text.str.contains(r"^\[[-+\d.,eE\s]+\]$").all():
        return "vector" if text.str.count_matches(r"[^\[\],\s]+").n_unique() == 1 else kind
    # Chinese, Japanese and Thai have no spaces, and about two characters to a word.
    word = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{2}|(?:^|\s)\p{P}?\p{L}"
    length = np.mean(text.str.count_matches(word).to_numpy())
    if kind == "category":
        return "text" if length >= 5 and len(distinct) > 50 else kind
    # Two words are often a name, unless the same words come again and again.
    used = text.str.split(" ").explode()
    recur = 2 * used.n_unique() < len(used) and "name" not in column.name.lower()
    return "text" if length >= (2 if recur else 3) else kind


def role_of_numbers(readings: Readings, values: np.ndarray, target: np.ndarray | None) -> str:
    """Numbers may only name things: by the column's name, their spelling, or as they count rows."""
    known, name = values[readings.present], " ".join(words(readings.column.name))
    distinct, whole = len(np.unique(known)), bool((known == np.round(known)).all())
    measured = _TIME_NAME.search(name) or _MEASURE_NAME.search(name)
    coded = whole and (_ID_NAME.fullmatch(name) or (not measured and _are_codes(readings)))
    if coded or _CODE_NAME.fullmatch(name):
        return "identifier" if 2 * distinct > len(known) else "code"
    if not whole or distinct < len(known):
        return "number"
    if _COUNTER_NAME.fullmatch(name):
        return "identifier"
    if measured or readings.unit or distinct < 20 or np.ptp(known) >= 1.25 * distinct:
        return "number"
    if np.ptp(known) >= distinct or re.fullmatch(rf"(?:.* )?{_THING}", name):
        return "identifier"
    # A setting may be swept in steps of one. Counters rise from 0 or 1, or from a large number.
    low, falls = known.min(), (np.diff(known) < 0).all()
    swept = low not in (0, 1) and (low < 1000 or falls)
    swept = swept or (target is not None and _follows(target[readings.present][known.argsort()]))
    return "number" if swept else "identifier"


def _follows(target: np.ndarray) -> bool:
    """Whether it moves smoothly, but not because the rows were sorted by it."""
    steps = np.diff(target)
    return bool(steps.min() < 0 < steps.max() and np.mean(steps**2) < target.var())


def _are_codes(readings: Readings) -> bool:
    """Telephone numbers; or of one length, `0012`, `107AB`, `12E34` or a card's number."""
    rows = np.flatnonzero(readings.present)
    texts = [str(cell).strip() for cell in readings.column.cells[rows[:: 1 + len(rows) // 500]]]
    shapes = [r"\d+E\d+", r"[2-9]\d{11,}"] + [r"\d{3,}"] * any(text[0] == "0" for text in texts)
    shapes += [r"\d{3,}(?:[A-Z]+|[abe])"] * (not _CAPITAL_UNIT.fullmatch(readings.unit))
    shapes = shapes if len(set(map(len, texts))) == 1 else []
    return all(re.fullmatch("|".join([*shapes, r"\+\d{7,}"]), text) for text in texts)


def are_classes(name: str, values: np.ndarray) -> bool:
    """Whether a target of numbers stands for classes."""
    distinct = len(np.unique(values))
    if distinct <= 2:
        return True
    if (values != np.round(values)).any() or 3 * distinct > len(values):
        return False
    return distinct <= _FEW or bool(_CLASS_WORDS.intersection(words(name)))
