"""The activations, errors and optimisers, on each coordinate.

NumPy runs these functions as they are, and `simd` traces them into vector instructions. They use
only operations that IEEE 754 defines exactly, so the two agree bit for bit. That is why `exp` and
its kin are spelled out here.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._base.arrays import Array
from ...errors import BinaryCrossEntropy

# Each constant as a sum whose leading terms have so few digits that their multiples are exact.
_LN2 = (0.693359375, -2.1219444005469057e-4)
_PI = (3.140625, 9.67502593994140625e-4, 1.5099579909783765e-7)

# Chebyshev fits of (z + 4) Φ(-z) exp(z²/2) in t = (z - 4) / (z + 4), for 0 ≤ z ≤ 40.
# fmt: off
_TAIL32 = (
    0.755285121, -0.607896474, 0.387137814, -0.186525609, 0.0603937334, -0.00751684356,
    -0.00347315997, 0.00157086088, 0.000127570043, -0.000160885514,
)
_TAIL64 = (
    0.7552851304157515, -0.6078966419718917, 0.38713740074221953, -0.18652185795969298,
    0.060396574890666764, -0.007540188965641134, -0.003479692361615441, 0.0016308184427653524,
    0.00013334424797742565, -0.0002310948268709105, -1.9078336426292447e-06, 3.514423034323176e-05,
    7.148996507710865e-07, -5.91906682957764e-06, -6.249327058431971e-07, 1.0201879649782364e-06,
    2.634877404078659e-07, -1.547733615119946e-07, -7.633648252481073e-08, 1.495460903839482e-08,
    1.4000300354609871e-08, -4.497325125958559e-11, -1.0134388472923661e-09,
)
# fmt: on


def _by_precision(x: Array, single: Any, double: Any) -> Any:
    return single if x.dtype == np.float32 else double


def _format(x: Array) -> tuple[Any, int, int]:
    """The integers as wide as x, and the digits and exponent bias of its floats."""
    return _by_precision(x, (np.int32, 23, 127), (np.int64, 52, 1023))


def _polynomial(x: Array, coefficients: Sequence[Any]) -> Array:
    """Estrin's scheme, whose chain of dependent operations is far shorter than Horner's."""
    terms = list(coefficients)
    while len(terms) > 1:
        pairs = [a + b * x for a, b in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = pairs + terms[2 * len(pairs) :], x * x
    return terms[0]


def _nearest(x: Array) -> tuple[Array, Array]:
    """The nearest whole number, as a float and in the low bits of an integer."""
    whole, digits, _ = _format(x)
    shifted = x + 1.5 * 2.0**digits
    return shifted - 1.5 * 2.0**digits, shifted.view(whole)


def _exponential(x: Array) -> tuple[Array, Array]:
    """2ᵏ and q such that eˣ = 2ᵏ(1 + q), for x ≤ 0."""
    _, digits, bias = _format(x)
    vanishes = x < (2 - bias) * math.log(2)
    k, bits = _nearest(x * (1 / math.log(2)))
    r = (x - k * _LN2[0]) - k * _LN2[1]
    series = [1 / math.factorial(n) for n in range(2, _by_precision(x, 8, 14))]
    q = r + (r * r) * _polynomial(r, series)
    return np.where(vanishes, 0, ((bits + bias) << digits).view(x.dtype)), np.where(vanishes, 0, q)


def exp(x: Array) -> Array:
    """eˣ, for x ≤ 0."""
    scale, q = _exponential(x)
    return scale * (1 + q)


def _expm1(x: Array) -> Array:
    scale, q = _exponential(x)
    return scale * q + (scale - 1)


def log(x: Array) -> Array:
    """ln x, for positive normal x."""
    whole, digits, _ = _format(x)
    bits = x.view(whole)
    power = (bits - int(np.array(math.sqrt(0.5), x.dtype).view(whole))) >> digits
    m, k = (bits - (power << digits)).view(x.dtype), power.astype(x.dtype)
    s = (m - 1) / (m + 1)
    series = [2 / (2 * n + 1) for n in range(_by_precision(x, 5, 11))]
    return k * _LN2[0] + (s * _polynomial(s * s, series) + k * _LN2[1])


def _log1p(x: Array) -> Array:
    rounded = 1 + x
    return log(rounded) + (x - (rounded - 1)) / rounded


def _sigmoid(z: Array) -> Array:
    e = exp(-abs(z))
    return np.where(z < 0, e, 1) / (1 + e)


# An activation gives σ(z) and σ′(z).


def identity(z: Array) -> tuple[Array, Array]:
    return z, np.ones_like(z)


def sigmoid(z: Array) -> tuple[Array, Array]:
    y = _sigmoid(z)
    return y, y * (1 - y)


def tanh(z: Array) -> tuple[Array, Array]:
    e = _expm1(-2 * abs(z))
    y = np.where(z < 0, e, -e) / (2 + e)
    return y, (1 - y) * (1 + y)


def relu(z: Array) -> tuple[Array, Array]:
    return np.where(z > 0, z, 0), np.where(z > 0, np.ones_like(z), 0)


def leaky_relu(z: Array) -> tuple[Array, Array]:
    slope = np.where(z < 0, 0.01, np.ones_like(z))
    return slope * z, slope


def elu(z: Array) -> tuple[Array, Array]:
    return np.where(z > 0, z, _expm1(-abs(z))), np.where(z > 0, 1, exp(-abs(z)))


def gelu(z: Array) -> tuple[Array, Array]:
    bell, inverse = exp(-0.5 * z * z), 1 / (abs(z) + 4)
    tail = bell * inverse * _polynomial((abs(z) - 4) * inverse, _by_precision(z, _TAIL32, _TAIL64))
    below = np.where(z < 0, tail, 1 - tail)
    return z * below, below + z * bell * (1 / math.sqrt(2 * math.pi))


def silu(z: Array) -> tuple[Array, Array]:
    gate = _sigmoid(z)
    return z * gate, gate + z * (gate * (1 - gate))


def softplus(z: Array) -> tuple[Array, Array]:
    return np.where(z > 0, z, 0) + _log1p(exp(-abs(z))), _sigmoid(z)


def sin(z: Array) -> tuple[Array, Array]:
    k, bits = _nearest(z * (1 / math.pi))
    r = ((z - k * _PI[0]) - k * _PI[1]) - k * _PI[2]
    r = np.where(abs(r) < 2, r, 0)  # Only a z whose neighbours are a radian away is further out.
    square, terms = r * r, range(_by_precision(z, 7, 12))
    sine = r * _polynomial(square, [(-1) ** n / math.factorial(2 * n + 1) for n in terms])
    cosine = _polynomial(square, [(-1) ** n / math.factorial(2 * n) for n in terms])
    odd = (bits & 1) > 0
    return np.where(odd, -sine, sine), np.where(odd, -cosine, cosine)


def _strict(sigma: Callable[[Array], tuple[Array, Array]]) -> Callable[[Array], Any]:
    """The sweep stops at an infinite z. Turn it into NaN, which σ cannot squash."""

    def strict(z: Array) -> tuple[Array, Array]:
        (y, slope), flaw = sigma(z), z - z
        return y + flaw, slope + flaw

    return strict


# An error gives e(x, y) and ∂e/∂x. Softmax spans a wire, so it has a kernel of its own.


def quadratic(x: Array, y: Array) -> tuple[Array, Array]:
    return 0.5 * ((x - y) * (x - y)), x - y


def product(x: Array, y: Array) -> tuple[Array, Array]:
    return x * y, y


def binary_cross_entropy(x: Array, y: Array) -> tuple[Array, Array]:
    floor, least = BinaryCrossEntropy.LEAST_LOG, BinaryCrossEntropy.LEAST_VARIANCE
    on = np.where(x < max(math.exp(floor), float(np.finfo(x.dtype).tiny)), floor, log(x))
    off = np.where(x < 1, _log1p(-x), floor)
    variance = x * (1 - x)
    value = np.where(variance >= 0, -y * on - (1 - y) * off, math.nan)
    return value, (x - y) / np.where(variance < least, least, variance)


def logistic(x: Array, y: Array) -> tuple[Array, Array]:
    value, slope = softplus(x)
    return value - x * y, slope - y


def _flush(x: Array) -> Array:
    """An idle weight's moments decay to subnormal numbers, on which some CPUs crawl."""
    return np.where(abs(x) < float(np.finfo(x.dtype).tiny), 0, x)


