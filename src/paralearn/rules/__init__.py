"""Other ways to learn (Section 7.1). A rule takes Backprop's arguments and makes a Para learn."""

from ._angles import angles
from ._direct import DirectFeedback
from ._feedback import FeedbackAlignment, SignSymmetry
from ._layer import Layer
from ._rule import Rule
from ._target import TargetPropagation

__all__ = [
    "DirectFeedback",
    "FeedbackAlignment",
    "Layer",
    "Rule",
    "SignSymmetry",
    "TargetPropagation",
    "angles",
]
