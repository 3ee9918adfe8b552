"""A diagram's parameter as plain data, and back with every claim checked."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from .._base.arrays import Tree, is_float, to_host
from .._diagram import parameters
from .._diagram.graph import Graph
from .._diagram.parameters import Params, count_non_finite, templates


def export_states(graph: Graph, params: Params) -> dict[str, Any]:
    """By part: a traceable one's arrays by their paths, or what any other exports."""
    data: dict[str, Any] = {}
    for key, node in graph.owners.items():
        if node.box.traceable:
            leaves = jax.tree.leaves_with_path(to_host(params[key]))
            data[key] = {jax.tree_util.keystr(path): leaf for path, leaf in leaves}
        else:
            with naming(key):
                data[key] = node.box.export(params[key])
    return data


@contextlib.contextmanager
def naming(key: str) -> Iterator[None]:
    """Say whose state cannot be saved."""
    try:
        yield
    except ValueError as error:
        raise ValueError(
            f"the state of part {key!r} cannot be saved without pickle: {error}. Use arrays, "
            "numbers, text and containers, or give the learner export and restore functions"
        ) from error


def restore_states(graph: Graph, data: Any, dtype: Any = None) -> Params:
    """The inverse of `export_states`. Floats must be in `dtype`, if that is given."""
    if not isinstance(data, dict) or data.keys() != graph.owners.keys():
        raise ValueError("its states are not those of its diagram's parts")
    shapes, params = templates(graph), {}
    for key, node in graph.owners.items():
        if node.box.traceable:
            params[key] = _restore_arrays(key, data[key], shapes[key], dtype)
            continue
        try:
            params[key] = node.box.restore(data[key])
        except ValueError as error:
            raise ValueError(f"the state of part {key!r} is unusable: {error}") from error
    params = parameters.check(graph, params)
    for key, node in graph.owners.items():
        # Training never makes a state less finite than it starts, as a running minimum may.
        box = node.box
        flaws = count_non_finite(box, params[key]) if box.traceable else 0
        if flaws and flaws > count_non_finite(box, box.init(0)):
            raise ValueError(f"the state of part {key!r} has numbers that are not finite")
    return params


def _restore_arrays(key: str, found: dict[str, Any], template: Tree, dtype: Any) -> Tree:
    flat, structure = jax.tree.flatten_with_path(template)
    wanted = {jax.tree_util.keystr(path): shape for path, shape in flat}
    # Version 0.1.0 had no shift for a schedule-free optimiser. At 0 it predicts as it did then.
    shifts = {path: s for path, s in wanted.items() if path.startswith("['shift']")}
    if any(path.startswith("['weights']") for path in wanted):
        found = {path: np.zeros(s.shape, dtype or s.dtype) for path, s in shifts.items()} | found
    if found.keys() != wanted.keys():
        raise ValueError(
            f"part {key!r} has the state {list(found)} in the file, but needs {list(wanted)}"
        )
    for path, shape in wanted.items():
        leaf, kind = found[path], shape.dtype
        if is_float(shape):
            kind = dtype or (leaf.dtype if is_float(leaf) else kind)
        if leaf.shape != shape.shape or _family(leaf.dtype) != _family(kind):
            raise ValueError(
                f"part {key!r} has shape {leaf.shape} of {leaf.dtype} at {path or 'its state'} "
                f"in the file, but needs {shape.shape} of {kind}"
            )
    return jax.tree.unflatten(structure, [found[path] for path in wanted])


def _family(dtype: Any) -> Any:
    # JAX narrows integers unless float64 is enabled, so their width is no part of a state's type.
    return "integer" if isinstance(dtype, np.dtype) and dtype.kind == "i" else dtype
