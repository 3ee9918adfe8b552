"""The learner (P, I, U_I, r_I) of one parametrised function (Theorem 3.2)."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from .._base import arrays
from .._base.arrays import Array, Tree, as_dtype, is_float, is_traced, weighted
from .._base.registry import saveable
from .._base.settings import Instance
from .._base.states import conform_state, filled
from .._diagram.boxes import Batch, Function, Inside, Part
from .._diagram.error import Error
from .._diagram.messages import Feedback, Message, Request, Slope
from .._diagram.values import Batches
from ..optimizers import Optimizer, StepSize, as_step


def pull_back(
    function: Function, pullback: Callable[[Batches], Any], slopes: Batches, weights: Array | None
) -> tuple[Tree, Batches]:
    """The rows' gradients summed by weight, and each row's own slope on the inputs, unweighted."""
    total, back = pullback(weighted(slopes, weights))
    if weights is None:
        return total, back
    own = pullback(slopes)[1]
    if not function.uses_weights:
        return total, own
    # Where rows mix, a row's slope is its share of the weighted error's, for each unit of weight.
    counted = weights > 0
    back = weighted(back, counted / jnp.where(counted, weights, 1))
    return total, jax.tree.map(
        lambda a, b: a + b if is_float(a) else a, back, weighted(own, ~counted)
    )


@saveable("learn.gradient")
@dataclass(frozen=True)
class Gradient(Part):
    """Gradient descent on `function`, and backpropagation through it.

    Its state is `{"weights": the function's parameter, "optimizer": the optimiser's state}`, and
    its change is the mean of the rows' gradients. Other rules subclass it.
    """

    function: Annotated[Function, Instance(Function)]
    step: StepSize | None
    optimizer: Annotated[Optimizer, Instance(Optimizer, "an Optimizer")]
    reads: Annotated[Error, Instance(Error, "an Error")]
    #: The error of its requests, where that is given and not inferred.
    writes: Annotated[Error | None, Instance(Error, "an Error")] = None
    traceable = uses_weights = True

    def derive(self) -> dict[str, Any]:
        same = "dom", "cod", "name", "stateless", "accepts_missing", "uses_numbers", "buffer_keys"
        own: dict[str, Any] = {"error": self.reads, "step": as_step(self.step, self.optimizer)}
        own["can_stall"] = callable(self.step) and not self.function.stateless
        own |= {"trains": self.function, "infers_input_error": self.writes is None}
        if type(self) is Gradient:  # A subclass may learn in any way.
            own |= {"backpropagates": True, "learns_by": "backprop"}
        return own | {
            name: getattr(self.function, name) for name in (*same, "drawn_as", "is_penalty")
        }

    def init(self, seed: int) -> Tree:
        return None if self.stateless else self.start(self.function.init(seed))

    def start(self, weights: Tree) -> Tree:
        """The state with these weights and a fresh optimiser."""
        return {
            "weights": weights,
            "optimizer": self.optimizer.init(self.function.trainable(weights), self.step),
        }

    def template(self) -> Tree:
        return jax.eval_shape(self.start, self.function.template())

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        return self.function.implement(self.weights(state), inputs, batch.told(self.function))

    def forward(self, state: Tree, inputs: Batches, batch: Batch) -> tuple[Batches, Any]:
        weights, told = self.weights(state), batch.told(self.function)

        def function(numbers: Tree, xs: Batches) -> Batches:
            outputs = self.function.implement(filled(weights, numbers), xs, told)
            return as_dtype(tuple(outputs), batch.dtype)

        outputs, pullback = jax.vjp(function, self.function.trainable(weights), inputs)
        return outputs, (pullback, inputs)

    def backward(
        self, state: Tree, residual: Any, feedback: Feedback
    ) -> tuple[Tree, Sequence[Message]]:
        pullback, inputs = residual
        slopes = as_dtype(feedback.slopes, feedback.dtype)
        total, back = pull_back(self.function, pullback, slopes, feedback.weights)
        return jax.tree.map(lambda g: g / feedback.rows, total), self.messages(inputs, back)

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
            self.gradient(weights, changes),
            state["optimizer"],
            self.function.trainable(weights),
            self.step,
        )
        return {**state, "weights": self.function.move(weights, delta), "optimizer": optimizer}

    def gradient(self, weights: Tree, changes: Sequence[Tree]) -> Tree:
        """What the optimiser is given: the sum of the tied uses' changes, within P."""
        if not changes:
            return jax.tree.map(jnp.zeros_like, self.function.trainable(weights))
        total = jax.tree.map(lambda *uses: functools.reduce(operator.add, uses), *changes)
        return self.function.tangent(weights, total)

    # An optimiser that couples parts sees a tuple of their weights; the first part keeps its state.

    def start_coupled(self, members: Sequence[tuple[Part, Tree]]) -> Sequence[Tree]:
        weights = tuple(
            cast(Gradient, part).function.trainable(state["weights"]) for part, state in members
        )
        states = [{**state, "optimizer": {}} for _, state in members]
        states[0]["optimizer"] = self.optimizer.init(weights, self.step)
        return states

    def apply_coupled(self, members: Sequence[tuple[Part, Tree, Sequence[Tree]]]) -> Sequence[Tree]:
        coupled = cast(Sequence[tuple[Gradient, Tree, Sequence[Tree]]], members)
        gradients = tuple(part.gradient(state["weights"], uses) for part, state, uses in coupled)
        weights = tuple(part.function.trainable(state["weights"]) for part, state, _ in coupled)
        old = coupled[0][1]["optimizer"]
        deltas, optimizer = self.optimizer.update(gradients, old, weights, self.step)
        states = [
            {**state, "weights": part.function.move(state["weights"], delta)} if uses else state
            for (part, state, uses), delta in zip(coupled, deltas, strict=True)
        ]
        states[0] = {**states[0], "optimizer": optimizer}
        return [
            conform_state(state, new) for (_, state, _), new in zip(coupled, states, strict=True)
        ]

    def weights(self, state: Tree) -> Tree:
        return None if self.stateless else state["weights"]

    def stalled(self, state: Tree) -> str | None:
        taken = state["optimizer"].get("count") if isinstance(state["optimizer"], dict) else None
        if not callable(self.step) or not taken:
            return None
        if any(self.step(np.asarray(taken * later, np.float32)) > 1e-20 for later in (1, 1.1, 2)):
            return None
        return f"has a step size of 0, because its schedule has ended after {int(taken):,} steps"

    def trainable(self, state: Tree) -> Tree:
        nothing = jax.tree.map(lambda _: None, state)
        return nothing and {**nothing, "weights": self.function.trainable(state["weights"])}

    def next_buffers(self, state: Tree, inputs: Batches, batch: Batch) -> Tree:
        return self.function.next_buffers(state["weights"], inputs, batch.told(self.function))

    def with_buffers(self, state: Tree, proposals: Sequence[Tree]) -> Tree:
        return {**state, "weights": self.function.with_buffers(state["weights"], proposals)}

    def diagram_inside(self) -> Inside | None:
        return self.function.diagram_inside()

    def connections(self) -> Sequence[int]:
        return self.function.connections()

    def row_cost(self) -> int:
        return self.function.row_cost()

    def flaw(self, state: Tree) -> str | None:
        own = state["optimizer"] if state and isinstance(state["optimizer"], dict) else {}
        if not is_traced(own) and (flaw := self.optimizer.flaw(own)):
            return flaw
        return self.function.flaw(self.weights(state))

    def to_vector(self, state: Tree) -> Array:
        return self.function.to_vector(state["weights"])

    def from_vector(self, state: Tree, vector: Array) -> Tree:
        weights = self.function.from_vector(state["weights"], vector)
        return {**state, **arrays.to_host(self.start(weights))}
