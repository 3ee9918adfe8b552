"""The stock of parametrised functions."""

from .._category.para import tie
from ._constants import constant, factor
from ._convolution import conv, max_pool, mean_pool
from ._embedding import embedding
from ._generators import activation, add, bias, copy, dense, discard, linear, scale, zero
from ._layers import dropout, flatten, layer_norm, reshape

__all__ = [
    "activation",
    "add",
    "bias",
    "constant",
    "conv",
    "copy",
    "dense",
    "discard",
    "dropout",
    "embedding",
    "factor",
    "flatten",
    "layer_norm",
    "linear",
    "max_pool",
    "mean_pool",
    "reshape",
    "scale",
    "tie",
    "zero",
]
