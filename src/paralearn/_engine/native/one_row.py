"""`learn_one` and one-row prediction, with all but the arithmetic done once, ahead of time.

A step first copies what it will change, and puts that back unless all is finite afterwards. It is
one call that holds the GIL, so neither Ctrl-C nor another thread's step finds it half done.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..._diagram.error import Error
from ..._diagram.indices import Index
from ..._diagram.values import Batches
from ..runner import Examples, OneRow
from ..scaling import unscaled
from . import dictionaries
from .buffers import Buffer, Entries, resolved
from .call_table import CallTable
from .compiler import Ref
from .language import Pointer, Value, Variable, loop, total, when, where, zeros
from .moves import ROWS_AHEAD
from .planner import Planner
from .reading import Reading
from .row_room import MOST_ENTRIES, NUMBERS, WHOLE, Room, is_sparse
from .storage import State, Storage

if TYPE_CHECKING:
    from .runner import Native

_INT64 = np.dtype(np.int64)

# How many steps' numbers are worked out at a time.
_STEPS_AHEAD = 1024

# Room for the input, the kernels' call, their flag, and the output.
_Predictor: TypeAlias = tuple[Room, Callable[[], None], memoryview, np.ndarray]


def _places(start: Pointer, extent: Any) -> Iterator[tuple[Value, int]]:
    """The vectors of an array: all of a length, or the lines of a table that some entries name."""
    if isinstance(extent, Value):
        return ((at, start.lanes) for at in loop(extent, start.lanes))
    shape, entries = extent
    return ((at, shape.lanes) for at in shape.places(entries, 1))


def _size(extent: Any) -> int:
    """In a plan, the most numbers at those places."""
    if isinstance(extent, int):
        return extent
    shape, entries = extent
    return int(shape.stride * (entries.width or MOST_ENTRIES))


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


def keep(copy: Pointer, start: Pointer, extent: Any) -> None:
    filled = Variable(0)
    for at, lanes in _places(start, extent):
        copy.store(filled.now(), start.load(at, lanes))
        filled += lanes


def undo(flag: Pointer, copy: Pointer, start: Pointer, extent: Any) -> None:
    with when(flag[0].differs(0)):
        filled = Variable(0)
        for at, lanes in _places(start, extent):
            start.store(at, copy.load(filled.now(), lanes))
            filled += lanes


def count_step(flag: Pointer, loss: Pointer, taken: Pointer) -> None:
    with when((loss[0] * 0).differs(0)):
        flag[0] = 1
    taken[0] = taken[0] + where(flag[0].equals(0), 1, 0)


def plan(reading: Reading, storage: Storage, learns: bool) -> CallTable:
    """A bad example or step raises "flag", and leaves "state" as it was."""
    graph, flag = reading.graph, Ref("flag", _INT64)
    rooms = Room("x", graph.dom).arrays | Room("y", graph.cod).arrays
    types = {name: array.dtype for name, array in rooms.items()}
    planner = Planner(
        reading, storage, 1, 1, types | {"weights": storage.dtype}, learns, repeats=True
    )
    work = planner.work
    for x, wire in zip(planner.inputs, graph.dom, strict=True):
        if isinstance(x, Buffer):
            work.by_rows(check, flag, x.start, x.width)
            continue
        entries = resolved(x, work.whole)
        if is_sparse(graph.dom):
            given = dictionaries.GIVEN, dictionaries.PYTHON
            work.first(dictionaries.read, flag, entries, MOST_ENTRIES, *given)
        work.first(check_slots, flag, entries, wire.count if isinstance(wire, Index) else wire.size)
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
        work.by_rows(check, flag, start, extent)
    work.by_rows(count_step, flag, Ref("losses", np.dtype(float)), Ref("taken", _INT64))
    for start, extent in changed:
        copy = work.reserve(_size(extent))
        work.first(keep, copy, start, resolved(extent, work.whole))
        work.by_rows(undo, flag, copy, start, extent)
    return work.finish()


class NativeRow(OneRow):
    """The caller lets one thread learn at a time. Any number may predict."""

    def __init__(self, runner: "Native", state: State) -> None:
        graph, dtype = runner.graph, runner.dtype
        self._runner, self._state = runner, state
        self._a, self._b = Room("x", graph.dom), Room("y", graph.cod)
        self._memory = memory = self._a.arrays | self._b.arrays | state.fixed
        memory |= {name: np.zeros(1, np.int64) for name in ("flag", "first step")}
        memory |= {"order": np.zeros(1 + ROWS_AHEAD, np.int64), "weights": np.ones(1, dtype)}
        memory |= {"losses": np.zeros(1), "taken": state.taken, "state": state.memory}
        self._flat = graph.cod.is_vector
        # A memoryview gives a Python int several times faster than an array does.
        self._flag, self.taken = memory["flag"].data, state.taken.data
        errors = [graph.error_on(w) for w in graph.outputs]
        single, classes = graph.cod.size == 1, any(error.takes_classes for error in errors)
        self._classes = self._b.whole.size if len(errors) == 1 and classes and not single else 0
        self._scalar = self._flat and single and not classes
        self._labels: Any = self._b.items
        self._no_labels = np.zeros(self._classes).data
        #: The labels that an error may refuse, as batches of one row.
        self._judged = [
            (error.label_flaw, memory[f"y{i}"][None])
            for i, error in enumerate(errors)
            if type(unscaled(error, graph.cod.wires[i].size)[0]).label_flaw is not Error.label_flaw
        ]
        self._first, self._cells, self._seeks = -_STEPS_AHEAD, [0] * 4, True
        self._learn: Callable[[], None] = self._start_learning
        #: Each prediction takes one of these for itself, which is quicker than taking a lock.
        self._idle: list[_Predictor] = []

    def learn(self, a: Any, b: Any) -> bool:
        if self._scalar and type(b) in NUMBERS and abs(b) < 2**53:
            self._labels[0] = b
            sure = not self._judged or 0 <= b <= 1
        elif sure := type(b) in WHOLE and 0 <= b < self._classes:
            self._labels[:] = self._no_labels
            self._labels[b] = 1.0
        elif self._flat and self._b.put(b):
            sure = not self._judged
        else:
            return False
        if not sure and any(flaw(labels) for flaw, labels in self._judged):
            return False
        return self._a.put(a) and self._step()

    def learn_example(self, data: Examples) -> bool:
        try:
            self._memory["weights"][:] = 1 if data.weights is None else data.weights
            put = self._a.put_batches(data.inputs) and self._b.put_batches(data.targets)
            return put and self._step()
        finally:
            self._memory["weights"][:] = 1

    def _step(self) -> bool:
        if self._seeks:
            self._seek()
        self._learn()
        if self._flag[0]:  # The scratch memory is spoilt, so the next step has its own.
            self._learn, self._flag[0], self._seeks = self._start_learning, 0, True
            return False
        return True

    def predict(self, a: Any, put: Callable[[Room, Any], bool] = Room.put) -> np.ndarray | None:
        try:
            room, run, flag, output = predictor = self._idle.pop()
        except IndexError:
            if not self._flat:
                return None
            room, run, flag, output = predictor = self._predictor()
        answer = None
        if put(room, a):
            run()
            if flag[0]:  # Its scratch memory is spoilt.
                return None
            answer = output.copy()
        self._idle.append(predictor)
        return answer

    def predict_example(self, inputs: Batches) -> np.ndarray | None:
        return self.predict(inputs, Room.put_batches)

    def _seek(self) -> None:
        """Point at this step's numbers. If no kernel reads the count of steps, once is enough."""
        taken = self.taken[0]
        if taken >= self._first + _STEPS_AHEAD:
            for name, table in self._runner.numbers(self._state, _STEPS_AHEAD).items():
                if name not in self._memory:
                    self._memory[name] = np.empty_like(table)
                self._memory[name][:] = table
            self._first = self._memory["first step"][0] = taken
            self._seeks = self._runner.varies or bool(self._state.fixed)
        self._cells[2], self._cells[3] = taken - self._first, taken - self._first + 1

    def _start_learning(self) -> None:
        table, old = self._runner.row_table(True), self._cells
        self._learn, self._cells = table.bind(table.memory(self._memory))
        self._cells[2:] = old[2:]
        self._learn()

    def _predictor(self) -> _Predictor:
        runner, size = self._runner, self._runner.graph.cod.size
        room, table = Room("x", runner.graph.dom), runner.row_table(False)
        flag, outputs = np.zeros(1, np.int64), np.zeros(size + 16, runner.dtype)
        own = room.arrays | {"flag": flag, "outputs": outputs}
        return room, table.bind(table.memory(self._memory | own))[0], flag.data, outputs[:size]
