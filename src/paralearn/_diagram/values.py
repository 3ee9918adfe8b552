"""Between the values users write and the batches that parts exchange.

Users write one value for one wire, a tuple for several and the empty tuple for none. Parts
always exchange a tuple with one batch per wire.
"""

import itertools
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np

from .._base.arrays import Array, Tree, is_compact, is_traced, leaves
from .._base.reading import place, real_array
from .error import Error
from .spaces import R, Space, Wire

#: A batch for each wire, with rows along its first axis.
Batches: TypeAlias = tuple[Tree, ...]


def pack(values: Sequence[Any]) -> Any:
    """One item per wire, as users write it.

    Args:
        values: A value or a batch for each wire.

    Returns:
        The item itself for one wire, and otherwise a tuple.

    Examples:
        >>> from paralearn.protocol import pack
        >>> pack(["a"]), pack(["a", "b"])
        ('a', ('a', 'b'))
    """
    return values[0] if len(values) == 1 else tuple(values)


def split(flat: Array, wires: Sequence[Wire]) -> tuple[Array, ...]:
    """Cut the last axis of a flat array into vector wires."""
    ends = itertools.accumulate((wire.size for wire in wires), initial=0)
    return tuple(flat[..., start:stop] for start, stop in itertools.pairwise(ends))


def join(batches: Sequence[Array]) -> Array:
    """Vectors side by side, as one.

    Args:
        batches: Arrays of shape (rows, n), whose n may differ.

    Returns:
        An array of shape (rows, total).

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import join
        >>> join([np.zeros((1, 2)), np.ones((1, 1))])
        array([[0., 0., 1.]])
    """
    if len(batches) == 1:
        return batches[0]
    # Outside tracing, JAX would compile a program for this one join, in quadratic time.
    return (jnp if is_traced(list(batches)) else np).concatenate(batches, axis=-1)


def uncut(batches: Sequence[Tree]) -> np.ndarray | None:
    """The matrix that `split` cut into these batches, if they are still views of it."""
    first = batches[0]
    if type(first) is not np.ndarray or first.ndim != 2 or first.base is None:
        return None
    start, width = first.ctypes.data, 0
    for batch in batches:
        if type(batch) is not np.ndarray or batch.base is not first.base:
            return None
        like = (batch.dtype, batch.strides, len(batch)) == (first.dtype, first.strides, len(first))
        if not like or batch.ctypes.data != start + width * first.strides[1]:
            return None
        width += batch.shape[1]
    return np.lib.stride_tricks.as_strided(first, (len(first), width), first.strides)


def row_of(space: Space, batches: Batches, index: int) -> Any:
    return pack([wire.row(batch, index) for wire, batch in zip(space, batches, strict=True)])


def row_count(batch: Tree) -> int:
    """The number of rows in the batch on any kind of wire.

    Args:
        batch: An array, or a pytree of them such as a `Padded`.

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import row_count
        >>> row_count(np.zeros((5, 3)))
        5
    """
    return len(batch if is_compact(batch) else leaves(batch)[0])


def _is_scalar(value: Any) -> bool:
    return np.isscalar(value) or getattr(value, "shape", None) == ()


def _per_wire(space: Space, value: Any, axes: int, dtype: Any = None) -> Sequence[Any]:
    """One item per wire, from a tuple of them or from a flat array with `axes` axes."""
    if len(space) == 1:
        return (value,)
    if not len(space) and (value is None or np.size(value) == 0):
        return ()
    # A list of rows can look like a list of wires, so only a tuple means wires there.
    listed = isinstance(value, tuple if axes == 2 else tuple | list) and len(value) == len(space)
    if listed and not (axes == 1 and space.is_vector and all(map(_is_scalar, value))):
        return value
    if len(space) and all(wire.by_name for wire in space):
        return (value,) * len(space)
    if not space.is_vector or not len(space):
        raise ValueError(f"must be a tuple with one item for each wire of {space}")
    flat = real_array(value, dtype)
    if flat.ndim != axes or flat.shape[-1] != space.size:
        wanted = f"(rows, {space.size})" if axes == 2 else f"({space.size},)"
        raise ValueError(
            f"has shape {flat.shape}, but {space} needs {wanted} or a tuple of {len(space)} arrays"
        )
    return split(flat, space.wires)


def _label(what: str, space: Space, index: int | None) -> str:
    if index is None or len(space) == 1 or space.wires[index].by_name:  # Columns name themselves.
        return what
    return f"{what} (wire {index})"


def _fitting(data: Any, dtype: Any) -> Array:
    """Numbers in `dtype`, or in float64 if their own type holds more digits."""
    array = real_array(data, None)
    wide = array.dtype.itemsize > (4 if array.dtype.kind == "f" else 2) and not is_traced(array)
    return real_array(array, np.float64 if wide else dtype)


def stack(
    space: Space, values: Sequence[Any], dtype: Any, what: str, exact: Collection[int] = ()
) -> Batches:
    """Batches from single values, such as the results of a function on one example."""
    index = None
    try:
        columns = zip(*(_per_wire(space, value, 1) for value in values), strict=True)
        batches = []
        for index, (wire, column) in enumerate(zip(space, columns, strict=True)):
            own = _fitting(column[0], dtype).dtype if index in exact else dtype
            batches.append(wire.stack(column, own))
        return tuple(batches)
    except ValueError as error:
        raise ValueError(f"{_label(what, space, index)} {error}") from None


