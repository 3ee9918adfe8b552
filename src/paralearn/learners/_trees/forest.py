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
    sums = np.zeros((len(x), forest.dtype["leaves"].shape[1]))
    kernels().add_trees(*fields(forest), x, sums, np.zeros(len(x), np.int32))
    return sums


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
