"""`Model`: a learner together with its current parameter."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

import jax
import numpy as np

from .._category import arrays, parameters, values
from .._category.boxes import Batch
from .._category.learn import Example, Learner
from .._category.parameters import Params
from .._category.spaces import R
from .._category.values import Batches
from .._engine.choice import explain, shared
from .._engine.runner import Runner
from . import data as reading
from .position import Position
from .progress import Bar
from .sources import Source, Stream, Window, input_blocks, open_source
from .trainer import Trainer


def _flat(batches: Batches) -> np.ndarray | None:
    """One row of vector wires as one vector."""
    if batches and all(isinstance(b, np.ndarray) and b.ndim == 2 for b in batches):
        return values.join(batches)[0]
    return None


class Model:
    """Trains a learner, and predicts with it.

    Args:
        learner: What to train.
        seed: Drives the first parameter and the shuffling.
        params: A parameter to start from, in place of `learner.init(seed)`. It is copied. The
            model computes in float64 if this is float64 and JAX has that enabled.
        backend: "auto", or one to force: "native", "xla" or "sweep".
        devices: JAX devices, or "all", to split each batch across.

    Attributes:
        metadata: Plain data of your own, which is saved with the model.
    """

    def __init__(
        self,
        learner: Learner,
        seed: int = 0,
        params: Params | None = None,
        *,
        backend: str = "auto",
        devices: Any = None,
    ) -> None:
        if not isinstance(learner, Learner):
            raise TypeError(
                f"Model takes a Learner; got {learner!r}. A Para becomes one by Backprop()(f)"
            )
        self._learner, self._seed = learner, arrays.whole_number(seed, "seed")
        graph = learner._graph
        params = learner.init(seed) if params is None else parameters.check(graph, params)
        params = parameters.snapshot(graph, params)
        dtype = parameters.precision(params)
        params = parameters.in_precision(graph, params, dtype)
        self._trainer = Trainer(graph, params, dtype, backend, devices)
        self.metadata: dict[str, Any] = {}

    @property
    def learner(self) -> Learner:
        return self._learner

    @property
    def seed(self) -> int:
        return self._seed

    @property
    def params(self) -> Params:
        """A snapshot of each part's state, by name."""
        return self._trainer.snapshot()

    @property
    def history(self) -> list[dict[str, Any]]:
        """A record of each finished epoch: `epoch`, `rows`, `loss` and any `validation_loss`.

        A loss is the mean over rows; a training row's is measured just before it is learned.
        """
        return [dict(record) for record in self._trainer.now.position.history]

    def fit(
        self,
        X: Any,
        Y: Any = None,
        epochs: int = 1,
        batch_size: int = 32,
        shuffle: bool = True,
        progress: bool | None = None,
        *,
        validation: tuple[Any, Any] | None = None,
        patience: int | None = None,
        callback: Callable[["Model"], object] | None = None,
    ) -> Self:
        """Train for more epochs, continuing from wherever training stopped.

        Args:
            X, Y: Rows along the first axis; a tuple of arrays for several wires. With the
                softmax error, Y may be integer classes. Memory-mapped arrays are read a window at
                a time. With no Y, X is an iterable of (X, Y) batches, or a function that returns
                one; each batch is one step, whatever `batch_size` and `shuffle` say.
            batch_size: Rows per step. The last batch of an epoch may be smaller.
            progress: Show a bar. None shows one on a terminal or in a notebook.
            validation: An (X, Y) pair, whose loss is recorded after each epoch.
            patience: Stop after this many epochs with no lower validation loss, and return to
                the best parameters.
            callback: Called with the model several times a second and after each epoch. The
                model can be saved then, and resumed from that very step.
        """
        trainer = self._trainer
        epochs = arrays.whole_number(epochs, "epochs")
        batch_size = arrays.whole_number(batch_size, "batch_size", 1)
        if patience is not None:
            arrays.whole_number(patience, "patience", 1)
            if validation is None:
                raise ValueError("patience needs validation data: pass validation=(X, Y)")
        source = open_source(trainer.graph, X, Y, trainer.dtype)
        if isinstance(source, Stream) and source.once and epochs > 1:
            raise ValueError(
                "an iterator lasts for one epoch; for more, pass a function that returns a new one"
            )
        held_out = None
        if validation is not None:
            if not isinstance(validation, tuple | list) or len(validation) != 2:
                raise ValueError("validation must be a pair (X, Y)")
            held_out = open_source(trainer.graph, *validation, trainer.dtype, "validation ")
            if isinstance(held_out, Stream):
                raise ValueError("validation Y is missing")
        with Bar(progress, epochs) as bar:
            for epoch in range(epochs):
                for position in self._epoch(source, batch_size, shuffle):
                    done = position.row / source.rows if source.rows else 0
                    bar.draw(epoch, done, {"loss": position.loss / position.row})
                    if callback is not None and done < 1:
                        callback(self)
                stop = self._end_epoch(held_out, patience)
                bar.draw(epoch, 1, trainer.now.position.history[-1])
                if callback is not None:
                    callback(self)
                if stop:
                    break
        return self

    def _epoch(self, source: Source, batch_size: int, shuffle: bool) -> Iterator[Position]:
        """Learn the rest of the current epoch, pausing after each chunk of steps."""
        trainer = self._trainer
        seed = [self._seed, len(trainer.now.position.history)] if shuffle else None
        mark, windows = source.epoch(batch_size, seed)
        job = (mark, min(batch_size, source.rows), int(bool(shuffle))) if source.rows else (mark,)
        if trainer.now.position.job != job:
            trainer.move(row=0, loss=0.0, job=job)
        for window in windows:
            for _ in trainer.chunks(window):
                yield trainer.now.position

    def _end_epoch(self, held_out: Source | None, patience: int | None) -> bool:
        """Record the epoch, and say whether to stop early."""
        trainer = self._trainer
        position = trainer.now.position
        record: dict[str, Any] = {"epoch": len(position.history) + 1, "rows": position.row}
        record["loss"] = position.loss / position.row
        changes: dict[str, Any] = {}
        best, stop = trainer.now.best, False
        if held_out is not None:
            mark, windows = held_out.epoch(1, None)
            record["validation_loss"] = loss = self._mean_loss(windows)
        if held_out is not None and patience is not None:
            if (
                position.best_loss is None
                or position.best_data != mark
                or loss < position.best_loss
            ):
                changes, best = {"best_loss": loss, "best_data": mark, "waited": 0}, self.params
            else:
                stop = position.waited + 1 >= patience
                changes = {"waited": 0 if stop else position.waited + 1}
        if stop:
            record["stopped"] = True
        position = replace(
            position, history=(*position.history, record), row=0, loss=0.0, job=(), **changes
        )
        now = trainer.now._replace(position=position, best=best)
        if stop and best is not None:
            now = now._replace(runner=None, state=parameters.snapshot(trainer.graph, best))
        trainer.now = now
        return stop

    def restore_best(self) -> Self:
        """Return to the parameters with the lowest validation loss seen under `patience`."""
        trainer = self._trainer
        if trainer.now.best is None:
            raise ValueError("no best parameters are kept; fit with validation and patience first")
        trainer.set_params(parameters.snapshot(trainer.graph, trainer.now.best))
        return self

    def learn_one(self, a: Any, b: Any) -> Self:
        """Take the paper's step, p ← U(p, a, b), on one example."""
        trainer = self._trainer
        with trainer.lock:
            short_cut, state = trainer.short_cut
            if state is trainer.now.state and short_cut.learn(a, b):
                return self
            example = reading.read_example(trainer.graph, a, b, trainer.dtype)
            short_cut = trainer.one_row(training=True)
            if not short_cut.learn(_flat(example.inputs), _flat(example.targets)):
                runner, _ = trainer.ready(1, 1, training=True)
                trainer.learn(runner, example, np.zeros(1, np.intp), 1, counted=False)
        return self

    def predict(self, X: Any) -> Any:
        """The output for each row: one (rows, total) array if all the output wires are vectors."""
        trainer = self._trainer
        if type(X) is np.ndarray and X.ndim == 2 and len(X) == 1:
            short_cut, state = trainer.short_cut
            if state is not trainer.now.state:
                short_cut = trainer.one_row(training=False)
            if (output := short_cut.predict(X[0])) is not None:
                return output[None]
        outputs, rows = self._predict(input_blocks(trainer.graph, X, trainer.dtype))
        if not self._learner.cod.is_vector:
            return values.pack(outputs)
        return values.join(outputs) if outputs else np.zeros((rows, 0), trainer.dtype)

    def predict_one(self, a: Any) -> Any:
        """I(p, a), on one example."""
        trainer, cod = self._trainer, self._learner.cod
        short_cut, state = trainer.short_cut
        output = short_cut.predict(a) if state is trainer.now.state else None
        if output is None:
            inputs = reading.read_input(trainer.graph, a, trainer.dtype)
            output = trainer.one_row(training=False).predict(_flat(inputs))
            if output is None:
                return values.row_of(cod, self._predict([(inputs, 1)])[0], 0)
        return output if type(cod) is R else values.pack(values.split(output, cod.wires))

    def _predict(self, blocks: Iterable[tuple[Batches, int]]) -> tuple[Batches, int]:
        trainer = self._trainer
        pieces, total = [], 0
        for inputs, rows in blocks:
            runner, state = trainer.ready(rows, rows, training=False)
            size, total = runner.most_rows(), total + rows
            for start in range(0, rows, size):
                chunk = arrays.take(inputs, slice(start, start + size))
                batch = Batch(min(size, rows - start), trainer.dtype)
                outputs = jax.device_get(runner.predict(state, chunk, batch.rows))
                if not all(np.isfinite(array).all() for array in arrays.floats(outputs)):
                    self._plain().sweep.implement(trainer.params(), chunk, batch)
                pieces.append(outputs)
        return jax.tree.map(lambda *chunks: np.concatenate(chunks), *pieces), total

    def loss(self, X: Any, Y: Any = None) -> float:
        """The mean error of these rows, given as to `fit`, without learning from them."""
        source = open_source(self._trainer.graph, X, Y, self._trainer.dtype)
        return self._mean_loss(source.epoch(1, None)[1])

    def _mean_loss(self, windows: Iterable[Window]) -> float:
        trainer = self._trainer
        total, rows = 0.0, 0
        for window in windows:
            data = window.data
            runner, state = trainer.ready(data.rows, data.rows, training=False)
            size, rows = runner.most_rows(), rows + data.rows
            for start in range(0, data.rows, size):
                chunk = data.take(window.order[start : start + size])
                losses = np.asarray(runner.losses(state, chunk), np.float64)
                if not np.isfinite(losses).all():
                    losses = np.asarray(self._plain().losses(trainer.params(), chunk), np.float64)
                total += float(losses.sum())
        return total / rows

    def _plain(self) -> Runner:
        """The plain sweep, which raises at the first part to produce NaN or infinity."""
        return shared(Runner, self._trainer.graph, self._trainer.dtype)

    def explain(self, batch_size: int = 32, rows: int = 10_000, *, training: bool = True) -> Any:
        """What would run where, and why, for `rows` rows per epoch in batches of `batch_size`."""
        rows = arrays.whole_number(rows, "rows", 1)
        batch_size = min(arrays.whole_number(batch_size, "batch_size", 1), rows)
        return explain(self._trainer.graph, self._trainer.job(batch_size, rows, training=training))

    def local_data(self, a: Any, b: Any) -> dict[str, Example]:
        """Each part's own (input, requested output) for this example, at the current parameter."""
        return self._learner.local_data(self.params, a, b)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the diagram, all state and the position in training to one file, atomically."""
        from .saving import save

        save(self, path)

    def __getstate__(self) -> dict[str, Any]:
        trainer = self._trainer
        state = copy.copy(self.__dict__)
        state["_trainer"] = (
            trainer.dtype,
            trainer.backend,
            trainer.now._replace(runner=None, state=self.params),
        )
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        dtype, backend, now = state["_trainer"]
        self.__dict__.update(state)
        self._trainer = Trainer(self._learner._graph, now.state, dtype, backend, None)
        self._trainer.now = now

    def __repr__(self) -> str:
        return f"<Model of {self._learner!r}, {len(self._trainer.now.position.history)} epochs>"
