"""A user's own error function."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from .._base.arrays import Array
from .._base.registry import saveable
from .._diagram.error import Error, row_sums

OfTwo: TypeAlias = Callable[[Array, Array], Array]

# Where a user's error is probed for an inverse: inside (0, 1), and far to both sides.
_XS = np.array([-3.1, -0.7, 0.13, 0.52, 0.87, 2.3], np.float32)
_FAR = np.array([1.5, 2.5, 4, 7, 15, 40, 200, 1e3, 1e4])
_YS = np.concatenate([-_FAR[::-1], [-0.9, -0.4, 0.05, 0.3, 0.6, 0.95], _FAR]).astype(np.float32)


@saveable("error.custom")
@dataclass(frozen=True)
class CustomError(Error):
    """The error `function(x, y)` on two numbers, written in `jax.numpy` and summed over a wire.

    `inverse(x, g)` is the y at which ∂e/∂x(x, y) = g. Without it, that y is found by bisection.
    If ∂e/∂x(x, -) proves not to be invertible, the error can still be read at a final output or
    from a slope, and asking it for a request is refused with the reason.

    Args:
        function: e(x, y), of an output x and its label y.
        inverse: The request, as above.
        name: What messages call it.

    Raises:
        ValueError: `function` does not map two numbers to one, or `inverse` does not invert its
            slope.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> quartic = plr.CustomError(lambda x, y: (x - y) ** 4 / 4)
        >>> quartic.slope(np.array([[3.0]]), np.array([[1.0]])).tolist()
        [[8.0]]
    """

    function: OfTwo
    inverse: OfTwo | None = None
    name: str = "custom"
    separable = True

    def derive(self) -> dict[str, Any]:
        x, y = np.meshgrid(_XS, _YS, indexing="ij")
        try:
            slopes = np.asarray(self.slope(x, y))
            defined = np.isfinite(slopes) & np.isfinite(_each(self.function, x, y))
        except Exception as error:
            raise ValueError(
                f"the error {self.name!r} must map two numbers to one, in jax.numpy, or else be "
                f"given as errors.WholeError(function): {error}"
            ) from error
        if self.inverse is None:
            return {"no_inverse": _why_not_invertible(slopes, defined)}
        back = np.asarray(self.slope(x, self.request(x, slopes)))
        wrong = defined & (abs(y) < 1) & (abs(back - slopes) > 1e-2 * (1 + abs(slopes)))
        if wrong.any():
            raise ValueError(
                f"the inverse given for the error {self.name!r} does not invert ∂e/∂x(x, -) "
                f"at x = {x[wrong][0]:.3g}, y = {y[wrong][0]:.3g}"
            )
        return {}

    def value(self, x: Array, y: Array) -> Array:
        return row_sums(_each(self.function, x, y))

    def slope(self, x: Array, y: Array) -> Array:
        return _each(jax.grad(self.function), x, y)

    def request(self, x: Array, slope: Array) -> Array:
        if self.no_inverse:
            return super().request(x, slope)
        if self.inverse is not None:
            return _each(self.inverse, x, slope)
        return _bisect(self, x, slope)


@saveable("error.whole")
@dataclass(frozen=True)
class WholeError(Error):
    """The error `function(x, y)` on one row's whole output and label, written in `jax.numpy`.

    Args:
        function: Makes one number of two arrays, each with the wire's shape.
        inverse: `inverse(x, g)` is the y at which ∂e/∂x(x, y) = g. Without it the error has no
            request, which training does not need.
        name: What messages call it.

    Raises:
        TypeError: `function` is not callable.

    Examples:
        >>> import jax.numpy as jnp, numpy as np, paralearn as plr
        >>> def cosine(x, y):
        ...     return 1 - x @ y / jnp.sqrt((x @ x) * (y @ y))
        >>> print(plr.errors.WholeError(cosine).value(np.array([[2.0, 0]]), np.array([[0, 3.0]])))
        [1.]
    """

    function: OfTwo
    inverse: OfTwo | None = None
    name: str = "custom"

    def derive(self) -> dict[str, Any]:
        if not callable(self.function) or not (self.inverse is None or callable(self.inverse)):
            raise TypeError(f"the error {self.name!r} needs a function; got {self.function!r}")
        return {"no_inverse": None if self.inverse else "it spans a wire, and has no `inverse`"}

    def value(self, x: Array, y: Array) -> Array:
        return jax.vmap(self._one)(x, y)

    def slope(self, x: Array, y: Array) -> Array:
        slope: Array = jax.vmap(jax.grad(self._one))(x, y)
        return slope

    def request(self, x: Array, slope: Array) -> Array:
        return jax.vmap(self.inverse)(x, slope) if self.inverse else super().request(x, slope)

    def _one(self, x: Array, y: Array) -> Array:
        if np.shape(value := self.function(x, y)):
            raise ValueError(
                f"the error {self.name!r} must give one number for a row; got shape {value.shape}"
            )
        return value


def reduction(function: OfTwo) -> str:
    """How a function combines the numbers on a wire: by "sum", "mean" or "max", or as a "whole"."""
    x, y = jnp.array([0.13, 0.52, 0.87]), jnp.array([0.6, 0.3, 0.1])
    try:
        together = function(x, y)
    except Exception as error:  # It suits another length of wire, or takes numbers alone.
        return "whole" if "broadcast" in str(error).lower() else "sum"
    if np.shape(together):
        return "sum"
    try:
        apart = _each(function, x, y)
    except Exception:
        return "whole"
    ways = {"sum": apart.sum(), "mean": apart.mean(), "max": apart.max()}
    alike = (way for way in ways if np.isclose(together, ways[way], rtol=1e-4, equal_nan=True))
    return next(alike, "whole")


def _each(function: OfTwo, x: Array, y: Array) -> Array:
    return jax.vmap(function)(jnp.ravel(x), jnp.ravel(y)).reshape(x.shape)


def _why_not_invertible(slopes: np.ndarray, defined: np.ndarray) -> str | None:
    for x, row, known in zip(_XS, slopes, defined, strict=True):
        ys, rises = _YS[known], np.sign(np.diff(row[known]))
        if (rises == 0).any():
            i = int(np.argmax(rises == 0))
            return f"∂e/∂x({x:.3g}, y) is the same at y = {ys[i]:.3g} and y = {ys[i + 1]:.3g}"
        if len(set(rises)) > 1:
            return f"∂e/∂x({x:.3g}, y) both rises and falls with y, so it is not invertible"
    return None


@functools.partial(jax.jit, static_argnums=0)
def _bisect(error: Error, x: Array, slope: Array) -> Array:
    """Walk from y = x to where the monotone ∂e/∂x(x, -) crosses `slope`; NaN if it never does."""
    side = jnp.sign(error.slope(x, x) - slope)
    nudge = 0.01 * jnp.maximum(jnp.abs(x), 0.1)
    rise = error.slope(x, x + nudge) - error.slope(x, x)
    direction = -side * jnp.where(rise > 0, 1, -1)

    def gap(distance: Array) -> Array:
        return side * (error.slope(x, x + direction * distance) - slope)

    def widen(_: int, far: Array) -> Array:
        return jnp.where(gap(far) > 0, 2 * far, far)

    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        short = gap(middle) > 0  # Leaving the error's domain counts as going too far.
        return jnp.where(short, middle, ends[0]), jnp.where(short, ends[1], middle)

    far = jax.lax.fori_loop(0, 60, widen, jnp.ones_like(x))
    _, far = jax.lax.fori_loop(0, 64, halve, (jnp.zeros_like(x), far))
    return jnp.where(gap(far) <= 0, x + direction * far, jnp.nan)
