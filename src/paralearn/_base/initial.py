"""First weights."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from .arrays import Array, Tree

# The variance of a weight, from the numbers of edges into its target and out of its source.
VARIANCES: dict[str, Callable[[Any, Any], Any]] = {
    "glorot": lambda fan_in, fan_out: 2 / (fan_in + fan_out),
    "he": lambda fan_in, fan_out: 2 / fan_in,
    "lecun": lambda fan_in, fan_out: 1 / fan_in,
    "pytorch": lambda fan_in, fan_out: 1 / (3 * fan_in),
    "zeros": lambda fan_in, fan_out: 0 * fan_in,
}


def check_scheme(scheme: Any) -> None:
    if not isinstance(scheme, str) or scheme not in VARIANCES:
        raise ValueError(f"unknown init {scheme!r}; use one of {', '.join(VARIANCES)}")


def draw_weights(
    seed: int, shape: tuple[int, ...], scheme: str, fan_in: Any, fan_out: Any
) -> Array:
    """Uniform weights of the scheme's variance. NumPy draws them, so that nothing compiles."""
    unit = 2 * np.random.default_rng(seed).random(shape, np.float32) - 1
    return unit * np.sqrt(3 * VARIANCES[scheme](fan_in, fan_out)).astype(np.float32)


def shapes(**named: tuple[int, ...]) -> Tree:
    """A template of float32 arrays."""
    return {name: jax.ShapeDtypeStruct(shape, np.float32) for name, shape in named.items()}
