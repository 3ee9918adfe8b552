"""Choosing the rows that are held out, and fitting the target's encoder to the rest."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .encoders import Classes, Columns, Pixels, Quantity
from .readers import limits
from .readers.labels import Labels
from .readers.text import Refusal, counted, listed, quoted

VALIDATION_SHARE = 0.15
MOST_VALIDATION_ROWS = 5_000


class Split(NamedTuple):
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Dataset:
    """Encoded inputs, and targets as class indices or as numbers in the user's units."""

    inputs: Columns | Pixels
    target: Classes | Quantity
    x: Split
    y: Split
    #: What was inferred, in sentences.
    notes: list[str]
    #: "table", "images" or "idx".
    source: str


def split_rows(
    where: object, groups: np.ndarray, test_size: float, seed: int, test: np.ndarray | None = None
) -> Split:
    """Hold out the same share of each group, but never its last row. `test` may be given."""
    if len(groups) < limits.FEWEST_ROWS:
        raise Refusal(
            f"{where} has {counted(len(groups), 'example')} to learn from; training, validation "
            f"and testing need at least {limits.FEWEST_ROWS}"
        )
    rng, rest = np.random.default_rng(seed), np.arange(len(groups))
    if test is None:
        test = _hold_out(rest, groups, round(test_size * len(rest)), rng)
    rest = np.setdiff1d(rest, test)
    wanted = min(round(VALIDATION_SHARE * len(rest)), MOST_VALIDATION_ROWS)
    validation = _hold_out(rest, groups, wanted, rng)
    if not len(test) or not len(validation):
        raise Refusal(f"{where} has too few examples of each class to hold any out")
    return Split(np.setdiff1d(rest, validation), validation, test)


def _hold_out(
    rows: np.ndarray, groups: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    rows = rng.permutation(rows)
    rows = rows[np.argsort(groups[rows], kind="stable")]
    _, starts, sizes = np.unique(groups[rows], return_index=True, return_counts=True)
    rank, size = np.arange(len(rows)) - np.repeat(starts, sizes), np.repeat(sizes, sizes)
    # Spread each group evenly over (0, 1), and take the lowest. Ties fall at random.
    spare = rng.permutation(np.flatnonzero(rank < size - 1))
    order = np.argsort((rank[spare] + 0.5) / size[spare], kind="stable")
    return np.sort(rows[spare[order[: max(count, 1)]]])


def check_classes(where: object, labels: Labels) -> None:
    count = len(labels.keys)
    if count < 2:
        raise Refusal(f"{where} has only one class, {quoted(labels.spellings[0][0])}")
    if count > limits.CLASSES:
        raise Refusal(f"{where} has {count:,} classes, past the limit of {limits.CLASSES:,}")


def fit_classes(name: str, labels: Labels, rows: Split, notes: list[str]) -> Classes:
    names = [spellings[0] for spellings in labels.spellings]
    counts = np.bincount(labels.codes[rows.train], minlength=len(names))
    if not counts.all():
        raise Refusal(f"the class {quoted(names[counts.argmin()])} has no training rows")
    if merged := [spellings for spellings in labels.spellings if len(spellings) > 1]:
        notes.append(
            f"Took {listed(merged[0])} as one class"
            + (f", and likewise for {len(merged) - 1} more" if len(merged) > 1 else "")
            + " (--keep-case keeps letter case apart)."
        )
    if len(untested := np.setdiff1d(np.arange(len(names)), labels.codes[rows.test])):
        notes.append(f"Too rare to be among the test rows: {listed(names[i] for i in untested)}.")
    if counts.max() >= 5 * counts.min():
        notes.append(
            f"The classes are uneven: {quoted(names[counts.argmin()])} has "
            f"{counted(counts.min(), 'training row')} and {quoted(names[counts.argmax()])} has "
            f"{counts.max():,}. With --balance, predictions give each class the same weight."
        )
    return Classes(name=name, labels=names, counts=counts.tolist())
