"""A function on single values, applied to each row of a batch."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from .._base import arrays
from . import values
from .boxes import Batch
from .spaces import Space
from .values import Batches


def over_rows(
    function: Callable[..., Any],
    arguments: Sequence[tuple[Space, Batches]],
    result: Space,
    batch: Batch,
    what: str,
    traced: bool,
) -> Batches:
    """Apply a function on single values to each row."""
    if not traced:
        rows = (
            function(*(values.row_of(space, batches, i) for space, batches in arguments))
            for i in range(batch.rows)
        )
        # Copied as they come, because a function may reuse the array that it returns.
        return values.stack(result, [_own(result, row) for row in rows], batch.dtype, what)

    def one(*rows: Batches) -> Batches:
        found = function(*map(values.pack, rows))
        batches = values.stack(result, [found], batch.dtype, what)
        _refuse_unwrapped(rows, found, batches, what)
        return arrays.take(batches, 0)

    return jax.vmap(one, axis_size=batch.rows)(*(batches for _, batches in arguments))


def _refuse_unwrapped(rows: Sequence[Batches], found: Any, batches: Batches, what: str) -> None:
    """An array taken out of a row such as a `Padded` would have its padding read as data."""
    kinds = {type(x) for row in rows for x in row if not hasattr(x, "dtype")}
    made = [type(x).__name__ for x in batches if type(x) in kinds]
    given = jax.tree.leaves(found, is_leaf=lambda x: type(x) in kinds) if made else []
    if sum(type(x) in kinds for x in given) < len(made):
        raise ValueError(f"{what} is a bare array; return a {made[0]}, like the one it is given")


def _own(space: Space, value: Any) -> Any:
    if len(space) > 1 and isinstance(value, tuple | list) and len(value) == len(space):
        return tuple(map(_own, space, value))
    numeric = all(wire.numeric for wire in space)
    return value.copy() if numeric and isinstance(value, np.ndarray | list) else value
