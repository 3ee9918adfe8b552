"""Step sizes that change with the number of steps taken, and can be saved."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ._base.arrays import Array, namespace
from ._base.registry import saveable
from ._base.settings import Settings, real_number, whole_number

__all__ = ["Cosine", "Exponential", "Linear", "Piecewise", "Schedule"]


class Schedule(Settings):
    """A function from the count of steps so far to the step size, in NumPy or under tracing."""

    def __call__(self, count: Array) -> Array:
        raise NotImplementedError


@saveable("schedule.cosine")
@dataclass(frozen=True)
class Cosine(Schedule):
    """Rises in a line over `warmup` steps to `peak`, then falls as a cosine to `end` at `steps`."""

    peak: float
    steps: int
    warmup: int = 0
    end: float = 0.0

    def __post_init__(self) -> None:
        real_number(self.peak, "peak")
        real_number(self.end, "end")
        whole_number(self.steps, "steps", whole_number(self.warmup, "warmup") + 1)

    def __call__(self, count: Array) -> Array:
        xp = namespace(count)
        done = xp.clip((count - self.warmup) / (self.steps - self.warmup), 0, 1)
        falling = self.end + (self.peak - self.end) * (1 + xp.cos(np.pi * done)) / 2
        return xp.where(count < self.warmup, self.peak * (count + 1) / (self.warmup + 1), falling)


@saveable("schedule.linear")
@dataclass(frozen=True)
class Linear(Schedule):
    """Goes in a line from `start` to `end` over `steps`, and stays there."""

    start: float
    steps: int
    end: float = 0.0

    def __post_init__(self) -> None:
        real_number(self.start, "start")
        real_number(self.end, "end")
        whole_number(self.steps, "steps", 1)

    def __call__(self, count: Array) -> Array:
        return self.start + (self.end - self.start) * namespace(count).minimum(
            count / self.steps, 1
        )


@saveable("schedule.exponential")
@dataclass(frozen=True)
class Exponential(Schedule):
    """Shrinks smoothly from `start`, by the factor `rate` every `steps`."""

    start: float
    rate: float
    steps: int = 1

    def __post_init__(self) -> None:
        real_number(self.start, "start")
        real_number(self.rate, "rate")
        whole_number(self.steps, "steps", 1)

    def __call__(self, count: Array) -> Array:
        return self.start * self.rate ** (count / self.steps)


@saveable("schedule.piecewise")
@dataclass(frozen=True)
class Piecewise(Schedule):
    """`sizes[0]` until step `boundaries[0]`, then `sizes[1]`, and so on."""

    sizes: Sequence[float]
    boundaries: Sequence[int]

    def __post_init__(self) -> None:
        sizes = tuple(real_number(size, "each size") for size in self.sizes)
        ends = tuple(whole_number(end, "each boundary") for end in self.boundaries)
        if len(sizes) != len(ends) + 1 or any(a >= b for a, b in itertools.pairwise(ends)):
            raise ValueError("boundaries must rise, and there must be one fewer than the sizes")
        object.__setattr__(self, "sizes", sizes)
        object.__setattr__(self, "boundaries", ends)

    def __call__(self, count: Array) -> Array:
        xp = namespace(count)
        return xp.asarray(self.sizes)[xp.searchsorted(xp.asarray(self.boundaries), count, "right")]
