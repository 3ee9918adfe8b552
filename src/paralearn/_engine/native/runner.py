"""The native back end, as `Model` sees it."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..._base.arrays import Array
from ..._diagram import values
from ..._diagram.graph import Graph
from ..._diagram.parameters import Params
from ..._diagram.sparse import SparseRows
from ..._diagram.values import Batches
from ..runner import Diverged, Examples, OneRow, Runner, numbers_on
from . import one_row, updates
from .call_table import CallTable, Memory, threads
from .moves import ROWS_AHEAD
from .planner import Planner
from .reading import read_graph
from .storage import State, Storage

# Limits on one call: the rows it copies and the rates it works out, in numbers.
_CHUNK_NUMBERS = 2**22
# Rows that are predicted together, and the numbers on their wires. More would leave the cache.
_PREDICTED_ROWS, _PREDICTED_NUMBERS = 64, 2**21
# A call with less work than this, in vector operations, does not repay starting a thread.
_LEAST_SHARED = 2**20


class Native(Runner):
    name = "native"

    def __init__(self, graph: Graph, dtype: Any) -> None:
        super().__init__(graph, np.dtype(dtype))
        reading = read_graph(graph, dtype)
        if isinstance(reading, str):
            raise ValueError(f"the native back end cannot run this learner: {reading}")
        self.reading, self.storage = reading, Storage(reading, dtype)
        self._table = functools.lru_cache(maxsize=16)(self._plan)
        self.row_table = functools.cache(functools.partial(one_row.plan, reading, self.storage))
        self._cost = sum(placed.operation.cost for placed in reading.placed)
        self._numbers = numbers_on(graph.wires)
        self._ends = numbers_on(graph.dom @ graph.cod)
        self._learning = {
            key: (placed.trainer.optimizer, placed.trainer.step)
            for key, placed in self.storage.owners.items()
            if placed.learns and self.storage.arrays[key]
        }
        self.varies = any(updates.varies(*setting) for setting in self._learning.values())

    def pack(self, params: Params) -> State:
        return self.storage.pack(params)

    def unpack(self, state: State) -> Params:
        return self.storage.unpack(state)

    def checkpoint(self, state: State) -> State:
        return state

    def one_row(self, state: State) -> OneRow:
        return one_row.NativeRow(self, state)

    def most_steps(self, data: Examples, batch_size: int) -> int:
        numbers = batch_size + 8 * len(set(self._learning.values())) * self.varies
        if not all(map(_lies_flat, (*data.inputs, *data.targets))):
            numbers += batch_size * self._ends
        return max(1, _CHUNK_NUMBERS // numbers)

    def train(
        self, state: State, data: Examples, order: np.ndarray, batch_size: int, usual: int = 0
    ) -> tuple[State, np.ndarray]:
        steps, new = len(order) // batch_size, self.storage.copy(state)
        losses = np.empty(len(order))
        given = {"losses": losses, "first step": state.taken, **self.numbers(state, steps)}
        spare = self._run("train", new, batch_size, data, order, given)
        # NaN persists, so one late look finds it.
        if not (np.isfinite(losses).all() and np.isfinite(new.memory).all()):
            raise Diverged
        new.taken[0] += steps
        # An epoch takes turns between two tables, for its whole batches and for its last.
        spare = dict(list(new.spare.items())[-1:]) | spare
        return replace(new, spare=spare), losses.reshape(steps, batch_size).sum(axis=1)

    def numbers(self, state: State, steps: int) -> Memory:
        """Each optimiser's numbers for the next steps."""
        table = functools.cache(updates.numbers_from)  # Most parts learn alike.
        return {
            f"{key} numbers": table(*setting, state.count(key), steps, self.dtype)
            for key, setting in self._learning.items()
        }

    def most_rows(self, inputs: Batches) -> int:
        return max(1, min(2**16, _CHUNK_NUMBERS // self._ends))

    def predict(self, state: State, inputs: Batches, rows: int) -> Batches:
        size, order = self._batches(rows)
        cod = self.graph.cod
        outputs = np.empty((len(order), cod.size), self.dtype)
        self._run("predict", state, size, Examples(inputs, (), rows), order, {"outputs": outputs})
        flat = zip(values.split(outputs[:rows], cod.wires), cod, strict=True)
        return tuple(batch.reshape(rows, *wire.shape) for batch, wire in flat)

    def losses(self, state: State, data: Examples) -> Array:
        size, order = self._batches(data.rows)
        losses = np.empty(len(order))
        self._run("losses", state, size, data, order, {"losses": losses})
        return losses[: data.rows]

    def _batches(self, rows: int) -> tuple[int, np.ndarray]:
        """A batch size, and the rows with the last repeated to fill its batch."""
        most = min(_PREDICTED_ROWS, max(2 * threads(), _PREDICTED_NUMBERS // self._numbers))
        size = min(most, 1 << (rows - 1).bit_length())
        return size, np.minimum(np.arange(rows + -rows % size), rows - 1)

    def _run(
        self, job: str, state: State, size: int, data: Examples, order: np.ndarray, given: Memory
    ) -> dict[CallTable, np.ndarray]:
        """Run a job on the rows in `order`. Returns the scratch memory that it used."""
        batches = *data.inputs, *data.targets, *([] if data.weights is None else [data.weights])
        rows = min(map(len, batches), default=data.rows)
        if not 0 <= order.min() <= order.max() < rows:
            raise IndexError(f"a row to be read is not among the {rows} that there are")
        if not all(map(_lies_flat, batches)):
            data, order = data.take(order), np.arange(len(order))
        arrays = self._arrays(data)
        table = self._table(job, size, threads(), tuple((k, a.dtype) for k, a in arrays.items()))
        given["order"] = np.concatenate([order, np.repeat(order[-1], ROWS_AHEAD)], dtype=np.int64)
        given = {**given, **arrays, **state.fixed, "state": state.memory}
        memory = table.memory(given, state.spare.pop(table, None))
        work = len(order) * self._cost + len(order) // size * self.storage.size * (job == "train")
        table.run(memory, len(order) // size, work >= _LEAST_SHARED)
        return {table: memory["scratch"]}

    def _arrays(self, data: Examples) -> Memory:
        """The rows, under the names that the planner gives them."""
        arrays = {} if data.weights is None else {"weights": np.ascontiguousarray(data.weights)}
        ends = ("x", self.graph.dom, data.inputs), ("y", self.graph.cod, data.targets)
        for letter, space, batches in ends:
            for i, (wire, batch) in enumerate(zip(space, batches, strict=False)):
                name = f"{letter}{i}"
                if isinstance(batch, SparseRows):
                    starts, slots, entries = batch.compressed()
                    arrays |= {name: entries, f"{name} slots": slots, f"{name} starts": starts}
                    continue
                if batch.shape[1:] != wire.shape:
                    raise ValueError(f"rows of {wire} are needed; got the shape {batch.shape}")
                array = batch if _lies_flat(batch) else np.require(batch, None, ["C", "A"])
                stride = np.array([array.strides[0] // array.itemsize], np.int64)
                arrays |= {name: array, f"{name} stride": stride}
        return arrays

    def _plan(self, job: str, rows: int, threads: int, data: Any) -> CallTable:
        types: Mapping[str, Any] = dict(data)
        planner = Planner(self.reading, self.storage, rows, threads, types, job == "train")
        planner.forward(to_the_end=job == "predict")
        if job == "predict":
            planner.write_outputs()
        else:
            planner.measure()
        if job == "train":
            planner.backward()
        return planner.work.finish()


def _lies_flat(batch: Any) -> bool:
    """Whether the kernels can read these rows where they are. Real rows may lie apart."""
    if not isinstance(batch, np.ndarray):
        return isinstance(batch, SparseRows)
    apart = batch.dtype.kind == "f" and batch.ndim > 1 and batch.strides[0] % batch.itemsize == 0
    return batch.flags.aligned and (batch[:1] if apart else batch).flags.c_contiguous
