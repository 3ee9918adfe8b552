"""The learner (P, I, U_I, r_I) of one parametrised function (Theorem 3.2)."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, cast

import jax
import jax.numpy as jnp

from .._base import arrays
from .._base.arrays import Array, Tree, as_dtype, is_float, is_traced, weighted
from .._base.registry import saveable
from .._base.settings import Instance, OneOf
from .._base.states import conform_state, filled
from .._diagram.boxes import Batch, Function, Inside, Part
from .._diagram.error import Error
from .._diagram.messages import Feedback, Message, Request, Slope, as_request
from .._diagram.values import Batches
from ..optimizers import Optimizer, StepSize, as_step


def pull_back(
    function: Function, pullback: Callable[[Batches], Any], slopes: Batches, weights: Array | None
) -> tuple[Tree, Batches]:
    """The rows' gradients summed by weight, and each row's own slope on the inputs, unweighted.

    Args:
        function: The box that was run.
        pullback: From `jax.vjp` of it, in its weights and its inputs.
        slopes: Those on its outputs.
        weights: The rows' weights, or None.

    Returns:
        The gradient of the box's weights, and the slopes on its inputs.

    Examples:
        >>> import jax, numpy as np
        >>> from paralearn import para
        >>> from paralearn.protocol import pull_back
        >>> x = np.ones((2, 1))
        >>> _, pullback = jax.vjp(lambda w, xs: (w * xs[0],), 2.0, (x,))
        >>> box = para.scale().parts["scale"]
        >>> total, (back,) = pull_back(box, pullback, (x,), np.array([3.0, 1.0]))
        >>> float(total), back.tolist()
        (4.0, [[2.0], [2.0]])
    """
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

    Args:
        function: The box that it trains.
        step, optimizer: The step size or schedule, and an `optimizers.Optimizer`.
        reads: The error in which it reads requests.
        writes: The error in which it writes them. None is whatever the part in front reads.
        reading: Whether `reads` was "given", is to be "inferred" from the parts in front, or counts
            only at an "output".

    Raises:
        ValueError: A function with a parameter is left to infer its error.

    Examples:
        >>> import paralearn as plr
        >>> part = plr.Backprop(0.1)(plr.para.dense(2, 1)).parts["dense"]
        >>> isinstance(part, plr.protocol.Gradient), list(part.init(0))
        (True, ['weights', 'optimizer'])
    """

    function: Annotated[Function, Instance(Function)]
    step: StepSize | None
    optimizer: Annotated[Optimizer, Instance(Optimizer, "an Optimizer")]
    reads: Annotated[Error, Instance(Error, "an Error")]
    #: The error of its requests, where that is given and not inferred.
    writes: Annotated[Error | None, Instance(Error, "an Error")] = None
    #: Whether `reads` was "given", is "inferred" from the parts in front, or is all that this
    #: identity is there for, so that it stays only at an "output".
    reading: Annotated[str, OneOf(("given", "inferred", "output"))] = field(
        default="given", kw_only=True
    )
    traceable = uses_weights = True

    def derive(self) -> dict[str, Any]:
        same = "dom", "cod", "name", "stateless", "accepts_missing", "uses_numbers", "buffer_keys"
        own: dict[str, Any] = {"error": self.reads, "step": as_step(self.step, self.optimizer)}
        if self.reading != "given" and not self.function.stateless:
            raise ValueError(f"{self.function.name!r} has a parameter, so it needs an error")
        own["can_stall"] = not (isinstance(own["step"], float) or self.function.stateless)
        own |= {"trains": self.function, "infers_input_error": self.writes is None}
        if type(self) is Gradient:  # A subclass may learn in any way.
            ascends = self.optimizer.ascends and not self.function.stateless
            own |= {"backpropagates": not ascends, "learns_by": "ascent" if ascends else "backprop"}
        shown = "drawn_as", "is_penalty"
        return own | {name: getattr(self.function, name) for name in (*same, *shown)}

    def init(self, seed: int) -> Tree:
        return None if self.stateless else self.start(self.function.init(seed))

    def start(self, weights: Tree) -> Tree:
        """The state with these weights and a fresh optimiser."""
        numbers = self.function.trainable(weights)
        try:
            state = {"weights": weights, "optimizer": self.optimizer.init(numbers, self.step)}
        except Exception:
            if not self.optimizer.couples:
                raise
            # It may suit only the parts together, which `start_coupled` gives it.
            return {"weights": weights, "optimizer": {}}
        shift = self.optimizer.shift(state["optimizer"], numbers)
        return state if shift is None else {**state, "shift": shift}

    def template(self) -> Tree:
        return jax.eval_shape(self.start, self.function.template())

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        return self.function.implement(
            self.weights_used(state, batch), inputs, batch.told(self.function)
        )

    def weights_used(self, state: Tree, batch: Batch) -> Tree:
        """The weights for this pass. Some optimisers predict with others than they train with."""
        if self.stateless or batch.training or "shift" not in state:
            return self.weights(state)
        return self.function.move(state["weights"], state["shift"])

    def forward(self, state: Tree, inputs: Batches, batch: Batch) -> tuple[Batches, Any]:
        weights, told = self.weights_used(state, batch), batch.told(self.function)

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
        messages = self.messages(inputs, back)
        if self.drawn_as == "copy" and feedback.wants_request:
            for i, (x, wire) in enumerate(zip(inputs, self.dom, strict=True)):
                if not arrays.floats(x):
                    received = feedback.messages[i :: len(inputs)]
                    asked = [as_request(message, x, wire, None) for message in received]
                    messages[i] = Request(wire.merged(x, asked))
        return jax.tree.map(lambda g: g / feedback.rows, total), messages

    def messages(self, inputs: Batches, slopes: Batches) -> list[Message]:
        """The slopes as messages. A wire of integers has none, and requests no change."""
        bare = self.reading == "output" and not self.reads.no_inverse  # It passes a label back.
        error = self.writes or (self.reads if bare else self.reads.on_input())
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
        state = {**state, "weights": self.function.move(weights, delta), "optimizer": optimizer}
        if "shift" in state:
            numbers = self.function.trainable(state["weights"])
            state["shift"] = self.optimizer.shift(optimizer, numbers)
        return state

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
        shifts = self.optimizer.shift(states[0]["optimizer"], weights) or ()
        for state, shift in zip(states, shifts, strict=False):
            state["shift"] = shift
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
        if "shift" in states[0]:
            shifts = self.optimizer.shift(optimizer, jax.tree.map(operator.add, weights, deltas))
            moved = zip(states, shifts, coupled, strict=True)
            states = [{**s, "shift": shift} if uses else s for s, shift, (*_, uses) in moved]
        return [
            conform_state(state, new) for (_, state, _), new in zip(coupled, states, strict=True)
        ]

    def weights(self, state: Tree) -> Tree:
        """The function's parameter, within this part's state."""
        return None if self.stateless else state["weights"]

    def stalled(self, state: Tree) -> str | None:
        numbers = self.function.trainable(state["weights"])
        if (taken := self.optimizer.ended(state["optimizer"], numbers, self.step)) is None:
            return None
        return f"has a step size of 0, because its schedule has ended after {taken:,} steps"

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
