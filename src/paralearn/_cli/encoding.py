"""The parts at the two ends of a table's model, fitted to its training rows."""

from typing import Any

import numpy as np

import paralearn as plr

from .._readers import limits
from .._readers.text import MISSING, Refusal, label_key
from .._readers.typed import TableReading
from .._training.codec import Encoder, NotData
from .._training.ends import encoded
from .._training.released import typed_labels
from ..errors import as_error
from ..protocol import Error
from .card import Classes
from .dataset import IMAGE, Dataset
from .recipe import Recipe

#: The most weights that read a text's slots, in each copy of a network.
_TEXT_WEIGHTS = 2**19


def encoder(data: Dataset, recipe: Recipe) -> plr.Learner:
    """From the table's columns to a vector. For the blend, text is a sparse wire beside it."""
    table, reading = data.features(data.rows.train), data.inputs
    kinds: dict[str, str] = {IMAGE: "image"}
    options: dict[str, Any] = {}
    if isinstance(reading, TableReading):
        kinds = {field.name: field.kind for field in reading.fields}
        levels = {field.name: field.span for field in reading.fields}
        # In Python the model reads raw cells, where the readers have not marked what is missing.
        missing = MISSING | {spelling.strip().lower() for spelling in reading.missing}
        missing -= {label_key(known) for field in reading.fields for known in field.known}
        options = {
            "keep_case": reading.keep_case,
            "order": reading.dates,
            "missing": sorted(missing),
        }
    else:
        levels = {IMAGE: reading.levels}
    parts = [
        _pretrained(name, kind, model, table, levels[name])
        for name, kind in kinds.items()
        if (model := getattr(recipe, f"{kind}_encoder", None))
    ]
    if recipe.is_blend(data.source):
        options |= {
            "sparse": True,
            "slots": min(2**16, max(2**13, _TEXT_WEIGHTS // data.target.width)),
        }
    y = data.y[data.rows.train]
    y = (
        y[:, None] == np.arange(data.target.width)
        if isinstance(data.target, Classes)
        else y[:, None]
    )
    kinds = {name: "text" if kind == "image" else kind for name, kind in kinds.items()}
    found = plr.tables.encode(table, y, kinds=kinds, groups=data.groups, parts=parts, **options)
    width = sum(wire.size for wire in found.cod if wire.is_vector)
    limits.check_size("the table", len(data.y), width, "Use fewer rows, or --ignore some columns")
    return found


def _pretrained(name: str, kind: str, model: str, table: Any, levels: Any) -> plr.Learner:
    options = {"levels": levels} if kind == "image" else {}
    try:
        network = getattr(plr.learners, f"{kind}_encoder")(model, **options)
    except ValueError as error:
        raise Refusal(f"--{kind}-encoder: {error}") from None
    part = plr.tables.column(name, network.dom, text=True) >> network
    return part >> plr.tables.vectors(encoded(part, table))


def output_error(learner: plr.Learner) -> Error:
    """The error on the learner's outputs, if they share one that a file can hold."""
    graph = learner.graph
    errors = {graph.error_on(wire) for wire in graph.outputs}
    try:
        Encoder().encode(errors)
    except NotData:
        errors.clear()
    return errors.pop() if len(errors) == 1 else as_error("quadratic")


def answers(data: Dataset, rows: np.ndarray) -> np.ndarray:
    """The targets of some rows, as the decoder takes them."""
    if isinstance(data.target, Classes):
        return np.array(typed_labels(data.target.labels), object)[data.y[rows]]
    return data.y[rows]


def decoder(data: Dataset, error: Error, balance: bool) -> plr.Learner:
    y, name = answers(data, data.rows.train), data.target.name
    if isinstance(data.target, Classes):
        classes = typed_labels(data.target.labels)
        return plr.tables.labels(y, classes=classes, error=error, balance=balance, name=name)
    return plr.tables.quantity(y, error=error, name=name)
