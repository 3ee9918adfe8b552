"""Error functions e(x, y), with the slope ∂e/∂x and its inverse, the request (Theorem 3.2)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from .arrays import Array, namespace, real_number
from .registry import saveable

Alpha: TypeAlias = str | Callable[[int], float] | None


class Error:
    """The error on one wire. Every argument is a batch, with rows along the first axis.

    Subclasses must be hashable, and equal exactly when they are the same error.
    """

    name: str
    #: Why this error has no request, if it has none.
    no_inverse: str | None = None
    #: Whether a target may be given as an integer class.
    takes_classes: bool = False

    def value(self, x: Array, y: Array) -> Array:
        """The total error of each row, of shape (rows,)."""
        raise NotImplementedError

    def slope(self, x: Array, y: Array) -> Array:
        """∂e/∂x at (x, y)."""
        raise NotImplementedError

    def request(self, x: Array, slope: Array) -> Array:
        """The y at which ∂e/∂x(x, y) is `slope`: the paper's f_x."""
        raise ValueError(f"the error {self.name!r} has no request: {self.no_inverse}")

    def on_input(self) -> "Error":
        """The error in which a learner that reads this one writes, with nothing in front."""
        return Quadratic() if self.no_inverse else self


def row_sums(terms: Array) -> Array:
    return terms.sum(axis=tuple(range(1, terms.ndim)))


@saveable("error.quadratic")
@dataclass(frozen=True)
class Quadratic(Error):
    """½(x - y)², for which a request is simply a better value (Example 3.4)."""

    name = "quadratic"

    def value(self, x: Array, y: Array) -> Array:
        return row_sums(0.5 * (x - y) ** 2)

    def slope(self, x: Array, y: Array) -> Array:
        return x - y

    def request(self, x: Array, slope: Array) -> Array:
        return x - slope


@saveable("error.product")
@dataclass(frozen=True)
class Product(Error):
    """xy, for which a request is the slope itself (Remark 5.2)."""

    name = "product"

    def value(self, x: Array, y: Array) -> Array:
        return row_sums(x * y)

    def slope(self, x: Array, y: Array) -> Array:
        return y

    def request(self, x: Array, slope: Array) -> Array:
        return slope


@saveable("error.binary_cross_entropy")
@dataclass(frozen=True)
class BinaryCrossEntropy(Error):
    """-y ln x - (1 - y) ln(1 - x), for x in [0, 1] (Section 7.2)."""

    name = "binary_cross_entropy"
    # PyTorch's two guards, which keep an output of exactly 0 or 1 finite.
    LEAST_LOG = -100.0
    LEAST_VARIANCE = 1e-12

    def value(self, x: Array, y: Array) -> Array:
        on, off = (jnp.maximum(log, self.LEAST_LOG) for log in (jnp.log(x), jnp.log1p(-x)))
        return row_sums(-y * on - (1 - y) * off)

    def slope(self, x: Array, y: Array) -> Array:
        variance = x * (1 - x)
        saturated = abs(variance) < self.LEAST_VARIANCE
        return (x - y) / namespace(x).where(saturated, self.LEAST_VARIANCE, variance)

    def request(self, x: Array, slope: Array) -> Array:
        return x - x * (1 - x) * slope


@saveable("error.logistic")
@dataclass(frozen=True)
class Logistic(Error):
    """ln(1 + eˣ) - xy: cross entropy on a logit."""

    name = "logistic"

    def value(self, x: Array, y: Array) -> Array:
        return row_sums(jax.nn.softplus(x) - x * y)

    def slope(self, x: Array, y: Array) -> Array:
        return jax.nn.sigmoid(x) - y

    def request(self, x: Array, slope: Array) -> Array:
        return jax.nn.sigmoid(x) - slope


@saveable("error.softmax")
@dataclass(frozen=True)
class Softmax(Error):
    """logsumexp(x) - ⟨x, y⟩, over a whole wire."""

    name = "softmax"
    takes_classes = True

    def value(self, x: Array, y: Array) -> Array:
        return jax.nn.logsumexp(x, axis=tuple(range(1, x.ndim))) - row_sums(x * y)

    def slope(self, x: Array, y: Array) -> Array:
        return jax.nn.softmax(x, axis=tuple(range(1, x.ndim))) - y

    def request(self, x: Array, slope: Array) -> Array:
        return self.slope(x, slope)

    def on_input(self) -> Error:
        return Quadratic()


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


@saveable("error.scaled")
@dataclass(frozen=True)
class Scaled(Error):
    """α(n) times an error, on a wire of n numbers (Theorem B.1)."""

    base: Error
    alpha: str | Callable[[int], float]

    def __post_init__(self) -> None:
        if self.alpha != "mean" and not callable(self.alpha):
            raise ValueError(f"alpha must be None, 'mean' or a function of n; got {self.alpha!r}")
        for attribute in ("name", "no_inverse", "takes_classes"):
            object.__setattr__(self, attribute, getattr(self.base, attribute))

    def factor(self, n: int) -> float:
        if isinstance(self.alpha, str):
            return 1 / n
        return real_number(self.alpha(n), f"alpha({n})", least=math.ulp(0))

    def _factor(self, x: Array) -> float:
        return self.factor(math.prod(x.shape[1:]))

    def value(self, x: Array, y: Array) -> Array:
        return self._factor(x) * self.base.value(x, y)

    def slope(self, x: Array, y: Array) -> Array:
        return self._factor(x) * self.base.slope(x, y)

    def request(self, x: Array, slope: Array) -> Array:
        return self.base.request(x, slope / self._factor(x))

    def on_input(self) -> Error:
        return Scaled(self.base.on_input(), self.alpha)


STOCK: dict[str, Error] = {
    error.name: error
    for error in (Quadratic(), Product(), BinaryCrossEntropy(), Logistic(), Softmax())
}
