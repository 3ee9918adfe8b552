"""Steps for trees in front of a classifier that has come to fit most of its rows.

Such a part's slopes vanish long before the trees have learned what holds on new rows. Trees at a
softmax carry on, because the curvature vanishes too, but a request does not carry the curvature of
the parts behind. So it is estimated from the slopes: for cross entropy, a row's curvature lies
along its slope g, and is about g gᵀ / |g|.
"""

import numpy as np

from .boosting import Targets
from .forest import kernels

# The rows are mostly fitted when their slopes' geometric mean is this far under the quadratic mean.
_FITTED = 0.1
# Slopes are raised to this power, so that the few rows nearest a boundary do not decide everything.
_POWER = 0.4
# A row's curvature lies along one direction, so each direction gets just a share of the penalty.
_SHARE = 0.1
# Each leaf solves a system with a row for each output.
_MOST_OUTPUTS = 64


class Margins(Targets):
    """A quadratic model of the error behind, around the outputs at which it gave these slopes."""

    def __init__(self, plain: Targets, outputs: np.ndarray, reach: float) -> None:
        super().__init__(plain.error, plain.wanted, plain.weights)
        slopes = outputs - plain.wanted
        sizes = np.linalg.norm(slopes, axis=1, keepdims=True)
        self._start, self._along = outputs, slopes / np.where(sizes > 0, sizes, 1)
        sizes **= _POWER
        self._sizes = self.weigh(sizes) * (self.mean(sizes) / self.mean(sizes**2))
        spread = float(np.sqrt(self.mean((outputs - self.mean(outputs)) ** 2).mean()))
        #: How far each row asks to move. It is set once: steps that grew with the outputs would
        #: make those grow exponentially.
        self.reach = reach or spread

    def stats(self, outputs: np.ndarray) -> np.ndarray:
        left = self.reach + np.einsum("ij,ij->i", self._along, outputs - self._start)[:, None]
        curves = np.broadcast_to(np.maximum(self._sizes, 1e-12), outputs.shape)
        return np.hstack([self._along * (self._sizes * left), curves])

    def newton(
        self, stats: np.ndarray, found: np.ndarray, rows: np.ndarray, width: int, penalty: float
    ) -> np.ndarray:
        walks, m = kernels(), self._along.shape[1]
        slopes = walks.leaf_sums(found, stats, rows, width)[:, :m, None]
        curves = walks.leaf_products(found, self._along, self._sizes[:, 0], rows, width)
        return -np.linalg.solve(curves + _SHARE * penalty * np.eye(m), slopes)[..., 0]


def mostly_fitted(targets: Targets, outputs: np.ndarray) -> bool:
    """Whether the slopes differ by orders of magnitude, as a confident classifier's do."""
    squares = ((outputs - targets.wanted) ** 2).sum(axis=1)
    if outputs.shape[1] > _MOST_OUTPUTS or not squares.any():
        return False
    # A row that asks for nothing at all, as a solver's often does, says nothing either way.
    asking = targets.weigh(squares > 0)
    typical = np.exp(np.average(np.log(np.where(asking, squares, 1)), weights=asking))
    return bool(typical < _FITTED**2 * np.average(squares, weights=asking))
