"""The numbers that an optimiser needs at each step, worked out ahead for the kernels."""

import functools
import math
from typing import Any

import numpy as np

from ..._category.gradient import Gradient
from ...optimizers import LAST_COUNT, SGD, Adam, Optimizer

# NumPy's `cos` may round by a number's place in its array, so each count always has the same one.
_BLOCK = 1024


def varies(part: Gradient) -> bool:
    return callable(part.step) or isinstance(part.optimizer, Adam)


def width(part: Gradient) -> int:
    return 3 if isinstance(part.optimizer, Adam) else 1


def fixed(optimizer: Optimizer) -> list[float]:
    """The last arguments of the optimiser's function in `formulas`."""
    if isinstance(optimizer, SGD):
        return [optimizer.momentum]
    assert isinstance(optimizer, Adam)
    beta1, beta2 = optimizer.beta1, optimizer.beta2
    return [beta1, 1 - beta1, beta2, 1 - beta2, optimizer.epsilon]


def table(part: Gradient, count: int, steps: int, rows: int, dtype: np.dtype[Any]) -> np.ndarray:
    """`width` numbers for each step from `count` on, or for all at once if nothing `varies`."""
    steps, numbers = steps if varies(part) else 1, width(part)
    blocks = range(count // _BLOCK, (count + steps - 1) // _BLOCK + 1)
    whole = np.concatenate([_block(part.step, part.optimizer, i, dtype) for i in blocks])
    rates = whole[count % _BLOCK * numbers :][: steps * numbers]
    # Plain descent adds its multiple of the rows' summed gradient straight to the weights.
    return rates / -rows if part.optimizer == SGD() else rates


@functools.lru_cache(maxsize=256)
def _block(step: Any, optimizer: Optimizer, block: int, dtype: np.dtype[Any]) -> np.ndarray:
    counts = np.minimum(np.arange(block * _BLOCK, (block + 1) * _BLOCK), LAST_COUNT)
    taken = counts.astype(dtype).astype(np.float64)
    with np.errstate(all="ignore"):  # A rate that overflows stops training at its own step.
        size = step(taken) if callable(step) else np.full(_BLOCK, step)
        if not isinstance(optimizer, Adam):
            return size.astype(dtype)
        first, second = (
            -np.expm1((taken + 1) * math.log(beta)) if beta else np.ones(_BLOCK)
            for beta in (optimizer.beta1, optimizer.beta2)
        )
        columns = size / first, 1 / np.sqrt(second), size * optimizer.decay
        return np.stack(columns, axis=1).astype(dtype).ravel()
