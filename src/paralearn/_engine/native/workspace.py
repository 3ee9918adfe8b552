"""The memory and the calls of a step that is being planned.

Each thread takes its share of the rows forward and back with no pause. Then all share out the
weights, and update them. A single row has no shares, so its large layers are cut up instead.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from . import moves
from .buffers import ROWS, Buffer, PerRow, Share, resolved
from .call_table import Call, CallTable, Memory
from .compiler import Ref
from .forms import aligned, line_stride, padded
from .language import lanes_of
from .moves import Stretches
from .stages import Stages

#: A thread's share of a stage must outweigh handing it over. Costs are in vector operations.
LEAST_SHARE = 6000
# Rows of this many numbers go through a run of kernels one at a time, so as to stay in the cache.
_WIDE_ROW = 2**12


class Workspace:
    """For batches of `rows`, each of which costs `cost`. Shares start at multiples of `unit`."""

    def __init__(self, rows: int, dtype: Any, threads: int, cost: float, unit: int = 1) -> None:
        self.rows, self.dtype, self.threads = rows, np.dtype(dtype), threads
        self.lanes = lanes_of(dtype)
        cuts = self.cut(rows, cost, max(unit, 8 if rows >= 8 * threads else 1))
        self.shares = [Share(i, own.start, len(own)) for i, own in enumerate(cuts)]
        self.whole = Share(0, 0, rows)
        self._stages = Stages(self.shares)
        self._last: list[list[Call]] = [[] for _ in range(threads)]
        self._loads = [0.0] * threads
        self._constants: Memory = {}
        self._size = 0

    def reserve(self, size: int) -> Ref:
        """Room that starts as zeros."""
        start, self._size = self._size, self._size + padded(size, self.lanes)
        return Ref("scratch", self.dtype, start)

    def constant(self, array: np.ndarray) -> Ref:
        self._constants[name := f"constant {len(self._constants)}"] = array
        return Ref(name, array.dtype)

    def numbers(self, *numbers: float) -> Ref:
        array = aligned(len(numbers), self.dtype)
        with np.errstate(over="ignore"):
            array[:] = numbers
        return self.constant(array)

    def buffer(self, width: int, lines: int = 1, *, blocked: bool = False) -> Buffer:
        """A line of neurons is followed by spare ones that stay zero, for sparse layers to read."""
        lanes = self.lanes
        if blocked and self.rows > 1:
            stride = (padded(width, lanes) + lanes) * lanes
            return Buffer(self.reserve(-(-self.rows // lanes) * stride), 1, width, stride, True)
        stride = line_stride(width, lanes) if lines == 1 else padded(width, lanes)
        start = self.reserve(self.rows * lines * stride + lanes)
        self._stages.note_rows(start, lines * stride)
        return Buffer(start, lines, width, stride)

    def like(self, other: Buffer) -> Buffer:
        return self.buffer(other.width, other.lines, blocked=other.blocked)

    def laid(self, x: Buffer, width: int | None = None, *, blocked: bool = False) -> Buffer:
        """The same batch in lines of `width`, or else in one line for each row; or in blocks."""
        width, blocked = width or x.size, blocked and self.rows > 1
        if (x.width, x.blocked) == (width, blocked):
            return x
        if x.blocked or blocked:
            x = x if x.blocked else self.laid(x)
            out = self.buffer(x.width, blocked=blocked)
            shape = (ROWS, x.width) if blocked else (x.width, ROWS)
            self.by_rows(moves.transpose, out.squares, x.squares, *shape)
            return self.laid(out, width, blocked=blocked)
        if x.lines > 1 and x.stride == x.width and not width % self.lanes:
            return replace(x, lines=x.size // width, width=width, stride=width)
        if x.lines > 1 and width != x.size:
            return self.laid(self.laid(x), width)
        out, short = self.buffer(width, x.size // width), min(width, x.width)
        to, source = (self.stretches(b, 0, b.stride if b.lines > 1 else short) for b in (out, x))
        self.move(to, source, short, x.size // short)
        return out

    def laid_like(self, x: Buffer, other: Buffer) -> Buffer:
        return self.laid(x, other.width, blocked=other.blocked)

    def stretches(self, x: Buffer, offset: int = 0, pitch: int = 0) -> Stretches:
        return Stretches(PerRow(x.start + offset, x.lines * x.stride), x.lines * x.stride, pitch)

    def move(self, to: Stretches, source: Stretches, width: int, count: int = 1) -> None:
        """Copy `count` stretches of `width` numbers in each row."""
        self.by_rows(moves.move, to, source, ROWS, count, width)

    def recut(self, pieces: Sequence[Buffer], sizes: Sequence[int]) -> list[Buffer]:
        """The same vectors end to end, cut in other places."""
        made = [self.buffer(size) for size in sizes]
        rest, x, taken = map(self.laid, pieces), made[0], made[0].width
        for out in made:
            filled = 0
            while filled < out.width:
                x, taken = (next(rest), 0) if taken == x.width else (x, taken)
                width = min(out.width - filled, x.width - taken)
                self.move(self.stretches(out, filled), self.stretches(x, taken), width)
                filled, taken = filled + width, taken + width
        return made

    def pointwise(
        self, formula: Any, outputs: Sequence[Any], inputs: Sequence[Any], *numbers: Ref
    ) -> None:
        """outputs = formula(*inputs, *numbers) on each number. All are laid out alike."""
        arguments = formula, tuple(outputs), tuple(inputs), numbers
        self.by_rows(moves.pointwise, *arguments, singly=self.is_wide(outputs[0]))

    def summed(self, terms: Sequence[Buffer]) -> Buffer:
        total = terms[0]
        out = self.like(total) if terms[1:] else total
        for term in terms[1:]:
            self.pointwise(moves.added, [out], [total, self.laid_like(term, out)])
            total = out
        return total

    def is_wide(self, x: Buffer) -> bool:
        return x.lines > 1 and x.size >= _WIDE_ROW

    def cut(self, count: int, cost: float, unit: int = 1) -> list[range]:
        """Share `count` things of this `cost` each among as many threads as that repays."""
        units = -(-count // unit)
        parts = max(1, min(self.threads, units, int(count * cost / LEAST_SHARE)))
        ends = [min(count, -(-units * i // parts) * unit) for i in range(parts + 1)]
        return list(itertools.starmap(range, itertools.pairwise(ends)))

    def first(self, kernel: Callable[..., None], *arguments: Any) -> None:
        """Call a kernel at the start of the step, to prepare weights."""
        self._stages.first.append(Call(kernel, arguments))

    def by_rows(self, kernel: Callable[..., None], *arguments: Any, singly: bool = False) -> None:
        """Call a kernel on each share of the rows, or `singly` on each row."""
        self._stages.by_rows(Call(kernel, arguments), singly)

    def side_by_side(self, tasks: Sequence[Sequence[Call]]) -> None:
        """Make each list of calls on a thread of its own."""
        self._stages.side_by_side(tasks)

    def last(self, tasks: Sequence[Sequence[Call]], cost: float) -> None:
        """The same at the end of the step, when no weight is still to be read."""
        idlest = int(np.argmin(self._loads[: len(self.shares)])) if len(tasks) == 1 else 0
        for thread, calls in enumerate(tasks, idlest):
            self._last[thread] += (Call(c.kernel, resolved(c.arguments, self.whole)) for c in calls)
            self._loads[thread] += cost / len(tasks)

    def end_step(self) -> None:
        """Any further calls come after the updates."""
        self.side_by_side([calls for calls in self._last if calls])
        self._last = [[] for _ in self._last]

    def finish(self) -> CallTable:
        self.end_step()
        return CallTable(self._stages.finish(), self._constants, self._size, self.dtype)
