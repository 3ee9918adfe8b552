"""The linear baselines, with scikit-learn's default penalties. `x` may be a sparse matrix.

Importing scikit-learn or SciPy's optimisers would take a quarter of a small table's whole run.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

#: Past this many columns, ridge regression is iterated and not solved.
_MOST_SOLVED = 2000
#: From some numbers, a loss and its slope in each.
Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]


def ridge(x: Any, y: np.ndarray, weights: np.ndarray, x_test: Any) -> np.ndarray:
    """The test rows' predictions."""
    if isinstance(x, np.ndarray) and x.shape[1] <= _MOST_SOLVED:
        centre, level = np.average(x, 0, weights), np.average(y, None, weights)
        roots = np.sqrt(weights)
        scaled = (x - centre) * roots[:, None]
        solution = np.linalg.solve(scaled.T @ scaled + np.eye(x.shape[1]), (roots * y) @ scaled)
        return np.asarray((x_test - centre) @ solution + level)

    def loss(outputs: np.ndarray) -> tuple[float, np.ndarray]:
        gaps = outputs - y[:, None]
        return float(weights @ gaps[:, 0] ** 2) / 2, weights[:, None] * gaps

    return _fitted(x, loss, 1, 1.0, x_test)[:, 0]


def logistic(x: Any, chosen: np.ndarray, weights: np.ndarray, x_test: Any) -> np.ndarray:
    """The test rows' probabilities. `chosen` has a column of booleans for each class."""

    def loss(outputs: np.ndarray) -> tuple[float, np.ndarray]:
        logs = _log_softmax(outputs)
        return -float(weights @ logs[chosen]), weights[:, None] * (np.exp(logs) - chosen)

    # Two classes share the one vector of weights that is usually penalised.
    classes = chosen.shape[1]
    return np.exp(_log_softmax(_fitted(x, loss, classes, 1.0 + (classes == 2), x_test)))


def _log_softmax(outputs: np.ndarray) -> np.ndarray:
    # NumPy sums along short rows slowly, unless they are laid out by columns.
    shifted = np.asfortranarray(outputs)
    shifted = shifted - shifted.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def _fitted(x: Any, loss: Loss, width: int, penalty: float, x_test: Any) -> np.ndarray:
    """The test rows' outputs, under the weights with the least loss plus ½ penalty · |W|²."""
    rows, small = x.shape[0], x.size < 10**6
    x = x.astype(np.float64 if small else np.float32, copy=False)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        bias, matrix = flat[:width], flat[width:].reshape(-1, width)
        value, slopes = loss(x @ matrix.astype(x.dtype) + bias)
        gradient = np.append(slopes.sum(axis=0), x.T @ slopes.astype(x.dtype) + penalty * matrix)
        return (value + penalty * (matrix**2).sum() / 2) / rows, gradient / rows

    flat = _least(objective, np.zeros((x.shape[1] + 1) * width), 500 if small else 100)
    return np.asarray(x_test @ flat[width:].reshape(-1, width) + flat[:width])


def _least(objective: Loss, point: np.ndarray, most: int) -> np.ndarray:
    """L-BFGS with backtracking (Nocedal and Wright, 2006), for a smooth and convex objective."""
    (value, slope), past = objective(point), deque[tuple[np.ndarray, np.ndarray]](maxlen=10)
    for _ in range(most):
        if abs(slope).max() < 1e-4:
            break
        step, shares = -slope, []
        for move, turn in reversed(past):
            shares.append(move @ step / (move @ turn))
            step -= shares[-1] * turn
        if past:
            step *= past[-1][0] @ past[-1][1] / (past[-1][1] @ past[-1][1])
        for move, turn in past:
            step += (shares.pop() - turn @ step / (move @ turn)) * move
        for _ in range(30):
            lower, after = objective(point + step)
            if lower <= value + 1e-4 * slope @ step:
                break
            step /= 2
        if not (lower < value and step @ (after - slope) > 0):  # Only rounding is left.
            break
        past.append((step, after - slope))
        point, value, slope = point + step, lower, after
    return point
