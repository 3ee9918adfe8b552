"""Opening a model file together with its card."""

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

import paralearn as plr

from .._readers.sources import check_readable
from .._readers.text import Refusal, quoted
from .._training.saving import read_metadata
from .card import KEY, Card, Classes
from .learners import check_spaces, own_learner


def spaces(card: Card) -> tuple[plr.R, plr.R]:
    return plr.R(*card.shape), plr.R(card.target.width)


def read_card(path: Path) -> Card | None:
    """None for a model that was saved from Python."""
    check_readable(path)
    try:
        metadata = read_metadata(path)
    except ValueError as error:
        raise Refusal(str(error)) from None
    try:
        return Card.model_validate(metadata[KEY]) if KEY in metadata else None
    except ValidationError as error:
        fault = error.errors()[0]
        place = quoted(".".join(map(str, fault["loc"])))
        raise Refusal(
            f"cannot load {path}: it is damaged, or from a newer paralearn "
            f"(at {place}: {fault['msg']:.200})"
        ) from None


def open_model(path: Path, card: Card | None, spec: str | None) -> plr.Model:
    if spec is not None and card is None:
        raise Refusal(f"{path} was not made by `paralearn train`, so --learner does not apply")
    learner = own_learner(spec, *spaces(card)) if spec and card else None
    try:
        model = plr.load(path, learner)
    except ValueError as error:
        message, found, _ = str(error).partition("; pass the learner")
        if found and card and "learner" in card.settings:
            trained = quoted(str(card.settings["learner"]))
            message += f". Give --learner as in training, when it was {trained}"
        raise Refusal(message) from None
    if card is not None and (card.pixels or card.version == 1):
        check_spaces(f"{path} is damaged", model.learner, *spaces(card))
    if card is not None and not card.pixels and not _fits(model, card):
        raise Refusal(f"{path} is damaged: its diagram does not fit the columns that it describes")
    return model


def _fits(model: plr.Model, card: Card) -> bool:
    fields = {field.name for field in getattr(card.inputs, "fields", ())}
    read = {name for wire in model.learner.dom for name in getattr(wire, "names", ())}
    classes = card.target.width if isinstance(card.target, Classes) else 0
    return len(model.classes or ()) == classes and (card.version == 1 or read == (fields or read))


def answers(model: plr.Model, card: Card, x: Any) -> np.ndarray:
    """Class probabilities, or numbers in the user's units."""
    if card.pixels:
        graph = model.learner.graph
        outputs = model.predict(x).astype(np.float64)
        return card.balanced(graph.error_on(graph.outputs[0]).class_probabilities(outputs))
    return model.predict_proba(x) if isinstance(card.target, Classes) else model.predict(x)
