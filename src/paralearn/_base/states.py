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
    """How a state differs in structure or shape from `template`."""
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
    """A traceable part's new state, held to the shapes and dtypes of its old one."""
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
    """One next value from those of several tied uses: the mean of floats, or else the first."""
    if len(proposed) == 1 or not is_float(old):
        return proposed[0]
    return old + functools.reduce(operator.add, (new - old for new in proposed)) / len(proposed)


def trained(weights: Tree) -> Tree:
    """The weights, with None for each leaf that is not a float."""
    return jax.tree.map(lambda leaf: leaf if is_float(leaf) else None, weights)
