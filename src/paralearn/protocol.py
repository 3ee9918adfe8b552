"""What it takes to write a new kind of part, function, wire or error."""

from ._category.boxes import Batch, Function, Part
from ._category.errors import Error
from ._category.gradient import Gradient
from ._category.messages import Feedback, Request, Slope
from ._category.registry import saveable
from ._category.spaces import Wire
from .para._sequences import Padded

__all__ = [
    "Batch",
    "Error",
    "Feedback",
    "Function",
    "Gradient",
    "Padded",
    "Part",
    "Request",
    "Slope",
    "Wire",
    "saveable",
]
