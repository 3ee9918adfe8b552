"""Neurons as idags: a λ on each connection, and a β and a σ at each neuron (Example 5.3).

Nodes go level by level: the λs by target and then source, the βs, and the σs. That is the order
of a network's parameter, so a layered graph of neurons is the same idag as its network.
"""

import contextlib
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._diagram.multigraph import (
    ACTIVATION,
    BIAS,
    JUNCTION,
    SCALE,
    Multigraph,
    contract,
    find_levels,
)
from .layers import Connections


def expand(
    dom: int, levels: np.ndarray, connections: np.ndarray, outputs: np.ndarray, linear: Any = ()
) -> Multigraph:
    """Inputs are numbered first, and then neurons, in the order of their `levels`."""
    sources, targets = connections[np.lexsort(connections.T)].T
    labels = np.repeat([SCALE, BIAS, ACTIVATION], [len(sources), len(levels), len(levels)])
    order = np.argsort(np.concatenate([levels[targets - dom], levels, levels]), kind="stable")
    vertices = dom + np.argsort(order)
    scales, biases, sums = np.split(vertices, [len(sources), len(sources) + len(levels)])
    value = np.concatenate([np.arange(dom), sums])
    labels = labels[order]
    labels[value[np.asarray(linear, int)] - dom] = JUNCTION
    ends = dom + len(labels) + np.arange(len(outputs))
    pairs = (value[sources], scales), (scales, value[targets]), (biases, sums)
    edges = np.concatenate([np.stack(pair, axis=1) for pair in (*pairs, (value[outputs], ends))])
    if len(linear):
        return contract(dom, len(outputs), labels, edges, np.ones(len(edges)))
    return Multigraph(dom, len(outputs), labels, edges)


def from_layers(dom: int, layers: Sequence[Connections]) -> Multigraph:
    widths = [dom, *(layer.m for layer in layers)]
    starts = np.cumsum([0, *widths])
    connections = [np.zeros((0, 2), int)]
    for i, layer in enumerate(layers):
        connections.append(np.stack([layer.sources, layer.targets], axis=1) + starts[i : i + 2])
    levels = np.repeat(np.arange(len(layers)), np.array(widths[1:], int))
    return expand(dom, levels, np.concatenate(connections), np.arange(*starts[-2:]))


def to_layers(graph: Multigraph) -> list[Connections] | None:
    """The layers of the network whose idag this is, if there is one."""
    labels, (sources, targets) = graph.labels, graph.edges.T
    source_of, target_of = np.full((2, graph.size), -1)
    source_of[targets], target_of[sources] = sources, targets
    is_sum = np.append(labels == ACTIVATION, False)
    ends = np.flatnonzero(is_sum[:-1] & ~is_sum[1:]) + 1
    layers, n = [], graph.dom
    for start, end in itertools.pairwise([0, *ends.tolist()]):
        scales = graph.dom + start + np.flatnonzero(labels[start:end] == SCALE)
        m = int(is_sum[start:end].sum())
        firsts = graph.dom + np.array([start - n, end - m])
        edges = np.stack([source_of[scales], target_of[scales]], axis=1) - firsts
        try:
            layers.append(Connections(n, m, edges))
        except ValueError:
            return None
        n = m
    return layers if from_layers(graph.dom, layers) == graph else None


def _name(item: Any) -> Any:
    return item.item() if isinstance(item, np.generic) else item


def _names(items: Any, what: str) -> list[Any]:
    if isinstance(items, str | set | frozenset) or not isinstance(items, Iterable):
        raise TypeError(f"{what} must be a list of names, in order, such as [0, 1]; got {items!r}")
    return [_name(item) for item in items]


def from_edges(edges: Any, inputs: Any, outputs: Any, linear: Any, neurons: Any = ()) -> Multigraph:
    """Expand connections between named neurons. `neurons` may name some that have none."""
    inputs, outputs = _names(inputs, "inputs"), _names(outputs, "outputs")
    pairs: dict[tuple[Any, ...], int] = {}
    for i, edge in enumerate(edges):
        if not isinstance(edge, tuple | list | np.ndarray) or len(edge) != 2:
            raise ValueError(f"edge {i}, {edge!r}, is not a (source, target) pair")
        if pairs.setdefault(pair := tuple(map(_name, edge)), i) != i:
            raise ValueError(f"edge {i}, {pair}, repeats edge {pairs[pair]}")
    number = {name: i for i, name in enumerate(inputs)}
    if len(number) < len(inputs):
        twice = next(name for i, name in enumerate(inputs) if number[name] != i)
        raise ValueError(f"the input {twice!r} is listed twice")
    named = dict.fromkeys(itertools.chain(map(_name, neurons), *pairs))
    names = [name for name in named if name not in number]
    with contextlib.suppress(TypeError):  # Names that cannot be sorted stay as they came.
        names = sorted(names)
    dom, names = len(inputs), inputs + names
    number = {name: i for i, name in enumerate(names)}
    connections = np.array([(number[a], number[b]) for a, b in pairs], int).reshape(-1, 2)
    levels = find_levels(len(names), connections, lambda vertex: repr(names[vertex]))
    for pair, i in pairs.items():
        if number[pair[1]] < dom:
            raise ValueError(f"edge {i}, {pair}, enters the input {pair[1]!r}")
    linear = _names(linear, "linear")
    for what, chosen, least in (("output", outputs, 0), ("linear neuron", linear, dom)):
        for name in chosen:
            if number.get(name, -1) < least:
                raise ValueError(f"the {what} {name!r} is not one of the graph's neurons")
    levels[dom:] = np.maximum(levels[dom:], 1)
    order = np.argsort(levels, kind="stable")
    place = np.argsort(order)
    ends, plain = (place[[number[name] for name in chosen]] for chosen in (outputs, linear))
    return expand(dom, levels[order][dom:], place[connections], ends, plain)
