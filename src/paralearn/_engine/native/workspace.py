"""The buffers of a program that is being written, and the calls that do not depend on a layer."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .program import Call, Memory, Program, Ref
from .storage import aligned, lanes_of, padded, row_stride

# A thread's share of a stage must outweigh handing it over. This is in vector operations.
_LEAST_SHARE = 4000


class Buffer(NamedTuple):
    """The batch on one wire, as `runs` stretches of `length` numbers, `stride` apart.

    A run is a row, or if `blocked` a vector's worth of rows with one vector for each neuron.
    Where a sparse layer can read it, a run is followed by spare neurons that stay zero.
    """

    start: Ref
    width: int
    blocked: bool
    runs: int
    length: int
    stride: int


class Workspace:
    def __init__(self, rows: int, dtype: Any, threads: int) -> None:
        self.rows, self.dtype, self.lanes, self.threads = rows, dtype, lanes_of(dtype), threads
        self.stages: list[list[Call]] = []
        self.constants: Memory = {}
        self._size = 0
        self._turned: dict[Buffer, Buffer] = {}

    def program(self) -> Program:
        return Program(self.stages, self.constants, self._size, self.dtype)

    def reserve(self, size: int) -> Ref:
        """Room that starts as zeros."""
        start, self._size = self._size, self._size + padded(size, self.lanes)
        return Ref("scratch", start)

    def constant(self, values: Any) -> Ref:
        name = f"constant {len(self.constants)}"
        if not isinstance(values, np.ndarray):
            numbers, values = values, aligned(padded(len(values), self.lanes), self.dtype)
            with np.errstate(over="ignore"):
                values[: len(numbers)] = numbers
        self.constants[name] = values
        return Ref(name)

    def buffer(self, width: int, blocked: bool = False) -> Buffer:
        lanes, length = self.lanes, padded(width, self.lanes)
        if self.rows == 1:
            return Buffer(self.reserve(length + lanes), width, False, 1, length, length + lanes)
        room = padded(self.rows, lanes)
        if blocked:
            runs, stride = room // lanes, (length + lanes) * lanes
            return Buffer(self.reserve(runs * stride), width, True, runs, length * lanes, stride)
        stride = row_stride(width, lanes)
        return Buffer(self.reserve(room * stride), width, False, self.rows, length, stride)

    def stage(self, calls: Iterable[Call]) -> None:
        self.stages.append(list(calls))

    def call(self, kernel: str, *arguments: Ref | int) -> None:
        self.stage([Call(kernel, (), arguments)])

    def shares(self, count: int, cost: float, unit: int = 1) -> list[tuple[int, int]]:
        """Cut `count` things of this `cost` each among threads, as (start, count), at `unit`s."""
        units = -(-count // unit)
        parts = max(1, min(self.threads, units, int(count * cost / _LEAST_SHARE)))
        ends = [min(count, units * i // parts * unit) for i in range(parts + 1)]
        return [(start, stop - start) for start, stop in itertools.pairwise(ends)]

    def each(self, kernel: str, name: str, cost: float, *buffers: Buffer) -> None:
        """Call a kernel on each coordinate of buffers of one shape. `cost` is per vector."""
        runs, length, stride = buffers[0][3:]
        if runs == 1:
            shares = self.shares(length, cost / self.lanes, self.lanes)
            pieces = [(start, 1, count) for start, count in shares]
        else:
            shares = self.shares(runs, cost * length / self.lanes)
            pieces = [(start * stride, count, length) for start, count in shares]
        self.stage(
            Call(kernel, (name,), (*(b.start.at(start) for b in buffers), *shape, stride))
            for start, *shape in pieces
        )

    def laid(self, buffer: Buffer, blocked: bool) -> Buffer:
        """The same batch, in blocks or in rows."""
        if self.rows == 1 or buffer.blocked == blocked:
            return buffer
        if buffer not in self._turned:
            out, lanes = self.buffer(buffer.width, blocked), self.lanes
            self._turned[buffer], self._turned[out] = out, buffer

            def squares(b: Buffer, block: int) -> tuple[Ref, int, int]:
                if b.blocked:
                    return b.start.at(block * b.stride), lanes, lanes * lanes
                return b.start.at(block * lanes * b.stride), b.stride, lanes

            count = padded(buffer.width, lanes) // lanes
            calls = [
                Call("transpose", (), (*squares(out, block), *squares(buffer, block), count))
                for block in range(padded(self.rows, lanes) // lanes)
            ]
            self.spread(calls, 4 * lanes * count)
        return self._turned[buffer]

    def unshared(self, buffer: Buffer) -> Buffer:
        """A buffer that is about to change, so that its other layout no longer stands for it."""
        if buffer in self._turned:
            del self._turned[self._turned.pop(buffer)]
        return buffer

    def spread(self, calls: list[Call], cost: float) -> None:
        """Add independent calls of this `cost` each, so that a thread gets neighbouring ones."""
        shares = [calls[start : start + count] for start, count in self.shares(len(calls), cost)]
        for stage in itertools.zip_longest(*shares):
            self.stage(call for call in stage if call)

    def gather(self, name: str, width: int) -> Buffer:
        """This step's rows of the data called `name`."""
        out, order = self.buffer(width), Ref("order", 0, self.rows)
        # The kernel looks ahead by its own count of rows, which `order` has to spare.
        self.stage(
            Call(
                "gather",
                (),
                (order.at(i), out.start.at(i * out.stride), out.stride, Ref(name), width, count),
            )
            for i, count in self.shares(self.rows, 8 * out.length / self.lanes)
        )
        return out
