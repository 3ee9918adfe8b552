"""What an operation is told about one use of its box, and how it reaches the box's state."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import moves, updates
from .buffers import Buffer, Entries, Lines, PerThread
from .call_table import Call
from .compiler import Ref
from .routes import Way
from .updates import Method, Update
from .workspace import Workspace

if TYPE_CHECKING:
    from .reading import Placed
    from .storage import Stored


class Weights:
    """One trained array in a step that is being planned. Tied uses share it."""

    def __init__(self, work: Workspace, placed: "Placed", stored: "Stored") -> None:
        self._work, self.tied, self.size = work, placed.tied, stored.form.size
        self.start = Ref("state", work.dtype, stored.start)
        optimizer, step = placed.trainer.optimizer, placed.trainer.step
        self.method, self.idles = Method.of(optimizer), bool(optimizer.idles)
        move = self.method.numbers * updates.varies(optimizer, step)
        numbers = Ref(f"{placed.key} numbers", work.dtype, 0, move)
        #: The step itself. A kernel may take it only once, and when no other still reads the array.
        self.step = Update(self.method, self.start, stored.gap, numbers)
        #: Roughly how many vector operations that takes for each vector.
        self.cost = 2 + 7 * self.method.moments
        #: If a step changes only some lines: their shape, and the entries that name them.
        self.touched: list[tuple[Any, Entries]] = []
        #: Room for the gradients of those lines.
        self.held: Ref | None = None
        #: Calls that one thread makes in turn, at the end of the step.
        self.serial: list[Call] = []
        self._sums: list[Ref] = []

    def sums(self) -> PerThread:
        """For each share of the rows, an update that adds up gradients for `finish` to apply."""
        self._sums = self._sums or [self._work.reserve(self.size) for _ in self._work.shares]
        return PerThread([Update(None, start) for start in self._sums])

    def learn(
        self, calls: Callable[[Any, range], Sequence[Call]], count: int, cost: float, unit: int = 1
    ) -> None:
        """Send a gradient that comes in `count` pieces, each of this `cost` for the whole batch.

        `calls` gives the calls that send a range of the pieces to an update.
        """
        work = self._work
        if self.tied:
            for kernel, arguments in calls(None, range(count)):
                work.by_rows(kernel, self.sums(), *arguments[1:])
        else:
            tasks = [calls(self.step, own) for own in work.cut(count, cost, unit)]
            work.last(tasks, count * cost)

    def learn_from_lines(self, slope: Buffer, factor: Buffer | None = None) -> None:
        """Send the gradient of a bias, or with a `factor` that of a gain."""
        work = self._work
        if self.tied or len(work.shares) > 1 or work.is_wide(slope):
            work.by_rows(updates.sum_lines, self.sums(), slope, factor, singly=work.is_wide(slope))
        else:
            work.last([[Call(updates.sum_lines, (self.step, slope, factor))]], 0)

    def finish(self) -> None:
        work = self._work
        if self.serial:
            work.last([self.serial], 0)
        if self._sums:
            tasks = []
            for own in work.cut(self.size, self.cost / work.lanes, work.lanes):
                sums = tuple(start + own.start for start in self._sums)
                tasks.append([Call(updates.apply_sums, (self.step.at(own.start), sums, len(own)))])
            work.last(tasks, self.size * self.cost / work.lanes)


class Use:
    """One node of the graph.

    Attributes:
        weights: Its trained arrays, by their keys in the box's parameter.
        learns: Whether this is a step of training, and the part is not frozen.
        requests: For each input wire, whether a slope is wanted on it.
    """

    def __init__(
        self,
        work: Workspace,
        placed: "Placed",
        weights: dict[str, Weights],
        training: bool,
        wanted: set[int],
    ) -> None:
        self.work, self.weights, self._placed = work, weights, placed
        self.learns = training and placed.learns
        self.requests = [
            training and placed.route.sends and w in wanted for w in placed.node.inputs
        ]

    def start(self, name: str) -> Ref | None:
        """Where a trained array lies, if the box has it."""
        return self.weights[name].start if name in self.weights else None

    def fixed(self, name: str, dtype: Any = None) -> Ref:
        """One of the arrays that the operation's `fixed` gave."""
        return Ref(f"{self._placed.key} fixed {name}", np.dtype(dtype or self.work.dtype))

    def way(self, name: str) -> Way:
        """What stands for a trained array on the way back, under the part's rule."""
        fixed = Ref(f"{self._placed.key} rule {name}", self.work.dtype)
        return self._placed.route.through(self.weights[name].start, fixed)

    def backward(self, name: str) -> Ref:
        """The same in memory, for a kernel that reads each vector many times."""
        way, size = self.way(name), self.weights[name].size
        if way.formula is None:
            return way.start
        written = self.work.reserve(size)
        out, source = (Lines(start, 0, 1, size) for start in (written, way.start))
        self.work.first(moves.pointwise, way.formula, (out,), (source,), way.numbers)
        return written
