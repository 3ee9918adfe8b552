"""Dreaming: iterating the request at a fixed parameter (Remark 2.2)."""

import time
from typing import Any

import jax
import numpy as np

from .._base import arrays
from .._base.arrays import Array
from .._base.reading import place, real_array
from .._base.settings import real_number, whole_number
from .._diagram import values
from .._diagram.boxes import Batch
from .._diagram.graph import Graph
from .._diagram.spaces import R, Wire
from .._diagram.values import Batches
from .._engine.choice import shared
from .._engine.runner import Runner
from .._training import data as reading
from .._training.model import Model
from ._iteration import Goal, Iteration, Limits
from ._reading import graph_of

# Ctrl-C and the check for NaN get their turn about this often. The result does not depend on it.
_CHUNK_SECONDS = 0.2


def dream(
    model: Model,
    X: Any,
    Y: Any,
    iterations: int = 100,
    step: float = 1.0,
    bounds: Any = None,
) -> Any:
    """The inputs that `model` would prefer, for the outputs Y: a ← a + step · (r(p, a, b) - a).

    The request is read as a better input, whatever the model's error, so through gradient
    learners this is gradient descent on each row. The model does not change.

    Dropout is off. Only `R` wires take bounds. A `Set`, `Index` or `Bits` wire takes each request
    whole. A black box nudges only `R` wires, so on a manifold put `embed` in front of it.

    Args:
        model: Any model: only its requests are used.
        X, Y: The rows to start from and the outputs wanted, as for `fit`.
        iterations: How many steps to take.
        step: 1 is the paper's a ← r(p, a, b). Behind a `Set`, it applies to the first
            numbers that are read from it.
        bounds: `(low, high)` to clip to after each step, where each is None, a number, or an
            array in the shape of one row or of all. For several wires, a list of such pairs.

    Returns:
        The new rows, laid out as `predict` lays out its own.

    Raises:
        ValueError: If a row of X lies outside its bounds.
        NonFiniteError: If the rows overflow. Use a smaller step, or bounds.

    Examples:
        >>> import paralearn as plr
        >>> f = plr.Backprop()(plr.para.dense(1, 1))
        >>> model = plr.Model(f, params=f.from_vector([2.0, 0.0]))  # a -> 2a
        >>> plr.theory.dream(model, [0.0], [6.0], step=0.25)
        array([[3.]], dtype=float32)
    """
    graph, dtype = graph_of(model, "dream"), model.dtype
    iterations, step = whole_number(iterations, "iterations"), real_number(step, "step")
    data = reading.read_examples(graph, X, Y, dtype)
    limits = _read_bounds(graph, bounds, data.inputs)
    iterate = Iteration(graph, model.params, plain=model.explain().backend == "sweep")
    size, pieces = shared(Runner, graph, dtype).most_rows(data.inputs), []
    for start in range(0, data.rows, size):
        rows = slice(start, start + size)
        inputs, targets, ends = arrays.take((data.inputs, data.targets, limits), rows)
        batch = Batch(min(size, data.rows - start), dtype)
        done, count = 0, 16
        while done < iterations:
            turns, began = range(done, min(done + count, iterations)), time.perf_counter()
            inputs = iterate(inputs, Goal(targets, ends, step), turns, batch)
            done = turns.stop
            count *= 4 if time.perf_counter() - began < _CHUNK_SECONDS / 4 else 1
        pieces.append(inputs)
    result = jax.tree.map(lambda *chunks: np.concatenate(chunks), *pieces)
    return values.join(result) if result and graph.dom.is_vector else values.pack(result)


def _read_bounds(graph: Graph, bounds: Any, inputs: Batches) -> Limits:
    if bounds is None:
        return (None,) * len(inputs)
    items = isinstance(bounds, list) and len(inputs) > 1
    if items and len(bounds) != len(inputs):
        raise ValueError(f"bounds has {len(bounds)} items, but there are {len(inputs)} input wires")
    pairs = bounds if items else [bounds] * len(inputs)
    return tuple(map(_read_pair, graph.dom, pairs, inputs))


def _read_pair(wire: Wire, pair: Any, x: Array) -> tuple[Array, Array] | None:
    if pair is None:
        return None
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError(f"bounds must be a pair (low, high); got {pair!r:.80}")
    if not isinstance(wire, R):
        raise ValueError(f"{wire} cannot have bounds; give a list with None for that wire")
    ends = []
    for end, default in zip(pair, (-np.inf, np.inf), strict=True):
        try:
            end = real_array(default if end is None else end, x.dtype)
        except ValueError as error:
            raise ValueError(f"a bound {error}") from None
        if end.shape not in ((), wire.shape, x.shape):
            raise ValueError(f"a bound has shape {end.shape}, not (), {wire.shape} or {x.shape}")
        if np.isnan(end).any():
            raise ValueError("a bound has NaN; for no bound, use None or infinity")
        ends.append(np.broadcast_to(end, x.shape))
    low, high = ends
    if len(outside := np.argwhere((x < low) | (x > high))):
        at = tuple(outside[0])
        raise ValueError(
            f"X has {x[at]:g} at {place(at)}, outside its bounds [{low[at]:g}, {high[at]:g}]"
        )
    return low, high
