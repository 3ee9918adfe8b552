"""A run of trees in one compiled call, all fitted to one quadratic model of the error.

Python is not needed between the trees, so several forests can grow at once on threads. A node's
histogram is its parent's less its sibling's (Ke et al., 2017), and leaves out each column's
commonest bin, so that a category's many columns of 0 and 1 cost what one column does.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy import ndarray as Array
from numpy import uint64 as U

from ...protocol import compiled

#: The cut of a node that does not split.
_NO_CUT = 255
# A split must beat the best so far by this fraction, so that rounding never breaks a tie.
_MARGIN = 1 + 1e-9

_unchecked = functools.partial(compiled, error_model="numpy")


class Entries(NamedTuple):
    """Binned rows with no missing value. All columns' bins lie end to end, as slots."""

    #: Each value's bin, by column and then row.
    codes: Array
    #: Each column's first slot, and then the number of slots.
    firsts: Array
    #: Each column's commonest bin.
    usual: Array
    #: Row after row, the slots of its other values; and where each row starts among them.
    slots: Array
    starts: Array


def entries(codes: Array, sizes: Array) -> Entries:
    by_column, firsts = np.ascontiguousarray(codes.T), np.append(0, np.cumsum(sizes))
    usual = np.array([np.bincount(column).argmax() for column in by_column])
    others = codes != usual.astype(np.uint8)
    slots = (codes + firsts[:-1].astype(np.uint32))[others]
    return Entries(by_column, firsts, usual, slots, np.append(0, np.cumsum(others.sum(axis=1))))


@compiled
def _uniform(seed: int, number: int) -> float:
    """SplitMix64 (Steele, Lea and Flood, 2014)."""
    z = U(seed) + U(number) * U(0x9E3779B97F4A7C15)
    z = (z ^ z >> U(30)) * U(0xBF58476D1CE4E5B9)
    z = (z ^ z >> U(27)) * U(0x94D049BB133111EB)
    return float(np.int64(z >> U(11))) * 2.0**-53


@compiled
def _fill(histogram: Array, slots: Array, starts: Array, stats: Array, rows: Array) -> None:
    flat, width = histogram.reshape(-1), stats.shape[1]
    for i in range(len(flat)):
        flat[i] = 0.0
    if width == 2:  # One output: a slope and its curvature are added as one complex number.
        pairs, own = flat.view(np.complex128), stats.reshape(-1).view(np.complex128)
        for row in rows:
            pair = own[row]
            for i in range(U(starts[row]), U(starts[U(row + 1)])):
                pairs[slots[i]] += pair
        return
    for row in rows:
        for i in range(U(starts[row]), U(starts[U(row + 1)])):
            for k in range(U(width)):
                histogram[slots[i], k] += stats[row, k]


@_unchecked
def _scan(
    histogram: Array, slots: range, whole: Array, part: Array, penalty: float, best: float
) -> tuple[float, int]:
    """A score above `best` from setting the first few `slots` apart, and the last of those."""
    m, last = len(whole) // 2, -1
    if m == 1:
        slope, curve, all_slope, all_curve = 0.0, penalty, whole[0], whole[1] + 2 * penalty
        for slot in slots:
            slope, curve = slope + histogram[U(slot), 0], curve + histogram[U(slot), 1]
            above = slope**2 * (all_curve - curve) + (all_slope - slope) ** 2 * curve
            below = curve * (all_curve - curve)
            if above > best * below:
                best, last = _MARGIN * above / below, slot
        return best, last
    for k in range(2 * m):
        part[k] = 0.0
    for slot in slots:
        score = 0.0
        for k in range(m):
            slope = part[U(k)] = part[U(k)] + histogram[U(slot), U(k)]
            curve = part[U(m + k)] = part[U(m + k)] + histogram[U(slot), U(m + k)]
            curve, rest = curve + penalty, whole[U(m + k)] - curve + penalty
            score += (slope**2 * rest + (whole[U(k)] - slope) ** 2 * curve) / (curve * rest)
        if score > best:
            best, last = _MARGIN * score, slot
    return best, last


@_unchecked
def _split(
    histogram: Array, data: Entries, columns: Array, sums: Array, node: int, penalty: float
) -> tuple[int, int]:
    """A node's column and the first bin to go right. It sets its children's `sums` if it splits."""
    whole, part, m = sums[node], sums[0], sums.shape[1] // 2
    best, column, last, rising = 1e-300, 0, -1, True
    for k in range(m):
        best += _MARGIN * whole[k] ** 2 / (whole[m + k] + penalty)
    for j in columns:
        # From each end towards the commonest bin, which the histogram lacks.
        usual = data.firsts[j] + data.usual[j]
        for start, step in (data.firsts[j], 1), (data.firsts[j + 1] - 1, -1):
            best, at = _scan(histogram, range(start, usual, step), whole, part, penalty, best)
            if at >= 0:
                column, last, rising = j, at, step > 0
    if last < 0:
        return 0, _NO_CUT
    first, stop, step = data.firsts[column], data.firsts[column + 1], 1 if rising else -1
    near, far = sums[2 * node + (not rising)], sums[2 * node + rising]
    for k in range(2 * m):
        near[k] = 0.0
        for slot in range(first if rising else stop - 1, last + step, step):
            near[k] += histogram[slot, k]
        far[k] = whole[k] - near[k]
    # Cut half way across the bins that are empty, up to rounding.
    following = last + step
    while following != first + data.usual[column] and histogram[following, m] < 1e-9 * whole[m]:
        following += step
    return column, (last + following + 1) // 2 - first


