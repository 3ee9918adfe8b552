"""`Model`: a learner together with its current parameter."""

import copy
import math
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._base.arrays import map_leaves
from .._base.registry import pickled_as
from .._base.settings import whole_number
from .._category.learn import Example, Learner
from .._diagram import parameters, values
from .._diagram.parameters import Params
from .._diagram.values import Batches
from .._engine.choice import explain
from .._engine.explanation import Explanation
from . import data as reading
from . import saving
from .apart import part_alone, uncoupled
from .ends import Ends, Translator
from .epochs import end_epoch, mean_loss, run_epoch, warn_if_stalled
from .predicting import arrived_classes, arrived_probabilities, outputs_of
from .progress import progress_bar
from .released import released_ends
from .saving import Contents
from .shares import Shares
from .single import learn_row, predict_row
from .sources import Stream, input_blocks, open_source
from .spelled import Spelling
from .trainer import Trainer
from .validation import Metrics, Validation

# How often `learn_one` asks whether a part has stopped learning.
_STEPS_BETWEEN_LOOKS = 4096


def _size(rows: int | None, what: str = "batch_size") -> int | None:
    return None if rows is None else whole_number(rows, what, 1)


@pickled_as("Model")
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

    Raises:
        TypeError: `learner` is not a Learner.
        ValueError: `params` does not fit it, or the back end cannot run it.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> X = np.linspace(-1, 1, 20)[:, None]
        >>> line = plr.Backprop(0.5)(plr.para.dense(1, 1))
        >>> plr.Model(line).fit(X, 2 * X + 1, epochs=60).predict([[3]]).round(2)
        array([[7.]], dtype=float32)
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
        self._learner, self._seed = learner, whole_number(seed, "seed")
        graph = learner.graph
        params = learner.init(seed) if params is None else parameters.check(graph, params)
        params = parameters.snapshot(graph, params)
        dtype = parameters.precision(params)
        params = parameters.in_precision(graph, params, dtype)
        self._start(params, dtype, backend, devices)
        self.metadata: dict[str, Any] = {}

    def _start(self, params: Params, dtype: Any, backend: str, devices: Any) -> None:
        ends = Ends.of(self._learner.graph)
        front, inner = ends.split(params)
        self._translator = Translator(ends, front, dtype)
        self._trainer = Trainer(ends.inner, inner, dtype, backend, devices)

    def _whole(self, inner: Params) -> Params:
        """The trainer's states, with those of the frozen parts in front."""
        return self._translator.ends.whole(self._translator.states, inner)

    @property
    def learner(self) -> Learner:
        return self._learner

    @property
    def seed(self) -> int:
        return self._seed

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision that it computes in."""
        return np.dtype(self._trainer.dtype)

    @property
    def params(self) -> Params:
        """A snapshot of each part's state, by name."""
        return parameters.snapshot(self._learner.graph, self._whole(self._trainer.params()))

    @property
    def history(self) -> list[dict[str, Any]]:
        """A record of each finished epoch: `epoch`, `rows`, `loss` and any `validation_loss`.

        A metric's key is its name after `validation_`.
        A loss is the mean over rows; a training row's is measured just before it is learned.
        """
        return [dict(record) for record in self._trainer.records[: self._trainer.now.epochs]]

    def fit(
        self,
        X: Any,
        Y: Any = None,
        epochs: int = 1,
        batch_size: int = 32,
        shuffle: bool = True,
        progress: bool | None = None,
        *,
        weights: Any = None,
        validation: tuple[Any, ...] | None = None,
        validation_batch_size: int | None = None,
        metrics: Metrics | None = None,
        patience: int | None = None,
        stop_on: str = "loss",
        maximize: bool = False,
        callback: Callable[["Model"], object] | None = None,
        own_share: bool = False,
    ) -> Self:
        """Train for more epochs, continuing from wherever training stopped.

        Args:
            X: Inputs, with rows along the first axis; a tuple of arrays for several wires.
                Memory-mapped arrays are read a window at a time. With no Y, it is an iterable of
                (X, Y) batches, or a function that returns one; each batch is then one step.
            Y: Labels, likewise. Under the softmax error they may be integer classes.
            epochs: How many passes to make through the rows.
            batch_size: Rows per step. The last batch of an epoch may be smaller.
            shuffle: Take the rows in a new order in each epoch.
            progress: Show a bar. None shows one on a terminal or in a notebook.
            weights: Each row's share of the updates and of the loss. They are divided by their
                mean. A stream gives its own, in batches of (X, Y, weights), which are not divided.
            validation: (X, Y) or (X, Y, weights), whose loss is recorded after each epoch.
            validation_batch_size: The most of those rows at once, as in `predict`.
            metrics: Functions of `(Y, predictions)`, in a list or by name, which are recorded for
                the validation rows too. If those have weights, each also gets `sample_weight`.
            patience: Stop after this many epochs with no better validation loss, and return to
                the best parameters.
            stop_on: The name of a metric for `patience` to watch in place of the loss.
            maximize: That metric is better when higher.
            callback: Called with the model several times a second and after each epoch. The
                model can be saved then, and resumed from that very step.
            own_share: Under `jax.distributed`, X, Y and the weights are only this process's rows.
                The steps are those on every process's rows end to end, in their order.

        Returns:
            The model.

        Raises:
            ValueError: The data or a setting is wrong. The model is unchanged.
            PartError: A part failed or overflowed. The model is as before that step.

        Examples:
            >>> import numpy as np, paralearn as plr
            >>> X = np.linspace(-1, 1, 20)[:, None]
            >>> line = plr.Backprop(0.5)(plr.para.dense(1, 1))
            >>> model = plr.Model(line).fit(X, X, epochs=2, validation=(X, X))
            >>> list(model.history[-1])
            ['epoch', 'rows', 'loss', 'validation_loss']
        """
        trainer = self._trainer
        epochs = whole_number(epochs, "epochs")
        batch_size = whole_number(batch_size, "batch_size", 1)
        size = _size(validation_batch_size, "validation_batch_size")
        if patience is not None:
            whole_number(patience, "patience", 1)
        elif stop_on != "loss" or maximize:
            raise ValueError("stop_on and maximize need patience, the epochs to wait for a gain")
        if validation is None and (patience is not None or metrics):
            needs = "metrics need" if patience is None else "patience needs"
            raise ValueError(f"{needs} validation data: pass validation=(X, Y)")
        X, Y = self._translator.rows(X, Y, learning=True)
        opening = Shares if own_share else open_source
        source = opening(trainer.graph, trainer.dtype, X, Y, weights)
        if isinstance(source, Stream) and source.once and epochs > 1:
            raise ValueError(
                "an iterator lasts for one epoch; for more, pass a function that returns a new one"
            )
        if weights is not None:
            trainer.plain.sweep.require_weights(trainer.plain.sweep.everything)
        held_out = None
        if validation is not None:
            held_out = Validation(
                self._translator, trainer.dtype, validation, metrics, stop_on, maximize
            )

        seed, stalled, asked = self._seed if shuffle else None, False, -math.inf
        with progress_bar(progress, epochs) as draw:
            for epoch in range(epochs):
                # Asking reads every state, which takes longer than a small epoch.
                if not stalled and (epoch == epochs - 1 or time.monotonic() > asked + 1):
                    stalled, asked = warn_if_stalled(trainer), time.monotonic()
                for position in run_epoch(trainer, source, batch_size, seed):
                    done = position.row / source.rows if source.rows else 0
                    draw(epoch, done, {"loss": position.loss / position.row})
                    if callback is not None and done < 1:
                        callback(self)
                record = end_epoch(trainer, held_out, patience, size, self.predict)
                draw(epoch, 1, record)
                if callback is not None:
                    callback(self)
                if record.get("stopped"):
                    break
        return self

    def restore_best(self) -> Self:
        """Return to the parameters with the best validation score seen under `patience`.

        Returns:
            The model.

        Raises:
            ValueError: It was never fitted with `validation` and `patience`.

        Examples:
            >>> import paralearn as plr
            >>> model = plr.Model(plr.Backprop(0.5)(plr.para.dense(1, 1)))
            >>> model = model.fit([1], [4], epochs=2, validation=([1], [3]), patience=5)
            >>> round(model.restore_best().loss([1], [3]), 3)
            0.5
        """
        trainer = self._trainer
        if trainer.now.best is None:
            raise ValueError("no best parameters are kept; fit with validation and patience first")
        trainer.set_params(parameters.snapshot(trainer.graph, trainer.now.best))
        return self

    def part(self, name: str) -> "Model":
        """The part or group called `name` as a model of its own, with a copy of its states.

        Its parts lose the group's name from theirs. An optimiser that couples parts starts afresh.

        Raises:
            ValueError: Nothing has that name.

        Examples:
            >>> import paralearn as plr
            >>> f = plr.Backprop()(plr.para.dense(2, 3).named("front") >> plr.para.dense(3, 1))
            >>> plr.Model(f).part("front").predict([[1, 2]]).shape
            (1, 3)
        """
        learner, params = part_alone(self._learner, name), self._whole(self._trainer.params())
        states = {own: params[key] for own, key in self._keys_inside(name).items()}
        states = uncoupled(learner.graph, states)
        return Model(learner, self._seed, states, backend=self._trainer.backend)

    def successor(self, learner: Learner, params: Params) -> "Model":
        """A new model of another learner and parameter, which keeps this one's history and place.

        The best parameters so far belong to the old learner, and are left behind.

        Args:
            learner: Such as the same network, with a new step size.
            params: A parameter of that learner.

        Examples:
            >>> import paralearn as plr
            >>> fast, slow = (plr.Backprop(step)(plr.para.dense(1, 1)) for step in (0.5, 0.1))
            >>> model = plr.Model(fast).fit([1], [4])
            >>> len(model.successor(slow, model.params).fit([1], [4]).history)
            2
        """
        old = self._trainer
        new = Model(learner, self._seed, params, backend=old.backend, devices=old.devices)
        new.metadata, new._trainer.records = copy.deepcopy(self.metadata), self.history
        if learner.dom.size == self._learner.dom.size and learner.cod == self._learner.cod:
            new._translator.columns = dict(self._translator.columns)
        position = replace(old.now.position, best_loss=None, best_data=None, waited=0)
        new._trainer.now = new._trainer.now._replace(position=position, epochs=old.now.epochs)
        return new

    def _keys_inside(self, name: str) -> dict[str, str]:
        """The key in `params` of each state of a part or group, by its key in that alone."""
        graph = self._learner.graph
        pairs = zip(graph.subgraph(name).keys, graph.select(name), strict=True)
        return {own: str(graph.keys[i]) for own, i in pairs if own is not None}

    def set_states(self, states: Mapping[str, Any]) -> Self:
        """Replace the states of some parts, by name, and keep the rest.

        For a group, give a mapping as in `part(group).params`. A compiled part's state may leave
        keys out, so `{"dense": {"weights": ...}}` keeps that part's optimiser as it is.

        Args:
            states: New states, by the name of a part or a group.

        Returns:
            The model.

        Raises:
            ValueError: A name is unknown, or a state does not fit or is not finite.

        Examples:
            >>> import paralearn as plr
            >>> line = plr.Backprop()(plr.para.dense(1, 1))
            >>> model = plr.Model(line).set_states(line.from_vector([2.0, 1.0]))
            >>> model.predict([3]).tolist()
            [[7.0]]
        """
        if not isinstance(states, Mapping):
            raise TypeError(f"states are a mapping from part name to state; got {states!r:.60}")
        trainer, graph = self._trainer, self._learner.graph
        params = dict(self._whole(trainer.params()))
        for name, given in states.items():
            keys = self._keys_inside(name)
            if not keys:
                raise ValueError(f"{name!r} has no state to replace")
            if name not in graph.group_names:
                given = dict.fromkeys(keys, given)
            elif not isinstance(given, Mapping) or not given.keys() <= keys.keys():
                raise ValueError(f"the group {name!r} takes states by the names {list(keys)[:8]}")
            for own, state in given.items():
                old, box = params[keys[own]], graph.owners[keys[own]].box
                partial = box.traceable and isinstance(old, dict) and isinstance(state, Mapping)
                if partial and "weights" in state and "shift" in old:  # It was the old weights'.
                    old = {**old, "shift": map_leaves(np.zeros_like, old["shift"])}
                params[keys[own]] = new = {**old, **state} if partial else state
                if parameters.count_non_finite(box, new) > parameters.count_non_finite(box, old):
                    raise ValueError(f"the new state of part {keys[own]!r} is not finite")
        params = parameters.snapshot(graph, parameters.check(graph, params))
        params = parameters.in_precision(graph, params, trainer.dtype)
        self._translator.states, inner = self._translator.ends.split(params)
        trainer.set_params(inner)
        return self

    def learn_one(self, a: Any, b: Any, weight: float = 1.0) -> Self:
        """Take the paper's step, p ← U(p, a, b), on one example. `weight` scales its update.

        Args:
            a, b: One input, and its label.
            weight: It is not divided by any mean.

        Returns:
            The model.

        Raises:
            ValueError: The example does not fit. The model is unchanged.

        Examples:
            >>> import numpy as np, paralearn as plr
            >>> X = np.linspace(-1, 1, 20)[:, None]
            >>> line = plr.Backprop(0.5)(plr.para.dense(1, 1))
            >>> plr.Model(line).learn_one([1], 4).predict_one([1]).round(2)
            array([4.], dtype=float32)
        """
        trainer = self._trainer
        plain = type(weight) is float and weight == 1.0
        weights = None if plain else reading.absolute(reading.read_weights([weight], 1), self.dtype)
        with trainer.lock:
            trainer.single_steps = steps = trainer.single_steps + 1
            if steps % _STEPS_BETWEEN_LOOKS == 1:
                warn_if_stalled(trainer)
            short_cut, state = trainer.short_cut
            ready = plain and state is trainer.now.state and self._translator.bare
            if not (ready and short_cut.learn(a, b)):
                learn_row(trainer, *self._translator.example(a, b), weights)
        return self

    def predict(self, X: Any, *, batch_size: int | None = None) -> Any:
        """The output for each row: one (rows, total) array if all the output wires are vectors.

        A dataframe's columns are matched by name: to the wires of `tables` encoders, or else to
        the columns of the first dataframe that the model learned from. No part is given more than
        `batch_size` rows at once; by default, a few thousand.

        Args:
            X: Rows, as for `fit`.
            batch_size: Lower it if a part runs out of memory.

        Returns:
            An array with a row for each of X; or if some outputs are not vectors, a batch for each
            wire.

        Raises:
            ValueError: X has the wrong shape or columns, or a value that its wire cannot carry.
            PartError: A part failed, or gave NaN or infinity.

        Examples:
            >>> import paralearn as plr
            >>> line = plr.Backprop()(plr.para.dense(1, 1))
            >>> plr.Model(line, params=line.from_vector([2.0, 1.0])).predict([0, 3]).tolist()
            [[1.0], [7.0]]
        """
        trainer, size = self._trainer, _size(batch_size)
        if type(X) is np.ndarray and X.ndim == 2 and len(X) == 1 and self._translator.bare:
            short_cut, state = trainer.short_cut
            if state is not trainer.now.state:
                short_cut = trainer.one_row(training=False)
            if (output := short_cut.predict(X[0])) is not None:
                return output[None]
        ends, (outputs, rows) = self._translator.ends_for(X), self._inner_outputs(X, size)
        outputs = ends.outputs(outputs, rows, trainer.dtype)
        if not ends.graph.cod.is_vector:
            return values.pack(outputs)
        return values.join(outputs) if outputs else np.zeros((rows, 0), trainer.dtype)

    def _inner_outputs(self, X: Any, size: int | None = None) -> tuple[Batches, int]:
        trainer = self._trainer
        return outputs_of(
            trainer, input_blocks(trainer.graph, self._translator.inputs(X), trainer.dtype), size
        )

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability for each row, in the order of `classes`.

        Args:
            X: Rows, as for `fit`.

        Returns:
            An array of shape (rows, classes).

        Raises:
            ValueError: The model neither ends in `tables.labels`, nor has one output whose error
                gives probabilities.

        Examples:
            >>> import paralearn as plr
            >>> f = plr.Backprop(error="softmax")(plr.para.dense(1, 2, init="zeros"))
            >>> plr.Model(f).predict_proba([3]).tolist()
            [[0.5, 0.5]]
        """
        if (arrived := arrived_classes(self._trainer)) is not None:
            return arrived_probabilities(self._trainer, self._translator.inputs(X), len(arrived))
        inner, outputs = self._trainer.graph, self._inner_outputs(X)[0]
        if len(outputs) == 1 and isinstance(outputs[0], np.ndarray):
            reader: Any = self._translator.ends_for(X).decoders[0] or inner.error_on(
                inner.outputs[0]
            )
            read = getattr(reader, "probabilities", lambda _: None)
            if (found := read(np.asarray(outputs[0], np.float64))) is not None:
                return np.asarray(found)
        raise ValueError(f"the outputs of {self._learner!r} do not stand for probabilities")

    @property
    def classes(self) -> list[Any] | None:
        """The labels of a model that ends in `tables.labels` or `tables.arriving_labels`."""
        if (arrived := arrived_classes(self._trainer)) is not None:
            return arrived
        decoders = (self._translator.released or self._translator.ends).decoders
        return list(getattr(decoders[0], "labels", ())) or None if len(decoders) == 1 else None

    def predict_one(self, a: Any) -> Any:
        """I(p, a), on one example.

        Args:
            a: One value of the learner's `dom`; for a table, a dictionary.

        Returns:
            One value of its `cod`.

        Examples:
            >>> import paralearn as plr
            >>> line = plr.Backprop()(plr.para.dense(1, 1))
            >>> plr.Model(line, params=line.from_vector([2.0, 1.0])).predict_one([3]).tolist()
            [7.0]
        """
        if type(a) in self._translator.untouched:
            return predict_row(self._trainer, a)
        ends, trainer = self._translator.ends_for(a), self._trainer
        output = predict_row(self._trainer, self._translator.input(a))
        if not ends.decodes:
            return output
        found = values.stack(trainer.graph.cod, [output], trainer.dtype, "the output")
        return values.row_of(ends.graph.cod, ends.outputs(found, 1, trainer.dtype), 0)

    def loss(
        self, X: Any, Y: Any = None, *, weights: Any = None, batch_size: int | None = None
    ) -> float:
        """The mean error of these rows, given as to `fit`, without learning from them.

        `batch_size` is as for `predict`.

        Args:
            X, Y, weights: As for `fit`.

        Raises:
            ValueError: The data does not fit the learner.

        Examples:
            >>> import paralearn as plr
            >>> line = plr.Backprop()(plr.para.dense(1, 1))
            >>> plr.Model(line, params=line.from_vector([2.0, 1.0])).loss([3], [5])  # ½(7 - 5)²
            2.0
        """
        X, Y = self._translator.rows(X, Y)
        source = open_source(self._trainer.graph, self._trainer.dtype, X, Y, weights)
        return mean_loss(self._trainer, source, _size(batch_size))

    def explain(
        self, batch_size: int = 32, rows: int = 10_000, *, training: bool = True
    ) -> Explanation:
        """What would run where, and why, for `rows` rows per epoch in batches of `batch_size`.

        Args:
            batch_size, rows: The job. Nothing is compiled.
            training: False describes predicting.

        Returns:
            Something to print. It has the `backend`, the `reason` for it, and `parts`, which gives
            each part's own `backend` and `how`.

        Examples:
            >>> import paralearn as plr
            >>> plr.Model(plr.learners.trees(2, 1)).explain().parts["trees"].backend
            'host'
        """
        rows = whole_number(rows, "rows", 1)
        batch_size = min(whole_number(batch_size, "batch_size", 1), rows)
        return explain(self._trainer.graph, self._trainer.job(batch_size, rows, training=training))

    def local_data(self, a: Any, b: Any) -> dict[str, Example]:
        """Each part's own (input, requested output) for this example, at the current parameter.

        Args:
            a, b: One input, and its label.

        Returns:
            A dictionary by part name, as from `Learner.local_data`.

        Examples:
            >>> import paralearn as plr
            >>> f = plr.Backprop()(plr.para.scale() >> plr.para.scale())
            >>> model = plr.Model(f, params=f.from_vector([2.0, 1.0]))
            >>> [x.tolist() for x in model.local_data([1], [5])["scale"]]
            [[1.0], [5.0]]
        """
        return self._learner.local_data(self.params, a, b)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the diagram, all state and the position in training to one file, atomically.

        Args:
            path: The file, which `load` opens. If saving fails, any old file stays whole.

        Raises:
            ValueError: A part's state is not plain data, and it has no `export`.

        Examples:
            >>> import paralearn as plr
            >>> import pathlib, tempfile
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     path = pathlib.Path(folder, "line.plr")
            ...     plr.Model(plr.Backprop()(plr.para.dense(1, 1))).save(path)
            ...     plr.load(path).learner
            <Learner R(1) -> R(1): dense>
        """
        saving.write(self._contents(), path)

    def _contents(self) -> Contents:
        trainer, now = self._trainer, self._trainer.now
        position = replace(now.position, history=tuple(trainer.records[: now.epochs]))
        best = None if now.best is None else self._whole(now.best)
        states = trainer.dtype, self._whole(now.params()), best, position
        return Contents(self._learner, self._seed, *states, self.metadata, self._translator.columns)

    def _fill(self, contents: Contents, backend: str, devices: Any = None) -> Self:
        self._learner, self._seed, dtype, params, best, position, self.metadata, columns = contents
        self._start(params, dtype, backend, devices)
        trainer, translator = self._trainer, self._translator
        translator.columns = dict(columns or {})
        translator.released = released_ends(self._learner, self.metadata)
        translator.spelling = Spelling.of(self.metadata)
        best = None if best is None else translator.ends.split(best)[1]
        trainer.records = list(position.history)
        position = replace(position, history=())
        trainer.now = trainer.now._replace(
            position=position, best=best, epochs=len(trainer.records)
        )
        return self

    def __getstate__(self) -> dict[str, Any]:
        contents = self._contents()._replace(params=self.params)
        own = {k: v for k, v in vars(self).items() if k not in _IN_CONTENTS}
        return own | {"_contents": contents._asdict(), "_backend": self._trainer.backend}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if "_trainer" in state:  # As version 0.1.0 wrote it.
            dtype, backend, (_, params, position, best) = state.pop("_trainer")
            learner, seed, metadata = (state.pop(key) for key in _IN_CONTENTS[2:])
            params, best = (p and parameters.upgrade(learner.graph, p) for p in (params, best))
            contents = Contents(learner, seed, dtype, params, best, position, metadata)
        else:
            contents, backend = Contents(**state.pop("_contents")), state.pop("_backend")
        vars(self._fill(contents, backend)).update(state)

    def __repr__(self) -> str:
        return f"<Model of {self._learner!r}, {self._trainer.now.epochs} epochs>"