def momentum(w: Array, g: Array, velocity: Array, size: Array, mu: Array) -> tuple[Array, Array]:
    velocity = _flush(mu * velocity + g)
    return w - size * velocity, velocity


def adam(
    w: Array, g: Array, mean: Array, square: Array, *numbers: Array
) -> tuple[Array, Array, Array]:
    rate, spread, shrink, beta1, rest1, beta2, rest2, epsilon = numbers
    mean, square = _flush(beta1 * mean + rest1 * g), _flush(beta2 * square + rest2 * g * g)
    return w - (rate * mean / (np.sqrt(square) * spread + epsilon) + shrink * w), mean, square


ACTIVATIONS = {
    sigma.__name__: _strict(sigma)
    for sigma in (identity, sigmoid, tanh, relu, leaky_relu, elu, gelu, silu, softplus, sin)
}
ERRORS = {e.__name__: e for e in (quadratic, product, binary_cross_entropy, logistic)}

FORMULAS: dict[str, Callable[..., tuple[Array, ...]]] = {
    **ACTIVATIONS,
    **ERRORS,
    "momentum": momentum,
    "adam": adam,
    "add": lambda a, b: (a + b,),
    "multiply": lambda a, b: (a * b,),
    "larger": lambda a, b: (np.where(a > b, a, b),),
    "choose": lambda mask, a, b: (np.where(mask > 0, a, b),),
    "exp": lambda x: (exp(x),),
    "log": lambda x: (log(x),),
}
