"""Parameters on a manifold: U = exp_p(-ε grad E), or a retraction in place of exp."""

from dataclasses import dataclass
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np

from ..protocol import Array, Function, Settings, Tree, Whole, is_traced, saveable
from ._wires import TOLERANCE, Manifold


def _times(a: Array, b: Array) -> Array:
    # A GPU's default precision for products keeps only three digits.
    return jnp.matmul(a, b, precision="highest")


@saveable("space.rotations")
@dataclass(frozen=True, repr=False)
class SO(Settings):
    """The rotations of ℝⁿ, as (n, n) matrices with the Frobenius metric. It is not a wire.

    Args:
        n: At least 2.

    Examples:
        >>> import paralearn as plr
        >>> plr.manifolds.point(plr.manifolds.SO(3)).cod
        R(3, 3)
    """

    n: Annotated[int, Whole(2, what="the n of SO(n)")]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.n, self.n

    def tangent(self, q: Array, v: Array) -> Array:
        """The part of the matrix v that is tangent at the rotation q."""
        turn = _times(q.T, v)
        return _times(q, (turn - turn.T) / 2)

    def exp(self, q: Array, v: Array) -> Array:
        """Cayley's retraction, which agrees with the exponential to second order."""
        eye, turn = jnp.eye(self.n, dtype=q.dtype), _times(q.T, v)
        half = (turn - turn.T) / 4
        q = _times(q, jnp.linalg.solve(eye - half, eye + half))
        # One Newton step towards orthogonality, or rounding would add up over many steps.
        gap = eye - _times(q.T, q)
        # A huge step loses too many digits for that to mend. NaN has it reported.
        return jnp.where(abs(gap).max() < 0.01, q + _times(q, gap) / 2, jnp.nan)

    def flaw(self, batch: Array, missing: bool) -> str | None:
        """Describe the first matrix of a batch that is not a rotation."""
        for q in np.asarray(batch, np.float64):
            if not (gap := abs(q.T @ q - np.eye(self.n)).max()) <= TOLERANCE:
                return f"a matrix Q whose QᵀQ is {gap:.3g} from the identity, so not in {self}"
            if np.linalg.det(q) < 0:
                return f"a reflection (determinant -1), which is not in {self}"
        return None

    def sample(self, rng: np.random.Generator, rows: int, dtype: Any) -> Array:
        """Uniform rotations."""
        q, r = np.linalg.qr(rng.standard_normal((rows, self.n, self.n)))
        q *= np.sign(np.diagonal(r, axis1=1, axis2=2))[:, None]
        q[:, :, 0] *= np.sign(np.linalg.det(q))[:, None]
        return q.astype(dtype)

    def __repr__(self) -> str:
        return f"SO({self.n})"


class OnManifold(Function):
    """A function whose parameter is one point of `space`."""

    space: Manifold | SO

    def init(self, seed: int) -> Tree:
        points: Tree = self.space.sample(np.random.default_rng(seed), 1, np.float32)
        return points[0]

    def template(self) -> Tree:
        return jax.ShapeDtypeStruct(self.space.shape, np.float32)

    def flaw(self, state: Tree) -> str | None:
        return None if is_traced(state) else self.space.flaw(np.asarray(state)[None], False)

    def tangent(self, weights: Tree, gradient: Tree) -> Tree:
        return self.space.tangent(weights, gradient)

    def move(self, weights: Tree, step: Tree) -> Tree:
        # Momentum and Adam give steps that are not tangent, though the gradient is.
        return self.space.exp(weights, self.space.tangent(weights, step))
