"""One tree's splits, chosen by XGBoost on every core. It never reads anything from a model file."""

import contextlib
import json
import signal
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import xgboost

from .splits import MISSING

_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGALRM")]


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    """Run signal handlers only at the end: XGBoost's callbacks would lose what they raise."""
    main = threading.current_thread() is threading.main_thread()
    handlers = {s: handler for s in _SIGNALS if main and callable(handler := signal.getsignal(s))}
    caught: list[Any] = []
    try:
        for number in handlers:
            signal.signal(number, lambda *arguments: caught.append(arguments))
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number, frame in caught:
            handlers[number](number, frame)


def matrix(codes: np.ndarray) -> Any:
    """XGBoost's own form of binned rows. With so few values, each has a bin of its own."""
    with _signals_held():
        return xgboost.QuantileDMatrix(codes, missing=MISSING, max_bin=MISSING + 1)


def grow(
    data: Any, stats: np.ndarray, depth: int, columns: float, penalty: float, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `splits.grow`, for one output. A row that is left out has `stats` of 0."""
    settings = {
        "max_bin": MISSING + 1,
        "max_depth": depth,
        "colsample_bynode": columns,
        "lambda": penalty,
        "min_child_weight": 0,
        "base_score": 0.0,
        "seed": seed,
    }
    # XGBoost ignores gains under a fixed size, so give it slopes of unit size.
    slopes = stats[:, 0] / (np.abs(stats[:, 0]).mean() or 1)
    with _signals_held():
        booster = xgboost.Booster(settings, [data])
        booster.boost(data, 0, grad=slopes.astype(np.float32), hess=stats[:, 1].astype(np.float32))
        model = booster.save_raw("json")
        del booster  # Python ignores what a destructor raises, too.
    (grown,) = json.loads(model)["learner"]["gradient_booster"]["model"]["trees"]
    column, cut = np.zeros(2**depth, np.int32), np.full(2**depth, float(MISSING))
    missing_right = np.zeros(2**depth, bool)
    pending = [(0, 1)]
    while pending:
        theirs, ours = pending.pop()
        if (left := grown["left_children"][theirs]) >= 0:
            column[ours] = grown["split_indices"][theirs]
            cut[ours] = grown["split_conditions"][theirs]
            missing_right[ours] = not grown["default_left"][theirs]
            pending += [(left, 2 * ours), (grown["right_children"][theirs], 2 * ours + 1)]
    return column, np.ceil(cut).clip(0, MISSING).astype(np.int32), missing_right
