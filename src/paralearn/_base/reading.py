"""Reading a user's numbers, and saying where one is wrong."""

import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .arrays import Array, is_float


def real_array(data: Any, dtype: Any) -> Array:
    """Read numbers from a list, array or dataframe, refusing text and complex values.

    Args:
        data: The numbers. None and masked entries become NaN.
        dtype: The type of the result, or None to keep the data's own.

    Returns:
        An array, which may share memory with `data`.

    Raises:
        ValueError: It is ragged or not real. The message is a phrase to follow the data's name.

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import real_array
        >>> real_array([1, None], np.float32)
        array([ 1., nan], dtype=float32)
    """
    if isinstance(data, jax.core.Tracer) or (isinstance(data, list | tuple) and _has_tracer(data)):
        return jnp.asarray(data, dtype)
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(float), np.nan)
    try:
        array = np.asarray(data)
    except ValueError:
        shapes = [np.shape(np.asarray(row, dtype=object)) for row in data]
        odd = next((i for i, shape in enumerate(shapes) if shape != shapes[0]), None)
        detail = f": entry {odd} has shape {shapes[odd]}, entry 0 has {shapes[0]}" if odd else ""
        raise ValueError(f"is ragged{detail}") from None
    if array.dtype.kind == "O":
        array = _from_objects(array)
    elif array.dtype.kind not in "biuf" and not is_float(array):
        example = f", such as {array.flat[0].item()!r}" if array.size else ""
        raise ValueError(f"must hold real numbers, but holds {array.dtype} values{example}")
    with np.errstate(over="ignore"):  # Reported later, with its place, as an infinity.
        return array if dtype is None else array.astype(dtype, copy=False)


def _has_tracer(items: Any) -> bool:
    while isinstance(items, list | tuple) and items:
        if any(isinstance(item, jax.core.Tracer) for item in items[:64]):
            return True
        items = items[0]
    return False


def _from_objects(array: np.ndarray) -> np.ndarray:
    result: Any = np.empty(array.shape)
    for index, item in np.ndenumerate(array):
        if item is None or type(item).__name__ == "NAType":
            result[index] = np.nan
        elif isinstance(item, numbers.Number | np.bool_) and not isinstance(item, complex):
            try:
                result[index] = item
            except OverflowError:  # The caller refuses it as it does any number out of range.
                result[index] = np.inf
        else:
            where = f" at {place(index)}" if index else ""
            raise ValueError(f"must hold real numbers, but holds {item!r:.60}{where}")
    return result


def place(index: tuple[int, ...]) -> str:
    """Say where an entry of a batch is.

    Args:
        index: The entry's index, with its row first.

    Returns:
        Words for a message, such as one from `Wire.flaw`.

    Examples:
        >>> from paralearn.protocol import place
        >>> place((3, 1))
        'row 3, column 1'
    """
    row, *rest = (int(i) for i in index)
    if not rest:
        return f"row {row}"
    return f"row {row}, " + (f"column {rest[0]}" if len(rest) == 1 else f"position {tuple(rest)}")


def fixed_array(data: Any, what: str) -> np.ndarray:
    """A finite, read-only float64 copy, for a box to keep.

    Args:
        data: Numbers in a list, an array or a dataframe.
        what: What messages call it.

    Returns:
        A NumPy array of the same shape.

    Raises:
        ValueError: It is ragged, or holds anything but finite real numbers.

    Examples:
        >>> from paralearn.protocol import fixed_array
        >>> fixed_array([1, float("nan")], "the centre")
        Traceback (most recent call last):
        ValueError: the centre is not finite at [1]
    """
    try:
        array = np.array(real_array(data, np.float64))
    except ValueError as error:
        raise ValueError(f"{what} {error}") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{what} is not finite at {np.argwhere(~np.isfinite(array))[0].tolist()}")
    array.flags.writeable = False
    return array


def group_numbers(labels: Any, fewest: int = 1) -> np.ndarray:
    """For each row's label, its place among the distinct labels, which are sorted.

    Args:
        labels: One number or text for each row.
        fewest: Refuse fewer distinct labels than this.

    Returns:
        A read-only array of whole numbers, for a box to keep.

    Examples:
        >>> from paralearn.protocol import group_numbers
        >>> group_numbers(["Oslo", "Lima", "Oslo"]).tolist()
        [1, 0, 1]
    """
    array = np.asarray(labels)
    if array.ndim != 1:
        raise ValueError(f"groups must have one label for each row; got the shape {array.shape}")
    distinct, places = np.unique(array.astype(str) if array.dtype == object else array, False, True)
    if len(distinct) < fewest:
        raise ValueError(f"{fewest} folds need as many groups; got {len(distinct)}")
    numbers = places.astype(np.int32)
    numbers.flags.writeable = False
    return numbers
