"""The kernels for one row, in NumPy.

They do the same arithmetic in the same order, and so give the same bits. A model can therefore
take its first single steps here, with nothing to compile, and move to the kernels unnoticed.
Each takes its variant's constants and then its kernel's arguments, with views for pointers.
"""

import numpy as np

from ..._base.arrays import Array
from . import formulas
from .formulas import FORMULAS
from .storage import lanes_of


def _vectors(p: Array, length: int) -> Array:
    return p[:length].reshape(-1, lanes_of(p.dtype))


def _matrix(p: Array, rows: int, length: int, stride: int) -> Array:
    return np.ndarray((rows, length), p.dtype, p, 0, (stride * p.itemsize, p.itemsize))


def _in_turn(terms: Array) -> Array:
    """0 + terms[0] + terms[1] + ... NumPy keeps to that order on every axis but the last."""
    return np.add.reduce(np.ascontiguousarray(terms), axis=0, initial=0)


def _total(vectors: Array) -> Array:
    while vectors.shape[-1] > 1:
        vectors = vectors[..., ::2] + vectors[..., 1::2]
    return vectors[..., 0]


def _bands(starts: Array, count: int, size: int) -> tuple[slice, Array]:
    """Where these bands' edges lie, and each one's target."""
    band = np.repeat(np.arange(count), np.diff(starts[: count + 1]) // size)
    return slice(starts[0], starts[count]), (band[:, None] * size + np.arange(size)).ravel()


def gather(order: Array, out: Array, stride: int, data: Array, n: int, rows: int) -> None:
    out[:n] = data[order[0] * n :][:n]


def copy(out: Array, source: Array, length: int) -> None:
    out[:length] = source[:length]


narrow = copy


def check(flag: Array, values: Array, length: int) -> None:
    flag[0] |= not np.isfinite(values[:length]).all()


def commit(flag: Array, loss: Array, taken: Array, out: Array, source: Array, length: int) -> None:
    check(flag, loss, 1)
    if not flag[0]:
        out[:length], taken[0] = source[:length], taken[0] + 1


def combine(name: str, out: Array, other: Array, runs: int, length: int, stride: int) -> None:
    (out[:length],) = FORMULAS[name](out[:length], other[:length])


def activate(name: str, y: Array, slope: Array, z: Array, runs: int, length: int, _: int) -> None:
    y[:length], slope[:length] = FORMULAS[name](z[:length])


def error(
    name: str, losses: Array, slope: Array, x: Array, y: Array, alpha: Array, *shape: int
) -> None:
    _, length, _ = shape
    value, derivative = FORMULAS[name](x[:length], y[:length])
    slope[:length] = alpha[:length] * derivative
    terms = _vectors(np.where(alpha[:length] > 0, value, 0), length)
    losses[0] = alpha[0] * _total(_in_turn(terms))


def softmax(losses: Array, slope: Array, x: Array, y: Array, alpha: Array, *shape: int) -> None:
    _, length, _ = shape
    x, y, alpha = x[:length], y[:length], alpha[:length]
    top = x[alpha > 0].max()
    weights = np.where(alpha > 0, formulas.exp(x - top), 0)
    mass, agreement = (_total(_in_turn(_vectors(terms, length))) for terms in (weights, x * y))
    slope[:length] = alpha * (weights / mass - y)
    losses[0] = alpha[0] * ((top + formulas.log(mass.reshape(1))[0]) - agreement)


def momentum(rates: Array, fixed: Array, w: Array, g: Array, length: int, gap: int) -> None:
    state = _matrix(w, 2, length, gap)
    state[:] = formulas.momentum(state[0], g[:length], state[1], rates[0], fixed[0])
    g[:length] = 0


def adam(rates: Array, fixed: Array, w: Array, g: Array, length: int, gap: int) -> None:
    state = _matrix(w, 3, length, gap)
    state[:] = formulas.adam(state[0], g[:length], state[1], state[2], *rates[:3], *fixed[:5])
    g[:length] = 0


def dense_forward(
    width: int, z: Array, x: Array, w: Array, bias: Array, n: int, length: int, stride: int
) -> None:
    n += -n % 4
    a, b, c, d = _in_turn((x[:n, None] * _matrix(w, n, length, stride)).reshape(-1, 4, length))
    z[:length] = ((a + b) + (c + d)) + bias[:length]


def dense_request(back: Array, slope: Array, w: Array, n: int, length: int, stride: int) -> None:
    terms = _matrix(w, n, length, stride) * slope[:length]
    back[:n] = _in_turn(_total(terms.reshape(n, -1, lanes_of(w.dtype))).T)


def dense_learn(
    width: int, rate: Array, out: Array, bias: Array, x: Array, slope: Array, *shape: int
) -> None:
    n, length, stride = shape
    bias[:length] += rate[0] * slope[:length]
    _matrix(out, n, length, stride)[:] += rate[0] * (x[:n, None] * slope[:length])


def sparse_forward(
    far: bool,
    keeps: bool,
    z: Array,
    x: Array,
    seen: Array,
    w: Array,
    bias: Array,
    index: Array,
    starts: Array,
    count: int,
) -> None:
    size = lanes_of(w.dtype)
    edges, targets = _bands(starts, count, size)
    z[: count * size] = bias[: count * size]
    np.add.at(z, targets, w[edges] * x[index[edges]])
    if keeps:
        seen[edges] = x[index[edges]]


def sparse_backward(
    far: bool, keeps: bool, requests: bool, learns: bool, *arguments: Array
) -> None:
    rate, out, bias, back, length, x, slope, w, index, starts, count = arguments
    size = lanes_of(w.dtype)
    edges, targets = _bands(starts, count, size)
    if requests:
        back[:length] = 0
        np.add.at(back, index[edges], w[edges] * slope[targets])
    if learns:
        out[edges] += rate[0] * (x[edges if keeps else index[edges]] * slope[targets])
        bias[: count * size] += rate[0] * slope[: count * size]
