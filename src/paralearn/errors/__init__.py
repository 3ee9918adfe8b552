"""Errors e(x, y), which measure a wire's value against what was asked of it."""

from .._diagram.error import Error, Quadratic
from ._custom import CustomError, ErrorLike, as_error
from ._stock import STOCK, Alpha, BinaryCrossEntropy, Logistic, Product, Scaled, Softmax

__all__ = [
    "STOCK",
    "Alpha",
    "BinaryCrossEntropy",
    "CustomError",
    "Error",
    "ErrorLike",
    "Logistic",
    "Product",
    "Quadratic",
    "Scaled",
    "Softmax",
    "as_error",
]
