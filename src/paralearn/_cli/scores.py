"""Test scores, for the model and for two baselines fitted to the same training rows."""

import warnings

import numpy as np

from .card import Card, Scores
from .encoders import Classes
from .split import Dataset

_METRICS = {
    "accuracy": ("accuracy", "{:.1%}"),
    "balanced_accuracy": ("balanced accuracy", "{:.1%}"),
    "rmse": ("RMSE", "{:,.4g}"),
    "mae": ("mean error", "{:,.4g}"),
    "r2": ("R²", "{:.3f}"),
}
_TITLES = {
    "classification": {"linear": "linear baseline", "constant": "most common class"},
    "regression": {"linear": "linear baseline", "constant": "training mean"},
}


def score(truth: np.ndarray, predicted: np.ndarray, task: str) -> Scores:
    if task == "classification":
        right, counts = predicted == truth, np.bincount(truth)
        recalls = np.bincount(truth, right)[counts > 0] / counts[counts > 0]
        return {"accuracy": float(right.mean()), "balanced_accuracy": float(recalls.mean())}
    misses = predicted - truth
    square = float(np.mean(misses**2))
    r2 = 1 - square / float(truth.var()) if np.ptp(truth) else None
    return {"rmse": square**0.5, "mae": float(np.abs(misses).mean()), "r2": r2}


def baselines(data: Dataset, card: Card) -> dict[str, np.ndarray]:
    """Their predictions for the test rows."""
    from sklearn.linear_model import LogisticRegression, Ridge

    x, x_test = (part.reshape(len(part), -1) for part in (data.x.train, data.x.test))
    y, target = data.y.train, data.target
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of stopping at the last iteration, and the like.
        if isinstance(target, Classes):
            fitted = LogisticRegression(max_iter=500 if x.size < 10**7 else 100).fit(x, y)
            linear = card.probabilities(fitted.predict_proba(x_test), "").argmax(axis=1)
            constant = np.argmax(target.counts)
        else:
            fitted = Ridge().fit(x, target.encode(y)[:, 0])
            linear, constant = target.decode(fitted.predict(x_test)), y.mean()
    return {"linear": linear, "constant": np.full(len(x_test), constant)}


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
        rows.append([title, *(_written(name, found.get(name)) for name in metrics)])
    return rows


def _written(metric: str, value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1000 <= value < 1e15 else _METRICS[metric][1].format(value)
