"""Test scores, for the model and for two baselines fitted to the same training rows."""

import warnings
from typing import Any

import numpy as np

from .card import Card, Classes, Scores

_METRICS = {
    "accuracy": ("accuracy", "{:.1%}"),
    "balanced_accuracy": ("balanced accuracy", "{:.1%}"),
    "log_loss": ("log loss", "{:.3f}"),
    "auc": ("AUC", "{:.3f}"),
    "rmse": ("RMSE", "{:,.4g}"),
    "mae": ("mean error", "{:,.4g}"),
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
    from sklearn import metrics

    if weights is not None:
        truth, answers, weights = (array[weights > 0] for array in (truth, answers, weights))
    loss, options = (
        float(np.average(row_losses(truth, answers), None, weights)),
        {"sample_weight": weights},
    )
    if answers.ndim == 1:
        r2 = float(metrics.r2_score(truth, answers, **options)) if np.ptp(truth) else None
        mae = float(metrics.mean_absolute_error(truth, answers, **options))
        return {"rmse": loss**0.5, "mae": mae, "r2": r2}
    chosen, present = answers.argmax(axis=1), np.unique(truth)
    recall = metrics.recall_score(truth, chosen, labels=present, average="macro", **options)
    # Each class against the rest, among those that the test rows have.
    areas = [
        metrics.roc_auc_score(truth == k, answers[:, k], **options)
        for k in present
        if present[1:].size
    ]
    return {
        "accuracy": float(metrics.accuracy_score(truth, chosen, **options)),
        "balanced_accuracy": float(recall),
        "log_loss": loss,
        "auc": float(np.mean(areas)) if areas else None,
    }


def baselines(
    card: Card, x: Any, y: np.ndarray, weights: np.ndarray | None, x_test: Any
) -> dict[str, np.ndarray]:
    """Their answers for the test rows, from matrices of encoded rows."""
    from sklearn.linear_model import LogisticRegression, Ridge

    target, rows = card.target, x_test.shape[0]
    weights = None if weights is None else weights / weights.mean()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of stopping at the last iteration, and the like.
        if isinstance(target, Classes):
            fitted = LogisticRegression(max_iter=500 if x.size < 10**6 else 100).fit(x, y, weights)
            linear = np.zeros((rows, target.width))
            linear[:, fitted.classes_] = fitted.predict_proba(x_test)
            shares = np.bincount(y, weights, target.width)
            return {
                "linear": card.balanced(linear),
                "constant": np.tile(shares / shares.sum(), (rows, 1)),
            }
        fitted = Ridge().fit(x, (y - target.mean) / target.scale, weights)
    linear = fitted.predict(x_test).astype(np.float64) * target.scale + target.mean
    return {"linear": linear, "constant": np.full(rows, np.average(y, None, weights))}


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
