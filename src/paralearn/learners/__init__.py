"""Learners that need no derivatives, and adapters to and from other libraries."""

import importlib
from typing import TYPE_CHECKING, Any

from ._black_box import black_box
from ._equinox import from_equinox
from ._flax import from_flax
from ._modules import to_module
from ._pretrained import image_encoder, text_encoder
from ._sklearn import from_sklearn
from ._solver import solver
from ._torch import from_torch
from ._trees.part import trees

__all__ = [
    "as_function",
    "as_jax",
    "bag",
    "black_box",
    "blend",
    "from_equinox",
    "from_flax",
    "from_sklearn",
    "from_torch",
    "image_encoder",
    "solver",
    "text_encoder",
    "to_module",
    "trees",
]


if TYPE_CHECKING:
    from .._training.bag import bag
    from .._training.blend import blend
    from .._training.functions import as_function, as_jax

# These take a Model, or run their members through the engine, which is built on this package.
_LATER = {"as_function": "functions", "as_jax": "functions", "bag": "bag", "blend": "blend"}


def __getattr__(name: str) -> Any:
    if name not in _LATER:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"paralearn._training.{_LATER[name]}"), name)
