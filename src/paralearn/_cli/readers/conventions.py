"""How one file writes its values, and the sentences that say so."""

from collections import Counter
from collections.abc import Sequence

from .dates import date_convention
from .kinds import Kind
from .numbers import decimal_convention
from .options import Format
from .table import Table
from .text import counted, listed
from .typed import ColumnReading, TableReading

CORRECT = "Correct it, or give it to --missing if it means no value"


class Conventions:
    """How one file writes its numbers and dates."""

    def __init__(self, table: Table, form: Format, trained: TableReading | None = None) -> None:
        decimal = "point" if table.separator == "," else None
        if trained is not None and trained.separator == table.separator:
            decimal = trained.decimal or decimal
        self.of = {
            "number": decimal_convention(form.decimal, decimal),
            "date": date_convention(form.dates, trained.dates if trained else None),
        }

    def observe(self, kinds: Sequence[Kind]) -> None:
        for name, convention in self.of.items():
            convention.observe(k.readings for k in kinds if k.readings and k.name == name)

    def notes(self) -> list[str]:
        notes = []
        for convention, choice, phrase in (
            (self.of["number"], "comma", "Decimal commas"),
            (self.of["date"], "dmy", "Dates with the day first"),
            (self.of["date"], "mdy", "Dates with the month first"),
        ):
            if names := [name for name, chosen in convention.chosen.items() if chosen == choice]:
                notes.append(f"{phrase}: {listed(names)}.")
        return notes + [note for convention in self.of.values() for note in convention.assumed[:3]]


def describe(features: Sequence[ColumnReading]) -> list[str]:
    notes = []
    for kind, title in (("number", "Numbers"), ("date", "Dates"), ("category", "Categories")):
        if names := [feature.name for feature in features if feature.kind == kind]:
            notes.append(f"{title}: {listed(names, 12)}.")
    return notes


def gap_notes(gaps: Counter[str]) -> list[str]:
    if not (gaps := +gaps):
        return []
    return [f"Filled in {counted(gaps.total(), 'missing value')}, in {listed(gaps)}."]
