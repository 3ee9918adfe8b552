"""The rows that wait for the next trees. They are part of the state, until those have grown."""

from typing import Any, TypedDict

import numpy as np

from ...protocol import Error, Feedback, Request
from .._support import read_array, read_fields, sealed
from .boosting import QUADRATIC, Targets
from .growing import appended

#: Trees grow at once, whatever the cadence, when this much is waiting.
MOST_BYTES = 2**28


class Waiting(TypedDict):
    #: Each row's inputs, as the bits of float32s: floats here would narrow a model's precision.
    x: np.ndarray
    #: Each row's outputs, its requests, its weight, and its number or else -1.
    asked: np.ndarray
    #: Whether slopes came that the trees' error has no request for, so that they are quadratic's.
    carried: bool


def nothing(n: int, m: int) -> Waiting:
    x, asked = sealed(np.zeros((0, n), np.uint32)), sealed(np.zeros((0, 2 * m + 2)))
    return {"x": x, "asked": asked, "carried": False}


def arriving(x: np.ndarray, outputs: np.ndarray, feedback: Feedback) -> Waiting:
    """One batch. It shares memory with `x`."""
    error, sloped = feedback.errors[0], not isinstance(feedback.messages[0], Request)
    carried = sloped and bool(error.no_inverse)
    m = outputs.shape[1]
    asked = np.empty((len(x), 2 * m + 2))
    asked[:, :m] = outputs
    if carried or (sloped and error == QUADRATIC):
        asked[:, m:-2] = outputs - feedback.slopes[0]  # In float32 a small slope would be lost.
    else:
        asked[:, m:-2] = feedback.requests[0]
    asked[:, -2] = 1 if feedback.weights is None else feedback.weights
    asked[:, -1] = -1 if feedback.numbers is None else feedback.numbers
    if not np.isfinite(asked).all():
        raise FloatingPointError("the request on its output is not finite")
    return {"x": x.view(np.uint32), "asked": asked, "carried": carried}


def joined(old: Waiting, new: Waiting, room: int) -> Waiting:
    return {
        "x": appended(old["x"], new["x"], room),
        "asked": appended(old["asked"], new["asked"], room),
        "carried": old["carried"] or new["carried"],
    }


def lesson(waiting: Waiting, error: Error) -> tuple[np.ndarray, np.ndarray, Targets]:
    """Which rows count, in the data's own order, with their outputs and targets.

    In that order the same rows give the same trees, however they were shuffled and batched.
    """
    asked = waiting["asked"]
    numbers, order = asked[:, -1].astype(np.intp), np.arange(len(asked))
    numbered = numbers.min() >= 0
    if numbered and numbers.max() < 16 * len(asked):
        places = np.full(numbers.max() + 1, -1)
        places[numbers] = order
        if len(places := places[places >= 0]) == len(order):
            order = places
    weights = None
    if (asked[:, -2] != 1).any():
        order = order[asked[order, -2] > 0]
        weights = _as_counts(asked[order, -2]) if numbered else asked[order, -2]
    asked, m = asked.take(order, 0), asked.shape[1] // 2 - 1
    outputs, wanted = asked[:, :m].copy(), asked[:, m:-2].copy()
    error = QUADRATIC if waiting["carried"] else error
    return order, outputs, Targets(error, wanted, weights)


def _as_counts(weights: np.ndarray) -> np.ndarray:
    """Whole weights as they were before `fit` divided them, since the penalty is in rows."""
    for least in (1, 2, 3, 4) if len(weights) else ():
        counts = weights * (least / weights.min())
        if counts.max() < 1e4 and (np.abs(counts - counts.round()) < 1e-6 * counts).all():
            return counts.round()
    return weights


def read_waiting(data: Any, n: int, m: int) -> Waiting:
    x, asked, carried = read_fields(data, "x", "asked", "carried")
    x = read_array(x, "the waiting rows", (None, n), np.uint32)
    read_array(x.view(np.float32), "a waiting row", x.shape, np.float32, missing=True)
    asked = read_array(asked, "the waiting requests", (len(x), 2 * m + 2), np.float64)
    if (asked[:, -2] < 0).any() or (np.abs(asked[:, -1]) >= 2**31).any():
        raise ValueError("a waiting row has a negative weight, or too large a number")
    return {"x": x, "asked": asked, "carried": bool(carried)}
