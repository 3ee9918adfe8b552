"""A network of layers as a graph of neurons (Section 4)."""

import itertools

import numpy as np

from .._category.layers import Connections
from .._category.nnet import NNet
from .paint import MARGIN
from .shapes import SIZES, Circle, Scene, Shape, Text, segments
from .text import count, measure

_MOST_NEURONS = 16
_ACROSS, _DOWN, _RADIUS = 110.0, 26.0, 7.5


def network_scene(net: NNet, width: float) -> Scene:
    """Columns of neurons. A tall one shows its two ends, and a new row repeats the last column."""
    layers, shapes = net.layers, list[Shape]()
    per_row = max(1, int(min((width - 2 * MARGIN - 60) // _ACROSS, len(layers))))
    top, left = MARGIN, MARGIN + 30
    for start in range(0, max(len(layers), 1), per_row):
        row = layers[start : start + per_row]
        sizes = [row[0].n if row else net.dom, *(layer.m for layer in row)]
        height = _DOWN * max(1, min(max(sizes), _MOST_NEURONS))
        places = [_places(n, top + height / 2) for n in sizes]
        for c, (layer, (sources, targets)) in enumerate(
            zip(row, itertools.pairwise(places), strict=True)
        ):
            x, edges = left + c * _ACROSS, _edges(layer, sources, targets)
            lines = [((x, sources[i]), (x + _ACROSS, targets[j])) for i, j in edges]
            shapes.append(segments(lines, "edge" if len(lines) <= 40 else "mesh"))
        for c, (n, shown) in enumerate(zip(sizes, places, strict=True)):
            x, column = left + c * _ACROSS, start + c
            style = "gradient" if column else "plain"
            for i, y in shown.items():
                shapes.append(Circle(x, y, _RADIUS, style, f"column {column}, neuron {i}"))
            if len(shown) < n:
                shapes += [Circle(x, top + height / 2 + dy, 1.6, "solid") for dy in (-7, 0, 7)]
            shapes.append(Text(x, top + height + 16, f"{n:,}", "name"))
            if start and not c:
                shapes.append(Text(x, top + height + 30, "as above", "note"))
        top += height + 50
    right = left + per_row * _ACROSS * bool(layers) + 30
    caption = count(sum(map(len, layers)), "connection")
    if max([net.dom, *(layer.m for layer in layers)]) > _MOST_NEURONS:
        caption += "; only those between the neurons shown are drawn"
    shapes.append(Text(MARGIN, top - 4, caption, "note", "start"))
    right = max(right, MARGIN + measure(caption, SIZES["note"]))
    return Scene(right + MARGIN, top + MARGIN - 4, shapes, repr(net)[1:-1])


def _places(n: int, middle: float) -> dict[int, float]:
    """The height of each neuron that is shown."""
    slots, end = min(n, _MOST_NEURONS), _MOST_NEURONS // 2 - 1
    shown = range(n) if n == slots else (*range(end), *range(n - end, n))
    return {
        i: middle + _DOWN * ((i if i < end else i - n + slots) - (slots - 1) / 2) for i in shown
    }


def _edges(
    layer: Connections, sources: dict[int, float], targets: dict[int, float]
) -> list[list[int]]:
    if layer.edges is None:
        return [[i, j] for j in targets for i in sources]
    shown = np.isin(layer.sources, list(sources)) & np.isin(layer.targets, list(targets))
    edges: list[list[int]] = layer.edges[shown].tolist()
    return edges
