"""What the stock learners share: optional packages, and states that cannot be changed."""

import importlib
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from ..protocol import (
    Array,
    Batches,
    Part,
    R,
    Space,
    Wire,
    pack,
    read_rows,
    refuse_flaws,
    row_count,
)


class Unchanging(Part):
    """A host part that never changes a state's leaves, so that a snapshot can share them."""

    def snapshot(self, state: Any) -> Any:
        return jax.tree.map(lambda leaf: leaf, state)

    def to_vector(self, state: Any) -> Array:
        return np.zeros(0, np.float32)


def require(module: str, user: str, install: str) -> Any:
    """Import an optional package, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"{user} needs {module}: run `pip install {install}`") from error


def sealed(data: Any, dtype: Any = None) -> np.ndarray:
    """A read-only copy."""
    array = np.array(data, dtype, order="C")
    array.flags.writeable = False
    return array


def small_start(rng: np.random.Generator, shape: Sequence[int]) -> np.ndarray:
    """What a part gives before it has learned. At exactly 0, a ReLU behind it would ask nothing."""
    return rng.uniform(0, 0.1, shape)


def read_fields(data: Any, *names: str) -> list[Any]:
    """The values of a mapping from a file, which must have exactly these keys."""
    if not isinstance(data, dict) or data.keys() != set(names):
        raise ValueError(f"it must have the fields {', '.join(names)}")
    return [data[name] for name in names]


def read_array(
    data: Any, what: str, shape: Sequence[int | None], dtype: Any, *, missing: bool = False
) -> np.ndarray:
    """A finite array from a file. None in `shape` stands for any size."""
    if not isinstance(data, np.ndarray) or data.dtype.kind != np.dtype(dtype).kind:
        raise ValueError(f"{what} must be an array of {np.dtype(dtype)}")
    sizes = zip(shape, data.shape, strict=False)
    if data.ndim != len(shape) or any(want not in (None, have) for want, have in sizes):
        raise ValueError(f"{what} has shape {data.shape}, not {tuple(shape)}")
    if (np.isinf(data) if missing else ~np.isfinite(data)).any():
        raise ValueError(f"{what} is not finite")
    return sealed(data, dtype)


def flat(batch: np.ndarray) -> np.ndarray:
    """One row of numbers for each row of a batch."""
    return batch.reshape(len(batch), math.prod(batch.shape[1:]))


def side_by_side(batches: Sequence[Array]) -> np.ndarray:
    """One row of numbers for each row of several batches."""
    return np.hstack([flat(np.asarray(batch)) for batch in batches])


def cut(table: np.ndarray, wires: Sequence[Wire]) -> Batches:
    """The inverse of `side_by_side`."""
    pieces = np.hsplit(table, list(itertools.accumulate(wire.size for wire in wires))[:-1])
    return tuple(x.reshape(-1, *wire.shape) for x, wire in zip(pieces, wires, strict=True))


def call_on_rows(
    function: Callable[[Any], Any],
    inputs: Batches,
    cod: Space,
    rows: int,
    dtype: Any,
    *,
    finite: bool = True,
) -> Batches:
    """Call a user's function on rows, and check its result. Unless `finite`, NaN may pass."""
    # Copies both ways, because it may write to its argument or reuse its result's memory.
    found = function(pack([batch.copy() for batch in inputs]))
    # The sweep narrows them, unless the next part is on the host too.
    real = [i for i, wire in enumerate(cod) if type(wire) is R]
    outputs = read_rows(cod, found, dtype, "its output", exact=real)
    if outputs and (count := row_count(outputs[0])) != rows:
        raise ValueError(f"its function returned {count} rows for {rows}")
    if finite:
        refuse_flaws(cod, outputs, "its output")
    return tuple(np.array(batch) for batch in outputs)
