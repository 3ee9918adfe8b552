"""A table's rows, typed for a model that is already trained."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from .cells import read_cells
from .conventions import Conventions
from .dates import read_dates
from .durations import DURATION, read_durations
from .labels import BOOLEANS, respell
from .numbers import is_currency, read_numbers
from .options import Format
from .readings import Readings, filled
from .table import Column, Table
from .text import Refusal, counted, gap_notes, label_key, listed, quoted
from .typed import ColumnReading, TableReading, typed


class TableRows:
    """The rows of a table, read as in training, beside the text of the columns to `keep`."""

    def __init__(
        self, table: Table, form: Format, inputs: TableReading, keep: Sequence[str]
    ) -> None:
        self._table, path, names = table, table.path, [field.name for field in inputs.fields]
        if not form.header:
            self._name_by_order(inputs)
        if len(absent := [name for name in names if not table.places(name)]) > 1:
            raise Refusal(
                f"{path} lacks columns that the model needs: {listed(absent, 20)}. Its columns are "
                f"{listed(filter(None, table.names), 20)}{table.doubt and '. '}{table.doubt}"
            )
        repeats = {place for place in table.repeats if table.names[place] in inputs.names}
        places = [table.place(name, besides=repeats) for name in names]
        if (twice := Counter(places).most_common(1)[0])[1] > 1:
            alike = [name for name, place in zip(names, places, strict=True) if place == twice[0]]
            raise Refusal(f"{path} has one column where the model needs each of {listed(alike)}")
        table.known = {label_key(key) for field in inputs.fields for key in field.known}
        self._inputs, self._places = inputs, [*places, *table.select(keep)]
        self._missing, self._order = (*form.missing, *inputs.missing), form.dates or inputs.dates
        self._conventions = Conventions(table, form, inputs)
        self._gaps, self._unseen = Counter[str](), Counter[str]()
        self._examples: dict[str, str] = {}
        self._remarks: dict[str, str] = {}
        self.kept = [table.names[place] for place in self._places[len(names) :]]

    def _name_by_order(self, inputs: TableReading) -> None:
        """With no header, the columns are those of training, with or without the target."""
        table, names = self._table, inputs.names
        if len(table.names) < len(names):
            names = [name for name in names if name != inputs.target]
        if len(table.names) != len(names):
            raise Refusal(
                f"{table.path} has {counted(len(table.names), 'column')} and no header, so they "
                "cannot be matched to the training file's. Give it a header"
            )
        table.rename(names)

    def __iter__(self) -> Iterator[tuple[pl.DataFrame, list[list[str]]]]:
        fields = self._inputs.fields
        for chunk in self._table.chunks(self._places, sum(field.width for field in fields)):
            pairs = list(zip(fields, chunk, strict=False))
            readings = [self._readings(*pair) for pair in pairs]
            self._conventions.observe(readings)
            frame = pl.DataFrame(
                [self._values(*p, r).alias(p[0].name) for p, r in zip(pairs, readings, strict=True)]
            )
            self._gaps.update({column.name: column.null_count() for column in frame})
            yield frame, [column.text().to_list() for column in chunk[len(fields) :]]

    def _readings(self, field: ColumnReading, column: Column) -> Readings | None:
        if field.kind == "date":
            return read_dates(column, self._missing, field.span)
        return self._numbers(field, column) if field.kind == "number" else None

    def _numbers(self, field: ColumnReading, column: Column) -> Readings:
        readings = read_numbers(column, self._missing, field.unit)
        if readings.unreadable.any() or readings.unit:
            # Workbooks and Parquet files give durations in seconds, and percentages as fractions.
            typed_file = not field.unit and self._inputs.separator is None
            if field.unit == DURATION:
                return read_durations(column, self._missing)
            if typed_file and column.text().str.contains(r"\d:\d\d:\d\d").any():
                return self._remark(read_durations(column, self._missing), "durations, in seconds")
            if field.span == (0, 1):
                digits = column.text().str.to_lowercase().replace(BOOLEANS)
                readings = read_numbers(replace(column, cells=digits), self._missing, field.unit)
        return self._in_trained_unit(field, readings)

    def _in_trained_unit(self, field: ColumnReading, readings: Readings) -> Readings:
        found, trained, column = readings.unit, field.unit, readings.column
        largest = max(map(abs, field.span or (np.inf,)))
        if (found, trained) == ("%", "") and largest <= 2:
            return self._remark(readings.scaled(0.01), "fractions, as in training")
        bare = (found, trained) == ("", "%")  # It may be 12 or 0.12.
        small = 2 < largest < np.inf and not (np.abs(readings.values["point"]) > 2).any()
        if bare and small and self._table.separator is None:
            return self._remark(readings.scaled(100), "percentages, as in training")
        # A workbook holds no currency sign, but its export does.
        alike = found in ("", trained) or (not trained and is_currency(found))
        if readings.present.any() and (bare or not alike):
            marked = column.text().str.contains(found, literal=True).to_numpy()
            were = f"were in {quoted(trained)}" if trained else "had no unit"
            row = (marked & readings.present).argmax()
            raise column.refusal(row, f"is unlike the training values, which {were}")
        return readings

    def _remark(self, readings: Readings, way: str) -> Readings:
        self._remarks[readings.column.name] = f"Read {quoted(readings.column.name)} as {way}."
        return readings

    def _values(self, field: ColumnReading, column: Column, readings: Readings | None) -> pl.Series:
        if readings is not None:
            return typed(field.kind, self._conventions.values(readings))
        if field.kind != "category":
            folder = self._table.path.parent
            return read_cells(column, field.kind, self._missing, folder, field.width)
        text = filled(column, self._missing)
        found, known = text.drop_nulls().unique().to_list(), list(filter(None, field.known))
        same = respell(found, known, self._inputs.keep_case, self._order or "dmy")
        if len(unseen := text.filter(text.is_in([cell for cell in found if cell not in same]))):
            self._unseen[column.name] += len(unseen)
            self._examples.setdefault(column.name, unseen[0])
        return text.replace(same)

    @property
    def notes(self) -> list[str]:
        unseen = [
            f"Took {counted(count, 'unseen value')} of {quoted(name)}, such as "
            f"{quoted(self._examples[name])}, as the average category."
            for name, count in self._unseen.items()
        ]
        notes = [*self._table.notes, *self._conventions.notes(), *self._remarks.values()]
        return notes + gap_notes(self._gaps) + unseen
