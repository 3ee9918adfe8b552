"""What the checks of laws share: samples, sameness to rounding, and the report."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._base import arrays
from .._base.settings import real_number
from .._diagram import parameters, values
from .._diagram.spaces import Space


class Counterexample(NamedTuple):
    """Arguments on which the two sides of a law differ."""

    arguments: dict[str, Any]
    left: Any
    right: Any


@dataclass(frozen=True)
class Laws:
    """Which laws held on every sample. It is true when all did."""

    names: tuple[str, ...]
    counterexamples: dict[str, Counterexample]

    @property
    def holds(self) -> dict[str, bool]:
        return {name: name not in self.counterexamples for name in self.names}

    @property
    def ok(self) -> bool:
        return not self.counterexamples

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return ", ".join(f"{law} {'holds' if ok else 'fails'}" for law, ok in self.holds.items())


def read_tolerance(tolerance: Any) -> float | None:
    return None if tolerance is None else real_number(tolerance, "tolerance")


def same(x: Any, y: Any, tolerance: float | None = None) -> bool:
    """Equality of nested values, with floats within `tolerance` × (1 + their array's largest).

    The default is 1e-5, or 1e-9 where the arithmetic is float64.
    """
    if x is y:
        return True
    if isinstance(x, Mapping) and isinstance(y, Mapping):
        return x.keys() == y.keys() and all(same(x[key], y[key], tolerance) for key in x)
    if isinstance(x, tuple | list) and isinstance(y, tuple | list):
        return len(x) == len(y) and all(same(a, b, tolerance) for a, b in zip(x, y, strict=True))
    if dataclasses.is_dataclass(x) and type(x) is type(y):
        names = (field.name for field in dataclasses.fields(x))
        return all(same(getattr(x, name), getattr(y, name), tolerance) for name in names)
    if not any(isinstance(v, float) or hasattr(v, "dtype") for v in (x, y)):
        return bool(x == y)
    if not all(isinstance(getattr(v, "dtype", np.dtype(int)), np.dtype) for v in (x, y)):
        return bool(np.all(x == y))  # JAX's random keys.
    a, b = np.asarray(x), np.asarray(y)
    if a.shape != b.shape:
        return False
    if "O" in (a.dtype.kind, b.dtype.kind) and a.ndim:
        return same(a.tolist(), b.tolist(), tolerance)
    if tolerance is None:
        tolerance = 1e-9 if parameters.precision(a, b) == np.float64 else 1e-5
    return not arrays.apart(a, b, tolerance).any()


def draw(
    space: Space, given: Any, count: int, rng: np.random.Generator, dtype: Any, keyword: str
) -> list[Any]:
    """`count` values of `space`: picked from `given`, if there is one, or else random."""
    if given is not None:
        if not len(given := list(given)):
            raise ValueError(f"{keyword} is empty")
        order = np.concatenate([rng.permutation(len(given)) for _ in range(0, count, len(given))])
        return [given[i] for i in order[:count]]
    batches = tuple(wire.sample(rng, count, dtype) for wire in space)
    if any(batch is None for batch in batches):
        raise ValueError(f"{space} cannot be sampled; pass some of its values as {keyword}=[...]")
    return [values.row_of(space, batches, i) for i in range(count)]
