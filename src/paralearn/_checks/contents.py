"""Comparing any two values by what they hold, since few objects define equality."""

import collections
import inspect
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import jax
import numpy as np

from .._base import arrays

#: Each array, number and text inside a value, by its path.
Contents: TypeAlias = dict[str, Any]

#: Stands for something that Python cannot look inside, such as a lock or an open file.
SEALED = object()
_MOST_ITEMS = 10**6


def contents(value: Any) -> Contents:
    """A record of `value` that later changes to it cannot reach."""
    found: Contents = {}
    stack: list[tuple[str, Any, tuple[Any, ...]]] = [("", value, ())]
    while stack:
        path, item, parents = stack.pop()
        if len(found) > _MOST_ITEMS:
            return {**found, path: SEALED}
        if any(item is parent for parent in parents):
            found[path] = "a cycle"
            continue
        found[path], children = _open(item)
        stack += [(path + step, child, (*parents, item)) for step, child in children]
    return found


def _open(item: Any) -> tuple[Any, Iterable[tuple[str, Any]]]:
    """What stands for `item` itself, and the values in it."""
    if item is None or isinstance(item, str | bytes):
        return item, ()
    if isinstance(item, jax.Array) and not isinstance(item.dtype, np.dtype):
        item = jax.random.key_data(item)
    if type(item).__module__.startswith("torch") and hasattr(item, "detach"):
        item = item.detach().cpu().numpy()
    if isinstance(item, int | float | complex | np.ndarray | np.generic | jax.Array):
        array = np.array(item)
        if array.dtype != object:
            return array, ()
        if isinstance(item, int):  # Too long for NumPy.
            return hex(item), ()
        item = array.tolist()
    if inspect.isroutine(item) or inspect.isclass(item) or inspect.ismodule(item):
        return getattr(item, "__qualname__", item.__name__), ()
    if isinstance(item, Mapping):
        return "a mapping", [(f"[{key!r}]", child) for key, child in item.items()]
    if isinstance(item, set | frozenset):
        return str(sorted(map(repr, item))), ()
    if isinstance(item, list | tuple | collections.deque):
        return f"{len(item)} items", [(f"[{i}]", child) for i, child in enumerate(item)]
    try:  # How `copy` takes an object apart. Nothing is rebuilt.
        pieces = item.__reduce_ex__(4)
    except Exception:
        return SEALED, ()
    if isinstance(pieces, str):
        return pieces, ()
    opened = (list(piece) if isinstance(piece, Iterator) else piece for piece in pieces[1:])
    return type(item).__name__, [(f"<{i}>", piece) for i, piece in enumerate(opened)]


def is_sealed(record: Contents) -> bool:
    return any(item is SEALED for item in record.values())


def difference(first: Contents, second: Contents, tolerance: float = 0.0) -> str | None:
    """Where two records differ. Floats may be apart by `tolerance` × (1 + their array's size)."""
    for path in (*first, *second):
        at = f" at {path}" if path else ""
        if path not in first or path not in second:
            return f"only one has an entry{at}"
        a, b = first[path], second[path]
        if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
            if isinstance(a, np.ndarray) or isinstance(b, np.ndarray) or a != b:
                return f"{a!r:.40} against {b!r:.40}{at}"
        elif a.shape != b.shape:
            return f"shape {a.shape} against {b.shape}{at}"
        elif a.dtype == b.dtype and a.tobytes() == b.tobytes():
            continue
        elif (apart := arrays.apart(a, b, tolerance)).any():
            index = tuple(np.argwhere(apart)[0].tolist())
            at = f" at {path}{list(index)}" if index else at
            return f"{a[index]!s} against {b[index]!s}{at}"
    return None
