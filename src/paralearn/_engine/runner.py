"""What `Model` needs from a back end, and the plain sweep as the simplest one."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._base.arrays import Array, Tree, take
from .._diagram import parameters
from .._diagram.boxes import Batch, Regroup
from .._diagram.checked import CheckedSweep
from .._diagram.graph import Graph
from .._diagram.parameters import Params
from .._diagram.sequences import Padded
from .._diagram.spaces import Wire
from .._diagram.sparse import Sparse
from .._diagram.sweep import Sweep
from .._diagram.values import Batches

# A forward pass takes at most so many rows, which hold about so many numbers.
_MOST_ROWS, _MOST_NUMBERS = 4096, 2**24
# The entries that a sparse row is taken to have.
_SPARSE_ENTRIES = 256


class Examples(NamedTuple):
    """Validated rows, one batch per wire. The other fields are those of `Batch`."""

    inputs: Batches
    targets: Batches
    rows: int
    weights: Array | None = None
    numbers: Array | None = None
    data_rows: int | None = None
    data_mark: int | None = None

    @property
    def arrays(self) -> Tree:
        """All that has one entry for each row."""
        return self.inputs, self.targets, self.weights, self.numbers

    @staticmethod
    def of(arrays: Tree, rows: int) -> "Examples":
        inputs, targets, weights, numbers = arrays
        return Examples(inputs, targets, rows, weights, numbers)

    def take(self, rows: np.ndarray) -> "Examples":
        taken = Examples.of(take(self.arrays, rows), len(rows))
        return taken._replace(data_rows=self.data_rows, data_mark=self.data_mark)

    def batch(self, dtype: Any, training: bool = False) -> Batch:
        about = self.weights, self.numbers, self.data_rows, self.data_mark
        return Batch(self.rows, dtype, training, 0, *about)


def numbers_on(wires: Iterable[Wire]) -> int:
    """About how many numbers a row holds on these wires, at least 1. A sequence counts one step."""
    return max(1, sum(min(w.size, _SPARSE_ENTRIES) if type(w) is Sparse else w.size for w in wires))


def _steps(batch: Tree) -> int:
    """How many steps a batch of sequences has room for, or 1."""
    return int(batch.values.shape[1]) if isinstance(batch, Padded) else 1


class Diverged(FloatingPointError):
    """Some step of a chunk went non-finite. A replay finds which, and the part at fault."""


class OneRow:
    """A short cut for single examples. It changes its state in place.

    It declines whatever it cannot vouch for, changing nothing, and the caller then takes the
    usual way, which finds the words for any error. This one declines everything.
    """

    #: In one cell, a count that a step changes at the very moment it takes effect, if there is one.
    taken: Any = (0,)

    def learn(self, a: Any, b: Any) -> bool:
        """Take one step on an example as the user gave it, and say whether it did."""
        return False

    def learn_example(self, data: Examples) -> bool:
        """The same, on one row that has been read and checked."""
        return False

    def predict(self, a: Any) -> np.ndarray | None:
        """The output as one flat vector."""
        return None

    def predict_example(self, inputs: Batches) -> np.ndarray | None:
        """The same, for one row that has been read and checked."""
        return None


class Runner:
    """Runs the plain sweep, one box at a time. Other back ends must agree with it.

    A runner holds no model's state, so models of one learner share it. Its results must not
    depend on how steps are cut into chunks, because chunks are cut by the clock.
    """

    name = "sweep"

    def __init__(self, graph: Graph, dtype: Any) -> None:
        self.graph, self.dtype = graph, dtype
        self.sweep: Sweep = CheckedSweep(graph)

    @cached_property
    def needs_xla(self) -> bool:
        boxes = (node.box for node in self.graph.nodes if not isinstance(node.box, Regroup))
        return self.name != "native" and any(box.traceable for box in boxes)

    def pack(self, params: Params) -> Any:
        """The state in this runner's own layout. It may share memory with `params`."""
        return params

    def unpack(self, state: Any) -> Params:
        """The inverse of `pack`. It may share memory with `state`."""
        return dict(state)

    def checkpoint(self, state: Any) -> Any:
        """A state to return to, safe even from a host part that changes its own in place."""
        owners = self.graph.owners
        hosts = [key for key, node in owners.items() if not node.box.traceable]
        return {**state, **parameters.snapshot(self.graph, state, hosts)} if hosts else state

    def most_steps(self, data: Examples, batch_size: int) -> int:
        """The most steps that one call of `train` can take."""
        return data.rows

    def agree(self, steps: int) -> int:
        """How many steps to take next. Processes that train together have different clocks."""
        return steps

    def train(
        self, state: Any, data: Examples, order: np.ndarray, batch_size: int, usual: int = 0
    ) -> tuple[Any, np.ndarray]:
        """Take one step on each `batch_size` rows of `order`, which it divides.

        `usual` is the size of the job's other batches, if these are short.
        Returns the new state, leaving the old intact, and each step's summed loss. An exception
        may say in `good_steps` how many steps came before it.
        """
        losses: list[Array] = []
        whole = batch_size == data.rows and data.numbers is not None and self._needs_no_shuffle
        for rows in order.reshape(-1, batch_size):
            try:
                state, loss = self.step(state, data if whole else data.take(rows))
            except Exception as error:
                vars(error)["good_steps"] = len(losses)
                raise
            losses.append(loss)
        return state, np.array(losses, np.float64)

    @cached_property
    def _needs_no_shuffle(self) -> bool:
        """Whether the only part knows rows by their numbers, so that a full batch may stay put."""
        boxes = [node.box for node in self.graph.nodes]
        return len(boxes) == 1 and boxes[0].uses_numbers and not boxes[0].traceable

    def step(self, state: Any, data: Examples) -> tuple[Any, Array]:
        batch = data.batch(self.dtype, training=True)
        step = self.sweep.step(state, data.inputs, data.targets, batch)
        return step.params, np.sum(self.sweep.loss(step.values, data.targets, batch))

    def one_row(self, state: Any) -> OneRow:
        """A short cut that agrees with `train` and `predict` bit for bit."""
        return OneRow()

    def most_rows(self, inputs: Batches) -> int:
        """The most of these rows that one call of `predict` or `losses` should take."""
        numbers = self._row_numbers * max(map(_steps, inputs), default=1)
        return max(1, min(_MOST_ROWS, _MOST_NUMBERS // numbers))

    @cached_property
    def _row_numbers(self) -> int:
        return numbers_on(self.graph.wires) + sum(node.box.row_cost() for node in self.graph.nodes)

    def predict(self, state: Any, inputs: Batches, rows: int) -> Batches:
        return self.sweep.implement(state, inputs, Batch(rows, self.dtype))

    def losses(self, state: Any, data: Examples) -> Array:
        """Each row's error, without learning."""
        batch = data.batch(self.dtype)
        return self.sweep.loss(self.sweep.values(state, data.inputs, batch), data.targets, batch)
