"""Work on unchanged rows, kept so that it is not done again: their sums, and their bins.

It hangs on the memory behind a forest, so each state has its own, and it goes when they go. It is
no part of the state's value, and each row is compared with the one that the work was done for.
"""

import threading
from typing import NamedTuple

import numpy as np

from ...protocol import Batch
from .bins import Bins
from .forest import fields, kernels, total
from .growing import notes

#: The most that one forest keeps in sums, and again in bins.
MOST_BYTES = 2**29
_MOST_DATA_SETS = 4


class _Sums(NamedTuple):
    """For each row of a data set: its bits, and the sum of the first `counts` trees on it."""

    known: np.ndarray
    sums: np.ndarray
    counts: np.ndarray


class Kept:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._data: dict[tuple[int | None, int], _Sums] = {}
        self.bins: Bins | None = None

    @staticmethod
    def of(forest: np.ndarray) -> "Kept | None":
        if (own := notes(forest)) is None:
            return None
        return own.get("kept") or own.setdefault("kept", Kept())

    def total(self, forest: np.ndarray, x: np.ndarray, batch: Batch) -> np.ndarray:
        """`total(forest, x)`, walking only the trees that these rows have not met."""
        numbers, walks = np.asarray(batch.numbers, np.intp), kernels()
        rows = batch.data_rows or 0
        with self._lock:
            inside = len(x) and 0 <= numbers.min() <= numbers.max() < rows
            table = self._table((batch.data_mark, rows), forest, x) if inside else None
            if table is None:
                return total(forest, x)
            sums, counts = walks.recall(*table, x.view(np.uint32), numbers, len(forest))
            walks.add_trees(*fields(forest), x, sums, counts)
            walks.keep(table.sums, table.counts, numbers, len(forest), sums)
        return sums

    def _table(
        self, key: tuple[int | None, int], forest: np.ndarray, x: np.ndarray
    ) -> _Sums | None:
        if (table := self._data.pop(key, None)) is None:
            rows, n, m = key[1], x.shape[1], forest.dtype["leaves"].shape[1]
            if rows > (room := MOST_BYTES // (4 * n + 8 * m + 4)):
                return None
            data = self._data
            while len(data) >= _MOST_DATA_SETS or rows + sum(size for _, size in data) > room:
                del data[next(iter(data))]
            table = _Sums(np.zeros((rows, n), "u4"), np.zeros((rows, m)), np.zeros(rows, np.int32))
        self._data[key] = table
        return table

    def move_sums(self, forest: np.ndarray, tree: int, other: "Kept") -> None:
        """Give the sums to the forest that lacks one tree. The leaves must lie on their grid."""
        with self._lock:
            data, self._data = self._data, {}
        for known, sums, counts in data.values():
            ahead = counts > len(forest)
            sums[ahead], counts[ahead] = 0, 0
            sums -= (
                total(forest[tree : tree + 1], known.view(np.float32)) * (counts > tree)[:, None]
            )
            counts -= counts > tree
        other._data = data


def outputs(forest: np.ndarray, x: np.ndarray, batch: Batch) -> np.ndarray:
    """The forest's output for each row."""
    if batch.numbers is None or (kept := Kept.of(forest)) is None:
        return total(forest, x)
    return kept.total(forest, x, batch)


def binned(
    forest: np.ndarray, x: np.ndarray, order: np.ndarray, weights: np.ndarray | None, bins: int
) -> Bins:
    """The bins of `x[order]`."""
    last = (kept := Kept.of(forest)) and kept.bins
    return last if last and last.holds(x, order, weights, bins) else Bins(x[order], weights, bins)


def keep_bins(forest: np.ndarray, bins: Bins) -> None:
    if kept := Kept.of(forest):
        # A value, its code, and XGBoost's copy of that.
        kept.bins = bins if 8 * bins.x.size <= MOST_BYTES else None
