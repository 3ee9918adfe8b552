"""Small helpers for arrays and pytrees that may be NumPy's, JAX's or traced."""

import contextlib
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

#: NumPy's on the host, and JAX's, perhaps traced, in compiled code.
Array: TypeAlias = np.ndarray | jax.Array
#: Arrays in any nesting of tuples, lists, dictionaries and registered classes.
Tree: TypeAlias = Any


def namespace(*arrays: Array) -> Any:
    """JAX if any argument is its array, else NumPy, which is far quicker on the host.

    Args:
        arrays: Those that you are about to compute with.

    Returns:
        The module `numpy` or `jax.numpy`.

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import namespace
        >>> x = np.array([-1.0, 2.0])
        >>> namespace(x).maximum(x, 0)
        array([0., 2.])
    """
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def full_products() -> contextlib.AbstractContextManager[Any]:
    """Accelerators round the factors of a float32 product, unless JAX is told otherwise."""
    if jax.default_backend() == "cpu" or getattr(jax.config, "jax_default_matmul_precision", None):
        return contextlib.nullcontext()
    return jax.default_matmul_precision("highest")


def is_traced(tree: Tree) -> bool:
    """Whether JAX is tracing any leaf, in which case its values cannot be inspected.

    Args:
        tree: Arrays, in any nesting.

    Examples:
        >>> import jax, numpy as np
        >>> from paralearn.protocol import is_traced
        >>> is_traced(np.ones(2)), bool(jax.jit(is_traced)(np.ones(2)))
        (False, True)
    """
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
    """Whether a value is a float, or an array of them.

    Args:
        leaf: Any value.

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import is_float
        >>> is_float(np.zeros(2)), is_float(np.arange(2))
        (True, False)
    """
    dtype = getattr(leaf, "dtype", None)
    if isinstance(dtype, np.dtype):
        return dtype.kind == "f" or dtype == jnp.bfloat16
    return isinstance(leaf, float)


def floats(tree: Tree) -> list[Array]:
    """The leaves of a pytree that hold real numbers, and so can have slopes.

    Args:
        tree: Numbers and arrays, in any nesting.

    Returns:
        A list of them, in the order of `jax.tree.leaves`.

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import floats
        >>> floats({"count": 3, "mean": np.zeros(2)})
        [array([0., 0.])]
    """
    return [leaf for leaf in leaves(tree) if is_float(leaf)]


def as_dtype(tree: Tree, dtype: Any) -> Tree:
    """The same pytree with array leaves, those of floats in `dtype`.

    Args:
        tree: Numbers and arrays, in any nesting.
        dtype: The type for floats, such as `batch.dtype`.

    Returns:
        The tree, with whole numbers in the type that they had.

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import as_dtype
        >>> as_dtype({"w": 0.5}, np.float32)
        {'w': array(0.5, dtype=float32)}
    """

    def convert(leaf: Any) -> Array:
        if is_float(leaf):
            return namespace(leaf).asarray(leaf, dtype)
        return leaf if isinstance(leaf, jax.Array) else np.asarray(leaf)

    return jax.tree.map(convert, tree)


def narrowed(batch: Tree, dtype: Any) -> Tree:
    """A NumPy array of floats in `dtype`; anything else as it is."""
    if type(batch) is not np.ndarray or batch.dtype == dtype or not is_float(batch):
        return batch
    with np.errstate(over="ignore"):  # Reported later, as an infinity.
        return batch.astype(dtype)


def to_host(tree: Tree) -> Tree:
    """Copy JAX's arrays to NumPy, leaving tracers, random keys and all else alone.

    Args:
        tree: Values, in any nesting.

    Returns:
        The same nesting.

    Examples:
        >>> import jax
        >>> from paralearn.protocol import to_host
        >>> to_host({"w": jax.numpy.ones(2)})
        {'w': array([1., 1.], dtype=float32)}
    """

    def convert(leaf: Any) -> Any:
        concrete = isinstance(leaf, jax.Array) and not isinstance(leaf, jax.core.Tracer)
        return np.array(leaf) if concrete and isinstance(leaf.dtype, np.dtype) else leaf

    return jax.tree.map(convert, tree)


def join_flat(arrays: list[Array]) -> Array:
    """All the entries of the arrays, in one vector.

    Args:
        arrays: Of any shapes.

    Returns:
        An array of shape (total size,).

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import join_flat
        >>> join_flat([np.eye(2), np.ones(1)])
        array([1., 0., 0., 1., 1.])
    """
    xp = namespace(*arrays)
    return xp.concatenate([xp.ravel(a) for a in arrays]) if arrays else np.zeros(0, np.float32)


class Compact:
    """A batch that grows when it is flattened as a pytree, but not under `len` or indexing."""


def is_compact(batch: Tree) -> bool:
    return isinstance(batch, Compact)


def take(batches: Tree, rows: Any) -> Tree:
    """Select rows, by slice or by index, from every array.

    Args:
        batches: Arrays with rows along the first axis, in any nesting.
        rows: A slice, or an array of row numbers.

    Returns:
        The same nesting, with those rows.

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import take
        >>> take((np.arange(3), np.arange(3) * 10), slice(1, None))
        (array([1, 2]), array([10, 20]))
    """
    return jax.tree.map(lambda array: array[rows], batches, is_leaf=is_compact)


def apart(a: np.ndarray, b: np.ndarray, tolerance: float) -> np.ndarray:
    """Which entries differ: floats by more than `tolerance` × (1 + the largest of `a`)."""
    kinds = {a.dtype.kind, b.dtype.kind}
    if "f" not in kinds or not kinds <= set("biuf"):
        return np.asarray(a != b)
    room = tolerance * (1 + np.abs(a[np.isfinite(a)]).max(initial=0))
    return ~np.asarray(np.isclose(a, b, rtol=0, atol=room, equal_nan=True))


def weighted(batches: Tree, weights: Array | None) -> Tree:
    """Each row of every array of floats, times its weight. None is 1 for every row.

    Args:
        batches: Arrays with rows along the first axis, in any nesting.
        weights: Of shape (rows,), such as `batch.weights`.

    Returns:
        The same nesting. A row of weight 0 is 0, even if it held infinity.

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import weighted
        >>> weighted(np.ones((2, 1)), np.array([3.0, 0.0])).tolist()
        [[3.0], [0.0]]
    """
    if weights is None:
        return batches

    def scale(x: Array) -> Array:
        if not is_float(x):
            return x
        each = weights.reshape(-1, *[1] * (x.ndim - 1)).astype(x.dtype)
        return namespace(x, each).where(each == 0, 0, x) * each  # Even infinity weighs nothing.

    return jax.tree.map(scale, batches)


def row_mean(x: Array, weights: Array | None) -> Array:
    """The mean over rows, as if each were repeated as its weight says; 0 if none has any.

    Args:
        x: Of shape (rows, ...).
        weights: Of shape (rows,), such as `batch.weights`. None is 1 for every row.

    Returns:
        An array shaped like one row.

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import row_mean
        >>> row_mean(np.array([[0.0], [4.0]]), np.array([3.0, 1.0]))
        array([1.])
    """
    if weights is None:
        return x.mean(axis=0)
    total = weights.sum()
    return weighted(x, weights).sum(axis=0) / namespace(total).where(total > 0, total, 1)


def all_finite(tree: Tree) -> bool:
    """True too under tracing, when it cannot be known."""
    numbers = floats(tree)
    return is_traced(numbers) or all(np.isfinite(np.asarray(x)).all() for x in numbers)
