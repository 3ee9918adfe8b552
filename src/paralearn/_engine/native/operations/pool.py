"""Pooling, by windows that tile the image."""

import math
from typing import Any

import numpy as np

from ....para._convolution import Pool
from ..buffers import Buffer, Lines
from ..language import Pointer, Value, loop, where
from ..operation import Declined, Operation, Planned, Slopes, runs
from ..use import Use
from .convolution import offsets

# A window's entries are written out, one after another.
_MOST_ENTRIES = 64


def pool(y: Lines, x: Pointer, windows: Pointer, taps: tuple[Value, ...], mean: bool) -> None:
    for line in loop(y.height):
        for i in y.columns():
            window = x + windows[line] + i
            found, *rest = (window.load(tap) for tap in taps)
            for entry in rest:  # An infinite entry is NaN, as after an activation.
                found = found + entry if mean else where(entry > found, entry, found + entry * 0)
            y.line(line).store(i, found * (1 / len(taps)) if mean else found)


def unpool(
    back: Pointer, slope: Lines, y: Lines, x: Pointer, windows: Pointer, taps: Any, mean: bool
) -> None:
    """Entries that tie for the largest share its slope equally."""
    for line in loop(y.height):
        for i in y.columns():
            at, slopes = windows[line].astype(np.int64) + i, slope.line(line).load(i)
            if mean:
                for tap in taps:
                    back.store(at + tap, slopes * (1 / len(taps)))
                continue
            wins = [x.load(at + tap).equals(y.line(line).load(i)) for tap in taps]
            share = slopes / sum(won.astype(x.dtype) for won in wins)
            for tap, won in zip(taps, wins, strict=True):
                back.store(at + tap, where(won, share, 0))


@runs(Pool)
class Pooling(Operation):
    def __init__(self, box: Any, lanes: int) -> None:
        super().__init__(box, lanes)
        windows = box.windows
        if windows.size != windows.stride or np.any(windows.padding):
            raise Declined("has windows that overlap or overhang")
        if math.prod(windows.size) > _MOST_ENTRIES or box.dom.size * lanes >= 2**31:
            raise Declined("has large windows or images")

    def plan(self, use: Use, *inputs: Buffer) -> Planned:
        work, (*extent, n), windows = use.work, self.box.dom.shape, self.box.windows
        x, y = work.laid(inputs[0], n), work.buffer(n, math.prod(windows.grid))
        shape = *extent, x.stride
        starts = work.constant(offsets(shape, windows.grid, windows.stride))
        where_ = starts, tuple(offsets(shape, windows.size).tolist()), self.box.kind == "mean"
        work.by_rows(pool, y, x.first_line, *where_, singly=True)

        def backward(slope: Buffer) -> Slopes:
            back = work.buffer(n, x.lines)
            given = back.first_line, work.laid(slope, n), y, x.first_line, *where_
            work.by_rows(unpool, *given, singly=True)
            return [back]

        return [y], backward
