"""`learn_one` and one-row prediction, with all but the arithmetic done once, ahead of time.

A step works on a copy of the state. Only if all that it changed is finite is that copied back.
"""

import functools
import struct
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._diagram.error import Error
from ..._diagram.indices import Index
from ..._diagram.spaces import Space
from ..._diagram.sparse import Sparse, SparseRows
from ..._diagram.values import Batches
from ..runner import Examples, OneRow
from ..scaling import unscaled
from .buffers import Buffer, Entries, resolved
from .call_table import CallTable, Memory
from .compiler import Ref
from .language import Pointer, Value, Variable, loop, total, when, where, zeros
from .moves import ROWS_AHEAD
from .planner import Planner
from .reading import Reading
from .storage import State, Storage

if TYPE_CHECKING:
    from .runner import Native

_REALS = frozenset(map(np.dtype, "?bBhHiIlLqQefd"))
_INTEGERS = frozenset(map(np.dtype, "bBhHiIlq"))
_WHOLE = frozenset({int, np.int64, np.int32, np.uint8})
_NUMBERS = _WHOLE | {float, np.float64, np.float32}
_INT64 = np.dtype(np.int64)

# How many steps' numbers are worked out at a time, and how many entries a sparse row may have.
_STEPS_AHEAD, _MOST_ENTRIES = 1024, 2**14


def _places(start: Pointer, extent: Any) -> Iterator[tuple[Value, int]]:
    """The vectors of an array: all of a length, or the lines of a table that some entries name."""
    if isinstance(extent, Value):
        return ((at, start.lanes) for at in loop(extent, start.lanes))
    shape, entries = extent
    return ((at, shape.lanes) for at in shape.places(entries, 1))


def check(flag: Pointer, start: Pointer, extent: Any) -> None:
    """Raise the flag if any number is not finite."""
    flaws = Variable(zeros(start.dtype, None if isinstance(extent, Value) else extent[0].lanes))
    for at, lanes in _places(start, extent):
        flaws.set(where((start.load(at, lanes) * 0).differs(0), 1, flaws))
    with when(total(flaws.now()).differs(0)):
        flag[0] = 1


def check_slots(flag: Pointer, entries: Entries, count: Value) -> None:
    """The same for a slot that is out of range, which is then made harmless."""
    start, stop = entries.span(0)
    for k in loop(stop, start=start):
        with when((entries.slots[k] < 0) | (entries.slots[k] >= count)):
            flag[0], entries.slots[k] = 1, 0


def fetch(start: Pointer, extent: Any) -> None:
    for at, _ in _places(start, extent):
        start.prefetch(at)


def commit(flag: Pointer, out: Pointer, start: Pointer, extent: Any) -> None:
    with when(flag[0].equals(0)):
        for at, lanes in _places(start, extent):
            out.store(at, start.load(at, lanes))


def count_step(flag: Pointer, loss: Pointer, taken: Pointer) -> None:
    with when((loss[0] * 0).differs(0)):
        flag[0] = 1
    taken[0] = taken[0] + where(flag[0].equals(0), 1, 0)


@functools.lru_cache(maxsize=1024)
def _packers(count: int) -> tuple[Any, Any]:
    """Unlike NumPy, these refuse a slot that is not whole, and a number that is text."""
    return struct.Struct(f"{count}q").pack_into, struct.Struct(f"{count}d").pack_into


def _room(letter: str, space: Space) -> Memory:
    """Arrays that hold one example as it was given, under the planner's names."""
    arrays: Memory = {}
    flat, start = np.zeros(space.size if space.is_vector else 0), 0
    for i, wire in enumerate(space):
        name = f"{letter}{i}"
        if isinstance(wire, Sparse):
            arrays[name], arrays[f"{name} starts"] = np.zeros(_MOST_ENTRIES), np.zeros(2, np.int64)
            arrays[f"{name} slots"] = np.zeros(_MOST_ENTRIES, np.int64)
        elif space.is_vector:
            arrays[letter], arrays[name] = flat, flat[start : (start := start + wire.size)]
        else:
            arrays[name] = np.zeros(wire.shape, np.int64 if isinstance(wire, Index) else float)
        arrays[f"{name} stride"] = np.zeros(1, np.int64)
    return arrays


