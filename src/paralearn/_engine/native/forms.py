"""How an array of weights lies in memory: in lines that are padded to whole vectors.

Padding holds zeros and gets zero gradients, so it stays zero and no kernel has a ragged edge.
"""

import math
from typing import Any, Protocol

import numpy as np

from .language import lanes_of
from .language.values import VECTOR_BYTES


def padded(n: int, lanes: int) -> int:
    return n + -n % lanes


def line_stride(n: int, lanes: int) -> int:
    """The distance between lines of n numbers. At a power of two they would share cache sets."""
    length = padded(n, lanes)
    return length if length % (8 * lanes) else length + lanes


def aligned(size: int, dtype: Any, make: Any = np.zeros) -> np.ndarray:
    """A flat array in which no vector straddles two cache lines."""
    array: np.ndarray = make(size + lanes_of(dtype), dtype)
    return array[-array.ctypes.data % VECTOR_BYTES // array.itemsize :][:size]


class Form(Protocol):
    #: How many numbers it takes up, a multiple of a vector's.
    size: int

    def write(self, memory: np.ndarray, array: Any) -> None: ...

    def read(self, memory: np.ndarray) -> np.ndarray: ...


class Lined:
    """An array of `shape`, with a line for each stretch along its last axis."""

    def __init__(self, shape: tuple[int, ...], lanes: int, stride: int | None = None) -> None:
        self.shape, self.lines, self.width = shape, math.prod(shape[:-1]), shape[-1]
        self.stride = stride or padded(self.width, lanes)
        self.size = padded(self.lines * self.stride, lanes)

    def _view(self, memory: np.ndarray) -> np.ndarray:
        return memory[: self.lines * self.stride].reshape(self.lines, -1)[:, : self.width]

    def write(self, memory: np.ndarray, array: Any) -> None:
        self._view(memory)[:] = np.reshape(np.asarray(array), (self.lines, self.width))

    def read(self, memory: np.ndarray) -> np.ndarray:
        return self._view(memory).copy().reshape(self.shape)


def laid_out(form: Form, array: Any, dtype: Any) -> np.ndarray:
    memory = aligned(form.size, dtype)
    form.write(memory, array)
    return memory
