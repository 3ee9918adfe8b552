"""Rows of which each of several processes holds only its own share."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from .._base.arrays import take
from .._diagram.graph import Graph
from .._engine.runner import Examples
from . import data as reading
from .sources import Window, Windowed, open_source

_SETTINGS = "a different batch_size, shuffle, seed or number of epochs done"


def _everyones(own: np.ndarray, lengths: Any) -> list[np.ndarray]:
    """Each process's array, given how long each is. All must ask at once."""
    from jax.experimental.multihost_utils import process_allgather

    # A power of two, so that few sizes are compiled; and bytes, which JAX does not narrow.
    room = np.zeros((1 << int(max(lengths) - 1).bit_length(), *own.shape[1:]), own.dtype)
    room[: len(own)] = own
    found = np.asarray(process_allgather(room.reshape(-1).view(np.uint8)))
    arrays = found.view(own.dtype).reshape(len(lengths), *room.shape)
    return [array[:length] for array, length in zip(arrays, lengths, strict=True)]


def _table(*numbers: int) -> np.ndarray:
    """These numbers as each process has them, in a line for each."""
    return np.concatenate(_everyones(np.array([numbers], np.uint64), [1] * jax.process_count()))


def _refuse_unlike(table: np.ndarray, what: str) -> None:
    if (unlike := (table != table[0]).any(axis=1)).any():
        raise ValueError(f"processes 0 and {unlike.argmax()} have {what}")


class Shares(Windowed):
    """The shares end to end, in the order of the processes. Each window is gathered from all."""

    def __init__(self, graph: Graph, dtype: Any, x: Any, y: Any, weights: Any) -> None:
        try:
            self._own = open_source(graph, dtype, x, y)
            if (rows := self._own.rows) is None:
                raise ValueError("own_share needs arrays, not a stream")
            sample = self._own.read(np.arange(1))
            for batch in (*sample.inputs, *sample.targets):
                if not isinstance(batch, np.ndarray) or batch.dtype == object:
                    raise ValueError(
                        "own_share needs wires of numbers or indices, of a fixed shape"
                    )
            own = None if weights is None else reading.read_weights(weights, rows)
        except Exception:
            _table(0, 0, 0)  # Or the others would wait for ever.
            raise
        table = _table(
            rows, own is not None, sum(x.nbytes for x in jax.tree.leaves(sample.arrays[:2]))
        )
        if not (counts := table[:, 0].astype(np.int64)).all():
            raise ValueError(f"process {counts.argmin()} could not read its share of the rows")
        _refuse_unlike(table[:, 1:2], "different arguments: only one of them gives weights")
        _refuse_unlike(table[:, 2:], "rows of different sizes or types")
        self._starts, self._weights = np.cumsum([0, *counts]), None
        if own is not None:
            self._weights = reading.relative(np.concatenate(_everyones(own, counts)), dtype)
        self.weighted = self._weights is not None
        super().__init__(graph, int(counts.sum()))

    def epoch(self, batch_size: int, seed: list[int] | None) -> tuple[int, Iterator[Window]]:
        _refuse_unlike(_table(batch_size, hash(tuple(seed or ())) % 2**64), _SETTINGS)
        return super().epoch(batch_size, seed)

    def read(self, rows: np.ndarray) -> Examples:
        holders, me = np.searchsorted(self._starts, rows, "right") - 1, jax.process_index()
        counts = np.bincount(holders, minlength=jax.process_count())
        places = np.argsort(np.argsort(holders, kind="stable"))
        # The first row as well, since a process may hold none of these.
        own = self._own.read(np.append(rows[holders == me] - self._starts[me], 0))

        def whole(batch: np.ndarray) -> np.ndarray:
            gathered: np.ndarray = np.concatenate(_everyones(batch[:-1], counts))[places]
            return gathered

        inputs, targets = jax.tree.map(whole, (own.inputs, own.targets))
        return Examples(inputs, targets, len(rows), take(self._weights, rows))
