"""The parts with no parameter: gates, and joining and splitting wires."""

import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import jax.numpy as jnp

from ..protocol import Batch, Batches, Instance, Learner, OneOf, Space, saveable
from ._bits import Bits, Logic, Width

# Each gate's number of inputs, its function and its symbol.
_GATES: dict[str, tuple[int, Any, str]] = {
    "not": (1, lambda a: a ^ 1, "¬"),
    "and": (2, operator.and_, "∧"),
    "or": (2, operator.or_, "∨"),
    "xor": (2, operator.xor, "⊕"),
}


@saveable("circuit.gate")
@dataclass(frozen=True)
class Gate(Logic):
    """n gates of one kind, side by side."""

    name: Annotated[str, OneOf(tuple(_GATES), what="gate")]
    n: Width = 1

    def derive(self) -> dict[str, Any]:
        inputs, _, symbol = _GATES[self.name]
        return {"dom": Bits(self.n) ** inputs, "cod": Bits(self.n), "drawn_as": symbol}

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        return (_GATES[self.name][1](*inputs),)

    def slopes(self, state: None, inputs: Batches, d: Batches) -> Batches:
        gate = _GATES[self.name][1]
        flipped = (gate(*inputs[:i], x ^ 1, *inputs[i + 1 :]) for i, x in enumerate(inputs))
        return tuple(d[0] & (gate(*inputs) ^ output) for output in flipped)


def not_(n: int = 1) -> Learner:
    """Flip each bit of `Bits(n)`.

    Args:
        n: The wire's width.

    Returns:
        A learner with no parameter.

    Examples:
        >>> from paralearn import circuits
        >>> circuits.not_(2).implement({}, [0, 1])
        array([1, 0], dtype=uint8)
    """
    return Learner.of(Gate("not", n))


def and_(n: int = 1) -> Learner:
    """AND, bit by bit: `Bits(n) @ Bits(n)` to `Bits(n)`.

    It asks for a bit to flip only if that alone would flip its output, so (0, 0) asks for nothing.

    Args:
        n: Each wire's width.

    Returns:
        A learner with no parameter.

    Examples:
        >>> from paralearn import circuits
        >>> circuits.and_().request({}, ([0], [1]), [1])
        (array([1], dtype=uint8), array([1], dtype=uint8))
    """
    return Learner.of(Gate("and", n))


def or_(n: int = 1) -> Learner:
    """OR, bit by bit: `Bits(n) @ Bits(n)` to `Bits(n)`.

    Args:
        n: Each wire's width.

    Returns:
        A learner with no parameter.

    Examples:
        >>> from paralearn import circuits
        >>> circuits.or_(2).implement({}, ([0, 1], [0, 0]))
        array([0, 1], dtype=uint8)
    """
    return Learner.of(Gate("or", n))


def xor(n: int = 1) -> Learner:
    """XOR, bit by bit: `Bits(n) @ Bits(n)` to `Bits(n)`. It passes its slope to both inputs.

    Args:
        n: Each wire's width.

    Returns:
        A learner with no parameter.

    Examples:
        >>> from paralearn import circuits
        >>> circuits.xor(2).implement({}, ([1, 1], [0, 1]))
        array([1, 0], dtype=uint8)
    """
    return Learner.of(Gate("xor", n))


@saveable("circuit.recut")
@dataclass(frozen=True)
class Recut(Logic):
    """The same bits, on other wires."""

    dom: Annotated[Space, Instance(Space)]
    cod: Annotated[Space, Instance(Space)]
    drawn_as = "bar"

    def derive(self) -> dict[str, Any]:
        bits = all(isinstance(wire, Bits) for wire in self.dom @ self.cod)
        if not (bits and self.dom.size == self.cod.size > 0):
            raise ValueError(f"the bits of {self.dom} cannot be laid out as {self.cod}")
        return {"name": "join" if len(self.cod) == 1 else "split"}

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        return _laid_out(inputs, self.cod)

    def slopes(self, state: None, inputs: Batches, d: Batches) -> Batches:
        return _laid_out(d, self.dom)


def _laid_out(batches: Batches, space: Space) -> Batches:
    ends = list(itertools.accumulate(wire.size for wire in space))
    return tuple(jnp.split(jnp.concatenate(batches, axis=1), ends[:-1], axis=1))


def _apart_and_joined(widths: Sequence[int]) -> tuple[Space, Space]:
    if not widths:
        raise ValueError("give the width of each wire, as in join(2, 3) or split(2, 3)")
    apart = Space.of([Bits(n) for n in widths])
    return apart, Bits(apart.size)


def join(*widths: int) -> Learner:
    """Wires of these widths as one: `join(2, 3)` takes `Bits(2) @ Bits(3)` to `Bits(5)`.

    Args:
        widths: Those of the wires that it reads.

    Returns:
        A learner with no parameter.

    Examples:
        >>> from paralearn import circuits
        >>> circuits.join(1, 2).implement({}, ([1], [0, 1]))
        array([1, 0, 1], dtype=uint8)
    """
    return Learner.of(Recut(*_apart_and_joined(widths)))


def split(*widths: int) -> Learner:
    """One wire as several of these widths: `split(2, 3)` takes `Bits(5)` to `Bits(2) @ Bits(3)`.

    Args:
        widths: Those of the wires that it gives.

    Returns:
        A learner with no parameter.

    Examples:
        >>> from paralearn import circuits
        >>> circuits.split(1, 2).implement({}, [1, 0, 1])
        (array([1], dtype=uint8), array([0, 1], dtype=uint8))
    """
    return Learner.of(Recut(*reversed(_apart_and_joined(widths))))
