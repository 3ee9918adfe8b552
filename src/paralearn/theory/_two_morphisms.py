"""2-morphisms (Section 7.4): maps f: P → Q between the parameters of two morphisms A → B.

One of Learn obeys all three laws of Definition 7.1, and one of Para only the first:

    I: J(f(p), a) = I(p, a)
    U: V(f(p), a, b) = f(U(p, a, b))
    r: s(f(p), a, b) = r(p, a, b)
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from .._base.exceptions import CompositionError
from .._base.settings import whole_number
from .._base.states import trained
from .._category.learn import Learner
from .._category.para import Para
from .._checks.compare import read_tolerance
from .._checks.report import Findings, Report
from .._checks.samples import draw
from .._diagram import parameters
from .._diagram.diagram import Diagram
from .._diagram.parameters import Params
from .._training.model import Model
from ._transport import transport

_KEEPS = ("function", "learning")


class _Stage(NamedTuple):
    """A map on the states of consecutive parts, from the one numbered `start`."""

    start: int
    source: Diagram
    target: Diagram
    function: Callable[[Params], Params]


class TwoMorphism:
    """A map from the parameters of one learner or Para to those of another of the same type.

    Call it on a parameter, or on a `Model` of `source` for a new one of `target`.

    Args:
        source, target: Two Learners, or two Paras.
        function: From a parameter of `source` to one of `target`.
        keeps: What it is claimed to keep: the "function" or, by default for learners, the
            "learning". `check` tests that.

    Raises:
        TypeError: The two are not both Learners or both Paras.
        CompositionError: They differ in type.

    Examples:
        >>> import paralearn as plr
        >>> f = plr.para.scale()
        >>> doubled = plr.theory.TwoMorphism(f, f, lambda p: {"scale": 2 * p["scale"]})
        >>> doubled.check().holds
        {'I': False}
    """

    def __init__(
        self,
        source: Diagram,
        target: Diagram,
        function: Callable[[Params], Params],
        keeps: str | None = None,
    ) -> None:
        if not any(
            isinstance(source, kind) and isinstance(target, kind) for kind in (Learner, Para)
        ):
            raise TypeError(f"a 2-morphism joins two Learners or two Paras: {source!r}, {target!r}")
        if (source.dom, source.cod) != (target.dom, target.cod):
            raise CompositionError(
                f"a 2-morphism joins morphisms of one type; got {source.dom} -> {source.cod} and "
                f"{target.dom} -> {target.cod}"
            )
        if not callable(function):
            raise TypeError(f"a 2-morphism needs a function of the parameter; got {function!r}")
        learns = isinstance(source, Learner) and isinstance(target, Learner)
        if keeps not in (None, *_KEEPS[: 1 + learns]):
            raise ValueError(
                f"keeps must be 'function' or, for learners, 'learning'; got {keeps!r}"
            )
        self.source, self.target, self.keeps = source, target, keeps or _KEEPS[learns]
        self._stages: tuple[_Stage, ...] = (_Stage(0, source, target, function),)

    @staticmethod
    def identity(f: Diagram) -> "TwoMorphism":
        """The map that changes nothing.

        Examples:
            >>> import numpy as np
            >>> from paralearn import para
            >>> from paralearn.theory import TwoMorphism
            >>> TwoMorphism.identity(para.scale())({"scale": np.ones(1)})
            {'scale': array([1.])}
        """
        return TwoMorphism(f, f, dict)

    def __call__(self, p: Any) -> Any:
        if isinstance(p, Model):
            if not isinstance(self.target, Learner) or not _equal(p.learner, self.source):
                raise ValueError(
                    f"the model is of {p.learner!r}, not of the source {self.source!r}"
                )
            return p.successor(self.target, self(p.params))
        graph = self.source.graph
        states = list(parameters.snapshot(graph, parameters.check(graph, p)).values())
        for start, source, target, function in self._stages:
            own = slice(start, start + len(source.graph.owners))
            image = function(dict(zip(source.graph.owners, states[own], strict=True)))
            try:
                states[own] = parameters.check(target.graph, image).values()
            except ValueError as error:
                raise ValueError(
                    f"the map's result is no parameter of its target: {error}"
                ) from None
        return dict(zip(self.target.graph.owners, states, strict=True))

    def vertical(self, other: "TwoMorphism") -> "TwoMorphism":
        """This map and then `other`, whose source is this one's target.

        Raises:
            CompositionError: `other` starts elsewhere.

        Examples:
            >>> from paralearn import para
            >>> from paralearn.theory import TwoMorphism
            >>> f = para.scale()
            >>> double = TwoMorphism(f, f, lambda p: {"scale": 2 * p["scale"]})
            >>> f.to_vector(double.vertical(double)(f.from_vector([1.0]))).tolist()
            [4.0]
        """
        if not _equal(self.target, _two_morphism(other).source):
            raise CompositionError(
                f"cannot compose vertically: the first ends at {self.target!r}, and the second "
                f"starts at another, {other.source!r}"
            )
        return self._with(other, self.source, other.target, 0)

    def horizontal(self, other: "TwoMorphism") -> "TwoMorphism":
        """From `self.source >> other.source` to the like composite of targets. Also `>>`.

        Examples:
            >>> from paralearn import para
            >>> from paralearn.theory import TwoMorphism
            >>> same = TwoMorphism.identity(para.scale())
            >>> (same >> same).target
            <Para R(1) -> R(1): scale, scale_2>
        """
        ends = self.source >> _two_morphism(other).source, self.target >> other.target
        return self._with(other, *ends, len(self.target.graph.owners))

    def tensor(self, other: "TwoMorphism") -> "TwoMorphism":
        """From `self.source @ other.source` to the like product of targets. Also `@`.

        Examples:
            >>> from paralearn import para
            >>> from paralearn.theory import TwoMorphism
            >>> same = TwoMorphism.identity(para.scale())
            >>> (same @ same).target
            <Para R(1) @ R(1) -> R(1) @ R(1): scale, scale_2>
        """
        ends = self.source @ _two_morphism(other).source, self.target @ other.target
        return self._with(other, *ends, len(self.target.graph.owners))

    __rshift__, __matmul__ = horizontal, tensor

    def _with(self, other: "TwoMorphism", source: Any, target: Any, shift: int) -> "TwoMorphism":
        both = TwoMorphism(source, target, dict, min(self.keeps, other.keeps, key=_KEEPS.index))
        both._stages = (*self._stages, *(s._replace(start=s.start + shift) for s in other._stages))
        return both

    def under(self, rule: Callable[[Para], Learner]) -> "TwoMorphism":
        """The same map of weights, between the learners that a rule such as `Backprop()` makes.

        It is sure to keep only the function: `under(L).check()` says whether it survives L.
        An optimiser's moments follow the map's linear part.

        Raises:
            TypeError: This map is not between Paras.

        Examples:
            >>> import paralearn as plr
            >>> from paralearn.theory import TwoMorphism
            >>> TwoMorphism.identity(plr.para.scale()).under(plr.Backprop()).target
            <Learner R(1) -> R(1): scale>
        """
        if not isinstance(self.source, Para) or not isinstance(self.target, Para):
            raise TypeError("only a 2-morphism between Paras has an image under a rule")
        source, target = rule(self.source), rule(self.target)

        def function(p: Params) -> Params:
            weights = {key: p[key]["weights"] for key in self.source.graph.owners}

            def image(numbers: Params, each: Callable[[Any], Any]) -> Params:
                filled = jax.tree.map(lambda w, x: w if x is None else each(x), weights, numbers)
                return trained(self(filled))

            def change(trees: Params, power: int) -> Params:
                if not power:
                    return self(weights)
                moved, origin = (
                    image(trees, lambda x: x ** (1 / power)),
                    image(trees, np.zeros_like),
                )
                return jax.tree.map(lambda x, zero: (x - zero) ** power, moved, origin)

            return transport(source.graph, target.graph, p, change)

        return TwoMorphism(source, target, function, "function")

    def check(
        self,
        params: Params | None = None,
        inputs: Sequence[Any] | None = None,
        targets: Sequence[Any] | None = None,
        *,
        samples: int = 10,
        seed: int = 0,
        tolerance: float | None = None,
    ) -> Report:
        """Test the laws "I", "U" and "r", or for Paras just "I", keeping counterexamples.

        A learner starts from `params`, or from `init(seed)`, and learns each sample in turn; a
        Para's parameter is perturbed. `inputs` and `targets` are lists of values to draw from,
        and are random where they are left out.

        Args:
            params, inputs, targets: As above.
            samples: How many examples it tries.
            seed: Draws them.
            tolerance: As in `equivalent`.

        Returns:
            A `Report`.

        Examples:
            >>> from paralearn import para
            >>> from paralearn.theory import TwoMorphism
            >>> TwoMorphism.identity(para.scale()).check().holds
            {'I': True}
        """
        count, tolerance = whole_number(samples, "samples", 1), read_tolerance(tolerance)
        f: Any = self.source
        g: Any = self.target
        learns = isinstance(f, Learner) and isinstance(g, Learner)
        rng, dtype = np.random.default_rng(seed), parameters.precision(params)
        p = parameters.check(f.graph, f.init(seed) if params is None else params)
        p = parameters.in_precision(f.graph, p, dtype)
        xs = draw(f.dom, inputs, count, rng, dtype, "inputs")
        ys = draw(f.cod, targets, count, rng, dtype, "targets") if learns else [None] * count
        found = Findings()
        for a, b in zip(xs, ys, strict=True):
            q = self(p)
            sides = {"I": (g.implement(q, a), f.implement(p, a))}
            if learns:
                following = f.update(p, a, b)
                sides["U"] = _plain(g, g.update(q, a, b)), _plain(g, self(following))
                sides["r"] = g.request(q, a, b), f.request(p, a, b)
            else:
                following = _perturbed(f, p, rng)
            for law, (left, right) in sides.items():
                found.law(law, {"p": p, "a": a, "b": b}, left, right, tolerance)
            p = following
        return found.report()

    def __repr__(self) -> str:
        return f"<TwoMorphism {self.source!r} => {self.target!r}, keeping the {self.keeps}>"


def _two_morphism(other: Any) -> TwoMorphism:
    if not isinstance(other, TwoMorphism):
        raise CompositionError(f"a TwoMorphism composes only with a TwoMorphism; got {other!r}")
    return other


def _equal(f: Diagram, g: Diagram) -> bool:
    fields = "wires", "nodes", "groups", "inputs", "outputs"
    return all(getattr(f.graph, name) == getattr(g.graph, name) for name in fields)


def _plain(f: Diagram, p: Params) -> Params:
    return {key: node.box.export(p[key]) for key, node in f.graph.owners.items()}


def _perturbed(f: Para, p: Params, rng: np.random.Generator) -> Params:
    def moved(box: Any, state: Any) -> Any:
        def noise(w: Any) -> Any:
            return rng.normal(0, 0.3, np.shape(w)).astype(w.dtype)

        return box.move(state, jax.tree.map(noise, box.trainable(state)))

    return {key: moved(node.box, p[key]) for key, node in f.graph.owners.items()}
