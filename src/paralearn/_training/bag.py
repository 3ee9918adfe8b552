"""A bag: copies of one learner, each of which never trains on its own fold of the rows.

It lives beside `Model`, because each copy takes its steps through the engine.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import jax
import numpy as np
from numpy.random import Generator

from .._base.arrays import take, to_host
from .._base.reading import group_numbers
from .._base.registry import saveable
from .._base.settings import Positive, Whole, whole_number
from .._category.learn import Learner
from .._diagram import parameters
from .._diagram.boxes import Batch, Inside
from .._diagram.checked import CheckedSweep
from .._diagram.graph import Graph
from .._diagram.messages import Feedback, Message
from .._diagram.parameters import Params
from .._diagram.values import Batches
from .._engine.runner import Examples
from ..learners._support import read_fields
from .members import Ensemble, each_copy, input_messages, seeds
from .sources import Window
from .states import export_states, restore_states
from .trainer import Trainer

State: TypeAlias = dict[str, Any]
# What a copy knows of its fold: its parameter with the `lowest` loss there, the epochs that it
# has `waited` since, and the sums of this epoch's losses and weights.
_UNTESTED: State = {"best": None, "lowest": None, "waited": 0, "loss": 0.0, "weight": 0.0}


@functools.lru_cache(maxsize=8)
def _folds(seed: int, rows: int, folds: int) -> np.ndarray:
    """Each row's fold: at random, so that sorted data does no harm, and in equal shares."""
    return np.random.default_rng([seed, rows]).permutation(rows) % folds


