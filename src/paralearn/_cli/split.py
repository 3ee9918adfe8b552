"""Choosing the rows that are held out."""

from typing import NamedTuple

import numpy as np
import polars as pl

from .._readers import limits
from .._readers.text import Refusal, counted

VALIDATION_SHARE = 0.15
MOST_VALIDATION_ROWS = 5_000


class Split(NamedTuple):
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def copies(frame: pl.DataFrame, free: tuple[str, ...] = ()) -> np.ndarray:
    """For each row, the first row that it is a copy of, or itself.

    Where the columns have few values, as with a passenger's sex and class, equal rows are to be
    expected, and each is an observation of its own. So rows are copies only if there are over ten
    times as many as columns drawn independently would give.
    """
    cells = frame.select(pl.nth(i).hash().alias(str(i)) for i in range(frame.width))
    keys = cells.hash_rows().to_numpy()
    _, first, places, count = np.unique(keys, True, True, True)
    if count.max() == 1:
        return np.arange(len(frame))
    shares = cells.select(
        (pl.len().over(name) / len(cells)).log().alias(name) for name in cells.columns
    )
    expected = len(cells) * np.exp(shares.sum_horizontal().to_numpy())
    for name in free:  # Equal prose, pictures or vectors are no coincidence.
        expected[frame[name].is_not_null().to_numpy()] = 0
    return np.where(count[places] > 10 * expected, first[places], np.arange(len(frame)))


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The smallest units that keep together all that either of two numberings does."""
    from scipy.sparse import coo_array, csgraph

    n = max(first.max(), second.max()) + 1
    links = coo_array((np.ones(len(first)), (first, n + second)), (2 * n, 2 * n))
    return csgraph.connected_components(links, directed=False)[1][first]


def split_rows(
    where: object,
    classes: np.ndarray,
    test_size: float,
    seed: int,
    *,
    units: np.ndarray | None = None,
    times: np.ndarray | None = None,
    test: np.ndarray | None = None,
    validation: np.ndarray | None = None,
    validate: bool = True,
) -> Split:
    """Hold out the same share of each class, but never its last row; or with `times`, the latest.

    Rows with the same number in `units` stay together. `test` and `validation` may be given.
    Without `validate`, no further rows are held out to stop early.
    """
    if len(classes) < limits.FEWEST_ROWS:
        raise Refusal(
            f"{where} has {counted(len(classes), 'example')} to learn from; training, validation "
            f"and testing need at least {limits.FEWEST_ROWS}"
        )
    rng, rest = np.random.default_rng(seed), np.arange(len(classes))
    together = rest if units is None else units

    def hold_out(rows: np.ndarray, count: int) -> np.ndarray:
        if times is not None:
            return _latest(rows, times, together, count)
        _, firsts = np.unique(together[rows], return_index=True)
        chosen = _at_random(rows[firsts], classes, round(count * len(firsts) / len(rows)), rng)
        return rows[np.isin(together[rows], together[chosen])]

    if validation is not None:
        rest = np.setdiff1d(rest, validation)
    if test is None:
        test = hold_out(rest, round(test_size * len(rest)))
    rest = np.setdiff1d(rest, test)
    if validation is None:
        wanted = min(round(VALIDATION_SHARE * len(rest)), MOST_VALIDATION_ROWS)
        validation = hold_out(rest, wanted) if validate and len(rest) else rest[:0]
    train = np.setdiff1d(rest, validation) if validate else np.union1d(rest, validation)
    if not len(test) or not len(train) or (validate and not len(validation)):
        few = "examples of each class" if len(np.unique(together)) == len(together) else "groups"
        raise Refusal(f"{where} has too few {few if times is None else 'times'} to hold any out")
    return Split(train, validation if validate else train[:0], test)


def fold_groups(
    rows: np.ndarray, units: np.ndarray, times: np.ndarray | None, folds: int
) -> np.ndarray | None:
    """Which `rows` share a fold: those of a unit, and with `times`, those of one stretch of time.

    It is None if there is nothing to keep together, or if too few units would fill the folds.
    """
    groups = units[rows]
    if times is not None:
        ends = _ends(rows, times, units)
        stretches = np.searchsorted(np.sort(ends), ends) * folds // len(rows)
        # Where many rows have one time, stretches are empty, so each time stands alone.
        groups = next((g for g in (stretches, ends) if len(np.unique(g)) >= folds), groups)
    return groups if folds <= len(np.unique(groups)) < len(rows) else None


def _ends(rows: np.ndarray, times: np.ndarray, units: np.ndarray) -> np.ndarray:
    """For each row, the last time in its unit."""
    ends = np.full(units.max() + 1, -np.inf)
    np.maximum.at(ends, units[rows], times[rows])
    return ends[units[rows]]


def _latest(rows: np.ndarray, times: np.ndarray, units: np.ndarray, count: int) -> np.ndarray:
    """About `count` rows. A unit is as late as its last row, and equal times stay together."""
    own = _ends(rows, times, units)
    start = np.sort(own)[-max(count, 1)]
    return rows[own >= start if start > own.min() else own > start]


def _at_random(
    rows: np.ndarray, classes: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    rows = rng.permutation(rows)
    rows = rows[np.argsort(classes[rows], kind="stable")]
    _, starts, sizes = np.unique(classes[rows], return_index=True, return_counts=True)
    rank, size = np.arange(len(rows)) - np.repeat(starts, sizes), np.repeat(sizes, sizes)
    # Spread each class evenly over (0, 1), and take the lowest. Ties fall at random.
    spare = rng.permutation(np.flatnonzero(rank < size - 1))
    order = np.argsort((rank[spare] + 0.5) / size[spare], kind="stable")
    return rows[spare[order[: max(count, 1)]]]
