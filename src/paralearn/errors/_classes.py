"""Errors whose labels are classes, or the probabilities of classes."""

from dataclasses import dataclass

import jax
import numpy as np

from .._base.arrays import Array, namespace
from .._base.registry import saveable
from .._diagram.error import Error, Quadratic, row_sums

# How far rounding may take a label from being a probability.
_SLACK = 1e-3


def _not_probabilities(name: str, y: Array) -> str | None:
    low, high = y.min(), y.max()
    if low >= -_SLACK and high <= 1 + _SLACK:
        return None
    if low == -1 and (np.abs(y) == 1).all():
        return f"holds -1 and 1, but the {name} error needs 0 and 1; pass (Y + 1) / 2"
    return (
        f"holds {low if low < -_SLACK else high:g}, but the {name} error has no lower bound unless "
        'labels lie from 0 to 1. For more than two classes use "softmax", and for amounts '
        '"quadratic"'
    )


@saveable("error.binary_cross_entropy")
@dataclass(frozen=True)
class BinaryCrossEntropy(Error):
    """-y ln x - (1 - y) ln(1 - x), for a probability x (Section 7.2).

    `Logistic` is the same error before the sigmoid, and is more accurate near 0 and 1.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> plr.errors.BinaryCrossEntropy().value(np.array([[0.5]]), np.array([[1.0]])).round(3)
        array([0.693])
    """

    name = "binary_cross_entropy"
    separable = True
    # PyTorch's two guards, which keep an output of exactly 0 or 1 finite.
    LEAST_LOG = -100.0
    LEAST_VARIANCE = 1e-12

    def value(self, x: Array, y: Array) -> Array:
        xp = namespace(x, y)
        with np.errstate(divide="ignore", invalid="ignore"):
            on, off = (xp.maximum(log, self.LEAST_LOG) for log in (xp.log(x), xp.log1p(-x)))
        return row_sums(-y * on - (1 - y) * off)

    def slope(self, x: Array, y: Array) -> Array:
        return (x - y) / self._variance(x)

    def request(self, x: Array, slope: Array) -> Array:
        return x - x * (1 - x) * slope

    def curvature(self, x: Array, y: Array) -> Array:
        return ((x - y) ** 2 + y * (1 - y)) / self._variance(x) ** 2

    def probabilities(self, x: Array) -> Array:
        return x

    def label_flaw(self, y: Array) -> str | None:
        return _not_probabilities(self.name, y)

    def _variance(self, x: Array) -> Array:
        variance = x * (1 - x)
        saturated = abs(variance) < self.LEAST_VARIANCE
        guarded: Array = namespace(x).where(saturated, self.LEAST_VARIANCE, variance)
        return guarded


@saveable("error.logistic")
@dataclass(frozen=True)
class Logistic(Error):
    """ln(1 + eˣ) - xy: cross entropy on a logit, for a label y from 0 to 1.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> plr.errors.Logistic().slope(np.array([[0.0]]), np.array([[1.0]]))  # sigmoid(x) - y
        array([[-0.5]])
    """

    name = "logistic"
    separable = True

    def value(self, x: Array, y: Array) -> Array:
        return row_sums(namespace(x).logaddexp(x, 0) - x * y)

    def slope(self, x: Array, y: Array) -> Array:
        return self.probabilities(x) - y

    def request(self, x: Array, slope: Array) -> Array:
        return self.slope(x, slope)

    def probabilities(self, x: Array) -> Array:
        if isinstance(x, jax.Array):
            return jax.nn.sigmoid(x)
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-x))

    def curvature(self, x: Array, y: Array) -> Array:
        return (p := self.probabilities(x)) * (1 - p)

    def label_flaw(self, y: Array) -> str | None:
        return _not_probabilities(self.name, y)


class _OverClasses(Error):
    """logsumexp(x) - ⟨x, y⟩, where the classes lie along some axes."""

    takes_classes = True

    def _axes(self, x: Array) -> tuple[int, ...]:
        raise NotImplementedError

    def value(self, x: Array, y: Array) -> Array:
        axes = self._axes(x)
        if isinstance(x, jax.Array):
            return row_sums(jax.nn.logsumexp(x, axis=axes)) - row_sums(x * y)
        top = x.max(axis=axes, keepdims=True)
        totals = top + np.log(np.exp(x - top).sum(axis=axes, keepdims=True))
        return row_sums(totals) - row_sums(x * y)

    def slope(self, x: Array, y: Array) -> Array:
        return self.probabilities(x) - y

    def request(self, x: Array, slope: Array) -> Array:
        return self.slope(x, slope)

    def probabilities(self, x: Array) -> Array:
        axes = self._axes(x)
        if isinstance(x, jax.Array):
            return jax.nn.softmax(x, axis=axes)
        # NumPy reduces a short last axis slowly, and a short first one quickly.
        short = x.ndim == 2 and x.shape[1] < min(32, len(x))
        if short:
            x, axes = np.ascontiguousarray(x.T), (0,)
        terms: np.ndarray = np.exp(x - x.max(axis=axes, keepdims=True))
        terms /= terms.sum(axis=axes, keepdims=True)
        return np.ascontiguousarray(terms.T) if short else terms

    def curvature(self, x: Array, y: Array) -> Array:
        return (p := self.probabilities(x)) * (1 - p)

    def label_flaw(self, y: Array) -> str | None:
        if y.dtype.kind in "iu":  # Classes, which were checked as they were read.
            return None
        unbounded = f"but the {self.name} error has no lower bound unless labels"
        if (low := y.min()) < -_SLACK:
            return f"holds {low:g}, {unbounded} are probabilities. Give each class as 0 or 1"
        sums = y.sum(axis=self._axes(y))
        if (off := abs(sums - 1)).max() <= _SLACK:
            return None
        place = tuple(np.argwhere(off > _SLACK)[0])
        remedy = 'Divide them by their sum, or for several labels at once use "logistic"'
        if y.ndim > 2 and (abs(y.sum(axis=-1) - 1) <= _SLACK).all():
            remedy = 'For one class at each position use "cross_entropy"'
        return f"sums to {sums[place]:g} at row {place[0]}, {unbounded} sum to 1. {remedy}"

    def on_input(self) -> Error:
        return Quadratic()


@saveable("error.softmax")
@dataclass(frozen=True)
class Softmax(_OverClasses):
    """logsumexp(x) - ⟨x, y⟩, over a whole wire of logits.

    A label is a whole number that names the class, or probabilities that sum to 1.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> plr.errors.Softmax().slope(np.zeros((1, 2)), np.array([[0.0, 1.0]]))  # softmax(x) - y
        array([[ 0.5, -0.5]])
    """

    name = "softmax"

    def _axes(self, x: Array) -> tuple[int, ...]:
        return tuple(range(1, x.ndim))


@saveable("error.cross_entropy")
@dataclass(frozen=True)
class CrossEntropy(_OverClasses):
    """`Softmax` along the last axis, summed over the others: one class at each position.

    On `R(T, V)`, labels are whole numbers of shape (rows, T), or probabilities of shape
    (rows, T, V). On `Seq(R(V))`, each row's label lists one class for each step.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> logits = plr.para.activation("identity", plr.R(2, 4))
        >>> model = plr.Model(plr.Backprop(error="cross_entropy")(logits))
        >>> round(model.loss(np.zeros((1, 2, 4)), [[3, 0]]), 4)  # 2 ln 4
        2.7726
    """

    name = "cross_entropy"
    by_position = True

    def _axes(self, x: Array) -> tuple[int, ...]:
        return (x.ndim - 1,)
