"""A function on every step of a sequence at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np

from ..protocol import (
    Array,
    Batch,
    Batches,
    Function,
    Instance,
    Padded,
    Seq,
    Space,
    Tree,
    is_float,
    masked,
    saveable,
    weighted,
)


@saveable("para.on_steps")
@dataclass(frozen=True)
class OnSteps(Function):
    """`function`, with its own parameter, taking each step as a row. Padding has no weight."""

    function: Annotated[Function, Instance(Function)]

    def derive(self) -> dict[str, Any]:
        function = self.function
        if not len(function.dom):
            raise ValueError(f"{function.name!r} has no input to set the length of a sequence")
        same = "name", "stateless", "buffer_keys", "uses_weights", "drawn_as", "deep"
        ends = {end: Space.of([Seq(w) for w in getattr(function, end)]) for end in ("dom", "cod")}
        return ends | {key: getattr(function, key) for key in same}

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        first, mask = inputs[0], inputs[0].mask
        outputs = self.function.implement(state, *self._as_rows(inputs, batch))
        found = [masked(y.reshape(*mask.shape, *y.shape[1:]), mask) for y in outputs]
        for other in inputs[1:]:
            same = first.same_lengths(other, "its inputs have {} and {} steps in one row")
            found = [masked(y, same, np.nan) if is_float(y) else y for y in found]
        return tuple(Padded(y, first.lengths) for y in found)

    def forward(self, state: Tree, inputs: Batches, batch: Batch) -> tuple[Batches, Tree]:
        buffers = self.function.forward(state, *self._as_rows(inputs, batch))[1]
        return self.implement(state, inputs, batch), buffers

    def _as_rows(self, inputs: Batches, batch: Batch) -> tuple[Batches, Batch]:
        mask = inputs[0].mask
        weights = weighted(jnp.asarray(mask, batch.dtype), batch.weights).ravel()
        steps = Batch(mask.size, batch.dtype, batch.training, weights=weights)
        return tuple(x.resized(mask.shape[1]).as_rows() for x in inputs), steps.told(self.function)

    def init(self, seed: int) -> Tree:
        return self.function.init(seed)

    def template(self) -> Tree:
        return self.function.template()

    def flaw(self, state: Tree) -> str | None:
        return self.function.flaw(state)

    def row_cost(self) -> int:
        return self.function.row_cost()

    def to_vector(self, state: Tree) -> Array:
        return self.function.to_vector(state)

    def from_vector(self, state: Tree, vector: Array) -> Tree:
        return self.function.from_vector(state, vector)


def on_steps(make: Callable[[Any], Function], space: Space) -> Function:
    """The box that `make` gives for `space`; on sequences, its box for one step, on every step."""
    items = [w.item for w in space if isinstance(w, Seq)] if isinstance(space, Space) else []
    if items and len(items) < len(space):
        raise TypeError(f"either all the wires of {space} must be sequences, or none")
    return OnSteps(make(Space.of(items))) if items else make(space)
