"""The fixed-point trace (Section 7.5): solve s = f_S(p, a, s).

By the implicit function theorem, a slope g on the solution is a slope u = g + Jᵀu on one more
application of f_S, where J = ∂f_S/∂s. The same iteration solves for u, so no step is stored.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np

from ..protocol import (
    Array,
    Batch,
    Batches,
    Para,
    Real,
    Space,
    Tree,
    Whole,
    is_traced,
    masked,
    saveable,
)
from ._trace import Trace, with_loop

_TOLERANCES = {4: 1e-5, 8: 1e-12}  # By the bytes in a float.


def _largest(batches: Any) -> Array:
    return functools.reduce(jnp.maximum, (abs(x).reshape(len(x), -1).max(axis=1) for x in batches))


@saveable("para.fixed_point")
@dataclass(frozen=True)
class FixedPoint(Trace):
    body: Para
    loop: Space
    tolerance: Annotated[float | None, Real(1e-30, 1, what="tolerance")] = None
    max_steps: Annotated[int, Whole(1, 2**31 - 1, what="max_steps")] = 500
    damping: Annotated[float, Real(below=1, what="damping")] = 0.0
    name: str = "fixed_point"
    when = "until it settles"

    def forward(self, state: Tree, inputs: Batches, batch: Batch) -> tuple[Batches, Tree]:
        if not len(self.loop):
            return self.run(state, inputs, batch)
        solution, solved = _solve(self, state, inputs, batch)
        outputs, _, buffers = self.turn(state, inputs, solution, batch)
        # The body might hide a NaN in its state, so the outputs are marked too.
        return tuple(jax.tree.map(lambda y: _unless(y, solved), outputs)), buffers

    def iterate(
        self, function: Callable[[Batches], Batches], batch: Batch, what: str
    ) -> tuple[Batches, Array]:
        """A fixed point of `function`, and which rows reached it. The others are NaN.

        Each row stops by itself, so that its result does not depend on the rest of its batch.
        """
        tolerance = self.tolerance or _TOLERANCES[np.dtype(batch.dtype).itemsize]

        def unfinished(carry: Tree) -> Array:
            steps, _, change, _ = carry
            return (steps < self.max_steps) & (change > tolerance).any()

        def advance(carry: Tree) -> Tree:
            steps, old, change, longest = carry
            pairs = list(zip(function(old), old, strict=True))
            size = jnp.maximum(_largest(s for s, _ in pairs), _largest(old))
            moved = _largest(s - before for s, before in pairs)
            # A state that drifts for ever also comes to move little for its size. So the moves
            # must shrink too, to √tolerance of the longest.
            longest = jnp.maximum(longest, moved)
            scale = jnp.minimum(size, longest / tolerance**0.5)
            relative = jnp.where(moved == 0, 0, moved / scale)
            going = change > tolerance
            mixed = (s + self.damping * (before - s) if self.damping else s for s, before in pairs)
            new = tuple(masked(s, going, before) for s, before in zip(mixed, old, strict=True))
            return steps + 1, new, jnp.where(going, relative, change), longest

        none = jnp.zeros(batch.rows, batch.dtype)
        start = np.int32(0), self.zeros(batch), none + np.inf, none
        _, solution, change, _ = jax.lax.while_loop(unfinished, advance, start)
        solved = change <= tolerance
        if not is_traced(solved) and not solved.all():
            worst = float(change.max())
            found = f"still has a relative change of {worst:.2g} after {self.max_steps} steps"
            raise ValueError(
                f"{what} did not converge: it {found if np.isfinite(worst) else 'is not finite'} "
                f"(the tolerance is {tolerance:g}). The loop must contract: use smaller weights "
                "on it, more max_steps if it is slow, or damping if it oscillates"
            )
        return tuple(_unless(s, solved) for s in solution), solved


def _unless(values: Array, solved: Array) -> Array:
    """Compiled code cannot raise. NaN makes the sweep run the box again, uncompiled."""
    return masked(values, solved, np.nan) if values.dtype.kind == "f" else values


def _forward(box: FixedPoint, weights: Tree, inputs: Batches, batch: Batch) -> tuple[Tree, Tree]:
    found = box.iterate(lambda s: box.turn(weights, inputs, s, batch)[1], batch, "the fixed point")
    return found, (batch, weights, inputs, found[0])


def _backward(box: FixedPoint, residual: Tree, slopes: Tree) -> tuple[Tree, Batches, None]:
    batch, *kept = residual
    _, pullback = jax.vjp(lambda p, a, s: box.turn(p, a, s, batch)[1], *kept)
    total, _ = box.iterate(
        lambda u: tuple(map(jnp.add, slopes[0], pullback(u)[2])), batch, "the fixed point's slope"
    )
    on_weights, on_inputs, _ = pullback(total)
    return on_weights, on_inputs, None


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _solve(box: FixedPoint, weights: Tree, inputs: Batches, batch: Batch) -> tuple[Batches, Array]:
    return _forward(box, weights, inputs, batch)[0]


_solve.defvjp(_forward, _backward)


def fixed_point(
    f: Para,
    state: Space,
    *,
    tolerance: float | None = None,
    max_steps: int = 500,
    damping: float = 0.0,
    name: str = "fixed_point",
) -> Para:
    """From f: A @ state → B @ state, the function A → B at the state that f leaves unchanged.

    The state is iterated from zero. If it, or its slope, does not converge, that is an error.

    Args:
        f: A Para whose last wires, at both ends, are `state`.
        state: Real wires.
        tolerance: Stop when f moves no entry by more than this times the largest entry, nor by
            more than its square root times the longest move so far. None is 1e-5 in float32 and
            1e-12 in float64.
        max_steps: The most iterations.
        damping: The share of the old state that each iteration keeps, from 0 to under 1.

    Returns:
        A Para `A → B` of one part, whose state is the parameter of f.

    Raises:
        ValueError: The wires of f do not end in `state`.

    Examples:
        The state s = a + s / 2 is twice a.

        >>> from paralearn import R, para
        >>> f = para.linear([[1], [0.5]]) >> para.copy(R(1))
        >>> para.fixed_point(f, R(1)).implement({}, [3]).round(3).tolist()
        [6.0]
    """
    return Para.of(FixedPoint(with_loop(f, state), state, tolerance, max_steps, damping, name))
