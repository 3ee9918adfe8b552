"""The stock of parametrised functions."""

from .._category.para import tie
from ._cells import elman, gru
from ._constants import constant, factor
from ._convolution import conv, max_pool, mean_pool
from ._embedding import embedding
from ._fixed_point import fixed_point
from ._generators import activation, add, bias, copy, dense, discard, linear, scale, zero
from ._layers import dropout, flatten, layer_norm, reshape
from ._recurrent import delayed_trace, each, last
from ._residual import residual

__all__ = [
    "activation",
    "add",
    "bias",
    "constant",
    "conv",
    "copy",
    "delayed_trace",
    "dense",
    "discard",
    "dropout",
    "each",
    "elman",
    "embedding",
    "factor",
    "fixed_point",
    "flatten",
    "gru",
    "last",
    "layer_norm",
    "linear",
    "max_pool",
    "mean_pool",
    "reshape",
    "residual",
    "scale",
    "tie",
    "zero",
]
