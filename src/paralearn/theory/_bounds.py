"""Lipschitz and smoothness bounds that compose over a diagram (Section 7.5).

Norms are Euclidean. A function of z has the Lipschitz constant l and the smoothness s on a region
if, there, |Df·v| ≤ l and |D²f(v, v)| ≤ s for every unit v. Each wire is bounded as a function of
all that varies. Keeping a box's parameter apart from its input, and each row apart from the
others, gives bounds that are tighter than those of `Bound`'s own `>>` and `@`.
"""

import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._base.arrays import Array, Tree
from .._base.settings import Settings, real_number
from .._diagram.boxes import Batch, Regroup
from .._diagram.checked import CheckedSweep
from .._diagram.graph import Graph
from .._diagram.parameters import Params
from .._training import data as reading
from .._training.model import Model
from ._known import LocalBound, bound_of
from ._reading import gradient_learner, graph_of


@dataclass(frozen=True)
class Bound(Settings):
    """How steep and how curved a function is on some region, jointly in its parameter and input.

    Bounds compose as their functions do, with `>>` and `@`.

    For `f >> g`, with Lipschitz constants l and smoothness s, l ≤ l_g·max(1, l_f) and s ≤
    s_g·max(1, l_f)² + l_g·s_f.

    Attributes:
        lipschitz: A step of length 1 moves the output by at most this. It may be infinite.
        smoothness: The same for the derivative.
        unbounded: The parts that are the cause of an infinity.

    Examples:
        >>> import paralearn as plr
        >>> plr.theory.Bound(2, 3) >> plr.theory.Bound(0.5, 1)
        Bound(lipschitz=1.0, smoothness=5.5, unbounded=())
    """

    lipschitz: float
    smoothness: float
    unbounded: tuple[str, ...] = ()

    def derive(self) -> dict[str, Any]:
        given = {"lipschitz": self.lipschitz, "smoothness": self.smoothness}
        return {name: real_number(x, name) for name, x in given.items() if x != math.inf}

    def then(self, other: "Bound") -> "Bound":
        """For f >> g, where g's region holds all that f gives on its own.

        Examples:
            >>> from paralearn.theory import Bound
            >>> Bound(2, 0).then(Bound(3, 0)).lipschitz
            6.0
        """
        reach = max(1.0, self.lipschitz)
        bent = _times(other.smoothness, reach * reach) + _times(other.lipschitz, self.smoothness)
        return Bound(_times(other.lipschitz, reach), bent, self.unbounded + other.unbounded)

    def tensor(self, other: "Bound") -> "Bound":
        """For f @ g: the larger of each number.

        Examples:
            >>> from paralearn.theory import Bound
            >>> Bound(2, 0).tensor(Bound(3, 0)).lipschitz
            3.0
        """
        larger = max(self.lipschitz, other.lipschitz), max(self.smoothness, other.smoothness)
        return Bound(*larger, self.unbounded + other.unbounded)

    __rshift__, __matmul__ = then, tensor


def _times(a: float, b: float) -> float:
    return a * b if a and b else 0.0


class Varying(NamedTuple):
    """Each row's constants for a wire. `sources` has a bit for each thing that it depends on."""

    lipschitz: Array | float = 0.0
    smoothness: Array | float = 0.0
    sources: int = 0


def together(wires: Iterable[Varying]) -> Varying:
    def pair(a: Varying, b: Varying) -> Varying:
        join = np.hypot if a.sources & b.sources else np.maximum
        return Varying(join(a[0], b[0]), join(a[1], b[1]), a.sources | b.sources)

    return functools.reduce(pair, wires, Varying())


def row_norms(batches: Iterable[Array]) -> Array:
    return np.sqrt(sum((np.asarray(x, float).reshape(len(x), -1) ** 2).sum(1) for x in batches))


