"""The loops that run a table of calls, on one thread or on several.

A call in the table is a kernel's address, the call's own length, and then the kernel's cells.
"""

import ctypes
import functools
import sys
from typing import Any

import numpy as np

from .compiler import Ref, address_of, flatten
from .language import Pointer, Value, Variable, loop, until, when
from .language.memory import run_kernel

#: Threads' counters are this many integers apart, so that none share a cache line.
SPACING = 16
# A wait this long, in turns of a loop, means that the other thread has lost its core.
_PATIENCE = 100_000

_INTEGERS = Ref("", np.dtype(np.int64))


def _run_calls(table: Pointer, start: Any, stop: Value, step: Value) -> None:
    at = Variable(start)
    with until(lambda: at >= stop):
        run_kernel(table[at], table + (at + 2), step)
        at += table[at + 1]


def _alone(table: Pointer, length: Value, first: Value, stop: Value) -> None:
    for step in loop(stop, start=first):
        _run_calls(table, 0, length, step)


def _together(
    table: Pointer,
    tasks: Pointer,
    count: Value,
    steps: Value,
    board: Pointer,
    me: Value,
    rest: Value,
) -> None:
    """Take this thread's task of each stage. `board` counts the tasks done, and each one's claims.

    A task is where its calls start and stop, and the task at which its stage ends. Thread 0 also
    takes any that its owner has not begun, so it never waits for a thread that has no core.
    """

    def attempt(task: Value, step: Value) -> None:
        cell = (task + 1) * SPACING
        with when(board.peek(cell).equals(step)), when(board.claim(cell, step)):
            _run_calls(table, tasks[3 * task], tasks[3 * task + 1], step)
            board.count(0)

    for step in loop(steps):
        first, waited = Variable(0), Variable(0)
        with until(lambda: first >= count):  # noqa: B023
            stop = tasks[3 * first + 2]
            with when(first + me < stop):
                waited.set(0)
                with until(lambda: board.peek(0) >= step * count + first):  # noqa: B023
                    waited += 1
                    with when(waited > _PATIENCE):
                        run_kernel(rest, board, step)
                attempt(first + me, step)
                with when(me.equals(0)):
                    for task in loop(stop, start=first + 1):
                        attempt(task, step)
            first.set(stop)


@functools.cache
def alone(release: bool) -> Any:
    """The loop for one thread, as a function of a reference to its four cells.

    To `release` the GIL, or to convert an argument, costs more than a small step does.
    """
    address = address_of(_alone, flatten((_INTEGERS, 0, 0, 0), []))
    function = (ctypes.CFUNCTYPE if release else ctypes.PYFUNCTYPE)(None)(address)
    function.argtypes = None  # type: ignore[assignment]
    return function


@functools.cache
def together() -> Any:
    """The loop for each of several threads, as a function of all its cells but the last."""
    if sys.platform == "win32":
        rest = ctypes.windll.kernel32.SwitchToThread
    else:
        rest = ctypes.CDLL(None).sched_yield
    form = flatten((_INTEGERS, _INTEGERS, 0, 0, _INTEGERS, 0, 0), [])
    function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address_of(_together, form))
    address = ctypes.cast(rest, ctypes.c_void_p).value or 0
    return lambda *cells: function((ctypes.c_int64 * 7)(*cells, address))
