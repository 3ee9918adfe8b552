"""`learn_one` and one-row prediction, with all but the arithmetic done once, ahead of time."""

import functools
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..runner import OneRow
from . import rates
from .planner import Planner
from .program import Memory, Program, Ref
from .storage import State, aligned
from .workspace import Workspace

if TYPE_CHECKING:
    from .runner import Native

_REALS = frozenset(map(np.dtype, "?bBhHiIlLqQefd"))
_WHOLE = frozenset({int, np.int64, np.int32, np.uint8})
_NUMBERS = _WHOLE | {float, np.float64, np.float32}

# How many steps' rates are worked out at a time.
_AHEAD = 1024


def write_program(runner: "Native", learns: bool) -> Program:
    """Read "a" and "b", and work on "state". Only a good step is copied back to "kept"."""
    chain, size, flag = runner.chain, runner.storage.size, Ref("flag")
    work = Workspace(1, runner.dtype, threads=1)
    planner = Planner(chain, runner.storage, work)
    x, y = work.buffer(chain.inputs), work.buffer(chain.outputs)
    for name, buffer in [("a", x), ("b", y)][: 1 + learns]:
        work.call("narrow", buffer.start, Ref(name), buffer.width)
        work.call("check", flag, buffer.start, buffer.length)
    output = planner.forward(x)
    if learns:
        planner.backward(planner.error(output, y, Ref("loss")))
        work.call("check", flag, Ref("state"), size)
        work.call("commit", flag, Ref("loss"), Ref("taken"), Ref("kept"), Ref("state"), size)
    else:
        work.call("check", flag, output.start, output.length)
        work.call("copy", Ref("output"), output.start, output.length)
    return work.program()


class NativeRow(OneRow):
    def __init__(self, runner: "Native", state: State) -> None:
        chain, dtype = runner.chain, runner.dtype
        self._runner, self._state, self._lock = runner, state, threading.Lock()
        self._a, self._b = np.zeros(chain.inputs), np.zeros(chain.outputs)
        self._a_shape, self._b_shape = self._a.shape, self._b.shape
        self._memory: Memory = {
            "a": self._a,
            "b": self._b,
            "output": aligned(chain.outputs + runner.storage.lanes, dtype),
            "flag": np.zeros(1, np.int64),
            "loss": np.zeros(1),
            "taken": state.taken,
            "kept": state.memory,
        }
        self._output = self._memory["output"][: chain.outputs]
        # A memoryview gives a Python int several times faster than an array does.
        self._flag, self._taken = self._memory["flag"].data, state.taken.data
        alone = len(runner.graph.outputs) == 1
        softmax, single = chain.error == "softmax", chain.outputs == 1
        self._classes = chain.outputs if alone and softmax and not single else 0
        self._scalar = single and not softmax
        self._label_flaw = chain.links[-1].part.reads.label_flaw
        self._varies = any(link.learns and rates.varies(link.part) for link in chain.links)
        self._span, self._first, self._seeks = np.array([0, 1], np.int64), -_AHEAD, True
        self._learn: Callable[[], None] = self._start_learning
        self._predict: Callable[[], None] = self._start_predicting

    def learn(self, a: Any, b: Any) -> bool:
        if type(a) is not np.ndarray or a.shape != self._a_shape or a.dtype not in _REALS:
            return False
        with self._lock:
            if type(b) is np.ndarray and b.shape == self._b_shape and b.dtype in _REALS:
                self._b[...] = b
                if self._label_flaw(self._b[None]):
                    return False
            elif self._scalar and type(b) in _NUMBERS and abs(b) < 2**53:
                self._b[0] = b
                if not 0 <= b <= 1 and self._label_flaw(self._b[None]):
                    return False
            elif type(b) in _WHOLE and 0 <= b < self._classes:
                self._b.fill(0)
                self._b[b] = 1
            else:
                return False
            self._a[...] = a
            if self._seeks:
                self._seek()
            self._learn()
            if self._flag[0]:
                # The working copy is spoilt, so the next step starts from a new one.
                self._learn, self._flag[0] = self._start_learning, 0
                return False
        return True

    def predict(self, a: Any) -> np.ndarray | None:
        if type(a) is not np.ndarray or a.shape != self._a_shape or a.dtype not in _REALS:
            return None
        with self._lock:
            self._a[...] = a
            self._predict()
            if self._flag[0]:
                self._learn, self._flag[0] = self._start_learning, 0
                return None
            return self._output.copy()

    def _seek(self) -> None:
        """Point the span at this step's rates. If none vary, once is enough."""
        taken = self._taken[0]
        if taken >= self._first + _AHEAD:
            for name, table in self._runner.rates(self._state, _AHEAD, 1).items():
                self._memory.setdefault(name, np.empty_like(table))[:] = table
            self._first, self._seeks = taken, self._varies
        span, step = self._span.data, taken - self._first
        span[0], span[1] = step, step + 1

    def _start_learning(self) -> None:
        run, lasts = self._start(True, self._runner.storage.copy(self._state).memory)
        if lasts:
            self._learn = run
        run()

    def _start_predicting(self) -> None:
        run, lasts = self._start(False, self._state.memory)
        if lasts:
            self._predict = run
        run()

    def _start(self, learns: bool, weights: np.ndarray) -> tuple[Callable[[], None], bool]:
        """What takes this step, and whether it is the kernels, which take all later ones too."""
        program = self._runner.row_program(learns)
        memory = program.memory({**self._memory, "state": weights})
        if self._runner.interprets(program, 1):
            return functools.partial(program.interpret, memory, self._span), False
        return program.bind(memory, self._span), True
