"""Any other network of neurons becomes one loop over slabs of its edges.

That covers skipped layers, bare wires, ties, and neurons that differ in σ or in how they learn.
"""

import functools
from collections.abc import Iterator
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from ..._base.arrays import Array, Tree
from ..._category.gradient import Gradient
from ..._category.layers import Activation
from ..._diagram.boxes import Batch, Box, Function, box_key
from ..._diagram.spaces import R
from ..._diagram.values import Batches
from .banks import Bank, Banked
from .network import ONE, Network

_CHECKED: Any = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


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
    """Keeps all sums and values in two tables. A slab adds some edges, then activates neurons.

    Slabs have one size, so that the loop compiles once. Their padding reads and writes a spare
    row, which nothing else reads.
    """

    name = "circuit"

    def __init__(self, network: Network, levels: list[list[int]], order: list[int]) -> None:
        self.dom, self.cod = R(network.width), R(len(network.outputs))
        self.outputs = np.array(network.outputs, np.int32)
        self.neurons = len(network.neurons)
        spare = network.width + self.neurons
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
                        edges.append((source % (spare + 2), value, weights[weight]))
                    ready.append(value)
                yield edges, ready, kind

        no_edges = [(spare, spare, weights[ONE])] * most_edges
        no_neurons = [spare] * most_neurons
        padded = [(e + no_edges[len(e) :], n + no_neurons[len(n) :], k) for e, n, k in slabs()]
        edges, self.ready, self.kinds = (np.array(c, np.int32) for c in zip(*padded, strict=True))
        self.sources, self.targets, self.weights = (edges[..., i].copy() for i in range(3))

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        weights = jnp.concatenate([*(bank[:, 0] for bank in state), jnp.ones(1, batch.dtype)])
        blank = jnp.zeros((self.neurons + 1, batch.rows), batch.dtype)
        one = jnp.ones((1, batch.rows), batch.dtype)
        start = jnp.concatenate([*(x.T for x in inputs), blank, one])
        branches = tuple(functools.partial(_activate, sigma, batch) for sigma in self.activations)
        values = _evaluate(self, branches, weights[self.weights], start)
        return (values[self.outputs].T,)


def _activate(sigma: Activation, batch: Batch, sums: Array) -> Array:
    return sigma.implement(None, (sums,), batch)[0].astype(batch.dtype)


# JAX's own derivative would copy the tables at every slab, which is quadratic in the depth. Here
# each loop reads one table to write the other, which XLA does in place.


def _forward(circuit: Circuit, branches: Any, weights: Array, start: Array) -> tuple[Array, Tree]:
    def slab(tables: Tree, own: Tree) -> tuple[Tree, None]:
        (values, sums), (sources, targets, ready, kind, weight) = tables, own
        terms = values.at[sources].get(**_CHECKED) * weight[:, None]
        sums = sums.at[targets].add(terms, **_CHECKED)
        made = jax.lax.switch(kind, branches, sums.at[ready].get(**_CHECKED))
        return (values.at[ready].set(made, **_CHECKED), sums), None

    slabs = circuit.sources, circuit.targets, circuit.ready, circuit.kinds, weights
    (values, sums), _ = jax.lax.scan(slab, (start, jnp.zeros_like(start)), slabs)
    return values, (values, sums, weights)


def _backward(circuit: Circuit, branches: Any, residual: Tree, slopes: Array) -> Tree:
    values, sums, weights = residual

    def slab(tables: Tree, own: Tree) -> tuple[Tree, None]:
        (on_values, on_sums), (sources, targets, ready, kind, weight) = tables, own
        sigma = functools.partial(jax.lax.switch, kind, branches)
        _, pull = jax.vjp(sigma, sums.at[ready].get(**_CHECKED))
        on_sums = on_sums.at[ready].set(*pull(on_values.at[ready].get(**_CHECKED)), **_CHECKED)
        terms = on_sums.at[targets].get(**_CHECKED) * weight[:, None]
        return (on_values.at[sources].add(terms, **_CHECKED), on_sums), None

    slabs = circuit.sources, circuit.targets, circuit.ready, circuit.kinds, weights
    start = slopes, jnp.zeros_like(slopes)
    (on_values, on_sums), _ = jax.lax.scan(slab, start, slabs, reverse=True)
    return (values[circuit.sources] * on_sums[circuit.targets]).sum(-1), on_values


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _evaluate(circuit: Circuit, branches: Any, weights: Array, start: Array) -> Array:
    """Every value, from a table that holds only the inputs and the constant."""
    return _forward(circuit, branches, weights, start)[0]


_evaluate.defvjp(_forward, _backward)
