"""Errors whose labels are amounts."""

from dataclasses import dataclass
from typing import Annotated, Any

from .._base.arrays import Array, namespace
from .._base.registry import saveable
from .._base.settings import Positive, Real
from .._diagram.error import Error, row_sums


@saveable("error.product")
@dataclass(frozen=True)
class Product(Error):
    """xy, for which a request is the slope itself (Remark 5.2). It prices x at the costs y.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> plr.errors.Product().value(np.array([[1.0, 0.0]]), np.array([[3.0, 5.0]]))
        array([3.])
    """

    name = "product"
    separable = True

    def value(self, x: Array, y: Array) -> Array:
        return row_sums(x * y)

    def slope(self, x: Array, y: Array) -> Array:
        return y

    def request(self, x: Array, slope: Array) -> Array:
        return slope

    def curvature(self, x: Array, y: Array) -> Array:
        return 0 * x


@saveable("error.poisson")
@dataclass(frozen=True)
class Poisson(Error):
    """eˣ - xy, for a count y. The output x is the logarithm of the expected count.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> plr.errors.Poisson().slope(np.array([[0.0]]), np.array([[3.0]]))  # eˣ - y
        array([[-2.]])
    """

    name = "poisson"
    separable = True

    def value(self, x: Array, y: Array) -> Array:
        return row_sums(self.curvature(x, y) - x * y)

    def slope(self, x: Array, y: Array) -> Array:
        return self.curvature(x, y) - y

    def request(self, x: Array, slope: Array) -> Array:
        return self.slope(x, slope)

    def curvature(self, x: Array, y: Array) -> Array:
        rate: Array = namespace(x).exp(x)
        return rate

    def label_flaw(self, y: Array) -> str | None:
        if (low := y.min()) >= 0:
            return None
        return (
            f"holds {low:g}, but the poisson error has no lower bound unless labels are counts, "
            'from 0 up. For other amounts use "quadratic"'
        )


@saveable("error.huber")
@dataclass(frozen=True)
class Huber(Error):
    """½(x - y)² within `delta` of the label, and a straight line beyond (Huber, 1964).

    An outlier pulls no harder than a label `delta` away. The error has no request. Its true
    curvature is 0 beyond `delta`, so `curvature` gives that of the parabola that touches it from
    above, with which a Newton step is safe.

    Args:
        delta: Where the line begins, in the label's units.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> plr.errors.Huber(2).slope(np.array([[1.0, 50.0]]), np.zeros((1, 2)))
        array([[1., 2.]])
    """

    delta: Annotated[float, Positive()] = 1.0
    name = "huber"
    no_inverse = "its slope is the same for all labels further than delta from the output"
    separable = True

    def value(self, x: Array, y: Array) -> Array:
        slope = self.slope(x, y)
        return row_sums(slope * (x - y - slope / 2))

    def slope(self, x: Array, y: Array) -> Array:
        return (x - y).clip(-self.delta, self.delta)

    def curvature(self, x: Array, y: Array) -> Array:
        return self.delta / namespace(x, y).abs(x - y).clip(self.delta)


@saveable("error.quantile")
@dataclass(frozen=True)
class Quantile(Error):
    """The pinball error, which is least when a fraction `level` of the labels lie below x.

    It is level·(y - x) below the label, and (1 - level)·(x - y) above. The error has no request.

    Args:
        level: Between 0 and 1. The default gives the median.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> plr.errors.Quantile(0.75).value(np.zeros((2, 1)), np.array([[1.0], [-1.0]]))
        array([0.75, 0.25])
    """

    level: Annotated[float, Positive(), Real(below=1)] = 0.5
    name = "quantile"
    no_inverse = "its slope tells only on which side of the output the label lies"
    separable = True

    def value(self, x: Array, y: Array) -> Array:
        return row_sums(self.slope(x, y) * (x - y))

    def slope(self, x: Array, y: Array) -> Array:
        side: Any = namespace(x, y).sign(x - y)
        slope: Array = side / 2 + abs(side) * (0.5 - self.level)
        return slope

    def curvature(self, x: Array, y: Array) -> Array:
        return 0 * x
