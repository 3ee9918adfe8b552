"""Comparing any two values by what they hold, since few objects define equality."""

import collections
import dataclasses
import inspect
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from .._base import arrays
from .._base.settings import real_number
from .._diagram.parameters import precision

#: Stands for something that Python cannot look inside, such as a lock or an open file.
SEALED = object()
_MOST_ITEMS, _MOST_LEVELS = 10**6, 150


def read_tolerance(tolerance: Any) -> float | None:
    return None if tolerance is None else real_number(tolerance, "tolerance")


def difference(x: Any, y: Any, tolerance: float | None = 0.0, path: str = "") -> str | None:
    """Where two nested values differ, if they do.

    Floats may be apart by `tolerance` × (1 + the largest in their array). None is 1e-5, or 1e-9
    where the arithmetic is float64. To see inside objects with no `==`, compare their `record`s.
    """
    if x is y:
        return None
    at = f" at {path}" if path else ""
    if isinstance(x, Mapping) and isinstance(y, Mapping):
        if x.keys() != y.keys():
            return f"only one has an entry at {path}[{next(iter(x.keys() ^ y.keys()))!r}]"
        inner = ((x[key], y[key], f"[{key!r}]") for key in x)
    elif isinstance(x, tuple | list) and isinstance(y, tuple | list):
        if len(x) != len(y):
            return f"{len(x)} items against {len(y)}{at}"
        inner = ((a, y[i], f"[{i}]") for i, a in enumerate(x))
    elif dataclasses.is_dataclass(x) and type(x) is type(y):
        names = (field.name for field in dataclasses.fields(x))
        inner = ((getattr(x, name), getattr(y, name), f".{name}") for name in names)
    elif not any(isinstance(v, float) or hasattr(v, "dtype") for v in (x, y)):
        return None if x == y else f"{x!r:.40} against {y!r:.40}{at}"
    elif (a := _array(x)).shape != (b := _array(y)).shape:
        return f"shape {a.shape} against {b.shape}{at}"
    elif a.ndim and "O" in (a.dtype.kind, b.dtype.kind):
        return difference(a.tolist(), b.tolist(), tolerance, path)
    else:
        if tolerance is None:
            tolerance = 1e-9 if precision(a, b) == np.float64 else 1e-5
        equal = a.dtype == b.dtype and a.tobytes() == b.tobytes()
        if equal or not (apart := arrays.apart(a, b, tolerance)).any():
            return None
        index = tuple(np.argwhere(apart)[0].tolist())
        return f"{a[index]!s} against {b[index]!s}{f' at {path}{list(index)}' if index else at}"
    return next(filter(None, (difference(a, b, tolerance, path + k) for a, b, k in inner)), None)


def _array(x: Any) -> np.ndarray:
    if isinstance(x, jax.Array) and not isinstance(x.dtype, np.dtype):
        x = jax.random.key_data(x)
    return np.asarray(x.detach().cpu() if hasattr(x, "detach") else x)


def record(value: Any) -> Any:
    """What `value` holds, as plain data that later changes to it cannot reach."""
    return _record(value, (), itertools.count())


def _record(item: Any, parents: tuple[Any, ...], count: Iterator[int]) -> Any:
    def inner(child: Any) -> Any:
        return _record(child, (*parents, item), count)

    if next(count) > _MOST_ITEMS or len(parents) > _MOST_LEVELS:
        return SEALED
    if any(item is parent for parent in parents):
        return "a cycle"
    if item is None or isinstance(item, str | bytes | int | float | complex):
        return item
    if inspect.isroutine(item) or inspect.isclass(item) or inspect.ismodule(item):
        return getattr(item, "__qualname__", item.__name__)
    if isinstance(item, np.ndarray | np.generic | jax.Array) or hasattr(item, "__dlpack__"):
        array = _array(item)
        return inner(array.tolist()) if array.dtype == object else array.copy()
    if isinstance(item, Mapping):
        return {k if isinstance(k, str | int) else repr(k): inner(x) for k, x in item.items()}
    if isinstance(item, set | frozenset):
        return str(sorted(map(repr, item)))
    if isinstance(item, list | tuple | collections.deque):
        return [inner(child) for child in item]
    try:  # How `copy` takes an object apart. Nothing is rebuilt.
        pieces = item.__reduce_ex__(4)
    except Exception:
        return SEALED
    if isinstance(pieces, str):
        return pieces
    return {
        type(item).__name__: [inner([*x] if isinstance(x, Iterator) else x) for x in pieces[1:]]
    }