@saveable("learners.bag")
@dataclass(frozen=True, eq=False)
class Bag(Ensemble):
    """Its state holds the `copies`, the `rows` seen, and a mark of the `data` that it stops on."""

    member: Learner
    folds: Annotated[int, Whole(2, 1000, what="a bag's folds")] = 5
    patience: Annotated[int | None, Whole(1, what="a bag's patience")] = 10
    batch_size: Annotated[int | None, Whole(1, what="a bag's batch_size")] = None
    passes: Annotated[float, Positive(what="a bag's passes")] = 1
    name: str = "bag"
    #: For each row, the number of its group, from 0.
    groups: np.ndarray | None = None
    uses_weights = True

    @property
    def learners(self) -> Sequence[Learner]:
        return [self.member]

    def derive(self) -> dict[str, Any]:
        groups = None if self.groups is None else group_numbers(self.groups, self.folds)
        return super().derive() | {"learns_by": f"bagging {self.folds} copies", "groups": groups}

    def diagram_inside(self) -> Inside:
        return Inside(self.member, 0, f"{self.folds} copies")

    def init(self, seed: int) -> State:
        copies = [{"params": self.member.init(own), **_UNTESTED} for own in seeds(seed, self.folds)]
        return {"copies": copies, "seed": seed, "rows": 0, "data": None}

    def forward(self, state: State, inputs: Batches, batch: Batch) -> tuple[Batches, Any]:
        data = Examples(inputs, (), batch.rows, *batch[4:])
        if not batch.training:
            kept = (c["best"] if c["waited"] else c["params"] for c in state["copies"])
            answers = each_copy(lambda params: self._answer(params, data, batch.dtype), kept)
            means = tuple(np.mean(each, axis=0) for each in zip(*answers, strict=True))
            return means, (data, batch)
        outputs = tuple(np.empty((batch.rows, *wire.shape), batch.dtype) for wire in self.cod)

        def answer(copy: State, rows: np.ndarray) -> None:
            found = self._answer(copy["params"], data.take(rows), batch.dtype) if len(rows) else ()
            for output, own in zip(outputs, found, strict=False):
                output[rows] = own

        each_copy(answer, state["copies"], self._split(state, batch))
        return outputs, (data, batch)

    def _split(self, state: State, batch: Batch) -> list[np.ndarray]:
        """The rows of a batch in each fold. Rows with no numbers take the folds in turn."""
        if batch.numbers is None or batch.data_rows is None:
            folds = (state["rows"] + np.arange(batch.rows)) % self.folds
        elif (groups := self.groups) is not None and len(groups) == batch.data_rows:
            folds = _folds(state["seed"], int(groups.max()) + 1, self.folds)[groups[batch.numbers]]
        else:
            folds = _folds(state["seed"], batch.data_rows, self.folds)[batch.numbers]
        return [np.flatnonzero(folds == fold) for fold in range(self.folds)]

    def _trainer(self, params: Params, dtype: Any) -> Trainer:
        graph = self.member.graph
        return Trainer(graph, parameters.in_precision(graph, params, dtype), dtype, "auto", None)

    def _answer(self, params: Params, data: Examples, dtype: Any) -> Batches:
        return self._trainer(params, dtype).answers(data._replace(weights=None))

    def backward(
        self, state: State, residual: Any, feedback: Feedback
    ) -> tuple[State, Sequence[Message] | None]:
        data, batch = residual
        data = data._replace(targets=to_host(feedback.requests))
        folds = self._split(state, batch)
        sent = self._requests(state, data, batch, folds) if feedback.wants_request else None
        if not feedback.wants_update:
            return state, sent

        weights = np.ones(batch.rows) if batch.weights is None else batch.weights
        losses = weights * self.losses(feedback.outputs, data.targets)
        whole = batch.rows == batch.data_rows

        def learn(fold: int, copy: State, rows: np.ndarray) -> State:
            if batch.data_mark != state["data"]:  # Losses on other rows do not compare.
                copy = {**copy, **_UNTESTED}
            loss, weight = float(losses[rows].sum()), float(weights[rows].sum())
            copy = {**copy, "loss": copy["loss"] + loss, "weight": copy["weight"] + weight}
            if whole:  # This is the loss of just these parameters, so judge them before they move.
                copy = self._judge(copy)
            others = np.delete(np.arange(batch.rows), rows)
            if self._stopped(copy) or not weights[others].any():
                return copy
            rng = np.random.default_rng([state["seed"], state["rows"], fold])
            return copy | {"params": self._train(copy["params"], data, others, batch, rng)}

        copies = each_copy(learn, range(self.folds), state["copies"], folds)
        seen = {"rows": state["rows"] + batch.rows, "data": batch.data_mark}
        return {**state, **seen, "copies": copies}, sent

    def _train(
        self, params: Params, data: Examples, rows: np.ndarray, batch: Batch, rng: Generator
    ) -> Params:
        trainer = self._trainer(parameters.snapshot(self.member.graph, params), batch.dtype)
        size, total = min(self.batch_size or len(rows), len(rows)), self.passes * len(rows)
        shuffled = rng.permutation if size < len(rows) or self.passes % 1 else np.asarray
        order = np.concatenate([shuffled(rows) for _ in range(math.ceil(self.passes))])
        order = order[: math.ceil(total)]
        # A short pass takes longer to start than to run, so where it can, it runs on into the next.
        span = len(rows) if trainer.plain.sweep.told_of_epochs else len(order)
        for start in range(0, len(order), span):
            trainer.move(row=0, loss=0.0)
            window = Window(0, data, order[start : start + span], size, len(order))
            for _ in trainer.chunks(window):
                pass
            if batch.rows == batch.data_rows:
                trainer.now = trainer.after_epoch()
        return trainer.snapshot()

    def _requests(
        self, state: State, data: Examples, batch: Batch, folds: list[np.ndarray]
    ) -> list[Message]:
        """For each row, the request of the copy that answered for it."""
        sweep = CheckedSweep(self.member.graph, requests=True, updates=False)
        found = []
        for copy, rows in zip(state["copies"], folds, strict=True):
            if len(rows):
                # On the whole batch where that is compiled, so that it is compiled for one size.
                own = data if sweep.graph.traceable else data.take(rows)
                params = parameters.in_precision(sweep.graph, copy["params"], batch.dtype)
                told = own.batch(batch.dtype)._replace(repeat=batch.repeat, weights=None)
                step = sweep.step(params, own.inputs, own.targets, told)
                sent = input_messages(sweep, step.values, step.messages)
                found.append(take(sent, rows) if own is data else sent)
        places = np.argsort(np.concatenate(folds))
        return list(jax.tree.map(lambda *pieces: np.concatenate(pieces)[places], *found))

    def _judge(self, copy: State) -> State:
        """Compare the loss on its fold with the lowest so far, and stop if patience has run out."""
        loss, done = copy["loss"] / (copy["weight"] or 1), {"loss": 0.0, "weight": 0.0}
        if not copy["weight"] or self.patience is None or self._stopped(copy):
            return copy | done
        if copy["lowest"] is None or loss < copy["lowest"]:
            return copy | done | {"best": copy["params"], "lowest": loss, "waited": 0}
        copy = copy | done | {"waited": copy["waited"] + 1}
        return copy | {"params": copy["best"]} if self._stopped(copy) else copy

    def _stopped(self, copy: State) -> bool:
        return self.patience is not None and bool(copy["waited"] >= self.patience)

    def end_epoch(self, state: State) -> State:
        sweep, copies = CheckedSweep(self.member.graph), []
        for copy in state["copies"]:
            if copy["weight"] and not self._stopped(copy):  # Else its epoch has ended already.
                told = sweep.end_epoch(parameters.snapshot(sweep.graph, copy["params"]))
                copy = {**copy, "params": {**copy["params"], **told}}
            copies.append(self._judge(copy))
        return {**state, "copies": copies}

    def stalled(self, state: State) -> str | None:
        # A copy with a few more rows than the others reaches its schedule's end a little sooner.
        reasons = list(self.stalls(state))
        return reasons[0] if all(reasons) else None

    def finished(self, state: State) -> bool:
        return all(map(self._stopped, state["copies"]))

    def states(self, state: State) -> Iterator[tuple[Graph, Params]]:
        return ((self.member.graph, copy["params"]) for copy in state["copies"])

    def with_states(self, state: State, states: Sequence[Params]) -> State:
        pairs = zip(state["copies"], states, strict=True)
        return {**state, "copies": [{**copy, "params": params} for copy, params in pairs]}

    def export(self, state: State) -> State:
        def plain(copy: State) -> State:
            # A copy that has stopped is at its best.
            keys = ["params"] + ["best"] * (copy["best"] is not None and not self._stopped(copy))
            return {**copy, "best": None} | {k: export_states(graph, copy[k]) for k in keys}

        graph = self.member.graph
        return {**state, "copies": [plain(copy) for copy in state["copies"]]}

    def restore(self, data: Any) -> State:
        def whole(copy: State) -> State:
            read_fields(copy, "params", *_UNTESTED)
            whole_number(copy["waited"], "the epochs waited")
            params = restore_states(graph, copy["params"])
            best = params if copy["waited"] else None
            if copy["best"] is not None:
                best = restore_states(graph, copy["best"])
            return {**copy, "params": params, "best": best}

        graph = self.member.graph
        copies, *_ = read_fields(data, "copies", "seed", "rows", "data")
        if len(copies) != self.folds:
            raise ValueError(f"it has {len(copies)} copies, not {self.folds}")
        for count in ("seed", "rows"):
            whole_number(data[count], f"its {count}")
        return {**data, "copies": [whole(copy) for copy in copies]}


