"""Convolution, as a product whose left matrix is read through two tables of offsets.

An image is first copied onto a canvas with a border of zeros. Entry k of window p is then at
`windows[p] + taps[k]`, whatever the stride, the dilation and the number of axes.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ....para._convolution import Conv
from .. import moves
from ..buffers import Buffer, Lines, PerThread
from ..call_table import Call
from ..compiler import Ref
from ..forms import Lined, padded
from ..language import Pointer, Value, loop
from ..operation import Declined, Operation, Planned, Slopes, runs
from ..products import Grid, Written, multiply
from ..use import Use
from ..workspace import Workspace

# A weight's gradient is summed over this many numbers of the slope at a time, to stay in the cache.
_SLOPES_AT_ONCE = 2**15


def spread(
    canvas: Pointer, places: Pointer, source: Pointer, pitch: Value, count: Value, width: Value
) -> None:
    for k in loop(count):
        moves.copy_stretch(canvas + places[k], source + k * pitch, width)


def offsets(canvas: Sequence[int], counts: Any, steps: Any = 1, firsts: Any = 0) -> np.ndarray:
    """Where the points of a grid lie on a canvas, whose last axis holds each point's numbers."""
    found, axes = np.zeros((), np.int64), len(counts)
    steps, firsts = np.broadcast_to(steps, axes), np.broadcast_to(firsts, axes)
    for axis, count in enumerate(counts):
        places = (firsts[axis] + steps[axis] * np.arange(count)) * math.prod(canvas[axis + 1 :])
        found = found[..., None] + places
    return found.ravel().astype(np.int32)


@runs(Conv)
class Convolve(Operation):
    takes_feedback = True

    def __init__(self, box: Any, lanes: int) -> None:
        super().__init__(box, lanes)
        self.windows, (*self.extent, self.n), self.m = box.windows, box.dom.shape, box.channels
        self.form = Lined(box.template()["W"].shape, lanes)
        self.forms = {"W": self.form, "b": Lined((self.m,), lanes)}
        self.count = math.prod(self.windows.grid)
        self.cost = 3 * self.count * self.form.size / lanes
        self.low = np.array([low for low, _ in self.windows.padding])
        self.sides = (self.extent + np.sum(self.windows.padding, axis=1)).tolist()
        if math.prod(np.add(self.sides, self.windows.size)) * max(self.n, self.m) >= 2**31:
            raise Declined("has images of over 2³¹ numbers")

    def _taps(self, canvas: Sequence[int], sign: int) -> np.ndarray:
        taps = offsets(canvas, self.windows.kernel, np.multiply(self.windows.dilation, sign))
        return (taps[:, None] + np.arange(canvas[-1], dtype=np.int32)).ravel()

    def plan(self, use: Use, *inputs: Buffer) -> Planned:
        work, (x,), weights, form = use.work, inputs, use.weights["W"], self.form
        x, shape = x if x.width == self.n else work.laid(x), (*self.sides, self.n)
        canvas = PerThread([work.reserve(math.prod(shape)) for _ in work.shares])
        # Where the numbers of an image's row lie end to end, the row is copied in one piece.
        tight = x.lines == 1 or x.stride == self.n
        width = self.extent[-1] * self.n if tight else self.n
        places = offsets(shape, self.extent, 1, self.low)[:: width // self.n].copy()
        copying = work.constant(places), x.first_line, width if tight else x.stride, len(places)
        windows = work.constant(offsets(shape, self.windows.grid, self.windows.stride))
        taps, z = work.constant(self._taps(shape, 1)), work.buffer(self.m, self.count)

        work.by_rows(spread, canvas, *copying, width, singly=True)
        a = Grid(canvas, windows, taps, self.count, form.lines)
        to, b = Written(z.first_line, use.start("b")), Lines(weights.start, form.stride, 0, 0)
        _singly(work, multiply(to, z.stride, a, b, self.m, work.dtype))

        def backward(slope: Buffer) -> Slopes:
            slope = work.laid(slope, self.m)
            if use.learns:
                work.by_rows(spread, canvas, *copying, width, singly=True)
                some = max(64, _SLOPES_AT_ONCE // slope.stride)
                for first in range(0, self.count, some):
                    a = Grid(
                        canvas, taps, windows + first, form.lines, min(some, self.count - first)
                    )
                    b = replace(slope, start=slope.start + first * slope.stride)
                    given = weights.sums(), form.stride, a, b, self.m, work.dtype, form.lines
                    _singly(work, multiply(*given))
                use.weights["b"].learn_from_lines(slope)
            return [self._request(work, slope, use.backward("W")) if use.requests[0] else None]

        return [replace(z, spare=True)], backward

    def _request(self, work: Workspace, slope: Buffer, weights: Ref) -> Buffer:
        """The slope, spread out by the stride, meets each tap's transposed weights in reverse."""
        n, m, stride = self.n, self.m, padded(self.n, self.lanes)
        reach, count = np.subtract(self.windows.size, 1), math.prod(self.windows.kernel)
        turned = work.reserve(count * m * stride)
        for tap in range(count):
            to = Lines(turned + tap * m * stride, stride, m, n)
            source = Lines(weights + tap * n * self.form.stride, self.form.stride, n, m)
            work.first(moves.transpose, to.squares, source.squares, n, m)
        shape = (*(self.sides + reach).tolist(), m)
        canvas = PerThread([work.reserve(math.prod(shape)) for _ in work.shares])
        places = work.constant(offsets(shape, self.windows.grid, self.windows.stride, reach))
        given = canvas, places, slope.first_line, slope.stride, self.count, m
        work.by_rows(spread, *given, singly=True)
        back = work.buffer(n, math.prod(self.extent))
        points = work.constant(offsets(shape, self.extent, 1, self.low + reach))
        a = Grid(canvas, points, work.constant(self._taps(shape, -1)), back.lines, count * m)
        into, b = Written(back.first_line), Lines(turned, stride, 0, 0)
        _singly(work, multiply(into, back.stride, a, b, n, work.dtype))
        return back


def _singly(work: Workspace, calls: Sequence[Call]) -> None:
    for kernel, arguments in calls:
        work.by_rows(kernel, *arguments, singly=True)
