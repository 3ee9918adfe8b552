"""Wires that carry vectors which are mostly zero."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._base.arrays import Array, Compact, is_traced, namespace
from .._base.reading import place, real_array
from .._base.registry import saveable
from .._base.settings import Whole
from .error import Error, Quadratic
from .spaces import Wire


class Compressed(NamedTuple):
    """Rows end to end, as in SciPy's CSR form: row i lies from `starts[i]` to `starts[i + 1]`."""

    starts: np.ndarray
    slots: np.ndarray
    values: np.ndarray


@jax.tree_util.register_pytree_node_class
class SparseRows(Compact):
    """A batch on a `Sparse` wire. Each row is the sum of its values, each at its slot.

    Args:
        slots: Whole numbers, of shape (rows, width).
        values: Real numbers of the same shape. A short row is filled up with zeros.

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import SparseRows
        >>> rows = SparseRows(np.array([[0, 2]]), np.array([[1.0, 10.0]]))
        >>> rows.times(np.array([[1.0], [2.0], [3.0]]))
        array([[31.]])
    """

    #: A user's rows stay like this, and are filled up batch by batch: one long row widens them all.
    _stored: Compressed | None = None

    def __init__(self, slots: Array, values: Array) -> None:
        self._filled = slots, values

    @staticmethod
    def of(rows: Compressed) -> "SparseRows":
        """Rows that lie end to end."""
        batch = object.__new__(SparseRows)
        batch._stored = rows
        return batch

    @cached_property
    def _filled(self) -> tuple[Array, Array]:
        return self[:]._filled

    @property
    def slots(self) -> Array:
        return self._filled[0]

    @property
    def values(self) -> Array:
        return self._filled[1]

    @cached_property
    def _width(self) -> int:
        """A power of two, so that few widths are ever compiled."""
        return 1 << (int(np.diff(self.compressed().starts).max(initial=8)) - 1).bit_length()

    def __len__(self) -> int:
        return len(self.values) if self._stored is None else len(self._stored.starts) - 1

    def __getitem__(self, rows: Any) -> "SparseRows":
        if self._stored is None:
            return SparseRows(self.slots[rows], self.values[rows])
        starts, slots, values = self._stored
        places = starts[:-1][rows][..., None] + np.arange(self._width)
        kept = places < starts[1:][rows][..., None]
        filled = np.zeros(kept.shape, np.int32), np.zeros(kept.shape, values.dtype)
        filled[0][kept], filled[1][kept] = slots[places[kept]], values[places[kept]]
        return SparseRows(*filled)

    def times(self, matrix: Array) -> Array:
        """The product with a matrix that has a row for each slot. It has shape (rows, columns)."""
        xp = namespace(self.slots, self.values, matrix)
        values = xp.where(self.values != 0, self.values, 0)  # So that the filling gets no slope.
        if xp is np:
            return np.asarray(np.einsum("rk,rkm->rm", values, matrix[self.slots]))
        # A bad slot made inside compiled code gives NaN, which is then reported.
        picked = jnp.asarray(matrix).at[self.slots].get(mode="fill", wrap_negative_indices=False)
        return jnp.sum(values[..., None] * picked, axis=1)

    def compressed(self) -> Compressed:
        """The rows end to end, on the host."""
        if self._stored is not None:
            return self._stored
        slots, values = np.asarray(self.slots), np.asarray(self.values)
        kept = values != 0
        return Compressed(np.append(0, np.cumsum(kept.sum(axis=1))), slots[kept], values[kept])

    def to_scipy(self, size: int) -> Any:
        """The rows as a `scipy.sparse.csr_array` with `size` columns.

        Examples:
            >>> import numpy as np
            >>> from paralearn.protocol import SparseRows
            >>> SparseRows(np.array([[0, 2]]), np.array([[1.0, 10.0]])).to_scipy(3).toarray()
            array([[ 1.,  0., 10.]])
        """
        import scipy.sparse

        starts, slots, values = self.compressed()
        return scipy.sparse.csr_array((values, slots, starts), (len(self), size), copy=True)

    def tree_flatten(self) -> tuple[tuple[Array, Array], None]:
        return self._filled, None

    @staticmethod
    def tree_unflatten(_: None, arrays: Sequence[Array]) -> "SparseRows":
        return SparseRows(*arrays)


