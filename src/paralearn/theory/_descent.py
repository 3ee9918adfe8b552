"""A step of gradient descent that is sure to lower a batch's error (Section 7.5).

If the error E is β-smooth along the step, a step ε lowers it by at least ε(1 - εβ/2)|∇E|². With
c a bound on the error's curvature, and l and s the model's bounds, β ≤ c·l² + |∂e/∂x|·s.
"""

import functools
import math
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import jax
import numpy as np

from .._base import arrays
from .._base.exceptions import blame
from .._diagram.boxes import Batch, Function, Regroup
from .._diagram.checked import CheckedSweep
from .._diagram.graph import Graph
from .._diagram.parameters import Params
from .._training import data as reading
from .._training.model import Model
from ._bounds import Analysis, Bound, row_norms
from ._known import curvature_of
from ._reading import graph_of


class SafeStep(NamedTuple):
    """One step of plain gradient descent, and its guarantee."""

    #: The ε of the step, which lowers the mean error by at least `decrease`.
    size: float
    decrease: float
    #: Every ε under this lowers the error.
    limit: float
    #: β, which holds for all parameters within `radius` of the old one.
    smoothness: float
    radius: float
    #: A new model, after the step.
    model: Model


def safe_step(
    model: Model, X: Any, Y: Any, *, given: Mapping[str, Bound] | None = None
) -> SafeStep:
    """Find and take a step p - ε∇E that provably lowers `model.loss(X, Y)`, up to rounding.

    With the model's `bounds` l and s, and the error's curvature c, the loss has smoothness β ≤ c·l²
    + |∂e/∂x|·s. Every step under 2/β that stays within the radius lowers it.

    Args:
        model: It is left as it was. Its own step size and optimiser play no part.
        X, Y: Rows, as for `fit`. They are taken as one batch.
        given: As for `bounds`.

    Returns:
        The new `model`; the step's `size` ε and the least `decrease` of the error; the `limit`
        under which every ε is safe; and the error's `smoothness` within `radius`.

    Raises:
        PartError: If a part has no bound, or does not learn by backpropagation.
        ValueError: If the error's curvature has no bound; see `curvature_of`.

    Examples:
        >>> import paralearn as plr
        >>> f = plr.Backprop()(plr.para.dense(1, 1))
        >>> model = plr.Model(f, params=f.from_vector([2.0, 0.0]))  # a -> 2a
        >>> step = plr.theory.safe_step(model, [1.0], [3.0])
        >>> round(step.size, 6), round(step.decrease, 6)
        (0.5, 0.5)
    """
    graph, dtype, params = graph_of(model, "safe_step"), model.dtype, model.params
    data = reading.read_examples(graph, X, Y, dtype)
    analysis = Analysis(graph, params, given, inputs_vary=False)
    _refuse_unbounded(analysis, params)
    curvature = max((_curvature(graph, w) for w in graph.outputs), default=0.0)

    sweep, batch = CheckedSweep(graph), Batch(data.rows, dtype)
    values = dict(zip(graph.inputs, data.inputs, strict=True))
    residuals = sweep.forward(sweep.everything, params, values, batch)
    changes = sweep.backward(
        sweep.everything, params, values, residuals, sweep.ask(data.targets), batch
    )
    gradients = _by_part(graph, arrays.to_host(changes))
    steepness = math.sqrt(sum(np.square(g, dtype=float).sum() for g in arrays.floats(gradients)))
    asked = zip(graph.outputs, data.targets, strict=True)
    slope = row_norms(graph.error_on(w).slope(np.asarray(values[w]), b) for w, b in asked)

    def smoothness(radius: float) -> float:
        lipschitz, bent, _ = analysis.outputs(values, radius)
        with np.errstate(all="ignore"):
            steepest = slope + curvature * lipschitz * radius
            return float(np.mean(curvature * lipschitz**2 + steepest * bent))

    if not math.isfinite(at_centre := smoothness(0.0)):
        raise ValueError("the bound on the error's smoothness overflows, so no step is known safe")
    # The region must hold the step, yet a larger region has a larger β. This one holds any safe
    # step; where β grows fast, a smaller one allows a longer step.
    widest = 2 * steepness / at_centre if at_centre else 1.0
    best = 0.0, at_centre, 0.0
    for radius in (widest / 2**n for n in range(12)):
        beta = smoothness(radius)
        limit = min(_ratio(2, beta), _ratio(radius, steepness))
        if math.isfinite(beta) and limit > best[0]:
            best = limit, beta, radius
    limit, beta, radius = best
    size = min(limit, _ratio(1, beta)) if steepness else 0.0
    for key, gradient in gradients.items():
        weights = jax.tree.map(
            lambda w, g: w if g is None else w - size * g, params[key]["weights"], gradient
        )
        params[key] = {**params[key], "weights": weights}
    decrease = size * (1 - size * beta / 2) * steepness**2
    return SafeStep(size, decrease, limit, beta, radius, model.successor(model.learner, params))


