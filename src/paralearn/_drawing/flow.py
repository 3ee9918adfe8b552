"""What travels along each wire, for one example or over a sample of rows."""

from typing import Any

import numpy as np

from .._base import arrays
from .._category.learn import Learner, read_pull
from .._diagram import parameters
from .._diagram.boxes import Batch
from .._diagram.checked import CheckedSweep
from .._diagram.graph import Graph
from .._diagram.messages import Message, as_request, as_slope
from .._diagram.parameters import Params
from .._diagram.sweep import Step
from .._engine.runner import Examples
from .._training.data import read_example, read_examples, read_input
from .outline import Note
from .text import digits_apart, summary

#: What the backward lines may be labelled with, and what the legend then calls them.
BACKWARD = {"request": "request", "slope": "slope", "preferred": "preferred value"}


def _messages(graph: Graph, p: Params, data: Examples, dtype: Any) -> Step:
    sweep, batch = CheckedSweep(graph, requests=True, updates=False), Batch(data.rows, dtype, True)
    return sweep.step(parameters.in_precision(graph, p, dtype), data.inputs, data.targets, batch)


def example_notes(graph: Graph, p: Params, a: Any, b: Any, backward: str) -> dict[int, Note]:
    """The value on each wire and, given a target, what comes back."""
    p, messages = parameters.check(graph, p), dict[int, Message]()
    dtype = parameters.precision(p, a, b)
    if b is None:
        p, inputs = parameters.in_precision(graph, p, dtype), read_input(graph, a, dtype)
        values = CheckedSweep(graph).values(p, inputs, Batch(1, dtype))
    else:
        step = _messages(graph, p, read_example(graph, a, b, dtype), dtype)
        values, messages = step.values, step.messages
    return {w: _note(graph, w, values[w], messages.get(w), backward) for w in values}


def _note(graph: Graph, w: int, value: Any, message: Message | None, backward: str) -> Note:
    wire, batches, why = graph.wires[w], {"value": value}, []
    if message is not None:
        try:
            error = graph.error_on(w) if w in graph.producers else None
            batches["request"] = as_request(message, value, wire, error)
        except ValueError as reason:  # Some errors have no inverse, yet learning goes on.
            why = [str(reason)]
        batches |= read_pull(graph, w, value, message)._asdict()
    rows = {k: wire.row(arrays.to_host(x), 0) for k, x in batches.items() if x is not None}
    # A slope is not read against the value, and the others are.
    digits = digits_apart(rows["value"], None if backward == "slope" else rows.get(backward))
    back = "" if message is None else "slope only" if backward == "request" else "no slope"
    if backward in rows:
        back = summary(rows[backward], digits=digits)
    tips = [f"{name} {summary(row, 24, digits)}" for name, row in rows.items()]
    return Note(summary(rows["value"], digits=digits), back, "; ".join(tips + why))


def request_sizes(f: Learner, p: Params, x: Any, y: Any) -> dict[int, float]:
    """For each wire, the root mean square over rows of the length of the slope.

    With quadratic error, that is the distance from the value to the request. On a wire that holds
    no real numbers, it is the share of rows whose request differs from their value.
    """
    graph, dtype = f.graph, parameters.precision(p)
    data = read_examples(graph, x, y, dtype, "the sample's ")
    step = _messages(graph, p, data, dtype)
    sizes = {}
    for w, message in step.messages.items():
        wire, value, error = graph.wires[w], step.values[w], graph.error_on(w)
        if wire.numeric and arrays.floats(value):
            slopes = arrays.floats(arrays.to_host(as_slope(message, value, wire, error)))
            # A missing value asks for nothing.
            total = sum(np.nansum(np.square(slope, dtype=np.float64)) for slope in slopes)
            sizes[w] = float(np.sqrt(total / data.rows))
        else:
            sizes[w] = float(np.mean(error.value(value, as_request(message, value, wire, error))))
    return sizes
