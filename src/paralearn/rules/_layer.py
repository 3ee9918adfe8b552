"""What a rule sees of one box during one step."""

from dataclasses import dataclass
from typing import Any

import jax

from .._category import arrays
from .._category.arrays import Tree
from .._category.boxes import Batch, Function
from .._category.layers import Dense
from .._category.values import Batches


@dataclass(frozen=True)
class Layer:
    """One box with trainable weights, on one batch.

    `inputs`, `outputs` and `slopes` are tuples with one array per wire, and rows along the first
    axis. `slopes` is what came back on the outputs, as each row's slope of the error. `state` is
    the rule's own state for this box.
    """

    function: Function
    weights: Tree
    state: Any
    inputs: Batches
    outputs: Batches
    slopes: Batches
    batch: Batch

    def implement(self, weights: Tree, inputs: Batches) -> Batches:
        """The box's outputs. Where `weights` has None, the box's own are used."""
        whole = jax.tree.map(lambda own, w: own if w is None else w, self.weights, weights)
        outputs = self.function.implement(whole, tuple(inputs), self.batch)
        return tuple(arrays.cast(tuple(outputs), self.batch.dtype))

    def transpose(self, weights: Tree, slopes: Batches | None = None) -> Batches:
        """The slopes carried back to the inputs, as if the box had these weights.

        For a dense box this is `slopes @ weights["W"].T`.
        """
        _, pullback = jax.vjp(lambda inputs: self.implement(weights, inputs), self.inputs)
        return tuple(pullback(self.slopes if slopes is None else tuple(slopes))[0])

    def gradient(self, slopes: Batches | None = None) -> Tree:
        """The slopes carried to the weights, and averaged over rows.

        For a dense box's W this is `inputs.T @ slopes / rows`.
        """
        slopes = self.slopes if slopes is None else tuple(slopes)
        numbers = jax.tree.map(lambda w: w if arrays.is_float(w) else None, self.weights)
        _, pullback = jax.vjp(lambda weights: self.implement(weights, self.inputs), numbers)
        (total,) = pullback(slopes)
        if type(self.function) is Dense and self.batch.rows > 1:
            # The same product, laid out as the engine lays out Backprop's. XLA drops the other.
            total["W"] = jax.lax.optimization_barrier(self.inputs[0].T) @ slopes[0]
        return jax.tree.map(lambda g: g / self.batch.rows, total)