def plan(reading: Reading, storage: Storage, learns: bool) -> CallTable:
    """Work on "state". A good step is copied to "kept", and a bad one raises "flag"."""
    graph, flag = reading.graph, Ref("flag", _INT64)
    types = {name: a.dtype for name, a in (_room("x", graph.dom) | _room("y", graph.cod)).items()}
    planner = Planner(
        reading, storage, 1, 1, types | {"weights": storage.dtype}, learns, repeats=True
    )
    work = planner.work
    for x, wire in zip(planner.inputs, graph.dom, strict=True):
        if isinstance(x, Buffer):
            work.by_rows(check, flag, x.start, x.width)
        else:
            work.by_rows(check_slots, flag, x, wire.count if isinstance(wire, Index) else wire.size)
    planner.forward(to_the_end=not learns)
    if not learns:
        planner.write_outputs()
        work.by_rows(check, flag, Ref("outputs", work.dtype), graph.cod.size)
        return work.finish()
    for y in planner.measure():
        work.by_rows(check, flag, y.start, y.width)
    planner.backward()
    changed: list[tuple[Ref, Any]] = []
    for key, arrays in planner.weights.items():
        for own in arrays.values() if storage.owners[key].learns else ():
            starts = [own.start + k * own.step.gap for k in range(1 + own.method.moments)]
            if own.touched:
                changed += [(start, extent) for start in starts for extent in own.touched]
            else:
                changed.append((own.start, len(starts) * own.step.gap))
    for start, extent in changed:
        if not isinstance(extent, int):  # The same lines of the other copy are as far away.
            work.first(fetch, start._replace(array="kept"), resolved(extent, work.whole))
        work.by_rows(check, flag, start, extent)
    work.by_rows(count_step, flag, Ref("losses", np.dtype(float)), Ref("taken", _INT64))
    for start, extent in changed:
        work.by_rows(commit, flag, start._replace(array="kept"), start, extent)
    return work.finish()


