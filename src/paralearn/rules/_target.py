"""Difference target propagation."""

from dataclasses import dataclass, replace
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np

from ..protocol import (
    Array,
    Batches,
    Function,
    Real,
    Tree,
    Whole,
    floats,
    is_float,
    saveable,
    take,
)
from ._feedback import random_weights, weight_shapes
from ._layer import Layer
from ._rule import Rule

# The size of a nudge to the input. It makes no difference to a linear box.
_NUDGE = 0.1


@saveable("rule.target_propagation")
@dataclass(frozen=True, kw_only=True, repr=False)
class TargetPropagation(Rule):
    """Difference target propagation (Lee et al., 2015): the request is a + g(b) - g(I(p, a)).

    Each box learns a linear inverse g, which is its own transpose with other weights. Every step
    nudges some inputs at random, and fits g to recover each nudge from the change in the output.

    A line search sets that step, so it does not depend on `step` or `optimizer`. For a dense layer,
    g tends to the pseudo-inverse of W, with a ridge of `damping`².

    Args:
        inverse_rate: How far each step takes g toward the best fit along its gradient, below 2.
        damping: Noise added to those changes, relative to the nudge. It keeps g from amplifying
            by more than 1 / (2 × damping) where the box is nearly singular.
        probes: How many nudges each step tries, at rows drawn from the batch by their weights.

    Examples:
        >>> import paralearn as plr
        >>> f = plr.rules.TargetPropagation(0.1)(plr.para.dense(3, 2))
        >>> f.init()["dense"]["rule"]["inverse"]["W"].shape
        (3, 2)
    """

    inverse_rate: Annotated[float, Real(below=2, what="inverse_rate")] = 0.1
    damping: Annotated[float, Real(what="damping")] = 0.3
    probes: Annotated[int, Whole(1, what="probes")] = 16
    uses_weights = True

    def init(self, function: Function, seed: int) -> Tree:
        return {"inverse": random_weights(function, seed), "key": np.array([seed, 0], np.uint32)}

    def template(self, function: Function) -> Tree:
        return {"inverse": weight_shapes(function), "key": np.zeros(2, np.uint32)}

    def request(self, layer: Layer) -> Batches:
        # g is linear and the slope is I(p, a) - b, so g(b) - g(I(p, a)) is -g(slope).
        return layer.transpose(layer.state["inverse"])

    def update(self, layer: Layer) -> Tree:
        inverse, key = layer.state["inverse"], layer.state["key"]
        if floats(layer.inputs):
            inverse = self._fit(layer, inverse, key)
        return {"inverse": inverse, "key": key + np.array([0, 1], np.uint32)}

    def _fit(self, layer: Layer, inverse: Tree, key: Array) -> Tree:
        batch = layer.batch
        ends = jnp.cumsum(np.ones(batch.rows) if batch.weights is None else batch.weights)
        # Evenly along the rows' weights, and never on the line between two, so that whole weights
        # choose as repeated rows do.
        marks = (np.arange(self.probes)[:, None] + 0.382) / self.probes * ends[-1]
        rows = (ends[None] <= marks).sum(axis=1)
        inputs, numbers = take(jax.tree.map(jnp.asarray, (layer.inputs, batch.numbers)), rows)
        batch = batch._replace(rows=self.probes, weights=None, numbers=numbers)
        layer = replace(layer, inputs=inputs, batch=batch)
        outputs = layer.implement(layer.weights, inputs)
        nudges, noise = _random_signs(key, (inputs, outputs))
        moved = jax.tree.map(lambda a, d: a if d is None else a + _NUDGE * d, inputs, nudges)

        def difference(old: Array, new: Array, blur: Array) -> Array:
            if blur is None:
                return np.zeros(old.shape, jax.dtypes.float0)
            return (new - old) / _NUDGE + self.damping * blur

        changes = jax.tree.map(difference, outputs, layer.implement(layer.weights, moved), noise)

        def misses(weights: Tree) -> list[Array]:
            pairs = floats(layer.transpose(weights, changes)), floats(nudges)
            return [found - nudge for found, nudge in zip(*pairs, strict=True)]

        # A line search sets the step, so that no rate depends on the box's size or scale.
        missed, along = jax.linearize(misses, inverse)
        (gradient,) = jax.linear_transpose(along, inverse)(missed)
        tiny = jnp.finfo(layer.batch.dtype).tiny
        steepness = _square(gradient)
        best = steepness / (_square(along(gradient)) + tiny)
        # A box that is not linear can look flat, and so invite a leap.
        longest = jnp.sqrt(1 + _square(inverse)) / jnp.sqrt(steepness + tiny)
        step = jnp.where(ends[-1] > 0, self.inverse_rate * jnp.minimum(best, longest), 0)
        return jax.tree.map(lambda w, g: w - step * g, inverse, gradient)


def _square(tree: Tree) -> Array:
    return jnp.asarray(sum(jnp.vdot(x, x) for x in jax.tree.leaves(tree)))


def _random_signs(key: Array, tree: Tree) -> Tree:
    """±1 for each float of `tree`, and None for its other arrays. Each costs one random bit."""
    leaves, structure = jax.tree.flatten(tree)
    count = sum(x.size for x in floats(leaves))
    source = jax.random.wrap_key_data(jnp.asarray(key, np.uint32), impl="threefry2x32")
    words = jax.random.bits(source, (-(-count // 32), 1), np.uint32)
    bits = ((words >> np.arange(32, dtype=np.uint32)[None]) & 1).ravel()
    signs: list[Array | None] = []
    for x in leaves:
        if is_float(x):
            signs.append(2 * bits[: x.size].reshape(x.shape).astype(x.dtype) - 1)
            bits = bits[x.size :]
        else:
            signs.append(None)
    return jax.tree.unflatten(structure, signs)
