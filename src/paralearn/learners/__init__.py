"""Learners that need no derivatives, and adapters to and from other libraries."""

import importlib
from typing import TYPE_CHECKING, Any

from ._black_box import black_box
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


if TYPE_CHECKING:
    from .._training.functions import as_function, as_jax


def __getattr__(name: str) -> Any:
    # They take a Model, which is built on this package.
    if name in ("as_function", "as_jax"):
        return getattr(importlib.import_module("paralearn._training.functions"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
