"""The named activations on vectors, with their derivatives.

`exp` and its kin are spelled out as polynomials, because the C library's take one number at a time.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .language import Value, Variable, any_lane, constant, intrinsic, when, where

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


def _by_precision(x: Value, single: Any, double: Any) -> Any:
    return single if x.dtype == np.float32 else double


def _format(x: Value) -> tuple[Any, int, int]:
    """The integers as wide as x, and the digits and exponent bias of its floats."""
    return _by_precision(x, (np.int32, 23, 127), (np.int64, 52, 1023))


def _polynomial(x: Value, coefficients: Sequence[Any]) -> Value:
    """Estrin's scheme, whose chain of dependent operations is far shorter than Horner's."""
    terms = list(coefficients)
    while len(terms) > 1:
        pairs = [a + b * x for a, b in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = pairs + terms[2 * len(pairs) :], x * x
    total: Value = terms[0]
    return total


def _nearest(x: Value) -> tuple[Value, Value]:
    """The nearest whole number, as a float and in the low bits of an integer."""
    whole, digits, _ = _format(x)
    shifted = x + 1.5 * 2.0**digits
    return shifted - 1.5 * 2.0**digits, shifted.view(whole)


def _exponential(x: Value) -> tuple[Value, Value]:
    """2ᵏ and q such that eˣ = 2ᵏ(1 + q), for x ≤ 0."""
    _, digits, bias = _format(x)
    vanishes = x < (2 - bias) * math.log(2)
    k, bits = _nearest(x * (1 / math.log(2)))
    r = (x - k * _LN2[0]) - k * _LN2[1]
    series = [1 / math.factorial(n) for n in range(2, _by_precision(x, 8, 14))]
    q = r + (r * r) * _polynomial(r, series)
    return where(vanishes, 0, ((bits + bias) << digits).view(x.dtype)), where(vanishes, 0, q)


def exp(x: Value) -> Value:
    """eˣ, for x ≤ 0."""
    scale, q = _exponential(x)
    return scale * (1 + q)


def _expm1(x: Value) -> Value:
    scale, q = _exponential(x)
    return scale * q + (scale - 1)


def log(x: Value) -> Value:
    """ln x, for positive normal x."""
    whole, digits, _ = _format(x)
    bits = x.view(whole)
    power = (bits - int(np.array(math.sqrt(0.5), x.dtype).view(whole))) >> digits
    m, k = (bits - (power << digits)).view(x.dtype), power.astype(x.dtype)
    s = (m - 1) / (m + 1)
    series = [2 / (2 * n + 1) for n in range(_by_precision(x, 5, 11))]
    return k * _LN2[0] + (s * _polynomial(s * s, series) + k * _LN2[1])


def log1p(x: Value) -> Value:
    rounded = 1 + x
    return log(rounded) + (x - (rounded - 1)) / rounded


def _sigmoid(z: Value) -> Value:
    e = exp(-abs(z))
    return where(z < 0, e, 1) / (1 + e)


def _one(z: Value) -> Value:
    return constant(1, z.dtype, z.lanes)


# An activation gives σ(z) and σ′(z).


def identity(z: Value) -> tuple[Value, Value]:
    return z, _one(z)


def sigmoid(z: Value) -> tuple[Value, Value]:
    y = _sigmoid(z)
    return y, y * (1 - y)


def tanh(z: Value) -> tuple[Value, Value]:
    e = _expm1(-2 * abs(z))
    y = where(z < 0, e, -e) / (2 + e)
    return y, (1 - y) * (1 + y)


def relu(z: Value) -> tuple[Value, Value]:
    return where(z > 0, z, 0), where(z > 0, _one(z), 0)


def leaky_relu(z: Value) -> tuple[Value, Value]:
    slope = where(z < 0, 0.01, _one(z))
    return slope * z, slope


def elu(z: Value) -> tuple[Value, Value]:
    return where(z > 0, z, _expm1(-abs(z))), where(z > 0, 1, exp(-abs(z)))


def gelu(z: Value) -> tuple[Value, Value]:
    bell, inverse = exp(-0.5 * z * z), 1 / (abs(z) + 4)
    tail = bell * inverse * _polynomial((abs(z) - 4) * inverse, _by_precision(z, _TAIL32, _TAIL64))
    below = where(z < 0, tail, 1 - tail)
    return z * below, below + z * bell * (1 / math.sqrt(2 * math.pi))


def silu(z: Value) -> tuple[Value, Value]:
    gate = _sigmoid(z)
    return z * gate, gate + z * (gate * (1 - gate))


def softplus(z: Value) -> tuple[Value, Value]:
    return where(z > 0, z, 0) + log1p(exp(-abs(z))), _sigmoid(z)


def sin(z: Value) -> tuple[Value, Value]:
    k, bits = _nearest(z * (1 / math.pi))
    r = ((z - k * _PI[0]) - k * _PI[1]) - k * _PI[2]
    square, terms = r * r, range(_by_precision(z, 7, 12))
    sine = r * _polynomial(square, [(-1) ** n / math.factorial(2 * n + 1) for n in terms])
    cosine = _polynomial(square, [(-1) ** n / math.factorial(2 * n) for n in terms])
    odd = (bits & 1) > 0
    found = Variable(where(odd, -sine, sine)), Variable(where(odd, -cosine, cosine))
    far = abs(z) > _by_precision(z, 4096, 256)  # Multiples of our π are not exact enough there.
    with when(any_lane(far)):
        for result, function in zip(found, ("sin", "cos"), strict=True):
            result.set(where(far, intrinsic(function, z), result))
    return found[0].now(), found[1].now()


def _strict(sigma: Callable[[Value], tuple[Value, Value]]) -> Callable[[Value], Any]:
    """The sweep stops at an infinite z. Turn it into NaN, which σ cannot squash."""

    def strict(z: Value) -> tuple[Value, Value]:
        (y, slope), flaw = sigma(z), z - z
        return y + flaw, slope + flaw

    return strict


#: By the names of `ACTIVATIONS`. One that is missing here is left to XLA.
FORMULAS = {
    sigma.__name__: _strict(sigma)
    for sigma in (identity, sigmoid, tanh, relu, leaky_relu, elu, gelu, silu, softplus, sin)
}