class Analysis:
    """The boxes of a graph that vary, each with its own bound, about one parameter."""

    def __init__(self, graph: Graph, params: Params, given: Any, inputs_vary: bool) -> None:
        self.graph = graph
        given = _read_given(graph, given)
        self.inputs = [w for w in graph.inputs if inputs_vary and graph.wires[w].numeric]
        self.varying = set(self.inputs)
        self.locals: dict[int, LocalBound | Bound] = {}
        #: The parts with a kink, and those with no bound at all.
        self.kinked: list[str] = []
        self.unknown: list[str] = []
        for i, (node, name) in enumerate(zip(graph.nodes, graph.names, strict=True)):
            if not self.learns(i) and self.varying.isdisjoint(node.inputs):
                continue
            self.varying.update(node.outputs)
            local: LocalBound | Bound | None = given.get(name)
            if local is None and (learner := gradient_learner(node.box)):
                state, predicting = params.get(graph.keys[i] or ""), Batch(1, np.float32)
                local = bound_of(learner.function, learner.weights_used(state, predicting))
            elif isinstance(node.box, Regroup):
                local = LocalBound(1.0)
            if local is None or local.lipschitz == math.inf:
                self.unknown.append(name)
                continue
            if local.smoothness == math.inf:
                self.kinked.append(name)
            self.locals[i] = local

    def learns(self, i: int) -> bool:
        node = self.graph.nodes[i]
        return not (node.box.stateless or node.frozen)

    def outputs(self, values: dict[int, Tree], radius: float) -> Varying:
        """The outputs' constants within `radius` of the centre, at which wires carry `values`."""
        graph = self.graph
        wires = {w: Varying(1.0, 0.0, 1 << n) for n, w in enumerate(self.inputs)}
        bits = {key: 1 << n for n, key in enumerate(graph.owners, len(self.inputs))}
        with np.errstate(all="ignore"):
            for i, local in self.locals.items():
                node = graph.nodes[i]
                x = together(wires.pop(w, Varying()) for w in node.inputs)
                own = bits[graph.keys[i] or ""] if self.learns(i) else 0
                if isinstance(local, Bound):
                    found = _joint(local, x, own)
                else:
                    size = row_norms(values[w] for w in node.inputs) if own and local.mixed else 0
                    found = _apart(local, x, own, size + x.lipschitz * radius, radius)
                wires.update(dict.fromkeys(node.outputs, found))
            return together(wires.get(w, Varying()) for w in graph.outputs)


def _joint(bound: Bound, x: Varying, own: int) -> Varying:
    reach = together([x, Varying(float(bool(own)), 0.0, own)])
    bent = bound.smoothness * reach.lipschitz**2 + bound.lipschitz * x.smoothness
    return Varying(bound.lipschitz * reach.lipschitz, bent, reach.sources)


def _apart(local: LocalBound, x: Varying, own: int, size: Array | float, radius: float) -> Varying:
    """The chain rule, for an input no longer than `size`."""
    gain = local.lipschitz + (local.mixed * radius if own else 0)
    lipschitz = gain * x.lipschitz
    smoothness = local.smoothness * x.lipschitz**2 + gain * x.smoothness
    if own:
        # A unit step is shared between the parameter and the input, unless a tie moves both.
        tied = own & x.sources
        lipschitz = (np.add if tied else np.hypot)(
            lipschitz, np.hypot(local.mixed * size, local.bias)
        )
        smoothness = smoothness + (2 if tied else 1) * local.mixed * x.lipschitz
    return Varying(lipschitz, smoothness, x.sources | own)


def _read_given(graph: Graph, given: Any) -> dict[str, Bound]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(b, Bound) for b in given.values()):
        raise TypeError(f"given must map the names of parts to Bounds; got {given!r}")
    for name in given:
        if name not in graph.names:
            graph.select(name)
            raise ValueError(f"{name!r} is a group; give a Bound for each of its parts")
    return dict(given)


def bounds(
    model: Model, X: Any, radius: float = 1.0, *, given: Mapping[str, Bound] | None = None
) -> Bound:
    """Bound a model's function, jointly in its trainable numbers p and its input a.

    Args:
        model: Its parameter is the centre of the region.
        X: Rows of inputs, as for `predict`.
        radius: The region is all (p, a) within this distance of (that parameter, a row of X).
        given: Your own bounds for parts, by name, which must hold on that region. For every part
            of a class, see `bound_of`.

    Returns:
        A `Bound`. If a part has none, it is infinite and names the part.

    Examples:
        >>> import paralearn as plr
        >>> f = plr.Backprop()(plr.para.dense(1, 1))
        >>> model = plr.Model(f, params=f.from_vector([2.0, 0.0]))  # a -> 2a
        >>> plr.theory.bounds(model, [2.0], radius=0).lipschitz
        3.0
    """
    graph, dtype, params = graph_of(model, "bounds"), model.dtype, model.params
    radius = real_number(radius, "radius")
    inputs, rows = reading.read_inputs(graph, X, dtype)
    analysis = Analysis(graph, params, given, inputs_vary=True)
    names = tuple(n for n in graph.names if n in {*analysis.kinked, *analysis.unknown})
    if analysis.unknown:
        return Bound(math.inf, math.inf, names)
    values = CheckedSweep(graph).values(params, inputs, Batch(rows, dtype))
    largest = [float(np.max(each)) for each in analysis.outputs(values, radius)[:2]]
    lipschitz, smoothness = (math.inf if math.isnan(each) else each for each in largest)
    return Bound(lipschitz, math.inf if names else smoothness, names)
