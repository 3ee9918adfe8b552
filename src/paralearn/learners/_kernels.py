"""Walks over a forest's arrays, compiled by Numba. `_forest.py` describes the layout."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from ..protocol import Array

# The Gaussian is cut off this many standard deviations out.
_REACH = 4.0


def _compiled(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(cache=True, nogil=True)(function)
    except RuntimeError:  # There is no folder to keep compiled code in.
        return numba.njit(nogil=True)(function)


@_compiled
def route(column: Array, threshold: Array, missing_right: Array, x: Array) -> Array:
    """The leaf that each row reaches in each tree, as (trees, rows)."""
    trees, width = column.shape
    found = np.ones((trees, len(x)), np.int32)
    for tree in range(trees):
        columns, thresholds, missing = column[tree], threshold[tree], missing_right[tree]
        nodes = found[tree]
        # Level by level, so that the rows' walks overlap in the processor.
        for _ in range(round(math.log2(width))):
            for row in range(len(x)):
                node = nodes[row]
                value = x[row, columns[node]]
                right = (value >= thresholds[node]) | ((value != value) & missing[node])
                nodes[row] = 2 * node + right
        for row in range(len(x)):
            nodes[row] -= width
    return found


@_compiled
def total(leaves: Array, found: Array) -> Array:
    """The sum, for each row, of the leaves that it reached."""
    out = np.zeros((found.shape[1], leaves.shape[2]))
    for tree in range(len(leaves)):
        for row in range(len(out)):
            leaf = found[tree, row]
            for k in range(out.shape[1]):
                out[row, k] += leaves[tree, leaf, k]
    return out


@_compiled
def pull_back(
    column: Array,
    threshold: Array,
    missing_right: Array,
    leaves: Array,
    found: Array,
    x: Array,
    slope: Array,
    sigma: Array,
) -> Array:
    """∂/∂x_j of ⟨slope, forest(x)⟩, with a Gaussian of width `sigma[j]` blurring column j alone.

    Along one column a tree is a staircase, and each step adds its height times the density there.
    """
    trees, width = column.shape
    out = np.zeros(x.shape)
    done = np.full(x.shape[1], -1)
    for tree in range(trees):
        for row in range(len(x)):
            visit = tree * len(x) + row
            path = found[tree, row] + width
            # From the root down, so each column is met at its first split.
            for shift in range(round(math.log2(width)), 0, -1):
                top = path >> shift
                j = column[tree, top]
                centre = x[row, j]
                if done[j] == visit or centre != centre:
                    continue
                done[j] = visit
                at, end = centre - _REACH * sigma[j], centre + _REACH * sigma[j]
                first, before = True, 0.0
                while at < end:
                    node, following = top, np.inf
                    while node < width:
                        split, limit = column[tree, node], threshold[tree, node]
                        value = at if split == j else x[row, split]
                        if split == j and value < limit:
                            following = min(following, limit)
                        missing = (value != value) & missing_right[tree, node]
                        node = 2 * node + ((value >= limit) | missing)
                    if first and following >= end:
                        break
                    height = 0.0
                    for k in range(slope.shape[1]):
                        height += slope[row, k] * leaves[tree, node - width, k]
                    if not first:
                        z = (at - centre) / sigma[j]
                        out[row, j] += (height - before) * math.exp(-0.5 * z * z) / sigma[j]
                    first, before, at = False, height, following
    return out / math.sqrt(2 * math.pi)
