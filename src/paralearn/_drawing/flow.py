"""What travels along each wire, for one example or over a sample of rows."""

from typing import Any

import numpy as np

from .._base import arrays
from .._category.learn import Learner
from .._diagram.boxes import Batch
from .._diagram.diagram import Diagram
from .._diagram.messages import Message, as_request, as_slope
from .._diagram.parameters import Params, in_precision, precision
from .._training.data import read_examples
from .outline import Note
from .text import summary


def example_notes(f: Diagram, p: Params, a: Any, b: Any) -> dict[int, Note]:
    """The value on each wire and, given a target, the request."""
    graph, messages = f.graph, dict[int, Message]()
    if b is None:
        p, inputs, batch = f._read(p, a)
        values = f._sweep(requests=False).values(p, inputs, batch)
    else:
        assert isinstance(f, Learner)
        values, messages = f._messages(p, a, b)
    notes = {}
    for w, wire in enumerate(graph.wires):
        value = wire.row(arrays.to_host(values[w]), 0)
        request, tip = "", f"value {summary(value, 24)}"
        if w in messages:
            error = graph.error_on(w) if w in graph.producers else None
            try:
                asked = wire.row(arrays.to_host(as_request(messages[w], values[w], wire, error)), 0)
                request, tip = summary(asked), f"{tip}; request {summary(asked, 24)}"
            except ValueError as reason:  # Some errors have no inverse, yet learning goes on.
                request, tip = "slope only", f"{tip}; {reason}"
        notes[w] = Note(summary(value), request, tip)
    return notes


def request_sizes(f: Learner, p: Params, x: Any, y: Any) -> dict[int, float]:
    """For each wire, the root mean square over rows of the length of the slope.

    With quadratic error, that is the distance from the value to the request. On a wire that holds
    no real numbers, it is the share of rows whose request differs from their value.
    """
    graph, dtype = f.graph, precision(p)
    data = read_examples(graph, x, y, dtype, "the sample's ")
    batch = Batch(data.rows, dtype, training=True)
    step = f._sweep(requests=True).step(
        in_precision(graph, p, dtype), data.inputs, data.targets, batch
    )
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
