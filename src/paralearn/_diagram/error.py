"""What an error on a wire is, and the errors that wires have when no part names one."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._base.arrays import Array, namespace
from .._base.registry import saveable
from .._base.settings import Settings


class Error(Settings):
    """The error on one wire. Every argument is a batch, with rows along the first axis.

    Subclasses must be hashable, and equal exactly when they are the same error.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> error, x, y = plr.errors.Quadratic(), np.array([[3.0]]), np.array([[1.0]])
        >>> error.value(x, y), error.slope(x, y), error.request(x, error.slope(x, y))
        (array([2.]), array([[2.]]), array([[1.]]))
    """

    name: str
    #: Why this error has no request, if it has none.
    no_inverse: str | None = None
    #: Whether a target may be given as an integer class.
    takes_classes: bool = False
    #: Whether those classes lie along the last axis, so that a label has one for each position.
    by_position: bool = False
    #: Whether it is a sum of one term for each coordinate, so that its wire may be cut or joined.
    separable: bool = False

    def value(self, x: Array, y: Array) -> Array:
        """The total error of each row, of shape (rows,)."""
        raise NotImplementedError

    def slope(self, x: Array, y: Array) -> Array:
        """∂e/∂x at (x, y)."""
        raise NotImplementedError

    def request(self, x: Array, slope: Array) -> Array:
        """The y at which ∂e/∂x(x, y) is `slope`: the paper's f_x.

        Raises:
            ValueError: This error has no request; `no_inverse` says why.
        """
        raise ValueError(f"the error {self.name!r} has no request: {self.no_inverse}")

    def curvature(self, x: Array, y: Array) -> Array:
        """∂²e/∂x² at (x, y) for each coordinate alone, for a Newton step; or a stand-in for it.

        By default `slope` is differentiated, which needs it to be in `jax.numpy`.

        Examples:
            >>> import numpy as np, paralearn as plr
            >>> plr.errors.Logistic().curvature(np.zeros((1, 1)), np.ones((1, 1)))
            array([[0.25]])
        """

        def along(direction: Array) -> Array:
            direction = jnp.broadcast_to(direction, x.shape)
            return direction * jax.jvp(lambda x: self.slope(x, y), (x,), (direction,))[1]

        if self.separable:
            return along(np.ones((), x.dtype))
        axes = jnp.eye(math.prod(x.shape[1:]), dtype=x.dtype).reshape(-1, 1, *x.shape[1:])
        return jax.vmap(along)(axes).sum(axis=0)

    def probabilities(self, x: Array) -> Array | None:
        """The probability that x gives to each label being 1, or None if x stands for none.

        Examples:
            >>> import numpy as np, paralearn as plr
            >>> plr.errors.Softmax().probabilities(np.zeros((1, 2)))
            array([[0.5, 0.5]])
        """
        return None

    def label_flaw(self, y: Array) -> str | None:
        """Why a user's labels do not suit this error, and the remedy, as in "holds -1; use 0".

        Examples:
            >>> import numpy as np, paralearn as plr
            >>> plr.errors.Poisson().label_flaw(np.array([[3.0]])) is None
            True
        """
        return None

    def on_input(self) -> "Error":
        """The error in which a learner that reads this one writes, with nothing in front."""
        return Quadratic() if self.no_inverse else self

    def shifts_freely(self, size: int = 1) -> bool:
        """Whether, on `R(size)`, it depends only on the difference between output and target.

        Examples:
            >>> import paralearn as plr
            >>> plr.errors.Huber().shifts_freely(), plr.errors.Poisson().shifts_freely()
            (True, False)
        """
        pairs = (0.25, 0.5), (0.5, 0.25)
        x, y = (np.tile(np.array([[a], [b]], np.float32), size) for a, b in pairs)
        return bool(np.allclose(self.slope(x, y), self.slope(x + 0.25, y + 0.25), atol=1e-4))

    def expected(self, x: np.ndarray) -> np.ndarray:
        """The targets that these outputs would fit perfectly: eˣ under the Poisson error.

        Examples:
            >>> import numpy as np, paralearn as plr
            >>> plr.errors.Poisson().expected(np.zeros((1, 1)))
            array([[1.]])
        """
        if self.no_inverse or self.shifts_freely(x.shape[1]):
            return x
        return np.asarray(self.request(x, np.zeros_like(x)), np.float64)

    def class_probabilities(self, x: np.ndarray) -> np.ndarray:
        """Each class's probability, from outputs of shape (rows, classes) trained under this error.

        A single column is the second of two classes. If the error gives no `probabilities`, the
        outputs are clipped at 0 and normalised.

        Examples:
            >>> import numpy as np, paralearn as plr
            >>> plr.errors.Logistic().class_probabilities(np.zeros((1, 1)))
            array([[0.5, 0.5]])
        """
        x = np.asarray(x, np.float64)
        given = self.probabilities(x)
        scores = x if given is None else np.asarray(given, np.float64)
        if scores.shape[1] == 1:
            scores, x = np.hstack([1 - scores, scores]), np.hstack([1 - x, x])
        # The small second term keeps the order of scores that are clipped or rounded alike.
        weights = scores.clip(min=0) + 1e-12 * np.exp(x - x.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True)


def row_sums(terms: Array) -> Array:
    """Each row's total, as `Error.value` must return it.

    Args:
        terms: Of shape (rows, ...).

    Returns:
        An array of shape (rows,).

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import row_sums
        >>> row_sums(np.ones((2, 3, 4)))
        array([12., 12.])
    """
    return terms.sum(axis=tuple(range(1, terms.ndim)))


@saveable("error.quadratic")
@dataclass(frozen=True)
class Quadratic(Error):
    """½(x - y)², for which a request is simply a better value (Example 3.4).

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> plr.errors.Quadratic().value(np.array([[3.0]]), np.array([[1.0]]))
        array([2.])
    """

    name = "quadratic"
    separable = True

    def value(self, x: Array, y: Array) -> Array:
        return row_sums(0.5 * (x - y) ** 2)

    def slope(self, x: Array, y: Array) -> Array:
        return x - y

    def request(self, x: Array, slope: Array) -> Array:
        return x - slope

    def curvature(self, x: Array, y: Array) -> Array:
        return namespace(x).ones_like(x)


@saveable("error.mismatch")
@dataclass(frozen=True)
class Mismatch(Error):
    """1 where two elements of a set differ. It only reports a loss: sets have no slopes."""

    name = "mismatch"
    no_inverse = "a set has no slopes, so send its parts a Request"

    def value(self, x: Array, y: Array) -> Array:
        return np.array([not _same(a, b) for a, b in zip(x, y, strict=True)], np.float32)

    def slope(self, x: Array, y: Array) -> Array:
        raise ValueError("a wire that carries a set has no slope; read its request")


def _same(a: Any, b: Any) -> bool:
    try:
        return bool(a == b)
    except ValueError:  # Arrays, alone or inside containers, have no single truth value.
        (xs, left), (ys, right) = jax.tree.flatten(a), jax.tree.flatten(b)
        return bool(left == right) and all(map(np.array_equal, xs, ys))  # type: ignore[operator]
