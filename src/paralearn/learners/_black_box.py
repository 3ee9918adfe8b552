"""Any function as a learner, with no derivatives (Section 7.1)."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import jax
import numpy as np

from ..optimizers import Optax, Optimizer, StepSize, as_optimizer, as_step
from ..protocol import (
    Array,
    Batch,
    Batches,
    Error,
    ErrorLike,
    Feedback,
    Learner,
    Message,
    Positive,
    Space,
    Tree,
    Whole,
    as_error,
    as_space,
    fixed_array,
    precision,
    saveable,
    weighted,
    whole_number,
)
from ._sampling import directions, sampled_messages, scores
from ._support import Unchanging, call_on_rows, read_array, read_fields, sealed

# Each step of evolution costs many calls, so it is far longer than backpropagation's usual one.
USUAL_STEP = 0.03

State = dict[str, Any]


@saveable("learners.black_box")
@dataclass(frozen=True, eq=False)
class BlackBox(Unchanging):
    """Its state is the source of its samples: a `seed`, and a count of `steps`."""

    function: Callable[..., Any]
    dom: Space
    cod: Space
    pairs: Annotated[int, Whole(1, what="a black box's pairs")]
    sigma: Annotated[float, Positive(what="a black box's sigma")]
    error: Error | None = None
    accepts_missing: bool = False
    name: str = "black_box"
    learns_by = "sampled requests"
    improves = False
    uses_weights = True

    def derive(self) -> dict[str, Any]:
        if not callable(self.function):
            raise TypeError(f"a black box needs a function on rows; got {self.function!r}")
        if not len(as_space(self.dom, "dom")):
            raise ValueError("a black box needs an input wire, from which it reads the rows")
        return {}

    def init(self, seed: int) -> State:
        return {"seed": seed, "steps": 0}

    def _on_rows(self, state: State) -> Callable[[Any], Any]:
        return self.function

    def forward(self, state: State, inputs: Batches, batch: Batch) -> tuple[Batches, Batches]:
        return call_on_rows(self._on_rows(state), inputs, self.cod, batch.rows, batch.dtype), inputs

    def backward(
        self, state: State, residual: Batches, feedback: Feedback
    ) -> tuple[State, Sequence[Message] | None]:
        def nearby(inputs: Batches, rows: int) -> Batches:
            try:
                return self.forward(state, inputs, Batch(rows, feedback.dtype))[0]
            except Exception as error:
                error.add_note(f"This was on inputs nudged by noise of size sigma={self.sigma}.")
                raise

        messages = None
        if feedback.wants_request:
            rng = np.random.default_rng([state["seed"], state["steps"], 0])
            messages = sampled_messages(
                nearby, self.dom, residual, feedback, rng, self.pairs, self.sigma
            )
        return {**state, "steps": state["steps"] + 1}, messages

    def restore(self, data: Any) -> State:
        seed, steps = read_fields(data, "seed", "steps")
        return {"seed": whole_number(seed, "the seed"), "steps": whole_number(steps, "the steps")}


@saveable("learners.evolving")
@dataclass(frozen=True, eq=False, kw_only=True)
class Evolving(BlackBox):
    """A black box with `weights`, learned by evolution strategies (Salimans et al., 2017)."""

    start: np.ndarray
    params_sigma: Annotated[float, Positive(what="a black box's params_sigma")]
    step: StepSize | None
    optimizer: Optimizer
    learns_by = "evolution strategies"
    improves = True
    uses_weights = True

    def derive(self) -> dict[str, Any]:
        if not self.start.size:
            raise ValueError("a black box's params are empty; leave them out")
        return super().derive()

    def init(self, seed: int) -> State:
        return self.from_vector(super().init(seed), self.start.astype(precision()))

    def to_vector(self, state: State) -> Array:
        return state["weights"].ravel()

    def from_vector(self, state: State, vector: Array) -> State:
        weights = sealed(vector.reshape(self.start.shape))
        optimizer = self.optimizer.init(weights, self.step)
        return {**state, "weights": weights, "optimizer": jax.tree.map(sealed, optimizer)}

    def _on_rows(self, state: State) -> Callable[[Any], Any]:
        return functools.partial(self.function, state["weights"].copy())

    def backward(
        self, state: State, residual: Batches, feedback: Feedback
    ) -> tuple[State, Sequence[Message] | None]:
        new, messages = super().backward(state, residual, feedback)
        if not feedback.wants_update:
            return new, messages
        weights, batch = state["weights"], Batch(feedback.rows, feedback.dtype)

        def error_at(nudge: np.ndarray) -> float:
            trial = weights + nudge.reshape(weights.shape).astype(weights.dtype)
            errors = scores(self.forward({"weights": trial}, residual, batch)[0], feedback)
            return weighted(errors[0], feedback.weights).mean()

        rng = np.random.default_rng([state["seed"], state["steps"], 1])
        vectors, readout = directions(rng, self.pairs, weights.size)
        rises = np.array([error_at(v) - error_at(-v) for v in self.params_sigma * vectors])
        gradient = (rises @ readout / (2 * self.params_sigma)).astype(weights.dtype)
        moved = self._descend(weights, state["optimizer"], gradient.reshape(weights.shape))
        new["weights"], new["optimizer"] = jax.tree.map(sealed, moved)
        return new, messages

    @functools.cached_property
    def _descend(self) -> Callable[..., Any]:
        def descend(weights: Array, optimizer: Tree, gradient: Array) -> tuple[Array, Tree]:
            delta, optimizer = self.optimizer.update(gradient, optimizer, weights, self.step)
            return weights + delta, optimizer

        return jax.jit(descend)

    def export(self, state: State) -> Any:
        return {**state, "optimizer": jax.tree.leaves(state["optimizer"])}

    def restore(self, data: Any) -> State:
        seed, steps, weights, saved = read_fields(data, "seed", "steps", "weights", "optimizer")
        wide = getattr(weights, "dtype", None) == np.float64
        weights = read_array(weights, "params", self.start.shape, "f8" if wide else "f4")
        state = self.from_vector(super().restore({"seed": seed, "steps": steps}), weights)
        fresh, structure = jax.tree.flatten(state["optimizer"])
        if not isinstance(saved, list) or len(saved) != len(fresh):
            raise ValueError("it holds the state of another optimiser")
        leaves = [
            read_array(leaf, "the optimiser's state", like.shape, like.dtype)
            for leaf, like in zip(saved, fresh, strict=True)
        ]
        return {**state, "optimizer": jax.tree.unflatten(structure, leaves)}


def black_box(
    fn: Callable[..., Any],
    dom: Space,
    cod: Space,
    *,
    pairs: int = 8,
    sigma: float = 0.3,
    params: Any = None,
    params_sigma: float = 0.1,
    step: StepSize | None = None,
    optimizer: Any = "adam",
    error: ErrorLike | None = None,
    accepts_missing: bool = False,
    name: str = "black_box",
) -> Learner:
    """Any function on rows as a learner, whose requests are estimated from samples.

    A step evaluates each row once, `2 * pairs` more times if a part in front needs a request, and
    `2 * pairs` more again if there are `params` to learn.

    Args:
        fn: Maps an array of rows to an array of rows, with a tuple of arrays for several wires.
            With `params` it is called as `fn(params, rows)`.
        pairs: The budget: how many pairs of opposite nudges each estimate uses.
        sigma: The standard deviation of a nudge to an input.
        params: An array from which its own parameters start. They learn by evolution strategies.
        params_sigma: The standard deviation of a nudge to a parameter.
        step, optimizer: As for `Backprop`, but the usual step is 0.03.
        error: The error that reads requests; by default they are simply better outputs.
        accepts_missing: `fn` reads NaN as a missing value.
    """
    reads = None if error is None else as_error(error)
    common = fn, dom, cod, pairs, sigma, reads, accepts_missing, name
    if params is None:
        if step is not None or optimizer != "adam":
            raise ValueError("a black box has a step and an optimizer only if it has params")
        return Learner.of(BlackBox(*common))
    optimizer = as_optimizer(optimizer)
    if step is None and not isinstance(optimizer, Optax):
        step = USUAL_STEP
    start = fixed_array(params, "a black box's params")
    step = as_step(step, optimizer)
    return Learner.of(
        Evolving(*common, start=start, params_sigma=params_sigma, step=step, optimizer=optimizer)
    )
