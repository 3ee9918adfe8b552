"""One step as a table of kernel calls, and the ways to run it."""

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

from . import driver
from .compiler import Ref, address_of, flatten
from .forms import aligned

_MOST_THREADS = 4
# One run in so many tries the other way, by whether sharing is the quicker. A wrong try at
# sharing costs little, because the first thread takes any task that is left waiting.
_RETRY = {True: 24, False: 4}
_thread = threading.local()

#: Arrays by name.
Memory = dict[str, np.ndarray]


class Call(NamedTuple):
    kernel: Callable[..., None]
    arguments: tuple[Any, ...]


#: Each thread's calls. They write to different places, and read nothing that another writes.
Stage = Sequence[Sequence[Call]]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def threads() -> int:
    """How many threads may share a step."""
    asked = os.environ.get("NUMBA_NUM_THREADS", "")
    most = min(int(asked), _MOST_THREADS) if asked.isdecimal() else _MOST_THREADS
    return max(1, min(cores(), most))


def work_alone() -> None:
    """From now on this thread shares no step, because it is one of a pool that fills the cores."""
    _thread.alone = True


class CallTable:
    """Stages in order. A run needs `scratch` zeros of its own, the `constants` and the caller's."""

    def __init__(
        self, stages: Sequence[Stage], constants: Memory, scratch: int, dtype: Any
    ) -> None:
        self.constants, self.scratch, self.dtype = constants, scratch, np.dtype(dtype)
        self.threads = max(map(len, stages), default=1)
        self._runs, self._paces = 0, {True: 0.0, False: 0.0}
        cells: list[Any] = []
        tasks: list[tuple[int, int, int]] = []
        for stage in stages:
            last = len(tasks) + len(stage)
            for calls in stage:
                first = len(cells)
                for kernel, arguments in calls:
                    own: list[Any] = []
                    cells += [address_of(kernel, flatten(arguments, own)), len(own) + 2, *own]
                tasks.append((first, len(cells), last))
        refs = [(i, cell) for i, cell in enumerate(cells) if type(cell) is Ref]
        self._arrays = {ref.array: ref.dtype for _, ref in refs}
        numbers = {name: i for i, name in enumerate(self._arrays, 1)}
        #: For each cell, the array that it is an offset into, or 0.
        self._bases = np.zeros(len(cells), np.intp)
        for i, ref in refs:
            cells[i], self._bases[i] = ref.offset * ref.dtype.itemsize, numbers[ref.array]
        self._cells, self._tasks = np.array(cells, np.int64), np.array(tasks, np.int64)

    def memory(self, given: Memory, scratch: np.ndarray | None = None) -> Memory:
        """All that a run needs. `scratch` may come from an earlier run that stayed finite."""
        scratch = aligned(self.scratch, self.dtype) if scratch is None else scratch
        return {**self.constants, **given, "scratch": scratch}

    def _addressed(self, memory: Memory) -> np.ndarray:
        """The calls with their addresses, which are good for as long as `memory` is kept."""
        starts = [0]
        for name, dtype in self._arrays.items():
            if memory[name].dtype != dtype:
                raise TypeError(f"the kernels read {name} as {dtype}; got {memory[name].dtype}")
            starts.append(memory[name].ctypes.data)
        table: np.ndarray = self._cells + np.array(starts, np.int64)[self._bases]
        return table

    def bind(self, memory: Memory, release: bool = False) -> tuple[Callable[[], None], Any]:
        """A function that is as quick to call as can be, and its cells.

        It runs the steps from `cells[2]` to `cells[3]`, which at first is one step.
        """
        table = self._addressed(memory)
        cells = (ctypes.c_int64 * 4)(table.ctypes.data, len(table), 0, 1)
        run = functools.partial(driver.alone(release), ctypes.byref(cells))
        vars(run)["keeps"] = memory, table
        return run, cells

    def run(self, memory: Memory, steps: int, share: bool = False) -> None:
        """Run the first steps; with `share`, on several threads if that has been paying.

        That depends on how far apart the cores are and how busy, so the clock decides. It can,
        because the results are the same either way.
        """
        if not share or self.threads == 1 or hasattr(_thread, "alone"):
            self._run_alone(memory, steps)
            return
        self._runs += 1
        pays = self._paces[True] <= self._paces[False]
        shared = pays != (self._runs % _RETRY[pays] == 0)
        driver.together(), driver.alone(True)
        start = time.perf_counter()
        (self._run_together if shared else self._run_alone)(memory, steps)
        if self._runs == 1:  # Its time went on touching fresh memory.
            return
        # A busy moment only ever slows a run, so one slow run counts for little.
        pace = (time.perf_counter() - start) / steps
        self._paces[shared] = min(pace, 1.25 * self._paces[shared] or pace)

    def _run_alone(self, memory: Memory, steps: int) -> None:
        run, cells = self.bind(memory, release=True)
        cells[3] = steps
        run()

    def _run_together(self, memory: Memory, steps: int) -> None:
        table, tasks, together = self._addressed(memory), self._tasks, driver.together()
        board = np.zeros((len(tasks) + 1) * driver.SPACING, np.int64)

        def work(me: int, keep: Memory = memory) -> None:
            together(table.ctypes.data, tasks.ctypes.data, len(tasks), steps, board.ctypes.data, me)

        try:
            _with_helpers(work, self.threads - 1)
        except BaseException:
            # After Ctrl-C no helper may wait for this thread. What they still write is not used.
            board[0] = 2**62
            raise


def _keep_apart(helpers: list[threading.Thread]) -> None:
    """A busy Linux leaves a new thread on its parent's core, where each only stalls the other."""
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
