"""Dense layers, activations and fixed linear maps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from ..protocol import (
    Activation,
    Array,
    Batch,
    Batches,
    Dense,
    Function,
    Para,
    R,
    Seq,
    Space,
    as_space,
    fixed_array,
    join,
    saveable,
)


def dense(n: int, m: int, *, init: str = "glorot", name: str = "dense") -> Para:
    """`a @ W + b`, from R(n) to R(m), with the parameter `{"W": (n, m), "b": (m,)}`.

    The weights start uniform, with the variance of `init`: "glorot", "he", "lecun" or "zeros".
    """
    return Para.of(Dense(n, m, init, name))


def activation(function: str | Callable[[Array], Array], space: Space) -> Para:
    """σ on each coordinate, by name or as a function of one number.

    The names are identity, sigmoid, tanh, relu, leaky_relu, elu, gelu, silu, softplus and sin.
    """
    if any(isinstance(wire, Seq) for wire in as_space(space, "an activation's space")):
        raise TypeError(f"on the sequences of {space}, use each(activation(function, item))")
    return Para.of(Activation(function, space))


@saveable("para.linear")
@dataclass(frozen=True, eq=False)
class Linear(Function):
    matrix: np.ndarray
    name = "linear"
    stateless = True

    def derive(self) -> dict[str, Any]:
        matrix = fixed_array(self.matrix, "a linear map's matrix")
        if matrix.ndim != 2:
            raise ValueError(f"a linear map's matrix must have two axes; got {matrix.shape}")
        return {"matrix": matrix, "dom": R(matrix.shape[0]), "cod": R(matrix.shape[1])}

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        x = join(inputs) if inputs else jnp.zeros((batch.rows, 0), batch.dtype)
        return (x @ self.matrix.astype(batch.dtype),)[: len(self.cod)]


def linear(matrix: Any) -> Para:
    """`a @ matrix` for a fixed (n, m) matrix, with no parameter: the inclusion FVect → Para."""
    return Para.of(Linear(matrix))
