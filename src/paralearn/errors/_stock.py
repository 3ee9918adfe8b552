"""Error functions e(x, y), with the slope ∂e/∂x and its inverse, the request (Theorem 3.2)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import jax
import jax.numpy as jnp

from .._base.arrays import Array, namespace
from .._base.registry import saveable
from .._base.settings import real_number
from .._diagram.error import Error, Quadratic, row_sums

Alpha: TypeAlias = str | Callable[[int], float] | None


@saveable("error.product")
@dataclass(frozen=True)
class Product(Error):
    """xy, for which a request is the slope itself (Remark 5.2)."""

    name = "product"
    separable = True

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
    separable = True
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

    def probabilities(self, x: Array) -> Array:
        return x

    def label_flaw(self, y: Array) -> str | None:
        return _not_binary(self.name, y)


@saveable("error.logistic")
@dataclass(frozen=True)
class Logistic(Error):
    """ln(1 + eˣ) - xy: cross entropy on a logit."""

    name = "logistic"
    separable = True

    def value(self, x: Array, y: Array) -> Array:
        return row_sums(jax.nn.softplus(x) - x * y)

    def slope(self, x: Array, y: Array) -> Array:
        return jax.nn.sigmoid(x) - y

    def request(self, x: Array, slope: Array) -> Array:
        return jax.nn.sigmoid(x) - slope

    def probabilities(self, x: Array) -> Array:
        return (xp := namespace(x)).exp(-xp.logaddexp(0, -x))

    def curvature(self, x: Array, y: Array) -> Array:
        return (p := self.probabilities(x)) * (1 - p)

    def label_flaw(self, y: Array) -> str | None:
        return _not_binary(self.name, y)


def _not_binary(name: str, y: Array) -> str | None:
    signs = y.min() == -1 and (abs(y) == 1).all()
    return f"holds -1 and 1, but the {name} error needs 0 and 1" if signs else None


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

    def probabilities(self, x: Array) -> Array:
        axes = tuple(range(1, x.ndim))
        terms = namespace(x).exp(x - x.max(axis=axes, keepdims=True))
        return terms / terms.sum(axis=axes, keepdims=True)

    def curvature(self, x: Array, y: Array) -> Array:
        return (p := self.probabilities(x)) * (1 - p)

    def on_input(self) -> Error:
        return Quadratic()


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

    def curvature(self, x: Array, y: Array) -> Array:
        return self._factor(x) * self.base.curvature(x, y)

    def probabilities(self, x: Array) -> Array | None:
        return self.base.probabilities(x)

    def label_flaw(self, y: Array) -> str | None:
        return self.base.label_flaw(y)

    def on_input(self) -> Error:
        return Scaled(self.base.on_input(), self.alpha)


STOCK: dict[str, Error] = {
    error.name: error
    for error in (Quadratic(), Product(), BinaryCrossEntropy(), Logistic(), Softmax())
}
