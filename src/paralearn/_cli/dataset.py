"""From typed data to a training set: its target, its weights and its split. It needs no JAX."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from .._readers import limits
from .._readers.images import column_levels, on_one_scale
from .._readers.labels import Labels
from .._readers.options import Format, Roles
from .._readers.sources import read_examples
from .._readers.text import Refusal, counted, listed, name_key, quoted
from .._readers.typed import ImageData, ImageReading, TableData, TableReading
from .card import Classes, Pixels, Quantity
from .recipe import Recipe, Sampling
from .split import Split, copies, fold_groups, joined, split_rows

#: The one column of a folder's pictures, when an encoder reads their files.
IMAGE = "image"
#: How many folds the blend cuts the training rows into.
_FOLDS = 5


@dataclass(frozen=True)
class Dataset:
    #: Typed columns, or images that are yet to be standardised by `pixels`.
    x: Any
    #: Class indices, or numbers in the user's units.
    y: np.ndarray
    weights: np.ndarray | None
    rows: Split
    inputs: TableReading | ImageReading
    pixels: Pixels | None
    target: Classes | Quantity
    #: What was inferred, in sentences.
    notes: list[str]
    #: "table", "images" or "idx".
    source: str
    #: For each training row, a number that is the same for rows that must share a fold.
    groups: np.ndarray | None = None

    def features(self, rows: np.ndarray) -> Any:
        """Some rows, as the model takes them."""
        return self.x[rows] if self.pixels is None else self.pixels.encode(self.x[rows])

    def weighing(self, rows: np.ndarray) -> np.ndarray | None:
        return None if self.weights is None else self.weights[rows]

    def digest(self) -> bytes:
        digest = hashlib.sha256()
        x = self.x if self.pixels else self.x.hash_rows().to_numpy()
        for array in (x, self.y, *self.rows, *([] if self.weights is None else [self.weights])):
            digest.update(np.ascontiguousarray(array).data)
        return digest.digest()


def training_set(
    path: Path, form: Format, roles: Roles, recipe: Recipe | None = None, by: Sampling | None = None
) -> Dataset:
    recipe, by = recipe or Recipe(), by or Sampling()
    if by.names and path.is_dir():
        raise Refusal(f"{path} is a folder, so it has no column {quoted(by.names[0])}")
    data = read_examples(path, form, replace(roles, aside=by.names))
    if isinstance(data, ImageData):
        return _pictures(path, data, roles, recipe)
    where, y, notes = f"{path}, column {quoted(data.target_name)}", data.target, data.notes
    if isinstance(y, Labels):
        _check_classes(where, y)
    data = _usable(path, data, roles, recipe, by)
    free = tuple(f.name for f in data.reading.fields if f.kind in ("text", "image", "vector"))
    units = copies(data.frame, free)
    classes = len(y.keys) if isinstance(y, Labels) else 1
    if len(np.unique(units)) < min(len(units), classes + limits.FEWEST_ROWS):
        units = np.arange(len(units))
        notes.append("Too few rows differ to keep copies together, so the test rows are not new.")
    if count := len(units) - len(np.unique(units)):
        notes.append(
            f"Found {counted(count, 'copy', 'copies')} of other rows. "
            "A row and its copies are on one side of the split."
        )
    if by.group:
        groups = data.aside[by.group].rank("dense").fill_null(0).to_numpy().astype(int)
        units = joined(groups, units) if count else groups
        notes.append(f"The rows of each {quoted(by.group)} are on one side of the split.")
    times = _numbers(path, data, by.time, "--time-column") if by.time else None
    codes = y.codes if isinstance(y, Labels) else np.zeros(len(y), int)
    options = {"units": units, "times": times, "validate": not recipe.is_blend("table")}
    rows = split_rows(where, codes, roles.test_size, roles.seed, **options)  # type: ignore[arg-type]
    if by.time and times is not None:
        notes.append(_time_note(by.time, times, rows))
    target: Classes | Quantity
    if isinstance(y, Labels):
        target, y = _classes(data.target_name, y, rows, notes), y.codes
    elif np.ptp(train := y[rows.train]) and train.std():
        target = Quantity(name=data.target_name, mean=train.mean(), scale=train.std())
    else:
        raise Refusal(f"{where} is {train[0]:g} in every training row")
    weights = _weights(path, data, by.weight, rows) if by.weight else None
    counts = data.frame[rows.train].select(pl.all().hash().n_unique()).row(0, named=True)
    constant = [name for name, count in counts.items() if count == 1]
    data = _without(path, data, constant, "the same in every training row")
    data = _with_levels(data, rows.train)
    folds = fold_groups(rows.train, units, times, _FOLDS)
    return Dataset(data.frame, y, weights, rows, data.reading, None, target, notes, "table", folds)


def _time_note(name: str, times: np.ndarray, rows: Split) -> str:
    if early := np.count_nonzero(times[rows.test] < times[rows.train].max()):
        return (
            f"Rows that stay together are as late by {quoted(name)} as the last of them, so "
            f"{early:,} of the {len(rows.test):,} test rows come before some training row."
        )
    return f"The test rows are the latest by {quoted(name)}."


def _pictures(path: Path, data: ImageData, roles: Roles, recipe: Recipe) -> Dataset:
    _check_classes(path, data.target)
    if recipe.text_encoder or (recipe.image_encoder and not data.files):
        raise Refusal(f"{path} has no {'text' if recipe.text_encoder else 'image files'} to encode")
    given: dict[str, Any] = {"test": data.test, "validation": data.validation}
    if data.test is None and data.validation is None:
        seen: dict[bytes, int] = {}
        digests = (hashlib.blake2b(image.tobytes()).digest() for image in data.images)
        units = np.array([seen.setdefault(key, i) for i, key in enumerate(digests)])
        if len(seen) < min(len(units), 3 * len(data.target.keys)):
            data.notes.append("Most images are copies, so the test rows have some that trained.")
        else:
            given["units"] = units
        if "units" in given and (count := len(data.images) - len(seen)):
            data.notes.append(f"Kept {counted(count, 'copy', 'copies')} with the same image.")
    y, validate = data.target.codes, not recipe.is_blend(data.source)
    rows = split_rows(path, y, roles.test_size, roles.seed, validate=validate, **given)
    shown = listed(spellings[0] for spellings in data.target.spellings)
    data.notes.append(f"Classification: there are {len(data.target.keys):,} classes, {shown}.")
    target = _classes("class", data.target, rows, data.notes)
    data = on_one_scale(data, rows.train)
    if recipe.image_encoder:
        how = "which the encoder resizes for itself"
        x, pixels = pl.DataFrame({IMAGE: [str(file.absolute()) for file in data.files]}), None
    else:
        how = f"resized to {roles.size} x {roles.size} in RGB"
        x, pixels = data.images, Pixels.fit(data.images, rows.train)  # type: ignore[assignment]
    if data.files:
        data.notes.insert(0, f"Read {counted(len(y), 'image')}, {how}.")
    groups = fold_groups(rows.train, given["units"], None, _FOLDS) if "units" in given else None
    return Dataset(x, y, None, rows, data.reading, pixels, target, data.notes, data.source, groups)


def _usable(path: Path, data: TableData, roles: Roles, recipe: Recipe, by: Sampling) -> TableData:
    """With the time as a feature too, and without pictures that nothing can read."""
    ignored = {name_key(name) for given in roles.ignore for name in (given, *given.split(","))}
    if by.time and name_key(by.time) not in ignored | {name_key(data.target_name)}:
        fields = [*data.reading.fields, data.aside_fields[by.names.index(by.time)]]
        reading = data.reading.model_copy(update={"fields": fields})
        frame = data.frame.with_columns(data.aside[by.time].alias(fields[-1].name))
        data = replace(data, frame=frame, reading=reading)
        data.notes.append(f"{quoted(by.time)} is also a feature, unless it is given to --ignore.")
    held = {
        kind: [f.name for f in data.reading.fields if f.kind == kind] for kind in ("text", "image")
    }
    for kind, flag in (("text", "--text"), ("image", "--images")):
        if getattr(recipe, f"{kind}_encoder") and not held[kind]:
            raise Refusal(f"--{kind}-encoder: {path} has no such column. Name one with {flag}")
    unread = [] if recipe.image_encoder else held["image"]
    return _without(path, data, unread, "pictures, which need --image-encoder")


def _with_levels(data: TableData, train: np.ndarray) -> TableData:
    fields = list(data.reading.fields)
    for i, field in enumerate(fields):
        if field.kind == "image":
            paths = data.frame[field.name].gather(train).drop_nulls().to_list()
            fields[i] = field.model_copy(update={"span": column_levels(paths, data.notes)})
    return replace(data, reading=data.reading.model_copy(update={"fields": fields}))


def _without(path: Path, data: TableData, names: list[str], reason: str) -> TableData:
    if not names:
        return data
    data.notes.append(f"Left out, as {reason}: {listed(names, 20)}.")
    if not (fields := [field for field in data.reading.fields if field.name not in names]):
        raise Refusal(f"{path} has no column to learn from. {data.notes[-1]}")
    reading = data.reading.model_copy(update={"fields": fields})
    return replace(data, frame=data.frame[[field.name for field in fields]], reading=reading)


def _numbers(path: Path, data: TableData, name: str, flag: str) -> np.ndarray:
    column = data.aside[name]
    dates = flag == "--time-column"
    if not (column.dtype.is_numeric() or (dates and column.dtype.is_temporal())):
        raise Refusal(f"{flag}: {quoted(name)} in {path} must hold numbers{' or dates' * dates}")
    if gaps := column.null_count():
        raise Refusal(
            f"{flag}: {quoted(name)} in {path} has no value in {counted(gaps, 'row')}. "
            "Each row needs one, so fill those in or remove them"
        )
    return column.to_physical().to_numpy().astype(np.float64)


def _weights(path: Path, data: TableData, name: str, rows: Split) -> np.ndarray:
    weights = _numbers(path, data, name, "--weight-column")
    if weights.min() < 0:
        raise Refusal(f"--weight-column: {quoted(name)} has the negative weight {weights.min():g}")
    for part, own in rows._asdict().items():
        if len(own) and not weights[own].any():
            raise Refusal(f"--weight-column: {quoted(name)} is 0 in all the {part} rows")
    data.notes.append(f"Rows are weighted by {quoted(name)}, in training and in the scores.")
    return weights


def _check_classes(where: object, labels: Labels) -> None:
    count = len(labels.keys)
    if count < 2:
        raise Refusal(f"{where} has only one class, {quoted(labels.spellings[0][0])}")
    if count > limits.CLASSES:
        raise Refusal(f"{where} has {count:,} classes, past the limit of {limits.CLASSES:,}")


def _classes(name: str, labels: Labels, rows: Split, notes: list[str]) -> Classes:
    names = [spellings[0] for spellings in labels.spellings]
    counts = np.bincount(labels.codes[rows.train], minlength=len(names))
    if np.count_nonzero(counts) < 2:
        raise Refusal(f"the training rows have only one class, {quoted(names[counts.argmax()])}")
    if merged := [spellings for spellings in labels.spellings if len(spellings) > 1]:
        notes.append(
            f"Took {listed(merged[0])} as one class"
            + (f", and likewise for {len(merged) - 1} more" if len(merged) > 1 else "")
            + " (--keep-case keeps letter case apart)."
        )
    if len(untested := np.setdiff1d(np.arange(len(names)), labels.codes[rows.test])):
        notes.append(f"Too rare to be among the test rows: {listed(names[i] for i in untested)}.")
    if not counts.all():
        unseen = (names[i] for i in np.flatnonzero(counts == 0))
        notes.append(f"In no training row, so never predicted: {listed(unseen)}.")
    elif counts.max() >= 5 * counts.min():
        notes.append(
            f"The classes are uneven: {quoted(names[counts.argmin()])} has "
            f"{counted(counts.min(), 'training row')} and {quoted(names[counts.argmax()])} has "
            f"{counts.max():,}. With --balance, predictions give each class the same weight."
        )
    return Classes(name=name, labels=names, counts=counts.tolist())
