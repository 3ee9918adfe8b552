"""Richer forms of a number, with which a network can learn sharp changes as trees do.

Both follow Gorishniy, Rubachev and Babenko, "On Embeddings for Numerical Features in Tabular Deep
Learning" (2022).
"""

import itertools
from dataclasses import dataclass
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np

from ..protocol import (
    Batch,
    Batches,
    Feedback,
    Function,
    Learner,
    Message,
    Para,
    Positive,
    R,
    Slope,
    Tree,
    Whole,
    fixed_array,
    saveable,
    shapes,
    whole_number,
)
from ._wires import Encoder, Fixed


@saveable("tables.ramps")
@dataclass(frozen=True, eq=False)
class Ramps(Encoder):
    size: Annotated[int, Whole(1)]
    #: A row for each ramp: its column, and the values at which it starts and ends.
    knots: Annotated[np.ndarray, Fixed(2)]
    name = "ramps"
    accepts_missing = False

    def derive(self) -> dict[str, Any]:
        columns, low, high = self.knots.T
        if not np.isin(columns, range(self.size)).all() or (low >= high).any():
            raise ValueError(f"each ramp must rise, along one of {self.size} columns")
        return {"dom": R(self.size), "cod": R(self.size + len(self.knots))}

    def _along(self, x: np.ndarray) -> np.ndarray:
        columns, low, high = self.knots.T
        along = np.take(x, columns.astype(np.intp), axis=1)
        along -= ((low + high) / 2).astype(x.dtype)
        along *= (1 / (high - low)).astype(x.dtype)
        return along

    def encode(self, values: np.ndarray, batch: Batch) -> np.ndarray:
        return np.concatenate([values, self._along(values).clip(-0.5, 0.5)], axis=1)

    def backward(
        self, state: None, residual: Batches, feedback: Feedback
    ) -> tuple[None, list[Message]]:
        (columns, low, high), (slope,) = self.knots.T, feedback.slopes
        through = slope[:, self.size :] * (abs(self._along(residual[0])) < 0.5) / (high - low)
        total = np.array(slope[:, : self.size])
        np.add.at(total.T, columns.astype(np.intp), through.T)
        return None, [Slope(total)]


def ramps(x: Any, count: int = 12, *, first: int | None = None) -> Learner:
    """Pass a vector on, followed by each of its numbers as ramps between quantiles.

    A ramp rises in a line from -½ at one quantile to ½ at the next, and is level elsewhere. A
    column with only two values gets none.

    Args:
        x: The training rows, of shape (rows, n).
        count: The most ramps for each column.
        first: Give ramps only to this many of the first columns.

    Returns:
        A learner from `R(n)` to `R(n + ramps)`. It learns nothing, and passes exact slopes back.

    Raises:
        ValueError: `x` is not a matrix.

    Examples:
        >>> import paralearn as plr
        >>> plr.tables.ramps([[0], [2], [10]], 2).implement({}, [1])
        array([ 1. ,  0. , -0.5], dtype=float32)
    """
    x, levels = fixed_array(x, "x"), np.linspace(0, 1, whole_number(count, "count", 1) + 1)
    if x.ndim != 2 or not x.size:
        raise ValueError(f"x must have shape (rows, n); got {x.shape}")
    knots = []
    for place, column in enumerate(x[:, :first].T):
        if len(np.unique(column)) > 2:
            edges = np.unique(np.quantile(column, levels, method="nearest").astype(np.float32))
            knots += [(place, *pair) for pair in itertools.pairwise(edges)]
    return Learner.of(Ramps(x.shape[1], np.reshape(knots, (-1, 3))))


@saveable("tables.periodic")
@dataclass(frozen=True)
class Periodic(Function):
    """The box of `periodic`, whose `count` first inputs get `waves` sines each.

    Examples:
        >>> import paralearn as plr
        >>> plr.Para.of(plr.tables.Periodic(size=3, count=1, waves=2)).cod
        R(5)
    """

    size: Annotated[int, Whole(1)]
    count: Annotated[int, Whole(1)]
    waves: Annotated[int, Whole(1)]
    spread: Annotated[float, Positive()] = 2.0
    name: str = "periodic"

    def derive(self) -> dict[str, Any]:
        if self.count > self.size:
            raise ValueError(f"R({self.size}) does not have {self.count} first numbers")
        return {"dom": R(self.size), "cod": R(self.size + self.waves * self.count)}

    def init(self, seed: int) -> Tree:
        rng, shape = np.random.default_rng(seed), (self.waves, self.count)
        return {
            "scale": np.ones(self.size, np.float32),
            "frequency": rng.normal(0, self.spread, shape).astype(np.float32),
            "phase": rng.uniform(-np.pi, np.pi, shape).astype(np.float32),
        }

    def template(self) -> Tree:
        shape = self.waves, self.count
        return shapes(scale=(self.size,), frequency=shape, phase=shape)

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        (x,) = inputs
        waves = jnp.sin(state["frequency"] * x[:, None, : self.count] + state["phase"])
        return (jnp.concatenate([x * state["scale"], waves.reshape(len(x), -1)], axis=1),)


def periodic(
    n: int, waves: int = 8, *, first: int | None = None, spread: float = 2.0, name: str = "periodic"
) -> Para:
    """Each input times a learned scale, followed by learned sines sin(f·x + φ) of each.

    Args:
        n: The number of inputs, which should be standardised.
        waves: The sines for each input.
        first: Give sines only to this many of the first inputs.
        spread: The standard deviation of the first frequencies.
        name: The part's name.

    Returns:
        A Para from `R(n)` to `R(n + waves * first)`.

    Examples:
        >>> import paralearn as plr
        >>> plr.tables.periodic(10, 4, first=3).cod
        R(22)
    """
    return Para.of(Periodic(n, n if first is None else first, waves, spread, name))
