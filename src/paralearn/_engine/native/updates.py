"""Where a kernel sends a gradient: into the optimiser's own formula, or onto a running sum."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ...optimizers import LAST_COUNT, Coordinatewise
from .buffers import Lines
from .language import Pointer, Value, Variable, intrinsic, loop, where, zeros

_KERNEL_FUNCTIONS = SimpleNamespace(sqrt=functools.partial(intrinsic, "sqrt"))
# NumPy's `cos` may round by a number's place in its array, so each count always has the same one.
_BLOCK = 1024


@dataclass(frozen=True)
class Method:
    """An optimiser's formula. Optimisers that differ only in their numbers share kernels."""

    kind: type
    moments: int
    numbers: int
    optimizer: Coordinatewise = field(compare=False)

    @staticmethod
    @functools.lru_cache(maxsize=256)
    def of(optimizer: Coordinatewise) -> "Method":
        numbers = len(optimizer.numbers(1.0, 0.0, np))
        return Method(type(optimizer), len(optimizer.moments), numbers, optimizer)


class Update(NamedTuple):
    """Weights at `start`, whose moments follow `gap` apart. With no method, a sum of gradients."""

    method: Method | None
    start: Any
    gap: Any = None
    numbers: Any = None

    def at(self, offset: int) -> "Update":
        return self._replace(start=self.start + offset)

    def applier(self) -> Callable[[Any, Value], Any]:
        """In a kernel, a function of an offset and the gradients there. It gives new weights."""
        method, start = self.method, self.start
        if method is None:
            return lambda at, gradient: start.store(at, start.load(at, gradient.lanes) + gradient)
        numbers = [self.numbers[i] for i in range(method.numbers)]
        places = [start + k * self.gap for k in range(1, 1 + method.moments)]
        tiny = float(np.finfo(start.dtype).tiny)

        def apply(at: Any, gradient: Value) -> Any:
            weights, *old = (p.load(at, gradient.lanes) for p in (start, *places))
            delta, new = method.optimizer.formula(
                _KERNEL_FUNCTIONS, weights, gradient, old, numbers
            )
            start.store(at, weights := weights + delta)
            # An idle weight's moments decay to subnormal numbers, on which some CPUs crawl.
            for place, moment in zip(places, new, strict=True):
                place.store(at, where(abs(moment) < tiny, 0, moment))
            return weights

        return apply


def apply_sums(update: Update, sums: tuple[Pointer, ...], length: Value) -> None:
    """Step by the total of some sums of gradients, and clear those for the next step."""
    apply = update.applier()
    for i in loop(length, sums[0].lanes):
        apply(i, sum((own.load(i) for own in sums[1:]), sums[0].load(i)))
        for own in sums:
            own.store(i, zeros(own.dtype))


def sum_lines(update: Update, slope: Lines, factor: Lines | None = None) -> None:
    """The gradient of a bias, or with a `factor` that of a gain."""
    apply = update.applier()
    for i in slope.columns():
        # Four sums, so that no addition waits for the one before.
        sums, whole = [Variable(zeros(slope.start.dtype)) for _ in range(4)], slope.height & -4
        for start, stop, step in (0, whole, 4), (whole, slope.height, 1):
            for line in loop(stop, step, start):
                for k, own in enumerate(sums[:step]):
                    term = slope.line(line + k).load(i)
                    own += term if factor is None else term * factor.line(line + k).load(i)
        apply(i, (sums[0] + sums[1]) + (sums[2] + sums[3]))


def varies(optimizer: Coordinatewise, step: Any) -> bool:
    return callable(step) or optimizer.counts


def numbers_from(
    optimizer: Coordinatewise, step: Any, count: int, steps: int, dtype: np.dtype[Any]
) -> np.ndarray:
    """The optimiser's numbers for each step from `count` on; or, unless they vary, for one."""
    steps = steps if varies(optimizer, step) else 1
    blocks = range(count // _BLOCK, (count + steps - 1) // _BLOCK + 1)
    whole = np.concatenate([_block(optimizer, step, i, dtype) for i in blocks])
    return whole[count % _BLOCK :][:steps].ravel()


@functools.lru_cache(maxsize=256)
def _block(optimizer: Coordinatewise, step: Any, block: int, dtype: np.dtype[Any]) -> np.ndarray:
    counts = np.minimum(np.arange(block * _BLOCK, (block + 1) * _BLOCK), LAST_COUNT)
    taken = counts.astype(dtype).astype(np.float64)
    with np.errstate(all="ignore"):  # A rate that overflows stops training at its own step.
        numbers = optimizer.numbers(step(taken) if callable(step) else step, taken, np)
        table = np.empty((_BLOCK, len(numbers)), dtype)
        for i, column in enumerate(numbers):
            table[:, i] = column
    return table
