"""The product of two matrices, which dense layers and convolutions both are."""

from typing import Any, NamedTuple

import numpy as np

from .buffers import Buffer, Lines, PerRow
from .call_table import Call
from .compiler import Fixed, has_many_registers
from .language import Pointer, Value, Variable, lanes_of, loop, minimum, stack, zeros
from .updates import Update


class Grid(NamedTuple):
    """A matrix that is read number by number. Each axis has a stride, or a table of offsets."""

    start: Any
    down: Any
    across: Any
    height: Any
    width: Any


class Written(NamedTuple):
    """Where a product is stored, after any bias is added."""

    start: Any
    bias: Any = None


def as_grid(x: Buffer) -> Grid:
    return Grid(x.first_line, x.stride, Fixed(1), x.height, x.width)


def transposed_grid(x: Buffer, columns: range) -> Grid:
    """Some columns of a buffer, as the lines of a grid."""
    start = PerRow(x.start + columns.start, x.lines * x.stride)
    return Grid(start, Fixed(1), x.stride, len(columns), x.height)


def _offset(axis: Any, index: Any) -> Any:
    return axis[index].astype(np.int64) if isinstance(axis, Pointer) else index * axis


def product(
    c: Update | Written, stride: Value, a: Grid, b: Lines, columns: Any, tall: int, wide: int
) -> None:
    """Send a @ b to c, in a range of `columns`, by tiles of `tall` lines and `wide` vectors."""
    lanes, dtype = b.start.lanes, b.start.dtype
    apply = c.applier() if isinstance(c, Update) else None
    for j in loop(columns[1], wide * lanes, columns[0]):
        for i in loop(a.height, tall):
            # A ragged tile repeats its last line.
            lines = [minimum(a.height - 1, i + h) for h in range(tall)]
            starts = [a.start + _offset(a.down, line) for line in lines]
            bias = c.bias if isinstance(c, Written) else None
            first = [
                zeros(dtype) if bias is None else bias.load(j + v * lanes) for v in range(wide)
            ]
            tile = [[Variable(vector) for vector in first] for _ in lines]
            for k in loop(a.width):
                at, vectors = _offset(a.across, k), b.line(k) + j
                row = [vectors.load(v * lanes) for v in range(wide)]
                for start, sums in zip(starts, tile, strict=True):
                    x = start[at]
                    for vector, cell in zip(row, sums, strict=True):
                        cell += x * vector
            # An optimiser's formula is long, so it is written once and loops over the tile.
            spill = stack(tall * wide, dtype) if apply else None
            for h, (line, sums) in enumerate(zip(lines, tile, strict=True)):
                to = spill + h * wide * lanes if spill else c.start + (line * stride + j)
                for v, cell in enumerate(sums):
                    to.store(v * lanes, cell.now())
            if apply and spill:
                for left in loop(minimum(a.height - i, tall)):
                    for v in range(wide):
                        gradient = spill.load((left * wide + v) * lanes)
                        apply((i + left) * stride + j + v * lanes, gradient)


def strips(width: int, lanes: int, widest: int) -> list[tuple[tuple[int, int], Fixed]]:
    """Ranges of columns, and how many vectors wide the strips are that cover each."""
    vectors = -(-width // lanes)
    whole = vectors - vectors % widest
    found = [((0, whole * lanes), widest), ((whole * lanes, vectors * lanes), vectors - whole)]
    return [(columns, Fixed(wide)) for columns, wide in found if columns[0] < columns[1]]


def multiply(
    c: Any, stride: int, a: Any, b: Any, width: int, dtype: Any, height: int = 8
) -> list[Call]:
    """The calls that send a @ b, which is `width` wide, to c. `height` may be that of a."""
    tall, widest = (8, 3) if has_many_registers() else (4, 1)
    if height % tall and 8 < height < 32:  # Such as the 9 or 27 weights of a first convolution.
        tall = min(range(tall, tall // 2, -1), key=lambda h: -(-height // h) * h)
    lanes = lanes_of(dtype)
    widest = 2 if -(-width // lanes) % widest == 1 else widest
    return [
        Call(product, (c, stride, a, b, columns, Fixed(tall), wide))
        for columns, wide in strips(width, lanes, widest)
    ]
