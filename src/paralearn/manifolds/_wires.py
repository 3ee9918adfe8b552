"""The circle, tori and spheres as wires.

The error on them is e(x, y) = ½ d(x, y)². Its slope is -log_x(y), so the request for a slope g
is exp_x(-g), which stands for g only while |g| is within the injectivity radius, π.
"""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np

from ..errors import STOCK, Quadratic, Scaled
from ..protocol import (
    Array,
    Error,
    Instance,
    R,
    Whole,
    Wire,
    is_traced,
    namespace,
    place,
    real_array,
    row_sums,
    saveable,
)

#: How far a given point may lie from its manifold: data rounded to four decimals passes.
TOLERANCE = 1e-3
# The slope towards an antipode has length π exactly, which rounding may pass.
_SLACK = 1 + 1e-6


def dot(x: Array, y: Array) -> Array:
    return (x * y).sum(axis=-1, keepdims=True)


def norm(x: Array) -> Array:
    return dot(x, x) ** 0.5


class Manifold(Wire):
    """A wire with geodesics. Points and tangent vectors lie along the last axis."""

    @property
    def ambient(self) -> R:
        """The real wire that it is embedded in."""
        raise NotImplementedError

    def embed(self, x: Array) -> Array:
        """The point as one of `ambient`."""
        raise NotImplementedError

    def project(self, x: Array) -> Array:
        """The nearest point to one of `ambient`."""
        raise NotImplementedError

    def tangent(self, x: Array, v: Array) -> Array:
        """The part of v that is tangent at x."""
        return v

    def length(self, v: Array) -> Array:
        """What must stay under π for `log` to undo `exp`."""
        raise NotImplementedError

    def exp(self, x: Array, v: Array) -> Array:
        """Where the geodesic from x with velocity v is, one unit of time later."""
        raise NotImplementedError

    def log(self, x: Array, y: Array) -> Array:
        """The velocity at x of a shortest geodesic to y."""
        raise NotImplementedError

    def against(self, batch: Array, slope: Array) -> Array:
        # A step may be of any length, unlike a request.
        return self.exp(batch, self.tangent(batch, -slope))

    def reads(self, error: Error | None) -> Error:
        if isinstance(error, Scaled):
            return replace(error, base=self.reads(error.base))
        if isinstance(error, Geodesic):
            return replace(error, space=self)
        # The named errors are for flat space, and their requests would leave this one.
        return Geodesic(space=self) if error is None or error in STOCK.values() else error


@saveable("space.torus")
@dataclass(frozen=True, repr=False)
class Torus(Manifold):
    """A wire of n angles in radians, of shape (n,).

    Data may lie in [-2π, 2π], and outputs lie in [-π, π]. Its error is `Geodesic`.

    Args:
        n: How many angles it has.

    Examples:
        >>> import paralearn as plr
        >>> plr.manifolds.embed(plr.manifolds.Torus(3)).cod
        R(6)
    """

    n: Annotated[int, Whole(1, what="a torus's dimension")]

    def derive(self) -> dict[str, Any]:
        return {"shape": (self.n,)}

    @property
    def ambient(self) -> R:
        return R(2 * self.n)

    def embed(self, x: Array) -> Array:
        return jnp.stack([jnp.cos(x), jnp.sin(x)], -1).reshape(*x.shape[:-1], -1)

    def project(self, x: Array) -> Array:
        pairs = _unit(x.reshape(*x.shape[:-1], self.n, 2))
        return jnp.arctan2(pairs[..., 1], pairs[..., 0])

    def length(self, v: Array) -> Array:
        return namespace(v).abs(v)

    def exp(self, x: Array, v: Array) -> Array:
        return self.admit(x + v)

    def log(self, x: Array, y: Array) -> Array:
        return self.admit(y - x)

    def admit(self, batch: Array) -> Array:
        return batch - math.tau * namespace(batch).round(batch / math.tau)

    def batch(self, data: Any, dtype: Any) -> Array:
        array = real_array(data, dtype)
        return super().batch(array[:, None] if self.n == array.ndim == 1 else array, dtype)

    def flaw(self, batch: Array, missing: bool) -> str | None:
        if flaw := super().flaw(batch, missing):
            return flaw
        far = np.argwhere(abs(np.asarray(batch)) > math.tau + TOLERANCE)
        if not len(far):
            return None
        return (
            f"the angle {batch[tuple(far[0])]:.6g} at {place(tuple(far[0]))}, but {self} holds "
            "radians from -2π to 2π; convert degrees, or take the angles modulo 2π"
        )

    def sample(self, rng: np.random.Generator, rows: int, dtype: Any) -> Array:
        return rng.uniform(-math.pi, math.pi, (rows, self.n)).astype(dtype)

    def __repr__(self) -> str:
        return "Circle()" if self.n == 1 else f"Torus({self.n})"


def Circle() -> Torus:
    """A wire of one angle: `Torus(1)`. Its error goes the short way round.

    Examples:
        >>> import paralearn as plr
        >>> model = plr.Model(plr.identity(plr.manifolds.Circle()))
        >>> round(model.loss([3.1], [-3.1]), 4)
        0.0035
    """
    return Torus(1)


