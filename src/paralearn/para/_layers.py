"""Reshaping, layer normalisation and dropout."""

from dataclasses import dataclass
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np

from ..protocol import Batch, Batches, Function, Para, R, Real, Tree, saveable, shapes


def _real_wire(space: Any, what: str) -> R:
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
        if _real_wire(self.dom, "reshaping").size != _real_wire(self.cod, "reshaping").size:
            raise ValueError(
                f"{self.dom} holds {self.dom.size} numbers, so it cannot be reshaped to "
                f"{self.cod}, which holds {self.cod.size}"
            )
        return {"name": "flatten" if self.cod.is_vector else "reshape"}

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        return (inputs[0].reshape(batch.rows, *self.cod.shape),)


def reshape(dom: R, cod: R) -> Para:
    """The same numbers, in row-major order, in another shape."""
    return Para.of(Reshape(dom, cod))


def flatten(space: R) -> Para:
    """From an array to the vector of its entries, in row-major order."""
    return reshape(space, R(_real_wire(space, "flatten").size))


@saveable("para.layer_norm")
@dataclass(frozen=True)
class LayerNorm(Function):
    dom: R
    epsilon: Annotated[float, Real(1e-30, what="layer_norm's epsilon")] = 1e-5
    name: str = "layer_norm"

    def derive(self) -> dict[str, Any]:
        if _real_wire(self.dom, "layer_norm").shape[-1] < 2:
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


def layer_norm(space: R, epsilon: float = 1e-5, *, name: str = "layer_norm") -> Para:
    """(a - mean) / √(variance + ε) * W + b, along the last axis (Ba, Kiros and Hinton, 2016)."""
    return Para.of(LayerNorm(space, epsilon, name))


@saveable("para.dropout")
@dataclass(frozen=True)
class Dropout(Function):
    """Its one buffer is a Threefry key: the seed, and the number of steps taken."""

    dom: R
    rate: Annotated[float, Real(below=1, what="dropout's rate")]
    name: str = "dropout"
    buffer_keys = ("key",)

    def derive(self) -> dict[str, Any]:
        return {"cod": _real_wire(self.dom, "dropout")}

    def init(self, seed: int) -> Tree:
        return {"key": np.array([seed, 0], np.uint32)}

    def forward(self, state: Tree, inputs: Batches, batch: Batch) -> tuple[Batches, Tree]:
        later = {"key": state["key"] + np.array([0, 1], np.uint32)}
        if not batch.training or not self.rate:
            return inputs, later
        key = jax.random.wrap_key_data(jnp.asarray(state["key"], np.uint32), impl="threefry2x32")
        # Bits, not floats, so that the mask is the same in every precision.
        kept = jax.random.bits(key, inputs[0].shape, np.uint32) >= np.uint32(self.rate * 2**32)
        return (jnp.where(kept, inputs[0] / (1 - self.rate), 0),), later


def dropout(space: R, rate: float, *, name: str = "dropout") -> Para:
    """In training, zero each entry with probability `rate` and divide the rest by 1 - rate.

    It is the identity when predicting or frozen. Its random state is a buffer, which each
    update advances (Srivastava et al., 2014).
    """
    return Para.of(Dropout(space, rate, name))
