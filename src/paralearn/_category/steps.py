"""A function on every step of a sequence at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np

from .._base.arrays import Array, Tree, is_float, weighted
from .._base.registry import saveable
from .._base.settings import Instance
from .._diagram.boxes import Batch, Function
from .._diagram.sequences import Padded, Seq, as_rows, masked
from .._diagram.spaces import Space
from .._diagram.values import Batches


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
        return tuple(as_rows(x.resized(mask.shape[1])) for x in inputs), steps.told(self.function)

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
    """Let a layer take sequences too.

    Args:
        make: Gives the layer's box for a space.
        space: Its input. If that holds sequences, the box is made for one step and acts on each.

    Examples:
        >>> from paralearn import R, Seq
        >>> from paralearn.protocol import Activation, on_steps
        >>> on_steps(lambda space: Activation("relu", space), Seq(R(3))).cod
        Seq(R(3))
    """
    items = [w.item for w in space if isinstance(w, Seq)] if isinstance(space, Space) else []
    if items and len(items) < len(space):
        raise TypeError(f"either all the wires of {space} must be sequences, or none")
    return OnSteps(make(Space.of(items))) if items else make(space)
