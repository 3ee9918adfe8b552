"""The trees as a part: when they grow, and what their state holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from ...errors import ErrorLike, Quadratic, as_error
from ...protocol import (
    Batch,
    Batches,
    Error,
    Feedback,
    Instance,
    Learner,
    Message,
    Positive,
    R,
    Slope,
    Whole,
    real_number,
    saveable,
    whole_number,
)
from .._support import Unchanging, read_array, read_fields, sealed
from . import kept, waiting
from .boosting import QUADRATIC, Plan, boost, boost_run, run_length
from .forest import FIELDS, fields, kernels, random_tree, read_forest, total
from .margins import Margins, mostly_fitted

MAX_DEPTH = 12
# On new rows trees come quickly at first, and then slow down so that each sees more.
FIRST_ROWS, MORE_ROWS, MOST_ROWS = 32, 16, 4096
TREES_AN_EPOCH = 10
_COUNTS = "passes", "batches", "spare_rows", "rounds", "seed"
_LARGEST = np.finfo(np.float32).max

State = dict[str, Any]


@saveable("learners.trees")
@dataclass(frozen=True)
class Trees(Unchanging):
    """Its state holds the `forest`, grown in so many `rounds`, and the rows `waiting` for more.

    `data` marks the data set that it is learning, if any. It has made `passes` over that, and has
    taken `batches` since. `spare_rows` were too few to earn a tree under `every`, and `level` is
    the mean size of the last pass's requests.
    """

    n: Annotated[int, Whole(1, what="trees' n")]
    m: Annotated[int, Whole(1, what="trees' m")]
    depth: Annotated[int, Whole(1, MAX_DEPTH, what="trees' depth")] = 6
    rate: Annotated[float, Positive(what="trees' rate")] = 0.2
    every: Annotated[int | None, Whole(1, what="trees' every")] = None
    max_trees: Annotated[int, Whole(1, what="trees' max_trees")] = 1024
    columns: Annotated[float, Positive(1, what="trees' columns")] = 0.25
    penalty: Annotated[float, Positive(what="trees' penalty")] = 10.0
    sigma: Annotated[float, Positive(what="trees' sigma")] = 0.3
    reads: Annotated[Error, Instance(Error, what="trees' error")] = field(default_factory=Quadratic)
    name: str = "trees"
    rows: Annotated[float, Positive(1, what="trees' rows")] = 1.0
    bins: Annotated[int, Whole(2, 256, what="trees' bins")] = 256
    per_epoch: Annotated[int | None, Whole(1, what="trees' per_epoch")] = None
    accepts_missing = True
    uses_weights = True
    uses_numbers = True
    learns_by = "boosting"

    def derive(self) -> dict[str, Any]:
        if self.every and self.per_epoch:
            raise ValueError("trees take either every or per_epoch, not both")
        return {"dom": R(self.n), "cod": R(self.m), "error": self.reads}

    def init(self, seed: int) -> State:
        return dict.fromkeys(_COUNTS, 0) | {
            "forest": random_tree(np.random.default_rng(seed), self.n, self.m, self.depth),
            "spread": sealed(np.ones(self.n)),
            "waiting": waiting.nothing(self.n, self.m),
            "data": None,
            "level": 0.0,
            "reach": 0.0,
            "seed": seed,
        }

    def snapshot(self, state: State) -> State:
        return {**state, "waiting": dict(state["waiting"])}

    def forward(self, state: State, inputs: Batches, batch: Batch) -> tuple[Batches, Any]:
        x = inputs[0] if inputs[0].dtype == np.float32 else inputs[0].clip(-_LARGEST, _LARGEST)
        x = np.require(x, np.float32, ["C", "W"])
        outputs = kept.outputs(state["forest"], x, batch)
        return (outputs,), (x, outputs, batch)

    def backward(
        self, state: State, residual: Any, feedback: Feedback
    ) -> tuple[State, Sequence[Message] | None]:
        x, outputs, batch = residual
        messages = None
        if feedback.wants_request:
            slope, sigma = np.array(feedback.slopes[0], np.float64), self.sigma * state["spread"]
            messages = [Slope(kernels().pull_back(*fields(state["forest"]), x, slope, sigma))]
        if feedback.wants_update:
            state = self._take(state, waiting.arriving(x, outputs, feedback), batch)
        return state, messages

    def _take(self, state: State, new: waiting.Waiting, batch: Batch) -> State:
        """Let a batch wait, and grow any trees that are due."""
        data = None if batch.numbers is None else batch.data_mark or 0
        size, state = batch.data_rows or 0, dict(state)
        if data != state["data"]:
            state.update(data=data, passes=0, batches=0, spare_rows=0, level=0.0)
        if state["passes"] and not state["batches"] and (left := len(state["waiting"]["x"])):
            # What the first pass left over is about to come again.
            state.update(waiting=waiting.nothing(self.n, self.m), spare_rows=left)
        state["batches"] += 1
        most = waiting.MOST_BYTES // (4 * self.n + 16 * self.m + 16)
        if self._repeating(state):
            due = min(size or most, most)
        else:
            due = min(self.every or max(self._patience(state), size // TREES_AN_EPOCH), most)
        if len(state["waiting"]["x"]) or batch.rows < due:
            new = waiting.joined(state["waiting"], new, min(due, size))
        state["waiting"] = new
        if len(new["x"]) < due:
            return state
        return self._after_pass(state) if self._repeating(state) else self._grow(state, 1)

    def _repeating(self, state: State) -> bool:
        """Whether trees wait for a whole pass over the data."""
        return bool(state["passes"] or (self.per_epoch and state["data"] is not None))

    def _patience(self, state: State) -> int:
        return min(FIRST_ROWS + MORE_ROWS * state["rounds"], MOST_ROWS)

    def end_epoch(self, state: State) -> State:
        if state["data"] is None:
            return state
        count = len(state["waiting"]["x"])
        if self._repeating(state) and count:
            state = self._after_pass(state)
        elif self.every is None and count >= self._patience(state):
            state = self._grow(state, 1)
        return {**state, "passes": state["passes"] + 1, "batches": 0}

    def _after_pass(self, state: State) -> State:
        """Grow all the trees that a repeated pass over the data has earned."""
        if self.every is None:
            usual = TREES_AN_EPOCH if state["batches"] > 1 else 1
            return self._grow(state, self.per_epoch or usual)
        count, spare = divmod(state["spare_rows"] + len(state["waiting"]["x"]), self.every)
        return self._grow({**state, "spare_rows": spare}, min(count, state["batches"]))

    def _grow(self, state: State, count: int) -> State:
        """Fit `count` more trees to the waiting rows, and let those go."""
        x, forest, rounds = state["waiting"]["x"].view(np.float32), state["forest"], state["rounds"]
        order, outputs, targets = waiting.lesson(state["waiting"], self.reads)
        state = {**state, "waiting": waiting.nothing(self.n, self.m)}
        if not count or not len(order):
            return state
        if state["passes"] and targets.error == QUADRATIC:
            # Labels are the same in every pass. Requests that move come from a part behind.
            level, before = float(np.abs(targets.wanted).mean()), state["level"]
            if before and abs(level - before) > 1e-5 * before and mostly_fitted(targets, outputs):
                targets = Margins(targets, outputs, state["reach"])
                state["reach"] = targets.reach
            state["level"] = level
        bins = kept.binned(forest, x, order, targets.weights, self.bins)
        plan = Plan(*(getattr(self, setting) for setting in Plan._fields))
        number, most = rounds, run_length(bins, targets, plan) if self.per_epoch else 0
        while (left := rounds + count - number) > 0:
            rng = np.random.default_rng([state["seed"], number])
            # The random tree that it starts with makes way for the first real one.
            so_far = forest if number else None, outputs, bins, targets, plan
            if run := int(min(left, most, self.max_trees - len(forest) * bool(number))):
                forest, outputs = boost_run(*so_far, rng.integers(2**63, size=run))
            else:
                forest, outputs = boost(*so_far, rng)
            number += run or 1
        kept.keep_bins(forest, bins)
        spread = sealed(np.where(bins.spread > 0, bins.spread, state["spread"]))
        return {**state, "forest": forest, "spread": spread, "rounds": rounds + count}

    def export(self, state: State) -> Any:
        return {**state, "forest": {name: state["forest"][name].copy() for name in FIELDS}}

    def restore(self, data: Any) -> State:
        if isinstance(data, dict) and "last_batch" in data:
            data = self._from_first_release(data)
        names = "forest", "spread", "waiting", "data", "level", "reach", *_COUNTS
        forest, spread, rows, mark, level, reach, *counts = read_fields(data, *names)
        spread = read_array(spread, "the columns' spread", (self.n,), np.float64)
        if spread.min() <= 0:
            raise ValueError("a column's spread is not positive")
        return {k: whole_number(v, f"its {k}") for k, v in zip(_COUNTS, counts, strict=True)} | {
            "forest": read_forest(forest, self.n, self.m, self.depth),
            "spread": spread,
            "waiting": waiting.read_waiting(rows, self.n, self.m),
            "data": None if mark is None else whole_number(mark, "the data's mark", -(2**63)),
            "level": real_number(level, "the requests' level"),
            "reach": real_number(reach, "the steps' reach"),
        }

    def upgrade(self, state: State) -> State:
        rows = np.vstack([np.zeros((0, self.n + 2 * self.m)), *state["waiting"]])
        forest = dict(zip(FIELDS, state["forest"], strict=True))
        return self.restore({**state, "forest": forest, "waiting": rows})

    def _from_first_release(self, data: Any) -> Any:
        """Version 0.1.0 kept each waiting row with minus its slope, and its curvature."""
        names = "forest", "spread", "waiting", "last_batch", "rounds", "seed"
        forest, spread, rows, _, rounds, seed = read_fields(data, *names)
        shape = None, self.n + 2 * self.m
        rows = read_array(rows, "the waiting rows", shape, np.float64, missing=True)
        x, slope = rows[:, : self.n].astype(np.float32), -rows[:, self.n : self.n + self.m]
        outputs = total(read_forest(forest, self.n, self.m, self.depth), x)
        carried = bool(self.reads.no_inverse) or not len(x)
        wanted = outputs - slope if carried else self.reads.request(outputs, slope)
        asked = np.hstack([outputs, wanted, np.tile([1, -1], (len(x), 1))])
        rows = {"x": x.view(np.uint32), "asked": asked, "carried": carried and bool(len(x))}
        own = {"forest": forest, "spread": spread, "waiting": rows, "rounds": rounds, "seed": seed}
        return dict.fromkeys(_COUNTS, 0) | own | {"data": None, "level": 0.0, "reach": 0.0}


def trees(
    n: int,
    m: int,
    *,
    depth: int = Trees.depth,
    rate: float = Trees.rate,
    every: int | None = None,
    per_epoch: int | None = None,
    max_trees: int = Trees.max_trees,
    rows: float = Trees.rows,
    columns: float = Trees.columns,
    bins: int = Trees.bins,
    penalty: float = Trees.penalty,
    sigma: float = Trees.sigma,
    error: ErrorLike = "quadratic",
    name: str = "trees",
) -> Learner:
    """Gradient-boosted trees from R(n) to R(m). NaN is a missing value.

    The update keeps each row's request until trees are due, and then fits further trees to them by
    Newton steps. The request follows the slope of the trees, blurred along each column.

    Args:
        depth: Of each tree, at most 12. A leaf holds all m outputs.
        rate: The fraction of a Newton step that each tree takes.
        every: Rows per tree, with at most one tree a batch. By default an epoch of `fit` gives
            ten trees, or one if it is a single batch. On new rows, as in a stream, the first tree
            waits for 32, and each later one for 16 more, up to 4,096.
        per_epoch: In place of `every`, fit this many trees to all the rows after each epoch of
            `fit`. It is the quickest way to grow many trees at a low rate.
        max_trees: The cap. From then on, each new tree absorbs the one that varies least.
        rows: The fraction of the rows that each tree is fitted to.
        columns: The fraction of the columns that each split may choose from, but at least four.
        bins: The most ranges that a column is cut into. Of 256, one is for missing values.
        penalty: Shrinks each leaf as if it held this many more rows that asked for no change.
        sigma: The width of the blur, in each column's standard deviations.
        error: The error that reads requests. With "softmax" the trees are a classifier.

    Returns:
        A learner whose state has the `forest`, an array with one item for each tree.

    Raises:
        ValueError: If a setting is out of its range.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> X = np.random.default_rng(0).normal(size=(200, 2))
        >>> model = plr.Model(plr.learners.trees(2, 2, error="softmax"))
        >>> model = model.fit(X, (X[:, 0] * X[:, 1] > 0).astype(int), epochs=5)
        >>> model.predict([[1, 1], [1, -1]]).argmax(axis=1)
        array([1, 0])
    """
    settings = depth, rate, every, max_trees, columns, penalty, sigma
    return Learner.of(Trees(n, m, *settings, as_error(error), name, rows, bins, per_epoch))
