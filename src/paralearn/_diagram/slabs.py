"""Evaluates any acyclic network of weighted sums and activations, as one loop.

The network's *units* are joined by weighted edges. A unit's value is its activation of the sum
that enters it. The edges into each level of units are cut into *slabs* of one size, and the loop
takes one slab at a time, so the size of the program does not depend on the network's.
"""

import functools
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._base.arrays import Array, Tree
from .multigraph import find_levels

# A larger slab's terms would leave the cache.
_MOST_EDGES = 512
_IN_BOUNDS: Any = {"mode": "promise_in_bounds", "wrap_negative_indices": False}

#: The kind of a unit whose value is just its sum.
PLAIN = -1


class _Slabs(NamedTuple):
    """One row for each slab. Rows are padded with a spare edge, from a spare unit to itself."""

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


def _cut(sources: np.ndarray, targets: np.ndarray, levels: np.ndarray) -> _Slabs:
    spare = len(levels)
    order = np.lexsort((targets, levels[targets]))
    level = levels[targets[order]]
    # Slabs of the mean level's size are at most half padding.
    size = np.clip(len(order) // max(1, len(np.unique(level))), 1, _MOST_EDGES)
    opens = (np.arange(len(order)) - np.searchsorted(level, level)) % size == 0
    slab = np.cumsum(opens) - 1
    new = opens | (np.diff(targets[order], prepend=-1) != 0)
    return _Slabs(
        _rows(slab, order, len(order)),
        _rows(slab, sources[order], spare),
        _rows(slab, targets[order], spare),
        _rows(slab[new], targets[order][new], spare),
    )


class Units:
    """A network in which edge k runs from unit `sources[k]` to unit `targets[k]`.

    The first units are the inputs, and the last is the constant 1. Each unit's entry in `kinds` is
    the place of its activation in `activations`, or `PLAIN`.
    """

    def __init__(
        self,
        sources: np.ndarray,
        targets: np.ndarray,
        kinds: np.ndarray,
        activations: Sequence[Callable[[Array], Array]],
    ) -> None:
        self.sources, self.targets, self.count = sources, targets, len(kinds)
        self._kinds, self._activations = np.append(kinds, PLAIN)[:, None], activations

    @cached_property
    def slabs(self) -> tuple[_Slabs, _Slabs]:
        """The slabs that carry values forward, and those that carry slopes back."""
        sources, targets = self.sources, self.targets
        levels = find_levels(self.count, np.stack([sources, targets], axis=1))
        return _cut(sources, targets, levels), _cut(targets, sources, -levels)

    def values(self, weights: Array, inputs: Sequence[Array], rows: int) -> Array:
        """Every unit's value, of shape (units, rows), from each edge's weight."""
        start = jnp.zeros((self.count + 1, rows), weights.dtype).at[self.count - 1].set(1)
        for x in inputs:  # There is at most one.
            start = start.at[: x.shape[1]].set(x.T)
        return _run(self, weights, start)[:-1]

    def activate(self, sums: Array, units: Array) -> Array:
        kinds, values = jnp.asarray(self._kinds)[units], sums
        for kind, sigma in enumerate(self._activations):
            values = jnp.where(kinds == kind, sigma(sums).astype(sums.dtype), values)
        return values

    def derivatives(self, sums: Array) -> Array:
        """σ′ at every unit. It need not be finite at units of another kind, so each is apart."""
        rates = jnp.ones_like(sums)
        for kind, sigma in enumerate(self._activations):
            value, pullback = jax.vjp(sigma, sums)
            rates = jnp.where(self._kinds == kind, pullback(jnp.ones_like(value))[0], rates)
        return rates


def _propagate(
    slabs: _Slabs,
    weights: Array,
    sums: Array,
    finish: Callable[[Array, Array], Array],
    other: Array | None = None,
) -> Tree:
    """Each unit's sum and its value `finish(sum, unit)`, as arrays of shape (units, rows).

    Also, by slab and edge, the dot product of the source's value with `other` at the target.
    """

    def add_slab(carry: tuple[jax.Array, jax.Array], slab: Tree) -> Tree:
        (sums, values), (weights, sources, targets, units) = carry, slab
        sent = values.at[sources].get(**_IN_BOUNDS)
        sums = sums.at[targets].add(sent * weights[:, None], **_IN_BOUNDS)
        products = None if other is None else jnp.sum(sent * other[targets], axis=1)
        made = finish(sums.at[units].get(**_IN_BOUNDS), units)
        return (sums, values.at[units].set(made, **_IN_BOUNDS)), products

    start: Tree = sums, finish(sums, jnp.arange(len(sums)))
    return jax.lax.scan(add_slab, start, (jnp.pad(weights, (0, 1))[slabs.edges], *slabs[1:]))


def _forward(units: Units, weights: Array, start: Array) -> tuple[Array, Tree]:
    (sums, values), _ = _propagate(units.slabs[0], weights, start, units.activate)
    return values, (weights, sums, values)


# Differentiating the loop itself would touch every unit once per slab.
def _backward(units: Units, kept: Tree, slopes: Array) -> tuple[Array, Array]:
    (weights, sums, values), slabs = kept, units.slabs[1]
    rates = units.derivatives(sums)
    (_, slopes), products = _propagate(slabs, weights, slopes, lambda g, at: g * rates[at], values)
    places = np.argsort(slabs.edges, axis=None)[: len(weights)]
    return products.ravel()[places], slopes


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _run(units: Units, weights: Array, start: Array) -> Array:
    return _forward(units, weights, start)[0]


_run.defvjp(_forward, _backward)
