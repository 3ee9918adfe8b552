"""Comparing and combining states that are pytrees of arrays."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from .arrays import Array, Tree, is_float


def shapes_of(tree: Tree) -> Tree:
    def shape(leaf: Any) -> Any:
        leaf = leaf if hasattr(leaf, "dtype") else np.asarray(leaf)
        return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype)

    return jax.tree.map(shape, tree)


def mismatch(state: Tree, template: Tree) -> str | None:
    """How a state differs in structure or shape from `template`.

    Args:
        state, template: Two pytrees of arrays or shapes.

    Returns:
        A phrase to follow the state's name, or None if they agree.

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import mismatch, shapes
        >>> mismatch({"W": np.zeros(3)}, shapes(W=(2,)))
        "has shape (3,) at ['W'], not (2,)"
    """
    (have, structure), (want, wanted) = jax.tree.flatten(state), jax.tree.flatten(template)
    if structure != wanted:  # type: ignore[operator]
        return f"has the structure {structure!s:.200}, not {wanted!s:.200}"
    if all(np.shape(a) == np.shape(b) for a, b in zip(have, want, strict=True)):
        return None
    paths = (jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(template))
    return "has " + "; ".join(
        f"shape {np.shape(a)}{path and ' at '}{path}, not {np.shape(b)}"
        for path, a, b in zip(paths, have, want, strict=True)
        if np.shape(a) != np.shape(b)
    )


def conform_state(state: Tree, new: Tree) -> Tree:
    """A traceable part's new state, held to the shapes and dtypes of its old one.

    Args:
        state, new: The old state, and the one that is to replace it.

    Returns:
        `new`, in the dtypes of `state`.

    Raises:
        ValueError: A shape differs, or whole numbers have become floats.

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import conform_state
        >>> conform_state({"w": np.zeros(2, np.float32)}, {"w": np.ones(2)})["w"].dtype
        dtype('float32')
    """
    if problem := mismatch(new, state):
        raise ValueError(f"its updated state {problem}; a traceable state keeps its shapes")

    def keep_dtype(old: Array, leaf: Array) -> Array:
        if is_float(leaf) and not is_float(old):
            raise ValueError(f"its update turns {old.dtype} into floats; start it with floats")
        same = getattr(leaf, "dtype", None) == old.dtype
        return leaf if same else jax.numpy.asarray(leaf, old.dtype)

    return jax.tree.map(keep_dtype, state, new)


def filled(state: Tree, numbers: Tree) -> Tree:
    """`numbers`, with the leaves of `state` wherever it has None."""
    return jax.tree.map(lambda own, new: own if new is None else new, state, numbers)


def consensus(old: Array, proposed: Sequence[Array]) -> Array:
    """One next value from those of several tied uses: the mean of floats, or else the first.

    Args:
        old: The value before the step.
        proposed: What each use would make it.

    Returns:
        An array like `old`.

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import consensus
        >>> consensus(np.zeros(1), [np.array([1.0]), np.array([3.0])])
        array([2.])
    """
    if len(proposed) == 1 or not is_float(old):
        return proposed[0]
    return old + functools.reduce(operator.add, (new - old for new in proposed)) / len(proposed)


def trained(weights: Tree) -> Tree:
    """The weights, with None for each leaf that is not a float."""
    return jax.tree.map(lambda leaf: leaf if is_float(leaf) else None, weights)
