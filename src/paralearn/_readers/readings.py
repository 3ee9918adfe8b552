"""Cells that can be read in two ways: `1,234` as a number, `01/02/2024` as a date."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from .table import Column
from .text import MISSING


def filled(column: Column, missing: Collection[str]) -> pl.Series:
    """The column's text, with null for each of the usual or given spellings of "no value"."""
    text = column.text()
    given = [spelling.strip().lower() for spelling in missing]
    given += [s + zeros for s in given if s[-1:].isdigit() for zeros in (".0", ",0", ".00", ",00")]
    spellings = [*MISSING, *given]
    return text.set(text.str.to_lowercase().is_in(spellings), None)


def parsed(
    text: pl.Series, parse: Callable[[str], Sequence[float]], width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Which cells are not null, and `width` numbers for each. No spelling is parsed twice."""
    distinct = text.drop_nulls().unique()
    values = np.array([*map(parse, distinct.to_list()), [np.nan] * width], float)
    codes = text.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
    return codes >= 0, values[codes]


@dataclass(frozen=True)
class Readings:
    """A column's values under each of two conventions; NaN where a cell is empty or unfit."""

    column: Column
    present: np.ndarray
    values: dict[str, np.ndarray]
    unit: str = ""

    def scaled(self, factor: float) -> "Readings":
        return replace(self, values={way: factor * each for way, each in self.values.items()})

    @property
    def unreadable(self) -> np.ndarray:
        first, second = self.values.values()
        return self.present & np.isnan(first) & np.isnan(second)

    @property
    def shown(self) -> str | None:
        """The convention under which more cells can be read, if there is one."""
        (a, first), (b, second) = self.values.items()
        gap = int(np.isnan(first).sum() - np.isnan(second).sum())
        return None if not gap else a if gap < 0 else b

    @property
    def doubtful(self) -> np.ndarray:
        """The rows whose value depends on the convention."""
        first, second = self.values.values()
        return np.flatnonzero((first != second) & ~(np.isnan(first) & np.isnan(second)))
