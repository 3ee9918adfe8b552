"""The objects of Learn and Para: lists of typed wires.

A *batch* on a wire is an array, or a pytree of arrays, with rows along the first axis.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from .._base.arrays import Array, Tree, namespace
from .._base.reading import place, real_array
from .._base.registry import pickled_as, saveable
from .._base.settings import Settings, whole_number
from .error import Error, Mismatch, Quadratic


class Space:
    """The type of a learner's input or output: some wires, side by side.

    `A @ B` puts two spaces side by side, and `A ** n` repeats one. `R(0)` has no wire.

    Examples:
        >>> from paralearn import R
        >>> space = R(2) @ R(3) ** 2
        >>> space, len(space), space.size
        (R(2) @ R(3) @ R(3), 3, 8)
    """

    @property
    def wires(self) -> tuple["Wire", ...]:
        raise NotImplementedError

    @staticmethod
    def of(wires: Sequence["Wire"]) -> "Space":
        """The space with these wires.

        Examples:
            >>> import paralearn as plr
            >>> plr.Space.of([plr.R(2), plr.R(3)])
            R(2) @ R(3)
        """
        return wires[0] if len(wires) == 1 else _Product((), tuple(wires))

    def tensor(self, other: "Space") -> "Space":
        """This space and `other` side by side. Also `@`.

        Examples:
            >>> from paralearn import R
            >>> R(2).tensor(R(3))
            R(2) @ R(3)
        """
        return _Product((self, as_space(other)), None)

    def __matmul__(self, other: "Space") -> "Space":
        return self.tensor(other) if isinstance(other, Space) else NotImplemented

    def __pow__(self, n: int) -> "Space":
        return Space.of(self.wires * whole_number(n, "a space's power"))

    def __len__(self) -> int:
        return len(self.wires)

    def __iter__(self) -> Iterator["Wire"]:
        return iter(self.wires)

    @property
    def is_vector(self) -> bool:
        """Whether every wire is some R(n), so that the space is one flat vector too."""
        return all(wire.is_vector for wire in self.wires)

    @property
    def size(self) -> int:
        """How many numbers one value holds."""
        return sum(wire.size for wire in self.wires)


@pickled_as("space.product")
class _Product(Space):
    def __init__(self, factors: tuple[Space, ...], wires: tuple["Wire", ...] | None) -> None:
        self._factors, self._wires = factors, wires

    @property
    def wires(self) -> tuple["Wire", ...]:
        if self._wires is None:
            found: list[Wire] = []
            stack: list[Space] = [self]
            while stack:
                space = stack.pop()
                if isinstance(space, _Product) and space._wires is None:
                    stack.extend(reversed(space._factors))
                else:
                    found.extend(space.wires)
            self._wires, self._factors = tuple(found), ()
        return self._wires

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Space) and self.wires == other.wires

    def __hash__(self) -> int:
        return hash(Space.of(self.wires) if len(self) == 1 else self.wires or R(0))

    def __getstate__(self) -> dict[str, Any]:
        return {"wires": self.wires}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._factors, self._wires = (), state["wires"]

    def __repr__(self) -> str:
        shown = [repr(wire) for wire in self.wires[:8]]
        if len(self) > 8:
            shown.append(f"... ({len(self)} wires)")
        return " @ ".join(shown) or "R(0)"


class Wire(Space, Settings):
    """One wire. Subclass it, as a frozen dataclass, to add a kind of space.

    The defaults are for values that are real arrays of a fixed `shape`. Methods raise
    `ValueError` with a phrase such as "has shape (3,)", and the caller adds whose value it is.

    Examples:
        >>> from dataclasses import dataclass
        >>> from paralearn.protocol import Wire
        >>> @dataclass(frozen=True)
        ... class Length(Wire):
        ...     shape = (1,)
        ...     def flaw(self, batch, missing):
        ...         return "a negative length" if (batch < 0).any() else None
        >>> (Length() @ Length()).size
        2
    """

    shape: tuple[int, ...]
    #: Whether its batches are arrays of numbers, which JAX can trace.
    numeric: bool = True
    #: Whether it finds its own columns in a table. Wires that all do can share one table.
    by_name: bool = False

    @property
    def wires(self) -> tuple["Wire", ...]:
        return (self,)

    @property
    def is_vector(self) -> bool:
        return False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def reads(self, error: Error | None) -> Error:
        """The error on this wire, behind a part that names `error` or names none."""
        return error or Quadratic()

    def against(self, batch: Tree, slope: Tree) -> Tree:
        """A batch moved against a slope: on R(n), `batch - slope`."""
        return self.reads(None).request(batch, slope)

    def batch(self, data: Any, dtype: Any) -> Tree:
        """Read a user's rows."""
        array = real_array(data, dtype)
        if array.ndim == 0 or array.shape[1:] != self.shape:
            wanted = ", ".join(["rows", *map(str, self.shape)])
            raise ValueError(f"has shape {array.shape}, but {self} needs ({wanted})")
        return array

    def merged(self, value: Tree, requests: Sequence[Tree]) -> Tree:
        """One request from those of a copy's readers, on a wire with no slopes to add.

        Each entry changes where all the readers that want a change want the same one.
        """

        def merge(x: Array, *asked: Array) -> Array:
            xp, new, agree = namespace(x, *asked), x, True
            for b in asked:
                agree = xp.logical_and(agree, (b == x) | (new == x) | (b == new))
                new = xp.where(b == x, new, b)
            return xp.where(agree, new, x)  # type: ignore[no-any-return]

        return jax.tree.map(merge, value, *requests)

    def from_classes(self, data: Any, dtype: Any, error: Error) -> Any:
        """A user's rows of targets for `error`, with any integer classes as indicator vectors."""
        return data

    def stack(self, values: Sequence[Any], dtype: Any) -> Tree:
        """Make a batch of single values."""
        arrays = [real_array(value, dtype) for value in values]
        for array in arrays:
            if array.shape != self.shape:
                raise ValueError(f"has shape {array.shape}, but {self} needs {self.shape}")
        return namespace(*arrays).stack(arrays)

    def row(self, batch: Tree, index: int) -> Any:
        """One value of a batch, which the receiver may keep."""
        return batch[index].copy()

    def conform(self, batch: Tree, rows: int, dtype: Any) -> Tree:
        """Check the shape of a batch that a part produced, perhaps under tracing."""
        if getattr(batch, "dtype", None) != dtype:
            batch = real_array(batch, dtype)
        if batch.shape != (rows, *self.shape):
            raise ValueError(f"has shape {batch.shape}, but {self} needs {(rows, *self.shape)}")
        return batch

    def admit(self, batch: Tree) -> Tree:
        """A part's output or request as values of this space, where not every array is one.

        Under tracing, put NaN in each row that is not; a replay then raises the reason.
        """
        return batch

    def flaw(self, batch: Tree, missing: bool) -> str | None:
        """Describe the first entry of a batch that is not in this space; NaN is, if `missing`."""
        batch = np.asarray(batch)
        stride = max(1, 2**18 // max(1, math.prod(batch.shape[1:])))
        for start in range(0, len(batch), stride):
            block = batch[start : start + stride]
            good = ~np.isinf(block) if missing else np.isfinite(block)
            if not good.all():
                row, *rest = np.argwhere(~good)[0]
                where = place((start + row, *rest))
                if np.isnan(block[(row, *rest)]):
                    return f"NaN at {where}"
                return f"infinity (or a number too large for {batch.dtype}) at {where}"
        return None

    def sample(self, rng: np.random.Generator, rows: int, dtype: Any) -> Tree | None:
        """A random batch, or None if this space cannot be sampled."""
        return rng.standard_normal((rows, *self.shape)).astype(dtype)


@saveable("space.real")
@dataclass(frozen=True, init=False, repr=False)
class R(Wire):
    """A wire of real arrays: `R(3)` is ℝ³, `R(28, 28, 1)` holds images, and `R(0)` has no wire.

    Wires with one axis are vectors. They join and split as needed, so `R(2) @ R(3)` feeds `R(5)`.

    Args:
        sizes: The length of each axis of one value. A batch has one more axis in front, for rows.

    Raises:
        ValueError: A size is not a whole number, or one of several is 0.

    Examples:
        >>> from paralearn import R
        >>> R(28, 28, 1).size, R(3).is_vector
        (784, True)
    """

    shape: tuple[int, ...]

    def __init__(self, *sizes: int, shape: Sequence[int] = ()) -> None:
        dimensions = tuple(whole_number(n, "each size of R") for n in (*sizes, *shape))
        if not dimensions or (0 in dimensions and len(dimensions) > 1):
            raise ValueError(f"R takes one size, or several positive ones; got {dimensions}")
        vars(self).update(shape=dimensions)

    @property
    def wires(self) -> tuple[Wire, ...]:
        return (self,) if self.shape[0] else ()

    @property
    def is_vector(self) -> bool:
        return len(self.shape) == 1

    def __repr__(self) -> str:
        return f"R({', '.join(map(str, self.shape))})"


@saveable("space.set")
@dataclass(frozen=True, repr=False)
class Set(Wire):
    """A wire of any Python values. Only plain Python parts can read it, and it has no slopes.

    Args:
        name: Two sets are the same space when they have the same name.

    Raises:
        ValueError: The name is empty, or is not text.

    Examples:
        >>> import paralearn as plr
        >>> length = plr.Learner(plr.Set("word"), plr.R(1), implement=lambda p, a: [len(a)])
        >>> length.implement({}, "lens")
        array([4.], dtype=float32)
    """

    name: str
    numeric = False
    shape = ()

    def derive(self) -> dict[str, Any]:
        if not isinstance(self.name, str) or not self.name:
            raise ValueError(f"a Set needs a name; got {self.name!r}")
        return {}

    def reads(self, error: Error | None) -> Error:
        return Mismatch()

    def batch(self, data: Any, dtype: Any) -> Array:
        if isinstance(data, str | bytes | dict | set) or not hasattr(data, "__len__"):
            raise ValueError(f"must be a sequence with one value of {self} for each row")
        if hasattr(data, "columns"):  # Iterating over a dataframe gives columns, not rows.
            table = np.asarray(data, dtype=object)
            data = table[:, 0] if table.shape[1] == 1 else table
        flat = isinstance(data, np.ndarray) and data.ndim == 1
        return self.stack(data.tolist() if flat else list(data), dtype)

    def stack(self, values: Sequence[Any], dtype: Any) -> Array:
        return np.fromiter(values, object, len(values))

    def row(self, batch: Array, index: int) -> Any:
        return batch[index]

    def conform(self, batch: Array, rows: int, dtype: Any) -> Array:
        batch = self.batch(batch, dtype)
        if len(batch) != rows:
            raise ValueError(f"has {len(batch)} rows, not {rows}")
        return batch

    def flaw(self, batch: Array, missing: bool) -> str | None:
        return None

    def sample(self, rng: np.random.Generator, rows: int, dtype: Any) -> None:
        return None

    def __repr__(self) -> str:
        return f"Set({self.name!r})"


def as_space(space: Any, what: str = "a space") -> Space:
    """Check that an argument is a space.

    Args:
        space: The argument.
        what: What the message calls it.

    Returns:
        The argument, unchanged.

    Raises:
        TypeError: It is not a space.

    Examples:
        >>> from paralearn.protocol import as_space
        >>> as_space(3, "dom")
        Traceback (most recent call last):
        TypeError: dom must be a space such as R(3) or Set('word'); got 3
    """
    if not isinstance(space, Space):
        raise TypeError(f"{what} must be a space such as R(3) or Set('word'); got {space!r}")
    return space
