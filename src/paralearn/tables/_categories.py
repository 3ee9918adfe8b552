"""Categories: one input for each, or the mean of the target in each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from ..protocol import Batch, Learner, R, fixed_array, group_numbers, saveable, whole_number
from ._cells import places
from ._wires import Columns, Encoder, Fixed, Table, Texts, check_kind, read

_FOLDS = 5
#: A category's mean is drawn toward the overall mean as if by this many further rows.
_PRIOR_ROWS = 8.0


def _keys(wire: Columns, keys: Sequence[Sequence[str]], count: int) -> list[tuple[str, ...]]:
    check_kind(wire, "category", len(keys))
    if sum(map(len, keys)) != count:
        raise ValueError(f"the categories of {wire} and their statistics differ in number")
    return [Texts()(own, "each category") for own in keys]


@saveable("tables.categories")
@dataclass(frozen=True, eq=False)
class Categories(Encoder):
    dom: Columns
    #: Each column's categories, with "" for a missing value.
    keys: Sequence[Sequence[str]]
    #: The share of the training rows in each, column after column.
    shares: Annotated[np.ndarray, Fixed()]
    keep_case: bool = False
    name = "categories"

    def derive(self) -> dict[str, Any]:
        return {"keys": _keys(self.dom, self.keys, len(self.shares)), "cod": R(len(self.shares))}

    def encode(self, values: np.ndarray, batch: Batch) -> np.ndarray:
        out, start = np.zeros((len(values), self.cod.size), batch.dtype), 0
        for column, keys in zip(values.T, self.keys, strict=True):
            found, own = places(column, keys, self.keep_case), slice(start, start + len(keys))
            rows = np.flatnonzero(found >= 0)
            out[rows, own] = -self.shares[own]
            out[rows, start + found[rows]] += 1
            start = own.stop
        return out


def categories(
    table: Table, *, most: int = 256, keep_case: bool = False, missing: Sequence[str] = ()
) -> Learner:
    """Give each category an output: 1 in its own rows and 0 in others, less its share of rows.

    A missing value is a category like any other. One that these rows lack gives zeros, which is
    the average of those they have. Before that, it is compared without regard to letter case and
    spaces, and 1, 1.0 and "1" are always the same. In a column of one yes and one no, so are
    True, 1 and "yes".

    Args:
        table: The training rows of the columns to encode.
        most: How many of each column's commonest categories get an output.
        keep_case: Never take a new spelling for a known one that differs in letter case.
        missing: Spellings that also mean a missing value, in lower case.

    Returns:
        A learner from those columns to `R(categories)`, with each column's in sorted order.

    Examples:
        >>> import paralearn as plr
        >>> city = plr.tables.categories({"city": ["Lima", "Oslo"]})
        >>> plr.Model(city).predict({"city": ["Oslo", "Rome"]})
        array([[-0.5,  0.5],
               [ 0. ,  0. ]], dtype=float32)
    """
    wire, values = read(table, "category", missing=missing)
    most = whole_number(most, "most", 1)
    kept = [dict(sorted(Counter(sorted(column)).most_common(most))) for column in values.T]
    shares = np.array([count for counts in kept for count in counts.values()]) / len(values)
    return Learner.of(Categories(wire, [tuple(counts) for counts in kept], shares, keep_case))


@saveable("tables.means")
@dataclass(frozen=True, eq=False)
class Means(Encoder):
    dom: Columns
    keys: Sequence[Sequence[str]]
    #: By fold, category and output. The last fold is fitted to all the rows.
    means: Annotated[np.ndarray, Fixed(3)]
    keep_case: bool = False
    #: For each training row, the number of its group.
    groups: np.ndarray | None = None
    name = "means"
    uses_numbers = True

    def derive(self) -> dict[str, Any]:
        folds, count, width = self.means.shape
        if folds < 2:
            raise ValueError("the means of categories need a fold, and the whole")
        groups = None if self.groups is None else group_numbers(self.groups)
        keys = _keys(self.dom, self.keys, count)
        return {"keys": keys, "cod": R(self.dom.size * width), "groups": groups}

    def encode(self, values: np.ndarray, batch: Batch) -> np.ndarray:
        fold: Any = -1
        if batch.training and batch.numbers is not None:
            fold = _fold(np.asarray(batch.numbers), len(self.means) - 1, self.groups)
        pieces, start = [], 0
        for column, keys in zip(values.T, self.keys, strict=True):
            found = places(column, keys, self.keep_case)
            pieces.append(np.where(found[:, None] < 0, 0, self.means[fold, start + found.clip(0)]))
            start += len(keys)
        return np.concatenate(pieces, axis=1, dtype=batch.dtype)


def _fold(numbers: np.ndarray, folds: int, groups: np.ndarray | None) -> np.ndarray:
    if groups is not None:
        return groups.take(numbers, mode="wrap") % folds
    # Scrambled, because a table's rows often repeat in a short cycle.
    mixed = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
    return (mixed >> np.uint64(33)).astype(np.intp) % folds


def means(
    table: Table,
    y: Any,
    *,
    groups: Any = None,
    keep_case: bool = False,
    missing: Sequence[str] = (),
) -> Learner:
    """Replace each category by the mean target of its rows, and by how common it is.

    This suits columns with too many categories for an output each. A row must not see its own
    target, so in `fit` it gets the mean over the four fifths of the rows that it is not in. Give
    `fit` these same rows, in the same order. A category that they lack gives zeros.

    Args:
        table: The training rows of the columns to encode.
        y: Their targets, of shape (rows,) or (rows, k). Give classes as columns of 0 and 1.
        groups: A label for each row. No row then sees the target of any with the same label.
        keep_case, missing: As in `categories`.

    Returns:
        A learner from those columns to `R(columns * (k + 1))`.

    Raises:
        ValueError: `y` has another number of rows.

    Examples:
        >>> import paralearn as plr
        >>> shop = plr.tables.means({"shop": ["a", "a", "b", "b"]}, [1, 2, 8, 9])
        >>> plr.Model(shop).predict({"shop": ["a", "b", "new"]})[:, 0].round(1)
        array([-1.,  1.,  0.], dtype=float32)
    """
    wire, values = read(table, "category", missing=missing)
    y = fixed_array(y, "y")
    if y.ndim not in (1, 2) or len(y) != len(values):
        raise ValueError(f"y has shape {y.shape}, but the table has {len(values)} rows")
    if groups is not None and len(groups := group_numbers(groups, _FOLDS)) != len(y):
        raise ValueError(f"groups has {len(groups)} labels, but the table has {len(y)} rows")
    y, fold = y.reshape(len(y), -1), _fold(np.arange(len(y)), _FOLDS, groups)
    keys, found = [tuple(sorted(set(column))) for column in values.T], []
    for column, own in zip(values.T, keys, strict=True):
        codes = places(column, own)
        stats = np.stack(
            [_means(codes[fold != k], y[fold != k], len(own)) for k in range(_FOLDS + 1)]
        )
        stats[:, :, -1] = stats[-1, :, -1]  # A count tells nothing of the row's own target.
        spread = stats[-1, codes].std(axis=0)
        stats[:, :, -1] -= stats[-1, codes, -1].mean()
        found.append(stats / np.where(spread > 1e-9, spread, 1))
    return Learner.of(Means(wire, keys, np.concatenate(found, axis=1), keep_case, groups))


def _means(codes: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
    rows, centred = np.bincount(codes, minlength=count), y - y.sum(axis=0) / max(len(y), 1)
    shifts = [np.bincount(codes, own, count) / (rows + _PRIOR_ROWS) for own in centred.T]
    return np.stack([*shifts, np.log1p(rows)], axis=1)
