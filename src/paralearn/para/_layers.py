"""Reshaping, layer normalisation, dropout and noise."""

from dataclasses import dataclass
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np

from ..protocol import Array, Batch, Batches, Function, Para, R, Real, Seq, Tree, saveable, shapes
from ._steps import on_steps


def real_wire(space: Any, what: str) -> R:
    if not isinstance(space, R) or not len(space):
        raise TypeError(f"{what} needs one real wire, such as R(3) or R(8, 8, 1); got {space!r}")
    return space


@saveable("para.reshape")
@dataclass(frozen=True)
class Reshape(Function):
    dom: R
    cod: R
    stateless = True

    def derive(self) -> dict[str, Any]:
        if real_wire(self.dom, "reshaping").size != real_wire(self.cod, "reshaping").size:
            raise ValueError(
                f"{self.dom} holds {self.dom.size} numbers, so it cannot be reshaped to "
                f"{self.cod}, which holds {self.cod.size}"
            )
        return {"name": "flatten" if self.cod.is_vector else "reshape"}

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        return (inputs[0].reshape(batch.rows, *self.cod.shape),)


def reshape(dom: R, cod: R) -> Para:
    """The same numbers, in row-major order, in another shape.

    Args:
        dom, cod: One real wire each.

    Returns:
        A Para with no parameter.

    Raises:
        ValueError: The two wires differ in size.

    Examples:
        >>> from paralearn import R, para
        >>> para.reshape(R(4), R(2, 2)).implement({}, [1, 2, 3, 4]).tolist()
        [[1.0, 2.0], [3.0, 4.0]]
    """
    return Para.of(Reshape(dom, cod))


def flatten(space: R) -> Para:
    """From an array to the vector of its entries, in row-major order.

    Args:
        space: One real wire of any shape.

    Returns:
        A Para to `R(space.size)`, with no parameter.

    Examples:
        >>> from paralearn import R, para
        >>> para.flatten(R(28, 28, 1)).cod
        R(784)
    """
    return reshape(space, R(real_wire(space, "flatten").size))


@saveable("para.layer_norm")
@dataclass(frozen=True)
class LayerNorm(Function):
    dom: R
    epsilon: Annotated[float, Real(1e-30, what="layer_norm's epsilon")] = 1e-5
    name: str = "layer_norm"

    def derive(self) -> dict[str, Any]:
        if real_wire(self.dom, "layer_norm").shape[-1] < 2:
            raise ValueError(f"layer_norm would erase {self.dom}: its last axis has one entry")
        return {"cod": self.dom}

    def init(self, seed: int) -> Tree:
        n = self.dom.shape[-1]
        return {"W": np.ones(n, np.float32), "b": np.zeros(n, np.float32)}

    def template(self) -> Tree:
        return shapes(W=self.dom.shape[-1:], b=self.dom.shape[-1:])

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        centred = inputs[0] - jnp.mean(inputs[0], -1, keepdims=True)
        variance = jnp.mean(centred**2, -1, keepdims=True)
        return (centred * jax.lax.rsqrt(variance + self.epsilon) * state["W"] + state["b"],)


def layer_norm(space: R | Seq, epsilon: float = 1e-5, *, name: str = "layer_norm") -> Para:
    """(a - mean) / √(variance + ε) * W + b, along the last axis (Ba, Kiros and Hinton, 2016).

    Args:
        space: One real wire, or a sequence of one. W and b are as long as its last axis.
        epsilon: ε, which keeps the divisor from 0.

    Returns:
        A Para from `space` to itself.

    Raises:
        ValueError: The last axis has one entry.

    Examples:
        >>> from paralearn import R, para
        >>> f = para.layer_norm(R(2))
        >>> f.implement(f.init(), [10, 30]).round(3).tolist()
        [-1.0, 1.0]
    """
    return Para.of(on_steps(lambda item: LayerNorm(item, epsilon, name), space))


class Random(Function):
    """Disturbs its input in training. Its buffer is a Threefry key: the seed, and the steps."""

    buffer_keys = ("key",)

    def derive(self) -> dict[str, Any]:
        return {"cod": real_wire(self.dom, type(self).__name__.lower())}

    def init(self, seed: int) -> Tree:
        return {"key": np.array([seed, 0], np.uint32)}

    def forward(self, state: Tree, inputs: Batches, batch: Batch) -> tuple[Batches, Tree]:
        later = {"key": state["key"] + np.array([0, 1], np.uint32)}
        if not batch.training:
            return inputs, later
        key = jax.random.wrap_key_data(jnp.asarray(state["key"], np.uint32), impl="threefry2x32")
        return (self.disturb(key, inputs[0]),), later

    def disturb(self, key: jax.Array, x: Array) -> Array:
        raise NotImplementedError


@saveable("para.dropout")
@dataclass(frozen=True)
class Dropout(Random):
    dom: R
    rate: Annotated[float, Real(below=1, what="dropout's rate")]
    name: str = "dropout"

    def disturb(self, key: jax.Array, x: Array) -> Array:
        if not self.rate:
            return x
        # Bits, not floats, so that the mask is the same in every precision.
        kept = jax.random.bits(key, x.shape, np.uint32) >= np.uint32(self.rate * 2**32)
        return jnp.where(kept, x / (1 - self.rate), 0)


def dropout(space: R | Seq, rate: float, *, name: str = "dropout") -> Para:
    """In training, zero entries at random and scale up the rest (Srivastava et al., 2014).

    It is the identity when predicting or frozen. Each update advances its random state.

    Args:
        space: One real wire, or a sequence of one.
        rate: The chance that an entry is dropped, from 0 to under 1.

    Returns:
        A Para from `space` to itself.

    Examples:
        >>> from paralearn import R, para
        >>> f = para.dropout(R(2), 0.5)
        >>> f.implement(f.init(), [1, 2]).tolist()
        [1.0, 2.0]
    """
    return Para.of(on_steps(lambda item: Dropout(item, rate, name), space))


@saveable("para.noise")
@dataclass(frozen=True)
class Noise(Random):
    dom: R
    std: Annotated[float, Real(what="noise's std")] = 1.0
    name: str = "noise"

    def disturb(self, key: jax.Array, x: Array) -> Array:
        return x + self.std * jax.random.normal(key, x.shape, np.float32).astype(x.dtype)


def noise(space: R | Seq, std: float = 1.0, *, name: str = "noise") -> Para:
    """In training, add Gaussian noise to each entry.

    Like `dropout`, it is the identity when predicting or frozen. For noise alone, put `zero(space)`
    in front.

    Args:
        space: One real wire, or a sequence of one.
        std: The noise's standard deviation.

    Returns:
        A Para from `space` to itself.

    Examples:
        A variational autoencoder's code is a sample in training, and the mean when predicting.

        >>> from paralearn import R, diagram, para
        >>> @diagram(R(2), R(2))
        ... def sample(mean, spread):
        ...     return mean + spread * (para.zero(R(2)) >> para.noise(R(2)))()
        >>> sample.implement(sample.init(), ([1, 2], [5, 5])).tolist()
        [1.0, 2.0]
    """
    return Para.of(on_steps(lambda item: Noise(item, std, name), space))
