"""Neurons that lie in layers become the boxes of an `NNet`, which every back end runs best."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import jax.numpy as jnp
import numpy as np

from ..._base.activations import activation_name
from ..._base.arrays import Array, Tree
from ..._base.initial import shapes
from ..._category.gradient import Gradient
from ..._category.layers import Activation, Connections, Dense, SparseAffine
from ..._diagram.boxes import Batch, Function
from ..._diagram.builder import Builder
from ..._diagram.error import Error
from ..._diagram.values import Batches
from ...optimizers import Coordinatewise
from .network import ONE, Network
from .rewrite import Layout


class Uneven(ValueError):
    """The parts of one layer have taken different numbers of steps, which a layer cannot hold."""


@dataclass(frozen=True)
class PartlyBiased(Function):
    """An affine map in which only the neurons listed in `biased` have a bias."""

    affine: Dense | SparseAffine
    biased: tuple[int, ...]

    def derive(self) -> dict[str, Any]:
        return {name: getattr(self.affine, name) for name in ("dom", "cod", "name", "row_cost")}

    def template(self) -> Tree:
        return self.affine.template() | shapes(b=(len(self.biased),))

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        biased = np.array(self.biased, np.int32)
        biases = jnp.zeros(self.cod.size, batch.dtype).at[biased].set(state["b"])
        return self.affine.implement({**state, "b": biases}, inputs, batch)


@dataclass(frozen=True)
class Scalars:
    """A layer's state from its λs', by target and then source, and then its βs'."""

    keys: Sequence[str]
    #: The shape of the layer's weights.
    shape: tuple[int, ...]

    def pack(self, states: Sequence[Tree]) -> Tree:
        own = [state["optimizer"] for state in states]
        optimizer = {name: self._join([o[name] for o in own]) for name in own[0] if name != "count"}
        if "count" in own[0]:
            counts = np.array([o["count"] for o in own])
            if (odd := counts != counts[0]).any():
                pair = f"{self.keys[0]!r} and {self.keys[int(odd.argmax())]!r}"
                raise Uneven(f"the parts {pair} have taken different numbers of steps")
            optimizer["count"] = counts[0, ...]
        weights = self._join([state["weights"] for state in states])
        return {"weights": weights, "optimizer": optimizer}

    def unpack(self, state: Tree) -> list[Tree]:
        columns = {
            name: [np.asarray(own)] * len(self.keys) if name == "count" else self._split(own)
            for name, own in state["optimizer"].items()
        }
        return [
            {"weights": weight, "optimizer": {name: own[i] for name, own in columns.items()}}
            for i, weight in enumerate(self._split(state["weights"]))
        ]

    def _join(self, scalars: list[Array]) -> Tree:
        flat, size = np.concatenate(scalars), math.prod(self.shape)
        return {"W": flat[:size].reshape(self.shape[::-1]).T.copy(), "b": flat[size:]}

    def _split(self, layer: Tree) -> list[Array]:
        return list(np.concatenate([np.asarray(layer["W"]).T.ravel(), layer["b"]])[:, None])


class Level(NamedTuple):
    affine: Function
    activation: Any
    #: One of the parts that it replaces, all of which learn alike.
    part: Gradient
    frozen: bool
    layout: Scalars


def as_layers(network: Network, levels: list[list[int]]) -> list[Level] | None:
    """The layers, if each reads only the one before, and the last is just the outputs."""
    uses = sum(len(neuron.terms) for neuron in network.neurons)
    if sorted(network.outputs) != levels[-1] or uses != len(network.keys) or not network.width:
        return None
    layers, before = [], list(range(network.width))
    for values in (*levels[:-1], network.outputs):
        if (layer := _layer(network, before, values)) is None:
            return None
        layers.append(layer)
        before = values
    return layers


_dense = functools.lru_cache(maxsize=16)(Dense)


def _layer(network: Network, before: list[int], values: list[int]) -> Level | None:
    places = {value: i for i, value in enumerate(before)}
    activation = network.neuron(values[0]).activation
    edges: dict[tuple[int, int], int] = {}
    biases: dict[int, int] = {}
    for target, value in enumerate(values):
        neuron = network.neuron(value)
        if neuron.activation != activation:
            return None
        for source, weight in neuron.terms:
            if source == ONE and target not in biases:
                biases[target] = weight
            elif source in places and weight != ONE and (target, places[source]) not in edges:
                edges[target, places[source]] = weight
            else:
                return None
    pairs = sorted(edges)
    keys = [network.keys[weight] for weight in (*map(edges.__getitem__, pairs), *biases.values())]
    nodes = [network.graph.owners[key] for key in keys]
    settings = [(cast(Gradient, node.box), node.frozen) for node in nodes]
    if not pairs or not isinstance(settings[0][0].optimizer, Coordinatewise):
        return None
    part, frozen = settings[0]
    if any((p.optimizer, p.step, f) != (part.optimizer, part.step, frozen) for p, f in settings):
        return None
    n, m = len(before), len(values)
    full = len(pairs) == n * m
    affine = _dense(n, m) if full else SparseAffine(Connections(n, m, np.array(pairs)[:, ::-1]))
    function = affine if len(biases) == m else PartlyBiased(affine, tuple(biases))
    return Level(
        function, activation, part, frozen, Scalars(keys, (n, m) if full else (len(pairs),))
    )


def write_layers(
    builder: Builder, wires: Sequence[int], layers: list[Level], error: Error
) -> tuple[Sequence[int], dict[int, Layout]]:
    layouts: dict[int, Layout] = {}
    known: dict[Any, list[Gradient]] = {}
    for affine, activation, part, frozen, layout in layers:
        layouts[len(builder.nodes)] = layout
        if (key := (affine, id(activation), id(part))) not in known:
            sigma = Activation(activation, affine.cod, activation_name(activation))
            functions = [affine] if activation == "identity" else [affine, sigma]
            known[key] = [Gradient(f, part.step, part.optimizer, error) for f in functions]
        for box in known[key]:
            wires = builder.box(box, wires)
            builder.nodes[-1] = builder.nodes[-1]._replace(frozen=frozen)
    return wires, layouts


def describe(layers: list[Level]) -> str:
    kinds = " and ".join(sorted({layer.affine.name for layer in layers}))
    if len(layers) > 1:
        return f"merged into {len(layers):,} {kinds} layers"
    return f"merged into a {kinds} layer from {layers[0].affine.dom} to {layers[0].affine.cod}"
