"""Binning, and the search for one tree's splits by histograms, compiled by Numba.

The gain of a split is that of Chen and Guestrin (2016), summed over the outputs.
"""

import functools

import numpy as np
from numpy import ndarray as Array
from numpy import uint64 as U

from ...protocol import compiled

#: The code of a missing value. The other codes are the numbers of the bins.
MISSING = 255
# A split must beat the best so far by this fraction, so that rounding never breaks a tie.
_MARGIN = 1e-9


@compiled
def place_edges(values: Array, weights: Array, bins: int, edges: Array) -> None:
    """Cut sorted, distinct values into bins of about equal weight. Bin i starts at `edges[i]`."""
    left, held, made = 0.0, 0.0, 1
    for weight in weights:
        left += weight
    for i in range(len(values) - 1):
        held += weights[i]
        full = (held + weights[i + 1] / 2) * (bins - made + 1) >= left
        if made < bins and (full or len(values) - 1 - i <= bins - made):
            edges[made] = (np.float64(values[i]) + np.float64(values[i + 1])) / 2
            left, held, made = left - held, 0.0, made + 1


@compiled
def encode(x: Array, edges: Array) -> Array:
    """Each value's bin, by a binary search that runs for a whole row at once."""
    codes, bins = np.empty(x.shape, np.uint8), np.empty(x.shape[1], np.uint64)
    for row in range(len(x)):
        for j in range(len(bins)):
            bins[j] = 0
        for step in (128, 64, 32, 16, 8, 4, 2, 1):
            for j in range(len(bins)):
                bins[j] += U(step) * U(x[row, j] >= edges[j, bins[j] + U(step)])
        for j in range(len(bins)):
            codes[row, j] = bins[j] if x[row, j] == x[row, j] else U(MISSING)
    return codes


@compiled
def _fill(histograms: Array, codes: Array, stats: Array, rows: Array, columns: Array) -> None:
    for i in range(len(rows)):
        row = U(rows[i])
        if stats.shape[1] == 2:  # One output: a loop of two would cost more than its work.
            slope, curvature = stats[row, 0], stats[row, 1]
            for c in range(len(columns)):
                code = codes[row, U(columns[c])]
                histograms[c, code, 0] += slope
                histograms[c, code, 1] += curvature
        else:
            for c in range(len(columns)):
                code = codes[row, U(columns[c])]
                for k in range(stats.shape[1]):
                    histograms[c, code, k] += stats[row, k]


@functools.partial(compiled, fastmath={"reassoc"}, error_model="numpy")
def _best_cut(
    histograms: Array, c: int, bins: int, penalty: float, best: float, sums: Array
) -> tuple[float, int, bool]:
    """A gain above `best` in one column: it, the first bin to go right, and the side for missing.

    It leaves the histogram empty. `sums` has the node's totals, and then room to work in.
    """
    m = histograms.shape[2] // 2
    whole, left = 0, 1
    for k in range(2 * m):
        sums[left, k] = 0.0
    unsplit = 0.0
    for k in range(m):
        unsplit += sums[whole, k] ** 2 / (sums[whole, m + k] + penalty)
    gaps = histograms[c, MISSING, m] > 0
    cut, missing_right, last = -1, False, -1
    for code in range(bins):
        if histograms[c, code, m] == 0:
            continue
        # With no bin on the left, the only split sets the missing values apart.
        for side in range(int(last < 0), 1 + int(gaps)):
            score = 0.0
            for k in range(m):
                slope = sums[left, U(k)] + side * histograms[c, MISSING, U(k)]
                curve = sums[left, U(m + k)] + side * histograms[c, MISSING, U(m + k)]
                score += slope**2 / (curve + penalty)
                score += (sums[whole, U(k)] - slope) ** 2 / (
                    sums[whole, U(m + k)] - curve + penalty
                )
            if score - unsplit > best + _MARGIN * score:
                best, cut = score - unsplit, (last + code + 2) // 2 if last >= 0 else 0
                heavier = sums[whole, m] > (2 + _MARGIN) * sums[left, m]
                missing_right = side == 0 if gaps else heavier
        for k in range(2 * m):
            sums[left, k] += histograms[c, code, k]
            histograms[c, code, k] = 0.0
        last = code
    for k in range(2 * m):
        histograms[c, MISSING, k] = 0.0
    return best, cut, missing_right


@compiled
def grow(
    codes: Array, sizes: Array, stats: Array, rows: Array, draws: Array, penalty: float
) -> tuple[Array, Array, Array]:
    """Each node's column, the first bin that goes right, and whether missing values do.

    Args:
        sizes: How many bins each column has.
        stats: Each row's slopes, and then its curvatures, which are positive.
        rows: The rows to use. They are reordered.
        draws: For each node, a uniform number for each column that it may choose from.
    """
    width, count = draws.shape
    column, cut = np.zeros(width, np.int32), np.full(width, MISSING, np.int32)
    missing_right = np.zeros(width, np.bool_)
    starts, stops = np.zeros(2 * width, np.intp), np.zeros(2 * width, np.intp)
    stops[1] = len(rows)
    columns, spare = np.arange(codes.shape[1]), np.empty_like(rows)
    # A few columns at a time, so that their histograms stay in the processor's cache.
    together = max(1, min(count, 256 // stats.shape[1]))
    histograms = np.zeros((together, MISSING + 1, stats.shape[1]))
    sums = np.empty((2, stats.shape[1]))
    for node in range(1, width):
        own, best = rows[starts[node] : stops[node]], 0.0
        if len(own) < 2:
            continue
        for c in range(count if count < len(columns) else 0):
            other = c + int(draws[node, c] * (len(columns) - c))
            columns[c], columns[other] = columns[other], columns[c]
        for first in range(0, count, together):
            some = columns[first : min(first + together, count)]
            _fill(histograms, codes, stats, own, some)
            for k in range(0 if first else stats.shape[1]):
                total = 0.0
                for code in range(MISSING + 1):
                    total += histograms[0, code, k]
                sums[0, k] = total
            for c in range(len(some)):
                best, at, side = _best_cut(histograms, c, sizes[some[c]], penalty, best, sums)
                if at >= 0:
                    column[node], cut[node], missing_right[node] = some[c], at, side
        if best == 0 or 2 * node >= width:
            continue
        lefts = rights = 0
        for row in own:
            code = codes[U(row), U(column[node])]
            right = (code >= cut[node]) & ((code != MISSING) | missing_right[node])
            own[U(lefts)] = spare[U(rights)] = row
            lefts, rights = lefts + 1 - right, rights + right
        for i in range(rights):
            own[lefts + i] = spare[i]
        starts[2 * node], stops[2 * node + 1] = starts[node], stops[node]
        stops[2 * node] = starts[2 * node + 1] = starts[node] + lefts
    return column, cut, missing_right
