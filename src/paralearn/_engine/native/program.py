"""One step as a list of kernel calls, and the ways to run it."""

import contextlib
import ctypes
import functools
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import plain
from .cells import CELL, LINE
from .storage import aligned

_MOST_THREADS = 4
# One run in this many tries the slower of sharing and not sharing again.
_RETRY = 6

# The kernels that this process has compiled or loaded.
_READY: dict[tuple[Any, ...], Any] = {}

#: Flat arrays by name.
Memory = dict[str, np.ndarray]


class Ref(NamedTuple):
    """A place in one of the named arrays. As a first argument, it may `move` with each step."""

    array: str
    offset: int = 0
    move: int = 0

    def at(self, offset: int) -> "Ref":
        return Ref(self.array, self.offset + offset, self.move)


Arguments = tuple[Ref | int, ...]


class Call(NamedTuple):
    kernel: str
    variant: tuple[Any, ...]
    arguments: Arguments
    #: The type of a sparse layer's indices.
    indices: str = "uint32"


def threads() -> int:
    """How many threads may share a step. Results do not depend on it."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("NUMBA_NUM_THREADS", "")
    return max(
        1, min(cores or 1, int(asked) if asked.isdecimal() else _MOST_THREADS, _MOST_THREADS)
    )


class Program:
    """Stages in order. The calls of a stage write to different places, so threads may share them.

    Each run needs `scratch` zeros of its own, beside the `constants` and the caller's arrays.
    """

    def __init__(
        self, stages: Sequence[Sequence[Call]], constants: Memory, scratch: int, dtype: Any
    ) -> None:
        self.stages, self.constants, self.scratch = stages, constants, scratch
        self.dtype = np.dtype(dtype)
        self._runs, self._paces = 0, {True: 0.0, False: 0.0}
        self.calls = [call for stage in stages for call in stage]

    def memory(self, given: Memory, scratch: np.ndarray | None = None) -> Memory:
        """All that a run needs. `scratch` may come from an earlier run that stayed finite."""
        scratch = aligned(self.scratch, self.dtype) if scratch is None else scratch
        return {**self.constants, **given, "scratch": scratch}

    def _key(self, call: Call) -> tuple[Any, ...]:
        return call.kernel, call.variant, self.dtype.name, call.indices

    @functools.cached_property
    def _keys(self) -> set[tuple[Any, ...]]:
        return set(map(self._key, self.calls))

    def is_ready(self) -> bool:
        """Whether the kernels can run it with no wait."""
        return _READY.keys() >= self._keys

    def interpret(self, memory: Memory, span: Any) -> None:
        """Run a (first, stop) span of one-row steps in NumPy, to the same bits as the kernels."""
        with np.errstate(all="ignore"):
            for step in range(*span):
                for call in self.calls:
                    arguments = (
                        memory[x.array][x.offset + step * x.move :] if isinstance(x, Ref) else x
                        for x in call.arguments
                    )
                    getattr(plain, call.kernel)(*call.variant, *arguments)

    @functools.cached_property
    def _template(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[str]]:
        """The table in elements, and for each entry the array it counts in and starts from."""
        from . import driver

        for key in self._keys - _READY.keys():
            _READY.setdefault(key, driver.compiled(*key))
        table = np.zeros((len(self.calls) + 1, LINE), np.int64)
        units, bases, line = np.zeros_like(table), np.zeros_like(table), 0
        names: dict[str, int] = {}
        for stage in self.stages:
            table[line : line + len(stage), 2] = line + len(stage)
            for call in stage:
                table[line, 0] = _READY[self._key(call)].address
                for column, x in enumerate(call.arguments, 3):
                    table[line, column] = x.offset if isinstance(x, Ref) else x
                    if isinstance(x, Ref):
                        bases[line, column] = names.setdefault(x.array, len(names) + 1)
                if isinstance(first := call.arguments[0], Ref):
                    table[line, 1], units[line, 1] = first.move, names[first.array]
                line += 1
        return table, units + bases, bases, list(names)

    def table(self, memory: Memory) -> np.ndarray:
        """The calls with their addresses, which are good for as long as `memory` is kept."""
        table, units, bases, names = self._template
        sizes = np.array([1, *(memory[name].itemsize for name in names)])
        starts = np.array([0, *(memory[name].ctypes.data for name in names)])
        return table * sizes[units] + starts[bases]

    def bind(self, memory: Memory, span: np.ndarray) -> Callable[[], None]:
        """A function that runs whichever steps `span` then holds, as quick to call as can be."""
        from . import driver

        run: Callable[[], None] = driver.alone(release=False)(self.table(memory), span)
        vars(run)["memory"] = memory
        return run

    def run(self, memory: Memory, steps: int, helpers: int = 0) -> None:
        """Run the first steps, with up to so many more threads if they have been paying.

        That depends on how far apart the cores are and how busy, so the clock decides. It can,
        because the results are the same either way.
        """
        table = self.table(memory)
        if not (helpers := min(helpers, max(map(len, self.stages)) - 1)):
            self._run(table, memory, steps, 0)
            return
        self._runs += 1
        shared = (self._paces[True] <= self._paces[False]) != (self._runs % _RETRY == 0)
        start = time.perf_counter()
        self._run(table, memory, steps, helpers * shared)
        self._paces[shared] = (time.perf_counter() - start) / steps

    def _run(self, table: np.ndarray, memory: Memory, steps: int, helpers: int) -> None:
        from . import driver

        if not helpers:
            driver.alone(release=True)(table, np.array([0, steps], np.int64))()
            return
        board, loop = np.zeros((len(self.calls) + 1) * CELL, np.int64), driver.together()

        def work(me: int, keep: Memory = memory) -> None:
            loop(table.ctypes.data, steps, len(self.calls), board.ctypes.data, me, helpers + 1)

        try:
            _with_helpers(work, helpers)
        except BaseException:
            # After Ctrl-C no helper may wait for this thread. What they still write is not used.
            board[0] = 2**62
            raise


def _keep_apart(helpers: list[threading.Thread]) -> None:
    """A busy Linux leaves a new thread on its parent's core, where it can be of no help."""
    if sys.platform == "linux":
        others = os.sched_getaffinity(0) - {ctypes.CDLL(None).sched_getcpu()}
        for helper in helpers:
            with contextlib.suppress(OSError):
                os.sched_setaffinity(helper.native_id or 0, others)


def _with_helpers(work: Callable[[int], None], helpers: int) -> None:
    started = []
    try:
        for me in range(1, helpers + 1):
            started.append(threading.Thread(target=work, args=(me,), daemon=True))
            started[-1].start()
        _keep_apart(started)
    except RuntimeError:  # The system has no more threads, and none is needed.
        started.pop()
    finally:  # Even after Ctrl-C, so that the helpers end soon.
        work(0)
    for thread in started:
        thread.join()
