"""Wires that carry sequences of unequal length, and errors that skip their padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._base.arrays import Array, is_float, is_traced, namespace
from .._base.reading import real_array
from .._base.registry import pickled_as, saveable
from .error import Error
from .spaces import R, Wire
from .values import read_rows


@pickled_as("padded")
@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Padded:
    """A batch of sequences, which reads like a list of arrays.

    Attributes:
        values: Of shape (rows, steps, ...), and zero past the end of each row.
        lengths: Each row's number of steps.

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import Padded
        >>> batch = Padded(np.array([[1, 2], [3, 0]]), np.array([2, 1]))
        >>> [row.tolist() for row in batch], batch.mask.tolist()
        ([[1, 2], [3]], [[True, True], [True, False]])
    """

    values: Array
    lengths: Array

    @property
    def mask(self) -> Array:
        """For each row and step, whether it is part of the sequence."""
        steps = np.arange(self.values.shape[self.lengths.ndim])
        return self.lengths[..., None] > steps.reshape((1,) * self.lengths.ndim + steps.shape)

    def resized(self, steps: int) -> "Padded":
        """The same sequences, with more padding or less, so that the values have `steps` steps.

        Examples:
            >>> import numpy as np
            >>> from paralearn.protocol import Padded
            >>> Padded(np.array([[1, 2]]), np.array([2])).resized(3).values
            array([[1, 2, 0]])
        """
        return Padded(_resized(self.values, steps), self.lengths)

    def as_rows(self) -> Array:
        """Every step as a row. A first step stands in for padding, as 0 may not be in the space."""
        return _steps(masked(self.values, self.mask, self.values[:, :1]))

    def same_lengths(self, other: "Padded", problem: str) -> Array:
        """Which rows are as long as those of `other`.

        Raises:
            ValueError: Outside compiled code, one is not. `problem` has a `{}` for each length.
        """
        same = self.lengths == other.lengths
        if not is_traced(same) and not same.all():
            row = np.argmin(same)
            raise ValueError(problem.format(self.lengths[row], other.lengths[row]))
        return same

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, row: Any) -> Any:
        values, lengths = self.values[row], self.lengths[row]
        return Padded(values, lengths) if lengths.ndim or is_traced(lengths) else values[:lengths]

    def __iter__(self) -> Iterator[Array]:
        return (self[row] for row in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if np.ptp(self.lengths):
            raise ValueError("sequences of unequal length are not an array; use list() or .values")
        return np.array(self.values[:, : self.lengths[0]], dtype, copy=copy)


def masked(values: Array, mask: Array, other: Any = 0) -> Array:
    """`values` where `mask`, which covers their leading axes, and `other` elsewhere.

    Args:
        values: Of shape (rows, steps, ...), such as `Padded.values`.
        mask: Booleans, such as `Padded.mask`.
        other: A number.

    Returns:
        An array shaped like `values`.

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import masked
        >>> masked(np.ones((1, 2, 1)), np.array([[True, False]])).tolist()
        [[[1.0], [0.0]]]
    """
    mask = mask.reshape(mask.shape + (1,) * (values.ndim - mask.ndim))
    return namespace(values, mask).where(mask, values, other)


def _resized(values: Array, steps: int) -> Array:
    extra = [(0, 0), (0, max(0, steps - values.shape[1]))] + [(0, 0)] * (values.ndim - 2)
    return namespace(values).pad(values[:, :steps], extra) if values.shape[1] != steps else values


def _fits(batch: Padded) -> Array:
    return (batch.lengths >= 1) & (batch.lengths <= batch.values.shape[1])


def _tidied(batch: Padded) -> Padded:
    """A user's function's result, with its padding zero again, and NaN for an impossible length."""
    if batch.values.ndim < 2 or batch.lengths.ndim != 1:  # For `conform` to refuse.
        return batch
    values = masked(batch.values, batch.mask)
    values = masked(values, _fits(batch), np.nan) if is_float(values) else values
    return Padded(values, batch.lengths)


def _steps(values: Array) -> Array:
    return values.reshape(-1, *values.shape[2:])


@saveable("error.stepwise")
@dataclass(frozen=True)
class Stepwise(Error):
    """The sum of `base` over a sequence's steps, as on the unrolled diagram's wires.

    A slope is a `Padded` too, but only its values mean anything.
    """

    base: Error

    def derive(self) -> dict[str, Any]:
        return {key: getattr(self.base, key) for key in ("name", "no_inverse", "takes_classes")}

    # `Error` is typed for arrays, and a sequence's batch is a `Padded`.

    def value(self, x: Padded, y: Padded) -> Array:  # type: ignore[override]
        target, same = self._target(x, y)
        errors = self.base.value(x.as_rows(), target).reshape(x.mask.shape)
        return masked(masked(errors, x.mask).sum(axis=1), same, np.nan)

    def slope(self, x: Padded, y: Padded) -> Padded:  # type: ignore[override]
        target, same = self._target(x, y)
        slope = self.base.slope(x.as_rows(), target).reshape(x.values.shape)
        if slope.dtype != jax.dtypes.float0:
            slope = masked(masked(slope, x.mask), same, np.nan)
        return Padded(slope, np.zeros(len(x), jax.dtypes.float0))

    def request(self, x: Padded, slope: Padded) -> Padded:  # type: ignore[override]
        asked = self.base.request(x.as_rows(), _steps(slope.values))
        return Padded(masked(asked.reshape(x.values.shape), x.mask), x.lengths)

    def label_flaw(self, y: Padded) -> str | None:  # type: ignore[override]
        return self.base.label_flaw(y.values[y.mask])

    def on_input(self) -> Error:
        return Stepwise(self.base.on_input())

    def _target(self, x: Padded, y: Padded) -> tuple[Array, Array]:
        same = x.same_lengths(y, "an output has {} steps, but its target has {}")
        return y.resized(x.values.shape[1]).as_rows(), same


@saveable("space.sequence")
@dataclass(frozen=True, repr=False)
class Seq(Wire):
    """Sequences of one or more values of `item`, such as `Seq(R(3))` or `Seq(Index(50))`.

    One value is an array of shape (steps, ...), and rows are a list of them. `shape` and `size`
    are those of one step. Rows may differ in length, and their error is the sum over their steps.

    Raises:
        TypeError: The item is not one wire of numbers, or is a sequence itself.

    Examples:
        >>> from paralearn import R, Seq, para
        >>> para.last(Seq(R(2))).implement({}, [[1, 2], [3, 4], [5, 6]]).tolist()
        [5.0, 6.0]
    """

    item: Wire

    def derive(self) -> dict[str, Any]:
        item = self.item
        if not isinstance(item, Wire) or isinstance(item, Seq) or not (item.numeric and len(item)):
            raise TypeError(f"a Seq's item is one wire of numbers, such as R(3); got {item!r}")
        return {"shape": item.shape}

    def reads(self, error: Error | None) -> Error:
        return Stepwise(self.item.reads(error.base if isinstance(error, Stepwise) else error))

    def batch(self, data: Any, dtype: Any) -> Padded:
        return self.stack(self._rows(data), dtype)

    def from_classes(self, data: Any, dtype: Any, error: Error) -> Any:
        rows = []
        for row, steps in enumerate(self._rows(data)):
            try:
                rows.append(read_rows(self.item, steps, dtype, f"at row {row}", [error])[0])
            except ValueError as problem:
                raise ValueError(_by_step(str(problem))) from None
        return rows

    def _rows(self, data: Any) -> list[Any]:
        if isinstance(data, str | bytes | dict | set) or not hasattr(data, "__len__"):
            raise ValueError(f"must be a list with one sequence of {self.item} for each row")
        return list(np.asarray(data) if hasattr(data, "columns") else data)

    def stack(self, values: Sequence[Any], dtype: Any) -> Padded:
        if len(values) and all(isinstance(value, Padded) for value in values):  # OnOneExample rows.
            return _tidied(jax.tree.map(lambda *rows: jnp.stack(rows), *values))
        rows = [self._read(steps, row, dtype) for row, steps in enumerate(values)]
        if not rows:
            raise ValueError("has no rows")
        lengths = np.array([len(steps) for steps in rows], np.int32)
        # Rounding up by at most a quarter lets similar lengths share compiled code.
        longest = int(lengths.max())
        grain = 1 << max(0, longest.bit_length() - 3)
        steps = -(-longest // grain) * grain
        if namespace(*rows) is jnp:
            return Padded(jnp.concatenate([_resized(row[None], steps) for row in rows]), lengths)
        batch = Padded(np.zeros((len(rows), steps, *self.shape), rows[0].dtype), lengths)
        batch.values[batch.mask] = np.concatenate(rows)
        return batch

    def _read(self, steps: Any, row: int, dtype: Any) -> Array:
        try:
            array = real_array(steps, None)
            if self.item == R(1) and array.ndim == 1:
                array = array[:, None]
            if array.ndim and not len(array):
                raise ValueError("has no steps")
            if not array.ndim or array.shape[1:] != self.shape:
                wanted = ", ".join(["steps", *map(str, self.shape)])
                raise ValueError(f"has shape {array.shape}, but {self} needs ({wanted})")
            return self.item.batch(array, dtype)
        except ValueError as error:
            raise ValueError(_by_step(f"at row {row} {error}")) from None

    def row(self, batch: Padded, index: int) -> Any:
        steps = batch[index]
        return steps if isinstance(steps, Padded) else steps.copy()

    def conform(self, batch: Any, rows: int, dtype: Any) -> Padded:
        if not isinstance(batch, Padded):
            batch = self.batch(batch, dtype)
        values, lengths = batch.values, batch.lengths
        if values.ndim < 2 or values.shape[2:] != self.shape or len(values) != rows:
            wanted = ", ".join([str(rows), "steps", *map(str, self.shape)])
            raise ValueError(f"has shape {values.shape}, but {self} needs ({wanted})")
        if lengths.shape != (rows,):
            raise ValueError(f"has lengths of shape {lengths.shape}, not ({rows},)")
        if lengths.dtype != jax.dtypes.float0:  # As a slope's are.
            if lengths.dtype.kind not in "iu":
                raise ValueError(f"has lengths of type {lengths.dtype}, not whole numbers")
            if not is_traced(fits := _fits(batch)) and not fits.all():
                raise ValueError(
                    f"has a sequence of length {lengths[np.argmin(fits)]}, but a length must be "
                    f"from 1 to the {values.shape[1]} steps of its values"
                )
        steps = self.item.conform(_steps(values), rows * values.shape[1], dtype)
        return Padded(steps.reshape(values.shape), lengths)

    def admit(self, batch: Padded) -> Padded:
        if isinstance(self.item, R):
            return batch
        values = self.item.admit(batch.as_rows()).reshape(batch.values.shape)
        return Padded(masked(values, batch.mask), batch.lengths)

    def flaw(self, batch: Padded, missing: bool) -> str | None:
        if self.item.flaw(batch.values[batch.mask], missing):
            for row, steps in enumerate(batch):
                if flaw := self.item.flaw(steps, missing):
                    return flaw.replace("at row", f"at row {row}, step", 1)
        return None

    def sample(self, rng: np.random.Generator, rows: int, dtype: Any) -> Padded | None:
        steps = self.item.sample(rng, 3 * rows, dtype)
        return None if steps is None else self.stack(np.split(steps, rows), dtype)

    def __repr__(self) -> str:
        return f"Seq({self.item!r})"


def _by_step(phrase: str) -> str:
    """Reword "at row 2 has ... at row 5", where the item's wire took steps for rows."""
    return phrase.replace(" at row ", " at step ", 1)
