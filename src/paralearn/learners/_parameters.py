"""A black box's own parameters, as its user writes them and as one flat vector."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..protocol import fixed_array, real_array
from ._support import sealed

_UNSET = np.finfo(float).max

Values = np.ndarray | dict[str, np.ndarray]


def read_start(params: Any) -> Values:
    if not isinstance(params, Mapping):
        return fixed_array(params, "a black box's params")
    if not all(isinstance(name, str) for name in params):
        raise TypeError(f"a black box's params are named by text; got {list(params)!r:.80}")
    return {name: fixed_array(value, f"the parameter {name!r}") for name, value in params.items()}


def _or(values: Any, default: float) -> Any:
    """`values`, with `default` wherever it has None."""
    if isinstance(values, list | tuple):
        return [_or(value, default) for value in values]
    return default if values is None else values


class Layout:
    """The shapes of the parameters, and each number's bounds and scale."""

    def __init__(self, start: Values, bounds: Any, scales: Any) -> None:
        self.named = isinstance(start, dict)
        #: Whether it is a bare array, of which nothing says what sizes its numbers have.
        self.plain = not self.named and bounds is None and scales is None
        arrays = start if isinstance(start, dict) else {"params": start}
        self.shapes = {name: array.shape for name, array in arrays.items()}
        if not sum(array.size for array in arrays.values()):
            raise ValueError("a black box's params are empty; leave them out")
        self.start = self.flat(start)
        low, high = self._sides(bounds)
        self.low = self._each(low, -np.inf, "the lower bounds")
        self.high = self._each(high, np.inf, "the upper bounds")
        if not (ordered := self.low <= self.high).all():
            i = int(ordered.argmin())
            raise ValueError(f"the bounds of {self.label(i)}, {self._span(i)}, are not in order")
        if flaw := self.flaw(self.start):
            raise ValueError(f"a black box's params start with {flaw}")
        #: A parameter whose bounds are equal is fixed.
        self.free = self.low < self.high
        if not self.free.any():
            raise ValueError("a black box's bounds leave none of its params free")
        given = self._each(scales, _UNSET, "the scales")
        if (bad := (given <= 0) | np.isinf(given)).any():
            i = int(bad.argmax())
            raise ValueError(f"the scale of {self.label(i)} must be above 0; got {given[i]:g}")
        widths = self.high - self.low
        sizes = np.where(self.plain | (self.start == 0), 1, np.abs(self.start))
        usual = np.where(np.isfinite(widths) & self.free, widths, sizes)
        self.scales = np.where(given == _UNSET, usual, given)

    def _sides(self, bounds: Any) -> Any:
        def pair(value: Any, whose: str) -> Any:
            if not isinstance(value, tuple | list | np.ndarray) or len(value) != 2:
                raise ValueError(f"{whose} must be a pair (low, high); got {value!r:.80}")
            return value

        if not isinstance(bounds, Mapping):
            return (None, None) if bounds is None else pair(bounds, "a black box's bounds")
        pairs = {name: pair(value, f"the bounds of {name!r}") for name, value in bounds.items()}
        return [{name: own[side] for name, own in pairs.items()} for side in (0, 1)]

    def _each(self, values: Any, default: float, what: str) -> np.ndarray:
        """One number for each of the parameters', from one for all, or by name."""
        if isinstance(values, Mapping):
            if strange := [name for name in values if not self.named or name not in self.shapes]:
                known = f"are {list(self.shapes)}" if self.named else "have no names"
                raise ValueError(f"{what} name {strange[0]!r}, but the params {known}")
        elif self.named and np.ndim(values):
            raise ValueError(f"{what} of named params must be by name too, or one number for all")
        found = []
        for name, shape in self.shapes.items():
            own = values.get(name) if isinstance(values, Mapping) else values
            try:
                array = real_array(_or(own, default), np.float64)
            except ValueError as error:
                raise ValueError(f"{what} of {name} {error}") from None
            if array.shape not in ((), shape):
                raise ValueError(f"{what} of {name} have shape {array.shape}, not {shape}")
            if np.isnan(array).any():
                raise ValueError(f"{what} of {name} hold NaN")
            found.append(np.full(shape, array).ravel())
        return np.concatenate(found)

    def label(self, index: int) -> str:
        """The name of one number of the flat vector."""
        places = ((name, at) for name, shape in self.shapes.items() for at in np.ndindex(shape))
        name, at = list(places)[index]
        return f"{name}{list(at) if at else ''}"

    def _span(self, index: int) -> str:
        return f"{self.low[index]:g} and {self.high[index]:g}"

    def flaw(self, vector: np.ndarray) -> str | None:
        if not (outside := (vector < self.low) | (vector > self.high)).any():
            return None
        i = int(outside.argmax())
        return f"{self.label(i)} = {vector[i]:g}, outside its bounds {self._span(i)}"

    def flat(self, values: Any) -> np.ndarray:
        arrays = [values[name] for name in self.shapes] if self.named else [values]
        return np.concatenate([np.ravel(array) for array in arrays])

    def shaped(self, vector: np.ndarray, keep: Any = sealed) -> Any:
        """The inverse of `flat`. A named parameter that is one number comes as a plain number."""
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes.values()])
        pieces = zip(self.shapes.items(), np.split(vector, ends[:-1]), strict=True)
        arrays = {name: keep(piece.reshape(shape)) for (name, shape), piece in pieces}
        return {name: a[()] for name, a in arrays.items()} if self.named else arrays["params"]
