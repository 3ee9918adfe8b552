"""A diagram's parameter: a flat mapping from each part's name to its state."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, cast

import jax
import numpy as np

from .._base import arrays
from .._base.arrays import Array, Tree
from .._base.exceptions import blame
from .._base.reading import real_array
from .._base.settings import whole_number
from .._base.states import mismatch, shapes_of
from .boxes import Box, Part, box_key
from .graph import Graph
from .values import join

Params: TypeAlias = dict[str, Any]


def init(graph: Graph, seed: int) -> Params:
    return start_couplings(graph, _own_states(graph, seed))


def _own_states(graph: Graph, seed: int) -> Params:
    # A part's seed follows its own name and how many namesakes precede it, so that neither
    # bracketing, grouping nor other kinds of part change it.
    seed = whole_number(seed, "seed")
    counts: Counter[str] = Counter()
    params, alone = {}, len(graph.owners) == 1
    for key, node in graph.owners.items():
        counts[node.box.name] += 1
        text = f"{seed}/{node.box.name}/{counts[node.box.name]}".encode(errors="replace")
        own = int.from_bytes(hashlib.sha256(text).digest()[:4], "little") >> 1
        try:
            params[key] = node.box.init(seed if node.box.is_whole and alone else own)
        except Exception as error:
            raise blame(key, error) from error
    return params


def start_couplings(graph: Graph, params: Params) -> Params:
    """`params`, with each optimiser that couples parts started afresh."""
    for coupled in graph.couplings:
        members = [(cast(Part, graph.owners[key].box), params[key]) for key in coupled]
        params.update(zip(coupled, members[0][0].start_coupled(members), strict=True))
    return params


def to_vector(graph: Graph, params: Params) -> Array:
    pieces = [n.box.to_vector(params[key]) for key, n in graph.owners.items() if not n.frozen]
    pieces = [piece for piece in pieces if len(piece)]
    return arrays.to_host(join(pieces).copy()) if pieces else np.zeros(0, np.float32)


def from_vector(graph: Graph, vector: Any, seed: int) -> Params:
    dtype = vector.dtype if arrays.is_float(vector) and hasattr(vector, "dtype") else np.float64
    try:
        vector = real_array(vector, dtype).copy()
    except ValueError as error:
        raise ValueError(f"the vector {error}") from None
    if not arrays.is_traced(vector) and not np.isfinite(vector).all():
        raise ValueError(f"the vector is not finite at {int(np.argmin(np.isfinite(vector)))}")
    return start_couplings(graph, fill(graph, _own_states(graph, seed), vector))


def fill(graph: Graph, params: Params, vector: Array) -> Params:
    """`params` with other trainable numbers, in their precision."""
    sizes = {k: len(n.box.to_vector(params[k])) for k, n in graph.owners.items() if not n.frozen}
    if vector.shape != (total := sum(sizes.values()),):
        raise ValueError(f"the vector has shape {vector.shape}, but there are {total} numbers")
    params, start = in_precision(graph, params, vector.dtype), 0
    for key, size in sizes.items():
        if size:
            box = graph.owners[key].box
            params[key] = box.from_vector(params[key], vector[start : start + size])
            start += size
    return params


def templates(graph: Graph) -> Params:
    """The shapes of each traceable part's state."""
    if "templates" not in graph.cache:
        known: dict[Any, Tree] = {}
        found = {}
        for key, node in graph.owners.items():
            if node.box.traceable:
                if (box := box_key(node.box)) not in known:
                    known[box] = shapes_of(node.box.template())
                found[key] = known[box]
        if graph.couplings:
            found = jax.eval_shape(lambda states: start_couplings(graph, states), found)
        graph.cache["templates"] = found
    return dict(graph.cache["templates"])


def check(graph: Graph, params: Any) -> Params:
    """Refuse parameters that belong to another diagram."""
    if not graph.owners and not params:
        return {}
    if not isinstance(params, Mapping):
        raise ValueError(
            "parameters are a mapping from part name to state, as init returns; "
            f"got {type(params).__name__}"
        )
    if params.keys() != graph.owners.keys():
        absent = [key for key in graph.owners if key not in params][:8]
        unknown = [key for key in params if key not in graph.owners][:8]
        raise ValueError(f"the parameters do not fit: missing {absent}, unexpected {unknown}")
    for key, template in templates(graph).items():
        if problem := mismatch(params[key], template):
            raise ValueError(f"the state of part {key!r} {problem}")
    for key, node in graph.owners.items():
        if flaw := node.box.flaw(params[key]):
            raise ValueError(f"the state of part {key!r} has {flaw}")
    return {key: params[key] for key in graph.owners}


def precision(*trees: Tree) -> np.dtype[Any]:
    """float64 if JAX has it enabled and no array is narrower, else float32.

    Args:
        trees: States, or other pytrees of arrays.

    Returns:
        The dtype in which to compute with them.

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import precision
        >>> precision({"w": np.zeros(2, np.float32)})
        dtype('float32')
    """
    wide = jax.config.jax_enable_x64 and all(  # type: ignore[attr-defined]
        getattr(leaf, "dtype", np.float64) == np.float64 for leaf in arrays.floats(trees)
    )
    return np.dtype(np.float64 if wide else np.float32)


def in_precision(graph: Graph, params: Params, dtype: Any) -> Params:
    """Cast the traceable parts' states. The others get theirs exactly as they returned it."""
    return {
        key: arrays.as_dtype(params[key], dtype) if node.box.traceable else params[key]
        for key, node in graph.owners.items()
    }


def snapshot(graph: Graph, params: Params, keys: Iterable[str] | None = None) -> Params:
    """A copy of `keys`, or of all, that shares nothing changeable with `params`."""
    keys = graph.owners if keys is None else keys
    return {key: _copy(key, graph.owners[key].box, params[key]) for key in keys}


def _copy(key: str, box: Box, state: Any) -> Any:
    if box.traceable:
        return jax.tree.map(
            lambda x: x.copy() if isinstance(x, np.ndarray) else arrays.to_host(x), state
        )
    try:
        return box.snapshot(state)
    except TypeError:  # It holds something like a lock or a file, which can only be shared.
        return state
    except Exception as error:
        raise blame(key, error) from error


def count_non_finite(box: Box, state: Any) -> int:
    """Counted, not just detected, because a state may start with an infinity such as a minimum."""
    numbers = [box.to_vector(state)] if box.accepts_missing else arrays.floats(state)
    return sum(int(np.size(x) - np.count_nonzero(np.isfinite(np.asarray(x)))) for x in numbers)


def upgrade(graph: Graph, params: Params) -> Params:
    """States from a pickle of version 0.1.0, in today's form."""
    return {key: node.box.upgrade(params[key]) for key, node in graph.owners.items()}
