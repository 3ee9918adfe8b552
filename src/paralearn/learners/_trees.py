"""Gradient-boosted trees (Friedman, 2001) as a learner."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import Quadratic
from ..protocol import (
    Batch,
    Batches,
    Error,
    ErrorLike,
    Feedback,
    Learner,
    Message,
    R,
    Slope,
    as_error,
    saveable,
    whole_number,
)
from ._forest import Forest, grow, leaf_sums, random_tree, read_forest, xgboost
from ._support import Unchanging, positive, read_array, read_fields, sealed

MAX_DEPTH = 12
FEWEST_COLUMNS = 4
# The default cadence starts quick, for small data, and slows so that later trees see more rows.
FIRST_ROWS, MORE_ROWS, MOST_ROWS = 32, 16, 4096
# The most (tree, row) pairs that are routed at once when predicting.
_MOST_VISITS = 2**22
# In place of the last batch's checksum.
_NO_BATCH, _VARIED = 0, 1

State = dict[str, Any]


@saveable("learners.trees")
@dataclass(frozen=True)
class Trees(Unchanging):
    """Its state holds the `forest`, and the batches that are `waiting` for the next tree."""

    n: int
    m: int
    depth: int = 6
    rate: float = 0.2
    every: int | None = None
    max_trees: int = 256
    columns: float = 0.25
    penalty: float = 10.0
    sigma: float = 0.3
    reads: Error = field(default_factory=Quadratic)
    name: str = "trees"
    accepts_missing = True

    def __post_init__(self) -> None:
        sizes = ("n", "m", "depth", "max_trees", *(() if self.every is None else ("every",)))
        for size in sizes:
            object.__setattr__(self, size, whole_number(getattr(self, size), f"trees' {size}", 1))
        for size in ("rate", "columns", "penalty", "sigma"):
            object.__setattr__(self, size, positive(getattr(self, size), f"trees' {size}"))
        if self.depth > MAX_DEPTH:
            raise ValueError(f"trees' depth must be at most {MAX_DEPTH}; got {self.depth}")
        if self.columns > 1:
            raise ValueError(f"trees' columns is a fraction, at most 1; got {self.columns}")
        if not isinstance(self.reads, Error):
            raise TypeError(f"trees need an Error; got {self.reads!r}")
        for attribute, value in (("dom", R(self.n)), ("cod", R(self.m)), ("error", self.reads)):
            object.__setattr__(self, attribute, value)

    def upgrade(self, state: State) -> State:
        return {**state, "forest": Forest(*state["forest"])}

    def init(self, seed: int) -> State:
        return {
            "forest": random_tree(np.random.default_rng(seed), self.n, self.m, self.depth),
            "spread": sealed(np.ones(self.n)),
            "waiting": (),
            "last_batch": _NO_BATCH,
            "rounds": 0,
            "seed": seed,
        }

    def forward(self, state: State, inputs: Batches, batch: Batch) -> tuple[Batches, Any]:
        # XGBoost splits in float32, and a row must fall on the same side here.
        x = sealed(inputs[0].astype(np.float32), np.float64)
        found = state["forest"].route(x)
        return (state["forest"].total(found),), (x, found)

    def implement(self, state: State, inputs: Batches, batch: Batch) -> Batches:
        pieces = np.array_split(inputs[0], 1 + batch.rows * state["forest"].size // _MOST_VISITS)
        return (np.concatenate([self.forward(state, (x,), batch)[0][0] for x in pieces]),)

    def backward(
        self, state: State, residual: Any, feedback: Feedback
    ) -> tuple[State, Sequence[Message] | None]:
        x, found = residual
        slope = np.asarray(feedback.slopes[0], np.float64)
        if not np.isfinite(slope).all():
            raise FloatingPointError("the request on its output is not finite")
        messages = None
        if feedback.wants_request:
            sigma = self.sigma * state["spread"]
            messages = [Slope(state["forest"].pull_back(found, x, slope, sigma))]
        if feedback.wants_update:
            rows = np.hstack([x, -slope, _curvature(self.reads, feedback.outputs[0])])
            mark = sum(map(zlib.crc32, x))
            # The same rows again, in any order, are a full batch: waiting would bring no others.
            full = mark == state["last_batch"]
            usual = 1 if full else FIRST_ROWS + MORE_ROWS * state["rounds"]
            # A few rows can repeat by chance, so they count only if no others have ever come.
            if len(x) < FIRST_ROWS and not full and state["last_batch"] != _NO_BATCH:
                mark = _VARIED
            state = {**state, "waiting": (*state["waiting"], sealed(rows)), "last_batch": mark}
            if sum(map(len, state["waiting"])) >= (self.every or min(usual, MOST_ROWS)):
                state = self._boost(state)
        return state, messages

    def _boost(self, state: State) -> State:
        """Fit one more tree to the waiting rows, whose residuals are all against this forest."""
        x, residual, curvature = np.hsplit(np.vstack(state["waiting"]), [self.n, self.n + self.m])
        x, forest, rounds = sealed(x), state["forest"], state["rounds"]
        absorbed = np.zeros_like(residual)
        # The random first tree makes way at once, and at the cap the weakest does.
        while forest.size >= (self.max_trees if rounds else 1):
            index, output = forest.weakest(x)
            forest, absorbed = forest.without(index), absorbed + output
        target = absorbed + self.rate * residual / (curvature.mean() + self.penalty / len(x))
        seed = int(np.random.default_rng([state["seed"], rounds]).integers(2**31))
        columns = min(1.0, max(self.columns, FEWEST_COLUMNS / self.n))
        tree = grow(x, target, self.depth, columns, self.penalty, seed)

        (found,), width = tree.route(x), 2**self.depth
        step = leaf_sums(found, residual, width) / (
            leaf_sums(found, curvature, width) + self.penalty
        )
        mean, counts = absorbed.mean(0), np.bincount(found, minlength=width)[:, None]
        kept = mean + leaf_sums(found, absorbed - mean, width) / np.maximum(counts, 1)
        tree = tree._replace(leaves=(kept + self.rate * step)[None])

        spread = np.ma.masked_invalid(x).std(0).filled(0)
        varies = np.fmin.reduce(x) < np.fmax.reduce(x)
        return {
            **state,
            "forest": forest.plus(tree),
            "spread": sealed(np.where(varies, spread, state["spread"])),
            "waiting": (),
            "rounds": rounds + 1,
        }

    def export(self, state: State) -> Any:
        waiting = np.vstack([np.zeros((0, self.n + 2 * self.m)), *state["waiting"]])
        return {**state, "forest": state["forest"]._asdict(), "waiting": waiting}

    def restore(self, data: Any) -> State:
        names = "forest", "spread", "waiting", "last_batch", "rounds", "seed"
        forest, spread, waiting, last_batch, rounds, seed = read_fields(data, *names)
        shape = None, self.n + 2 * self.m
        waiting = read_array(waiting, "the waiting rows", shape, np.float64, missing=True)
        spread = read_array(spread, "the columns' spread", (self.n,), np.float64)
        if spread.min() <= 0 or np.isnan(waiting[:, self.n :]).any():
            raise ValueError("a column's spread is not positive, or a waiting request is NaN")
        return {
            "forest": read_forest(forest, self.n, self.m, self.depth),
            "spread": spread,
            "waiting": (waiting,) if len(waiting) else (),
            "last_batch": whole_number(last_batch, "the last batch's checksum"),
            "rounds": whole_number(rounds, "the count of rounds"),
            "seed": whole_number(seed, "the seed"),
        }


def _curvature(error: Error, outputs: np.ndarray) -> np.ndarray:
    """∂²e/∂x² for each output, for a Newton step. It is taken as 1 unless outputs are logits."""
    if error.name not in ("softmax", "logistic"):
        return np.ones(outputs.shape)
    chance = np.asarray(error.slope(outputs, np.zeros_like(outputs)), np.float64)
    # Twice the diagonal bounds softmax's whole Hessian.
    return chance * (1 - chance) * (2 if error.name == "softmax" else 1)


def trees(
    n: int,
    m: int,
    *,
    depth: int = Trees.depth,
    rate: float = Trees.rate,
    every: int | None = None,
    max_trees: int = Trees.max_trees,
    columns: float = Trees.columns,
    penalty: float = Trees.penalty,
    sigma: float = Trees.sigma,
    error: ErrorLike = "quadratic",
    name: str = "trees",
) -> Learner:
    """Boosted trees from R(n) to R(m), grown by XGBoost. NaN is a missing value.

    The update keeps each row until enough are waiting, then fits a further tree to (requested -
    produced). The request follows the slope of the trees, blurred along each column.

    Args:
        depth: Of each tree, at most 12. A leaf holds all m outputs.
        rate: The fraction of its residual that each tree corrects.
        every: Rows per tree. By default 32 for the first and 16 more for each after, up to 4,096;
            with full batches, a tree each step.
        max_trees: The cap. From then on, each new tree absorbs the one that varies least.
        columns: The fraction of the columns that each split may choose from, but at least four.
        penalty: Shrinks each leaf as if it held this many more rows that asked for no change.
        sigma: The width of the blur, in each column's standard deviations.
        error: The error that reads requests. With "softmax" the trees are a classifier.
    """
    xgboost()
    settings = depth, rate, every, max_trees, columns, penalty, sigma
    return Learner.of(Trees(n, m, *settings, as_error(error), name))
