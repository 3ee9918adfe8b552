"""Any other network of neurons becomes one loop over slabs of its edges.

That covers skipped layers, bare wires, ties, and neurons that differ in σ or in how they learn.
"""

from typing import Any, cast

import jax.numpy as jnp
import numpy as np

from ..._base.activations import as_activation
from ..._base.arrays import Tree
from ..._category.gradient import Gradient
from ..._diagram.boxes import Batch, Box, Function, box_key
from ..._diagram.slabs import PLAIN, Units
from ..._diagram.spaces import R
from ..._diagram.values import Batches
from .network import ONE, Network
from .stacks import Stack, Stacked


def as_circuit(network: Network) -> Stacked:
    members: dict[Any, list[int]] = {}
    nodes = [network.graph.owners[key] for key in network.keys]
    for weight, node in enumerate(nodes):
        part = cast(Gradient, node.box)
        setting = box_key(cast(Box, part.optimizer)), box_key(cast(Box, part.step)), node.frozen
        members.setdefault(setting, []).append(weight)
    stacks = [
        Stack(cast(Gradient, first.box), first.frozen, [network.keys[w] for w in own])
        for first, own in ((nodes[own[0]], own) for own in members.values())
    ]
    order = [weight for own in members.values() for weight in own]
    return Stacked.of(Circuit(network, order, [stack.keys[0] for stack in stacks]), stacks)


class Circuit(Function):
    """Its parameter is stacks of scalars by `names`. End to end, they are the weights `order`."""

    name = "circuit"

    def __init__(self, network: Network, order: list[int], names: list[str]) -> None:
        self.dom, self.cod, self._names = R(network.width), R(len(network.outputs)), names
        self._outputs = np.array(network.outputs, np.int32)
        sigmas = {box_key(n.activation): n.activation for n in network.neurons}
        sigmas.pop("identity", None)
        numbers = {key: kind for kind, key in enumerate(sigmas)}
        kinds = [numbers.get(box_key(n.activation), PLAIN) for n in network.neurons]
        kinds = [PLAIN] * network.width + kinds + [PLAIN]
        # The constant is the last unit, and the last weight.
        places = {weight: i for i, weight in enumerate([*order, ONE])}
        edges = [
            (source % len(kinds), target, places[weight])
            for target, neuron in enumerate(network.neurons, network.width)
            for source, weight in neuron.terms
        ]
        sources, targets, self._places = np.array(edges, np.intp).reshape(-1, 3).T
        self._units = Units(
            sources, targets, np.array(kinds), [*map(as_activation, sigmas.values())]
        )

    def row_cost(self) -> int:
        return 2 * self._units.count

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        weights = jnp.concatenate(
            [*(state[n][:, 0] for n in self._names), jnp.ones(1, batch.dtype)]
        )
        return (self._units.values(weights[self._places], inputs, batch.rows)[self._outputs].T,)