@saveable("error.entrywise")
@dataclass(frozen=True)
class Entrywise(Error):
    """½(x - y)² on the entries that x stores. A request moves those, and adds no others."""

    name = "quadratic"

    def value(self, x: SparseRows, y: SparseRows) -> Array:  # type: ignore[override]
        return Quadratic().value(x.values, self._at(x, y))

    def slope(self, x: SparseRows, y: SparseRows) -> SparseRows:  # type: ignore[override]
        return SparseRows(np.zeros(x.slots.shape, jax.dtypes.float0), x.values - self._at(x, y))

    def request(self, x: SparseRows, slope: SparseRows) -> SparseRows:  # type: ignore[override]
        return SparseRows(x.slots, x.values - slope.values)

    @staticmethod
    def _at(x: SparseRows, y: SparseRows) -> Array:
        same = (x.slots[:, :, None] == y.slots[:, None, :]) & (x.values != 0)[:, :, None]
        found: Array = (same * y.values[:, None, :]).sum(axis=2)
        return found


@saveable("space.sparse")
@dataclass(frozen=True, repr=False)
class Sparse(Wire):
    """Vectors of `n` numbers, nearly all zero, such as the hashed words of a text.

    Rows are a SciPy sparse matrix with `n` columns, or a list of values. One value is a dictionary
    from slot to number, or a sparse matrix of one row. `para.dense` reads this wire.

    Args:
        n: The number of slots.

    Examples:
        >>> import paralearn as plr
        >>> plr.identity(plr.Sparse(1000)).implement({}, {7: 2.0})
        {7: 2.0}
    """

    n: Annotated[int, Whole(1, 2**31 - 1, what="the number of slots of Sparse")]

    def derive(self) -> dict[str, Any]:
        return {"shape": (self.n,)}

    def reads(self, error: Error | None) -> Error:
        return Entrywise()

    def batch(self, data: Any, dtype: Any) -> SparseRows:
        if isinstance(data, SparseRows):
            return self.conform(data, len(data), dtype)
        if isinstance(data, list):
            return self.stack(data, dtype)
        return self._read(self._matrix(data, dtype, 2), dtype)

    def stack(self, values: Sequence[Any], dtype: Any) -> SparseRows:
        if len(values) and all(isinstance(value, SparseRows) for value in values):
            stacked: SparseRows = jax.tree.map(lambda *rows: jnp.stack(rows), *values)
            return stacked
        if not len(values):
            raise ValueError("has no rows")
        slots, entries = zip(*(self._entries(value, dtype) for value in values), strict=True)
        starts = np.cumsum([0, *map(len, slots)])
        return self._checked(starts, np.concatenate(slots), np.concatenate(entries), dtype)

    def _entries(self, value: Any, dtype: Any) -> tuple[np.ndarray, Array]:
        if hasattr(value, "tocsr") or not isinstance(value, Mapping):
            matrix = self._matrix(value, dtype, 1)
            return matrix.indices, matrix.data
        for slot in value:
            if not isinstance(slot, numbers.Integral) or not 0 <= int(slot) < self.n:
                raise ValueError(f"has the slot {slot!r}, but {self._range()}")
        return np.fromiter(value, np.int32, len(value)), real_array(list(value.values()), dtype)

    def _matrix(self, data: Any, dtype: Any, axes: int) -> Any:
        """Rows, or with one axis a single row, in CSR form."""
        if not hasattr(data, "tocsr"):
            data = real_array(data, dtype)
        shape = data.shape
        if not (shape[1:] == (self.n,) if axes == 2 else shape in ((self.n,), (1, self.n))):
            wanted = f"(rows, {self.n})" if axes == 2 else f"({self.n},) or a dictionary"
            raise ValueError(f"has shape {shape}, but {self} needs {wanted}")
        if hasattr(data, "tocsr"):
            return data.tocsr()
        import scipy.sparse

        return scipy.sparse.csr_array(np.atleast_2d(data))

    def _read(self, matrix: Any, dtype: Any) -> SparseRows:
        starts = matrix.indptr
        if starts[0] or starts[-1] > len(matrix.data) or (np.diff(starts) < 0).any():
            raise ValueError("is a damaged sparse matrix: its indptr does not rise from 0 to nnz")
        return self._checked(starts, matrix.indices[: starts[-1]], matrix.data[: starts[-1]], dtype)

    def _checked(self, starts: Array, slots: Array, values: Array, dtype: Any) -> SparseRows:
        # Before the cast, which would wrap. A negative slot is a large one without its sign.
        if len(slots) and slots.view(f"u{slots.itemsize}").max() >= self.n:
            at = int(np.argmax((slots < 0) | (slots >= self.n)))
            row = np.searchsorted(starts, at, "right") - 1
            raise ValueError(f"has the slot {slots[at]} at row {row}, but {self._range()}")
        whole = np.asarray(starts, np.int64), np.ascontiguousarray(slots, np.int32)
        return SparseRows.of(Compressed(*whole, np.ascontiguousarray(real_array(values, dtype))))

    def _range(self) -> str:
        return f"the slots of {self} are the whole numbers from 0 to {self.n - 1}"

    def row(self, batch: SparseRows, index: int) -> Any:
        one = batch[index]
        if is_traced(one):
            return one
        found: dict[int, float] = {}
        for slot, value in zip(one.slots.tolist(), one.values.tolist(), strict=True):
            if value:
                found[slot] = found.get(slot, 0.0) + value
        return found

    def conform(self, batch: Any, rows: int, dtype: Any) -> SparseRows:
        if not isinstance(batch, SparseRows):
            batch = self.batch(batch, dtype)
        slots, values = batch.slots, real_array(batch.values, dtype)
        if values.ndim != 2 or len(values) != rows or slots.shape != values.shape:
            shapes = f"slots of shape {slots.shape} and values of shape {values.shape}"
            raise ValueError(f"has {shapes}, but {self} needs ({rows}, width) for both")
        if slots.dtype == jax.dtypes.float0:  # As a slope's are.
            return SparseRows(slots, values)
        if slots.dtype.kind not in "iu":
            raise ValueError(f"has slots of type {slots.dtype}, not whole numbers")
        if not is_traced(slots) and (bad := (slots < 0) | (slots >= self.n)).any():
            raise ValueError(f"has the slot {slots[bad][0]}, but {self._range()}")
        return SparseRows(slots.astype(np.int32), values)

    def flaw(self, batch: SparseRows, missing: bool) -> str | None:
        starts, slots, values = batch.compressed()
        good = ~np.isinf(values) if missing else np.isfinite(values)
        if good.all():
            return None
        at = int(np.argmin(good))
        where = place((int(np.searchsorted(starts, at, "right")) - 1, slots[at]))
        large = f"infinity (or a number too large for {values.dtype})"
        return f"{'NaN' if np.isnan(values[at]) else large} at {where}"

    def sample(self, rng: np.random.Generator, rows: int, dtype: Any) -> SparseRows:
        slots = [rng.choice(self.n, min(3, self.n), replace=False) for _ in range(rows)]
        values = rng.standard_normal(np.shape(slots)).astype(dtype)
        return SparseRows(np.array(slots, np.int32), values)

    def __repr__(self) -> str:
        return f"Sparse({self.n})"
