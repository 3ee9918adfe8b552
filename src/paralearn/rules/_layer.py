"""What a rule sees of one box during one step."""

from dataclasses import dataclass
from typing import Any

import jax

from ..protocol import Batch, Batches, Dense, Function, Tree, as_dtype, filled, pull_back, weighted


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
        whole, told = filled(self.weights, weights), self.batch.told(self.function)
        outputs = self.function.implement(whole, tuple(inputs), told)
        return tuple(as_dtype(tuple(outputs), self.batch.dtype))

    def transpose(self, weights: Tree, slopes: Batches | None = None) -> Batches:
        """The slopes carried back to the inputs, as if the box had these weights.

        For a dense box this is `slopes @ weights["W"].T`.
        """
        _, pullback = jax.vjp(lambda inputs: self.implement(weights, inputs), self.inputs)
        slopes = self.slopes if slopes is None else tuple(slopes)
        both = pull_back(self.function, lambda s: (None, *pullback(s)), slopes, self.batch.weights)
        return tuple(both[1])

    def gradient(self, slopes: Batches | None = None) -> Tree:
        """The slopes carried to the weights, and averaged over rows by their weights.

        For a dense box's W this is `inputs.T @ slopes / rows`.
        """
        slopes = weighted(self.slopes if slopes is None else tuple(slopes), self.batch.weights)
        numbers = self.function.trainable(self.weights)
        _, pullback = jax.vjp(lambda weights: self.implement(weights, self.inputs), numbers)
        (total,) = pullback(slopes)
        if type(self.function) is Dense and self.batch.rows > 1:
            # The same product, laid out as the engine lays out Backprop's. XLA drops the other.
            total["W"] = jax.lax.optimization_barrier(self.inputs[0].T) @ slopes[0]
        return jax.tree.map(lambda g: g / self.batch.rows, total)
