"""The activations that have names."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from .arrays import Array

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda x: x,
    "sigmoid": jax.nn.sigmoid,
    "tanh": jnp.tanh,
    "relu": jax.nn.relu,
    "leaky_relu": jax.nn.leaky_relu,
    "elu": jax.nn.elu,
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "silu": jax.nn.silu,
    "softplus": jax.nn.softplus,
    "sin": jnp.sin,
}


def activation_name(function: Any) -> str:
    if callable(function):
        return "activation"
    if not isinstance(function, str) or function not in ACTIVATIONS:
        known = ", ".join(ACTIVATIONS)
        raise ValueError(f"unknown activation {function!r}; use one of {known}, or a function")
    return function
