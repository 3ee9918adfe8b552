"""Dropout, with the very mask that JAX draws: Threefry-2x32 (Salmon et al., 2011)."""

from typing import Any

import jax
import numpy as np

from ...._base.arrays import Tree
from ....para._layers import Dropout
from .. import moves
from ..buffers import Buffer, Lines, PerRow
from ..compiler import STEP, Ref
from ..language import Pointer, Value, intrinsic, iota, loop, where
from ..operation import Declined, Operation, Planned, Slopes, runs
from ..use import Use

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


def _threefry(keys: list[Value], a: Any, b: Value) -> Value:
    keys = [*keys, keys[0] ^ keys[1] ^ 0x1BD11BDA]
    a, b = a + keys[0], b + keys[1]
    for turn in range(1, 6):
        for rotation in _ROTATIONS[1 - turn % 2]:
            a = a + b
            b = a ^ intrinsic("fshl", b, b, rotation)
        a, b = a + keys[turn % 3], b + (keys[(turn + 1) % 3] + turn)
    bits: Value = a ^ b
    return bits


def drop(
    y: Lines,
    mask: Lines,
    x: Lines,
    first: Value,
    key: Pointer,
    clock: Any,
    scale: Pointer,
    least: Value,
) -> None:
    """`first` numbers of the batch come before these, and `clock` adds up to the steps taken."""
    keys = [key[0], key[1] + (clock[0][0] + clock[1]).astype(np.uint32)]
    lanes, factor = iota(x.start.lanes).view(np.uint32), scale[0]
    for line in loop(x.height):
        for i in x.columns():
            places = lanes + (first + line * x.width + i).astype(np.uint32)
            kept = where(_threefry(keys, 0, places) >= least.astype(np.uint32), factor, 0)
            mask.line(line).store(i, kept)
            y.line(line).store(i, kept * x.line(line).load(i))


@runs(Dropout)
class Drop(Operation):
    def __init__(self, box: Any, lanes: int) -> None:
        super().__init__(box, lanes)
        if not getattr(jax.config, "jax_threefry_partitionable", True):
            raise Declined("draws its mask in JAX's older way")
        self.cost = 50 * box.cod.size / lanes

    def fixed(self, state: Tree, dtype: np.dtype[Any]) -> dict[str, np.ndarray]:
        return {"key": np.array(state["key"], np.uint32)}

    def advanced(self, state: Tree, steps: int) -> Tree:
        return {"key": state["key"] + np.array([0, steps % 2**32], np.uint32)}

    def plan(self, use: Use, *inputs: Buffer) -> Planned:
        work, (x,), rate = use.work, inputs, self.box.rate
        if not use.learns or not rate:
            return inputs, lambda slope: [slope]
        x = work.laid(x, x.width)
        y, mask, clock = work.like(x), work.like(x), (Ref("first step", np.dtype(np.int64)), STEP)
        settings = use.fixed("key", np.uint32), clock, work.numbers(1 / (1 - rate))
        arguments = y, mask, x, PerRow(0, x.size), *settings, int(rate * 2**32)
        work.by_rows(drop, *arguments, singly=work.is_wide(x))

        def backward(slope: Buffer) -> Slopes:
            if use.requests[0]:
                work.pointwise(moves.multiplied, [mask], [mask, work.laid_like(slope, mask)])
            return [mask]

        return [y], backward
