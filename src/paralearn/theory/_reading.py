"""Reading a model, for the functions that examine one."""

from typing import Any, cast

from .._category.gradient import Gradient
from .._diagram.boxes import Box
from .._diagram.graph import Graph
from .._training.model import Model


def graph_of(model: Any, caller: str) -> Graph:
    if not isinstance(model, Model):
        raise TypeError(f"{caller} takes a Model, such as Model(f, params=p); got {model!r}")
    return model.learner.graph


def gradient_learner(box: Box) -> Gradient | None:
    """The box, if it says that it trains a function by slopes."""
    return None if box.trains is None else cast(Gradient, box)