def bag(
    learner: Learner,
    folds: int = 5,
    *,
    patience: int | None = 10,
    batch_size: int | None = None,
    passes: float = 1,
    groups: Any = None,
    name: str = "bag",
) -> Learner:
    """Several copies of a learner, each of which never trains on its own fold of the rows.

    While it learns, the bag answers for a row with the copy that never trains on that row, so the
    training loss is an honest one. When it predicts, it gives the mean of the copies.

    Args:
        learner: Any learner whose outputs are real.
        folds: How many copies, and folds.
        patience: A copy stops, and returns to its best parameter, after this many epochs with no
            lower loss on its fold. `fit` ends once all have. None never stops.
        batch_size: Have each copy cut the bag's batch into shuffled steps of this many rows.
            It is quickest to set this, and to give `fit` all the rows as one batch.
        passes: How many times each copy goes through each batch. A fraction takes that share of
            the rows, at random. A step may span two passes, unless a part is told of their end.
        groups: A label for each row that `fit` will be given. Rows with one label share a fold, as
            the copies of a row or a patient's visits should. Data of another length ignores them.
        name: The part's name.

    Returns:
        A learner of the same type, which reads the same error.

    Raises:
        TypeError: If `learner` is not a Learner, or its outputs cannot be averaged.
        ValueError: If there are fewer groups than folds.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> line = plr.Backprop(0.2)(plr.para.dense(2, 1))
        >>> model = plr.Model(plr.learners.bag(line, batch_size=10))
        >>> model.fit(X, X @ [1, 2], epochs=9, batch_size=100).predict([[1, 1]]).round(2)
        array([[3.]], dtype=float32)
    """
    return Learner.of(Bag(learner, folds, patience, batch_size, passes, name, groups))
