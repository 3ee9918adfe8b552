"""Calls to a user's solver. They are the cost of training, so none is made twice."""

import copy
import hashlib
import importlib
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..protocol import Batches, Space, pack, take
from ._support import call_on_rows, cut, flat, side_by_side

#: The most that one solver spends on remembering the best decisions for its labels.
MOST_BYTES = 2**28


def _joblib() -> Any:
    """It is slow to import, and every `load` imports this module."""
    return importlib.import_module("joblib")


def digests(batches: Batches, rows: int) -> np.ndarray:
    """A 64-bit hash of each row of some batches."""
    hashes = [hashlib.blake2b(digest_size=8) for _ in range(rows)]
    for batch in batches:
        plain = batch.dtype != object
        for own, row in zip(hashes, flat(batch) if plain else batch, strict=True):
            own.update(row.tobytes() if plain else _joblib().hash(row).encode())
    return np.frombuffer(b"".join(own.digest() for own in hashes), "<u8")


class Problems(NamedTuple):
    """A row of flat `costs` for each problem, with what else it is `given`, and a hash of that."""

    costs: np.ndarray
    given: Batches
    contexts: np.ndarray

    def take(self, rows: np.ndarray) -> "Problems":
        return Problems(self.costs[rows], take(self.given, rows), self.contexts[rows])

    def at(self, costs: np.ndarray) -> "Problems":
        """The same problems with other costs."""
        return self._replace(costs=costs.astype(self.costs.dtype))


@dataclass(frozen=True, eq=False)
class Oracle:
    function: Callable[..., Any]
    space: Space
    #: 1 for a minimiser, and -1 for a maximiser.
    sign: int
    least: float | None
    batched: bool
    jobs: int
    _known: dict[int, np.ndarray] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def allowed(self, costs: np.ndarray) -> np.ndarray:
        """The costs as the function sees them."""
        return costs if self.least is None else np.maximum(costs, self.least)

    def solve(self, problems: Problems) -> np.ndarray:
        """A flat decision for each problem. Equal problems are solved once."""
        costs = self.allowed(problems.costs)
        if not len(costs):
            return np.zeros(costs.shape)
        keys = digests((costs, problems.contexts), len(costs))
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        rows = np.sort(first)
        inputs = (*cut(costs[rows], self.space.wires), *take(problems.given, rows))
        found = call_on_rows(self._on_rows, inputs, self.space, len(rows), np.float64)
        return side_by_side(found)[np.searchsorted(rows, first)[inverse]]

    def best(self, problems: Problems) -> np.ndarray:
        """`solve`, for problems that come back in every epoch."""
        keys = digests((problems.costs, problems.contexts), len(problems.costs)).tolist()
        found: list[Any] = [self._known.get(key) for key in keys]
        new = np.array([i for i, decision in enumerate(found) if decision is None], int)
        decisions = self.solve(problems.take(new))
        with self._lock:
            for i, decision in zip(new, decisions, strict=True):
                if len(self._known) * (decision.nbytes + 256) > MOST_BYTES:
                    self._known.clear()
                found[i] = self._known[keys[i]] = decision.copy()
        return np.array(found).reshape(problems.costs.shape)

    def _on_rows(self, packed: Any) -> Any:
        batches = packed if isinstance(packed, tuple) else (packed,)
        count, wires = len(batches[0]), len(self.space)
        if self.batched:
            pieces: Any = np.array_split(range(count), self._processes())
            pieces = [rows for rows in pieces if len(rows)]
        else:
            pieces = range(count)

        def arguments(rows: Any) -> list[Any]:
            own = [batch[rows] for batch in batches]
            return [pack(group) for group in (own[:wires], own[wires:]) if group]

        if self.jobs == 1 or len(pieces) == 1:
            found = [self._kept(self.function(*arguments(rows))) for rows in pieces]
        else:
            calls = (_joblib().delayed(self.function)(*arguments(rows)) for rows in pieces)
            found = _joblib().Parallel(self.jobs)(calls)
        if self.batched and len(found) == 1:
            return found[0]
        gather: Any = np.concatenate if self.batched else list
        if wires > 1 and isinstance(found[0], tuple):
            return tuple(map(gather, zip(*found, strict=True)))
        return gather(found)

    def _processes(self) -> int:
        return self.jobs if self.jobs > 0 else _joblib().cpu_count()

    def _kept(self, result: Any) -> Any:
        """A copy, because a function of one problem may reuse the array that it returns."""
        return result if self.batched else copy.deepcopy(result)
