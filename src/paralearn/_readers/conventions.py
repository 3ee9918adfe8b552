"""How one file writes its numbers and dates, and the sentences that say so."""

from collections.abc import Iterable

import numpy as np

from .options import Format
from .readings import Readings
from .table import Table
from .text import listed, quoted
from .typed import TableReading

CORRECT = "Correct it, or give it to --missing if it means no value"
#: For each way of writing, as its flag takes it: that flag, what it is for, and its meaning.
_WAYS = {
    "point": ("--decimal", "number", "a decimal point"),
    "comma": ("--decimal", "number", "a decimal comma"),
    "dmy": ("--dates", "date", "the day first"),
    "mdy": ("--dates", "date", "the month first"),
}
_TITLES = {
    "comma": "Decimal commas",
    "dmy": "Dates with the day first",
    "mdy": "Dates with the month first",
}


class Conventions:
    """Chooses between the readings of each column of one file, and keeps to its choice.

    A column's own cells decide. Failing that, the user's flag does, then the other columns if
    they agree, then the training file. A file with commas between cells has decimal points.
    """

    def __init__(self, table: Table, form: Format, trained: TableReading | None = None) -> None:
        decimal = "point" if table.separator == "," else None
        if trained is not None and trained.separator == table.separator:
            decimal = trained.decimal or decimal
        self._given = {"number": form.decimal, "date": form.dates}
        self._usual = {"number": decimal, "date": trained.dates if trained else None}
        self._chosen: dict[str, str] = {}
        self._assumed: list[str] = []

    def _ways(self, noun: str) -> set[str]:
        return {way for way in self._chosen.values() if _WAYS[way][1] == noun}

    def agreed(self, noun: str) -> str | None:
        """The way in which all the columns write a "number" or a "date", if there is one."""
        return ways.pop() if len(ways := self._ways(noun)) == 1 else None

    def observe(self, columns: Iterable[Readings | None]) -> None:
        for readings in columns:
            if readings is not None and (shown := readings.shown):
                self._chosen.setdefault(readings.column.name, shown)

    def values(self, readings: Readings, remedy: str = CORRECT) -> np.ndarray:
        column, first = readings.column, next(iter(readings.values))
        noun = _WAYS[first][1]
        if (unreadable := readings.unreadable).any():
            raise column.refusal(unreadable.argmax(), f"is not a {noun}. {remedy}")
        if not len(readings.doubtful):
            return readings.values[first]
        if column.name not in self._chosen:
            way = readings.shown or self._given[noun] or self._assume(readings, noun)
            self._chosen[column.name] = way
        way = self._chosen[column.name]
        if (unfit := readings.present & np.isnan(readings.values[way])).any():
            problem = f"does not fit the column's other {noun}s, which have {_WAYS[way][2]}"
            raise column.refusal(unfit.argmax(), f"{problem}. Write them all in one way")
        return readings.values[way]

    def _assume(self, readings: Readings, noun: str) -> str:
        column, row = readings.column, int(readings.doubtful[0])
        if way := self.agreed(noun) if self._ways(noun) else self._usual[noun]:
            flag, _, meaning = _WAYS[way]
            self._assumed.append(
                f"Read {quoted(column.text()[row])} in {quoted(column.name)} as having {meaning} "
                f"({flag} changes this)."
            )
            return way
        ways = " or ".join(f"{_WAYS[way][2]} ({_WAYS[way][0]} {way})" for way in readings.values)
        raise column.refusal(row, f"is ambiguous. Say whether it has {ways}")

    def notes(self) -> list[str]:
        notes = []
        for way, title in _TITLES.items():
            if names := [name for name, chosen in self._chosen.items() if chosen == way]:
                notes.append(f"{title}: {listed(names)}.")
        return notes + self._assumed[:4]
