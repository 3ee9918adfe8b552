"""Columns of labels, in which several spellings may mean one thing."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from .text import label_key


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
        groups: dict[str, Counter[str]] = defaultdict(Counter)
        for spelling, count in sorted(text.value_counts().iter_rows()):
            groups[label_key(spelling, keep_case)][spelling] = count
        keys = sorted(groups, key=_natural)
        places = {spelling: i for i, key in enumerate(keys) for spelling in groups[key]}
        codes = text.replace_strict(places, return_dtype=pl.Int64).to_numpy()
        return Labels(keys, codes, [[s for s, _ in groups[key].most_common()] for key in keys])

    def among(self, known: Sequence[str]) -> np.ndarray:
        """Each row's place in `known`, or -1."""
        places = {key: i for i, key in enumerate(known)}
        return np.array([places.get(key, -1) for key in self.keys])[self.codes]


def _natural(key: str) -> tuple[bool, int, str]:
    whole = key.removeprefix("-").isdecimal() and len(key) < 100
    return not whole, int(key) if whole else 0, key
