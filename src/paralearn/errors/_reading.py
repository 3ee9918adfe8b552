"""Reading the arguments `error=` and `alpha=`."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

from .._base.arrays import Array
from .._base.registry import saveable
from .._base.settings import Instance, real_number
from .._diagram.error import Error, Quadratic
from ._classes import BinaryCrossEntropy, CrossEntropy, Logistic, Softmax
from ._custom import CustomError, OfTwo, WholeError, reduction
from ._numbers import Huber, Poisson, Product

Alpha: TypeAlias = str | Callable[[int], float] | None
ErrorLike: TypeAlias = str | Error | OfTwo

STOCK: dict[str, Error] = {
    error.name: error
    for error in (
        *(Quadratic(), Product(), BinaryCrossEntropy(), Logistic(), Softmax()),
        *(CrossEntropy(), Poisson(), Huber()),
    )
}


@saveable("error.scaled")
@dataclass(frozen=True)
class Scaled(Error):
    """α(n) times an error, on a wire of n numbers (Theorem B.1).

    Args:
        base: The error.
        alpha: "mean" for 1/n, or a function of n.

    Raises:
        ValueError: `alpha` is neither.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> mean = plr.errors.Scaled(plr.errors.Quadratic(), "mean")
        >>> mean.value(np.full((1, 4), 2.0), np.zeros((1, 4)))
        array([2.])
    """

    base: Annotated[Error, Instance(Error, "an Error")]
    alpha: str | Callable[[int], float]

    def derive(self) -> dict[str, Any]:
        if self.alpha != "mean" and not callable(self.alpha):
            raise ValueError(f"alpha must be None, 'mean' or a function of n; got {self.alpha!r}")
        same = "name", "no_inverse", "takes_classes", "by_position"
        return {name: getattr(self.base, name) for name in same}

    def factor(self, n: int) -> float:
        """α(n)."""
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


def as_error(error: ErrorLike, alpha: Alpha = None) -> Error:
    """Read an error given by name, as a function e(x, y), or as an `Error`.

    A function of two numbers is summed over the wire, as a `CustomError`. One that makes a single
    number of two vectors in some other way, such as their cosine distance, is a `WholeError`.

    Args:
        error: A key of `STOCK`, a function in `jax.numpy`, or an `Error`.
        alpha: Theorem B.1's α, as for `Scaled`.

    Returns:
        An `Error`.

    Raises:
        ValueError: It is none of those.

    Examples:
        >>> import paralearn as plr
        >>> plr.errors.as_error("huber") == plr.errors.Huber()
        True
    """
    if isinstance(error, str) and error in STOCK:
        error = STOCK[error]
    elif isinstance(error, type):
        raise ValueError(f"the error {error.__name__} is a class; write {error.__name__}()")
    elif callable(error):
        name, reduces = getattr(error, "__name__", "custom"), reduction(error)
        error = (WholeError if reduces == "whole" else CustomError)(error, name=name)
        if reduces in ("mean", "max"):  # It makes sense on two numbers too.
            warnings.warn(
                f"the error {name!r} is applied to each number and summed; to apply it to a whole "
                "wire, pass errors.WholeError(function)",
                stacklevel=3,
            )
    if not isinstance(error, Error):
        raise ValueError(
            f"unknown error {error!r}; use one of {', '.join(STOCK)}, "
            "errors.Quantile(level), or a function"
        )
    return error if alpha is None else Scaled(error, alpha)
