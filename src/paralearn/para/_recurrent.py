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
    Instance,
    Padded,
    Para,
    R,
    Seq,
    Space,
    Tree,
    Whole,
    is_float,
    masked,
    row_mean,
    saveable,
    weighted,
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
            masked(jnp.asarray(x.resized(steps).values), mask, _last(x)[:, None]) for x in inputs
        )

        # Nor does padding count in a part that mixes rows, or keeps statistics of them.
        shares = weighted(jnp.asarray(mask, batch.dtype), batch.weights)

        def step(loop: Batches, now: tuple[Array, Array, Batches]) -> tuple[Batches, Tree]:
            t, weights, items = now
            if self.truncate and self.truncate < steps:
                cut = t % self.truncate == 0
                loop = tuple(jnp.where(cut, jax.lax.stop_gradient(s), s) for s in loop)
            outputs, new, buffers = self.turn(state, items, loop, batch._replace(weights=weights))
            pairs = zip(new, loop, strict=True)
            return tuple(masked(s, t + 1 < lengths, old) for s, old in pairs), (outputs, buffers)

        timeline = jnp.arange(steps), shares.T, tuple(x.swapaxes(0, 1) for x in filled)
        _, (outputs, buffers) = jax.lax.scan(step, self.zeros(batch), timeline)
        found = [masked(y.swapaxes(0, 1), mask) for y in outputs]
        for other in inputs[1:]:
            same = inputs[0].same_lengths(other, "its inputs have {} and {} steps in one row")
            found = [masked(y, same, np.nan) if is_float(y) else y for y in found]
        # The steps are tied uses, so buffers move to their mean, as weighted by their rows.
        live = shares.sum(axis=0)

        def settle(old: Array, by_step: Array) -> Array:
            return old + row_mean(by_step - old, live) if is_float(old) else by_step[0]

        buffers = jax.tree.map(settle, {key: state[key] for key in buffers}, buffers)
        return tuple(Padded(y, lengths) for y in found), buffers


def delayed_trace(
    f: Para, state: Space, *, truncate: int | None = None, name: str = "delayed_trace"
) -> Para:
    """Run f along a sequence, feeding its state to the next step: a recurrent network.

    Args:
        f: A Para `A @ state → B @ state`.
        state: Real wires, which start at zero.
        truncate: With k, the state runs on but slopes do not pass back through steps k, 2k, and
            so on, counted from 0.

    Returns:
        A Para `Seq(A) → Seq(B)`, with the one parameter of f.

    Raises:
        ValueError: The wires of f do not end in `state`, or it has no other input.

    Examples:
        >>> from paralearn import R, para
        >>> running_total = para.delayed_trace(para.add(R(1)) >> para.copy(R(1)), R(1))
        >>> running_total.implement({}, [1, 2, 3]).ravel().tolist()
        [1.0, 3.0, 6.0]
    """
    return Para.of(DelayedTrace(with_loop(f, state), state, truncate, name))


def each(f: Para, *, name: str = "each") -> Para:
    """f: A → B on every step of a sequence: the delayed trace with no state.

    Args:
        f: A Para on one step.
        name: The part's name.

    Returns:
        A Para `Seq(A) → Seq(B)`, with the one parameter of f.

    Examples:
        >>> from paralearn import para
        >>> para.each(para.linear([[2]])).implement({}, [1, 2, 3]).ravel().tolist()
        [2.0, 4.0, 6.0]
    """
    return delayed_trace(f, R(0), name=name)


def _last(x: Padded) -> Array:
    return jnp.asarray(x.values)[jnp.arange(len(x)), x.lengths - 1]


@saveable("para.last")
@dataclass(frozen=True)
class Last(Function):
    dom: Annotated[Seq, Instance(Seq, "a sequence wire, such as Seq(R(3))", what="last's input")]
    name = "last"
    stateless = True

    def derive(self) -> dict[str, Any]:
        return {"cod": self.dom.item}

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        return (_last(inputs[0]),)


def last(space: Seq) -> Para:
    """A sequence's final step, from `Seq(A)` to A.

    Args:
        space: A sequence wire.

    Returns:
        A Para with no parameter.

    Raises:
        TypeError: `space` is not a `Seq`.

    Examples:
        >>> from paralearn import R, Seq, para
        >>> para.last(Seq(R(1))).implement({}, [1, 2, 3]).tolist()
        [3.0]
    """
    return Para.of(Last(space))
