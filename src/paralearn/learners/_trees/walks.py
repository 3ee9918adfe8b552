"""Walks over a forest's fields, compiled by Numba. `forest.py` describes the layout.

Indices are unsigned where it matters, which spares Numba's test for negative ones.
"""

import math

import numpy as np
from numpy import ndarray as Array
from numpy import uint64 as U

from ...protocol import compiled

# The Gaussian is cut off this many standard deviations out.
_REACH = 4.0
# So many rows go through all the trees together, and stay in the processor's cache.
_BLOCK = 128


@compiled
def _descend(
    column: Array, threshold: Array, missing_right: Array, tree: int, x: Array, nodes: Array
) -> None:
    """Put in `nodes` the leaf that each row reaches. Going by levels lets the walks overlap."""
    t, width = U(tree), column.shape[1]
    for row in range(len(x)):
        nodes[row] = 1
    level = 1
    while level < width:
        level *= 2
        for row in range(len(x)):
            node = U(nodes[U(row)])
            value = x[U(row), U(column[t, node])]
            right = (value >= threshold[t, node]) | ((value != value) & missing_right[t, node])
            nodes[U(row)] = node + node + U(right)
    for row in range(len(x)):
        nodes[row] -= width


@compiled
def route(column: Array, threshold: Array, missing_right: Array, x: Array) -> Array:
    """The leaf that each row reaches in the first tree."""
    found = np.empty(len(x), np.intp)
    for at in range(0, len(x), _BLOCK):
        _descend(column, threshold, missing_right, 0, x[at : at + _BLOCK], found[at : at + _BLOCK])
    return found


@compiled
def add_trees(
    column: Array,
    threshold: Array,
    missing_right: Array,
    leaves: Array,
    x: Array,
    sums: Array,
    counts: Array,
) -> None:
    """Add to each row's sum, in order, the trees after the `counts` that it holds already."""
    nodes = np.empty(_BLOCK, np.intp)
    for at in range(0, len(x), _BLOCK):
        block = x[at : at + _BLOCK]
        first = len(leaves)
        for row in range(at, at + len(block)):
            first = min(first, counts[row])
        for tree in range(first, len(leaves)):
            _descend(column, threshold, missing_right, tree, block, nodes)
            for i in range(len(block)):
                if counts[U(at + i)] <= tree:
                    for k in range(sums.shape[1]):
                        sums[U(at + i), U(k)] += leaves[U(tree), U(nodes[U(i)]), U(k)]


@compiled
def recall(
    known: Array, sums: Array, counts: Array, bits: Array, numbers: Array, trees: int
) -> tuple[Array, Array]:
    """The kept sums and counts of some rows. One whose `bits` are not those `known` starts anew."""
    found, held = np.zeros((len(bits), sums.shape[1])), np.zeros(len(bits), np.int32)
    for row in range(len(bits)):
        number, differs = U(numbers[row]), np.uint32(0)
        for j in range(bits.shape[1]):
            differs |= known[number, U(j)] ^ bits[U(row), U(j)]
        if differs or counts[number] > trees:
            counts[number] = 0
            for j in range(bits.shape[1]):
                known[number, U(j)] = bits[U(row), U(j)]
        elif counts[number]:
            held[row] = counts[number]
            for k in range(sums.shape[1]):
                found[row, k] = sums[number, k]
    return found, held


@compiled
def keep(sums: Array, counts: Array, numbers: Array, trees: int, new: Array) -> None:
    """Store the `new` sums, over so many `trees`, of rows that were just recalled."""
    for row in range(len(numbers)):
        number = U(numbers[row])
        for k in range(sums.shape[1]):
            sums[number, k] = new[row, k]
        counts[number] = trees


@compiled
def same_rows(known: Array, bits: Array, order: Array) -> bool:
    """Whether `known` is `bits[order]`."""
    differs = np.uint32(0)
    for row in range(len(known)):
        for j in range(known.shape[1]):
            differs |= known[U(row), U(j)] ^ bits[U(order[row]), U(j)]
    return not differs


@compiled
def leaf_sums(found: Array, values: Array, rows: Array, width: int) -> Array:
    """The sum of `values` over those `rows` that are in each leaf."""
    sums = np.zeros((width, values.shape[1]))
    for row in rows:
        for k in range(values.shape[1]):
            sums[U(found[U(row)]), U(k)] += values[U(row), U(k)]
    return sums


@compiled
def leaf_products(found: Array, vectors: Array, sizes: Array, rows: Array, width: int) -> Array:
    """The sum of size × v vᵀ over those `rows` that are in each leaf."""
    m = vectors.shape[1]
    sums = np.zeros((width, m, m))
    for row in rows:
        for j in range(m):
            leaf, factor = U(found[row]), sizes[row] * vectors[row, j]
            for k in range(m):
                sums[leaf, j, U(k)] += factor * vectors[U(row), U(k)]
    return sums


@compiled
def variances(
    column: Array, threshold: Array, missing_right: Array, leaves: Array, x: Array
) -> Array:
    """How much each tree's output varies over these rows."""
    found, nodes = np.zeros(len(leaves)), np.empty(len(x), np.intp)
    for tree in range(len(leaves)):
        _descend(column, threshold, missing_right, tree, x, nodes)
        for k in range(leaves.shape[2]):
            total = squares = 0.0
            for leaf in nodes:
                value = leaves[tree, U(leaf), k] - leaves[tree, nodes[0], k]
                total, squares = total + value, squares + value * value
            found[tree] += squares / len(x) - (total / len(x)) ** 2
    return found


@compiled
def pull_back(
    column: Array,
    threshold: Array,
    missing_right: Array,
    leaves: Array,
    x: Array,
    slope: Array,
    sigma: Array,
) -> Array:
    """∂/∂x_j of ⟨slope, forest(x)⟩, with a Gaussian of width `sigma[j]` blurring column j alone.

    Along one column a tree is a staircase, and each step adds its height times the density there.
    """
    trees, width = column.shape
    out, found = np.zeros(x.shape), np.empty(len(x), np.intp)
    done = np.full(x.shape[1], -1)
    for tree in range(trees):
        _descend(column, threshold, missing_right, tree, x, found)
        for row in range(len(x)):
            visit = tree * len(x) + row
            path = found[row] + width
            # From the root down, so each column is met at its first split.
            for shift in range(round(math.log2(width)), 0, -1):
                top = path >> shift
                j = column[tree, top]
                centre = np.float64(x[row, j])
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
