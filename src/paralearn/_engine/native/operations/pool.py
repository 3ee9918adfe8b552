"""Pooling, by windows that tile the image."""

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ....para._convolution import Pool
from ..buffers import Buffer, Lines
from ..language import Pointer, Value, intrinsic, loop, where
from ..operation import Declined, Operation, Planned, Slopes, runs
from ..use import Use
from .activation import Activate
from .convolution import offsets

# Each entry of a window has a bit of a number, which says whether it was the largest.
_MOST_ENTRIES = 31


def _whole(x: Value) -> Any:
    return np.dtype(f"i{x.dtype.itemsize}")


def pool(y: Lines, wins: Lines | None, x: Pointer, windows: Pointer, taps: Any, mean: bool) -> None:
    for line in loop(y.height):
        for i in y.columns():
            window = x + windows[line] + i
            found, *rest = entries = [window.load(tap) for tap in taps]
            for entry in rest:  # An infinite entry gives NaN, as it would after an activation.
                found = found + entry if mean else where(entry > found, entry, found) + entry * 0
            y.line(line).store(i, found * (1 / len(taps)) if mean else found)
            if wins is not None:
                bits = sum(x.equals(found).astype(_whole(x)) << k for k, x in enumerate(entries))
                wins.line(line).store(i, cast(Value, bits).view(x.dtype))


def unpool(back: Pointer, slope: Lines, wins: Lines | None, windows: Pointer, taps: Any) -> None:
    """Entries that tie for the largest share its slope equally, as all do under a mean."""
    for line in loop(slope.height):
        for i in slope.columns():
            window, slopes = back + windows[line] + i, slope.line(line).load(i)
            if wins is None:
                for tap in taps:
                    window.store(tap, slopes * (1 / len(taps)))
                continue
            bits = wins.line(line).load(i).view(_whole(slopes))
            share = slopes / intrinsic("ctpop", bits).astype(slopes.dtype)
            for k, tap in enumerate(taps):
                window.store(tap, where((bits & 1 << k).differs(0), share, 0))


@runs(Pool)
class Pooling(Operation):
    def __init__(self, box: Any, lanes: int) -> None:
        super().__init__(box, lanes)
        windows = box.windows
        if windows.size != windows.stride or np.any(windows.padding):
            raise Declined("has windows that overlap or overhang")
        if math.prod(windows.size) > _MOST_ENTRIES or box.dom.size * lanes >= 2**31:
            raise Declined("has large windows or images")

    def goes_before(self, other: Operation) -> bool:
        """The largest entry is the same before a ReLU, which then has far fewer to work on."""
        return (
            self.box.kind == "max" and isinstance(other, Activate) and other.box.function == "relu"
        )

    def plan(self, use: Use, *inputs: Buffer) -> Planned:
        work, (*extent, n), windows = use.work, self.box.dom.shape, self.box.windows
        x, y = work.laid(inputs[0], n), work.buffer(n, math.prod(windows.grid))
        shape = *extent, x.stride
        starts = work.constant(offsets(shape, windows.grid, windows.stride))
        taps, mean = tuple(offsets(shape, windows.size).tolist()), self.box.kind == "mean"
        wins = work.like(y) if use.requests[0] and not mean else None
        work.by_rows(pool, y, wins, x.first_line, starts, taps, mean, singly=True)

        def backward(slope: Buffer) -> Slopes:
            back, slope = work.buffer(n, x.lines), work.laid(slope, n)
            work.by_rows(unpool, back.first_line, slope, wins, starts, taps, singly=True)
            return [back]

        return [replace(y, spare=True)], backward
