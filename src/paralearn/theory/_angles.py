"""How far each part's update is from the true gradient's."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._base import arrays
from .._base.arrays import Array, Tree
from .._base.states import filled
from .._diagram.boxes import Batch
from .._diagram.checked import CheckedSweep
from .._diagram.graph import Graph
from .._diagram.parameters import Params
from .._diagram.sweep import Sweep
from .._diagram.values import Batches
from .._training.data import read_examples
from .._training.model import Model
from ._reading import gradient_learner, graph_of


def angles(model: Model, X: Any, Y: Any) -> dict[str, float]:
    """How far each part's update is from the true gradient's, in degrees.

    A rule's update is measured before the optimiser, so backpropagation gives 0. Below 90, a
    small step lowers the error.

    Args:
        model: It is left as it was.
        X, Y: Rows, as for `fit`. They are taken as one batch.

    Returns:
        An angle for each part with trainable numbers, by name. It is NaN where either direction is
        zero, and where there is no true gradient: at or in front of a part that JAX cannot trace.

    Examples:
        >>> import paralearn as plr
        >>> f = plr.Backprop()(plr.para.dense(1, 1))
        >>> model = plr.Model(f, params=f.from_vector([2.0, 0.0]))  # a -> 2a
        >>> plr.rules.angles(model, [1.0], [3.0])
        {'dense': 0.0}
    """
    graph, params = graph_of(model, "angles"), model.params
    data = read_examples(graph, X, Y, model.dtype)
    batch = Batch(data.rows, model.dtype, training=True)
    step = CheckedSweep(graph).step(params, data.inputs, data.targets, batch)
    truth = _true_gradient(graph, params, step.values, data.targets, batch)
    found = {}
    for key, node in graph.owners.items():
        box, state = node.box, params[key]
        if node.frozen or not len(box.to_vector(state)):
            continue
        if key not in truth:
            found[key] = math.nan
        elif learner := gradient_learner(box):
            changes = [change.own for i, change in step.changes.items() if graph.keys[i] == key]
            weights = learner.weights(state)
            exact = learner.function.tangent(weights, learner.weights(truth[key]))
            found[key] = _angle(learner.gradient(weights, changes), exact)
        else:
            moved = box.to_vector(state) - box.to_vector(step.params[key])
            found[key] = _angle(moved, box.to_vector(filled(state, truth[key])))
    return found


def _true_gradient(
    graph: Graph, params: Params, values: dict[int, Tree], targets: Batches, batch: Batch
) -> Params:
    """The gradient of the loss itself, for the parts with only traceable ones behind them."""
    smooth: set[int] = set()
    for i, node in reversed(list(enumerate(graph.nodes))):
        readers = (graph.readers[w] for w in node.outputs if w in graph.readers)
        if node.box.traceable and smooth.issuperset(readers):
            smooth.add(i)
    hidden = {key for i, key in enumerate(graph.keys) if i not in smooth}
    sweep = Sweep(graph)

    def loss(numbers: Params) -> Array:
        states = {**params, **{key: filled(params[key], numbers[key]) for key in numbers}}
        found = dict(values)
        sweep.forward(sorted(smooth), states, found, batch, keep=False)
        return jnp.sum(sweep.loss(found, targets, batch))

    start = {
        key: graph.owners[key].box.trainable(params[key])
        for key in graph.owners
        if key not in hidden
    }
    return jax.jit(jax.grad(loss))(start) if start else {}


def _angle(first: Tree, second: Tree) -> float:
    u, v = (np.asarray(arrays.join_flat(arrays.floats(x)), np.float64) for x in (first, second))
    if not u.any() or not v.any():
        return math.nan
    u, v = u / np.linalg.norm(u), v / np.linalg.norm(v)
    # Unlike the arccosine, this keeps its digits near 0.
    return math.degrees(2 * math.atan2(np.linalg.norm(u - v), np.linalg.norm(u + v)))
