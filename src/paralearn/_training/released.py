"""The command's models of format 1, which kept a table's encoders beside the diagram."""

import functools
import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._base.registry import stock_class
from .._category.learn import Learner
from .._category.wiring import identity
from .._diagram.error import Quadratic
from .._diagram.spaces import R
from .ends import Ends


def typed_labels(texts: Sequence[str]) -> list[Any]:
    """Labels from a file as a dataframe would hold them: numbers, booleans or text."""
    if sorted(text.lower() for text in texts) == ["false", "true"]:
        return [text.lower() == "true" for text in texts]
    for kind, pattern in ((int, r"0|-?[1-9][0-9]{0,14}"), (float, r"-?(0|[1-9][0-9]{0,9})\.[05]")):
        if all(re.fullmatch(pattern, text) for text in texts):
            return list(map(kind, texts))
    return list(texts)


def released_ends(learner: Learner, metadata: Mapping[str, Any]) -> Ends | None:
    """The learner between the encoders and the decoder that a card of version 1 describes."""
    card = metadata.get("command")
    if not isinstance(card, dict) or card.get("version") != 1:
        return None
    try:
        inputs = card["inputs"]
        parts = (_encoder(feature, inputs) for feature in inputs["features"])
        encoder = functools.reduce(operator.matmul, parts) >> identity(R(learner.dom.size))
        return Ends((encoder >> learner >> _decoder(card, learner)).graph)
    except (LookupError, TypeError, ValueError, AttributeError):
        return None  # Images, or metadata that its owner has changed. Encoded rows still work.


def _made(tag: str, *fields: Any) -> Any:
    """What a file of today would hold under this tag."""
    return stock_class(tag)(*fields)


def _encoder(feature: dict[str, Any], inputs: dict[str, Any]) -> Learner:
    missing = [spelling.strip().lower() for spelling in inputs["missing"]]
    wire = _made("space.columns", feature["name"], feature["kind"], None, missing, inputs["dates"])
    if feature["kind"] == "category":
        own = [feature["keys"]], feature["shares"], inputs["keep_case"]
        return Learner.of(_made("tables.categories", wire, *own))
    trend, cycles = feature.get("trend", feature), [(0, p) for p in feature.get("periods", ())]
    statistics = ([trend[key]] for key in ("median", "mean", "scale"))
    return Learner.of(_made("tables.numbers", wire, *statistics, [0] * trend["flagged"], cycles))


def _decoder(card: dict[str, Any], learner: Learner) -> Learner:
    target, graph = card["target"], learner.graph
    answer = _made("space.answer", target["name"])
    if target["task"] == "regression":
        own = target["mean"], target["scale"], Quadratic()
        return Learner.of(_made("tables.quantity", answer, *own))
    labels, error = typed_labels(target["labels"]), graph.error_on(graph.outputs[0])
    boost = 1 / np.array(target["counts"], float) if card["balance"] else None
    return Learner.of(_made("tables.labels", answer, labels, error, boost))
