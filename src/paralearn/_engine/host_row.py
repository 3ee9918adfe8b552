"""Single examples for a diagram that is one host part, such as trees, with no sweep around it."""

import threading
from typing import Any, cast

import numpy as np

from .._base.exceptions import NonFiniteError, blame
from .._diagram.boxes import Batch, Part
from .._diagram.graph import Graph
from .._diagram.messages import Feedback, Request
from .._diagram.parameters import Params, count_non_finite
from .._diagram.spaces import R
from .runner import OneRow

# Sums of squares of numbers below this cannot overflow. Any other example takes the usual way.
_LARGEST = 1e15
_NUMBERS = frozenset({int, float, np.int64, np.float64, np.float32})


def host_row(graph: Graph, dtype: Any, params: Params) -> OneRow:
    """A short cut that changes `params` in place, if the graph has one."""
    if len(graph.nodes) != 1 or graph.own_losses:
        return OneRow()
    (node,) = graph.nodes
    vectors = all(type(end) is R and end.is_vector and len(end) for end in (graph.dom, graph.cod))
    special = node.box.traceable or node.box.stateless or node.box.buffer_keys or node.frozen
    plain = vectors and node.inputs and node.outputs and not special
    return _HostRow(graph, dtype, params) if plain else OneRow()


class _HostRow(OneRow):
    def __init__(self, graph: Graph, dtype: Any, params: Params) -> None:
        self._part, self._key = cast(Part, graph.nodes[0].box), graph.names[0]
        self._dom, self._cod, self._error = (
            graph.dom.wires[0],
            graph.cod.wires,
            self._part.error_on(0),
        )
        self._dtype, self._params, self._lock = dtype, params, threading.Lock()
        self._batches = Batch(1, dtype), Batch(1, dtype, True)
        self._exact = {np.dtype(dtype), np.dtype(float if graph.exact_inputs else dtype)}

    def _input(self, a: Any) -> np.ndarray | None:
        if type(a) is not np.ndarray or a.shape != self._dom.shape or a.dtype.kind != "f":
            return None
        if not abs(a).max() < _LARGEST:
            return None
        return np.array(a, None if a.dtype in self._exact else self._dtype, ndmin=2)

    def _label(self, b: Any) -> np.ndarray | None:
        size, classes = self._cod[0].size, self._error.takes_classes
        if type(b) in (int, np.int64) and classes and size > 1 and 0 <= b < size:
            return np.eye(1, size, b, self._dtype)
        if type(b) in _NUMBERS and size == 1 and not classes:
            b = np.array([b], float) if abs(b) < _LARGEST else None
        if type(b) is not np.ndarray or b.shape != (size,) or b.dtype.kind != "f":
            return None
        y = np.array(b, self._dtype, ndmin=2) if abs(b).max() < _LARGEST else None
        return None if y is None or self._error.label_flaw(y) else y

    def _output(self, outputs: Any) -> np.ndarray | None:
        y = outputs[0] if type(outputs) in (tuple, list) and len(outputs) == 1 else None
        if type(y) is not np.ndarray or y.shape != (1, self._cod[0].size) or y.dtype.kind != "f":
            return None
        return y.astype(self._dtype) if abs(y).max() < _LARGEST else None

    def predict(self, a: Any) -> np.ndarray | None:
        if (x := self._input(a)) is None:
            return None
        try:
            with self._lock:
                outputs = self._part.implement(self._params[self._key], (x,), self._batches[0])
        except Exception as error:
            raise blame(self._key, error) from error
        return None if (y := self._output(outputs)) is None else y[0]

    def learn(self, a: Any, b: Any) -> bool:
        if (x := self._input(a)) is None or (y := self._label(b)) is None:
            return False
        part, params, key = self._part, self._params, self._key
        with self._lock:
            state = params[key]
            params[key] = old = part.snapshot(state)  # The part may change its own in place.
            try:
                outputs, residual = part.forward(state, (x,), self._batches[1])
                if (output := self._output(outputs)) is None:
                    return False
                about = self._cod, (self._error,), (output,), (Request(y),), 1, self._dtype
                change, _ = part.backward(state, residual, Feedback(*about, wants_request=False))
                new = part.apply(state, [change])
            except Exception as error:
                raise blame(key, error) from error
            if (flaws := count_non_finite(part, new)) and flaws > count_non_finite(part, old):
                raise NonFiniteError(key, "its updated state is not finite; try a smaller step")
            params[key] = new
        return True
