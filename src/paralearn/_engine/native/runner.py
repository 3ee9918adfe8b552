"""The native back end, as `Model` sees it."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from ..._base.arrays import Array
from ..._diagram import values
from ..._diagram.graph import Graph
from ..._diagram.parameters import Params
from ..._diagram.values import Batches
from ..runner import Diverged, Examples, OneRow, Runner
from . import one_row, rates
from .chain import read_chain
from .planner import Planner
from .program import Memory, Program, Ref, threads
from .storage import State, Storage, aligned
from .workspace import Workspace

# Limits on one call: the rows it copies and the rates it works out, in numbers.
_CHUNK_NUMBERS = 2**22
# Rows that are predicted together. More would only spill out of the cache.
_PREDICTED_ROWS = 64
# A call with less work than this, in weights times rows, does not repay starting a thread.
_LEAST_SHARED = 2**22
# About how many microseconds of single steps NumPy takes before the kernels are worth compiling.
_MOST_INTERPRETED = 80_000


class Native(Runner):
    name = "native"

    def __init__(self, graph: Graph, dtype: Any) -> None:
        super().__init__(graph, np.dtype(dtype))
        chain = read_chain(graph, dtype)
        if isinstance(chain, str):
            raise ValueError(f"the native back end cannot run this learner: {chain}")
        self.chain, self.storage = chain, Storage(chain, dtype)
        self._program = functools.lru_cache(maxsize=16)(self._write_program)
        self.row_program = functools.cache(functools.partial(one_row.write_program, self))
        self._effort = 0

    def pack(self, params: Params) -> State:
        return self.storage.pack(params)

    def unpack(self, state: State) -> Params:
        return self.storage.unpack(state)

    def checkpoint(self, state: State) -> State:
        return state

    def one_row(self, state: State) -> OneRow:
        return one_row.NativeRow(self, state)

    def most_steps(self, data: Examples, batch_size: int) -> int:
        numbers = batch_size + 3 * len(self.storage.shelves)
        if not (_lies_flat(data.inputs, self.dtype) and _lies_flat(data.targets, self.dtype)):
            numbers += batch_size * (self.chain.inputs + self.chain.outputs)
        return max(1, _CHUNK_NUMBERS // numbers)

    def train(
        self, state: State, data: Examples, order: np.ndarray, batch_size: int
    ) -> tuple[State, np.ndarray]:
        steps, new = len(order) // batch_size, self.storage.copy(state)
        losses = np.empty(len(order))
        given = {"losses": losses, **self.rates(state, steps, batch_size)}
        spare = self._run("train", new, batch_size, order, given, x=data.inputs, y=data.targets)
        # NaN persists, so one late look finds it.
        if not (np.isfinite(losses).all() and np.isfinite(new.memory).all()):
            raise Diverged
        new.taken[0] += steps
        return replace(new, spare=spare), losses.reshape(steps, batch_size).sum(axis=1)

    def rates(self, state: State, steps: int, rows: int) -> Memory:
        return {
            f"rates {key}": rates.table(
                part, state.count(key) if key in state.counts else 0, steps, rows, self.dtype
            )
            for part, key, learns in self.chain.links
            if learns
        }

    def most_rows(self) -> int:
        return max(1, min(2**16, _CHUNK_NUMBERS // (self.chain.inputs + self.chain.outputs)))

    def predict(self, state: State, inputs: Batches, rows: int) -> Batches:
        size, order = self._batches(rows)
        stride = Workspace(size, self.dtype, 1).buffer(self.chain.outputs).stride
        outputs = aligned(len(order) * stride, self.dtype, np.empty)
        self._run("predict", state, size, order, {"outputs": outputs}, x=inputs)
        flat = outputs.reshape(-1, stride)[:rows, : self.chain.outputs].copy()
        return values.split(flat, self.graph.cod.wires)

    def losses(self, state: State, data: Examples) -> Array:
        size, order = self._batches(data.rows)
        given = {"losses": np.empty(len(order))}
        self._run("losses", state, size, order, given, x=data.inputs, y=data.targets)
        return given["losses"][: data.rows]

    def _batches(self, rows: int) -> tuple[int, np.ndarray]:
        """A batch size, and the rows with the last repeated to fill its batch."""
        size = 1 if rows == 1 else min(_PREDICTED_ROWS, rows + -rows % self.storage.lanes)
        return size, np.minimum(np.arange(rows + -rows % size), rows - 1)

    def interprets(self, program: Program, steps: int) -> bool:
        """Whether NumPy should take these one-row steps. It gives the same bits, only slower."""
        if program.is_ready():
            return False
        self._effort += steps * (15 * len(program.calls) + self.storage.size // 200)
        return self._effort <= _MOST_INTERPRETED

    def _run(
        self, job: str, state: State, size: int, order: np.ndarray, given: Memory, **data: Batches
    ) -> dict[Program, np.ndarray]:
        """Run a job on the rows in `order`. Returns the scratch memory that it used."""
        widths = {"x": self.chain.inputs, "y": self.chain.outputs}
        rows = min(len(batch) for batches in data.values() for batch in batches)
        if not 0 <= order.min() <= order.max() < rows:
            raise IndexError(f"a row to be read is not among the {rows} that there are")
        if not all(_lies_flat(batches, self.dtype) for batches in data.values()):
            data = {name: tuple(np.asarray(b)[order] for b in data[name]) for name in data}
            order = np.arange(len(order))
        for name, batches in data.items():
            matrix = np.require(values.join(batches), self.dtype, ["C", "A"])
            if matrix.shape[1:] != (widths[name],):
                raise ValueError(f"rows of {widths[name]} numbers are needed; got {matrix.shape}")
            given[name] = matrix.reshape(-1)
        # `gather` looks a batch ahead.
        given["order"] = np.concatenate([order, order[:size]], dtype=np.int64)
        program, steps = self._program(job, size, threads()), len(order) // size
        memory = program.memory({**given, "state": state.memory}, state.spare.pop(program, None))
        if size == 1 and self.interprets(program, steps):
            program.interpret(memory, (0, steps))
        else:
            shared = len(order) * self.storage.size >= _LEAST_SHARED
            program.run(memory, steps, threads() - 1 if shared else 0)
        return {program: memory["scratch"]}

    def _write_program(self, job: str, rows: int, threads: int) -> Program:
        work = Workspace(rows, self.dtype, threads)
        planner = Planner(self.chain, self.storage, work)
        output = planner.forward(work.gather("x", self.chain.inputs))
        if job == "predict":
            size = rows * output.stride
            work.call("copy", Ref("outputs", 0, size), output.start, size)
        else:
            targets = work.gather("y", self.chain.outputs)
            slope = planner.error(output, targets, Ref("losses", 0, rows))
            if job == "train":
                planner.backward(slope)
        return work.program()


def _lies_flat(batches: Batches, dtype: np.dtype[Any]) -> bool:
    """Whether the kernels can read these rows where they are."""
    array, *others = batches
    if others or not isinstance(array, np.ndarray):
        return False
    return array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned
