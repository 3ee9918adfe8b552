"""Errors e(x, y), which measure a wire's value x against what was asked of it.

Each has a slope ∂e/∂x, and most have its inverse, the request (Theorem 3.2). `STOCK` holds those
that can be given by name. Every method takes batches, and stays in NumPy when given NumPy arrays.
"""

from .._diagram.error import Error, Quadratic
from ._classes import BinaryCrossEntropy, CrossEntropy, Logistic, Softmax
from ._custom import CustomError, WholeError
from ._numbers import Huber, Poisson, Product, Quantile
from ._reading import STOCK, Alpha, ErrorLike, Scaled, as_error

__all__ = [
    "STOCK",
    "Alpha",
    "BinaryCrossEntropy",
    "CrossEntropy",
    "CustomError",
    "Error",
    "ErrorLike",
    "Huber",
    "Logistic",
    "Poisson",
    "Product",
    "Quadratic",
    "Quantile",
    "Scaled",
    "Softmax",
    "WholeError",
    "as_error",
]
