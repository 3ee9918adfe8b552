"""How slopes go back through a layer under each stock rule."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ... import rules
from ..._base.arrays import Tree
from .compiler import Ref
from .forms import Form, laid_out
from .language import Value, where


class Way(NamedTuple):
    """An array, each of whose vectors is first put through any `formula`, with its `numbers`."""

    start: Ref
    formula: Any = None
    numbers: tuple[Any, ...] = ()


class Route:
    """Backpropagation: through the layer's own weights."""

    #: Whether any slope goes back, and whether it goes through other weights.
    sends, swaps = True, False

    def fixed(self, own: Tree, forms: Mapping[str, Form], dtype: Any) -> dict[str, np.ndarray]:
        """What kernels read of the rule's state, for each of the layer's arrays."""
        return {}

    def through(self, weights: Ref, fixed: Ref) -> Way:
        """What stands for one of the layer's arrays on the way back."""
        return Way(weights)


class _Nothing(Route):
    sends = False


class _Feedback(Route):
    swaps = True

    def fixed(self, own: Tree, forms: Mapping[str, Form], dtype: Any) -> dict[str, np.ndarray]:
        return {name: laid_out(form, own["feedback"][name], dtype) for name, form in forms.items()}

    def through(self, weights: Ref, fixed: Ref) -> Way:
        return Way(fixed)


def _signs(weights: Value, scale: Value) -> tuple[Value]:
    return (where(weights > 0, scale, where(weights < 0, -scale, 0)),)


class _Signs(Route):
    swaps = True

    def fixed(self, own: Tree, forms: Mapping[str, Form], dtype: Any) -> dict[str, np.ndarray]:
        return {name: np.array([own["scale"][name]], dtype) for name in forms}

    def through(self, weights: Ref, fixed: Ref) -> Way:
        return Way(weights, _signs, (fixed,))


#: By the exact class of the rule. Backpropagation has none.
ROUTES: dict[type, Route] = {
    type(None): Route(),
    rules.Rule: Route(),
    rules.FeedbackAlignment: _Feedback(),
    rules.SignSymmetry: _Signs(),
    rules.DirectFeedback: _Nothing(),
}
