"""The stock of parametrised functions."""

from ..protocol import add, bias, copy, discard, scale, tie, zero
from ._cells import elman, gru
from ._constants import constant, factor
from ._convolution import conv, max_pool, mean_pool
from ._embedding import embedding
from ._fixed_point import fixed_point
from ._layers import dropout, flatten, layer_norm, reshape
from ._linear import activation, dense, linear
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
