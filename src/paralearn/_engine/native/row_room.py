"""The arrays that hold one example for the kernels, and the quickest ways to fill them."""

import array
import struct
from typing import Any

import numpy as np

from ..._diagram.indices import Index
from ..._diagram.spaces import Space
from ..._diagram.sparse import Sparse, SparseRows
from ..._diagram.values import Batches
from . import dictionaries
from .call_table import Memory

_REALS = frozenset(map(np.dtype, "?bBhHiIlLqQefd"))
_INTEGERS = frozenset(map(np.dtype, "bBhHiIlq"))
WHOLE = frozenset({int, np.int64, np.int32, np.uint8})
NUMBERS = WHOLE | {float, np.float64, np.float32}

#: How many entries a sparse row may have.
MOST_ENTRIES = 2**14

_NOTHING = np.zeros((0, 0))


def is_sparse(space: Space) -> bool:
    return len(space) == 1 and isinstance(space.wires[0], Sparse)


class Room:
    """One value of a space, as it was given. `arrays` has the planner's names, from `letter`.

    Its methods say whether the value fitted. The kernels check the numbers themselves.
    """

    def __init__(self, letter: str, space: Space) -> None:
        self.arrays: Memory = {}
        #: For each wire, its array; or the slots, values and starts of its entries.
        self._wires: list[Any] = []
        flat, start = np.zeros(space.size) if space.is_vector else _NOTHING, 0
        for i, wire in enumerate(space):
            name = f"{letter}{i}"
            self.arrays[f"{name} stride"] = np.zeros(1, np.int64)
            if isinstance(wire, Sparse):
                own: Any = [np.empty(MOST_ENTRIES, np.int64), np.empty(MOST_ENTRIES)]
                own.append(np.zeros(2, np.int64))
                self.arrays |= zip((f"{name} slots", name, f"{name} starts"), own, strict=True)
            elif space.is_vector:
                self.arrays[name] = own = flat[start : (start := start + wire.size)]
            else:
                kind = np.int64 if isinstance(wire, Index) else float
                self.arrays[name] = own = np.zeros(wire.shape, kind)
                flat = own if len(space) == 1 else flat
            self._wires.append(own)
        #: The value as one array, if it can be given so; and its items, which are quicker to set.
        self.whole, self.items = flat, (flat if flat.ndim == 1 else np.zeros(0, bool)).data
        self._shape: tuple[int, ...] | None = None if flat is _NOTHING else flat.shape
        self._slots = space.size * is_sparse(space)
        self._dtypes, self._types = (_REALS, NUMBERS) if flat.dtype == float else (_INTEGERS, WHOLE)
        self._pack = struct.Struct(f"{len(self.items)}{self.items.format}").pack_into
        self._given: Any = [None]
        if self._slots:
            self._given, python = dictionaries.room()
            self.arrays |= python

    def put(self, value: Any) -> bool:
        """Take a number, a list or an array; or for a sparse wire, a dictionary or a CSR row."""
        if (kind := type(value)) is array.array:
            try:
                self.items[:] = value
            except ValueError:  # It has another length or type.
                return False
            return True
        if kind is np.ndarray:
            if value.shape != self._shape or value.dtype not in self._dtypes:
                return False
            self.whole[...] = value
            return True
        if not self._slots:
            if kind in self._types and self._shape == () and abs(value) < 2**53:
                self.whole[()] = value
                return True
            return kind is list and self._put_list(value)
        if kind is dict:
            self._given[0] = value
            return True
        if getattr(value, "format", "") != "csr" or value.shape[-1] != self._slots:
            return False
        entries = value.data
        single = value.indptr.tolist() == [0, len(entries)] and entries.dtype in _REALS
        return single and self._put_entries(self._wires[0], value.indices, entries)

    def _put_list(self, numbers: list[Any]) -> bool:
        if (len(numbers),) != self._shape:
            return False
        # Packing refuses what is not whole, but would take anything that can pass for a float.
        if self._types is NUMBERS and not NUMBERS.issuperset(map(type, numbers)):
            return False
        try:
            self._pack(self.items, 0, *numbers)
        except (struct.error, OverflowError, TypeError):
            return False
        return True

    def _put_entries(self, own: list[np.ndarray], slots: np.ndarray, values: np.ndarray) -> bool:
        if fits := len(slots) == (count := len(values)) <= MOST_ENTRIES:
            own[0][:count], own[1][:count], own[2][1], self._given[0] = slots, values, count, None
        return fits

    def put_batches(self, batches: Batches) -> bool:
        """Take a batch of one row for each wire."""
        for own, batch in zip(self._wires, batches, strict=True):
            if not isinstance(batch, SparseRows):
                own[...] = batch[0]
            elif not self._put_entries(own, *batch.compressed()[1:]):
                return False
        return True
