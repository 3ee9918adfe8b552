"""Dreaming, lenses and spans, open games, 2-morphisms and growth, and bounds."""

from ._angles import angles
from ._bounds import Bound, bounds
from ._decisions import decision, payoffs
from ._descent import safe_step
from ._dreaming import dream
from ._games import Game
from ._growth import deepen, permute, widen
from ._lenses import check_lens, field, lens
from ._search import grow
from ._spans import Span
from ._two_morphisms import TwoMorphism

__all__ = [
    "Bound",
    "Game",
    "Span",
    "TwoMorphism",
    "angles",
    "bounds",
    "check_lens",
    "decision",
    "deepen",
    "dream",
    "field",
    "grow",
    "lens",
    "payoffs",
    "permute",
    "safe_step",
    "widen",
]
