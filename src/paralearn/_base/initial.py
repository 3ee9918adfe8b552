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
    """Refuse a scheme that `draw_weights` does not know, when a box is made.

    Args:
        scheme: "glorot", "he", "lecun", "pytorch" or "zeros".

    Raises:
        ValueError: It is none of those.

    Examples:
        >>> from paralearn.protocol import check_scheme
        >>> check_scheme("ones")
        Traceback (most recent call last):
        ValueError: unknown init 'ones'; use one of glorot, he, lecun, pytorch, zeros
    """
    if not isinstance(scheme, str) or scheme not in VARIANCES:
        raise ValueError(f"unknown init {scheme!r}; use one of {', '.join(VARIANCES)}")


def draw_weights(
    seed: int, shape: tuple[int, ...], scheme: str, fan_in: Any, fan_out: Any
) -> Array:
    """Uniform weights of the scheme's variance. NumPy draws them, so that nothing compiles.

    Args:
        seed: The seed that `init` was given.
        shape: That of the result.
        scheme: "glorot", "he", "lecun", "pytorch" or "zeros".
        fan_in, fan_out: How many weights enter each output, and how many leave each input.

    Returns:
        A float32 array.

    Examples:
        >>> from paralearn.protocol import draw_weights
        >>> round(float(draw_weights(0, (50, 200), "he", 50, 200).std()), 2)  # √(2 / 50)
        0.2
    """
    unit = 2 * np.random.default_rng(seed).random(shape, np.float32) - 1
    return unit * np.sqrt(3 * VARIANCES[scheme](fan_in, fan_out)).astype(np.float32)


def shapes(**named: tuple[int, ...]) -> Tree:
    """A template of float32 arrays.

    Args:
        named: Each array's shape, by its key.

    Returns:
        What a box's `template` returns: a `jax.ShapeDtypeStruct` for each key.

    Examples:
        >>> from paralearn.protocol import shapes
        >>> shapes(W=(2, 3), b=(3,))["W"].shape
        (2, 3)
    """
    return {name: jax.ShapeDtypeStruct(shape, np.float32) for name, shape in named.items()}