class NativeRow(OneRow):
    def __init__(self, runner: "Native", state: State) -> None:
        graph, dtype = runner.graph, runner.dtype
        self._runner, self._state, self._lock = runner, state, threading.Lock()
        self._memory = memory = _room("x", graph.dom) | _room("y", graph.cod) | state.fixed
        memory |= {name: np.zeros(1, np.int64) for name in ("flag", "first step")}
        memory |= {"order": np.zeros(1 + ROWS_AHEAD, np.int64), "weights": np.ones(1, dtype)}
        memory |= {"outputs": np.zeros(graph.cod.size + 16, dtype), "losses": np.zeros(1)}
        memory |= {"taken": state.taken, "kept": state.memory}
        # The forms that an example takes with no reading: one array, or one sparse row.
        alone, nothing = len(graph.dom) == 1, np.zeros((0, 0))
        self._sparse = graph.dom.size if alone and "x0 slots" in memory else 0
        self._a = memory.get("x", memory["x0"] if alone and not self._sparse else nothing)
        names = ("x0 slots", "x0", "x0 starts") if self._sparse else ()
        self._entries = [memory[name].data for name in names]
        self._b = memory.get("y", nothing)
        self._a_types = _REALS if self._a.dtype == float else _INTEGERS
        self._output = memory["outputs"][: graph.cod.size]
        self._flat = graph.cod.is_vector
        # A memoryview gives a Python int several times faster than an array does.
        self._flag, self._taken = memory["flag"].data, state.taken.data
        errors = [graph.error_on(w) for w in graph.outputs]
        single, classes = graph.cod.size == 1, any(error.takes_classes for error in errors)
        self._classes = self._b.size if len(errors) == 1 and classes and not single else 0
        self._scalar = self._flat and single and not classes
        #: The labels that an error may refuse, as batches of one row.
        self._judged = [
            (error.label_flaw, memory[f"y{i}"][None])
            for i, error in enumerate(errors)
            if type(unscaled(error, graph.cod.wires[i].size)[0]).label_flaw is not Error.label_flaw
        ]
        self._first, self._cells, self._seeks = -_STEPS_AHEAD, [0] * 4, True
        self._learn: Callable[[], None] = self._start_learning
        self._predict: Callable[[], None] = self._start_predicting

    def _put(self, a: Any) -> bool:
        if type(a) is np.ndarray and a.shape == self._a.shape and a.dtype in self._a_types:
            self._a[...] = a
            return True
        if not self._sparse:
            return False
        if type(a) is dict and (count := len(a)) <= _MOST_ENTRIES:
            (put_slots, put_values), (slots, values, starts) = _packers(count), self._entries
            try:
                put_slots(slots, 0, *a), put_values(values, 0, *a.values())
            except (struct.error, OverflowError):
                return False
            starts[1] = count
            return True
        whole = getattr(a, "format", "") == "csr" and a.shape[-1] == self._sparse
        single = whole and a.indptr.tolist() == [0, len(a.data)] and a.data.dtype in _REALS
        return single and self._put_entries("x0", a.indices, a.data)

    def _put_entries(self, name: str, slots: np.ndarray, entries: np.ndarray) -> bool:
        memory, count = self._memory, len(entries)
        if fits := len(slots) == count <= _MOST_ENTRIES:
            memory[f"{name} slots"][:count], memory[name][:count] = slots, entries
            memory[f"{name} starts"][1] = count
        return fits

    def _put_rows(self, letter: str, batches: Batches) -> bool:
        for i, batch in enumerate(batches):
            if not isinstance(batch, SparseRows):
                self._memory[f"{letter}{i}"][...] = batch[0]
            elif not self._put_entries(f"{letter}{i}", *batch.compressed()[1:]):
                return False
        return True

    def learn(self, a: Any, b: Any) -> bool:
        with self._lock:
            if type(b) is np.ndarray and b.shape == self._b.shape and b.dtype in _REALS:
                self._b[...] = b
                sure = not self._judged
            elif self._scalar and type(b) in _NUMBERS and abs(b) < 2**53:
                self._b[0] = b
                sure = not self._judged or 0 <= b <= 1
            elif sure := type(b) in _WHOLE and 0 <= b < self._classes:
                self._b.fill(0)
                self._b[b] = 1
            else:
                return False
            if not sure and any(flaw(labels) for flaw, labels in self._judged):
                return False
            return self._put(a) and self._step()

    def learn_example(self, data: Examples) -> bool:
        with self._lock:
            self._memory["weights"][:] = 1 if data.weights is None else data.weights
            try:
                put = self._put_rows("x", data.inputs) and self._put_rows("y", data.targets)
                return put and self._step()
            finally:
                self._memory["weights"][:] = 1

    def _step(self) -> bool:
        if self._seeks:
            self._seek()
        self._learn()
        if self._flag[0]:  # The working copy is spoilt, so the next step starts from a new one.
            self._learn, self._flag[0], self._seeks = self._start_learning, 0, True
            return False
        return True

    def predict(self, a: Any) -> np.ndarray | None:
        with self._lock:
            return self._answer() if self._flat and self._put(a) else None

    def predict_example(self, inputs: Batches) -> np.ndarray | None:
        with self._lock:
            return self._answer() if self._flat and self._put_rows("x", inputs) else None

    def _answer(self) -> np.ndarray | None:
        self._predict()
        if self._flag[0]:
            self._predict, self._flag[0] = self._start_predicting, 0
            return None
        return self._output.copy()

    def _seek(self) -> None:
        """Point at this step's numbers. If no kernel reads the count of steps, once is enough."""
        taken = self._taken[0]
        if taken >= self._first + _STEPS_AHEAD:
            for name, table in self._runner.numbers(self._state, _STEPS_AHEAD).items():
                if name not in self._memory:
                    self._memory[name] = np.empty_like(table)
                self._memory[name][:] = table
            self._first = self._memory["first step"][0] = taken
            self._seeks = self._runner.varies or bool(self._state.fixed)
        self._cells[2], self._cells[3] = taken - self._first, taken - self._first + 1

    def _start_learning(self) -> None:
        working = self._runner.storage.copy(self._state).memory
        table, old = self._runner.row_table(True), self._cells
        self._learn, self._cells = table.bind(table.memory({**self._memory, "state": working}))
        self._cells[2:] = old[2:]
        self._learn()

    def _start_predicting(self) -> None:
        table = self._runner.row_table(False)
        self._predict, _ = table.bind(table.memory({**self._memory, "state": self._state.memory}))
        self._predict()
