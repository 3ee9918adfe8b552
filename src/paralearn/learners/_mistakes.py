"""Two mistakes that would let training through a solver run on and learn nothing.

Each is first suspected from answers that are at hand, and only then confirmed with a few more
solves. A solver that is used rightly with whole-number decisions never pays for that.
"""

from collections import Counter

import numpy as np

from ._oracle import Oracle, Problems

# How often a suspicion is followed up before the solver, or its labels, are trusted.
_TRIES = 3


def _dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a * b).sum(axis=-1)


class Watch:
    def __init__(self, oracle: Oracle) -> None:
        self.oracle, self.cleared = oracle, Counter[str]()

    def sense(self, problems: Problems, decisions: np.ndarray, rivals: np.ndarray) -> None:
        """Refuse a maximiser that is taken for a minimiser, or the reverse."""
        oracle = self.oracle
        if self.cleared["sense"] >= _TRIES:
            return
        gaps = self._gaps(problems.costs, decisions, rivals)
        if not (gaps < 0).any():
            return
        probes = problems.take(np.full(16, gaps.argmin()))
        factors = np.random.default_rng(0).lognormal(size=probes.costs.shape)
        probes = probes.at(probes.costs * factors)
        answers = oracle.solve(probes)
        gaps = self._gaps(probes.costs[:, None], answers[:, None], answers[None])
        # Even a poor heuristic beats some other problem's answer now and then.
        if (gaps < 0).sum() >= len(gaps) and not (gaps > 0).any():
            does = "maximises" if oracle.sign > 0 else "minimises"
            raise ValueError(
                f"its function {does} ⟨costs, decision⟩, so nothing can be learned through it; "
                f"pass maximize={oracle.sign > 0}"
            )
        self.cleared["sense"] += _TRIES if (gaps > 0).any() else 1

    def _gaps(self, costs: np.ndarray, decisions: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        """How much worse each rival is than the decision, or 0 if rounding could explain it."""
        terms = self.oracle.sign * self.oracle.allowed(costs) * (rivals - decisions)
        gaps = terms.sum(axis=-1)
        return np.where(np.abs(gaps) > 1e-4 * np.abs(terms).sum(axis=-1) + 1e-12, gaps, 0)

    def labels(
        self, problems: Problems, decisions: np.ndarray, labels: np.ndarray, slack: float
    ) -> None:
        """Refuse labels further from every mixture of decisions than `slack` times one's length."""
        if self.cleared["labels"] >= _TRIES:
            return
        like = (labels >= min(0, decisions.min())) & (labels <= max(1, decisions.max()))
        rows = np.flatnonzero(~(like & (labels == np.round(labels))).all(axis=1))[:8]
        if not len(rows):
            return
        problems, decisions, labels = problems.take(rows), decisions[rows], labels[rows]
        far = self._far(problems, decisions, labels, slack)
        if far is None:  # Without negative costs there is no proof, so go by appearances.
            binary = np.isin(decisions, (0, 1)).all() and decisions.any()
            odd = np.isin(labels, (0, 1)).mean(axis=1) < 0.5
            far = binary & odd & (labels.mean(axis=1) > 2 * decisions.mean())
        if far.mean() >= 0.5:
            shown = np.array2string(labels[far.argmax()], precision=3, threshold=6)
            raise ValueError(
                f"its labels, such as {shown}, are not decisions that its function could make. If "
                'they are true costs, pass labels="costs" or method="spo+"'
            )
        self.cleared["labels"] += 1

    def _far(
        self, problems: Problems, nearest: np.ndarray, labels: np.ndarray, slack: float
    ) -> np.ndarray | None:
        """Gilbert's algorithm: seek a plane that parts each label from all decisions."""
        if self.oracle.least is not None:
            return None
        distance, length = np.zeros(len(labels)), np.linalg.norm(nearest, axis=1)
        for _ in range(5):
            away = labels - nearest
            try:
                furthest = self.oracle.solve(problems.at(-self.oracle.sign * away))
            except Exception:
                return None
            gap = _dots(away, labels - furthest) / (np.linalg.norm(away, axis=1) + 1e-30)
            distance = np.maximum(distance, gap)
            length = np.maximum(length, np.linalg.norm(furthest, axis=1))
            edge = furthest - nearest
            share = np.clip(_dots(away, edge) / (_dots(edge, edge) + 1e-30), 0, 1)
            nearest = nearest + share[:, None] * edge
        return distance > slack * length
