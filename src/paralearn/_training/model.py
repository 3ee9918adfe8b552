"""`Model`: a learner together with its current parameter."""

import copy
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import jax
import numpy as np

from .._category import arrays, parameters, values
from .._category.boxes import Batch
from .._category.learn import Example, Learner
from .._category.parameters import Params
from .._category.values import Batches
from .._engine.choice import shared
from .._engine.runner import Examples, Runner
from . import data as reading
from .progress import Bar
from .trainer import Trainer


class Model:
    """Trains a learner, and predicts with it.

    Args:
        learner: What to train.
        seed: Drives the first parameter and the shuffling.
        params: A parameter to start from, in place of `learner.init(seed)`. It is copied. The
            model computes in float64 if this is float64 and JAX has that enabled.

    Attributes:
        metadata: Plain data of your own, which is saved with the model.
    """

    def __init__(self, learner: Learner, seed: int = 0, params: Params | None = None) -> None:
        if not isinstance(learner, Learner):
            raise TypeError(
                f"Model takes a Learner; got {learner!r}. A Para becomes one by Backprop()(f)"
            )
        self._learner, self._seed = learner, arrays.whole_number(seed, "seed")
        graph = learner.graph
        if params is None:
            params = learner.init(seed)
        else:
            params = parameters.snapshot(graph, parameters.check(graph, params))
        dtype = parameters.precision(params)
        self._trainer = Trainer(graph, parameters.in_precision(graph, params, dtype), dtype)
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
                softmax error, Y may be integer classes.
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
        data = reading.read_examples(trainer.graph, X, Y, trainer.dtype)
        held_out = None
        if validation is not None:
            if not isinstance(validation, tuple | list) or len(validation) != 2:
                raise ValueError("validation must be a pair (X, Y)")
            held_out = reading.read_examples(
                trainer.graph, *validation, trainer.dtype, "validation "
            )
        batch_size = min(batch_size, data.rows)
        job = (reading.fingerprint(data), batch_size, int(bool(shuffle)))
        with Bar(progress, epochs) as bar:
            for epoch in range(epochs):
                if trainer.now.position.job != job:
                    trainer.move(row=0, loss=0.0, job=job)
                for _ in trainer.chunks(data, self._order(data.rows, shuffle), batch_size):
                    position = trainer.now.position
                    bar.draw(
                        epoch, position.row / data.rows, {"loss": position.loss / position.row}
                    )
                    if callback is not None and position.row < data.rows:
                        callback(self)
                stop = self._end_epoch(held_out, patience)
                bar.draw(epoch, 1, trainer.now.position.history[-1])
                if callback is not None:
                    callback(self)
                if stop:
                    break
        return self

    def _order(self, rows: int, shuffle: bool) -> np.ndarray:
        epoch = len(self._trainer.now.position.history)
        if shuffle:
            return np.random.default_rng([self._seed, epoch]).permutation(rows)
        return np.arange(rows)

    def _end_epoch(self, held_out: Examples | None, patience: int | None) -> bool:
        """Record the epoch, and say whether to stop early."""
        trainer = self._trainer
        position = trainer.now.position
        record: dict[str, Any] = {"epoch": len(position.history) + 1, "rows": position.row}
        record["loss"] = position.loss / position.row
        changes: dict[str, Any] = {}
        best, stop = trainer.now.best, False
        if held_out is not None:
            record["validation_loss"] = loss = self._mean_loss(held_out)
        if held_out is not None and patience is not None:
            mark = reading.fingerprint(held_out)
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
        example = reading.read_example(trainer.graph, a, b, trainer.dtype)
        runner = trainer.runner(1, 1, training=True)
        trainer.learn(runner, example, np.zeros(1, np.intp), 1, counted=False)
        return self

    def predict(self, X: Any) -> Any:
        """The output for each row: one (rows, total) array if all the output wires are vectors."""
        trainer = self._trainer
        inputs, rows = reading.read_inputs(trainer.graph, X, trainer.dtype)
        outputs = self._predict(inputs, rows)
        if not self._learner.cod.is_vector:
            return values.pack(outputs)
        return values.join(outputs) if outputs else np.zeros((rows, 0), trainer.dtype)

    def predict_one(self, a: Any) -> Any:
        """I(p, a), on one example."""
        inputs = reading.read_input(self._trainer.graph, a, self._trainer.dtype)
        return values.row_of(self._learner.cod, self._predict(inputs, 1), 0)

    def _predict(self, inputs: Batches, rows: int) -> Batches:
        trainer = self._trainer
        runner = trainer.runner(rows, rows, training=False)
        size, pieces = runner.most_rows(), []
        for start in range(0, rows, size):
            chunk, count = arrays.take(inputs, slice(start, start + size)), min(size, rows - start)
            outputs = jax.device_get(runner.predict(trainer.now.state, chunk, count))
            if not all(np.isfinite(array).all() for array in arrays.floats(outputs)):
                self._plain().sweep.implement(trainer.params(), chunk, Batch(count, trainer.dtype))
            pieces.append(outputs)
        return jax.tree.map(lambda *chunks: np.concatenate(chunks), *pieces)

    def loss(self, X: Any, Y: Any) -> float:
        """The mean error of these rows, without learning from them."""
        return self._mean_loss(
            reading.read_examples(self._trainer.graph, X, Y, self._trainer.dtype)
        )

    def _mean_loss(self, data: Examples) -> float:
        trainer = self._trainer
        runner = trainer.runner(data.rows, data.rows, training=False)
        total, size = 0.0, runner.most_rows()
        for start in range(0, data.rows, size):
            chunk = data.take(np.arange(start, min(start + size, data.rows)))
            losses = np.asarray(runner.losses(trainer.now.state, chunk), np.float64)
            if not np.isfinite(losses).all():
                losses = np.asarray(self._plain().losses(trainer.params(), chunk), np.float64)
            total += float(losses.sum())
        return total / data.rows

    def _plain(self) -> Runner:
        """The plain sweep, which raises at the first part to produce NaN or infinity."""
        return shared(Runner, self._trainer.graph, self._trainer.dtype)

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
        state["_trainer"] = trainer.dtype, trainer.now._replace(runner=None, state=self.params)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        dtype, now = state["_trainer"]
        self.__dict__.update(state)
        self._trainer = Trainer(self._learner.graph, now.state, dtype)
        self._trainer.now = now

    def __repr__(self) -> str:
        return f"<Model of {self._learner!r}, {len(self._trainer.now.position.history)} epochs>"
