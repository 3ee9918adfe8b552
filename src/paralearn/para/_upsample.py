"""Upsampling, the way back from pooling."""

from dataclasses import dataclass
from typing import Annotated, Any

import jax
import jax.numpy as jnp

from ..protocol import Batch, Batches, Function, OneOf, Para, R, Whole, saveable
from ._layers import real_wire


@saveable("para.upsample")
@dataclass(frozen=True)
class Upsample(Function):
    dom: R
    factor: Annotated[int, Whole(1, what="upsample's factor")]
    mode: Annotated[str, OneOf(("nearest", "linear"), what="mode")] = "nearest"
    name = "upsample"
    stateless = True

    def derive(self) -> dict[str, Any]:
        *extent, channels = real_wire(self.dom, "upsample").shape
        if not extent:
            raise TypeError(f"upsample needs channels last, as in R(8, 8, 1); got {self.dom}")
        return {"cod": R(*(n * self.factor for n in extent), channels)}

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        (x,) = inputs
        if self.mode == "linear":
            return (jax.image.resize(x, (batch.rows, *self.cod.wires[0].shape), "linear"),)
        for axis in range(1, x.ndim - 1):
            x = jnp.repeat(x, self.factor, axis)
        return (x,)


def upsample(space: R, factor: int = 2, mode: str = "nearest") -> Para:
    """Enlarge a signal or an image, as PyTorch's `Upsample` does.

    Args:
        space: `R(length, c)` or `R(height, width, c)`, with the channels last.
        factor: How many times longer each axis but the last becomes.
        mode: "nearest" repeats each entry, and "linear" interpolates between entries.

    Returns:
        A Para with no parameter.

    Examples:
        >>> from paralearn import R, para
        >>> para.upsample(R(2, 1)).implement({}, [[1], [5]]).ravel().tolist()
        [1.0, 1.0, 5.0, 5.0]
    """
    return Para.of(Upsample(space, factor, mode))
