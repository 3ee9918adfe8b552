"""A table's rows, typed for a model that is already trained."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from .conventions import CORRECT, Conventions, gap_notes
from .dates import read_dates
from .kinds import Kind
from .labels import Labels
from .numbers import is_currency, read_numbers
from .options import Format
from .readings import filled
from .table import Column, open_table
from .text import Refusal, counted, label_key, listed, quoted
from .typed import ColumnReading, TableReading, typed


def _same_unit(trained: str, found: str) -> bool:
    if not found:  # A percentage without its sign may be 12 or 0.12.
        return trained != "%"
    # A workbook holds no currency sign, but its export does.
    return found == trained or (not trained and is_currency(found))


class TableRows:
    """The rows of a table, read as in training, beside the text of the columns to `keep`."""

    def __init__(self, path: Path, form: Format, inputs: TableReading, keep: Sequence[str]) -> None:
        names = [feature.name for feature in inputs.fields]
        self._table = table = open_table(path, names, form)
        if len(absent := [name for name in names if not table.places(name)]) > 1:
            raise Refusal(
                f"{path} lacks columns that the model needs: {listed(absent, 20)}. "
                f"Its columns are {listed(filter(None, table.names), 20)}"
            )
        self._places = [*map(table.place, names), *table.select(keep)]
        if len(set(self._places[: len(names)])) < len(names):
            twice = Counter(self._places[: len(names)]).most_common(1)[0][0]
            alike = [n for n, place in zip(names, self._places, strict=False) if place == twice]
            raise Refusal(f"{path} has one column where the model needs each of {listed(alike)}")
        table.known = {label_key(key) for field in inputs.fields for key in field.known}
        self._inputs = inputs
        self._form = replace(form, missing=(*form.missing, *inputs.missing))
        self._conventions = Conventions(table, form, inputs)
        self._gaps, self._unseen = Counter[str](), Counter[str]()
        self._examples: dict[str, str] = {}
        self.kept = [table.names[place] for place in self._places[len(names) :]]

    def __iter__(self) -> Iterator[tuple[pl.DataFrame, list[list[str]]]]:
        features = self._inputs.fields
        for chunk in self._table.chunks(self._places):
            columns, kept = chunk[: len(features)], chunk[len(features) :]
            kinds = [self._read(*pair) for pair in zip(features, columns, strict=True)]
            self._conventions.observe(kinds)
            values = [self._values(*each) for each in zip(features, columns, kinds, strict=True)]
            x = pl.DataFrame(
                [typed(f.name, f.kind, v) for f, v in zip(features, values, strict=True)]
            )
            yield x, [column.text().to_list() for column in kept]

    def _read(self, feature: ColumnReading, column: Column) -> Kind:
        if feature.kind == "category":
            return Kind("category")
        if feature.kind == "date":
            return Kind("date", read_dates(column, self._form.missing))
        readings = read_numbers(column, self._form.missing, feature.unit)
        if readings.present.any() and not _same_unit(feature.unit, readings.unit):
            marked = column.text().str.contains(readings.unit, literal=True).to_numpy()
            trained = f"were in {quoted(feature.unit)}" if feature.unit else "had no unit"
            row = int((marked & readings.present).argmax())
            raise column.refusal(row, f"is unlike the training values, which {trained}")
        return Kind("number", readings)

    def _values(self, feature: ColumnReading, column: Column, kind: Kind) -> np.ndarray | Labels:
        if kind.readings is not None:
            values = self._conventions.of[kind.name].values(kind.readings, CORRECT)
            self._gaps[column.name] += int(np.isnan(values).sum())
            return values
        text = filled(column, self._form.missing)
        labels = Labels.of(text, self._inputs.keep_case)
        unseen = (labels.among(feature.known) < 0) & text.is_not_null().to_numpy()
        self._gaps[column.name] += text.null_count()
        if unseen.any():
            self._unseen[column.name] += int(unseen.sum())
            self._examples.setdefault(column.name, text[int(unseen.argmax())])
        return labels

    @property
    def notes(self) -> list[str]:
        unseen = [
            f"Took {counted(count, 'unseen value')} of {quoted(name)}, such as "
            f"{quoted(self._examples[name])}, as the average category."
            for name, count in self._unseen.items()
        ]
        return [*self._table.notes, *self._conventions.notes(), *gap_notes(self._gaps), *unseen]
