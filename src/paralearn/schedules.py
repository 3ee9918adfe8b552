"""Step sizes that change with the number of steps taken, and can be saved."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from ._base.arrays import Array, namespace
from ._base.registry import saveable
from ._base.settings import Real, Settings, Whole, real_number, whole_number

__all__ = ["Cosine", "Exponential", "Linear", "Piecewise", "Schedule"]


class Schedule(Settings):
    """A function from the count of steps so far to the step size, in NumPy or under tracing.

    Examples:
        >>> import paralearn as plr
        >>> schedule = plr.schedules.Linear(0.1, steps=100)
        >>> f = plr.Backprop(schedule)(plr.para.dense(2, 1))
        >>> round(float(schedule(50)), 3)
        0.05
    """

    def __call__(self, count: Array) -> Array:
        raise NotImplementedError


@saveable("schedule.cosine")
@dataclass(frozen=True)
class Cosine(Schedule):
    """Rises in a line over `warmup` steps to `peak`, then falls as a cosine to `end` at `steps`.

    Examples:
        >>> import paralearn as plr
        >>> schedule = plr.schedules.Cosine(1.0, steps=100)
        >>> [round(float(schedule(count)), 3) for count in (0, 50, 100, 200)]
        [1.0, 0.5, 0.0, 0.0]
    """

    peak: Annotated[float, Real()]
    steps: int
    warmup: Annotated[int, Whole()] = 0
    end: Annotated[float, Real()] = 0.0

    def derive(self) -> dict[str, Any]:
        return {"steps": whole_number(self.steps, "Cosine's steps", self.warmup + 1)}

    def __call__(self, count: Array) -> Array:
        xp = namespace(count)
        done = xp.clip((count - self.warmup) / (self.steps - self.warmup), 0, 1)
        falling = self.end + (self.peak - self.end) * (1 + xp.cos(np.pi * done)) / 2
        rising = self.peak * (count + 1) / (self.warmup + 1)
        size: Array = xp.where(count < self.warmup, rising, falling)
        return size


@saveable("schedule.linear")
@dataclass(frozen=True)
class Linear(Schedule):
    """Goes in a line from `start` to `end` over `steps`, and stays there.

    Examples:
        >>> import paralearn as plr
        >>> [float(plr.schedules.Linear(1.0, steps=4)(count)) for count in (0, 1, 4, 9)]
        [1.0, 0.75, 0.0, 0.0]
    """

    start: Annotated[float, Real()]
    steps: Annotated[int, Whole(1)]
    end: Annotated[float, Real()] = 0.0

    def __call__(self, count: Array) -> Array:
        done: Array = namespace(count).minimum(count / self.steps, 1)
        return self.start + (self.end - self.start) * done


@saveable("schedule.exponential")
@dataclass(frozen=True)
class Exponential(Schedule):
    """Shrinks smoothly from `start`, by the factor `rate` every `steps`.

    Examples:
        >>> import paralearn as plr
        >>> [float(plr.schedules.Exponential(1.0, 0.5, steps=10)(count)) for count in (0, 10, 20)]
        [1.0, 0.5, 0.25]
    """

    start: Annotated[float, Real()]
    rate: Annotated[float, Real()]
    steps: Annotated[int, Whole(1)] = 1

    def __call__(self, count: Array) -> Array:
        return self.start * self.rate ** (count / self.steps)


@saveable("schedule.piecewise")
@dataclass(frozen=True)
class Piecewise(Schedule):
    """`sizes[0]` until step `boundaries[0]`, then `sizes[1]`, and so on.

    Raises:
        ValueError: The boundaries do not rise, or are not one fewer than the sizes.

    Examples:
        >>> import paralearn as plr
        >>> [float(plr.schedules.Piecewise([1.0, 0.5], [10])(count)) for count in (9, 10)]
        [1.0, 0.5]
    """

    sizes: Sequence[float]
    boundaries: Sequence[int]

    def derive(self) -> dict[str, Any]:
        sizes = tuple(real_number(size, "each size") for size in self.sizes)
        ends = tuple(whole_number(end, "each boundary") for end in self.boundaries)
        if len(sizes) != len(ends) + 1 or any(a >= b for a, b in itertools.pairwise(ends)):
            raise ValueError("boundaries must rise, and there must be one fewer than the sizes")
        return {"sizes": sizes, "boundaries": ends}

    def __call__(self, count: Array) -> Array:
        xp = namespace(count)
        sizes: Array = xp.asarray(self.sizes)
        return sizes[xp.searchsorted(xp.asarray(self.boundaries), count, "right")]
