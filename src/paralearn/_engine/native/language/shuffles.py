"""What a kernel does across the lanes of its vectors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .values import Value, minimum, named, where


def _listed(numbers: Sequence[int]) -> str:
    return "<" + ", ".join(f"i32 {n}" for n in numbers) + ">"


def iota(lanes: int) -> Value:
    """Each lane's number, as int32."""
    return Value(_listed(range(lanes)), np.int32, lanes)


def first_lanes(count: Value, lanes: int) -> Value:
    """A mask of the first `count` lanes, or of all."""
    return iota(lanes) < minimum(count, lanes).astype(np.int32)


def any_lane(mask: Value) -> Value:
    bits = named(f"bitcast {mask} to i{mask.lanes}")
    return Value(named(f"icmp ne i{mask.lanes} {bits}, 0"), bool)


def _shuffle(a: Value, b: Value, picks: Sequence[int]) -> Value:
    instruction = f"shufflevector {a}, {b}, <{len(picks)} x i32> {_listed(picks)}"
    return Value(named(instruction), a.dtype, len(picks))


def _fold(x: Value, join: Callable[[Value, Value], Any]) -> Value:
    while (lanes := x.lanes) > 1:
        x = join(_shuffle(x, x, range(lanes // 2)), _shuffle(x, x, range(lanes // 2, lanes)))
    return x[0]


def total(x: Value) -> Value:
    return _fold(x, lambda a, b: a + b)


def largest(x: Value) -> Value:
    return _fold(x, lambda a, b: where(a > b, a, b))


def _exchange(a: Value, b: Value, size: int) -> tuple[Value, Value]:
    """Swap the odd runs of `size` lanes in a with the even runs in b."""
    lanes = a.lanes
    first = [i + (lanes - size if i & size else 0) for i in range(lanes)]
    return _shuffle(a, b, first), _shuffle(a, b, [i + size for i in first])


def totals(vectors: Sequence[Value]) -> Value:
    """The sum of each of a square of vectors, in a lane of its own."""
    while (half := len(vectors) // 2) > 0:
        pairs = (_exchange(vectors[i], vectors[i + half], half) for i in range(half))
        vectors = [a + b for a, b in pairs]
    return vectors[0]


def transposed(vectors: Sequence[Value]) -> list[Value]:
    """The columns of a square of vectors."""
    square, size = list(vectors), len(vectors)
    while size := size // 2:
        for i in range(len(square)):
            if not i & size:
                square[i], square[i + size] = _exchange(square[i], square[i + size], size)
    return square
