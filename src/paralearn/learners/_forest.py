"""Trees as plain arrays. XGBoost chooses the splits, and never reads anything from a model file.

Each tree is complete, with `width` leaves. Node 1 is the root, and node i has the children 2i and
2i + 1. A row goes right if its value is at least the threshold. Each leaf holds a whole output.
"""

import json
from typing import Any, NamedTuple

import numpy as np

from ._support import read_array, read_fields, require, sealed, small_start

# The threshold of a node that does not split: every row goes left.
_NEVER = np.finfo(np.float64).max
_BINS = 64
# Rows from which the bins' edges are taken. Sorting them all would cost more than the tree.
_SKETCH_ROWS = 512
# Below this many rows × columns × outputs, threads cost more than they save.
_THREADED_WORK = 2**23


def xgboost() -> Any:
    return require("xgboost", "trees", "'.[trees]'")


class Forest(NamedTuple):
    column: np.ndarray
    threshold: np.ndarray
    missing_right: np.ndarray
    leaves: np.ndarray

    @property
    def size(self) -> int:
        return len(self.leaves)

    def route(self, x: np.ndarray) -> np.ndarray:
        """The leaf that each row reaches in each tree, as (trees, rows)."""
        from ._kernels import route

        return route(self.column, self.threshold, self.missing_right, x)

    def total(self, found: np.ndarray) -> np.ndarray:
        from ._kernels import total

        return total(self.leaves, found)

    def pull_back(
        self, found: np.ndarray, x: np.ndarray, slope: np.ndarray, sigma: np.ndarray
    ) -> np.ndarray:
        from ._kernels import pull_back

        return pull_back(*self, found, x, sealed(slope, np.float64), sigma)

    def weakest(self, x: np.ndarray) -> tuple[int, np.ndarray]:
        """The tree whose output varies least over these rows, and that output."""
        found = self.route(x)
        counts = np.stack([np.bincount(row, minlength=self.leaves.shape[1]) for row in found])
        shares = counts[..., None] / len(x)
        means = (shares * self.leaves).sum(1, keepdims=True)
        tree = int(np.argmin((shares * (self.leaves - means) ** 2).sum((1, 2))))
        return tree, self.leaves[tree, found[tree]]

    def without(self, tree: int) -> "Forest":
        return Forest(*(sealed(np.delete(array, tree, 0)) for array in self))

    def plus(self, other: "Forest") -> "Forest":
        return Forest(*(sealed(np.concatenate(pair)) for pair in zip(self, other, strict=True)))


def _tree(*arrays: np.ndarray) -> Forest:
    kinds = np.int32, np.float64, bool, np.float64
    return Forest(*(sealed(a[None], kind) for a, kind in zip(arrays, kinds, strict=True)))


def random_tree(rng: np.random.Generator, n: int, m: int, depth: int) -> Forest:
    width = 2**depth
    splits = rng.integers(n, size=width), rng.normal(0, 0.5, width), rng.random(width) < 0.5
    return _tree(*splits, small_start(rng, (width, m)))


def grow(
    x: np.ndarray, target: np.ndarray, depth: int, columns: float, penalty: float, seed: int
) -> Forest:
    """A tree whose splits best explain `target`. Its leaves are left at 0."""
    xgb = xgboost()
    options = {"max_bin": _BINS, "nthread": 1 if x.size * target.shape[1] < _THREADED_WORK else -1}
    stride = -(-len(x) // _SKETCH_ROWS)
    # With each column's extremes, so that one whose values are rare still has bins.
    sample = np.vstack([x[::stride], np.fmin.reduce(x), np.fmax.reduce(x)])
    edges = None if stride == 1 else xgb.QuantileDMatrix(sample, **options)
    # XGBoost ignores gains under a fixed size, so give it targets of unit size.
    centred = target - target.mean(0)
    labels = centred / (np.abs(centred).max() or 1)
    settings = {
        **options,
        "tree_method": "hist",
        "multi_strategy": "multi_output_tree",
        "max_depth": depth,
        "colsample_bynode": columns,
        "lambda": penalty,
        "base_score": 0.0,
        "seed": seed,
    }
    booster = xgb.train(settings, xgb.QuantileDMatrix(x, labels, ref=edges, **options), 1)
    (grown,) = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    width = 2**depth
    column, threshold, missing = np.zeros(width), np.full(width, _NEVER), np.zeros(width)
    pending = [(0, 1)]
    while pending:
        theirs, ours = pending.pop()
        if (left := grown["left_children"][theirs]) >= 0:
            column[ours] = grown["split_indices"][theirs]
            threshold[ours] = np.float32(grown["split_conditions"][theirs])
            missing[ours] = not grown["default_left"][theirs]
            pending += [(left, 2 * ours), (grown["right_children"][theirs], 2 * ours + 1)]
    return _tree(column, threshold, missing, np.zeros((width, target.shape[1])))


def leaf_sums(found: np.ndarray, values: np.ndarray, width: int) -> np.ndarray:
    """The sum of `values` over the rows in each leaf of one tree."""
    return np.stack([np.bincount(found, column, width) for column in values.T], 1)


def read_forest(data: Any, n: int, m: int, depth: int) -> Forest:
    """Check a forest from a file. The kernels trust its indices."""
    column, threshold, missing, leaves = read_fields(data, *Forest._fields)
    column = read_array(column, "the trees' columns", (None, 2**depth), np.int32)
    if not len(column) or column.min() < 0 or column.max() >= n:
        raise ValueError(f"it must have trees, which split on columns from 0 to {n - 1}")
    return Forest(
        column,
        read_array(threshold, "the trees' thresholds", column.shape, np.float64),
        read_array(missing, "the trees' sides for missing values", column.shape, bool),
        read_array(leaves, "the trees' leaves", (*column.shape, m), np.float64),
    )
