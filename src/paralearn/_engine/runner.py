"""What `Model` needs from a back end, and the plain sweep as the simplest one."""

from typing import Any, NamedTuple

import numpy as np

from .._base.arrays import Array, Tree, take
from .._diagram import parameters
from .._diagram.boxes import Batch
from .._diagram.checked import CheckedSweep
from .._diagram.graph import Graph
from .._diagram.parameters import Params
from .._diagram.sweep import Sweep
from .._diagram.values import Batches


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


class Diverged(FloatingPointError):
    """Some step of a chunk went non-finite. A replay finds which, and the part at fault."""


class OneRow:
    """A short cut for single examples that are flat vectors. It changes its state in place.

    It declines whatever it cannot vouch for, changing nothing, and the caller then takes the
    usual way, which finds the words for any error. This one declines everything.
    """

    def learn(self, a: Any, b: Any) -> bool:
        """Take one step, and say whether it did."""
        return False

    def predict(self, a: Any) -> np.ndarray | None:
        """The output as one flat vector."""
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
        self, state: Any, data: Examples, order: np.ndarray, batch_size: int
    ) -> tuple[Any, np.ndarray]:
        """Take one step on each `batch_size` rows of `order`, which it divides.

        Returns the new state, leaving the old intact, and each step's summed loss. An exception
        may say in `good_steps` how many steps came before it.
        """
        losses: list[Array] = []
        for rows in order.reshape(-1, batch_size):
            try:
                state, loss = self.step(state, data.take(rows))
            except Exception as error:
                vars(error)["good_steps"] = len(losses)
                raise
            losses.append(loss)
        return state, np.array(losses, np.float64)

    def step(self, state: Any, data: Examples) -> tuple[Any, Array]:
        batch = data.batch(self.dtype, training=True)
        step = self.sweep.step(state, data.inputs, data.targets, batch)
        return step.params, np.sum(self.sweep.loss(step.values, data.targets, batch))

    def one_row(self, state: Any) -> OneRow:
        """A short cut that agrees with `train` and `predict` bit for bit."""
        return OneRow()

    def most_rows(self) -> int:
        """The most rows that one call of `predict` or `losses` should take."""
        return max(1, min(4096, 2**24 // max(1, sum(wire.size for wire in self.graph.wires))))

    def predict(self, state: Any, inputs: Batches, rows: int) -> Batches:
        return self.sweep.implement(state, inputs, Batch(rows, self.dtype))

    def losses(self, state: Any, data: Examples) -> Array:
        """Each row's error, without learning."""
        batch = data.batch(self.dtype)
        return self.sweep.loss(self.sweep.values(state, data.inputs, batch), data.targets, batch)