@saveable("space.sphere")
@dataclass(frozen=True, repr=False)
class Sphere(Manifold):
    """The wire Sⁿ, of unit vectors of shape (n + 1,). `Sphere(2)` is the ordinary sphere.

    Args:
        n: Its dimension, at least 1.

    Examples:
        >>> import paralearn as plr
        >>> plr.manifolds.Sphere(2).shape
        (3,)
    """

    n: Annotated[int, Whole(1, what="a sphere's dimension")]

    def derive(self) -> dict[str, Any]:
        return {"shape": (self.n + 1,)}

    @property
    def ambient(self) -> R:
        return R(self.n + 1)

    def embed(self, x: Array) -> Array:
        return x

    def project(self, x: Array) -> Array:
        return _unit(x)

    def tangent(self, x: Array, v: Array) -> Array:
        return v - x * dot(x, v) / dot(x, x)

    def length(self, v: Array) -> Array:
        return norm(v)

    def exp(self, x: Array, v: Array) -> Array:
        xp, angle = namespace(x, v), norm(v)
        y = xp.cos(angle) * x + xp.sinc(angle / math.pi) * v
        return y / norm(y)  # Or rounding would add up over many steps.

    def log(self, x: Array, y: Array) -> Array:
        xp = namespace(x, y)
        x, y = x / norm(x), y / norm(y)
        near, far = norm(y - x), norm(y + x)
        # The shorter chord has the same tangent part as y, and less cancellation.
        v = self.tangent(x, xp.where(near < far, y - x, y + x))
        # Every direction leads to the antipode, so take that of the axis furthest from x.
        axis = xp.arange(self.n + 1) == xp.abs(x).argmin(axis=-1, keepdims=True)
        lost = norm(v) < 1e-3 * xp.minimum(near, far) + np.finfo(x.dtype).tiny
        v = xp.where(lost, self.tangent(x, axis.astype(x.dtype)), v)
        return 2 * xp.arctan2(near, far) * v / norm(v)

    def admit(self, batch: Array) -> Array:
        if is_traced(batch):
            return jnp.where(jnp.abs(norm(batch) - 1) > TOLERANCE, jnp.nan, batch)
        if flaw := self._off(batch):
            raise ValueError(f"has {flaw}; end the part with manifolds.project({self})")
        return batch

    def flaw(self, batch: Array, missing: bool) -> str | None:
        return super().flaw(batch, missing) or self._off(batch)

    def _off(self, batch: Array) -> str | None:
        lengths = np.linalg.norm(batch, axis=-1)
        off = np.flatnonzero(abs(lengths - 1) > TOLERANCE)
        if not len(off):
            return None
        return (
            f"a point of length {lengths[off[0]]:.6g} at row {off[0]}, but {self} holds unit "
            "vectors"
        )

    def sample(self, rng: np.random.Generator, rows: int, dtype: Any) -> Array:
        points = rng.standard_normal((rows, self.n + 1))
        return (points / norm(points)).astype(dtype)

    def __repr__(self) -> str:
        return f"Sphere({self.n})"


def _unit(x: Array) -> Array:
    """x / |x|. Every point is as near to the origin, which goes to the first axis."""
    largest = jnp.abs(x).max(axis=-1, keepdims=True)
    # Scaled first, so that the squares neither overflow nor vanish.
    x = jnp.where(largest == 0, jnp.arange(x.shape[-1]) == 0, x / jnp.where(largest, largest, 1))
    return x / norm(x)


@saveable("error.geodesic")
@dataclass(frozen=True)
class Geodesic(Error):
    """½ d(x, y)², which every manifold wire reads by default. On R(n) it is quadratic.

    At the antipode every direction is shortest, and one is chosen.

    Args:
        shorten: A slope longer than π has no request, and is refused. With this, it is cut to just
            under π instead, keeping its direction.
        space: Leave it out: each wire fills it in for itself.

    Examples:
        >>> import paralearn as plr
        >>> plr.Backprop(error=plr.manifolds.Geodesic(shorten=True)).error.name
        'geodesic'
    """

    shorten: Annotated[bool, Instance(bool, "True or False")] = False
    space: Annotated[Manifold | None, Instance(Manifold)] = None
    name = "geodesic"

    def value(self, x: Array, y: Array) -> Array:
        return row_sums(0.5 * self.slope(x, y) ** 2)

    def slope(self, x: Array, y: Array) -> Array:
        return Quadratic().slope(x, y) if self.space is None else -self.space.log(x, y)

    def request(self, x: Array, slope: Array) -> Array:
        space = self.space
        if space is None:
            return Quadratic().request(x, slope)
        v = space.tangent(x, -slope)
        length = space.length(v)
        if self.shorten:
            longest = length.max(axis=-1, keepdims=True) / (0.999 * math.pi)
            return space.exp(x, v / namespace(v).maximum(longest, 1))
        past = length > _SLACK * math.pi
        if is_traced(past):
            return jnp.where(past, jnp.nan, space.exp(x, v))
        if past.any():
            raise ValueError(
                f"a slope of length {length.max():.4g} on {space} is past the injectivity radius "
                "π, so no request stands for it. To cut such slopes to π, have the part that "
                "reads them use error=manifolds.Geodesic(shorten=True)"
            )
        return space.exp(x, v)
