"""From a table to a training set, with the encoders fitted to it."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from .conventions import CORRECT, Conventions, describe, gap_notes
from .encoders import KEPT_CATEGORIES, Category, Classes, Columns, Date, Feature, Number, Quantity
from .kinds import Kind, are_classes, check_categories, kind_of, role_of_numbers
from .labels import Labels
from .numbers import read_numbers
from .options import Format, Roles
from .readings import Readings, filled
from .split import Dataset, Split, check_classes, check_size, fit_classes, split_rows
from .table import Column, Table, open_table
from .text import MISSING, Refusal, counted, label_key, listed, name_key, quoted

_LEFT_OUT = {
    "identifier": "identifiers or free text (--numeric or --categorical keeps one)",
    "empty": "having no usable values",
    "constant": "the same in every training row",
}


def training_table(path: Path, form: Format, roles: Roles) -> Dataset:
    if roles.labels and roles.task == "regression":
        raise Refusal("--label names a class, so it does not go with --task regression")
    table = open_table(path, [roles.target] if roles.target else [], form)
    if roles.target is None:
        names = listed(filter(None, table.names), 20)
        raise Refusal(f"name the column of {path} to predict with --target: one of {names}")
    places, forced = _feature_places(table, roles.target, roles)
    target, *columns = table.read([table.place(roles.target), *places])
    notes, where = table.notes, f"{path}, column {quoted(target.name)}"

    known = np.flatnonzero((text := _target_text(target, form, roles)).is_not_null().to_numpy())
    if not len(known):
        raise Refusal(f"{where} has no values")
    if absent := len(target.cells) - len(known):
        notes.append(f"Left out {counted(absent, 'row')} with no {quoted(target.name)}.")
        if spelled := sorted(set(target.text().filter(text.is_null()).unique()) - {""}):
            notes[-1] += f" Took {listed(spelled)} to mean no value (--label keeps one as a class)."
        target, *columns = (column.take(known) for column in (target, *columns))

    kinds = [_kind(c, forced.get(p), form) for p, c in zip(places, columns, strict=True)]
    given = "number" if roles.task == "regression" else "category" if roles.labels else None
    target_kind = _kind(target, given, form)
    if target_kind.name == "identifier" and target_kind.remark:  # Mostly numbers: find the others.
        target_kind = _kind(target, "number", form)
    conventions = Conventions(table, form)
    conventions.observe([target_kind, *kinds])
    fitted, y, rows = _fit_target(where, target, target_kind, conventions, roles, notes)

    fitter = _Fitter(conventions, rows.train, form, roles)
    for place, column, kind in zip(places, columns, kinds, strict=True):
        fitter.add(column, kind, guess=place not in forced and len(places) > 1)
    notes += [*conventions.notes(), *fitter.notes()]
    if not fitter.features:
        raise Refusal(" ".join([f"{path} has no column to learn from.", *fitter.notes()]))
    inputs = Columns(
        features=fitter.features,
        keep_case=roles.keep_case,
        missing=list(form.missing),
        separator=table.separator,
        decimal=conventions.of["number"].agreed,  # type: ignore[arg-type]
        dates=conventions.of["date"].agreed,  # type: ignore[arg-type]
    )
    check_size(path, len(y), inputs.shape[0], "Use fewer rows, or --ignore some columns")
    x = inputs.encode(fitter.values, len(y))
    xs, ys = (Split(*(array[part] for part in rows)) for array in (x, y))
    return Dataset(inputs, fitted, xs, ys, notes, "table")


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


def _fit_target(
    where: str, column: Column, kind: Kind, conventions: Conventions, roles: Roles, notes: list[str]
) -> tuple[Classes | Quantity, np.ndarray, Split]:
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
            rows = split_rows(where, np.zeros(len(y), int), roles.test_size, roles.seed)
            train = y[rows.train]
            if not np.ptp(train) or not train.std():
                raise Refusal(f"{where} is {train[0]:g} in every training row")
            notes.append(f"Regression: {name} is a number, from {y.min():g} to {y.max():g}.")
            return Quantity(name=column.name, mean=train.mean(), scale=train.std()), y, rows
        hint = " (--task regression takes them as quantities)" * (len(np.unique(y)) > 2)
    labels = Labels.of(column.text(), roles.keep_case)
    check_classes(where, labels)
    rows = split_rows(where, labels.codes, roles.test_size, roles.seed)
    shown = listed(spellings[0] for spellings in labels.spellings)
    notes.append(f"Classification: {name} has {len(labels.keys):,} classes, {shown}{hint}.")
    for key, (label, *_) in zip(labels.keys, labels.spellings, strict=True):
        if key in MISSING and key not in map(label_key, roles.labels):
            notes.append(f"Took {quoted(label)} as a class; give it to --missing if it is not one.")
    return fit_classes(column.name, labels, rows, notes), labels.codes, rows


class _Fitter:
    """Fits an encoder to each column that is worth one, and keeps account of the others."""

    def __init__(
        self, conventions: Conventions, train: np.ndarray, form: Format, roles: Roles
    ) -> None:
        self._conventions, self._train = conventions, train
        self._missing, self._keep_case = form.missing, roles.keep_case
        self.features: list[Feature] = []
        self.values: list[Any] = []
        self._left_out: dict[str, list[str]] = defaultdict(list)
        self._remarks: list[str] = []
        self._gaps = Counter[str]()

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
                return self._add_values(column.name, role, values, kind.readings)
        if role == "category":
            return self._add_labels(column)
        self._left_out[role].append(column.name)

    def _add_values(self, name: str, role: str, values: np.ndarray, readings: Readings) -> None:
        train = values[self._train]
        if np.isnan(train).all():
            return self._left_out["empty"].append(name)
        if (train == train[0]).all():
            return self._left_out["constant"].append(name)
        fitted = Date.fit(name, train) if role == "date" else Number.fit(name, train, readings.unit)
        self.features.append(fitted)
        self.values.append(values)
        self._gaps[name] = int(np.isnan(values).sum())

    def _add_labels(self, column: Column) -> None:
        check_categories(column)
        text = filled(column, self._missing)
        labels = Labels.of(text, self._keep_case)
        fitted = Category.fit(column.name, labels, self._train)
        if fitted.width == 1:
            return self._left_out["constant"].append(column.name)
        if fitted.width == KEPT_CATEGORIES < len(labels.keys):
            self._remarks.append(
                f"Of the {len(labels.keys):,} categories of {quoted(column.name)}, only the "
                f"{KEPT_CATEGORIES} most common are told apart."
            )
        self.features.append(fitted)
        self.values.append(labels)
        self._gaps[column.name] = text.null_count()

    def notes(self) -> list[str]:
        notes = describe(self.features) + self._remarks
        for reason, names in self._left_out.items():
            notes.append(f"Left out, as {_LEFT_OUT[reason]}: {listed(names, 20)}.")
        return notes + gap_notes(self._gaps)
