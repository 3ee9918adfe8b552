"""Rows with each value replaced by the number of its bin, and the trees that split them."""

import functools
from typing import Any

import numpy as np

from .forest import NEVER, kernels

FEWEST_COLUMNS = 4
# XGBoost takes milliseconds to start a tree, and is slow with several outputs. With one, its
# threads repay that from about this many rows times the columns that a split may choose from.
_MUCH_WORK = 2**19


class Bins:
    """All that follows from the rows `x` and their weights alone, so that many trees share it."""

    def __init__(self, x: np.ndarray, weights: np.ndarray | None, bins: int) -> None:
        from . import splits

        self.x, self.weights, self._asked = x, weights, bins
        self.edges = np.full((x.shape[1], splits.MISSING + 1), NEVER)
        self.edges[:, 0] = -NEVER
        #: Each column's standard deviation, which is 0 if it has just one value.
        self.spread = np.zeros(x.shape[1])
        for j, column in enumerate(x.T):
            values, mass = _distinct(column, weights)
            splits.place_edges(values, mass, min(bins, splits.MISSING), self.edges[j])
            if len(values) > 1:
                mean = (values * mass).sum() / mass.sum()
                self.spread[j] = np.sqrt(((values - mean) ** 2 * mass).sum() / mass.sum())
        self.sizes = (self.edges < NEVER).sum(axis=1)
        self.codes = splits.encode(x, self.edges)

    def holds(
        self, x: np.ndarray, order: np.ndarray, weights: np.ndarray | None, bins: int
    ) -> bool:
        """Whether it is `Bins(x[order], weights, bins)`."""
        if (len(order), bins, weights is None) != (len(self.x), self._asked, self.weights is None):
            return False
        same_weights = weights is None or bool((weights == self.weights).all())
        return same_weights and kernels().same_rows(self.x.view("u4"), x.view("u4"), order)

    def split(
        self,
        stats: np.ndarray,
        rows: np.ndarray,
        depth: int,
        columns: float,
        penalty: float,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """One tree's columns, thresholds and sides for missing values, chosen on some `rows`.

        `stats` has each row's slopes, and then its curvatures.
        """
        from . import splits

        n, count = self.x.shape[1], self.choices(columns)
        if stats.shape[1] == 2 and len(rows) * count >= _MUCH_WORK:
            from . import xgb

            if len(rows) < len(stats):
                stats = stats * np.bincount(rows, minlength=len(stats))[:, None]
            share, seed = min(1, (count + 0.5) / n), int(rng.integers(2**31))
            column, cut, missing = xgb.grow(self._matrix, stats, depth, share, penalty, seed)
        else:
            sample = rows.astype(np.uint32), rng.random((2**depth, count))
            column, cut, missing = splits.grow(self.codes, self.sizes, stats, *sample, penalty)
        return column, self.edges[column, cut], missing

    def choices(self, columns: float) -> int:
        """How many columns a split may choose from."""
        n = self.x.shape[1]
        return min(n, max(FEWEST_COLUMNS, round(columns * n)))

    @functools.cached_property
    def entries(self) -> Any:
        """The rows as `runs.grow` takes them, or None if a value is missing."""
        from . import runs, splits

        return (
            None if (self.codes == splits.MISSING).any() else runs.entries(self.codes, self.sizes)
        )

    @functools.cached_property
    def _matrix(self) -> Any:
        from . import xgb

        return xgb.matrix(self.codes)


def _distinct(column: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """A column's values in order, without NaN, and the weight of each."""
    if weights is None:
        values, mass = np.unique(column, return_counts=True)
    else:
        values, places = np.unique(column, return_inverse=True)
        mass = np.bincount(places, weights)
    present = len(values) - int(np.isnan(values[-1]))
    return values[:present], mass[:present].astype(np.float64)
