"""Dreaming, lenses and spans, open games, 2-morphisms and growth, and bounds."""

from .._checks.report import Report
from .._checks.stand_ins import reference_of
from ._angles import angles
from ._bounds import Bound, bounds
from ._decisions import decision, payoffs
from ._descent import safe_step
from ._dreaming import dream
from ._games import Game
from ._growth import deepen, permute, widen
from ._known import LocalBound, Neurons, bound_of, curvature_of, neurons_of
from ._lenses import check_lens, field, lens
from ._search import grow
from ._spans import Span
from ._two_morphisms import TwoMorphism

__all__ = [
    "Bound",
    "Game",
    "LocalBound",
    "Neurons",
    "Report",
    "Span",
    "TwoMorphism",
    "angles",
    "bound_of",
    "bounds",
    "check_lens",
    "curvature_of",
    "decision",
    "deepen",
    "dream",
    "field",
    "grow",
    "lens",
    "neurons_of",
    "payoffs",
    "permute",
    "reference_of",
    "safe_step",
    "widen",
]
