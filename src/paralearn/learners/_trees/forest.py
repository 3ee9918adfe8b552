"""A forest is a structured array with one item for each tree, and the fields of `FIELDS`.

Each tree is complete, with `width` leaves. Node 1 is the root, and node i has the children 2i and
2i + 1. A row goes right if its value is at least the threshold. Each leaf holds a whole output.
"""

import functools
import math
from types import ModuleType
from typing import Any

import numpy as np

from .._support import read_array, read_fields, small_start
from .growing import appended

FIELDS = "column", "threshold", "missing_right", "leaves"
#: The threshold of a node that does not split: every row goes left.
NEVER = np.finfo(np.float64).max
# Loading Numba takes as long as this many steps down a tree do in NumPy, which gives the same bits.
# So a process walks with NumPy until it has taken that many.
_steps_left = 60_000_000
_STEPS_A_CALL, _NODES_AT_ONCE = 500, 2**14


@functools.cache
def kernels() -> ModuleType:
    from . import walks

    return walks


@functools.cache
def _layout(width: int, m: int) -> np.dtype[Any]:
    kinds = (np.int32, width), (np.float64, width), (bool, width), (np.float64, (width, m))
    return np.dtype([(name, *kind) for name, kind in zip(FIELDS, kinds, strict=True)], align=True)


def forest_of(*fields: np.ndarray) -> np.ndarray:
    """A forest from an array for each field, with trees along the first axis."""
    trees = np.zeros(len(fields[0]), _layout(*fields[-1].shape[1:]))
    for name, array in zip(FIELDS, fields, strict=True):
        trees[name] = array
    return appended(trees[:0], trees)


def fields(forest: np.ndarray) -> tuple[np.ndarray, ...]:
    return forest["column"], forest["threshold"], forest["missing_right"], forest["leaves"]


def random_tree(rng: np.random.Generator, n: int, m: int, depth: int) -> np.ndarray:
    shape = 1, 2**depth
    splits = rng.integers(n, size=shape), rng.normal(0, 0.5, shape), rng.random(shape) < 0.5
    return forest_of(*splits, small_start(rng, (*shape, m)))


def total(forest: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The sum, for each row, of the leaves that it reaches."""
    global _steps_left
    width, m = forest.dtype["leaves"].shape
    sums = np.zeros((len(x), m))
    _steps_left -= len(forest) * (len(x) * (width.bit_length() + m // 4) + _STEPS_A_CALL)
    if _steps_left < 0 or kernels.cache_info().currsize:
        kernels().add_trees(*fields(forest), x, sums, np.zeros(len(x), np.int32))
        return sums
    count = max(1, _NODES_AT_ONCE // max(1, len(x)))
    for start in range(0, len(forest), count):
        some = forest[start : start + count]
        for leaves, reached in zip(some["leaves"], _reached(some, x), strict=True):
            sums += leaves.take(reached, axis=0)
    return sums


def _reached(forest: np.ndarray, x: np.ndarray) -> np.ndarray:
    """For each tree, the leaf that each row reaches, found by NumPy alone."""
    column, threshold, missing_right = (field.ravel() for field in fields(forest)[:3])
    (count, width), cells, has_gaps = forest["column"].shape, x.ravel(), np.isnan(x).any()
    trees, rows = np.arange(count)[:, None] * width, np.arange(len(x)) * x.shape[1]
    nodes = np.ones((count, len(x)), np.intp)
    for _ in range(width.bit_length() - 1):
        at = trees + nodes
        values = cells.take(rows + column.take(at))
        right = values >= threshold.take(at)
        if has_gaps:
            right |= np.isnan(values) & missing_right.take(at)
        nodes += nodes + right
    return nodes - width


def grid(forest: np.ndarray) -> float:
    """A power of two so small that rounding leaves to it is harmless.

    Sums of such leaves are exact, so a tree can be subtracted from them without a trace.
    """
    bound = np.abs(forest["leaves"]).max(axis=(1, 2)).sum()
    return math.ldexp(1, max(math.frexp(bound)[1] - 46, -1000))


def read_forest(data: Any, n: int, m: int, depth: int) -> np.ndarray:
    """Check a forest from a file. The kernels trust its indices."""
    column, threshold, missing, leaves = read_fields(data, *FIELDS)
    column = read_array(column, "the trees' columns", (None, 2**depth), np.int32)
    if not len(column) or column.min() < 0 or column.max() >= n:
        raise ValueError(f"it must have trees, which split on columns from 0 to {n - 1}")
    return forest_of(
        column,
        read_array(threshold, "the trees' thresholds", column.shape, np.float64),
        read_array(missing, "the trees' sides for missing values", column.shape, bool),
        read_array(leaves, "the trees' leaves", (*column.shape, m), np.float64),
    )