def read_rows(
    space: Space,
    data: Any,
    dtype: Any,
    what: str,
    errors: Sequence[Error] | None = None,
    *,
    columns: bool = True,
    exact: Collection[int] = (),
) -> Batches:
    """Batches from rows of data. `errors` are those that read it, if it holds targets.

    With `columns`, a plain column may stand for R(1) or for classes. The real wires at the places
    `exact` keep float64 where the data is more precise than `dtype`.

    Args:
        space: The wires.
        data: As for `Model.fit`: an array, or a tuple with one for each wire.
        dtype: The type for real numbers.
        what: What messages call the data.

    Returns:
        A tuple with a batch for each wire.

    Raises:
        ValueError: A shape or a class does not fit. For the values, see `refuse_flaws`.

    Examples:
        >>> import numpy as np
        >>> from paralearn import R
        >>> from paralearn.protocol import read_rows
        >>> read_rows(R(1) @ R(2), [[1, 2, 3]], np.float64, "its output")
        (array([[1.]]), array([[2., 3.]]))
    """
    index = None
    try:
        batches = []
        items = _per_wire(space, data, 2, None if exact else dtype)
        cut = len(space) > 1 and not isinstance(data, tuple | list)
        if cut and not exact and all(type(wire) is R for wire in space):
            return tuple(items)  # The columns of one matrix, whose shape is already checked.
        for index, (wire, item) in enumerate(zip(space, items, strict=True)):
            own = (item := _fitting(item, dtype)).dtype if index in exact else dtype
            if columns and wire.is_vector:
                item = _as_matrix(wire, item, own, errors[index] if errors else None)
            elif columns and errors and errors[index].by_position and isinstance(wire, R):
                item = real_array(item, None)
                if item.shape[1:] == wire.shape[:-1]:  # Kept whole, to save memory, until read.
                    batches.append(_classes(wire, item))
                    continue
            elif columns and errors and errors[index].takes_classes:
                item = wire.from_classes(item, dtype, errors[index])
            batches.append(wire.batch(item, own))
    except ValueError as error:
        raise ValueError(f"{_label(what, space, index)} {error}") from None
    counts = [row_count(batch) for batch in batches]
    if len(set(counts)) > 1:
        raise ValueError(f"the wires of {what} have unequal numbers of rows: {counts[:8]}")
    return tuple(batches)


def read_one(
    space: Space,
    value: Any,
    dtype: Any,
    what: str,
    errors: Sequence[Error] | None = None,
    *,
    scalars: bool = False,
    exact: Collection[int] = (),
) -> Batches:
    """Batches of one row from one value, where a class, or with `scalars` R(1), may be a number."""
    items = [value] if len(space) == 1 else value
    if errors and isinstance(items, tuple | list) and len(items) == len(space):
        items = list(items)
        for index, (wire, error) in enumerate(zip(space, errors, strict=True)):
            plain = error.takes_classes if wire.size > 1 else scalars
            if plain and wire.is_vector and _is_scalar(items[index]):
                items[index] = read_rows(wire, [items[index]], dtype, what, [error])[0][0]
            elif error.by_position and isinstance(wire, R):
                if np.shape(items[index]) == wire.shape[:-1] != ():
                    classes = _classes(wire, real_array(items[index], None)[None])
                    items[index] = indicators(classes[0], wire.shape[-1], dtype)
            elif error.takes_classes and not isinstance(wire, R):
                items[index] = wire.row(read_rows(wire, [items[index]], dtype, what, [error])[0], 0)
        value = pack(items)
    return stack(space, [value], dtype, what, exact)


def _as_matrix(wire: Wire, data: Any, dtype: Any, error: Error | None) -> Array:
    """Let a plain column stand for R(1), and integer classes for their indicator vectors."""
    array = real_array(data, dtype)
    if wire == R(1):
        if error and error.takes_classes and array.ndim == 1:
            raise ValueError("holds classes, but softmax on R(1) has one; for two use R(2)")
        return array[:, None] if array.ndim == 1 else array
    if not (error and error.takes_classes and array.ndim and array.shape[1:] in ((), (1,))):
        return array
    return indicators(_classes(wire, array.reshape(-1)), wire.size, dtype)


def _classes(wire: Wire, classes: Array) -> Array:
    count = wire.shape[-1]
    if not is_traced(classes):
        bad = ~((classes >= 0) & (classes < count) & (classes == np.floor(classes)))
        if bad.any():
            at = tuple(np.argwhere(bad)[0])
            raise ValueError(
                f"has class {classes[at]:g} at {place(at)}, but the classes of {wire} are the "
                f"whole numbers from 0 to {count - 1}"
            )
    return classes.astype(np.int32)


def indicators(classes: Array, count: int, dtype: Any) -> Array:
    """Each class as a vector along a new last axis, with a single 1."""
    return (classes[..., None] == np.arange(count).reshape(*[1] * classes.ndim, -1)).astype(dtype)


def refuse_flaws(space: Space, batches: Batches, what: str, missing: Sequence[bool] = ()) -> None:
    """Raise unless every entry lies in its wire. NaN does on the wires marked in `missing`.

    Args:
        space, batches: The wires, and a batch for each.
        what: What the message calls them.
        missing: For each wire, whether NaN is allowed.

    Raises:
        ValueError: An entry does not. The message gives its place.

    Examples:
        >>> import numpy as np
        >>> from paralearn import R
        >>> from paralearn.protocol import refuse_flaws
        >>> refuse_flaws(R(2), (np.array([[0, np.inf]]),), "its output")
        Traceback (most recent call last):
        ValueError: its output has infinity (or a number too large for float64) at row 0, column 1
    """
    # One pass over a matrix is far quicker than one down each of its columns.
    whole = uncut(batches) if len(space) > 1 and all(type(w) is R for w in space) else None
    if whole is not None and not R(space.size).flaw(whole, False):
        return
    for index, (wire, batch) in enumerate(zip(space, batches, strict=True)):
        if flaw := wire.flaw(batch, bool(missing) and missing[index]):
            raise ValueError(f"{_label(what, space, index)} has {flaw}")
