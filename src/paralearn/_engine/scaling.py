"""An error and its α, apart."""

import functools

from .._diagram.error import Error
from ..errors import Scaled


@functools.singledispatch
def unscaled(error: Error, size: int) -> tuple[Error, float]:
    """An error with no α, and the factor that gives `error` on a wire of this size."""
    return error, 1.0


@unscaled.register
def _(error: Scaled, size: int) -> tuple[Error, float]:
    base, factor = unscaled(error.base, size)
    return base, factor * error.factor(size)
