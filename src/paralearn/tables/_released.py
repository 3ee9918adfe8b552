"""The command's models of format 1, which kept their encoders beside the diagram."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..protocol import Error, Learner, as_error
from ._categories import Categories
from ._encode import beside
from ._numbers import Numbers
from ._targets import Answer, Labels, Quantity, typed_labels
from ._wires import Columns


def encoder_and_decoder(card: Mapping[str, Any], error: Error) -> tuple[Learner, Learner]:
    """The encoder and the decoder that a card of version 1 describes."""
    inputs, target = card["inputs"], card["target"]
    missing = [spelling.strip().lower() for spelling in inputs["missing"]]
    parts = []
    for feature in inputs["features"]:
        wire = Columns(feature["name"], feature["kind"], None, missing, inputs["dates"])
        if feature["kind"] == "category":
            own = [feature["keys"]], feature["shares"], inputs["keep_case"]
            parts.append(Learner.of(Categories(wire, *own)))
            continue
        trend, cycles = feature.get("trend", feature), [(0, p) for p in feature.get("periods", ())]
        median, mean, scale = (np.array([trend[key]]) for key in ("median", "mean", "scale"))
        parts.append(Learner.of(Numbers(wire, median, mean, scale, [0] * trend["flagged"], cycles)))
    answer = Answer(target["name"])
    if target["task"] == "regression":
        quantity = Quantity(answer, target["mean"], target["scale"], as_error("quadratic"))
        return beside(parts), Learner.of(quantity)
    boost = 1 / np.array(target["counts"], float) if card["balance"] else None
    return beside(parts), Learner.of(Labels(answer, typed_labels(target["labels"]), error, boost))
