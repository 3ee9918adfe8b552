"""Other ways to learn (Section 7.1). A rule takes Backprop's arguments and makes a Para learn."""

import importlib
from typing import TYPE_CHECKING, Any

from ._direct import DirectFeedback
from ._feedback import FeedbackAlignment, SignSymmetry
from ._layer import Layer
from ._network import Network, NetworkRule
from ._predictive import PredictiveCoding
from ._rule import Rule
from ._target import TargetPropagation

__all__ = [
    "DirectFeedback",
    "FeedbackAlignment",
    "Layer",
    "Network",
    "NetworkRule",
    "PredictiveCoding",
    "Rule",
    "SignSymmetry",
    "TargetPropagation",
    "angles",
]


if TYPE_CHECKING:
    from ..theory._angles import angles


def __getattr__(name: str) -> Any:
    # It examines a Model, which is built on this package.
    if name in ("angles",):
        return getattr(importlib.import_module("paralearn.theory._angles"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
