"""The modules whose classes a model file may name."""

import importlib

# A fixed list: nothing in a file decides what is imported. None of these may need an extra.
_MODULES = (
    "_category.levels",
    "learners",
    "manifolds",
    "optimizers",
    "para",
    "protocol",
    "rules",
    "schedules",
    "theory",
)


def register_stock() -> None:
    for module in _MODULES:
        importlib.import_module(f"paralearn.{module}")
