"""Read-only arrays that are cheap to append to, so that a state never copies its past."""

import threading
from typing import Any

import numpy as np

_APPENDING = threading.Lock()


class _Buffer(np.ndarray):
    """Each array that `appended` returns is a view of the start of one of these."""

    #: How many items are in use. Only the array of this length may write after them.
    filled: int
    notes: dict[str, Any]


def appended(old: np.ndarray, more: np.ndarray, room: int = 0) -> np.ndarray:
    """`old` and then `more`, in memory that has `room` for that many items. Neither changes."""
    size, buffer = len(old) + len(more), old.base
    with _APPENDING:
        newest = isinstance(buffer, _Buffer) and buffer.filled == len(old)
        if not isinstance(buffer, _Buffer) or not newest or size > len(buffer):
            larger = _Buffer((max(room, size + len(old)), *more.shape[1:]), more.dtype)
            larger[: len(old)], larger.notes = old, {}
            if isinstance(buffer, _Buffer) and newest:
                larger.notes, buffer.filled = buffer.notes, -1
            buffer = larger
        buffer.filled = size
    array = np.ndarray((size, *more.shape[1:]), more.dtype, buffer)
    array[len(old) :] = more
    array.flags.writeable = False
    return array


def notes(array: np.ndarray) -> dict[str, Any] | None:
    """A dictionary that lives as long as `array`, if `appended` made it.

    Of any two arrays that share one, the shorter is the start of the longer.
    """
    return array.base.notes if isinstance(array.base, _Buffer) else None
