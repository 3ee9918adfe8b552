"""Spans of lenses, A ← S → B, and the functor into them from Learn (Fong and Johnson, 2019)."""

import itertools
from collections.abc import Sequence
from typing import Any

from .._base.exceptions import CompositionError
from .._category.learn import Learner
from .._category.wiring import identity
from .._checks.compare import difference
from .._diagram.spaces import Set, Space
from .._diagram.values import pack
from ._lenses import lens, require_lens
from ._seams import in_parallel, in_series


class Span:
    """Two lenses out of one space, the apex. The left one must obey PutGet.

    `f @ g` has the product of their apexes. `f >> g` has the pullback: the pairs (s, t) on which
    `f.right` and `g.left` get the same value. Either way a point is a flat tuple, with an item for
    each wire of each apex in the order written.

    Attributes:
        left, right: The two lenses.
        apex, dom, cod: Where both start, where the left ends, and where the right ends.

    Raises:
        CompositionError: The two lenses start from different spaces.

    Examples:
        >>> import paralearn as plr
        >>> f = plr.Backprop()(plr.para.scale())
        >>> plr.theory.Span.of(f).right.implement({}, (f.from_vector([2.0]), [3]))
        array([6.], dtype=float32)
    """

    def __init__(self, left: Learner, right: Learner) -> None:
        require_lens(left, "a span's left leg")
        require_lens(right, "a span's right leg")
        if left.dom != right.dom:
            raise CompositionError(
                f"a span's legs must start from one apex; got {left.dom} and {right.dom}"
            )
        self.left, self.right = left, right
        self.apex, self.dom, self.cod = left.dom, left.cod, right.cod
        #: The spans that this one is a series of, and the learner that it is the image of.
        self._stages: tuple[Span, ...] = (self,)
        self._learner: Learner | None = None

    @staticmethod
    def of(f: Learner) -> "Span":
        """A ← P × A → B. A point is a pair (p, a); the right leg has get I and put (U, r).

        Raises:
            TypeError: `f` is not a Learner.

        Examples:
            >>> import paralearn as plr
            >>> from paralearn.theory import Span
            >>> f = plr.Backprop()(plr.para.scale())
            >>> Span.of(f).left.implement({}, (f.init(), [3])).tolist()
            [3.0]
        """
        if not isinstance(f, Learner):
            raise TypeError(f"Span.of takes a Learner; got {f!r}")
        apex = Set(f"P × {f.dom}")

        def learn(point: Any, b: Any) -> Any:
            p, a = _pair(point)
            return f.update(p, a, b), f.request(p, a, b)

        span = Span(
            lens(apex, f.dom, lambda s: _pair(s)[1], lambda s, a: (_pair(s)[0], a), "left"),
            lens(apex, f.cod, lambda s: f.implement(*_pair(s)), learn, "right"),
        )
        span._learner = f
        return span

    @staticmethod
    def identity(space: Space) -> "Span":
        """The span whose legs are both the identity.

        Examples:
            >>> from paralearn import R
            >>> from paralearn.theory import Span
            >>> Span.identity(R(2)).apex
            R(2)
        """
        span = Span(identity(space), identity(space))
        span._learner = identity(space)
        return span

    def then(self, other: "Span") -> "Span":
        """Composition over the pullback.

        Raises:
            CompositionError: The types do not meet, or the two disagree on the error between them.

        Examples:
            >>> import paralearn as plr
            >>> from paralearn.theory import Span
            >>> f = plr.Backprop()(plr.para.scale())
            >>> double = f.from_vector([2.0])
            >>> span = Span.of(f) >> Span.of(f)
            >>> span.right.implement({}, ((double, [3]), (double, [6]))).tolist()
            [12.0]
        """
        learner = in_series(self._learner, _span(other)._learner)
        *stages, last = self._stages
        if self.cod != other.dom:
            last = Span(last.left, last.right >> identity(other.dom))
        pullback = _Pullback((*stages, last, *other._stages))
        span = Span(
            lens(pullback.apex, self.dom, pullback.get_left, pullback.put_left, "left"),
            lens(pullback.apex, other.cod, pullback.get_right, pullback.put_right, "right"),
        )
        span._stages, span._learner = pullback.stages, learner
        return span

    def tensor(self, other: "Span") -> "Span":
        """Both spans side by side. Also `@`.

        Examples:
            >>> from paralearn import R
            >>> from paralearn.theory import Span
            >>> (Span.identity(R(2)) @ Span.identity(R(3))).cod
            R(2) @ R(3)
        """
        span = Span(self.left @ _span(other).left, self.right @ other.right)
        span._learner = in_parallel(self._learner, other._learner)
        return span

    __rshift__, __matmul__ = then, tensor

    def __repr__(self) -> str:
        return f"<Span {self.dom} <- {self.apex} -> {self.cod}>"


def _pair(point: Any) -> tuple[Any, Any]:
    if not isinstance(point, tuple | list) or len(point) != 2:
        raise ValueError(f"a point of a learner's span is a pair (p, a); got {point!r:.80}")
    return point[0], point[1]


def _span(other: Any) -> Span:
    if not isinstance(other, Span):
        raise CompositionError(f"a Span composes only with a Span, as from Span.of; got {other!r}")
    return other


class _Pullback:
    """The legs of a series of spans."""

    def __init__(self, stages: tuple[Span, ...]) -> None:
        self.stages = stages
        self.apex = Space.of([wire for stage in stages for wire in stage.apex])

    def _split(self, point: Any) -> list[Any]:
        items = iter((point,) if len(self.apex) == 1 else point)
        states = [pack(list(itertools.islice(items, len(stage.apex)))) for stage in self.stages]
        for i, (first, second) in enumerate(itertools.pairwise(self.stages)):
            gives = first.right.implement({}, states[i])
            takes = second.left.implement({}, states[i + 1])
            if difference(gives, takes, None):
                raise ValueError(
                    f"the point is not in the pullback: span {i} gives {gives!r:.80}, but span "
                    f"{i + 1} is at {takes!r:.80}"
                )
        return states

    def _realigned(self, states: Sequence[Any]) -> Any:
        """The point that agrees with the first state. PutGet on the left legs makes it one."""
        items: list[Any] = []
        state = states[0]
        for i, stage in enumerate(self.stages):
            if i:
                state = stage.left.request(
                    {}, states[i], self.stages[i - 1].right.implement({}, state)
                )
            items.extend((state,) if len(stage.apex) == 1 else state)
        return pack(items)

    def get_left(self, point: Any) -> Any:
        return self.stages[0].left.implement({}, self._split(point)[0])

    def get_right(self, point: Any) -> Any:
        return self.stages[-1].right.implement({}, self._split(point)[-1])

    def put_left(self, point: Any, a: Any) -> Any:
        first, *rest = self._split(point)
        return self._realigned([self.stages[0].left.request({}, first, a), *rest])

    def put_right(self, point: Any, b: Any) -> Any:
        states = self._split(point)
        for i, stage in reversed(list(enumerate(self.stages))):
            states[i] = stage.right.request({}, states[i], b)
            b = stage.left.implement({}, states[i])
        # A right leg need not obey PutGet, so what it now gets may not be what was put.
        return self._realigned(states)
