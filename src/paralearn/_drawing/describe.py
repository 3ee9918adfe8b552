"""A diagram as a table of its parts."""

import math
from typing import cast

import jax

from .._base import arrays
from .._category.gradient import Gradient
from .._diagram.boxes import Box, Regroup, box_key
from .._diagram.diagram import Diagram
from .._diagram.graph import Graph, Node
from ..optimizers import SGD, Adam
from . import marks
from .text import count, printable

_MOST_ROWS = 60


def describe(diagram: Diagram) -> str:
    """A heading, then each part's name, type, size and way of learning, and what it reads."""
    graph = diagram.graph
    known: dict[object, int | None] = {}
    sizes: dict[str, int | None] = {}
    for key, node in graph.owners.items():
        if (box := box_key(node.box)) not in known:
            known[box] = _size(node.box)
        sizes[key] = known[box]
    parts = [i for i, node in enumerate(graph.nodes) if not isinstance(node.box, Regroup)]
    heading = (
        f"{type(diagram).__name__} {diagram.dom} -> {diagram.cod}: {count(len(parts), 'part')}"
    )
    if trained := sum(size or 0 for key, size in sizes.items() if not graph.owners[key].frozen):
        heading += f", {count(trained, 'trainable number')}"
    if not parts:
        return printable(heading)

    half = _MOST_ROWS // 2
    shown = parts if len(parts) <= _MOST_ROWS else parts[:half] + parts[-half:]
    rows = [["part", "type", "reads", "numbers", "learns by"]]
    for i in shown:
        node, size = graph.nodes[i], sizes.get(graph.names[i])
        kind = f"{node.box.dom} -> {node.box.cod}"
        row = (
            graph.names[i],
            kind,
            _sources(graph, node),
            f"{size:,}" if size else "",
            _how(graph, i),
        )
        rows.append([printable(cell) for cell in row])
    widths = [min(max(map(len, column)), 40) for column in zip(*rows, strict=True)]
    used = [c for c in range(len(widths)) if any(row[c] for row in rows[1:])]
    lines = [
        "".join(f"  {row[c]:{'>' if c == 3 else '<'}{widths[c]}}" for c in used).rstrip()
        for row in rows
    ]
    if len(shown) < len(parts):
        lines.insert(half + 1, f"  ... {count(len(parts) - len(shown), 'more part')}")
    return "\n".join([printable(heading), *lines])


def _size(box: Box) -> int | None:
    """How many numbers it trains. A host part's state may be anything, and may grow."""
    if not box.traceable:
        return None
    function = box.trains or box
    template = jax.eval_shape(function.to_vector, function.template())
    return sum(math.prod(leaf.shape) for leaf in arrays.leaves(template))


def _sources(graph: Graph, node: Node) -> str:
    """The parts whose outputs it reads, looking back through joins and splits."""
    found: dict[str, None] = {}
    wires, seen = list(reversed(node.inputs)), set()
    while wires and len(found) < 4:
        w = wires.pop()
        if (i := graph.producers.get(w)) is None:
            found["input" if len(graph.inputs) == 1 else f"input {graph.inputs.index(w) + 1}"] = (
                None
            )
        elif not isinstance(graph.nodes[i].box, Regroup):
            found[graph.names[i]] = None
        elif i not in seen:
            seen.add(i)
            wires += reversed(graph.nodes[i].inputs)
    return ", ".join([*found][:3] + ["..."] * (len(found) > 3))


def _how(graph: Graph, i: int) -> str:
    node = graph.nodes[i]
    if node.owner >= 0:
        return f"tied to {graph.keys[i]}"
    box, mark = node.box, marks.mark(node.box, node.frozen)
    if not box.trains or mark in (marks.PLAIN, marks.FROZEN):
        return mark.words
    learner = cast(Gradient, box)
    optimizer, step = learner.optimizer, learner.step
    optimizer = getattr(optimizer, "base", optimizer)  # As an adversary's, which wraps another.
    name = type(optimizer).__name__.lower()
    if isinstance(optimizer, SGD) and optimizer.momentum:
        name = "momentum"
    elif isinstance(optimizer, Adam) and optimizer.decay:
        name = "adamw"
    size = "" if step is None else " on a schedule" if callable(step) else f" {step:g}"
    # A wire may have an error of its own, as a manifold has.
    errors = dict.fromkeys(graph.error_on(w).name for w in node.outputs) or [learner.reads.name]
    return f"{mark.words}, {name}{size}, {' and '.join(errors)} error"
