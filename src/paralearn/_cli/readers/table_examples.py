"""From a table to typed columns and a target."""

from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from .conventions import CORRECT, Conventions, describe, gap_notes
from .kinds import Kind, are_classes, check_categories, kind_of, role_of_numbers
from .labels import Labels
from .numbers import read_numbers
from .options import Format, Roles
from .readings import filled
from .table import Column, Table, open_table
from .text import MISSING, Refusal, counted, label_key, listed, name_key, quoted
from .typed import ColumnReading, TableData, TableReading, typed

_LEFT_OUT = {
    "identifier": "identifiers or free text (--numeric or --categorical keeps one)",
    "empty": "having no usable values",
}


def training_table(path: Path, form: Format, roles: Roles) -> TableData:
    if roles.labels and roles.task == "regression":
        raise Refusal("--label names a class, so it does not go with --task regression")
    table = open_table(path, [roles.target] if roles.target else [], form)
    if roles.target is None:
        names = listed(filter(None, table.names), 20)
        raise Refusal(f"name the column of {path} to predict with --target: one of {names}")
    places, forced = _feature_places(table, roles.target, roles)
    target, *columns = table.read(
        [table.place(roles.target), *places, *map(table.place, roles.aside)]
    )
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
    target_kind = _kind(target, given, form)
    if target_kind.name == "identifier" and target_kind.remark:  # Mostly numbers: find the others.
        target_kind = _kind(target, "number", form)
    conventions = Conventions(table, form)
    conventions.observe([target_kind, *kinds])
    y = _target(where, target, target_kind, conventions, roles, notes)

    features = _Features(conventions, form, roles)
    for place, column, kind in zip(places, columns, kinds, strict=True):
        features.add(column, kind, guess=place not in forced and len(places) > 1)
    notes += [*conventions.notes(), *features.notes()]
    if not features.fields:
        raise Refusal(" ".join([f"{path} has no column to learn from.", *features.notes()]))
    reading = TableReading(
        fields=features.fields,
        keep_case=roles.keep_case,
        missing=list(form.missing),
        separator=table.separator,
        decimal=conventions.of["number"].agreed,  # type: ignore[arg-type]
        dates=conventions.of["date"].agreed,  # type: ignore[arg-type]
    )
    others = _Features(conventions, form, roles)
    for name, column in zip(roles.aside, aside, strict=True):
        kind = kind_of(column, form.missing)
        others.add(replace(column, name=name), kind if kind.readings else Kind("category"), False)
    frames = pl.DataFrame(features.columns), pl.DataFrame(others.columns)
    return TableData(frames[0], target.name, y, frames[1], reading, notes)


def _feature_places(table: Table, target: str, roles: Roles) -> tuple[list[int], dict[int, str]]:
    """The columns to learn from, by name so that their order is of no account; and given kinds."""
    out, ignored = table.place(target), set(table.select(roles.ignore))
    forced = dict.fromkeys(table.select(roles.categorical), "category")
    forced |= dict.fromkeys(table.select(roles.numeric), "number")
    if out in ignored or out in forced:
        raise Refusal(
            f"{quoted(target)} is the target, so it cannot be given to --ignore, --categorical "
            "or --numeric. To say what it holds, use --task"
        )
    if unnamed := [str(i + 1) for i, name in enumerate(table.names) if not name]:
        table.notes.append(f"Left out, as having no name: column {', '.join(unnamed[:8])}.")
    if ignored:
        table.notes.append(
            f"Left out, as asked: {listed(table.names[i] for i in sorted(ignored))}."
        )
    ignored |= {table.place(name) for name in roles.aside}
    names = [name for i, name in enumerate(table.names) if name and i != out and i not in ignored]
    return [table.place(name) for name in sorted(names, key=lambda n: (name_key(n), n))], forced


def _kind(column: Column, forced: str | None, form: Format) -> Kind:
    if forced == "number":
        return Kind("number", read_numbers(column, form.missing))
    return Kind("category") if forced else kind_of(column, form.missing)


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
    if roles.task != "classification" and kind.name in ("date", "identifier"):
        held = "dates" if kind.name == "date" else "text that seldom repeats"
        raise Refusal(
            f"{where} holds {held}, which is neither classes nor numbers. "
            "If these are classes, pass --task classification"
        )
    if roles.task != "classification" and kind.readings is not None:
        remedy = CORRECT + "; or, if it is a class, pass --task classification" * (not roles.task)
        y = conventions.of["number"].values(kind.readings, remedy)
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

    def __init__(self, conventions: Conventions, form: Format, roles: Roles) -> None:
        self._conventions = conventions
        self._missing, self._keep_case = form.missing, roles.keep_case
        self.fields: list[ColumnReading] = []
        self.columns: list[pl.Series] = []
        self._left_out: dict[str, list[str]] = defaultdict(list)
        self._remarks: list[str] = []

    def add(self, column: Column, kind: Kind, guess: bool) -> None:
        """With `guess`, a column of numbers may turn out to hold identifiers or categories."""
        role: str = kind.name
        self._remarks += [kind.remark] * bool(kind.remark)
        if kind.readings is not None:
            remedy = f"{CORRECT}; or give the column to --categorical or --ignore"
            values = self._conventions.of[role].values(kind.readings, remedy)
            if role == "number" and guess:
                role = role_of_numbers(column.name, values)
            if role == kind.name:
                return self._keep(column.name, role, values, unit=kind.readings.unit)
        if role == "category":
            check_categories(column)
            labels = Labels.of(filled(column, self._missing), self._keep_case)
            return self._keep(column.name, role, labels, known=labels.keys)
        self._left_out[role].append(column.name)

    def _keep(self, name: str, kind: str, values: np.ndarray | Labels, **more: object) -> None:
        self.fields.append(ColumnReading.model_validate({"name": name, "kind": kind, **more}))
        self.columns.append(typed(name, kind, values))

    def notes(self) -> list[str]:
        notes = describe(self.fields) + self._remarks
        for reason, names in self._left_out.items():
            notes.append(f"Left out, as {_LEFT_OUT[reason]}: {listed(names, 20)}.")
        return notes + gap_notes(Counter({c.name: c.null_count() for c in self.columns}))
