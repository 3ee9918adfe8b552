"""Learners that need no derivatives, and adapters to and from other libraries."""

import importlib
from typing import TYPE_CHECKING, Any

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
    from ._black_box import black_box
    from ._equinox import from_equinox
    from ._flax import from_flax
    from ._modules import to_module
    from ._pretrained import image_encoder, text_encoder
    from ._sklearn import from_sklearn
    from ._solver import solver
    from ._torch import from_torch
    from ._trees.part import trees

# Each is imported on first use. Those in `_training` need the engine, which is built on this.
_HOMES = {
    "as_function": ".._training.functions",
    "as_jax": ".._training.functions",
    "bag": ".._training.bag",
    "black_box": "._black_box",
    "blend": ".._training.blend",
    "from_equinox": "._equinox",
    "from_flax": "._flax",
    "from_sklearn": "._sklearn",
    "from_torch": "._torch",
    "image_encoder": "._pretrained",
    "solver": "._solver",
    "text_encoder": "._pretrained",
    "to_module": "._modules",
    "trees": "._trees",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
