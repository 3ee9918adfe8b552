"""Writes the sweep over a graph as kernel calls, for one batch size.

Every size and offset that a kernel sees is worked out from the diagram alone.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..._diagram.indices import Index
from ..._diagram.spaces import Wire
from ..._diagram.sparse import Sparse
from . import errors, moves
from .buffers import Buffer, Coming, Entries, PerRow
from .compiler import Fixed, Ref
from .operation import Slopes
from .reading import Reading
from .storage import Storage
from .use import Use, Weights
from .workspace import Workspace

_INT64 = np.dtype(np.int64)


class Planner:
    """`data` has the type of each array that the rows are read from, by name.

    Input i is "x{i}" and target i is "y{i}". The distance between the rows of "x0" is in "x0
    stride"; if it is sparse, it has "x0 slots" and "x0 starts". Any "weights" are the rows'.
    Each step takes the next rows of "order", unless it `repeats` the first.
    """

    def __init__(
        self,
        reading: Reading,
        storage: Storage,
        rows: int,
        threads: int,
        data: Mapping[str, np.dtype[Any]],
        training: bool,
        repeats: bool = False,
    ) -> None:
        self._reading, self._data, self._training = reading, data, training
        operations = [placed.operation for placed in reading.placed]
        cost = sum(operation.cost for operation in operations) / (1 if training else 3)
        unit = max(operation.lanes if operation.blocked else 1 for operation in operations)
        self.work = work = Workspace(rows, storage.dtype, threads, cost, unit)
        self.weights = {
            key: {name: Weights(work, storage.owners[key], stored) for name, stored in own.items()}
            for key, own in storage.arrays.items()
        }
        self._pace = 0 if repeats else rows
        self._order = PerRow(Ref("order", _INT64, 0, self._pace))
        graph = reading.graph
        self.inputs = [self._read(f"x{i}", wire) for i, wire in enumerate(graph.dom)]
        self._values: dict[int, Any] = dict(zip(graph.inputs, self.inputs, strict=True))
        self._backs: dict[int, tuple[Use, Callable[..., Slopes]]] = {}
        self._slopes: dict[int, Buffer | None] = {}

    def _ref(self, name: str) -> Ref:
        return Ref(name, self._data[name])

    def _read(self, name: str, wire: Wire) -> Buffer | Entries:
        """This step's rows of the data."""
        if isinstance(wire, Index):
            return Entries(self._order, self._ref(name), None, None, wire.size)
        if isinstance(wire, Sparse):
            slots, starts = self._ref(f"{name} slots"), self._ref(f"{name} starts")
            return Entries(self._order, slots, self._ref(name), starts, None)
        out, data = self.work.buffer(wire.size), (self._ref(name), self._ref(f"{name} stride"))
        self.work.by_rows(moves.gather, out, Coming(*data, self._order))
        return replace(out, coming=Coming(*data, self._order.start)) if self._pace else out

    def forward(self, to_the_end: bool) -> None:
        """Without `to_the_end`, the last joins and splits are left out: errors span no join."""
        reading, values = self._reading, self._values
        for i, placed in enumerate(reading.placed):
            if to_the_end or i not in reading.carriers:
                weights = self.weights.get(placed.key or "", {})
                use = Use(self.work, placed, weights, self._training, reading.wanted)
                outputs, back = placed.operation.plan(use, *(values[w] for w in placed.node.inputs))
                values.update(zip(placed.node.outputs, outputs, strict=True))
                self._backs[i] = use, back

    def write_outputs(self) -> None:
        """Put all the outputs of each row side by side, in "outputs"."""
        work, graph, start = self.work, self._reading.graph, 0
        size = graph.cod.size
        for w in graph.outputs:
            x = work.laid(self._values[w])
            out = PerRow(Ref("outputs", work.dtype, start, self._pace * size), size)
            work.move(moves.Stretches(out, size, 0), work.stretches(x), x.width)
            start += x.width

    def measure(self) -> list[Buffer]:
        """Write each row's loss in "losses", and the slopes on the outputs. Returns the targets."""
        work, reading, graph = self.work, self._reading, self._reading.graph
        targets: list[Any] = [self._read(f"y{i}", wire) for i, wire in enumerate(graph.cod)]
        labels = dict(zip(graph.outputs, targets, strict=True))
        for i in sorted(reading.carriers, reverse=True):
            node = graph.nodes[i]
            pieces = work.recut([labels[w] for w in node.outputs], [w.size for w in node.box.dom])
            labels.update(zip(node.inputs, pieces, strict=True))
        losses = PerRow(Ref("losses", np.dtype(np.float64), 0, self._pace))
        weights = self._ref("weights") if "weights" in self._data else None
        for turn, (w, (formula, alpha, settings)) in enumerate(reading.measures.items()):
            x = work.laid(self._values[w])
            self._slopes[w] = slope = work.like(x)
            numbers = work.numbers(alpha, alpha / work.rows, *settings)
            rows = errors.Rows(losses, turn > 0, self._order, weights, numbers)
            work.by_rows(errors.measure, formula, Fixed(len(settings)), slope, x, labels[w], rows)
        return targets

    def backward(self) -> None:
        """Send the slopes back, and update each part that learns."""
        for i, (use, back) in reversed(self._backs.items()):
            node = self._reading.placed[i].node
            slopes = [self._slopes.get(w) for w in node.outputs]
            if use.learns and len(slopes) == 1:  # Momentum goes on with no slope at all.
                slopes = [slopes[0] or self.work.like(self._values[node.outputs[0]])]
            if any(slopes) and (use.learns or any(use.requests)):
                sent = zip(node.inputs, back(*slopes), use.requests, strict=True)
                self._slopes.update((w, slope) for w, slope, wanted in sent if wanted)
        for arrays in self.weights.values():
            for weights in arrays.values():
                weights.finish()
        self.work.end_step()
