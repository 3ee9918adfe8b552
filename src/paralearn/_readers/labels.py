"""Columns of labels, in which several spellings may mean one thing."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from .dates import read_dates
from .numbers import read_numbers
from .table import Column
from .text import label_key

BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), "1")
BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "off", "0"), "0")


@dataclass(frozen=True)
class Labels:
    """`codes` gives each row's place in `keys`, which is sorted. A missing label's key is ""."""

    keys: list[str]
    codes: np.ndarray
    #: Each key's spellings, the most common first.
    spellings: list[list[str]]

    @staticmethod
    def of(text: pl.Series, keep_case: bool) -> "Labels":
        text = text.fill_null("").rename("text")
        counts = Counter(dict(sorted(text.value_counts().iter_rows())))
        cased = {spelling: label_key(spelling, True) for spelling in counts}
        apart = set[str]() if keep_case else set(_meant(counts, cased))
        groups: dict[str, list[str]] = defaultdict(list)
        for spelling, _ in counts.most_common():
            key = cased[spelling]
            groups[key if keep_case or key.casefold() in apart else key.casefold()].append(spelling)
        keys = sorted(groups, key=_natural)
        places = {spelling: i for i, key in enumerate(keys) for spelling in groups[key]}
        codes = text.replace_strict(places, return_dtype=pl.Int64).to_numpy()
        return Labels(keys, codes, [groups[key] for key in keys])

    def among(self, known: Sequence[str]) -> np.ndarray:
        """Each row's place in `known`, or -1."""
        places = {key: i for i, key in enumerate(known)}
        return np.array([places.get(key, -1) for key in self.keys])[self.codes]


def _natural(key: str) -> tuple[bool, int, str]:
    whole = key.removeprefix("-").isdecimal() and len(key) < 100
    return not whole, int(key) if whole else 0, key


def _meant(counts: Counter[str], cased: dict[str, str]) -> Iterator[str]:
    """The keys whose case is plainly meant: symbols such as `Aa` or `mW`, in common use."""
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for spelling, count in counts.items():
        groups[cased[spelling].casefold()][cased[spelling]] += count
    if groups.keys() <= {"", "m", "u", *BOOLEANS}:  # Answers and sexes, typed by several hands.
        return
    for key, group in groups.items():
        common = [text for text, count in group.items() if count >= max(2, group.total() / 20)]
        repeats = re.fullmatch(r"[^\W\d]|(?:([^\W\d])\1+[/ ]?)+", key)
        if len(common) > 1 and (repeats or any(map(_is_symbol, common))):
            yield key


def _is_symbol(text: str) -> bool:
    return len(text) <= 4 and text not in (text.lower(), text.upper(), text.title())


def respell(found: list[str], known: list[str], keep_case: bool, order: str) -> dict[str, str]:
    """The `known` label that each found one is a spelling of. `order` is "dmy" or "mdy"."""
    same = {label: label for label in known}
    if found := [text for text in found if text not in same]:
        for keys in _meanings(known + found, len(known), keep_case, order):
            counts = Counter(keys[: len(known)])
            labels = {k: label for label, k in zip(known, keys, strict=False) if counts[k] == 1}
            pairs = zip(found, keys[len(known) :], strict=True)
            same = {text: labels[key] for text, key in pairs if key and key in labels} | same
    return same


def _meanings(texts: list[str], known: int, keep_case: bool, order: str) -> Iterator[list[object]]:
    """Ever looser keys: by case, without it, as a boolean, as a number and as a date."""
    yield [label_key(text, True) for text in texts]
    yield [label_key(text, keep_case) for text in texts]
    if 2 * sum(label_key(text) in BOOLEANS for text in texts[:known]) > known:
        yield [BOOLEANS.get(label_key(text)) for text in texts]
    column = Column("", pl.Series(texts, dtype=pl.String), "", np.arange(len(texts)))
    for readings, usual in ((read_numbers(column), "point"), (read_dates(column), order)):
        values = readings.values[usual]
        values = np.where(np.isnan(values), np.fmax(*readings.values.values()), values)
        # Past 2 ** 53, codes that differ would be one number.
        yield [(value,) if abs(value) < 2**53 else None for value in values.tolist()]
