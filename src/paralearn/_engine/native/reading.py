"""Finds the operation for each node of a graph, or says why there is none."""

import itertools
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from ... import optimizers, schedules
from ..._category.gradient import Gradient
from ..._diagram.boxes import Box, Regroup
from ..._diagram.graph import Graph, Node
from ..._diagram.indices import Index
from ..._diagram.spaces import R
from ..._diagram.sparse import Sparse
from ..._diagram.sweep import Sweep
from ...rules._rule import Ruled
from ..stock import is_stock
from . import operations  # noqa: F401 (It fills the registry.)
from .errors import Measure, measure_of
from .language import lanes_of
from .operation import OPERATIONS, Declined, Operation
from .routes import ROUTES, Route

#: The parts that train a function by its gradient, and the attribute that holds each one's rule.
_TRAINERS: dict[type, str] = {Gradient: "", Ruled: "rule"}
_WIRES = (R, Index, Sparse)


class Placed(NamedTuple):
    """A node, and how the kernels run it."""

    node: Node
    operation: Operation
    route: Route
    key: str | None
    learns: bool
    tied: bool
    #: The part that holds its optimiser, if it has one.
    trainer: Any


class Reading(NamedTuple):
    graph: Graph
    placed: list[Placed]
    #: The wires whose slope some part needs.
    wanted: set[int]
    #: The joins and splits that only carry labels back from the outputs, by index.
    carriers: set[int]
    #: The error on each wire that its producer compares with a label.
    measures: dict[int, Measure]


def read_graph(graph: Graph, dtype: Any) -> Reading | str:
    """How the kernels would run a graph, or the reason that they cannot."""
    key = "native", np.dtype(dtype)
    if key not in graph.cache:
        graph.cache[key] = _read(graph, np.dtype(dtype))
    found: Reading | str = graph.cache[key]
    return found


def _read(graph: Graph, dtype: np.dtype[Any]) -> Reading | str:
    sweep, uses = Sweep(graph), Counter(graph.keys)
    known: dict[int, tuple[Operation, Route, Any]] = {}
    reading, labelled, name = Reading(graph, [], sweep.wanted, set(), {}), set(graph.outputs), ""
    try:
        for i, (node, key) in enumerate(zip(graph.nodes, graph.keys, strict=True)):
            name = graph.names[i]
            if id(node.box) not in known:
                known[id(node.box)] = _operation(node.box, dtype)
            operation, route, trainer = known[id(node.box)]
            if trainer and trainer.writes:
                _check_requests(graph, node, sweep.wanted)
            tied = key is not None and uses[key] > 1
            reading.placed.append(
                Placed(node, operation, route, key, sweep.learns[i], tied, trainer)
            )
        for i, node in reversed(list(enumerate(graph.nodes))):
            name, ends = graph.names[i], labelled.intersection(node.outputs)
            labelled -= ends
            if not isinstance(node.box, Regroup):
                for w in sorted(ends):
                    reading.measures[w] = measure_of(graph.error_on(w), graph.wires[w], dtype)
            elif len(ends) == len(node.outputs):
                reading.carriers.add(i)
                labelled.update(node.inputs)
            elif ends:
                raise Declined("makes an output of only part of a wire")
    except Declined as reason:
        return f"part {name!r} {reason}"
    if labelled or not graph.outputs:
        return "it has an output that no part makes" if labelled else "it has no output"
    if odd := [wire for wire in graph.wires if type(wire) not in _WIRES]:
        return f"they hold no wire of {odd[0]}"
    placed = reading.placed
    for i, (first, second) in enumerate(list(itertools.pairwise(placed))):
        if first.node.outputs == second.node.inputs and second.operation.goes_before(
            first.operation
        ):
            placed[i] = first._replace(operation=second.operation)
            placed[i + 1] = second._replace(operation=first.operation)
    return reading


def _operation(part: Any, dtype: np.dtype[Any]) -> tuple[Operation, Route, Any]:
    trainer = part if type(part) in _TRAINERS else None
    box: Box = part.trains or part
    route = ROUTES.get(type(getattr(part, _TRAINERS.get(type(part), ""), None)))
    if type(box) not in OPERATIONS:
        raise Declined("has no kernel")
    if route is None or (not trainer and part.trains is not None):
        raise Declined("learns by a rule that has no kernels")
    operation = OPERATIONS[type(box)](box, lanes_of(dtype))
    if route.swaps and not operation.takes_feedback:
        raise Declined("has no kernel under this rule")
    if trainer and not box.stateless:
        _check_optimizer(trainer.optimizer, trainer.step, dtype)
    return operation, route, trainer


def _check_optimizer(optimizer: Any, step: Any, dtype: np.dtype[Any]) -> None:
    if not (isinstance(optimizer, optimizers.Coordinatewise) and is_stock(optimizer)):
        raise Declined("does not use a named optimiser")
    if getattr(optimizer, "epsilon", 1) < np.finfo(dtype).tiny:  # Padding would get 0 / 0.
        raise Declined("uses an optimiser with no epsilon")
    if not (type(step) is float or (is_stock(step) and isinstance(step, schedules.Schedule))):
        raise Declined("has a step size that is neither a number nor a stock schedule")


def _check_requests(graph: Graph, node: Node, wanted: set[int]) -> None:
    """A given input error leaves the slope as it is only if the part in front reads that error."""
    for w in wanted.intersection(node.inputs):
        direct = not isinstance(graph.nodes[graph.producers[w]].box, Regroup)
        if not direct or graph.error_on(w) != getattr(node.box, "writes", None):
            raise Declined("writes its requests in an error of its own")
