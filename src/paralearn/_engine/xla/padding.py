"""Short batches are padded with rows of no weight, so that all sizes share one program."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from ..._base.arrays import Array, floats, weighted
from ..._diagram.boxes import Box, Regroup
from ..._diagram.calls import backward_box
from ..._diagram.graph import Graph
from ..._diagram.messages import Message, Slope, as_slope
from ..._diagram.sweep import Sweep
from ..stock import is_stock


def padded_size(rows: int) -> int:
    """A size for batches of about this many rows. Large ones grow by at most a quarter."""
    grain = 1 << max(0, (rows - 1).bit_length() - (3 if rows > 64 else 0))
    return 1 if rows == 1 else max(8, -(-rows // grain) * grain)


def can_pad(graph: Graph) -> bool:
    """Whether every change is a sum of the rows' gradients, so that padding cannot show."""
    boxes = [node.box for node in graph.nodes if not isinstance(node.box, Regroup)]
    return all(box.backpropagates and _keeps_rows_apart(box.trains) for box in boxes)


def _keeps_rows_apart(function: Box | None) -> bool:
    if function is None or function.uses_weights or not is_stock(function):
        return False
    inside = function.diagram_inside()
    return inside is None or all(_keeps_rows_apart(n.box) for n in inside.diagram.graph.nodes)


class PaddedSweep(Sweep):
    """A sweep in which only the first `real` of a batch's `rows` count.

    The others get no slope from their labels. Slopes are linear, so they get none further back.
    """

    def __init__(self, graph: Graph, rows: int, real: Array, dtype: Any) -> None:
        super().__init__(graph)
        self.counted, self._scale = jnp.arange(rows) < real, rows / real.astype(dtype)

    def call(self, i: int, function: Callable[..., Any], static: Any, *arguments: Any) -> Any:
        if function is not backward_box:
            return super().call(i, function, static, *arguments)
        state, residual, outputs, received, batch = arguments
        masked = tuple(self._masked(i, k, x, received[k]) for k, x in enumerate(outputs))
        change, sent = super().call(i, function, static, state, residual, outputs, masked, batch)
        return jax.tree.map(lambda gradient: gradient * self._scale, change), sent

    def _masked(self, i: int, k: int, x: Any, message: Message) -> Message:
        carried = isinstance(message, Slope) and not message.given and not self.graph.penalties
        if carried or not floats(x):
            return message
        box = self.graph.nodes[i].box
        return Slope(
            weighted(as_slope(message, x, box.cod.wires[k], box.error_on(k)), self.counted)
        )