@compiled
def _tree(
    data: Entries,
    stats: Array,
    rows: Array,
    count: int,
    penalty: float,
    seed: int,
    histograms: Array,
    sums: Array,
    column: Array,
    cut: Array,
) -> None:
    """Fill in one tree's `column` and `cut`, and each node's `sums` from the root's."""
    width, n = len(cut), len(data.usual)
    columns, spare = np.arange(n), np.empty_like(rows)
    _fill(histograms[0], data.slots, data.starts, stats, rows)
    # Depth first, so that a histogram for each level is enough.
    pending = [(1, 0, len(rows))]
    while pending:
        node, start, stop = pending.pop()
        parent = histograms[len(pending)]
        if stop - start > 1:
            for c in range(count if count < n else 0):
                other = c + int(_uniform(seed, node * n + c) * (n - c))
                columns[c], columns[other] = columns[other], columns[c]
            column[node], cut[node] = _split(parent, data, columns[:count], sums, node, penalty)
        if cut[node] == _NO_CUT:
            for k in range(sums.shape[1]):
                leaf = node
                while leaf < width:
                    leaf *= 2
                sums[leaf, k] = sums[node, k]
            continue
        if 2 * node >= width:
            continue
        codes, limit, middle, rights = data.codes[column[node]], cut[node], start, 0
        for row in rows[start:stop]:
            right = codes[row] >= limit
            rows[U(middle)] = spare[U(rights)] = row
            middle, rights = middle + 1 - right, rights + right
        for i in range(rights):
            rows[U(middle + i)] = spare[i]
        small, large = (2 * node, start, middle), (2 * node + 1, middle, stop)
        if middle - start > rights:
            small, large = large, small
        child = histograms[len(pending) + 1]
        _fill(child, data.slots, data.starts, stats, rows[small[1] : small[2]])
        rest, taken = parent.reshape(-1), child.reshape(-1)
        for i in range(len(rest)):
            rest[i] -= taken[i]
        pending.append(large)
        pending.append(small)


@compiled
def grow(
    data: Entries,
    stats: Array,
    seeds: Array,
    depth: int,
    count: int,
    share: float,
    penalty: float,
    rate: float,
    longest: float,
) -> tuple[Array, Array, Array, Array]:
    """A tree for each seed: their columns, cuts and leaves, and their sum on each row.

    Args:
        stats: Each row's slopes, and then its curvatures. The slopes move with each tree.
        count: How many columns a split may choose from.
        share: The fraction of the rows that a tree is fitted to.
        longest: The most that a leaf may hold.
    """
    size, m, width = len(stats), stats.shape[1] // 2, 1 << depth
    column = np.zeros((len(seeds), width), np.int32)
    cut = np.full((len(seeds), width), _NO_CUT, np.int32)
    leaves, moved = np.zeros((len(seeds), width, m)), np.zeros((size, m))
    histograms = np.empty((depth + 1, data.firsts[-1], 2 * m))
    rows, nodes = np.empty(size, np.uint32), np.empty(size, np.uint32)
    for t, seed in enumerate(seeds):
        sums, taken = np.zeros((2 * width, 2 * m)), 0
        for row in range(size):
            rows[U(taken)] = row
            taken += _uniform(~seed, row) < share
        for k in range(2 * m):
            total = 0.0
            for row in rows[:taken]:
                total += stats[row, k]
            sums[1, k] = total
        _tree(data, stats, rows[:taken], count, penalty, seed, histograms, sums, column[t], cut[t])
        for leaf in range(width):
            for k in range(m):
                step = -rate * sums[width + leaf, k] / (sums[width + leaf, m + k] + penalty)
                leaves[t, leaf, k] = min(max(step, -longest), longest)
        for row in range(size):
            nodes[row] = 1
        for _ in range(depth):
            for row in range(size):
                node = U(nodes[row])
                nodes[row] = node + node + U(data.codes[U(column[t, node]), row] >= cut[t, node])
        for k in range(m):
            for row in range(size):
                step = leaves[t, U(nodes[row] - width), k]
                moved[row, k] += step
                stats[row, k] += step * stats[row, U(m + k)]
    return column, cut, leaves, moved
