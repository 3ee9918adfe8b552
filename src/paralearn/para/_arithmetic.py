"""Functions with no parameter: arithmetic on wires, and joining and slicing them."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from types import EllipsisType
from typing import Annotated, Any, TypeAlias

import jax.numpy as jnp
import numpy as np

from ..protocol import (
    Array,
    Batch,
    Batches,
    CompositionError,
    Function,
    Index,
    Instance,
    OneOf,
    Para,
    R,
    Real,
    Seq,
    Space,
    Wire,
    as_space,
    identity,
    saveable,
)
from ._steps import on_steps

Key: TypeAlias = int | slice | EllipsisType

# How many wires each operation takes, whether it takes a number too, its symbol and its formula.
OPERATIONS: dict[str, tuple[int, bool, str | None, Callable[..., Array]]] = {
    "subtract": (2, False, "−", operator.sub),
    "multiply": (2, False, "×", operator.mul),
    "divide": (2, False, "÷", operator.truediv),
    "shift": (1, True, None, operator.add),
    "times": (1, True, None, operator.mul),
    "power": (1, True, None, lambda x, k: x ** (int(k) if k.is_integer() else k)),
    "exp": (1, False, None, jnp.exp),
    "log": (1, False, None, jnp.log),
    "abs": (1, False, None, lambda x: x * jnp.sign(x)),  # Its slope at 0 is 0.
}


@saveable("para.pointwise")
@dataclass(frozen=True)
class Pointwise(Function):
    operation: Annotated[str, OneOf(OPERATIONS, what="operation")]
    cod: Annotated[R, Instance(R, "one real wire", what="the operand of arithmetic")]
    number: Annotated[float | None, Real(-np.inf, what="a number in arithmetic")] = None
    stateless = True

    def derive(self) -> dict[str, Any]:
        wires, numbered, symbol, _ = OPERATIONS[self.operation]
        if numbered == (self.number is None):
            raise ValueError(f"{self.operation!r} takes {'a' if numbered else 'no'} number")
        return {"name": self.operation, "dom": self.cod**wires, "drawn_as": symbol}

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        numbers = () if self.number is None else (self.number,)
        return (OPERATIONS[self.operation][-1](*map(jnp.asarray, inputs), *numbers),)


def multiply(space: Wire) -> Para:
    """The product of two values, entry by entry, as in a gate.

    Args:
        space: One real wire, or a sequence of one.

    Returns:
        A Para `space @ space → space`.

    Examples:
        >>> from paralearn import R, para
        >>> para.multiply(R(2)).implement({}, ([1, 2], [3, 4])).tolist()
        [3.0, 8.0]
    """
    return Para.of(on_steps(lambda item: Pointwise("multiply", item), space))


@saveable("para.concatenate")
@dataclass(frozen=True)
class Concatenate(Function):
    dom: Annotated[Space, Instance(Space)]
    #: Counted from the end.
    axis: int
    name = "concatenate"
    stateless = True

    def derive(self) -> dict[str, Any]:
        if not len(self.dom) or not all(isinstance(wire, R) for wire in self.dom):
            raise TypeError(f"only real wires can be joined; got {self.dom}")
        shapes = [list(wire.shape) for wire in self.dom]
        if not all(-len(shape) <= self.axis < 0 for shape in shapes):
            raise CompositionError(f"cannot join {self.dom}: a wire has no axis {self.axis}")
        total = sum(shape[self.axis] for shape in shapes)
        for shape in shapes:
            shape[self.axis] = total
        if any(shape != shapes[0] for shape in shapes):
            raise CompositionError(f"cannot join {self.dom}: their other axes differ in size")
        return {"cod": R(*shapes[0])}

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        return (jnp.concatenate(inputs, self.axis),)


def concatenate(space: Space, axis: int = -1) -> Para:
    """Join wires along an axis, as a U-Net joins the channels of two images.

    Args:
        space: Real wires, or sequences of them, that differ in size along that axis at most.
        axis: An axis of one value. A sequence's axis 0, its steps, cannot be joined.

    Returns:
        A Para from `space` to one wire.

    Raises:
        CompositionError: The wires have no such axis, or differ along another.

    Examples:
        >>> from paralearn import R, para
        >>> para.concatenate(R(8, 8, 3) @ R(8, 8, 16)).cod
        R(8, 8, 19)
    """
    if not len(as_space(space, "what is joined")):
        raise TypeError("there are no wires to join")
    own = len(space.wires[0].shape)
    axes = own + isinstance(space.wires[0], Seq)
    if not _is_whole(axis) or not -axes <= axis < axes:
        raise CompositionError(f"cannot join {space}: there is no axis {axis!r}")
    if (from_end := int(axis) % axes - axes) < -own:
        raise CompositionError(f"cannot join {space} along their steps")
    if space.is_vector:  # Para is strict, so these need no box.
        return identity(space) >> identity(R(space.size))
    return Para.of(on_steps(lambda wires: Concatenate(wires, from_end), space))


@saveable("para.slice")
@dataclass(frozen=True)
class Slice(Function):
    dom: Annotated[R | Index, Instance(R | Index, "one wire of numbers", what="what is sliced")]
    #: For each axis, a position or the arguments of a `slice`.
    keys: tuple[int | tuple[int | None, ...], ...]
    name = "slice"
    stateless = True

    def derive(self) -> dict[str, Any]:
        shape = []
        for axis, (n, key) in enumerate(zip(self.dom.shape, self._keys, strict=True)):
            cut = isinstance(key, slice)
            for end in (key.start, key.stop) if isinstance(key, slice) else (key,):
                if end is not None and not -n <= end < n + cut:
                    raise IndexError(f"{end} is out of range for an axis of {n} in {self.dom}")
            if isinstance(key, slice):
                shape.append(len(range(n)[key]))
                if not shape[-1]:
                    raise IndexError(f"the slice leaves nothing of axis {axis} of {self.dom}")
        whole = isinstance(self.dom, Index)
        return {"cod": Index(self.dom.count, *shape) if whole else R(*shape or [1])}  # type: ignore[union-attr]

    @property
    def _keys(self) -> list[int | slice]:
        return [slice(*key) if isinstance(key, tuple) else operator.index(key) for key in self.keys]

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        return (inputs[0][:, *self._keys].reshape(batch.rows, *self.cod.wires[0].shape),)


def sliced(space: Wire, key: Key | tuple[Key, ...]) -> Para:
    """`value[key]`, for positions, slices and `...`."""
    keys = list(key) if isinstance(key, tuple) else [key]
    steps = isinstance(space, Seq)
    gaps = [i for i, item in enumerate(keys) if item is ...]
    spare = len(space.shape) + steps - len(keys) + len(gaps)
    if spare < 0 or len(gaps) > 1:
        raise IndexError(f"there are too many indices for {space}")
    gap = gaps[0] if gaps else len(keys)
    keys[gap : gap + 1] = [slice(None)] * spare
    plain = [_plain(item) for item in keys]
    if steps and plain.pop(0) != (None, None, None):
        raise IndexError(f"the steps of {space} cannot be sliced; for the last, use para.last")
    return Para.of(on_steps(lambda item: Slice(item, tuple(plain)), space))


def _plain(key: Any) -> int | tuple[int | None, ...]:
    if _is_whole(key):
        return int(key)
    if isinstance(key, slice):
        ends = key.start, key.stop, key.step
        if all(end is None or _is_whole(end) for end in ends):
            return tuple(end if end is None else int(end) for end in ends)
    raise TypeError(f"a wire is indexed by whole numbers, slices and '...'; got {key!r}")


def _is_whole(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)
