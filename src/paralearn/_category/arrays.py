"""Small helpers for arrays and pytrees that may be NumPy's, JAX's or traced."""

import numbers
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

Array: TypeAlias = Any
Tree: TypeAlias = Any


def namespace(*arrays: Array) -> Any:
    """JAX if any argument is its array, else NumPy, which is far quicker on the host."""
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def is_traced(tree: Tree) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in leaves(tree))


def leaves(tree: Tree) -> list[Any]:
    """The leaves of a pytree, including one whose dictionary keys cannot be sorted."""
    try:
        return jax.tree.leaves(tree)
    except (TypeError, ValueError):
        found: list[Any] = []
        map_leaves(found.append, tree)
        return found


def map_leaves(function: Callable[[Any], Any], tree: Tree) -> Tree:
    """Like `jax.tree.map`, but dictionaries keep their order, and their keys need not sort."""

    def is_dictionary(node: Any) -> bool:
        return type(node) in (dict, defaultdict)

    def visit(node: Any) -> Any:
        if not is_dictionary(node):
            return function(node)
        try:
            keys = sorted(node)
        except TypeError:
            keys = list(node)
        new = node.copy()
        new.update((key, map_leaves(function, node[key])) for key in keys)
        return new

    return jax.tree.map(visit, tree, is_leaf=is_dictionary)


def is_float(leaf: Any) -> bool:
    dtype = getattr(leaf, "dtype", None)
    if isinstance(dtype, np.dtype):
        return dtype.kind == "f" or dtype == jnp.bfloat16
    return isinstance(leaf, float)


def floats(tree: Tree) -> list[Array]:
    return [leaf for leaf in leaves(tree) if is_float(leaf)]


def cast(tree: Tree, dtype: Any) -> Tree:
    """The same pytree with array leaves, those of floats in `dtype`."""

    def convert(leaf: Any) -> Array:
        if is_float(leaf):
            return namespace(leaf).asarray(leaf, dtype)
        return leaf if isinstance(leaf, jax.Array) else np.asarray(leaf)

    return jax.tree.map(convert, tree)


def to_host(tree: Tree) -> Tree:
    """Copy JAX's arrays to NumPy, leaving tracers, random keys and all else alone."""

    def convert(leaf: Any) -> Any:
        concrete = isinstance(leaf, jax.Array) and not isinstance(leaf, jax.core.Tracer)
        return np.array(leaf) if concrete and isinstance(leaf.dtype, np.dtype) else leaf

    return jax.tree.map(convert, tree)


def join_flat(arrays: list[Array]) -> Array:
    """All the entries of the arrays, in one vector."""
    xp = namespace(*arrays)
    return xp.concatenate([xp.ravel(a) for a in arrays]) if arrays else np.zeros(0, np.float32)


def take(batches: Tree, rows: Any) -> Tree:
    """Select rows, by slice or by index, from every array."""
    return jax.tree.map(lambda array: array[rows], batches)


def apart(a: np.ndarray, b: np.ndarray, tolerance: float) -> np.ndarray:
    """Which entries differ: floats by more than `tolerance` × (1 + the largest of `a`)."""
    kinds = {a.dtype.kind, b.dtype.kind}
    if "f" not in kinds or not kinds <= set("biuf"):
        return np.asarray(a != b)
    room = tolerance * (1 + np.abs(a[np.isfinite(a)]).max(initial=0))
    return ~np.asarray(np.isclose(a, b, rtol=0, atol=room, equal_nan=True))


def whole_number(value: Any, what: str, least: int = 0) -> int:
    """Return `value` as an int, or say why `what` cannot have that value."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{what} must be a whole number, at least {least}; got {value!r}")
    return int(value)


def real_number(value: Any, what: str, least: float = 0.0, below: float = np.inf) -> float:
    """Return `value` as a finite float in [least, below), or say why it is not one."""
    if getattr(value, "shape", None) == ():
        value = value.item()
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not real or not least <= value < below or not np.isfinite(float(value)):
        raise ValueError(f"{what} must be a finite number in [{least}, {below}); got {value!r}")
    return float(value)


def real_array(data: Any, dtype: Any) -> Array:
    """Read numbers from a list, array or dataframe, refusing text and complex values."""
    if isinstance(data, jax.core.Tracer) or (isinstance(data, list | tuple) and _has_tracer(data)):
        return jnp.asarray(data, dtype)
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(float), np.nan)
    try:
        array = np.asarray(data)
    except ValueError:
        shapes = [np.shape(np.asarray(row, dtype=object)) for row in data]
        odd = next((i for i, shape in enumerate(shapes) if shape != shapes[0]), None)
        detail = f": entry {odd} has shape {shapes[odd]}, entry 0 has {shapes[0]}" if odd else ""
        raise ValueError(f"is ragged{detail}") from None
    if array.dtype.kind == "O":
        array = _from_objects(array)
    elif array.dtype.kind not in "biuf" and not is_float(array):
        example = f", such as {array.flat[0].item()!r}" if array.size else ""
        raise ValueError(f"must hold real numbers, but holds {array.dtype} values{example}")
    with np.errstate(over="ignore"):  # Reported later, with its place, as an infinity.
        return array if dtype is None else array.astype(dtype, copy=False)


def _has_tracer(items: Any) -> bool:
    while isinstance(items, list | tuple) and items:
        if any(isinstance(item, jax.core.Tracer) for item in items[:64]):
            return True
        items = items[0]
    return False


def _from_objects(array: np.ndarray) -> np.ndarray:
    result: Array = np.empty(array.shape)
    for index, item in np.ndenumerate(array):
        if item is None or type(item).__name__ == "NAType":
            result[index] = np.nan
        elif isinstance(item, numbers.Number | np.bool_) and not isinstance(item, complex):
            result[index] = item
        else:
            where = f" at {place(index)}" if index else ""
            raise ValueError(f"must hold real numbers, but holds {item!r:.60}{where}")
    return result


def place(index: tuple[int, ...]) -> str:
    """Say where an entry of a batch is."""
    row, *rest = (int(i) for i in index)
    if not rest:
        return f"row {row}"
    return f"row {row}, " + (f"column {rest[0]}" if len(rest) == 1 else f"position {tuple(rest)}")
