"""From a table to typed columns and a target."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from . import limits
from .cells import read_cells
from .conventions import CORRECT, Conventions
from .durations import DURATION, read_durations
from .kinds import Kind, are_classes, kind_of, role_of_numbers, role_of_text
from .labels import Labels
from .numbers import read_numbers
from .options import Format, Roles
from .readings import filled
from .table import Column, Table
from .text import MISSING, Refusal, counted, gap_notes, label_key, listed, name_key, quoted
from .typed import ColumnReading, TableData, TableReading, typed

_TITLES = {
    "number": "Numbers",
    "duration": "Durations, in seconds",
    "date": "Dates",
    "category": "Categories",
    "code": "Codes, taken as categories (--numeric keeps one as a number)",
    "text": "Free text",
    "vector": "Vectors",
    "image": "Images",
    "identifier": "Left out, as identifiers (--numeric, --categorical or --text keeps one)",
    "empty": "Left out, as having no usable values",
    "uneven": "Left out, as lists of uneven length",
}


def training_table(table: Table, form: Format, roles: Roles) -> TableData:
    if roles.labels and roles.task == "regression":
        raise Refusal("--label names a class, so it does not go with --task regression")
    path = table.path
    if roles.target is None:
        names = listed(filter(None, table.names), 20)
        problem = f"name the column of {path} to predict with --target: one of {names}"
        raise Refusal(". ".join(filter(None, [problem, table.doubt])))
    out, places, forced = _places(table, roles.target, roles)
    target, *columns = table.read([out, *places, *map(table.place, roles.aside)])
    notes, where = table.notes, f"{path}, column {quoted(target.name)}"

    known = np.flatnonzero((text := _target_text(target, form, roles)).is_not_null().to_numpy())
    if not len(known):
        raise Refusal(f"{where} has no values")
    if absent := len(target.cells) - len(known):
        notes.append(f"Left out {counted(absent, 'row')} with no {quoted(target.name)}.")
        if spelled := sorted(set(target.text().filter(text.is_null()).unique()) - {""}):
            notes[-1] += f" Took {listed(spelled)} to mean no value (--label keeps one as a class)."
        target, *columns = (column.take(known) for column in (target, *columns))

    columns, aside = columns[: len(places)], columns[len(places) :]
    kinds = [_kind(c, forced.get(p), form) for p, c in zip(places, columns, strict=True)]
    given = "number" if roles.task == "regression" else "category" if roles.labels else None
    target_kind = _kind(target, given, form) if given else kind_of(target, form.missing, True)
    if target_kind.name == "identifier" and target_kind.remark:  # Mostly numbers: find the others.
        target_kind = _kind(target, "number", form)
    conventions = Conventions(table, form)
    conventions.observe(kind.readings for kind in (target_kind, *kinds))
    y = _target(where, target, target_kind, conventions, roles, notes)

    features = _Features(path, conventions, form, roles)
    features.quantity = None if isinstance(y, Labels) else y
    for place, column, kind in zip(places, columns, kinds, strict=True):
        features.add(column, kind, place not in forced and (len(places) > 1 or not kind.readings))
    notes += [*conventions.notes(), *features.notes()]
    if not features.fields:
        raise Refusal(" ".join([f"{path} has no column to learn from.", *features.notes()]))
    reading = TableReading(
        fields=features.fields,
        keep_case=roles.keep_case,
        missing=list(form.missing),
        separator=table.separator,
        decimal=conventions.agreed("number"),  # type: ignore[arg-type]
        dates=conventions.agreed("date"),  # type: ignore[arg-type]
        header=form.header,
        names=table.names,
        target=target.name,
    )
    others = _Features(path, conventions, form, roles)
    for name, column in zip(roles.aside, aside, strict=True):
        kind = kind_of(column, form.missing)
        others.add(replace(column, name=name), kind if kind.readings else Kind("category"), False)
    frames = pl.DataFrame(features.columns), pl.DataFrame(others.columns)
    own = [f.model_copy(update={"name": c.name}) for f, c in zip(others.fields, aside, strict=True)]
    return TableData(frames[0], target.name, y, frames[1], reading, notes, own)


def _places(table: Table, target: str, roles: Roles) -> tuple[int, list[int], dict[int, str]]:
    """The target; the features, by name so that their order is of no account; and given kinds."""
    ignored = set(table.select(roles.ignore))
    out = table.place(target, besides=ignored)
    given = {"category": roles.categorical, "number": roles.numeric}
    given |= {"text": roles.text, "image": roles.images}
    forced = {place: kind for kind, names in given.items() for place in table.select(names)}
    if out in ignored or out in forced:
        raise Refusal(
            f"{quoted(target)} is the target, so it cannot be given to --ignore, --categorical "
            "or --numeric. To say what it holds, use --task"
        )
    if unnamed := [str(i + 1) for i, name in enumerate(table.names) if not name]:
        table.notes.append(f"Left out, as having no name: column {', '.join(unnamed[:8])}.")
    used = {out, *map(table.place, roles.aside)}
    saved = {i for i, name in enumerate(table.names) if name.startswith("__index_level_")}
    index = saved.union(table.index) - used - ignored - forced.keys()
    for reason, places in (("asked", ignored), ("a saved index (--numeric keeps one)", index)):
        if places:
            names = listed(table.names[place] for place in sorted(places))
            table.notes.append(f"Left out, as {reason}: {names}.")
    used |= ignored | index
    named = [(name_key(n), n, i) for i, n in enumerate(table.names) if n and i not in used]
    return out, [place for *_, place in sorted(named)], forced


def _kind(column: Column, forced: str | None, form: Format) -> Kind:
    if forced != "number":
        return Kind(forced) if forced else kind_of(column, form.missing)
    if (readings := read_numbers(column, form.missing)).unreadable.any():
        durations = read_durations(column, form.missing)
        readings = readings if durations.unreadable.any() else durations
    return Kind("number", readings)


def _target_text(target: Column, form: Format, roles: Roles) -> pl.Series:
    """Among other words, `none` is a class like them, and so is `-` beside `+`."""
    text, known, classes = target.text(), filled(target, form.missing), set[str]()
    if known.str.contains(r"^\p{L}|^[^0-9]+$").any():
        classes = {"none", "nil"} | ({"-"} if (text == "+").any() else set())
    classes -= {label_key(spelling) for spelling in form.missing}
    classes |= {label.strip().lower() for label in roles.labels} - {""}
    if not classes:
        return known
    return text.zip_with(text.str.to_lowercase().is_in(list(classes)), known)


def _target(
    where: str, column: Column, kind: Kind, conventions: Conventions, roles: Roles, notes: list[str]
) -> Labels | np.ndarray:
    name, hint = quoted(column.name), ""
    held = {"date": "dates", "identifier": "text that seldom repeats"}.get(kind.name)
    held = "lists" if column.cells.dtype == pl.List else held
    if roles.task != "classification" and held:
        raise Refusal(
            f"{where} holds {held}, which is neither classes nor numbers. "
            "If these are classes, pass --task classification"
        )
    if roles.task != "classification" and kind.readings is not None:
        remedy = CORRECT + "; or, if it is a class, pass --task classification" * (not roles.task)
        y = conventions.values(kind.readings, remedy)
        if roles.task == "regression" or not are_classes(column.name, y):
            notes.append(f"Regression: {name} is a number, from {y.min():g} to {y.max():g}.")
            return y
        hint = " (--task regression takes them as quantities)" * (len(np.unique(y)) > 2)
    labels = Labels.of(column.text(), roles.keep_case)
    shown = listed(spellings[0] for spellings in labels.spellings)
    notes.append(f"Classification: {name} has {len(labels.keys):,} classes, {shown}{hint}.")
    for key, (label, *_) in zip(labels.keys, labels.spellings, strict=True):
        if key in MISSING and key not in map(label_key, roles.labels):
            notes.append(f"Took {quoted(label)} as a class; give it to --missing if it is not one.")
    return labels


class _Features:
    """Types each column that is worth it, and keeps account of the others."""

    #: The target, if it is a number.
    quantity: np.ndarray | None = None

    def __init__(self, path: Path, conventions: Conventions, form: Format, roles: Roles) -> None:
        self._path, self._conventions = path, conventions
        self._missing, self._keep_case = form.missing, roles.keep_case
        self.fields: list[ColumnReading] = []
        self.columns: list[pl.Series] = []
        self._names: dict[str, list[str]] = defaultdict(list)
        self._remarks: list[str] = []

    def add(self, column: Column, kind: Kind, guess: bool) -> None:
        """With `guess`, numbers may turn out to be codes, and text to be prose or paths."""
        role, readings, folder = kind.name, kind.readings, self._path.parent
        self._remarks += [kind.remark] * bool(kind.remark)
        if readings is not None:
            remedy = f"{CORRECT}; or give the column to --categorical or --ignore"
            values = self._conventions.values(readings, remedy)
            if not len(known := values[readings.present]):
                role = "empty"
            elif role == "number" and guess:
                role = role_of_numbers(readings, values, self.quantity)
            if role == kind.name:
                span = known.min(), known.max()
                self._keep(column, role, typed(role, values), unit=readings.unit, span=span)
                role = "duration" if readings.unit == DURATION else role
        elif guess and role in ("category", "identifier"):
            role = role_of_text(column, role, self._missing, folder)
        if role in ("category", "code"):
            self._keep_categories(column)
        elif role in ("text", "vector", "image"):
            cells = read_cells(column, role, self._missing, folder)
            self._keep(column, role, cells, width=getattr(cells.dtype, "size", 0))
        self._names[role].append(column.name)

    def _keep(self, column: Column, kind: Any, values: pl.Series, **more: Any) -> None:
        self.fields.append(ColumnReading(name=column.name, kind=kind, **more))
        self.columns.append(values.alias(column.name))

    def _keep_categories(self, column: Column) -> None:
        """Each in its most common spelling."""
        name = quoted(column.name)
        if (count := column.cells.n_unique()) > limits.CATEGORIES:
            raise Refusal(
                f"{self._path}, column {name}: it has {count:,} categories, past the limit of "
                f"{limits.CATEGORIES:,}. Leave it out with --ignore"
            )
        labels = Labels.of(filled(column, self._missing), self._keep_case)
        if merged := [spellings for spellings in labels.spellings if len(spellings) > 1]:
            more = f", and likewise for {len(merged) - 1} more" * (len(merged) > 1)
            self._remarks.append(
                f"Took {listed(merged[0])} as one category of {name}{more} "
                "(--keep-case keeps letter case apart)."
            )
        known = [key and texts[0] for key, texts in zip(labels.keys, labels.spellings, strict=True)]
        series = pl.Series([label or None for label in known], dtype=pl.String)
        self._keep(column, "category", series.gather(labels.codes), known=known)

    def notes(self) -> list[str]:
        groups = ((title, self._names[key]) for key, title in _TITLES.items())
        notes = [f"{title}: {listed(names, 20)}." for title, names in groups if names]
        return notes + self._remarks + gap_notes({c.name: c.null_count() for c in self.columns})
