"""Test scores, for the model and for two baselines fitted to the same training rows."""

from typing import Any

import numpy as np

from .card import Card, Classes, Scores
from .linear import logistic, ridge

_METRICS = {
    "accuracy": ("accuracy", "{:.1%}"),
    "balanced_accuracy": ("balanced accuracy", "{:.1%}"),
    "log_loss": ("log loss", "{:.3f}"),
    "auc": ("AUC", "{:.3f}"),
    "rmse": ("RMSE", "{:,.4g}"),
    "mae": ("mean absolute error", "{:,.4g}"),
    "r2": ("R²", "{:.3f}"),
}
_TITLES = {
    "classification": {"linear": "linear baseline", "constant": "most common class"},
    "regression": {"linear": "linear baseline", "constant": "training mean"},
}


def row_losses(truth: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """The log loss of probabilities, or the squared error of numbers."""
    if answers.ndim == 1:
        return (answers - truth) ** 2
    return -np.log(answers[np.arange(len(truth)), truth].clip(1e-15))


def score(truth: np.ndarray, answers: np.ndarray, weights: np.ndarray | None) -> Scores:
    """`answers` are numbers, or each class's probability."""
    weights = np.ones(len(truth)) if weights is None else weights
    truth, answers, weights = (array[weights > 0] for array in (truth, answers, weights))

    def mean(values: np.ndarray) -> float:
        return float(np.average(values, None, weights))

    loss = mean(row_losses(truth, answers))
    if answers.ndim == 1:
        r2 = 1 - loss / mean((truth - mean(truth)) ** 2) if np.ptp(truth) else None
        return {"rmse": loss**0.5, "mae": mean(abs(answers - truth)), "r2": r2}
    right, present = answers.argmax(axis=1) == truth, np.unique(truth).astype(int)
    recalls = np.bincount(truth, weights * right)[present] / np.bincount(truth, weights)[present]
    # Each class against the rest, among those that the test rows have.
    areas = [_area(truth == k, answers[:, k], weights) for k in present if len(present) > 1]
    return {
        "accuracy": mean(right),
        "balanced_accuracy": float(recalls.mean()),
        "log_loss": loss,
        "auc": float(np.mean(areas)) if areas else None,
    }


def _area(inside: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> float:
    """How often a row in the class has a higher chance than one outside. A tie counts half."""
    ranks = np.unique(chances, return_inverse=True)[1]
    own, others = np.bincount(ranks, weights * inside), np.bincount(ranks, weights * ~inside)
    return float(own @ (others.cumsum() - others / 2) / own.sum() / others.sum())


def baselines(
    card: Card, x: Any, y: np.ndarray, weights: np.ndarray | None, x_test: Any
) -> dict[str, np.ndarray]:
    """Their answers for the test rows, from matrices of encoded rows."""
    target, rows = card.target, x_test.shape[0]
    weights = np.ones(len(y)) if weights is None else weights / weights.mean()
    if isinstance(target, Classes):
        present, linear = np.unique(y), np.zeros((rows, target.width))
        linear[:, present] = logistic(x, y[:, None] == present, weights, x_test)
        shares = np.bincount(y, weights, target.width)
        constant = np.tile(shares / shares.sum(), (rows, 1))
        return {"linear": card.balanced(linear), "constant": constant}
    linear = ridge(x, (y - target.mean) / target.scale, weights, x_test)
    constant = np.full(rows, np.average(y, None, weights))
    return {"linear": linear * target.scale + target.mean, "constant": constant}


def linear_is_better(card: Card) -> bool:
    metric, sign = ("accuracy", 1) if isinstance(card.target, Classes) else ("rmse", -1)
    own, linear = (sign * (card.scores[who][metric] or 0) for who in ("model", "linear"))
    return linear > own


def score_table(card: Card) -> list[list[str]]:
    """A row of headings, and then one for the model and each baseline."""
    metrics = [name for name in _METRICS if name in card.scores.get("model", {})]
    rows = [["", *(_METRICS[name][0] for name in metrics)]]
    for who, title in {"model": "model", **_TITLES[card.target.task]}.items():
        found = card.scores.get(who, {})
        rows.append([title, *(written(name, found.get(name)) for name in metrics)])
    return rows


def loss_name(card: Card) -> tuple[str, str]:
    """The key and the title of the score that training lowers."""
    key = "log_loss" if isinstance(card.target, Classes) else "rmse"
    return key, _METRICS[key][0]


def member_table(card: Card) -> list[list[str]]:
    key, title = loss_name(card)
    rows = [[own.name, written(key, own.loss), f"{own.weight:.0%}"] for own in card.members]
    return [["", title, "weight"], *rows]


def written(metric: str, value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1000 <= value < 1e15 else _METRICS[metric][1].format(value)
