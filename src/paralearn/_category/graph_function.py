"""The functor IDAG → Para: a graph as one box (Section 7.3).

A λ that has one source is folded into the edges that leave it. The remaining vertices, the
*units*, are then joined by weighted edges.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np

from .._base.activations import activation_name, as_activation
from .._base.arrays import Array, Tree, join_flat
from .._base.initial import check_scheme, draw_weights, shapes
from .._base.registry import saveable
from .._base.settings import Instance
from .._diagram.boxes import Batch, Function
from .._diagram.multigraph import ACTIVATION, BIAS, SCALE, Multigraph
from .._diagram.slabs import PLAIN, Units
from .._diagram.spaces import R
from .._diagram.values import Batches
from .idag import IDAG, wrap


class Folded:
    """The units are the inputs, the nodes that were not folded, the outputs, and a constant 1."""

    def __init__(self, graph: Multigraph) -> None:
        one = graph.size
        kinds = np.full(one + 1, -1)
        kinds[graph.dom : one - graph.cod] = graph.labels
        scales, biases = np.flatnonzero(kinds == SCALE), np.flatnonzero(kinds == BIAS)
        # Each vertex's place in (W, b, 1). A β is a λ on the constant.
        self.numbers = len(scales) + len(biases)
        place = np.full(one + 1, self.numbers)
        place[np.concatenate([scales, biases])] = np.arange(self.numbers)
        weighted = place < self.numbers
        constant = np.stack([np.full(len(biases), one), biases], axis=1)
        sources, targets = np.concatenate([graph.edges, constant]).T
        counts = np.concatenate([np.asarray(graph.counts), np.ones(len(biases))])

        # A vertex folds if one edge enters it, and none of its edges would get two weights.
        source_of, count_of = np.arange(one + 1), np.ones(one + 1)
        source_of[targets], count_of[targets] = sources, counts
        folds = weighted & (np.bincount(targets, minlength=one + 1) == 1)
        folds[sources[weighted[targets]]] = False
        sources, targets, counts = (x[~folds[targets]] for x in (sources, targets, counts))
        folded = folds[sources]
        unit = np.cumsum(~folds) - 1
        self.places = np.where(folded, place[sources], place[targets])
        self.counts = np.where(folded, counts * count_of[sources], counts)
        self.sources = unit[np.where(folded, source_of[sources], sources)]
        self.targets = unit[targets]
        self.kinds = np.where(kinds[~folds] == ACTIVATION, 0, PLAIN)


@saveable("para.idag")
@dataclass(frozen=True)
class GraphFunction(Function):
    """The function of an idag. "W" holds its λs' weights, and "b" its βs'."""

    graph: Annotated[Multigraph, Instance(Multigraph, "an idag", what="a graph box's graph")]
    activation: str | Callable[[Array], Array]
    scheme: str = "glorot"
    name: str = "graph"
    deep = True

    def derive(self) -> dict[str, Any]:
        activation_name(self.activation)
        check_scheme(self.scheme)
        stateless = not len(self._is_scale)
        return {"dom": R(self.graph.dom), "cod": R(self.graph.cod), "stateless": stateless}

    @property
    def idag(self) -> IDAG:
        return wrap(self.graph)

    @cached_property
    def _folded(self) -> Folded:
        return Folded(self.graph)

    @cached_property
    def _units(self) -> Units:
        own = self._folded
        return Units(own.sources, own.targets, own.kinds, [as_activation(self.activation)])

    @property
    def _is_scale(self) -> np.ndarray:
        """For each trainable number, in the order of the nodes, whether it is in "W"."""
        return self.graph.labels[self.graph.labels != ACTIVATION] == SCALE

    def init(self, seed: int) -> Tree:
        folded, n = self._folded, int(self._is_scale.sum())
        scaled = folded.places < n
        fans = np.ones((2, n), np.float32)
        for fan, ends in zip(fans, (folded.targets[scaled], folded.sources[scaled]), strict=True):
            fan[folded.places[scaled]] = np.bincount(ends)[ends]
        weights = draw_weights(seed, (n,), self.scheme, *fans)
        return {"W": weights, "b": np.zeros(folded.numbers - n, np.float32)}

    def template(self) -> Tree:
        return shapes(W=(int(self._is_scale.sum()),), b=(int((~self._is_scale).sum()),))

    def row_cost(self) -> int:
        return 2 * self.graph.size

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        folded, cod = self._folded, self.graph.cod
        numbers = [] if self.stateless else [state["W"], state["b"]]
        weights = jnp.concatenate([*numbers, jnp.ones(1, batch.dtype)])[folded.places]
        values = self._units.values(weights * folded.counts.astype(batch.dtype), inputs, batch.rows)
        return (values[-1 - cod : -1].T,) if cod else ()

    def to_vector(self, state: Tree) -> Array:
        order = np.argsort(~self._is_scale, kind="stable")
        return join_flat([state["W"], state["b"]])[np.argsort(order)]

    def from_vector(self, state: Tree, vector: Array) -> Tree:
        return {"W": vector[self._is_scale], "b": vector[~self._is_scale]}
