"""A black box's batch of labelled rows as a problem for the Gauss-Newton search."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from ..protocol import Batch, Batches, Error, Feedback, R, Request, real_number, whole_number
from ._gauss_newton import TRIES, Memory, Point, Problem, Search
from ._parameters import Layout
from ._sampling import Trials
from ._support import cut, read_array, read_fields, sealed, side_by_side

# In a stream, the most batches whose curvature is remembered.
_MOST_BATCHES = 256


def calls_needed(parameters: int) -> int:
    return parameters + TRIES + 1


def has_labels(feedback: Feedback) -> bool:
    """Whether the error of any output is known. A slope tells it only near the present one."""
    pairs = zip(feedback.wires, feedback.messages, strict=True)
    return bool(feedback.wires) and all(type(w) is R and type(m) is Request for w, m in pairs)


def _curvature(error: Error, x: np.ndarray, y: np.ndarray, slope: np.ndarray) -> np.ndarray:
    if not error.no_inverse or x.shape != y.shape:
        return np.abs(error.curvature(x, y))
    # Such an error may be straight, so take the parabola that touches it and is least at the label.
    misses = np.abs(x - y)
    return np.abs(slope) / np.maximum(misses, 0.01 * misses.mean() + 1e-300)


def calibrate(
    state: dict[str, Any],
    outputs: Batches,
    feedback: Feedback,
    batch: Batch,
    layout: Layout,
    sigma: float,
    calls: int,
    run: Callable[[np.ndarray], Batches],
    trials: Trials,
    rng: np.random.Generator,
) -> tuple[np.ndarray, dict[str, Any]]:
    """The parameters and the search after one step. `run` gives the outputs at other parameters."""
    vector, free = layout.flat(state["weights"]).astype(np.float64), layout.free
    scales, ends = layout.scales[free], list(zip(feedback.errors, feedback.requests, strict=True))
    weights = np.ones(batch.rows) if feedback.weights is None else np.asarray(feedback.weights)
    shares = weights / batch.rows

    def parameters(position: np.ndarray) -> np.ndarray:
        trial = vector.copy()
        trial[free] = position * scales
        return trial

    def point(position: np.ndarray, outputs: Batches) -> Point:
        table = side_by_side(outputs).astype(np.float64)
        pairs = zip(cut(table, feedback.wires), ends, strict=True)
        losses = sum(np.asarray(error.value(x, y), np.float64) for x, (error, y) in pairs)
        return Point(position, table.ravel(), float(shares @ losses))

    def evaluate(position: np.ndarray) -> Point | None:
        found = trials.attempt(lambda: point(position, run(parameters(position))))
        trials.count(good := found is not None and bool(np.isfinite(found.loss)))
        return found if good else None

    def derivatives(flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slopes, bends = [], []
        for x, (error, y) in zip(
            cut(flat.reshape(batch.rows, -1), feedback.wires), ends, strict=True
        ):
            slopes.append(np.asarray(error.slope(x, y)))
            bends.append(_curvature(error, x, y, slopes[-1]))
        slope, bend = (
            (shares[:, None] * side_by_side(tuple(each))).ravel() for each in (slopes, bends)
        )
        return np.asarray(slope), np.asarray(bend)

    bounds = layout.low[free] / scales, layout.high[free] / scales
    memory = Memory(**state["search"]) if state.get("search") else Memory.blank(len(scales))
    here = point(vector[free] / scales, outputs)
    search = Search(Problem(evaluate, derivatives, *bounds, sigma), here, memory, calls, rng)
    # It remembers the latest of the rows so far, and never more than the rest of the data.
    most = batch.data_rows - batch.rows if batch.data_rows else _MOST_BATCHES * batch.rows
    search.run(batch.rows, min(most, max(0.0, memory.rows - 0.85 * batch.rows)))
    kept = {key: sealed(v) if np.ndim(v) else v for key, v in vars(search.memory).items()}
    return vector if search.best is here else parameters(search.best.position), kept


def read_memory(data: Any, size: int) -> dict[str, Any] | None:
    """A search from a file. One that has another number of free parameters is forgotten."""
    if data is None:
        return None
    kinds = {field.name: field.type for field in dataclasses.fields(Memory)}
    read_fields(data, *kinds)
    curvature = read_array(data["curvature"], "the curvature", (None, None), np.float64)
    scout = read_array(data["scout"], "the scout", (None,), np.float64)
    if curvature.shape != (size, size) or len(scout) not in (0, size):
        return None
    counts = {key: whole_number(data[key], key) for key in kinds if kinds[key] is int}
    sizes = {key: real_number(data[key], key, -np.inf) for key in kinds if kinds[key] is float}
    return {"curvature": curvature, "scout": scout, **counts, **sizes}
