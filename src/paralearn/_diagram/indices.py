"""Wires of whole numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from .._base.arrays import Array, is_traced
from .._base.reading import place, real_array
from .._base.registry import saveable
from .._base.settings import whole_number
from .error import Error, row_sums
from .spaces import Wire


@saveable("error.unequal")
@dataclass(frozen=True)
class Unequal(Error):
    """Counts the indices that differ. Its slope is JAX's zero for whole numbers."""

    name = "unequal"

    def value(self, x: Array, y: Array) -> Array:
        return row_sums((x != y).astype(np.float32))

    def slope(self, x: Array, y: Array) -> Array:
        return np.zeros(x.shape, jax.dtypes.float0)

    def request(self, x: Array, slope: Array) -> Array:
        return x


@saveable("space.index")
@dataclass(frozen=True, init=False, repr=False)
class Index(Wire):
    """A wire of whole numbers from 0 to `count - 1`, such as the numbers of words.

    `para.embedding` turns them into vectors. They have no slope, so none travels back.

    Args:
        count: How many different numbers there are.
        sizes: The shape of one value. `Index(50)` holds one number, and `Index(50, 8)` eight.

    Raises:
        ValueError: A size is not a positive whole number.

    Examples:
        >>> from paralearn import Index, para
        >>> para.embedding(Index(50, 8), 16).cod
        R(8, 16)
    """

    count: int
    shape: tuple[int, ...]

    def __init__(self, count: int, *sizes: int, shape: Sequence[int] = ()) -> None:
        if whole_number(count, "an Index's count", 1) >= 2**31:
            raise ValueError(f"an Index's count must be under 2**31; got {count}")
        dimensions = tuple(whole_number(n, "each size of an Index", 1) for n in (*sizes, *shape))
        vars(self).update(count=int(count), shape=dimensions)

    def reads(self, error: Error | None) -> Error:
        return Unequal()

    def batch(self, data: Any, dtype: Any) -> Array:
        return self._whole(super().batch(data, None))

    def stack(self, values: Sequence[Any], dtype: Any) -> Array:
        return self._whole(super().stack([real_array(value, None) for value in values], None))

    def conform(self, batch: Array, rows: int, dtype: Any) -> Array:
        if getattr(batch, "dtype", None) == jax.dtypes.float0:  # A slope.
            return batch
        batch = self.batch(batch, dtype)
        if len(batch) != rows:
            raise ValueError(f"has {len(batch)} rows, not {rows}")
        return batch

    def flaw(self, batch: Array, missing: bool) -> str | None:
        batch = np.asarray(batch)
        whole = batch.dtype.kind in "iu" and batch.size > 0
        if whole and batch.min() >= 0 and batch.max() < self.count:
            return None  # Without the copies below, which take longer than learning the rows.
        good = (batch >= 0) & (batch < self.count) & (batch == np.floor(batch.astype(float)))
        if good.all():
            return None
        index = tuple(np.argwhere(~good)[0])
        return (
            f"index {batch[index]} at {place(index)}, but {self} holds the whole numbers from 0 "
            f"to {self.count - 1}"
        )

    def _whole(self, array: Array) -> Array:
        if is_traced(array):
            if array.dtype.kind == "f":
                raise ValueError(f"holds {array.dtype} values, but {self} needs integers")
        elif flaw := self.flaw(array, False):  # Before the cast, which would round or wrap.
            raise ValueError(f"has {flaw}")
        return array if array.dtype == np.int32 else array.astype(np.int32)

    def sample(self, rng: np.random.Generator, rows: int, dtype: Any) -> Array:
        return rng.integers(self.count, size=(rows, *self.shape), dtype=np.int32)

    def __repr__(self) -> str:
        return f"Index({', '.join(map(str, (self.count, *self.shape)))})"
