"""The stock errors: each row's loss, and the slope that the way back starts from."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ... import errors
from ..._diagram.error import Error
from ..._diagram.spaces import R, Wire
from ..scaling import unscaled
from . import formulas
from .buffers import Lines
from .language import Pointer, Value, Variable, constant, largest, loop, total, where, zeros
from .operation import Declined


class Measure(NamedTuple):
    """α times an error. With no formula for each coordinate, it is the softmax error."""

    formula: Callable[..., tuple[Value, Value]] | None
    alpha: float
    settings: tuple[float, ...]


class Rows(NamedTuple):
    """What the error's kernel is told besides: where losses go, and whether it adds to them."""

    losses: Any
    adds: bool
    order: Any
    weights: Any
    #: α, α over the batch's rows, and the error's settings.
    numbers: Any


def _quadratic(x: Value, y: Value) -> tuple[Value, Value]:
    return 0.5 * ((x - y) * (x - y)), x - y


def _product(x: Value, y: Value) -> tuple[Value, Value]:
    return x * y, y


def _binary_cross_entropy(x: Value, y: Value) -> tuple[Value, Value]:
    floor, least = errors.BinaryCrossEntropy.LEAST_LOG, errors.BinaryCrossEntropy.LEAST_VARIANCE
    on = where(x < max(math.exp(floor), float(np.finfo(x.dtype).tiny)), floor, formulas.log(x))
    off = where(x < 1, formulas.log1p(-x), floor)
    variance = x * (1 - x)
    value = where(variance >= 0, -y * on - (1 - y) * off, math.nan)
    return value, (x - y) / where(variance < least, least, variance)


def _logistic(x: Value, y: Value) -> tuple[Value, Value]:
    value, slope = formulas.softplus(x)
    return value - x * y, slope - y


def _poisson(x: Value, y: Value) -> tuple[Value, Value]:
    half = formulas.exp(-0.5 * abs(x))
    root = where(x > 0, 1 / half, half)
    return root * root - x * y, root * root - y


def _huber(x: Value, y: Value, delta: Value) -> tuple[Value, Value]:
    gap = x - y
    slope = where(gap > delta, delta, where(gap < -delta, -delta, gap))
    return slope * (gap - 0.5 * slope), slope


def _quantile(x: Value, y: Value, level: Value) -> tuple[Value, Value]:
    slope = where(x > y, 1 - level, where(x < y, -level, 0))
    return slope * (x - y), slope


#: By the exact class of the error: its value and slope on each coordinate, and its settings.
_ERRORS: dict[type, tuple[Any, ...]] = {
    errors.Quadratic: (_quadratic,),
    errors.Product: (_product,),
    errors.BinaryCrossEntropy: (_binary_cross_entropy,),
    errors.Logistic: (_logistic,),
    errors.Poisson: (_poisson,),
    errors.Huber: (_huber, "delta"),
    errors.Quantile: (_quantile, "level"),
    errors.Softmax: (None,),
    errors.CrossEntropy: (None,),
}


def measure_of(error: Error, wire: Wire, dtype: np.dtype[Any]) -> Measure:
    error, alpha = unscaled(error, wire.size)
    if type(error) not in _ERRORS or type(wire) is not R or (error.by_position and wire.shape[1:]):
        raise Declined(f"reads the error {error.name!r}, which has no kernel on {wire}")
    if not np.finfo(dtype).tiny <= alpha <= np.finfo(dtype).max:
        raise Declined(f"has an alpha that is out of the range of {dtype}")
    formula, *settings = _ERRORS[type(error)]
    return Measure(formula, alpha, tuple(getattr(error, name) for name in settings))


def measure(formula: Any, settings: int, slope: Lines, x: Lines, y: Lines, rows: Rows) -> None:
    """Each row's slope is its share of the batch's: all that follows it is linear."""
    alpha, share, *own = (rows.numbers[i] for i in range(2 + settings))
    for row in loop(x.height):
        weight = 1 if rows.weights is None else rows.weights[rows.order[row]].astype(alpha.dtype)
        lines = slope.line(row), x.line(row), y.line(row)
        if formula is None:
            loss = _softmax(x, *lines, share * weight)
        else:
            loss = _coordinates(x, *lines, share * weight, lambda a, b: formula(a, b, *own))
        loss = (alpha * loss * weight).astype(np.float64)
        rows.losses[row] = rows.losses[row] + loss if rows.adds else loss


def _coordinates(
    shape: Lines, slope: Pointer, x: Pointer, y: Pointer, share: Value, formula: Any
) -> Value:
    loss = Variable(zeros(x.dtype))
    for i in shape.columns():
        (value, derivative), real = formula(x.load(i), y.load(i)), shape.real(i)
        slope.store(i, where(real, share * derivative, 0))
        loss += where(real, value, 0)
    return total(loss.now())


def _softmax(shape: Lines, slope: Pointer, x: Pointer, y: Pointer, share: Value) -> Value:
    tops = Variable(constant(-np.inf, x.dtype, x.lanes))
    for i in shape.columns():
        tops.set(where(shape.real(i) & (x.load(i) > tops), x.load(i), tops))
    top, masses, agreement = largest(tops.now()), Variable(zeros(x.dtype)), Variable(zeros(x.dtype))
    for i in shape.columns():
        mass = where(shape.real(i), formulas.exp(x.load(i) - top), 0)
        slope.store(i, mass)
        masses += mass
        agreement += x.load(i) * y.load(i)
    mass = total(masses.now())
    for i in shape.columns():
        slope.store(i, share * (slope.load(i) / mass - y.load(i)))
    return top + formulas.log(mass) - total(agreement.now())
