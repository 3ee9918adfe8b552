"""The learner (P, I, U_I, r_I) of one parametrised function (Theorem 3.2)."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import jax
import jax.numpy as jnp

from . import arrays
from .arrays import Array, Tree
from .boxes import Batch, Function, Part
from .errors import Error
from .messages import Feedback, Message, Request, Slope
from .optimizers import Optimizer, StepSize, as_step
from .registry import saveable
from .sweep import like
from .values import Batches


def trained(weights: Tree) -> Tree:
    """The weights, with None for each leaf that is not a float."""
    return jax.tree.map(lambda leaf: leaf if arrays.is_float(leaf) else None, weights)


@saveable("learn.gradient")
@dataclass(frozen=True)
class Gradient(Part):
    """Gradient descent on `function`, and backpropagation through it.

    Its state is `{"weights": the function's parameter, "optimizer": the optimiser's state}`, and
    its change is the mean of the rows' gradients. Other rules subclass it.
    """

    function: Function
    step: StepSize | None
    optimizer: Optimizer
    reads: Error
    #: The error of its requests, where that is given and not inferred.
    writes: Error | None = None
    traceable = True

    def __post_init__(self) -> None:
        kinds = (self.function, Function), (self.optimizer, Optimizer), (self.reads, Error)
        for value, kind in (*kinds, (self.writes or self.reads, Error)):
            if not isinstance(value, kind):
                raise TypeError(f"a gradient learner needs a {kind.__name__}; got {value!r}")
        for attribute in ("dom", "cod", "name", "stateless", "accepts_missing"):
            object.__setattr__(self, attribute, getattr(self.function, attribute))
        object.__setattr__(self, "error", self.reads)
        object.__setattr__(self, "step", as_step(self.step, self.optimizer))

    def init(self, seed: int) -> Tree:
        return None if self.stateless else self.start(self.function.init(seed))

    def start(self, weights: Tree) -> Tree:
        """The state with these weights and a fresh optimiser."""
        return {"weights": weights, "optimizer": self.optimizer.init(trained(weights), self.step)}

    def template(self) -> Tree:
        return jax.eval_shape(self.start, self.function.template())

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        return self.function.implement(self.weights(state), inputs, batch)

    def forward(self, state: Tree, inputs: Batches, batch: Batch) -> tuple[Batches, Any]:
        weights = self.weights(state)

        def function(numbers: Tree, xs: Batches) -> Batches:
            whole = jax.tree.map(lambda w, x: w if x is None else x, weights, numbers)
            return arrays.cast(tuple(self.function.implement(whole, xs, batch)), batch.dtype)

        outputs, pullback = jax.vjp(function, trained(weights), inputs)
        return outputs, (pullback, inputs)

    def backward(
        self, state: Tree, residual: Any, feedback: Feedback
    ) -> tuple[Tree, Sequence[Message]]:
        pullback, inputs = residual
        total, slopes = pullback(arrays.cast(feedback.slopes, feedback.dtype))
        return jax.tree.map(lambda g: g / feedback.rows, total), self.messages(inputs, slopes)

    def messages(self, inputs: Batches, slopes: Batches) -> list[Message]:
        """The slopes as messages. A wire of integers has none, and requests no change."""
        error = self.writes or self.reads.on_input()
        return [
            Slope(slope, error, given=self.writes is not None) if arrays.floats(x) else Request(x)
            for x, slope in zip(inputs, slopes, strict=True)
        ]

    def apply(self, state: Tree, changes: Sequence[Tree]) -> Tree:
        weights = state["weights"]
        delta, optimizer = self.optimizer.update(
            self._gradient(weights, changes), state["optimizer"], trained(weights), self.step
        )
        return {**state, "weights": self.function.move(weights, delta), "optimizer": optimizer}

    def _gradient(self, weights: Tree, changes: Sequence[Tree]) -> Tree:
        if not changes:
            return jax.tree.map(jnp.zeros_like, trained(weights))
        total = jax.tree.map(lambda *uses: functools.reduce(operator.add, uses), *changes)
        return self.function.tangent(weights, total)

    # An optimiser that couples parts sees a tuple of their weights; the first part keeps its state.

    def start_team(self, members: Sequence[tuple[Part, Tree]]) -> Sequence[Tree]:
        weights = tuple(trained(state["weights"]) for _, state in members)
        states = [{**state, "optimizer": {}} for _, state in members]
        states[0]["optimizer"] = self.optimizer.init(weights, self.step)
        return states

    def apply_team(self, members: Sequence[tuple[Part, Tree, Sequence[Tree]]]) -> Sequence[Tree]:
        team = cast(Sequence[tuple[Gradient, Tree, Sequence[Tree]]], members)
        gradients = tuple(part._gradient(state["weights"], uses) for part, state, uses in team)
        weights = tuple(trained(state["weights"]) for _, state, _ in team)
        old = team[0][1]["optimizer"]
        deltas, optimizer = self.optimizer.update(gradients, old, weights, self.step)
        states = [
            {**state, "weights": part.function.move(state["weights"], delta)} if uses else state
            for (part, state, uses), delta in zip(team, deltas, strict=True)
        ]
        states[0] = {**states[0], "optimizer": optimizer}
        return [like(state, new) for (_, state, _), new in zip(team, states, strict=True)]

    def weights(self, state: Tree) -> Tree:
        return None if self.stateless else state["weights"]

    def flaw(self, state: Tree) -> str | None:
        return self.function.flaw(self.weights(state))

    def to_vector(self, state: Tree) -> Array:
        return self.function.to_vector(state["weights"])

    def from_vector(self, state: Tree, vector: Array) -> Tree:
        weights = self.function.from_vector(state["weights"], vector)
        return {**state, **arrays.to_host(self.start(weights))}
