"""An idag as a graph (Section 7.3)."""

import numpy as np

from .._category.idag import IDAG
from .marks import PLAIN, WEIGHTS
from .outline import Figure, Frame, Label, Note
from .paint import MARGIN, paint
from .shapes import SIZES, Circle, Scene, Shape, Text, segments
from .text import count, measure

# Vertices and edges together.
_MOST_IN_FULL = 1_000
_MOST_EDGES = 20_000
_MOST_NEURONS = 5_000


def idag_scene(idag: IDAG, width: float) -> Scene:
    """Every node and edge or, where those would be too many to follow, just the neurons."""
    if len(idag.edges) + idag.outputs.stop > _MOST_IN_FULL:
        return _overview(idag, width)
    ins: list[list[int]] = [[] for _ in range(idag.outputs.stop)]
    outs: list[list[int]] = [[] for _ in ins]
    for w, (source, target) in enumerate(idag.edges.tolist()):
        outs[source].append(w)
        ins[target].append(w)
    labels = {w: Label(note=Note(f"×{n}")) for w, n in enumerate(idag.counts.tolist()) if n > 1}
    frame, inputs, outputs = Frame((), (), kind="frame", labels=labels), [], []
    names = idag.labels
    for v in np.argsort(idag.levels, kind="stable").tolist():
        outer = len(idag.edges) + v  # The wire that joins an input or output to the margin.
        if v in idag.inputs:
            figure = Figure([outer], outs[v], kind="copy", tip=f"input {v}")
            inputs.append(outer)
        elif v in idag.outputs:
            figure = Figure(ins[v], [outer], kind="add", tip=f"output {v - idag.outputs.start}")
            outputs.append(outer)
        else:
            name = names[v - idag.dom]
            figure = Figure(ins[v], outs[v], kind="node", name=name, tip=f"vertex {v}")
            figure.mark = PLAIN if name == "σ" else WEIGHTS
        if figure.kind == "add" and len(figure.inputs) == 1:
            figure.kind = "copy"  # A plain dot, since it adds nothing.
        frame.members.append(figure)
    frame.ends = sorted(inputs), sorted(outputs)
    return paint([frame], repr(idag)[1:-1], width=width)


def _overview(idag: IDAG, width: float) -> Scene:
    """Columns by level, with each λ on a connection drawn as that connection, and no βs."""
    size, (sources, targets) = idag.outputs.stop, idag.edges.T
    labels = np.array([""] * idag.dom + list(idag.labels) + [""] * idag.cod)
    hidden = (labels == "λ") & (np.bincount(targets, minlength=size) == 1)
    origin = np.arange(size)
    origin[targets[hidden[targets]]] = sources[hidden[targets]]
    while hidden[origin].any():
        origin = origin[origin]
    hidden |= labels == "β"
    edges = np.stack([origin[sources], targets], axis=1)
    edges, vertices = edges[~hidden[edges].any(axis=1)], np.flatnonzero(~hidden)
    caption = f"{count(len(vertices), 'vertex', 'vertices')} and {count(len(edges), 'connection')}"
    caption += ", with the λs and βs left out"
    if len(vertices) > _MOST_NEURONS or len(edges) > _MOST_EDGES:
        vertices = vertices[:: -(-len(vertices) // _MOST_NEURONS)]
        edges = edges[np.isin(edges, vertices).all(axis=1)]
        edges = edges[:: max(1, -(-len(edges) // _MOST_EDGES))]
        caption += f"; {len(vertices):,} and {len(edges):,} of them are drawn"

    levels = idag.levels[vertices]
    levels[vertices >= idag.outputs.start] = levels.max(initial=0)
    _, columns, heights = np.unique(levels, return_inverse=True, return_counts=True)
    across = min(110.0, (width - 2 * MARGIN - 10) / max(len(heights) - 1, 1))
    height = min(520.0, 26.0 * heights.max(initial=1))
    places, taken = {}, [0] * len(heights)
    for v, c in zip(vertices.tolist(), columns.tolist(), strict=True):
        down = min(26.0, height / heights[c]) * (taken[c] - (heights[c] - 1) / 2)
        places[v] = MARGIN + 5 + c * across, MARGIN + height / 2 + down
        taken[c] += 1
    # Lines in one path do not darken each other, so many paths show where they crowd.
    lines = [(places[a], places[b]) for a, b in edges.tolist()]
    style = "mesh" if len(lines) < 1500 else "haze"
    shapes: list[Shape] = [segments(lines[i::40], style) for i in range(min(40, len(lines)))]
    radius = max(2.0, min(5.0, across / 3, height / heights.max(initial=1) / 2.4))
    shapes += [Circle(*xy, radius, "right" if labels[v] else "solid") for v, xy in places.items()]
    shapes.append(Text(MARGIN, MARGIN + height + 22, caption, "note", "start"))
    right = max(10 + across * (len(heights) - 1), measure(caption, SIZES["note"]))
    return Scene(right + 2 * MARGIN, height + 2 * MARGIN + 22, shapes, repr(idag)[1:-1])
