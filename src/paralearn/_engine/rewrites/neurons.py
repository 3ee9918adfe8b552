"""Each run of scalar generators becomes layers, or failing that one circuit."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from ..._category.bimonoid import Scale
from ..._category.layers import Activation
from ..._diagram.builder import Builder
from ..._diagram.error import Error, Quadratic
from ..._diagram.graph import Graph
from ..._diagram.spaces import R, Space
from .circuit import as_circuit
from .ends import join_ends, reader
from .layered import as_layers, describe, write_layers
from .network import GENERATORS, Network
from .rewrite import Layout, Patch, Rewrite, boundary
from .slopes import slopes

_FEWEST_IN_LAYERS = 4
# Fewer weights than this compile quickly, and run faster written out than in a circuit's loop.
FEWEST_IN_A_CIRCUIT = 32


def merge_neurons(graph: Graph, layers: bool = True) -> Rewrite:
    """Without `layers`, only circuits are made, which hold any state."""
    same = Rewrite(graph, graph)
    if not any(type(_function(node.box)) is Scale for node in graph.nodes):
        return same
    joined = join_ends(same)
    merged = joined.patched(_patches(joined.graph, layers), "neurons")
    return same if merged is joined else merged


def _function(box: Any) -> Any:
    return box.trains if box.backpropagates else box


def _patches(graph: Graph, layers: bool) -> Iterator[Patch]:
    mergeable, sloped = slopes(graph)
    uses = Counter(graph.keys)
    # Wires are put in the order in which they are read, which saves permuting them.
    read = (*(w for node in graph.nodes for w in node.inputs), *graph.outputs)
    turns = {w: turn for turn, w in enumerate(read)}

    def is_generator(i: int) -> bool:
        box = graph.nodes[i].box
        known = type(_function(box)) in GENERATORS
        return mergeable[i] and known and box.dom.is_vector and box.cod.is_vector

    for found, group in itertools.groupby(range(len(graph.nodes)), is_generator):
        # A leading σ belongs to the layer in front.
        run = list(itertools.dropwhile(lambda i: _is_activation(graph, i), group))
        own = Counter(key for i in run if (key := graph.keys[i]) is not None)
        if found and len(own) >= _FEWEST_IN_LAYERS and all(uses[k] == n for k, n in own.items()):
            nodes = range(run[0], run[-1] + 1)
            inputs, outputs = boundary(graph.nodes[nodes.start : nodes.stop])
            outputs.sort(key=turns.__getitem__)
            if outputs and (patch := _patch(graph, nodes, sorted(inputs), outputs, sloped, layers)):
                yield patch


def _is_activation(graph: Graph, i: int) -> bool:
    return type(_function(graph.nodes[i].box)) is Activation


def _patch(
    graph: Graph,
    nodes: range,
    inputs: list[int],
    outputs: list[int],
    sloped: set[int],
    layers: bool,
) -> Patch | None:
    network = Network(graph, nodes, inputs, outputs)
    stack = as_layers(network, network.levels()) if layers else None
    if stack is None and len(network.keys) < FEWEST_IN_A_CIRCUIT:
        return None
    # The outputs that receive requests still read them with their own error, on their own wire.
    asked: dict[Error, list[int]] = {}
    for place, w in enumerate(outputs):
        if w not in sloped:
            asked.setdefault(graph.error_on(w), []).append(place)
    builder = Builder(Space.of([graph.wires[w] for w in inputs]))
    joined = builder.regroup(builder.inputs, R(network.width))
    layouts: dict[int, Layout]
    if stack is None:
        circuit = as_circuit(network)
        layouts = {len(builder.nodes): circuit}
        wires = list(builder.box(circuit, joined))
        frozen = all(own.frozen for own in circuit.stacks)
        builder.nodes[-1] = builder.nodes[-1]._replace(frozen=frozen)
        how = f"merged into a circuit of {len(network.neurons):,} neurons"
    else:
        error = asked.popitem()[0] if asked and len(outputs) == 1 else Quadratic()
        made, layouts = write_layers(builder, joined, stack, error)
        wires, how = list(made), describe(stack)
    wires = builder.regroup(wires, Space.of([graph.wires[w] for w in outputs]))
    for error, places in asked.items():
        space = Space.of([graph.wires[outputs[place]] for place in places])
        made = builder.box(reader(space, error), [wires[place] for place in places])
        for place, wire in zip(places, made, strict=True):
            wires[place] = wire
    return Patch(nodes, inputs, outputs, builder.finish(wires), layouts, how)
