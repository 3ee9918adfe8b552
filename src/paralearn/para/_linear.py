"""Dense layers, activations and fixed linear maps."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np

from ..protocol import (
    Activation,
    Array,
    Batch,
    Batches,
    Dense,
    Function,
    Instance,
    Para,
    R,
    Space,
    Sparse,
    Tree,
    Whole,
    check_scheme,
    draw_weights,
    fixed_array,
    identity,
    join,
    join_flat,
    saveable,
    shapes,
)
from ._steps import on_steps

_SPARSE_FAN_IN = 4096


@saveable("para.affine")
@dataclass(frozen=True)
class Affine(Function):
    """`Dense`, on the last axis of any shape or on a `Sparse` wire, with or without its bias."""

    dom: Annotated[R | Sparse, Instance(R | Sparse, "one real wire", what="a dense layer's input")]
    m: Annotated[int, Whole(1, what="a dense layer's outputs")]
    bias: Annotated[bool, Instance(bool, "True or False", what="a dense layer's bias")] = True
    scheme: str = "glorot"
    name: str = "dense"

    def derive(self) -> dict[str, Any]:
        check_scheme(self.scheme)
        if not len(self.dom):
            raise ValueError("a dense layer's inputs must be a whole number, at least 1; got 0")
        return {"cod": R(*self.dom.shape[:-1], self.m)}

    def init(self, seed: int) -> Tree:
        n, m = self.dom.shape[-1], self.m
        scheme, fan_in = self.scheme, n
        if isinstance(self.dom, Sparse):
            # A row reads few slots, however many there are. One output has no symmetry to break.
            scheme, fan_in = scheme if m > 1 else "zeros", _SPARSE_FAN_IN
        weights = {"W": draw_weights(seed, (n, m), scheme, fan_in, m)}
        return weights | ({"b": np.zeros(m, np.float32)} if self.bias else {})

    def template(self) -> Tree:
        return shapes(W=(self.dom.shape[-1], self.m)) | (shapes(b=(self.m,)) if self.bias else {})

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        (x,) = inputs
        W, sparse = state["W"], isinstance(self.dom, Sparse)
        sums = x.times(W) if sparse else x.reshape(-1, len(W)) @ W
        sums = sums + state["b"] if self.bias else sums
        return (sums.reshape(batch.rows, *self.dom.shape[:-1], self.m),)

    def to_vector(self, state: Tree) -> Array:
        return join_flat([state["W"].T, state["b"]] if self.bias else [state["W"].T])

    def from_vector(self, state: Tree, vector: Array) -> Tree:
        count = self.dom.shape[-1] * self.m
        weights = {"W": vector[:count].reshape(self.m, -1).T.copy()}
        return weights | ({"b": vector[count:]} if self.bias else {})


def dense(
    n: int | Space, m: int, bias: bool = True, *, init: str = "glorot", name: str = "dense"
) -> Para:
    """`a @ W + b`, on the last axis of its input.

    Args:
        n: The input: a real wire of any shape, a sequence of one, or a `Sparse` wire. A number
            means `R(n)`, and vectors side by side count as one.
        m: The size of the output's last axis.
        bias: Whether there is a b. It starts at 0.
        init: The weights start uniform, with the variance of "glorot", "he", "lecun", "zeros" or
            "pytorch", which is that of PyTorch's own layers.

    Returns:
        A Para with the parameter `{"W": (last axis, m), "b": (m,)}`.

    Raises:
        TypeError: The input is not real.

    Examples:
        >>> from paralearn import R, para
        >>> para.dense(3, 2).cod, para.dense(R(10, 3), 2).cod
        (R(2), R(10, 2))
    """
    if not isinstance(n, Space):
        n = R(Whole(1)(n, "a dense layer's inputs"))
    if len(n) > 1 and n.is_vector:
        return identity(n) >> dense(n.size, m, bias, init=init, name=name)

    def make(space: R) -> Function:
        plain = space.is_vector and bias is True
        return Dense(space.size, m, init, name) if plain else Affine(space, m, bias, init, name)

    return Para.of(on_steps(make, n))


def activation(function: str | Callable[[Array], Array], space: Space) -> Para:
    """A function σ on each entry, with no parameter.

    Args:
        function: A function of one number in `jax.numpy`, or one of the names identity, sigmoid,
            tanh, relu, leaky_relu, elu, gelu, silu, softplus and sin. Only a name can be saved.
        space: Real wires, or sequences of them.

    Returns:
        A Para from `space` to itself.

    Raises:
        ValueError: The name is unknown.

    Examples:
        >>> from paralearn import R, para
        >>> para.activation("relu", R(2)).implement({}, [-1, 2]).tolist()
        [0.0, 2.0]
    """
    return Para.of(on_steps(lambda wires: Activation(function, wires), space))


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
    """`a @ matrix` for a fixed (n, m) matrix, with no parameter: the inclusion FVect → Para.

    Args:
        matrix: Of shape (n, m). It is copied.

    Returns:
        A Para from `R(n)` to `R(m)`.

    Raises:
        ValueError: `matrix` has not two axes, or is not finite.

    Examples:
        >>> from paralearn import para
        >>> para.linear([[1], [-1]]).implement({}, [5, 3]).tolist()
        [2.0]
    """
    return Para.of(Linear(matrix))
