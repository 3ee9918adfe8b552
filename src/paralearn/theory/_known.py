"""What theory knows of each class of function and error. Users register their own here too."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._base.activations import ACTIVATIONS
from .._base.arrays import Array, Tree
from .._category.bimonoid import Add, Bias, Copy, Scale
from .._category.layers import Activation, Dense, SparseAffine
from .._checks.by_class import ByClass
from .._diagram.boxes import Function
from .._diagram.spaces import R
from ..errors import CrossEntropy, Error, Huber, Logistic, Product, Quadratic, Scaled, Softmax
from ..para._arithmetic import Concatenate, Slice
from ..para._constants import Constant
from ..para._convolution import Conv, Pool, Windows
from ..para._layers import Dropout, Noise, Reshape
from ..para._linear import Affine, Linear

if TYPE_CHECKING:
    from ._bounds import Bound


class LocalBound(NamedTuple):
    """Bounds for a function g(a) + B(p, a) + C(p), where B is bilinear and C is linear.

    They give a tighter result than a `Bound`, because they keep p apart from a.

    Attributes:
        lipschitz, smoothness: Those of each output wire in the input a, at the current p.
        mixed: |B(p, a)| ≤ mixed·|p|·|a|.
        bias: |C(p)| ≤ bias·|p|. B and C must read different entries of p.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> (layer,) = plr.para.dense(1, 1).parts.values()
        >>> plr.theory.bound_of(layer, {"W": np.array([[3.0]]), "b": np.zeros(1)})
        LocalBound(lipschitz=3.0, smoothness=0, mixed=1.0, bias=1.0)
    """

    lipschitz: float
    smoothness: float = 0.0
    mixed: float = 0.0
    bias: float = 0.0


@ByClass
def bound_of(function: Function, weights: Tree) -> "LocalBound | Bound | None":
    """What `bounds` and `safe_step` know of one function at these weights, or None.

    Teach them a class of your own with `@bound_of.register(MyFunction)`. Return a `LocalBound`, or
    a `Bound` that holds for every parameter and input. A subclass must be registered again.

    Args:
        function: One box of a Para.
        weights: Its parameter.

    Examples:
        >>> import paralearn as plr
        >>> (tanh,) = plr.para.activation("tanh", plr.R(2)).parts.values()
        >>> plr.theory.bound_of(tanh, None).lipschitz
        1.0
    """
    return None


def _spectral(matrix: Array) -> float:
    return float(np.linalg.norm(np.asarray(matrix, float), 2)) if matrix.size else 0.0


def _overlap(windows: Windows) -> float:
    """The square root of the most windows that one entry lies in."""
    pairs = zip(windows.size, windows.stride, strict=True)
    return math.sqrt(math.prod(-(-size // stride) for size, stride in pairs))


bound_of.register(Scale)(lambda f, w: LocalBound(abs(w.item()), mixed=1.0))
bound_of.register(Bias, Constant)(lambda f, w: LocalBound(0.0, bias=1.0))
bound_of.register(Linear)(lambda f, w: LocalBound(_spectral(f.matrix)))
bound_of.register(Add)(lambda f, w: LocalBound(math.sqrt(f.count)))
# The bounds are of predicting, with dropout and noise off.
bound_of.register(Copy, Reshape, Slice, Concatenate, Dropout, Noise)(lambda f, w: LocalBound(1.0))


@bound_of.register(Dense, Affine)
def _dense(f: Dense | Affine, weights: Tree) -> LocalBound | None:
    if not isinstance(f.dom, R):
        return None
    positions = f.cod.size // f.m  # The bias is added at each.
    return LocalBound(_spectral(weights["W"]), 0, 1.0, math.sqrt(positions * ("b" in weights)))


@bound_of.register(SparseAffine)
def _sparse(f: SparseAffine, weights: Tree) -> LocalBound:
    """The lesser of the Frobenius norm and √(largest row sum × largest column sum)."""
    sizes = abs(np.asarray(weights["W"], float))
    sums = (np.bincount(ends, sizes).max(initial=0) for ends in (f.layer.sources, f.layer.targets))
    return LocalBound(min(float(np.linalg.norm(sizes)), math.sqrt(math.prod(sums))), 0, 1.0, 1.0)


@bound_of.register(Conv)
def _conv(f: Conv, weights: Tree) -> LocalBound:
    overlap, kernel = _overlap(f.windows), weights["W"].reshape(-1, f.channels)
    return LocalBound(overlap * _spectral(kernel), 0, overlap, math.sqrt(math.prod(f.windows.grid)))


@bound_of.register(Pool)
def _pool(f: Pool, weights: None) -> LocalBound:
    if f.kind == "max":
        return LocalBound(_overlap(f.windows), math.inf)
    entries = math.prod(f.windows.size) if f.padding == "valid" else 1
    return LocalBound(_overlap(f.windows) / math.sqrt(entries))


@bound_of.register(Activation)
def _activation(f: Activation, weights: None) -> LocalBound | None:
    sigma = ACTIVATIONS[f.function] if isinstance(f.function, str) else None
    return sigma and LocalBound(sigma.steepest, sigma.curviest)


@ByClass
def curvature_of(error: Error, size: int) -> float | None:
    """A bound on the eigenvalues of ∂²e/∂x² on a wire of `size` numbers, or None.

    `safe_step` needs it. Teach it an error of your own with `@curvature_of.register(MyError)`.

    Args:
        error: The error at a model's output.
        size: The size of that wire.

    Examples:
        >>> import paralearn as plr
        >>> plr.theory.curvature_of(plr.errors.Logistic(), 3)
        0.25
    """
    return None


curvature_of.register(Product)(lambda error, size: 0.0)
curvature_of.register(Logistic)(lambda error, size: 0.25)
curvature_of.register(Softmax, CrossEntropy)(lambda error, size: 0.5)
curvature_of.register(Quadratic, Huber)(lambda error, size: 1.0)


@curvature_of.register(Scaled)
def _scaled(error: Scaled, size: int) -> float | None:
    base = curvature_of(error.base, size)
    return base and error.factor(size) * base


class Neurons(NamedTuple):
    """How a function from R(n) to R(m) treats its neurons, for growth.

    Attributes:
        resized: `(n, m) -> function`, the same function at other widths.
        affine: It is a layer, `a @ W + b`, with weights `{"W": (n, m), "b": (m,)}`; b is optional.
            If not, it has no weights, and does the same to each neuron alone.
        rectifies: It is max(a, 0), so applying it twice changes nothing.

    Examples:
        >>> import paralearn as plr
        >>> (relu,) = plr.para.activation("relu", plr.R(2)).parts.values()
        >>> neurons = plr.theory.neurons_of(relu)
        >>> neurons.affine, neurons.rectifies
        (False, True)
    """

    resized: Callable[[int, int], Function]
    affine: bool = False
    rectifies: bool = False


@ByClass
def neurons_of(function: Function) -> Neurons | None:
    """How `permute`, `widen` and `deepen` may change a function, or None if they may not.

    Teach them a layer or an activation of your own with `@neurons_of.register(MyFunction)`.

    Args:
        function: One box of a Para.

    Examples:
        >>> import paralearn as plr
        >>> (layer,) = plr.para.dense(2, 3).parts.values()
        >>> plr.theory.neurons_of(layer).resized(2, 5).cod
        R(5)
    """
    return None


neurons_of.register(Dense)(lambda f: Neurons(lambda n, m: replace(f, n=n, m=m), affine=True))


@neurons_of.register(Affine)
def _layer(f: Affine) -> Neurons | None:
    return Neurons(lambda n, m: replace(f, dom=R(n), m=m), True) if f.dom.is_vector else None


@neurons_of.register(Activation, Dropout, Noise)
def _each_alone(f: Any) -> Neurons:
    rectifies = getattr(f, "function", None) == "relu"
    return Neurons(lambda n, m: replace(f, dom=R(n)), rectifies=rectifies)
