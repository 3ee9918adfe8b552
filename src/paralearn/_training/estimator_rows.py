"""The estimators' rows: their three forms, their scaling, and their weights."""

import copy
import hashlib
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler


class Rows(NamedTuple):
    """`x` is an array, a CSR matrix or a dictionary of columns, and `y` is a matrix."""

    x: Any
    y: np.ndarray
    weights: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Rows":
        weights = None if self.weights is None else self.weights[rows]
        return Rows(take(self.x, rows), self.y[rows], weights)

    def distinct(self) -> "Rows":
        """Each row once with its total weight, in an order that depends on the contents alone.

        So a weight of 2 and a repeated row give the very same model, and the copies of a row are
        never on both sides of a split.
        """
        x, y = self.x, self.y
        if isinstance(x, dict):
            columns = (
                [v.tolist() if isinstance(v, np.ndarray) else v for v in c.tolist()]
                for c in x.values()
            )
            cells = (repr(row).encode() for row in zip(*columns, strict=True))
        elif sparse.issparse(x):
            spans = (slice(*x.indptr[i : i + 2]) for i in range(len(y)))
            cells = (x.indices[s].astype(np.int64).tobytes() + x.data[s].tobytes() for s in spans)
        else:
            cells = (row.tobytes() for row in x)
        pairs = zip(cells, y, strict=True)
        keys = [hashlib.blake2b(a + b.tobytes(), digest_size=16).digest() for a, b in pairs]
        _, first, places = np.unique(np.array(keys, "S16"), return_index=True, return_inverse=True)
        weights = np.bincount(places, self.weights).astype(np.float64)
        return self.take(first)._replace(weights=weights)

    def observations(self) -> "Rows":
        """Of distinct rows: with their repeats as rows again, if those are bound to occur.

        Where the columns allow few combinations, as a passenger's sex and class do, equal rows are
        separate observations. Holding out all of them at once would hide a combination.
        """
        counts = self.weights
        if counts is None or (counts % 1).any() or not 3 * len(counts) <= counts.sum() <= 10**7:
            return self
        x, combinations = self.x, 1
        if sparse.issparse(x):
            x = x[:, np.unique(x.indices)[:64]].toarray()
        for column in x.values() if isinstance(x, dict) else x.reshape(len(x), -1).T:
            cells = (cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in column)
            combinations *= len(set(map(repr, cells)))
            if 3 * combinations > counts.sum():
                return self
        rows = np.repeat(np.arange(len(counts)), counts.astype(np.intp))
        return self._replace(weights=None).take(np.random.default_rng(0).permutation(rows))

    def repeated(self, most: float) -> "Rows":
        """With whole weights as repeated rows, if that makes at most `most` rows."""
        weights = self.weights
        if weights is None or (weights != weights.round()).any() or weights.max() > 2**40:
            return self
        counts = weights.astype(np.int64)
        counts //= np.gcd.reduce(counts)
        if counts.sum() > most:
            return self
        return self._replace(weights=None).take(np.repeat(np.arange(len(counts)), counts))


def take(x: Any, rows: np.ndarray) -> Any:
    return {name: column[rows] for name, column in x.items()} if isinstance(x, dict) else x[rows]


def count(x: Any) -> int:
    return len(next(iter(x.values()))) if isinstance(x, dict) else int(x.shape[0])


def updated(scaler: Any, x: Any, weights: np.ndarray | None = None) -> Any:
    """A copy of a scaler that has seen these rows too."""
    if not isinstance(scaler, StandardScaler):
        return copy.deepcopy(scaler).partial_fit(x)
    x = x.reshape(len(x), -1)
    if len(x) == 1 and weights is None and hasattr(scaler, "scale_") and np.isfinite(x).all():
        return _with_one_more(scaler, x[0])
    if (empty := np.isnan(x).all(axis=0)).any():  # A column with no value counts as its mean.
        means = getattr(scaler, "mean_", None)
        x = np.where(empty, 0 if means is None else means, x)
    return copy.deepcopy(scaler).partial_fit(x, sample_weight=weights)


def _with_one_more(scaler: StandardScaler, row: np.ndarray) -> StandardScaler:
    """Welford's step. scikit-learn's own checks take a hundred times as long."""
    new, seen = object.__new__(StandardScaler), scaler.n_samples_seen_ + 1
    vars(new).update(vars(scaler), n_samples_seen_=seen)
    if scaler.scale_ is not None:
        gap = row - scaler.mean_
        new.mean_ = scaler.mean_ + gap / seen
        new.var_ = scaler.var_ + (gap * (row - new.mean_) - scaler.var_) / seen
        new.scale_ = np.where(new.var_ > (1e-15 * new.mean_) ** 2, np.sqrt(new.var_), 1.0)
    return new


def scaled(scaler: Any, x: Any) -> Any:
    if not isinstance(scaler, StandardScaler):
        return x if scaler is None else scaler.transform(x)
    if scaler.scale_ is None:
        return x
    flat = (x.reshape(len(x), -1) - scaler.mean_.astype(x.dtype)) / scaler.scale_.astype(x.dtype)
    return flat.reshape(x.shape)
