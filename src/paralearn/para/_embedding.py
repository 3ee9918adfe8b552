"""Wires of whole numbers, and the learned table that turns them into vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._category.arrays import Array, Tree, is_traced, place, real_array, whole_number
from .._category.boxes import Batch, Function
from .._category.errors import Error, row_sums
from .._category.layers import shapes
from .._category.para import Para
from .._category.registry import saveable
from .._category.spaces import R, Wire
from .._category.values import Batches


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
    """Whole numbers from 0 to `count - 1`: `Index(50)` holds one, and `Index(50, 8)` eight."""

    count: int
    shape: tuple[int, ...]

    def __init__(self, count: int, *sizes: int, shape: Sequence[int] = ()) -> None:
        if whole_number(count, "an Index's count", 1) >= 2**31:
            raise ValueError(f"an Index's count must be under 2**31; got {count}")
        dimensions = tuple(whole_number(n, "each size of an Index", 1) for n in (*sizes, *shape))
        object.__setattr__(self, "count", int(count))
        object.__setattr__(self, "shape", dimensions)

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
        return array.astype(np.int32)

    def sample(self, rng: np.random.Generator, rows: int, dtype: Any) -> Array:
        return rng.integers(self.count, size=(rows, *self.shape), dtype=np.int32)

    def __repr__(self) -> str:
        return f"Index({', '.join(map(str, (self.count, *self.shape)))})"


@saveable("para.embedding")
@dataclass(frozen=True)
class Embedding(Function):
    dom: Index
    size: int
    name: str = "embedding"

    def __post_init__(self) -> None:
        if not isinstance(self.dom, Index):
            raise TypeError(f"an embedding needs a space such as Index(1000); got {self.dom!r}")
        object.__setattr__(self, "size", whole_number(self.size, "an embedding's size", 1))
        object.__setattr__(self, "cod", R(*self.dom.shape, self.size))

    def init(self, seed: int) -> Tree:
        shape = self.dom.count, self.size
        return {"W": np.random.default_rng(seed).standard_normal(shape, np.float32)}

    def template(self) -> Tree:
        return shapes(W=(self.dom.count, self.size))

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        # A bad index made inside compiled code gives NaN, which is then reported.
        table = jnp.asarray(state["W"])
        return (table.at[inputs[0]].get(mode="fill", wrap_negative_indices=False),)


def embedding(space: Index | int, size: int, *, name: str = "embedding") -> Para:
    """Row `a` of a learned table `{"W": (count, size)}`, which starts standard normal.

    It maps `Index(count)`, or just `count`, to R(size), and `Index(count, k)` to R(k, size).
    """
    return Para.of(Embedding(space if isinstance(space, Wire) else Index(space), size, name))
