"""A model's private state, and the chunks of steps that advance it."""

import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, NoReturn, cast

import jax
import numpy as np

from .._base.arrays import all_finite, to_host
from .._base.exceptions import NonFiniteError, PartError
from .._diagram import parameters
from .._diagram.boxes import Part
from .._diagram.graph import Graph
from .._diagram.parameters import Params
from .._diagram.values import Batches
from .._engine.choice import Job, choose, explain, shared
from .._engine.runner import Diverged, Examples, OneRow, Runner
from .position import Position
from .sources import Window

# Progress, Ctrl-C and callbacks get their turn about this often.
_CHUNK_SECONDS = 0.2

_NO_SHORT_CUT = OneRow(), None


class TrainingState(NamedTuple):
    """All that changes. It is replaced in one assignment, so Ctrl-C never finds it half done."""

    runner: Runner | None
    state: Any
    position: Position
    #: The parameters with the lowest validation loss, under early stopping.
    best: Params | None = None
    #: How many epochs have finished.
    epochs: int = 0

    def params(self) -> Params:
        return self.state if self.runner is None else self.runner.unpack(self.state)


def _read_devices(devices: Any) -> tuple[Any, ...] | None:
    if devices is None:
        return None
    found = jax.devices() if isinstance(devices, str) and devices == "all" else devices
    listed = isinstance(found, list | tuple) and all(isinstance(d, jax.Device) for d in found)
    if not listed or not found or len(set(found)) < len(found):
        raise ValueError(
            f"devices must be 'all' or a list of distinct JAX devices; got {devices!r}"
        )
    return tuple(found)


