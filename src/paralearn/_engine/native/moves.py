"""The kernels that move numbers from one layout to another, or treat each number alike."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .buffers import Coming, Lines, Squares
from .language import Pointer, Value, first_lanes, loop, minimum, transposed, when, where

#: How many rows past its batch a kernel may look up, to prefetch them.
ROWS_AHEAD = 4


class Stretches(NamedTuple):
    """Stretches of numbers: `pitch` apart within a row, whose rows are `stride` apart."""

    start: Any
    stride: Any
    pitch: Any


def gather(out: Lines, rows: Coming) -> None:
    """Copy this step's rows of the data, and ask for those that come next."""
    for row in loop(out.height):
        source, later = rows.row(row), rows.row(row + ROWS_AHEAD)
        for i in out.columns():
            out.line(row).store(i, source.load(i, out.start.lanes, out.real(i)))
            later.prefetch(i)
        later.prefetch(out.width - 1)


def copy_stretch(out: Pointer, source: Pointer, width: Value) -> None:
    """Within a kernel, copy exactly `width` numbers."""
    whole = width & -out.lanes
    for i in loop(whole, out.lanes):
        out.store(i, source.load(i))
    with when(whole < width):
        mask = first_lanes(width - whole, out.lanes)
        out.store(whole, source.load(whole, mask=mask), mask)


def move(out: Stretches, source: Stretches, rows: Value, count: Value, width: Value) -> None:
    for row in loop(rows):
        for k in loop(count):
            to, start = (s.start + (row * s.stride + k * s.pitch) for s in (out, source))
            copy_stretch(to, start, width)


def transpose(out: Squares, source: Squares, height: Value, width: Value) -> None:
    """Write `width` lines, padded with zeros, from `height` lines."""
    lanes = out.start.lanes
    for i in loop(height, lanes):
        last, real = height - 1 - i, first_lanes(height - i, lanes)
        for j in loop(width, lanes):
            start = source.start + (i // lanes * source.down + j // lanes * source.across)
            to = out.start + (j // lanes * out.down + i // lanes * out.across)
            square = [start.load(minimum(last, k) * source.stride) for k in range(lanes)]
            # Last first, so that each line past the end is overwritten by the one that belongs.
            for k, column in reversed(list(enumerate(transposed(square)))):
                to.store(minimum(width - 1 - j, k) * out.stride, where(real, column, 0))


def pointwise(
    formula: Callable[..., tuple[Value, ...]],
    outputs: tuple[Lines, ...],
    inputs: tuple[Lines, ...],
    numbers: tuple[Pointer, ...] = (),
) -> None:
    """outputs = formula(*inputs, *numbers) on each vector. An output may be an input, or None."""
    fixed = [number[0] for number in numbers]
    for line in loop(outputs[0].height):
        for i in outputs[0].columns():
            results = formula(*(x.line(line).load(i) for x in inputs), *fixed)
            for out, result in zip(outputs, results, strict=True):
                if out is not None:
                    out.line(line).store(i, result)


def added(a: Value, b: Value) -> tuple[Value]:
    return (a + b,)


def multiplied(a: Value, b: Value) -> tuple[Value]:
    return (a * b,)
