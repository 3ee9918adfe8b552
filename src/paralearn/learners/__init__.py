"""Learners that need no derivatives, and adapters to and from other libraries."""

from ._black_box import black_box
from ._functions import as_function, as_jax
from ._jax_modules import from_equinox, from_flax
from ._sklearn import from_sklearn
from ._solver import solver
from ._torch import from_torch
from ._trees import trees

__all__ = [
    "as_function",
    "as_jax",
    "black_box",
    "from_equinox",
    "from_flax",
    "from_sklearn",
    "from_torch",
    "solver",
    "trees",
]