class Trainer:
    def __init__(
        self, graph: Graph, params: Params, dtype: Any, backend: str, devices: Any
    ) -> None:
        self.graph, self.dtype, self.backend = graph, dtype, backend
        self.devices = _read_devices(devices)
        if backend != "auto" or devices is not None:
            explain(graph, self.job(1, 1, training=True))  # Refuses now what cannot run later.
        self.now = TrainingState(None, params, Position())
        #: The first `now.epochs` are the history. A list, so that an epoch's cost does not grow.
        self.records: list[dict[str, Any]] = []
        #: How many times `learn_one` was called.
        self.single_steps = 0
        #: How many steps make a chunk, for each back end and batch size.
        self._steps: dict[tuple[str, int], int] = {}
        #: A short cut for single examples, and the state that it is good for.
        self.short_cut: tuple[OneRow, Any] = _NO_SHORT_CUT
        #: Held for a single step, which may work in place, and while the layout changes.
        self.lock = threading.RLock()

    @property
    def plain(self) -> Runner:
        """The plain sweep, which raises at the first part to produce NaN or infinity."""
        return shared(Runner, self.graph, self.dtype)

    def params(self) -> Params:
        """The live parameters, which the caller must not keep or change."""
        return self.now.params()

    def snapshot(self) -> Params:
        return parameters.snapshot(self.graph, self.params())

    def set_params(self, params: Params) -> None:
        self.now = self.now._replace(runner=None, state=params)

    def move(self, **changes: Any) -> None:
        self.now = self.now._replace(position=replace(self.now.position, **changes))

    def job(self, batch_size: int, rows: int, *, training: bool) -> Job:
        return Job(self.dtype, batch_size, rows, training, self.backend, self.devices)

    def ready(self, batch_size: int, rows: int, *, training: bool) -> tuple[Runner, Any]:
        """The back end for a job, and the state in its layout.

        They come as a pair, because another thread's prediction may change the layout.
        """
        runner = choose(self.graph, self.job(batch_size, rows, training=training))
        return runner, self.state_for(runner)

    def state_for(self, runner: Runner) -> Any:
        if (now := self.now).runner is runner:
            return now.state
        with self.lock:
            now = self.now
            moved = now._replace(runner=runner, state=runner.pack(now.params()))
            if self.now is now:  # Otherwise `fit` has gone on in another thread.
                self.now = moved
        return moved.state

    def one_row(self, *, training: bool) -> OneRow:
        runner, state = self.ready(1, 1, training=training)
        if (short_cut := self.short_cut)[1] is not state:
            short_cut = self.short_cut = runner.one_row(state), state
        return short_cut[0]

    def chunks(self, window: Window) -> Iterator[None]:
        """Learn a window's rows from the current position on, pausing after each chunk."""
        first, data, order, batch_size, job_rows = window
        while (row := self.now.position.row - first) < len(order):
            runner, _ = self.ready(batch_size, job_rows, training=True)
            size = min(batch_size, len(order) - row)
            most = 1 if size < batch_size else runner.most_steps(data, size)
            planned = self._steps.get((runner.name, size), 1)
            steps = runner.agree(min(planned, most, (len(order) - row) // size))
            start = time.perf_counter()
            self.learn(runner, data, order[row : row + steps * size], size, usual=batch_size)
            pace = steps * _CHUNK_SECONDS / max(time.perf_counter() - start, 1e-6)
            if steps == planned or pace < steps:
                self._steps[runner.name, size] = max(1, min(int(pace), 64 * steps))
            yield

    def learn(
        self,
        runner: Runner,
        data: Examples,
        order: np.ndarray,
        size: int,
        counted: bool = True,
        usual: int = 0,
    ) -> float:
        """Take some steps, or as many as succeed. Returns their summed loss."""
        live = self.state_for(runner)
        self.now = self.now._replace(runner=runner, state=runner.checkpoint(live))
        try:
            state, losses = runner.train(live, data, order, size, usual)
        except (Diverged, NonFiniteError):
            if len(order) == size:
                self._blame(data.take(order))
        except Exception as error:
            # It may not happen again, so only the steps before it are repeated.
            if good := vars(error).pop("good_steps", 0):
                self.learn(runner, data, order[: good * size], size, counted, usual)
            raise
        else:
            position = self.now.position
            if counted:
                # Added one by one, so that the total does not depend on where chunks end.
                loss = float(np.cumsum(np.append(position.loss, losses))[-1])
                position = replace(position, row=position.row + len(order), loss=loss)
            self.now = self.now._replace(runner=runner, state=state, position=position)
            self.short_cut = _NO_SHORT_CUT  # It would keep the old state in memory.
            return float(losses.sum())
        # Replay by halves, which keeps the good steps and ends on the bad one.
        half = len(order) // size // 2 * size
        return sum(
            self.learn(runner, data, rows, size, counted, usual) for rows in np.split(order, [half])
        )

    def answers(self, data: Examples, size: int | None = None) -> Batches:
        """The outputs for some rows, without learning. Parts that ask are told their numbers."""
        runner, state = self.ready(data.rows, data.rows, training=False)
        pieces = []
        for start in range(0, data.rows, size := size or runner.most_rows(data.inputs)):
            chunk = (
                data
                if size >= data.rows
                else data.take(np.arange(start, min(start + size, data.rows)))
            )
            numbered = chunk.numbers is not None and self.graph.uses_numbers
            outputs = (
                None
                if numbered
                else jax.device_get(runner.predict(state, chunk.inputs, chunk.rows))
            )
            if outputs is None or not all_finite(outputs):  # The plain sweep names the part.
                found = self.plain.sweep.implement(
                    self.params(), chunk.inputs, chunk.batch(self.dtype)
                )
                outputs = to_host(found) if outputs is None else outputs
            pieces.append(outputs)
        return tuple(jax.tree.map(lambda *chunks: np.concatenate(chunks), *pieces))

    def after_epoch(self) -> TrainingState:
        """The state once the parts that ask are told that the epoch has ended. It is not kept."""
        sweep, now = self.plain.sweep, self.now
        if not sweep.told_of_epochs:
            return now
        params = dict(now.params())
        told = [self.graph.names[i] for i in sweep.told_of_epochs]
        params.update(sweep.end_epoch(parameters.snapshot(self.graph, params, told)))
        return now._replace(runner=None, state=params)

    def stalled(self) -> str | None:
        """Which part will learn nothing more, if any, and why."""
        if not self._may_stall:
            return None
        params = self.params()
        for key, part in self._may_stall.items():
            if reason := part.stalled(params[key]):
                return f"part {key!r} {reason}"
        return None

    @cached_property
    def _may_stall(self) -> dict[str, Part]:
        parts = {k: cast(Part, n.box) for k, n in self.graph.owners.items() if not n.frozen}
        return {key: part for key, part in parts.items() if part.can_stall}

    def _blame(self, data: Examples) -> NoReturn:
        """Repeat a step that went non-finite with the plain sweep, which names the part."""
        try:
            with np.errstate(all="ignore"):
                self.plain.step(self.snapshot(), data)
        except PartError as error:
            error.add_note("The model is at its last good state, from before this step.")
            raise error from None
        # Rounding kept the plain sweep just inside the range of floats.
        params = self.params()
        sizes = {
            key: np.abs(node.box.to_vector(params[key])).max(initial=0)
            for key, node in self.graph.owners.items()
        }
        name = max(sizes, key=sizes.__getitem__, default=self.graph.names[-1])
        raise NonFiniteError(name, "a step overflowed, and this part has the largest weights")
