"""The activations that have names."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from .arrays import Array


class Named(NamedTuple):
    """A function σ on each coordinate, with the largest |σ′| and |σ″|, rounded up."""

    function: Callable[[Array], Array]
    steepest: float
    #: Infinite where σ has a kink.
    curviest: float

    def __call__(self, x: Array) -> Array:
        return self.function(x)


ACTIVATIONS: dict[str, Named] = {
    "identity": Named(lambda x: x, 1.0, 0.0),
    "sigmoid": Named(jax.nn.sigmoid, 0.25, 0.09623),
    "tanh": Named(jnp.tanh, 1.0, 0.76981),
    "relu": Named(jax.nn.relu, 1.0, math.inf),
    "leaky_relu": Named(jax.nn.leaky_relu, 1.0, math.inf),
    "elu": Named(jax.nn.elu, 1.0, 1.0),
    "gelu": Named(functools.partial(jax.nn.gelu, approximate=False), 1.12891, 0.79789),
    "silu": Named(jax.nn.silu, 1.09984, 0.5),
    "softplus": Named(jax.nn.softplus, 1.0, 0.25),
    "sin": Named(jnp.sin, 1.0, 1.0),
}


def activation_name(function: Any) -> str:
    if callable(function):
        return "activation"
    if not isinstance(function, str) or function not in ACTIVATIONS:
        known = ", ".join(ACTIVATIONS)
        raise ValueError(f"unknown activation {function!r}; use one of {known}, or a function")
    return function


def as_activation(function: str | Callable[[Array], Array]) -> Callable[[Array], Array]:
    """σ on arrays, from its name or from a function of one number."""
    sigma: Any = ACTIVATIONS[function] if isinstance(function, str) else jnp.vectorize(function)
    return sigma