_IN_CONTENTS = "_trainer", "_translator", "_learner", "_seed", "metadata"


def load(
    path: str | os.PathLike[str],
    learner: Learner | None = None,
    *,
    max_bytes: int = saving.MAX_BYTES,
    backend: str = "auto",
    devices: Any = None,
) -> Model:
    """Open a saved model. Nothing that the file names is unpickled, imported or run.

    Args:
        path: A file that `Model.save` wrote.
        learner: The learner that was saved, needed if any part has code of your own. Its steps
            and other settings replace the file's.
        max_bytes: Refuse a larger file. The default is 4 GiB.
        backend: As for `Model`. It belongs to a machine, so the file does not have it.
        devices: Likewise.

    Returns:
        The model, ready to predict or to train on.

    Raises:
        ValueError: The file is damaged, foreign, newer or too large, or needs its learner.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> X = np.linspace(-1, 1, 20)[:, None]
        >>> line = plr.Backprop(0.5)(plr.para.dense(1, 1))
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     plr.Model(line).fit(X, X).save(f"{folder}/line.safetensors")
        ...     plr.load(f"{folder}/line.safetensors")
        <Model of <Learner R(1) -> R(1): dense>, 1 epochs>
    """
    if learner is not None and not isinstance(learner, Learner):
        raise TypeError(f"learner must be a Learner; got {learner!r}")
    return object.__new__(Model)._fill(saving.read(path, learner, max_bytes), backend, devices)
