"""Rows to try a learner on: the user's examples, or random ones."""

from typing import Any

import jax
import numpy as np

from .._base import arrays
from .._base.arrays import Tree
from .._diagram import values
from .._diagram.error import Error
from .._diagram.graph import Graph
from .._diagram.spaces import R, Space, Wire
from .._diagram.values import Batches
from .._training.data import read_examples, read_inputs


def examples(
    graph: Graph, X: Any, Y: Any, rows: int, rng: np.random.Generator, dtype: Any
) -> tuple[Batches, Batches | None]:
    """`rows` inputs, with None for a wire that cannot be sampled, and their targets if given."""
    if X is None and Y is None:
        return tuple(wire.sample(rng, rows, dtype) for wire in graph.dom), None
    if Y is None:
        (inputs, count), targets = read_inputs(graph, X, dtype), None
    else:
        inputs, targets, count, *_ = read_examples(graph, X, Y, dtype)
    return arrays.take((inputs, targets), np.resize(rng.permutation(count), rows))


def draw(
    space: Space, given: Any, count: int, rng: np.random.Generator, dtype: Any, keyword: str
) -> list[Any]:
    """`count` single values of `space`: picked from `given`, if there is one, or else random."""
    if given is not None:
        if not len(given := list(given)):
            raise ValueError(f"{keyword} is empty")
        order = np.concatenate([rng.permutation(len(given)) for _ in range(0, count, len(given))])
        return [given[i] for i in order[:count]]
    batches = tuple(wire.sample(rng, count, dtype) for wire in space)
    if any(batch is None for batch in batches):
        raise ValueError(f"{space} cannot be sampled; pass some of its values as {keyword}=[...]")
    return [values.row_of(space, batches, i) for i in range(count)]


def target(wire: Wire, error: Error, output: Tree, rng: np.random.Generator) -> Tree:
    """Random requests for a batch of outputs, in the range that `error` expects."""
    rows = values.row_count(output)
    if not isinstance(wire, R):
        if (
            hasattr(output, "dtype")
            and (sample := wire.sample(rng, rows, output.dtype)) is not None
        ):
            return sample
        if not wire.numeric:  # A set offers only the values seen on it.
            return output[rng.permutation(rows)]
        if not arrays.floats(output):
            return output
        # A sequence must keep its length, so its own numbers are moved.
        noise = jax.tree.map(
            lambda x: rng.standard_normal(x.shape).astype(x.dtype) if arrays.is_float(x) else x,
            output,
        )
        return arrays.to_host((wire.against if error.no_inverse else error.request)(output, noise))
    output = np.asarray(output)
    if error.takes_classes:
        classes = rng.integers(wire.size, size=(rows, 1))
        return (classes == np.arange(wire.size)).astype(output.dtype).reshape(output.shape)
    slope = rng.standard_normal(output.shape).astype(output.dtype)
    if error.no_inverse:
        return output - slope
    request = np.asarray(jax.device_get(error.request(output, slope)), output.dtype)
    return np.where(np.isfinite(request), request, output)
