"""The functor IDAG → Para: a graph as one box, which runs level by level (Section 7.3).

A λ that has one source is folded into the edges that leave it. The remaining vertices, the
*units*, are then joined by weighted edges. Each level's edges are cut into tiles of one size, and
one loop runs over the tiles, so the program's size does not depend on the graph's.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._base.activations import ACTIVATIONS, activation_name
from .._base.arrays import Array, Tree, join_flat
from .._base.initial import check_scheme, draw_weights, shapes
from .._base.registry import saveable
from .._diagram.boxes import Batch, Function
from .._diagram.multigraph import ACTIVATION, BIAS, SCALE, Multigraph, find_levels
from .._diagram.spaces import R
from .._diagram.values import Batches
from .idag import IDAG, wrap

# A larger tile's terms would leave the cache.
_MOST_TILE_EDGES = 512


class Tiles(NamedTuple):
    """One row per tile. Rows are padded with a spare edge, from a spare unit to itself."""

    edges: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    #: The distinct targets.
    units: np.ndarray


def _rows(row: np.ndarray, items: np.ndarray, spare: int) -> np.ndarray:
    """A table of `items`, given each one's row in ascending order."""
    column = np.arange(len(row)) - np.searchsorted(row, row)
    table = np.full((row.max(initial=0) + 1, column.max(initial=0) + 1), spare, np.int32)
    table[row, column] = items
    return table


def _cut(sources: np.ndarray, targets: np.ndarray, levels: np.ndarray) -> Tiles:
    spare = len(levels)
    order = np.lexsort((targets, levels[targets]))
    level = levels[targets[order]]
    # Tiles of the mean level's size are at most half padding.
    size = np.clip(len(order) // max(1, len(np.unique(level))), 1, _MOST_TILE_EDGES)
    opens = (np.arange(len(order)) - np.searchsorted(level, level)) % size == 0
    tile = np.cumsum(opens) - 1
    new = opens | (np.diff(targets[order], prepend=-1) != 0)
    return Tiles(
        _rows(tile, order, len(order)),
        _rows(tile, sources[order], spare),
        _rows(tile, targets[order], spare),
        _rows(tile[new], targets[order][new], spare),
    )


class Plan:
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
        self.one = int(unit[one])
        self.activated = np.append(kinds[~folds] == ACTIVATION, False)[:, None]

    @cached_property
    def tiles(self) -> tuple[Tiles, Tiles]:
        """The tiles that carry values forward, and those that carry slopes back."""
        sources, targets = self.sources, self.targets
        levels = find_levels(self.one + 1, np.stack([sources, targets], axis=1))
        return _cut(sources, targets, levels), _cut(targets, sources, -levels)


def _propagate(
    tiles: Tiles,
    weights: Array,
    sums: Array,
    finish: Callable[[Array, Array], Array],
    other: Array | None = None,
) -> Tree:
    """Each unit's sum and its value `finish(sum, unit)`, as arrays of shape (units, rows).

    Also, by tile and edge, the dot product of the source's value with `other` at the target.
    """

    def add_tile(carry: tuple[Array, Array], tile: Tree) -> Tree:
        (sums, values), (weights, sources, targets, units) = carry, tile
        sent = values[sources]
        sums = sums.at[targets].add(sent * weights[:, None])
        products = None if other is None else jnp.sum(sent * other[targets], axis=1)
        return (sums, values.at[units].set(finish(sums[units], units))), products

    start = sums, finish(sums, jnp.arange(len(sums)))
    return jax.lax.scan(add_tile, start, (jnp.pad(weights, (0, 1))[tiles.edges], *tiles[1:]))


def _forward(box: "Levels", weights: Array, start: Array) -> tuple[Array, Tree]:
    (sums, values), _ = _propagate(box.plan.tiles[0], weights, start, box.activate)
    return values, (weights, sums, values)


# Differentiating the loop itself would touch every unit once per tile.
def _backward(box: "Levels", kept: Tree, slopes: Array) -> tuple[Array, Array]:
    (weights, sums, values), tiles = kept, box.plan.tiles[1]
    pullback = jax.vjp(lambda z: box.activate(z, jnp.arange(len(z))), sums)[1]
    # σ′ need not be finite at the units that have no σ, where the pullback would give 0 × NaN.
    rates = jnp.where(box.plan.activated, pullback(jnp.ones_like(sums))[0], 1)
    (_, slopes), products = _propagate(tiles, weights, slopes, lambda g, at: g * rates[at], values)
    places = np.argsort(tiles.edges, axis=None)[: len(weights)]
    return products.ravel()[places], slopes


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _run(box: "Levels", weights: Array, start: Array) -> Array:
    return _forward(box, weights, start)[0]


_run.defvjp(_forward, _backward)


@saveable("para.idag")
@dataclass(frozen=True)
class Levels(Function):
    """The function of an idag. "W" holds its λs' weights, and "b" its βs'."""

    graph: Multigraph
    activation: str | Callable[[Array], Array]
    scheme: str = "glorot"
    name: str = "graph"
    deep = True

    def __post_init__(self) -> None:
        if not isinstance(self.graph, Multigraph):
            raise TypeError(f"a graph box needs an idag; got {self.graph!r}")
        activation_name(self.activation)
        check_scheme(self.scheme)
        object.__setattr__(self, "dom", R(self.graph.dom))
        object.__setattr__(self, "cod", R(self.graph.cod))
        object.__setattr__(self, "stateless", not len(self._is_scale))

    @property
    def idag(self) -> IDAG:
        return wrap(self.graph)

    @cached_property
    def plan(self) -> Plan:
        return Plan(self.graph)

    @property
    def _is_scale(self) -> np.ndarray:
        """For each trainable number, in the order of the nodes, whether it is in "W"."""
        return self.graph.labels[self.graph.labels != ACTIVATION] == SCALE

    def init(self, seed: int) -> Tree:
        plan, n = self.plan, int(self._is_scale.sum())
        scaled = plan.places < n
        fans = np.ones((2, n), np.float32)
        for fan, ends in zip(fans, (plan.targets[scaled], plan.sources[scaled]), strict=True):
            fan[plan.places[scaled]] = np.bincount(ends)[ends]
        weights = draw_weights(seed, (n,), self.scheme, *fans)
        return {"W": weights, "b": np.zeros(plan.numbers - n, np.float32)}

    def template(self) -> Tree:
        return shapes(W=(int(self._is_scale.sum()),), b=(int((~self._is_scale).sum()),))

    def activate(self, sums: Array, units: Array) -> Array:
        function = self.activation
        sigma = ACTIVATIONS[function] if isinstance(function, str) else jnp.vectorize(function)
        return jnp.where(jnp.asarray(self.plan.activated)[units], sigma(sums), sums)

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        plan, dom, cod = self.plan, self.graph.dom, self.graph.cod
        numbers = [] if self.stateless else [state["W"], state["b"]]
        weights = jnp.concatenate([*numbers, jnp.ones(1, batch.dtype)])[plan.places]
        start = jnp.zeros((plan.one + 2, batch.rows), batch.dtype).at[plan.one].set(1)
        if dom:
            start = start.at[:dom].set(inputs[0].T)
        values = _run(self, weights * plan.counts.astype(batch.dtype), start)
        return (values[plan.one - cod : plan.one].T,) if cod else ()

    def to_vector(self, state: Tree) -> Array:
        order = np.argsort(~self._is_scale, kind="stable")
        return join_flat([state["W"], state["b"]])[np.argsort(order)]

    def from_vector(self, state: Tree, vector: Array) -> Tree:
        return {"W": vector[self._is_scale], "b": vector[~self._is_scale]}
