"""Batch normalisation: a function of whole batches, whose running statistics are buffers."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np

from ..protocol import (
    Array,
    Batch,
    Batches,
    Function,
    Para,
    R,
    Real,
    Seq,
    Tree,
    row_mean,
    saveable,
    shapes,
)
from ._layers import real_wire
from ._steps import on_steps


@saveable("para.batch_norm")
@dataclass(frozen=True)
class BatchNorm(Function):
    dom: R
    epsilon: Annotated[float, Real(1e-30, what="batch_norm's epsilon")] = 1e-5
    momentum: Annotated[float, Real(what="batch_norm's momentum")] = 0.1
    name: str = "batch_norm"
    buffer_keys = ("mean", "variance")
    uses_weights = True

    def derive(self) -> dict[str, Any]:
        if self.momentum > 1:
            raise ValueError(f"batch_norm's momentum must be at most 1; got {self.momentum}")
        return {"cod": real_wire(self.dom, "batch_norm")}

    def init(self, seed: int) -> Tree:
        starts = {"W": 1, "b": 0, "mean": 0, "variance": 1}
        return {key: np.full(self.dom.shape[-1], x, np.float32) for key, x in starts.items()}

    def template(self) -> Tree:
        return shapes(**dict.fromkeys(("W", "b", *self.buffer_keys), self.dom.shape[-1:]))

    def flaw(self, state: Tree) -> str | None:
        variance = state["variance"]
        known = isinstance(variance, np.ndarray)
        return "a negative variance" if known and (variance < 0).any() else None

    def forward(self, state: Tree, inputs: Batches, batch: Batch) -> tuple[Batches, Tree]:
        x = jnp.asarray(inputs[0]).reshape(batch.rows, -1, self.dom.shape[-1])
        mean, variance = state["mean"], state["variance"]
        kept = {"mean": mean, "variance": variance}
        if batch.training:
            mean, variance, kept = self._measure(x, batch.weights, kept)
        gain = jax.lax.rsqrt(variance + self.epsilon) * state["W"]
        return (((x - mean) * gain + state["b"]).reshape(inputs[0].shape),), kept

    def _measure(self, x: Array, weights: Array | None, kept: Tree) -> tuple[Array, Array, Tree]:
        """The batch's mean and variance, and the next running ones."""
        if len(x) == 1:
            raise ValueError(
                "batch normalisation cannot learn from a single row. Use a batch_size that leaves "
                "two or more rows in the last batch too, freeze this part, or use layer_norm"
            )

        def average(values: Array) -> Array:
            return values.mean((0, 1)) if weights is None else row_mean(values.mean(1), weights)

        mean = average(x)
        variance = average((x - mean) ** 2)
        rows: Array | int = len(x)
        if weights is not None:
            # `fit` rescales weights, so count the lightest row as one. A lone row, such as the last
            # one that is still running in a trace, has no statistics of its own.
            enough = jnp.count_nonzero(weights) > 1
            lightest = jnp.where(weights > 0, weights, np.inf).min()
            rows = jnp.where(enough, weights.sum() / lightest, np.inf)
            mean = jnp.where(enough, mean, kept["mean"])
            variance = jnp.where(enough, variance, kept["variance"])
        unbiased = variance / (1 - 1 / (rows * math.prod(self.dom.shape[:-1])))
        found = {"mean": mean, "variance": unbiased}
        moved = jax.tree.map(lambda old, new: old + self.momentum * (new - old), kept, found)
        return mean, variance, moved


def batch_norm(
    space: R | Seq, epsilon: float = 1e-5, momentum: float = 0.1, *, name: str = "batch_norm"
) -> Para:
    """Standardise each channel over a batch, then scale and shift it (Ioffe and Szegedy, 2015).

    While learning it uses the batch's mean and variance, and keeps running ones as PyTorch does.
    It uses those when predicting or frozen. Rows count by their weights, and padding does not.

    Args:
        space: One real wire, or a sequence of one. Its last axis holds the channels.
        epsilon: Added to the variance, to keep the divisor from 0.
        momentum: How far each step moves the running statistics towards the batch's.

    Returns:
        A Para `space → space`. It has "W" and "b", and the buffers "mean" and "variance".

    Raises:
        PartError: Later, if it is to learn from a batch of one row.

    Examples:
        >>> import paralearn as plr
        >>> f = plr.para.batch_norm(plr.R(1), momentum=0.5)
        >>> model = plr.Model(plr.Backprop()(f)).fit([2, 4], [0, 1])
        >>> model.params["batch_norm"]["weights"]["mean"].tolist()
        [1.5]
    """
    return Para.of(on_steps(lambda item: BatchNorm(item, epsilon, momentum, name), space))
