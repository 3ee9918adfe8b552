"""The bimonoid (Proposition 5.1), and the parts of a neuron (Example 5.3)."""

import functools
import operator
from dataclasses import dataclass
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np

from .._base.arrays import Tree
from .._base.registry import saveable
from .._base.settings import Instance, whole_number
from .._diagram.boxes import Batch, Function, Part
from .._diagram.messages import Feedback, Message, Request
from .._diagram.spaces import R, Space, Wire, as_space
from .._diagram.values import Batches
from .para import Para


@saveable("para.add")
@dataclass(frozen=True)
class Add(Function):
    space: Space
    count: int = 2
    stateless = True
    drawn_as = "add"

    def derive(self) -> dict[str, Any]:
        if not all(isinstance(wire, R) for wire in as_space(self.space)):
            raise TypeError(f"only real wires can be added; got {self.space}")
        name = "add" if self.count else "zero"
        return {"dom": _power(self.space, self.count), "cod": self.space, "name": name}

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

    def derive(self) -> dict[str, Any]:
        if not all(wire.numeric for wire in as_space(self.space)):
            raise TypeError(f"requests on {self.space} cannot be added, so it cannot be copied")
        name = "copy" if self.count else "discard"
        return {"dom": self.space, "cod": _power(self.space, self.count), "name": name}

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        return inputs * self.count


@saveable("learn.copy")
@dataclass(frozen=True)
class CopyOfSet(Part):
    """δ on Python values, which no Para can hold. A request passes where its readers agree."""

    dom: Annotated[Wire, Instance(Wire)]
    count: int = 2
    stateless = uses_weights = True
    drawn_as = "copy"

    def derive(self) -> dict[str, Any]:
        return {"cod": _power(self.dom, self.count), "name": "copy" if self.count else "discard"}

    def forward(self, state: None, inputs: Batches, batch: Batch) -> tuple[Batches, Any]:
        return inputs * self.count, inputs[0]

    def backward(
        self, state: None, residual: Any, feedback: Feedback
    ) -> tuple[None, list[Message]]:
        differs = self.dom.reads(None).value
        new, agree = residual, np.ones(feedback.rows, bool)
        for asked in feedback.requests:
            wants = differs(residual, asked) > 0
            agree &= ~wants | (differs(residual, new) == 0) | (differs(new, asked) == 0)
            new = np.where(wants, asked, new)
        return None, [Request(np.where(agree, new, residual))]


def _power(space: Space, count: int) -> Space:
    if whole_number(count, "count") * len(space) > 10**7:
        raise ValueError(f"{count} copies of {space} are past the limit of ten million wires")
    return space**count


def add(space: Space, count: int = 2) -> Para:
    """μ: the sum of `count` values, from `space ** count` to `space`.

    Like any Para with no parameter, it also composes with learners as it is.

    Args:
        space: Real wires, or sequences of them.
        count: How many values it adds.

    Returns:
        A Para with no parameter.

    Examples:
        >>> import paralearn as plr
        >>> plr.para.add(plr.R(1)).implement({}, ([1], [2]))
        array([3.], dtype=float32)
    """
    return Para.of(Add(space, count))


def zero(space: Space) -> Para:
    """η: the constant 0.

    Args:
        space: Real wires.

    Returns:
        A Para from `R(0)` to `space`.

    Examples:
        >>> from paralearn import R, para
        >>> para.zero(R(2)).implement({}, ()).tolist()
        [0.0, 0.0]
    """
    return add(space, 0)


def copy(space: Space, count: int = 2) -> Para:
    """δ: `count` copies of a value. Going back, their slopes add.

    On whole numbers, which have no slopes, a request passes where the readers that want a change
    agree on it. Like any Para with no parameter, it also composes with learners as it is.

    Args:
        space: Any wires of numbers.
        count: How many copies it makes.

    Returns:
        A Para from `space` to `space ** count`.

    Examples:
        >>> import paralearn as plr
        >>> layer = plr.Backprop()(plr.para.dense(2, 1))
        >>> plr.para.copy(plr.R(2)) >> layer @ layer
        <Learner R(2) -> R(1) @ R(1): copy, dense, dense_2>
    """
    return Para.of(Copy(space, count))


def discard(space: Space) -> Para:
    """ε: ignores a value, and so requests no change to it.

    Args:
        space: Any wires of numbers.

    Returns:
        A Para from `space` to `R(0)`.

    Examples:
        >>> import paralearn as plr
        >>> first = plr.identity(plr.R(1)) @ plr.para.discard(plr.R(1))
        >>> first.implement({}, ([1], [2])).tolist()
        [1.0]
    """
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
    """λ(w, x) = wx, from R(1) to R(1). w starts uniform in [-1, 1].

    Returns:
        A Para whose one part is "scale".

    Examples:
        >>> from paralearn import para
        >>> f = para.scale()
        >>> f.implement(f.from_vector([2.0]), [3]).tolist()
        [6.0]
    """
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
    """β(w) = w, from R(0) to R(1). w starts at 0.

    Returns:
        A Para whose one part is "bias".

    Examples:
        >>> from paralearn import para
        >>> f = para.bias()
        >>> f.implement(f.from_vector([2.0]), ()).tolist()
        [2.0]
    """
    return Para.of(Bias())
