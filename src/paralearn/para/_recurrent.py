"""The delayed trace (Section 7.5): feed the state to the next time step.

T steps are T tied copies of the body, so L gives backpropagation through time.
"""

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
    Padded,
    Para,
    R,
    Seq,
    Space,
    Tree,
    Whole,
    is_float,
    masked,
    resized,
    row_mean,
    same_lengths,
    saveable,
)
from ._trace import Trace, with_loop


@saveable("para.delayed_trace")
@dataclass(frozen=True)
class DelayedTrace(Trace):
    body: Para
    loop: Space
    truncate: Annotated[int | None, Whole(1, what="truncate")] = None
    name: str = "delayed_trace"
    when = "to the next step"

    def derive(self) -> dict[str, Any]:
        trace = super().derive()
        if not len(trace["dom"]):
            raise ValueError("a delayed trace needs an input besides its state, to set its length")
        return trace | {end: Space.of([Seq(wire) for wire in trace[end]]) for end in ("dom", "cod")}

    def forward(self, state: Tree, inputs: Batches, batch: Batch) -> tuple[Batches, Tree]:
        lengths, mask = inputs[0].lengths, inputs[0].mask
        steps = mask.shape[1]
        # Past its end, a row repeats its last step. The body then never meets padding, where it
        # might not be finite, and even a masked NaN would spoil the gradient.
        filled = (
            masked(jnp.asarray(resized(x.values, steps)), mask, _last(x)[:, None]) for x in inputs
        )

        def step(loop: Batches, now: tuple[Array, Batches]) -> tuple[Batches, Tree]:
            t, items = now
            if self.truncate and self.truncate < steps:
                cut = t % self.truncate == 0
                loop = tuple(jnp.where(cut, jax.lax.stop_gradient(s), s) for s in loop)
            outputs, new, buffers = self.turn(state, items, loop, batch)
            pairs = zip(new, loop, strict=True)
            return tuple(masked(s, t + 1 < lengths, old) for s, old in pairs), (outputs, buffers)

        timeline = jnp.arange(steps), tuple(x.swapaxes(0, 1) for x in filled)
        _, (outputs, buffers) = jax.lax.scan(step, self.zeros(batch), timeline)
        found = [masked(y.swapaxes(0, 1), mask) for y in outputs]
        for other in inputs[1:]:
            same = same_lengths(inputs[0], other, "its inputs have {} and {} steps in one row")
            found = [masked(y, same, np.nan) if is_float(y) else y for y in found]
        # The steps are tied uses, so buffers move to their mean.
        live = mask.sum(axis=0)
        buffers = jax.tree.map(lambda x: row_mean(x, live) if is_float(x) else x[0], buffers)
        return tuple(Padded(y, lengths) for y in found), buffers


def delayed_trace(
    f: Para, state: Space, *, truncate: int | None = None, name: str = "delayed_trace"
) -> Para:
    """From f: A @ state → B @ state, the function Seq(A) → Seq(B). The state starts at zero.

    With `truncate=k`, the state runs on but slopes do not pass back through steps k, 2k, and so
    on, counted from 0.
    """
    return Para.of(DelayedTrace(with_loop(f, state), state, truncate, name))


def each(f: Para, *, name: str = "each") -> Para:
    """f: A → B on every step of a sequence: the delayed trace with no state."""
    return delayed_trace(f, R(0), name=name)


def _last(x: Padded) -> Array:
    return jnp.asarray(x.values)[jnp.arange(len(x)), x.lengths - 1]


@saveable("para.last")
@dataclass(frozen=True)
class Last(Function):
    dom: Seq
    name = "last"
    stateless = True

    def __post_init__(self) -> None:
        if not isinstance(self.dom, Seq):
            raise TypeError(f"last needs a sequence wire, such as Seq(R(3)); got {self.dom!r}")
        object.__setattr__(self, "cod", self.dom.item)

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        return (_last(inputs[0]),)


def last(space: Seq) -> Para:
    """A sequence's final step, from Seq(A) to A."""
    return Para.of(Last(space))
