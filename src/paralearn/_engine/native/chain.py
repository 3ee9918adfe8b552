"""Reads a graph as a chain of stock layers, or says why it is not one."""

from typing import Any, NamedTuple

import numpy as np

from ... import errors, schedules
from ..._category.gradient import Gradient
from ..._category.layers import Activation, Dense, SparseAffine
from ..._diagram.boxes import Box, Regroup
from ..._diagram.graph import Graph, Node
from ...optimizers import SGD, Adam
from .formulas import ACTIVATIONS

_ERRORS = (
    errors.Quadratic,
    errors.Product,
    errors.BinaryCrossEntropy,
    errors.Logistic,
    errors.Softmax,
)
_STEPS = (float, schedules.Cosine, schedules.Linear, schedules.Exponential, schedules.Piecewise)


class Link(NamedTuple):
    """One layer or activation. Only a layer has a `key` in the parameters."""

    part: Gradient
    key: str | None
    learns: bool


class Chain(NamedTuple):
    links: tuple[Link, ...]
    inputs: int
    outputs: int
    #: The name of the error on the output, and the factor α.
    error: str
    alpha: float


def read_chain(graph: Graph, dtype: Any) -> Chain | str:
    """The chain, or the reason that the graph is none."""
    key = "chain", np.dtype(dtype)
    if key not in graph.cache:
        graph.cache[key] = _read(graph, np.dtype(dtype))
    return graph.cache[key]


def _read(graph: Graph, dtype: np.dtype[Any]) -> Chain | str:
    live, links = graph.inputs, list[Link]()
    for name, key, node in zip(graph.names, graph.keys, graph.nodes, strict=True):
        part: Box = node.box
        if not isinstance(part, Regroup) and (reason := _objection(node, dtype)):
            return f"part {name!r} {reason}"
        if node.inputs != live:
            return f"part {name!r} lies beside other wires, so the diagram is not one chain"
        live = node.outputs
        if isinstance(part, Gradient):
            if links and part.writes not in (None, links[-1].part.reads):
                return f"part {name!r} writes its requests in an error of its own"
            links.append(Link(part, key, key is not None and not node.frozen))
    if live != graph.outputs:
        return "its outputs cross, so the diagram is not one chain"
    if not any(link.key for link in links):
        return "it has no dense or sparse layer"
    error, alpha = links[-1].part.reads, 1.0
    if type(scaled := error) is errors.Scaled:
        error, alpha = scaled.base, scaled.factor(graph.cod.size)
    if type(error) not in _ERRORS:
        return f"its error {error.name!r} is not a stock one"
    if not np.finfo(dtype).tiny <= alpha <= np.finfo(dtype).max:
        return f"its alpha is out of the range of {dtype}"
    return Chain(tuple(links), graph.dom.size, graph.cod.size, error.name, alpha)


def _objection(node: Node, dtype: np.dtype[Any]) -> str | None:
    part = node.box
    if type(part) is not Gradient:
        return "does not learn by plain backpropagation"
    function, optimizer = part.function, part.optimizer
    if type(function) not in (Dense, SparseAffine, Activation):
        return "is not a dense layer, a sparse layer or an activation"
    if not all(len(space) == 1 and space.is_vector for space in (part.dom, part.cod)):
        return "does not map one vector to one vector"
    if isinstance(function, Activation):
        stock = isinstance(function.function, str) and function.function in ACTIVATIONS
        return None if stock else "is not a named activation"
    if node.owner >= 0:
        return "is tied to another"
    if type(optimizer) not in (SGD, Adam) or node.leader >= 0:
        return "does not use a named optimiser"
    if isinstance(optimizer, Adam) and optimizer.epsilon < np.finfo(dtype).tiny:
        return "uses Adam with no epsilon"
    if type(part.step) not in _STEPS:
        return "has a step size that is neither a number nor a stock schedule"
    return None
