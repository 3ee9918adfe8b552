"""Any other network of neurons becomes one loop over slabs of its edges.

That covers skipped layers, bare wires, ties, and neurons that differ in σ or in how they learn.
"""

import functools
from collections.abc import Iterator
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from ..._category.arrays import Array, Tree
from ..._category.boxes import Batch, Box, Function, box_key
from ..._category.gradient import Gradient
from ..._category.layers import Activation
from ..._category.spaces import R
from ..._category.values import Batches
from .banks import Bank, Banked
from .network import ONE, Network


def as_circuit(network: Network, levels: list[list[int]]) -> Banked:
    members: dict[Any, list[int]] = {}
    nodes = [network.graph.owners[key] for key in network.keys]
    for weight, node in enumerate(nodes):
        part: Any = node.box
        setting = box_key(part.optimizer), box_key(part.step), node.frozen
        members.setdefault(setting, []).append(weight)
    banks = [
        Bank(
            cast(Gradient, nodes[own[0]].box), nodes[own[0]].frozen, [network.keys[w] for w in own]
        )
        for own in members.values()
    ]
    order = [weight for own in members.values() for weight in own]
    return Banked.of(Circuit(network, levels, order), banks)


class Circuit(Function):
    """Keeps every value in one table. A slab adds some edges to it, then activates some neurons.

    Slabs have one size, so that the loop compiles once. They are padded with indices past the
    table's end, which read 0 and write nothing.
    """

    name = "circuit"

    def __init__(self, network: Network, levels: list[list[int]], order: list[int]) -> None:
        self.dom, self.cod = R(network.width), R(len(network.outputs))
        self.outputs = np.array(network.outputs, np.int32)
        self.neurons = len(network.neurons)
        size = network.width + self.neurons + 1
        # The constant is the last value, and the last weight.
        weights = {weight: i for i, weight in enumerate([*order, ONE])}
        kinds: dict[Any, int] = {}
        self.activations: list[Activation] = []
        groups: list[tuple[int, list[int]]] = []
        for level in levels:
            alike: dict[int, list[int]] = {}
            for value in level:
                function = network.neuron(value).activation
                kind = kinds.setdefault(box_key(cast(Box, function)), len(kinds))
                if kind == len(self.activations):
                    self.activations.append(Activation(function, R(1), "activation"))
                alike.setdefault(kind, []).append(value)
            groups.extend(alike.items())
        most_edges = max(1, -(-sum(len(n.terms) for n in network.neurons) // len(groups)))
        most_neurons = -(-self.neurons // len(groups))

        def slabs() -> Iterator[tuple[list[tuple[int, int, int]], list[int], int]]:
            for kind, values in groups:
                edges: list[tuple[int, int, int]] = []
                ready: list[int] = []
                for value in values:
                    if len(ready) == most_neurons:
                        yield edges, ready, kind
                        edges, ready = [], []
                    for source, weight in network.neuron(value).terms:
                        if len(edges) == most_edges:
                            yield edges, ready, kind
                            edges, ready = [], []
                        edges.append((source % size, value, weights[weight]))
                    ready.append(value)
                yield edges, ready, kind

        no_edges = [(size, size, weights[ONE])] * most_edges
        no_neurons = list(range(size, size + most_neurons))
        padded = [(e + no_edges[len(e) :], n + no_neurons[len(n) :], k) for e, n, k in slabs()]
        edges, self.ready, self.kinds = (np.array(c, np.int32) for c in zip(*padded, strict=True))
        self.sources, self.targets, self.weights = (edges[..., i].copy() for i in range(3))

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        weights = jnp.concatenate([*(bank[:, 0] for bank in state), jnp.ones(1, batch.dtype)])
        blank = jnp.zeros((self.neurons, batch.rows), batch.dtype)
        one = jnp.ones((1, batch.rows), batch.dtype)
        table = jnp.concatenate([*(x.T for x in inputs), blank, one])
        branches = [functools.partial(_activate, sigma, batch) for sigma in self.activations]

        def slab(table: Array, own: Tree) -> tuple[Array, None]:
            sources, targets, weight, ready, kind = own
            terms = table.at[sources].get(mode="fill", fill_value=0) * weight[:, None]
            table = table.at[targets].add(terms, mode="drop")
            sums = table.at[ready].get(mode="fill", fill_value=0)
            values = jax.lax.switch(kind, branches, sums)
            return table.at[ready].set(values, mode="drop", unique_indices=True), None

        slabs = self.sources, self.targets, weights[self.weights], self.ready, self.kinds
        return (jax.lax.scan(slab, table, slabs)[0][self.outputs].T,)


def _activate(sigma: Activation, batch: Batch, sums: Array) -> Array:
    return sigma.implement(None, (sums,), batch)[0].astype(batch.dtype)
