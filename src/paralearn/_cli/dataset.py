"""From typed data to a training set: the split, and the encoders fitted to its training rows."""

from pathlib import Path

import numpy as np

from .encoders import Category, Classes, Columns, Date, Feature, Number, Pixels, Quantity, plain
from .readers import limits
from .readers.labels import Labels
from .readers.options import Format, Roles
from .readers.sources import read_examples
from .readers.text import Refusal, listed, quoted
from .readers.typed import ImageData, TableData
from .split import Dataset, Split, check_classes, fit_classes, split_rows


def training_set(path: Path, form: Format, roles: Roles) -> Dataset:
    data = read_examples(path, form, roles)
    y, notes = data.target, data.notes
    name, test = ("class", data.test) if isinstance(data, ImageData) else (data.target_name, None)
    where = path if isinstance(data, ImageData) else f"{path}, column {quoted(name)}"
    target: Classes | Quantity
    if isinstance(y, Labels):
        check_classes(where, y)
        rows = split_rows(where, y.codes, roles.test_size, roles.seed, test)
        target, y = fit_classes(name, y, rows, notes), y.codes
    else:
        rows = split_rows(where, np.zeros(len(y), int), roles.test_size, roles.seed)
        if not np.ptp(train := y[rows.train]) or not train.std():
            raise Refusal(f"{where} is {train[0]:g} in every training row")
        target = Quantity(name=name, mean=train.mean(), scale=train.std())
    ys = Split(*(y[part] for part in rows))
    if isinstance(data, ImageData):
        assert isinstance(target, Classes)
        notes.append(
            f"Classification: there are {target.width:,} classes, {listed(target.labels)}."
        )
        data = data.fitted(rows.train)
        pixels = Pixels.fit(data.images, rows.train)
        xs = Split(*(pixels.encode(data.images[part]) for part in rows))
        return Dataset(pixels, target, xs, ys, notes, data.source)
    inputs = _columns(path, data, rows.train)
    limits.check_size(path, len(y), inputs.shape[0], "Use fewer rows, or --ignore some columns")
    x = inputs.encode(data.frame)
    return Dataset(inputs, target, Split(*(x[part] for part in rows)), ys, notes, "table")


def _columns(path: Path, data: TableData, train: np.ndarray) -> Columns:
    features: list[Feature] = []
    constant = []
    for field in data.reading.fields:
        name, values = field.name, plain(data.frame[field.name], data.reading.keep_case)
        if data.frame[name].gather(train).n_unique() == 1:
            constant.append(name)
        elif isinstance(values, Labels):
            features.append(Category.fit(name, values, train))
        elif field.kind == "date":
            features.append(Date.fit(name, values[train]))
        else:
            features.append(Number.fit(name, values[train], field.unit))
    if constant:
        data.notes.append(f"Left out, as the same in every training row: {listed(constant, 20)}.")
    if not features:
        raise Refusal(f"{path} has no column to learn from. {data.notes[-1]}")
    kept = {"keep_case", "missing", "separator", "decimal", "dates"}
    return Columns(features=features, **data.reading.model_dump(include=kept))
