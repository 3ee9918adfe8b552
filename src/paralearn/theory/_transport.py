"""Extending a map of weights to all of a gradient learner's P, optimiser state included."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeAlias, cast

import jax
import numpy as np

from .._base import arrays
from .._base.arrays import Tree
from .._base.states import mismatch
from .._category.gradient import Gradient
from .._diagram import parameters
from .._diagram.graph import Graph
from .._diagram.parameters import Params

#: Maps trees shaped like the parts' weights, by name, and returns those that it changes. The
#: number says what they hold: 0 the weights, 1 sums of gradients, 2 sums of their squares.
Change: TypeAlias = Callable[[Params, int], Params]

# What each known field of an optimiser's state holds, in ours and in Optax's.
_POWERS = {"velocity": 1, "mean": 1, "mu": 1, "trace": 1, "square": 2, "nu": 2, "sum_of_squares": 2}
_UNKNOWN = (
    "the optimiser keeps state that is neither a sum of each weight's gradients nor of their "
    "squares, so it cannot be carried over; use SGD, momentum, Adam, AdamW, RMSProp or Adagrad"
)


def transport(source: Graph, target: Graph, p: Params, change: Change) -> Params:
    """The parameter of `target` that `change` makes of p. Step counts carry over by name."""
    keys = [key for key, node in source.owners.items() if node.box.trains]
    weights = {key: p[key]["weights"] for key in keys}
    changed = arrays.to_host(change(weights, 0))
    touched = {*changed, *(source.owners.keys() - target.owners.keys())}
    touched.update(*(coupled for coupled in target.couplings if not touched.isdisjoint(coupled)))

    moments: dict[Any, Params] = {}
    others: dict[Any, Any] = {}
    for unit, packed in _units(source, weights, touched):
        for path, value in _fields(p[unit[0]]["optimizer"], packed)[0]:
            if _is_moment(value, packed):
                trees = value if source.owners[unit[0]].leader >= 0 else [value]
                moments.setdefault(path, {}).update(zip(unit, trees, strict=True))
            else:
                others[unit[0], path] = value
    zeros = {k: jax.tree.map(np.zeros_like, _trainable(source, k, w)) for k, w in weights.items()}
    for path, trees in moments.items():
        moments[path] = {**trees, **change({**zeros, **trees}, _power(path))}

    q = {}
    for key, node in target.owners.items():
        kept = key in p and (key not in changed or source.owners[key].box == node.box)
        q[key] = p[key] if kept else node.box.init(0)
        if key in changed:
            q[key] = {**q[key], "weights": changed[key]}
    for unit, packed in _units(target, {**weights, **changed}, changed):
        leader = cast(Gradient, target.owners[unit[0]].box)
        fields, structure = _fields(leader.optimizer.init(packed, leader.step), packed)
        filled = []
        for path, value in fields:
            if not _is_moment(value, packed):
                old = others.get((unit[0], path), value)
                if np.shape(old) != np.shape(value):
                    raise ValueError(_UNKNOWN)
                value = old
            elif path in moments:
                trees = tuple(moments[path][key] for key in unit)
                value = trees if target.owners[unit[0]].leader >= 0 else trees[0]
            filled.append(value)
        states = [arrays.to_host(jax.tree.unflatten(structure, filled))] + [{}] * (len(unit) - 1)
        q.update({key: {**q[key], "optimizer": s} for key, s in zip(unit, states, strict=True)})
    return parameters.in_precision(target, q, parameters.precision(p))


def _units(
    graph: Graph, weights: Params, touched: Collection[str]
) -> Iterator[tuple[list[str], Tree]]:
    """The parts that share each optimiser's state, with their weights as it sees them."""
    for key, node in graph.owners.items():
        if node.leader < 0 and key in touched:
            yield [key], _trainable(graph, key, weights[key])
    for coupled in graph.couplings:
        if any(key in touched for key in coupled):
            yield coupled, tuple(_trainable(graph, key, weights[key]) for key in coupled)


def _trainable(graph: Graph, key: str, weights: Tree) -> Tree:
    return cast(Gradient, graph.owners[key].box).function.trainable(weights)


def _is_moment(value: Tree, weights: Tree) -> bool:
    floats = all(map(arrays.is_float, jax.tree.leaves(value)))
    return floats and not mismatch(value, weights)


def _fields(state: Tree, weights: Tree) -> Any:
    return jax.tree.flatten_with_path(state, is_leaf=lambda value: _is_moment(value, weights))


def _power(path: Any) -> int:
    name = getattr(path[-1], "key", None) or getattr(path[-1], "name", None) if path else None
    if name not in _POWERS:
        raise ValueError(_UNKNOWN)
    return _POWERS[name]
