"""Reading and checking a user's rows, before anything changes."""

import zlib
from typing import Any

import jax
import numpy as np

from .._base.reading import real_array
from .._diagram import values
from .._diagram.boxes import Batch
from .._diagram.error import Error
from .._diagram.graph import Graph
from .._diagram.messages import Request
from .._diagram.spaces import Space
from .._diagram.sweep import Sweep
from .._diagram.values import Batches
from .._engine.runner import Examples


def _rows(space: Space, batches: Batches, data: Any) -> int | None:
    if len(space):
        return values.row_count(batches[0])
    return None if data is None or isinstance(data, tuple) else len(data)


def _refuse_flawed_inputs(graph: Graph, inputs: Batches, what: str) -> None:
    values.refuse_flaws(graph.dom, inputs, what, [w in graph.missing for w in graph.inputs])


def read_inputs(graph: Graph, x: Any, dtype: Any, what: str = "X") -> tuple[Batches, int]:
    inputs = values.read_rows(graph.dom, x, dtype, what, exact=graph.exact_inputs)
    rows = _rows(graph.dom, inputs, x)
    if rows is None:
        raise ValueError(f"with no input wires, {what} must have shape (rows, 0)")
    if not rows:
        raise ValueError(f"{what} has no rows")
    _refuse_flawed_inputs(graph, inputs, what)
    return inputs, rows


def read_weights(weights: Any, rows: int, whose: str = "") -> np.ndarray:
    """One weight for each row, in float64."""
    what = f"the {whose}weights"
    try:
        array = np.asarray(real_array(weights, np.float64))
    except ValueError as error:
        raise ValueError(f"{what}: the array {error}") from None
    if array.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"{what} have shape {array.shape}, but there are {rows} rows")
    array = array.reshape(rows)
    if (bad := ~np.isfinite(array) | (array < 0)).any():
        row = int(np.argmax(bad))
        raise ValueError(f"{what} must be finite and not negative; row {row} has {array[row]}")
    if not array.any():
        raise ValueError(f"{what} are all zero, so there is nothing to learn or to measure")
    return array


def relative(weights: np.ndarray, dtype: Any) -> np.ndarray | None:
    """Weights divided by their mean, or None if they are all the same."""
    if weights.min() == weights.max():
        return None
    scaled = weights / weights.max()  # Their sum might overflow.
    return (scaled / scaled.mean()).astype(dtype)


def absolute(weights: np.ndarray, dtype: Any) -> np.ndarray | None:
    """Weights as they are, as in a stream, or None if they are all 1."""
    if weights.max() > np.finfo(dtype).max:
        raise ValueError(f"the weight {weights.max():g} is too large for {np.dtype(dtype)}")
    return None if (weights == 1).all() else weights.astype(dtype)


def read_examples(graph: Graph, x: Any, y: Any, dtype: Any, whose: str = "") -> Examples:
    """Check paired rows. `whose`, such as "validation ", goes before X and Y in messages."""
    for name, data, space in (("X", x, graph.dom), ("Y", y, graph.cod)):
        if data is None and len(space):
            raise ValueError(f"{whose}{name} is missing")
        if isinstance(data, list) and not data and len(space):
            raise ValueError(f"{whose}{name} has no rows")
    errors = [graph.error_on(w) for w in graph.outputs]
    inputs = values.read_rows(graph.dom, x, dtype, f"{whose}X", exact=graph.exact_inputs)
    targets = values.read_rows(graph.cod, y, dtype, f"{whose}Y", errors, exact=graph.exact_labels)
    have = _rows(graph.dom, inputs, x), _rows(graph.cod, targets, y)
    counts = {count for count in have if count is not None}
    if len(counts) > 1:
        raise ValueError(f"{whose}X has {have[0]} rows, but {whose}Y has {have[1]}")
    if not any(counts):
        raise ValueError(f"{whose}X and Y have no rows")
    _refuse_flawed_inputs(graph, inputs, f"{whose}X")
    values.refuse_flaws(graph.cod, targets, f"{whose}Y")
    _refuse_labels(graph, targets, f"{whose}Y")
    return Examples(inputs, targets, counts.pop())


def _refuse_labels(graph: Graph, targets: Batches, what: str) -> None:
    if "label reader" not in graph.cache:
        sweep = Sweep(graph)
        kinds = {type(graph.error_on(w)) for w in sweep.loss_wires()}
        fussy = any(kind.label_flaw is not Error.label_flaw for kind in kinds)
        graph.cache["label reader"] = sweep if fussy else None
    if not targets or (sweep := graph.cache["label reader"]) is None:
        return
    for w, message in sweep.labels(targets, Batch(values.row_count(targets), np.float32)).items():
        if isinstance(message, Request) and (flaw := graph.error_on(w).label_flaw(message.value)):
            if w not in graph.outputs:
                what += f" (for {graph.names[graph.producers[w]]!r})"
            elif len(targets) > 1:
                what += f" (wire {graph.outputs.index(w)})"
            raise ValueError(f"{what} {flaw}")


def read_input(graph: Graph, a: Any, dtype: Any) -> Batches:
    inputs = values.read_one(graph.dom, a, dtype, "the input", exact=graph.exact_inputs)
    _refuse_flawed_inputs(graph, inputs, "the input")
    return inputs


def read_example(graph: Graph, a: Any, b: Any, dtype: Any) -> Examples:
    errors = [graph.error_on(w) for w in graph.outputs]
    inputs = read_input(graph, a, dtype)
    targets = values.read_one(
        graph.cod, b, dtype, "the target", errors, scalars=True, exact=graph.exact_labels
    )
    values.refuse_flaws(graph.cod, targets, "the target")
    _refuse_labels(graph, targets, "the target")
    return Examples(inputs, targets, 1)


def sampled_rows(rows: int) -> np.ndarray:
    return np.linspace(0, rows - 1, min(rows, 64)).astype(np.intp)


def fingerprint(data: Examples, rows: int | None = None) -> int:
    """Tells data sets apart by their size, or `rows`, and a sample of their rows."""
    sample = data.take(sampled_rows(data.rows))
    code = (rows or data.rows) % 2**32
    for array in jax.tree.leaves((sample.inputs, sample.targets, sample.weights)):
        if array.dtype == object:  # Other objects may print their address, which does not last.
            array = np.array([str(v) for v in array if isinstance(v, str | int | float)])
        code = zlib.crc32(array.tobytes(), code)
    return code
