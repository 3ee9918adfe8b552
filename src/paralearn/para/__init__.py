"""The stock of parametrised functions."""

from ..protocol import add, bias, copy, discard, scale, tie, zero
from ._arithmetic import concatenate, multiply
from ._attention import attention
from ._batch_norm import batch_norm
from ._cells import elman, gru
from ._constants import constant, factor
from ._convolution import conv, max_pool, mean_pool
from ._embedding import embedding, unembedding
from ._fixed_point import fixed_point
from ._layers import dropout, flatten, layer_norm, noise, reshape
from ._linear import activation, dense, linear
from ._penalty import penalty
from ._recurrent import delayed_trace, each, last
from ._residual import residual
from ._upsample import upsample

__all__ = [
    "activation",
    "add",
    "attention",
    "batch_norm",
    "bias",
    "concatenate",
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
    "multiply",
    "noise",
    "penalty",
    "reshape",
    "residual",
    "scale",
    "tie",
    "unembedding",
    "upsample",
    "zero",
]
