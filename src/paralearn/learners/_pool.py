"""Past decisions, whose best stands in for most solves in training (Mulamba et al., 2021)."""

from typing import Any, NamedTuple

import numpy as np

from ._oracle import Problems, digests
from ._support import read_array, read_fields, sealed

#: Beyond this many, the oldest are dropped.
MOST_DECISIONS = 8192


class Pool(NamedTuple):
    """Flat `decisions`, each feasible in one of the `contexts`, and a hash of each pair."""

    decisions: np.ndarray
    contexts: np.ndarray
    marks: np.ndarray

    @staticmethod
    def empty(size: int) -> "Pool":
        return Pool(*map(sealed, (np.zeros((0, size), np.float32), *np.zeros((2, 0), np.uint64))))

    @staticmethod
    def read(data: Any, size: int) -> "Pool":
        decisions, contexts, _ = read_fields(data, *Pool._fields)
        decisions = read_array(decisions, "the pool", (None, size), np.float32)
        contexts = read_array(contexts, "the pool's contexts", (len(decisions),), np.uint64)
        return Pool.empty(size).plus(decisions, contexts)

    def plus(self, decisions: np.ndarray, contexts: np.ndarray) -> "Pool":
        decisions = decisions.astype(np.float32) + 0  # Adding 0 turns -0 into 0.
        marks, rows = np.unique(digests((decisions, contexts), len(contexts)), return_index=True)
        order = np.argsort(rows)
        order = order[~np.isin(marks[order], self.marks)]
        if not len(order):
            return self
        new = decisions[rows[order]], contexts[rows[order]], marks[order]
        joined = (np.concatenate(pair)[-MOST_DECISIONS:] for pair in zip(self, new, strict=True))
        return Pool(*map(sealed, joined))

    def best(self, problems: Problems, sign: int) -> tuple[np.ndarray, np.ndarray]:
        """The best past decision for each problem, and which problems have any."""
        found, known = np.zeros(problems.costs.shape), np.isin(problems.contexts, self.contexts)
        for context in np.unique(problems.contexts[known]):
            feasible = self.decisions[self.contexts == context]
            rows = np.flatnonzero(problems.contexts == context)
            for block in np.split(rows, range(1024, len(rows), 1024)):
                found[block] = feasible[(sign * problems.costs[block] @ feasible.T).argmin(axis=1)]
        return found, known
