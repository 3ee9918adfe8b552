"""Whether two learners are equivalent (Section 2), and whether a rule is a functor."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.arrays import Tree
from .._base.exceptions import CompositionError
from .._base.settings import real_number, whole_number
from .._category.implementation import Implementation
from .._category.learn import Learner
from .._category.nnet import NNet
from .._category.para import Para
from .._diagram import parameters, values
from .._diagram.parameters import Params
from .._diagram.spaces import Space
from ..protocol import Nested
from ..rules._rule import OneLayerWarning
from . import samples
from .compare import difference, record
from .report import WHOLE, Failure, Report, Skipped

Translation = Callable[[Params], Params]


def equivalent(
    f: Learner,
    g: Learner,
    X: Any = None,
    Y: Any = None,
    *,
    translate: Translation | None = None,
    steps: int = 8,
    tolerance: float | None = None,
    seed: int = 0,
) -> Report:
    """Train two learners side by side, and report where their I, U or r first differ.

    Learners are equivalent when a bijection of their parameters respects all three.

    Args:
        X, Y: Examples, as for `fit`, in place of random ones. A `Set` needs them.
        translate: That bijection, from f's parameter to g's. Without it two are tried: each
            learner's own `init(seed)`, and the same trainable numbers in both.
        steps: How many examples they learn from.
        tolerance: How far numbers may differ, relative to 1 + the largest in their array. The
            default is 3e-5 in float32 and 1e-10 in float64.
        seed: Draws the samples and the first parameters.

    Returns:
        A `theory.Report`. A failure's `check` is "types", "implement", "update" or "request".

    Raises:
        TypeError: `f` or `g` is not a Learner.

    Examples:
        >>> import paralearn as plr
        >>> L, f = plr.Backprop(0.1), plr.para.scale()
        >>> plr.equivalent(L(f >> f), L(f) >> L(f))
        ok
    """
    for learner in (f, g):
        if not isinstance(learner, Learner):
            raise TypeError(f"equivalent takes two Learners; got {learner!r}")
    steps = whole_number(steps, "steps", 1)
    if not (_same(f.dom, g.dom) and _same(f.cod, g.cod)):
        problem = f"one is {f.dom} -> {f.cod}, and the other {g.dom} -> {g.cod}"
        return Report((Failure(WHOLE, "types", problem, {}),), (), ((WHOLE, "types"),))
    p = f.init(seed)
    dtype = parameters.precision(p)
    if tolerance is None:
        tolerance = 3e-5 if dtype == np.float32 else 1e-10
    race = _Race(f, g, X, Y, steps, real_number(tolerance, "tolerance"), seed, dtype)
    if translate is not None:
        return race.report(race.run(p, translate(p), translate))
    q = g.init(seed)
    failures = race.run(p, q)
    numbers, others = f.to_vector(p), g.to_vector(q)
    if failures and numbers.shape == others.shape and not np.array_equal(numbers, others):
        failures = race.run(p, g.from_vector(numbers, seed))
    return race.report(failures)


def _same(first: Space, second: Space) -> bool:
    flat = first.is_vector and second.is_vector
    return first.size == second.size if flat else first.wires == second.wires


def _flat(space: Space, value: Any) -> Any:
    """Vector wires as one vector, which reads the same however they are cut."""
    return values.join(value) if space.is_vector and len(space) > 1 else value


class _Race:
    def __init__(
        self,
        f: Learner,
        g: Learner,
        X: Any,
        Y: Any,
        steps: int,
        tolerance: float,
        seed: int,
        dtype: Any,
    ) -> None:
        self.f, self.g, self.steps, self.tolerance, self.dtype = f, g, steps, tolerance, dtype
        self.rng = np.random.default_rng(seed)
        self.inputs, self.targets = samples.examples(f.graph, X, Y, steps + 1, self.rng, dtype)
        for wire, batch in zip(f.dom, self.inputs, strict=True):
            if batch is None:
                raise ValueError(f"{wire} cannot be sampled; pass examples as X and Y")
        blind = [wire for wire in f.cod if not wire.numeric and Y is None]
        self.skipped = tuple(
            Skipped(WHOLE, "targets", f"only their own outputs were tried on {wire}; pass Y")
            for wire in blind
        )

    def report(self, failures: tuple[Failure, ...]) -> Report:
        # The first difference ends the race, so the other functions were not tried in full.
        checks = [each.check for each in failures] or ["implement", "update", "request"]
        return Report(failures, self.skipped, tuple((WHOLE, x) for x in ("types", *checks)))

    def run(
        self, p: Params, q: Params, translate: Translation | None = None
    ) -> tuple[Failure, ...]:
        f, g = self.f, self.g
        for step in range(self.steps):
            a, other = (_flat(f.dom, values.row_of(f.dom, self.inputs, step + k)) for k in (0, 1))
            output = f.implement(p, a)
            example = {"p": p, "q": q, "a": a}
            if change := self._differ(f.cod, output, g.cod, g.implement(q, a)):
                problem = f"their outputs differ after {step} steps: {change}"
                return (Failure(WHOLE, "implement", problem, example),)
            example["b"] = b = _flat(f.cod, self._target(output, step))
            changes = {
                "request": self._differ(f.dom, f.request(p, a, b), g.dom, g.request(q, a, b))
            }
            p, q = f.update(p, a, b), g.update(q, a, b)
            # States need not look alike, so an update is judged by what it then predicts.
            after = (
                self._differ(f.cod, f.implement(p, x), g.cod, g.implement(q, x)) for x in (a, other)
            )
            if change := next(filter(None, after), None):
                changes["update"] = f"they then predict {change}"
            elif translate is not None:
                expected, found = (record(g.to_vector(x)) for x in (translate(p), q))
                change = difference(expected, found, self.tolerance)
                changes["update"] = change and f"their numbers become {change}"
            failures = tuple(
                Failure(WHOLE, role, f"their {role}s differ at step {step + 1}: {change}", example)
                for role in ("update", "request")
                if (change := changes.get(role))
            )
            if failures:
                return failures
        return ()

    def _differ(self, space: Space, value: Any, other_space: Space, other: Any) -> str | None:
        records = record(_flat(space, value)), record(_flat(other_space, other))
        return difference(*records, self.tolerance)

    def _target(self, output: Any, step: int) -> Any:
        graph, cod = self.f.graph, self.f.cod
        if self.targets is not None:
            return values.row_of(cod, self.targets, step)
        outputs = values.stack(cod, [output], self.dtype, "the output")
        targets = tuple(
            samples.target(graph.wires[w], graph.error_on(w), batch, self.rng)
            for w, batch in zip(graph.outputs, outputs, strict=True)
        )
        return values.row_of(cod, targets, 0)


@dataclass(frozen=True, eq=False)
class _Opaque(Nested):
    """The same morphism of Para as `body`, in one box that shows nothing of how it was cut."""

    body: Para
    seed: int
    name = "opaque"

    def derive(self) -> dict[str, Any]:
        return super().derive() | {"deep": False}

    def diagram_inside(self) -> None:  # type: ignore[override]
        return None

    def init(self, seed: int) -> Tree:
        # The body's own start, so that any random state in it, such as dropout's, is the same.
        return self.body.init(self.seed)


def is_functor(
    rule: Callable[[Para], Learner], f: Para | None = None, g: Para | None = None, *, seed: int = 0
) -> Report:
    """Test whether a rule, such as `Backprop(0.1)`, is a monoidal functor Para → Learn.

    A functor gives equivalent learners for a diagram and for the same function as one opaque box,
    for `rule(f >> g)` and `rule(f) >> rule(g)`, and for `rule(f @ g)` and `rule(f) @ rule(g)`.
    A failure's `part` is the law: "collapse", "series" or "parallel".

    Args:
        f, g: The Paras to try; by default, two small sigmoid layers. With f alone, only the
            collapse is tried.
        seed: Draws the samples and the first parameters.

    Returns:
        A `theory.Report`.

    Raises:
        TypeError: `rule` is a class and not an instance, or `f` or `g` is not a Para.

    Examples:
        >>> import paralearn as plr
        >>> f = plr.para.scale()
        >>> plr.is_functor(plr.rules.FeedbackAlignment(0.1), f, f).failures[0].part
        'collapse'
    """
    if isinstance(rule, type) or not callable(rule):
        raise TypeError(f"is_functor takes a rule with its settings, as Backprop(); got {rule!r}")
    if f is None and g is None:
        f = g = Implementation("sigmoid")(NNet.full(3, 3))
    if not isinstance(f, Para) or not isinstance(g, Para | None):
        raise TypeError(f"is_functor tries a rule on one or two Paras; got {f!r} and {g!r}")
    f = whole = f.unfreeze()
    laws, skipped = {}, []
    if g is None:
        skipped += [Skipped(law, "law", "it needs a second Para") for law in ("series", "parallel")]
    else:
        g = g.unfreeze()
        try:
            whole = f >> g
        except CompositionError as error:
            whole = f @ g
            skipped.append(Skipped("series", "law", str(error)))
        else:
            laws["series"] = rule(whole), rule(f) >> rule(g)
        laws["parallel"] = rule(f @ g), rule(f) @ rule(g)
    with warnings.catch_warnings(action="ignore", category=OneLayerWarning):
        collapsed = rule(Para.of(_Opaque(whole, seed)))
    laws = {"collapse": (rule(whole), collapsed), **laws}
    failures, tried = [], []
    for law, (left, right) in laws.items():
        report = equivalent(left, right, translate=_same_numbers(left, right, seed), seed=seed)
        failures += [failure._replace(part=law) for failure in report.failures]
        tried += [(law, check) for _, check in report.tried]
    return Report(tuple(failures), tuple(skipped), tuple(tried))


def _same_numbers(f: Learner, g: Learner, seed: int) -> Translation:
    return lambda p: g.from_vector(f.to_vector(p), seed)
