"""The loops that run a program's table of calls, on one thread or on several.

A line of the table is a kernel's address, how far its first argument moves with each step, the
line at which its stage ends, and its arguments.
"""

import ctypes
import functools
import sys
from typing import Any

from llvmlite import ir
from numba import types

from . import affine, kernels
from .cells import ARGUMENTS, CELL, LINE
from .jit import Integers, build
from .simd import nothing, primitive

# A wait this long, in turns of a loop, means that the other thread has lost its core.
_PATIENCE = 100_000


def _cell(builder: Any, p: Any, i: Any) -> Any:
    return builder.gep(p, [i])


def _call(builder: Any, address: Any, arguments: list[Any]) -> None:
    signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(builder.inttoptr(address, signature.as_pointer()), arguments)


@primitive(nothing)
def run_line(builder: Any, table: Any, line: Any, step: Any) -> None:
    # Every 64-bit C convention passes pointers as it does integers, and ignores extra arguments.
    start = _cell(builder, table, builder.mul(line, line.type(LINE)))
    address, move, _, *arguments = (
        builder.load(_cell(builder, start, line.type(i))) for i in range(3 + ARGUMENTS)
    )
    arguments[0] = builder.add(arguments[0], builder.mul(move, step))
    _call(builder, address, arguments)


@primitive(nothing)
def run_address(builder: Any, address: Any) -> None:
    _call(builder, address, [])


@primitive(lambda p, i: types.int64)
def read(builder: Any, p: Any, i: Any) -> Any:
    return builder.load_atomic(_cell(builder, p, i), "acquire", 8)


@primitive(nothing)
def count(builder: Any, p: Any, i: Any, more: Any) -> None:
    builder.atomic_rmw("add", _cell(builder, p, i), more, "acq_rel")


@primitive(lambda p, i, step: types.boolean)
def claim(builder: Any, p: Any, i: Any, step: Any) -> Any:
    """Move p[i] on from `step`, and say whether this thread was the one to do it."""
    after = builder.add(step, step.type(1))
    swap = builder.cmpxchg(_cell(builder, p, i), step, after, "acq_rel", "acquire")
    return builder.extract_value(swap, 1)


def _alone(table: Integers, span: Integers) -> None:
    for step in range(span[0], span[1]):
        line = 0
        while table[line * LINE]:
            run_line(table, line, step)
            line += 1


def _together(
    table: Integers, steps: int, lines: int, board: Integers, me: int, threads: int, rest: int
) -> None:
    """Share each stage's lines. `board` counts the lines done, and each line's claims.

    Thread 0 also takes any line that its owner has not begun, so it never waits for a thread
    that has not started or has no core.
    """
    unsaid = 0  # Lines done that are not on the board yet, because each write stalls the others.
    for step in range(steps):
        stop = 0
        while stop < lines:
            first, stop, waited = stop, table[stop * LINE + 2], 0
            if first + me >= stop:
                continue
            while read(board, 0) + unsaid < step * lines + first:
                waited += 1
                if waited > _PATIENCE:
                    run_address(rest)
            if first + 1 == stop:
                run_line(table, first, step)
                unsaid += 1
                continue
            if unsaid:
                count(board, 0, unsaid)
                unsaid = 0
            for line in range(first + me, stop, threads):
                if claim(board, (line + 1) * CELL, step):
                    run_line(table, line, step)
                    count(board, 0, 1)
            for line in range(first + 1, first if me else stop):
                cell = (line + 1) * CELL
                if read(board, cell) == step and claim(board, cell, step):
                    run_line(table, line, step)
                    count(board, 0, 1)


def compiled(name: str, variant: tuple[Any, ...], floats: str, indices: str) -> Any:
    """A kernel, by its name in `kernels` or `affine`."""
    make = getattr(kernels, name, None) or getattr(affine, name)
    return build(make(*variant), "_".join([name, *map(str, variant)]), floats, indices)


@functools.cache
def _loop(function: Any) -> Any:
    return build(function, function.__name__, "any", "any")


@functools.cache
def alone(release: bool) -> Any:
    """The loop for one thread, from two arrays to a function of no arguments.

    To `release` the GIL, or to convert an argument, costs more than a small step does.
    """
    loop = (ctypes.CFUNCTYPE if release else ctypes.PYFUNCTYPE)(None)(_loop(_alone).address)
    loop.argtypes = None  # type: ignore[assignment]
    return lambda *arrays: functools.partial(
        loop, *(ctypes.byref(ctypes.c_int64.from_buffer(array)) for array in arrays)
    )


@functools.cache
def together() -> Any:
    """The loop for each of several threads."""
    if sys.platform == "win32":
        rest = ctypes.windll.kernel32.SwitchToThread
    else:
        rest = ctypes.CDLL(None).sched_yield
    loop = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 7)(_loop(_together).address)
    return lambda *arguments: loop(*arguments, ctypes.cast(rest, ctypes.c_void_p).value)
