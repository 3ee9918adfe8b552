"""Cells that can be read in two ways: `1,234` as a number, `01/02/2024` as a date."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from .table import Column
from .text import MISSING, quoted


def filled(column: Column, missing: Collection[str]) -> pl.Series:
    """The column's text, with null for each of the usual or given spellings of "no value"."""
    text = column.text()
    given = [spelling.strip().lower() for spelling in missing]
    given += [s + zeros for s in given if s[-1:].isdigit() for zeros in (".0", ",0", ".00", ",00")]
    spellings = [*MISSING, *given]
    return text.set(text.str.to_lowercase().is_in(spellings), None)


@dataclass(frozen=True)
class Readings:
    """A column's values under each of two conventions; NaN where a cell is empty or unfit."""

    column: Column
    present: np.ndarray
    values: dict[str, np.ndarray]
    unit: str = ""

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


class Convention:
    """Chooses between the readings of each column of one file, and keeps to its choice.

    A column's own cells decide. Failing that, the user's flag does, then the other columns if
    they agree, then `usual`.

    Args:
        meanings: Each convention's name, as `flag` takes it, and its description.
    """

    def __init__(
        self, noun: str, flag: str, meanings: dict[str, str], given: str | None, usual: str | None
    ) -> None:
        self._noun, self._flag, self._meanings = noun, flag, meanings
        self._given, self._usual = given, usual
        self.chosen: dict[str, str] = {}
        self.assumed: list[str] = []

    @property
    def agreed(self) -> str | None:
        """The convention of all the columns that have one."""
        found = set(self.chosen.values())
        return found.pop() if len(found) == 1 else None

    def observe(self, columns: Iterable[Readings]) -> None:
        for readings in columns:
            if shown := readings.shown:
                self.chosen.setdefault(readings.column.name, shown)

    def values(self, readings: Readings, remedy: str = "") -> np.ndarray:
        column = readings.column
        if (unreadable := readings.unreadable).any():
            raise column.refusal(int(unreadable.argmax()), f"is not a {self._noun}. {remedy}")
        if not len(doubtful := readings.doubtful):
            return next(iter(readings.values.values()))
        if column.name not in self.chosen:
            self.chosen[column.name] = readings.shown or self._assume(column, doubtful[0])
        choice = self.chosen[column.name]
        if (unfit := readings.present & np.isnan(readings.values[choice])).any():
            raise column.refusal(
                int(unfit.argmax()),
                f"does not fit the column's other {self._noun}s, which have "
                f"{self._meanings[choice]}. Write them all in one way",
            )
        return readings.values[choice]

    def _assume(self, column: Column, row: int) -> str:
        if self._given:
            return self._given
        if choice := self.agreed or (None if self.chosen else self._usual):
            example = quoted(column.text()[int(row)])
            self.assumed.append(
                f"Read {example} in {quoted(column.name)} as having {self._meanings[choice]} "
                f"({self._flag} changes this)."
            )
            return choice
        ways = " or ".join(f"{text} ({self._flag} {name})" for name, text in self._meanings.items())
        raise column.refusal(row, f"is ambiguous. Say whether it has {ways}")
