"""The stock of parametrised functions."""

from .._category.para import tie
from ._constants import constant, factor
from ._generators import activation, add, bias, copy, dense, discard, linear, scale, zero

__all__ = [
    "activation",
    "add",
    "bias",
    "constant",
    "copy",
    "dense",
    "discard",
    "factor",
    "linear",
    "scale",
    "tie",
    "zero",
]
