"""The delayed trace (Section 7.5): feed the state to the next time step.

T steps are T tied copies of the body, so L gives backpropagation through time.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from .._category.arrays import Array, Tree, is_float, whole_number
from .._category.boxes import Batch, Function
from .._category.para import Para
from .._category.registry import saveable
from .._category.spaces import R, Space
from .._category.values import Batches
from ._sequences import Padded, Seq, masked, resized, same_lengths
from ._trace import Trace, with_loop


@saveable("para.delayed_trace")
@dataclass(frozen=True)
class DelayedTrace(Trace):
    body: Para
    loop: Space
    truncate: int | None = None
    name: str = "delayed_trace"

    def __post_init__(self) -> None:
        dom, cod = self._ends()
        if not len(dom):
            raise ValueError("a delayed trace needs an input besides its state, to set its length")
        if self.truncate is not None:
            object.__setattr__(self, "truncate", whole_number(self.truncate, "truncate", 1))
        object.__setattr__(self, "dom", Space.of([Seq(wire) for wire in dom]))
        object.__setattr__(self, "cod", Space.of([Seq(wire) for wire in cod]))

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        lengths, mask = inputs[0].lengths, inputs[0].mask
        steps = mask.shape[1]
        # Past its end, a row repeats its last step. The body then never meets padding, where it
        # might not be finite, and even a masked NaN would spoil the gradient.
        filled = (
            masked(jnp.asarray(resized(x.values, steps)), mask, _last(x)[:, None]) for x in inputs
        )

        def step(loop: Batches, now: tuple[Array, Batches]) -> tuple[Batches, Batches]:
            t, items = now
            if self.truncate and self.truncate < steps:
                cut = t % self.truncate == 0
                loop = tuple(jnp.where(cut, jax.lax.stop_gradient(s), s) for s in loop)
            outputs, new = self.run(state, items, loop, batch)
            pairs = zip(new, loop, strict=True)
            return tuple(masked(s, t + 1 < lengths, old) for s, old in pairs), outputs

        timeline = jnp.arange(steps), tuple(x.swapaxes(0, 1) for x in filled)
        _, outputs = jax.lax.scan(step, self.zeros(batch), timeline)
        found = [masked(y.swapaxes(0, 1), mask) for y in outputs]
        for other in inputs[1:]:
            same = same_lengths(inputs[0], other, "its inputs have {} and {} steps in one row")
            found = [masked(y, same, np.nan) if is_float(y) else y for y in found]
        return tuple(Padded(y, lengths) for y in found)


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