def _ratio(a: float, b: float) -> float:
    return a / b if b else math.inf


def _by_part(graph: Graph, changes: dict[int, Any]) -> Params:
    uses: dict[str, list[Any]] = {}
    for i, change in changes.items():
        uses.setdefault(str(graph.keys[i]), []).append(change.own)
    return {
        key: jax.tree.map(lambda *each: functools.reduce(operator.add, each), *found)
        for key, found in uses.items()
    }


def _refuse_unbounded(analysis: Analysis, params: Params) -> None:
    graph = analysis.graph
    reasons = dict.fromkeys(
        analysis.kinked,
        "its slope jumps, so it has no smoothness bound and no step is sure to lower the error; "
        "use a smooth part, such as softplus for relu",
    )
    for name in analysis.unknown:
        reasons[name] = "no bound is known for it, so no step is sure to lower the error"
        if graph.nodes[graph.names.index(name)].box.backpropagates:
            reasons[name] += f"; if you know one, pass given={{{name!r}: Bound(l, s)}}"
    for i in analysis.locals:
        node, box = graph.nodes[i], graph.nodes[i].box
        if isinstance(box, Regroup):
            continue
        rewrites = not box.infers_input_error and analysis.varying & {*node.inputs}
        if not (box.trains and box.backpropagates) or rewrites:
            reasons[graph.names[i]] = "it does not pass back the error's own gradient"
        elif box.is_penalty:
            reasons[graph.names[i]] = "a penalty adds to the error, and the bound leaves it out"
        elif analysis.learns(i) and _curves(box.trains, params[str(graph.keys[i])]["weights"]):
            reasons[graph.names[i]] = "its parameter does not move in straight lines"
    if names := [name for name in graph.names if name in reasons]:
        more = f". There is no guarantee for {', '.join(names[1:9])} either" if names[1:] else ""
        raise blame(names[0], ValueError(reasons[names[0]] + more))


def _curves(function: Function, weights: Any) -> bool:
    if inside := function.diagram_inside():
        owners = inside.diagram.graph.owners.items()
        return any(_curves(cast(Function, node.box), weights[key]) for key, node in owners)
    return type(function).move is not Function.move and bool(arrays.floats(weights))


def _curvature(graph: Graph, wire: int) -> float:
    error, wires, joined = graph.error_on(wire), [wire], False
    while wires:
        i = graph.producers.get(w := wires.pop())
        if i is not None and isinstance(graph.nodes[i].box, Regroup):
            wires.extend(graph.nodes[i].inputs)
        elif w != wire:
            own = graph.error_on(w)
            joined |= own != error or not own.separable
    if joined:
        raise ValueError(
            "an output is joined or split from wires whose errors differ or span a whole wire; "
            "leave those wires as their parts give them"
        )
    if (curvature := curvature_of(error, graph.wires[wire].size)) is None:
        raise ValueError(
            f"the error {error.name!r} has no known bound on its curvature; use one that has, such "
            "as quadratic, logistic or softmax, or register it with theory.curvature_of"
        )
    return curvature
