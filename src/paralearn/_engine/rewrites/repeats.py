"""A run of like layers becomes one loop, which compiles in the time of one layer."""

import dataclasses
from collections.abc import Iterator
from typing import Any, cast

import jax
import numpy as np

from ..._base.arrays import Tree
from ..._category.gradient import Gradient
from ..._category.para import Para
from ..._diagram.boxes import Batch, Box, box_key
from ..._diagram.builder import Builder
from ..._diagram.graph import Graph
from ..._diagram.spaces import Space
from ..._diagram.values import Batches
from ...protocol import Nested
from ..stock import is_stock
from .rewrite import Patch, Rewrite, boundary, labelled
from .slopes import slopes
from .stacks import Stack, Stacked

# A loop runs slower than its layers written out, so it is kept for when they compile slowly.
FEWEST_LAYERS = 12
_MOST_BOXES_IN_A_LAYER = 64


@dataclasses.dataclass(frozen=True, eq=False)
class Repeat(Nested):
    """`body` applied `count` times, each with the next row of the stacked weights and buffers."""

    body: Para
    count: int
    name = "repeat"

    def forward(self, state: Tree, inputs: Batches, batch: Batch) -> tuple[Batches, Tree]:
        def layer(xs: Batches, weights: Tree) -> tuple[Batches, Tree]:
            return self.run(weights, xs, batch)

        return jax.lax.scan(layer, tuple(inputs), state, length=self.count)


def scan_repeats(rewrite: Rewrite) -> Rewrite:
    graph = rewrite.graph
    if len(graph.nodes) < FEWEST_LAYERS:
        return rewrite
    return rewrite.patched(_patches(graph), "scan")


def _patches(graph: Graph) -> Iterator[Patch]:
    marks = _marks(graph)
    for period in range(1, min(_MOST_BOXES_IN_A_LAYER, len(marks) // FEWEST_LAYERS) + 1):
        same = (marks[period:] == marks[:-period]) & (marks[period:] >= 0)
        ends = np.flatnonzero(np.diff(same, prepend=False, append=False)).reshape(-1, 2)
        free = 0
        for start, stop in ends[np.diff(ends)[:, 0] >= (FEWEST_LAYERS - 1) * period].tolist():
            start = max(start, free)
            if patch := _patch(graph, start, period, (stop - start) // period + 1):
                free = patch.nodes.stop
                marks[start:free] = -1
                yield patch


def _marks(graph: Graph) -> np.ndarray:
    """A number that like nodes, wired alike to those before them, share; -1 if it cannot loop."""
    mergeable, sloped = slopes(graph)
    tied = {node.owner for node in graph.nodes}
    ports = {w: (i, j) for i, node in enumerate(graph.nodes) for j, w in enumerate(node.outputs)}
    kinds: dict[Any, int] = {}
    known: dict[int, int] = {}
    marks: dict[Any, int] = {}
    result = np.full(len(graph.nodes), -1)
    for i, node in enumerate(graph.nodes):
        alone = node.owner < 0 and i not in tied
        inner = all(w in ports for w in node.inputs) and sloped.issuperset(node.outputs)
        if mergeable[i] and alone and inner:
            if id(node.box) not in known:
                known[id(node.box)] = kinds.setdefault(_kind(node.box), len(kinds))
            wiring = tuple((i - ports[w][0], ports[w][1]) for w in node.inputs)
            result[i] = marks.setdefault((known[id(node.box)], node.frozen, wiring), len(marks))
    return result


def _kind(box: Any) -> Any:
    """What a box does, whatever its name, and whatever error it would read on a request."""
    if (function := box.trains) is None:
        return box
    settings = dataclasses.fields(function) if dataclasses.is_dataclass(function) else ()
    if is_stock(function) and any(setting.name == "name" for setting in settings):
        function = dataclasses.replace(function, name="layer")
    learning = () if box.stateless else (box.optimizer, box.step)
    return tuple(box_key(cast(Box, item)) for item in (function, *learning))


def _patch(graph: Graph, start: int, period: int, count: int) -> Patch | None:
    """The loop over `count` layers, if each one's outputs are just the next one's inputs."""
    stop, first = start + count * period, graph.nodes[start : start + period]
    inputs, leaving = boundary(first)
    outputs = boundary(graph.nodes[start + period : start + 2 * period])[0]
    if set(outputs) != set(leaving):
        return None
    builder = Builder(Space.of([graph.wires[w] for w in inputs]))
    wires = dict(zip(inputs, builder.inputs, strict=True))
    last: dict[int, int] = {}
    stacks = []
    for i, node in enumerate(first, start):
        box = node.box.trains or node.box
        made = builder.box(box, [wires[w] for w in node.inputs])
        builder.nodes[-1] = builder.nodes[-1]._replace(frozen=node.frozen)
        wires.update(zip(node.outputs, made, strict=True))
        last.update(zip(node.outputs, graph.nodes[i - start + stop - period].outputs, strict=True))
        if not box.stateless:
            stacks.append(Stack(cast(Gradient, node.box), node.frozen, graph.names[i:stop:period]))
    body = labelled(builder, (wires[w] for w in outputs), graph.names[start : start + period])
    part = Stacked.of(Repeat(Para.of(body), count), stacks)
    builder = Builder(body.dom)
    made = builder.box(part, builder.inputs)
    builder.nodes[0] = builder.nodes[0]._replace(frozen=all(node.frozen for node in first))
    ends, how = [last[w] for w in outputs], f"in one loop over {count:,} like layers"
    return Patch(
        range(start, stop), inputs, ends, builder.finish(made), {0: part} if stacks else {}, how
    )
