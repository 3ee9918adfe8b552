"""What travels along each wire, for one example or over a sample of rows."""

from typing import Any

import numpy as np

from .._category import arrays
from .._category.boxes import Batch
from .._category.diagram import Diagram
from .._category.learn import Learner
from .._category.messages import as_request, as_slope
from .._category.parameters import Params, in_precision, precision
from .._training.data import read_examples
from .outline import Note
from .text import summary


def example_notes(f: Diagram, p: Params, a: Any, b: Any) -> dict[int, Note]:
    """The value on each wire and, given a target, the request."""
    graph, asked = f.graph, {}
    if b is None:
        p, inputs, batch = f._read(p, a)
        values = f._sweep(requests=False).values(p, inputs, batch)
    else:
        assert isinstance(f, Learner)
        values, messages = f._messages(p, a, b)
        for w in messages:
            error = graph.error_on(w) if w in graph.producers else None
            # A wire whose error has no inverse carries a slope, but no request.
            if error is None or not error.no_inverse or w in graph.outputs:
                asked[w] = as_request(messages[w], values[w], graph.wires[w], error)
    notes = {}
    for w, wire in enumerate(graph.wires):
        rows = [wire.row(arrays.to_host(found[w]), 0) for found in (values, asked) if w in found]
        tip = "; ".join(map("{} {}".format, ("value", "request"), (summary(r, 24) for r in rows)))
        notes[w] = Note(summary(rows[0]), summary(rows[1]) if w in asked else "", tip)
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
