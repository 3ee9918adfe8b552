"""The bimonoid (Proposition 5.1), and the parts of a neuron (Example 5.3)."""

import functools
import operator
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from .._base.arrays import Tree
from .._base.registry import saveable
from .._base.settings import whole_number
from .._diagram.boxes import Batch, Function
from .._diagram.spaces import R, Space, as_space
from .._diagram.values import Batches
from .para import Para


@saveable("para.add")
@dataclass(frozen=True)
class Add(Function):
    space: Space
    count: int = 2
    stateless = True
    drawn_as = "add"

    def __post_init__(self) -> None:
        if not all(isinstance(wire, R) for wire in as_space(self.space)):
            raise TypeError(f"only real wires can be added; got {self.space}")
        object.__setattr__(self, "dom", _power(self.space, self.count))
        object.__setattr__(self, "cod", self.space)
        object.__setattr__(self, "name", "add" if self.count else "zero")

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        if not self.count:
            return tuple(jnp.zeros((batch.rows, *wire.shape), batch.dtype) for wire in self.space)
        n = len(self.space)
        return tuple(functools.reduce(operator.add, inputs[i::n]) for i in range(n))


@saveable("para.copy")
@dataclass(frozen=True)
class Copy(Function):
    space: Space
    count: int = 2
    stateless = True
    drawn_as = "copy"

    def __post_init__(self) -> None:
        if not all(wire.numeric for wire in as_space(self.space)):
            raise TypeError(f"requests on {self.space} cannot be added, so it cannot be copied")
        object.__setattr__(self, "dom", self.space)
        object.__setattr__(self, "cod", _power(self.space, self.count))
        object.__setattr__(self, "name", "copy" if self.count else "discard")

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        return inputs * self.count


def _power(space: Space, count: int) -> Space:
    if whole_number(count, "count") * len(space) > 10**7:
        raise ValueError(f"{count} copies of {space} are past the limit of ten million wires")
    return space**count


def add(space: Space, count: int = 2) -> Para:
    """μ: the sum of `count` values."""
    return Para.of(Add(space, count))


def zero(space: Space) -> Para:
    """η: the constant 0."""
    return add(space, 0)


def copy(space: Space, count: int = 2) -> Para:
    """δ: `count` copies of a value. Going back, their slopes add."""
    return Para.of(Copy(space, count))


def discard(space: Space) -> Para:
    """ε: ignores a value, and so requests no change to it."""
    return copy(space, 0)


@saveable("para.scale")
@dataclass(frozen=True)
class Scale(Function):
    dom = cod = R(1)
    name = "scale"
    drawn_as = "λ"

    def init(self, seed: int) -> Tree:
        return np.random.default_rng(seed).uniform(-1, 1, 1).astype(np.float32)

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        return (state * inputs[0],)


def scale() -> Para:
    """λ(w, x) = wx, from R(1) to R(1). w starts uniform in [-1, 1]."""
    return Para.of(Scale())


@saveable("para.bias")
@dataclass(frozen=True)
class Bias(Function):
    dom, cod = R(0), R(1)
    name = "bias"
    drawn_as = "β"

    def init(self, seed: int) -> Tree:
        return np.zeros(1, np.float32)

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        return (jnp.broadcast_to(state, (batch.rows, 1)),)


def bias() -> Para:
    """β(w) = w, from R(0) to R(1). w starts at 0."""
    return Para.of(Bias())
