"""How the default network is drawn toward a constant, unless unseen rows favour it."""

from collections.abc import Callable, Sequence

import numpy as np

from .._diagram.error import Error
from .estimator_rows import Rows
from .model import Model

#: Shares of the way from the constant to the network's output.
_TRUSTS = np.linspace(0, 1, 21)
#: How many lengths of training are compared, each twice the one before.
_STAGES = 6


def output_error(model: Model) -> Error:
    graph = model.learner.graph
    return graph.error_on(graph.outputs[0])


def best_constant(model: Model, rows: Rows) -> np.ndarray:
    """The best output that ignores X."""
    error, mean = output_error(model), np.average(rows.y, 0, rows.weights)
    if error.probabilities(rows.y[:1]) is None:
        return mean
    shares = mean.clip(1e-4, 1 - 1e-4)
    return np.log(shares / (1 - shares) if error.separable else shares)


def gains(model: Model, constant: np.ndarray, check: Rows, rows: int) -> np.ndarray:
    """For each of `_TRUSTS` and each row to `check`, by how much the model beats the constant.

    `rows` are held out in all. They cannot show that a class is surer than `rows` to 1, so their
    labels are softened by that much (Platt, 1999).
    """
    error, gaps = output_error(model), model.predict(check.x).astype(np.float64) - constant
    y, shares = check.y, error.probabilities(constant[None])
    y = y if shares is None else (rows * y + 2 * np.asarray(shares)) / (rows + 2)
    losses = np.array([error.value(constant + trust * gaps, y) for trust in _TRUSTS])
    return (losses[0] - losses) * (1 if check.weights is None else check.weights)


def cross_validated(
    folds: Sequence[tuple[Model, Rows, Rows]],
    train: Callable[[Model, Rows, int], Model],
    constant: np.ndarray,
    most: int,
) -> tuple[int, np.ndarray]:
    """How many epochs suit best, and then each row's gains. A fold has rows to train and check."""
    rows, done = sum(len(check.y) for *_, check in folds), 0
    found: dict[int, np.ndarray] = {}
    for stage, epochs in enumerate(sorted({max(most >> i, 1) for i in range(_STAGES)})):
        trained = ((train(model, own, epochs - done), check) for model, own, check in folds)
        found[epochs] = np.hstack([gains(model, constant, check, rows) for model, check in trained])
        done, best = epochs, max(found, key=lambda count: found[count].sum(axis=1).max())
        if epochs >= 4 * best and stage > 2:
            break
    return best, found[best]


def shrink(model: Model, constant: np.ndarray, gains: np.ndarray) -> None:
    """Move the model's outputs toward the constant, as far as held-out rows' `gains` favour."""
    own = gains[best := gains.sum(axis=1).argmax()]
    # These rows also chose how far to go, so a gain within their noise is no gain.
    score = own.sum() / (np.linalg.norm(own) or 1)
    luck = 1 + 5 / len(own)
    # A trace is left, so that the rows keep their order.
    trust = max(float(_TRUSTS[best] * np.clip((score - luck) / 1.5, 0, 1)), 0.001)
    key = list(model.learner.graph.owners)[-1]
    weights = model.params[key]["weights"]
    moved = {"W": trust * weights["W"], "b": trust * weights["b"] + (1 - trust) * constant}
    model.set_states({key: {"weights": moved}})
