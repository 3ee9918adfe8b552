"""The bounds of single stock boxes."""

import math
from typing import NamedTuple

import numpy as np

from .._base.arrays import Array, Tree
from .._category.bimonoid import Add, Bias, Copy, Scale
from .._category.layers import Activation, Connections, Dense, SparseAffine
from .._diagram.boxes import Function
from ..para._constants import Constant
from ..para._convolution import Conv, Pool, Windows
from ..para._layers import Dropout, Reshape
from ..para._linear import Linear


class Local(NamedTuple):
    """Bounds for each output wire of a box that is g(a) + B(p, a) + C(p), B bilinear, C linear."""

    #: In the input, at the current parameter.
    lipschitz: float
    smoothness: float = 0.0
    #: |B(p, a)| ≤ mixed·|p|·|a| and |C(p)| ≤ bias·|p|, where B and C read different entries of p.
    mixed: float = 0.0
    bias: float = 0.0


# The largest |σ′| and |σ″|, rounded up.
SLOPES = {
    "identity": (1.0, 0.0),
    "sigmoid": (0.25, 0.09623),
    "tanh": (1.0, 0.76981),
    "relu": (1.0, math.inf),
    "leaky_relu": (1.0, math.inf),
    "elu": (1.0, 1.0),
    "gelu": (1.12891, 0.79789),
    "silu": (1.09984, 0.5),
    "softplus": (1.0, 0.25),
    "sin": (1.0, 1.0),
}


def local_bound(box: Function, weights: Tree) -> Local | None:
    match box:
        case Dense():
            return Local(_spectral(weights["W"]), mixed=1.0, bias=1.0)
        case SparseAffine():
            return Local(_sparse_spectral(box.layer, weights["W"]), mixed=1.0, bias=1.0)
        case Conv():
            overlap, kernel = _overlap(box.windows), weights["W"].reshape(-1, box.channels)
            windows = math.prod(box.windows.grid)
            return Local(overlap * _spectral(kernel), mixed=overlap, bias=math.sqrt(windows))
        case Pool() if box.kind == "max":
            return Local(_overlap(box.windows), math.inf)
        case Pool():
            entries = math.prod(box.windows.size) if box.padding == "valid" else 1
            return Local(_overlap(box.windows) / math.sqrt(entries))
        case Activation() if isinstance(box.function, str) and box.function in SLOPES:
            return Local(*SLOPES[box.function])
        case Scale():
            return Local(abs(weights.item()), mixed=1.0)
        case Bias() | Constant():
            return Local(0.0, bias=1.0)
        case Linear():
            return Local(_spectral(box.matrix))
        case Add():
            return Local(math.sqrt(box.count))
        case Copy() | Reshape() | Dropout():  # The bounds are of predicting, with dropout off.
            return Local(1.0)
    return None


def _spectral(matrix: Array) -> float:
    return float(np.linalg.norm(np.asarray(matrix, float), 2)) if matrix.size else 0.0


def _sparse_spectral(layer: Connections, weights: Array) -> float:
    """The lesser of the Frobenius norm and √(largest row sum × largest column sum)."""
    sizes = abs(np.asarray(weights, float))
    sums = (np.bincount(ends, sizes).max(initial=0) for ends in (layer.sources, layer.targets))
    return min(float(np.linalg.norm(sizes)), math.sqrt(math.prod(sums)))


def _overlap(windows: Windows) -> float:
    """The square root of the most windows that one entry lies in."""
    pairs = zip(windows.size, windows.stride, strict=True)
    return math.sqrt(math.prod(-(-size // stride) for size, stride in pairs))
