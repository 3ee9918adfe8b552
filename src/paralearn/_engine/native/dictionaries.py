"""A kernel that reads a sparse row straight from a Python dictionary, through CPython's C API.

It must run with the GIL held. It converts only built-in and NumPy numbers, so no Python code runs
meanwhile, and nothing can change the dictionary.
"""

import ctypes
from typing import Any

import numpy as np

from .buffers import Entries
from .call_table import Memory
from .compiler import Ref
from .language import Pointer, Value, Variable, any_lane, stack, until, when
from .language.memory import pointer_at, run_kernel
from .language.values import named, type_name

_SLOTS = int, np.int64, np.int32, np.int16, np.uint64, np.uint32, np.uint16, np.uint8
_VALUES = float, int, bool, np.float64, np.float32, np.int64, np.int32, np.uint8
_FUNCTIONS = "PyDict_Next", "PyLong_AsLongLong", "PyFloat_AsDouble", "PyErr_Occurred", "PyErr_Clear"
# An object's type is the last word of its header.
_TYPE = object.__basicsize__ // 8 - 1

#: The kernel's arguments that `room` provides.
GIVEN, PYTHON = (Ref(name, np.dtype(np.int64)) for name in ("given", "python"))


def room() -> tuple[np.ndarray, Memory]:
    """A cell for the dictionary, or for None, and the arrays that the kernel reads."""
    given = np.empty(1, object)
    address = np.ctypeslib.as_array((ctypes.c_int64 * 1).from_address(given.ctypes.data))
    functions = (ctypes.cast(getattr(ctypes.pythonapi, f), ctypes.c_void_p) for f in _FUNCTIONS)
    python = [*map(id, (*_SLOTS, *_VALUES, dict)), *(function.value for function in functions)]
    return given, {"given": address, "python": np.array(python, np.int64)}


def _call(dtype: Any, function: Value, *arguments: Pointer) -> Value:
    listed = ", ".join(f"ptr {argument.name}" for argument in arguments)
    callee = pointer_at(function, np.int64).name
    return Value(named(f"call {type_name(np.dtype(dtype))} {callee}({listed})"), dtype)


def read(flag: Pointer, entries: Entries, most: Value, given: Pointer, python: Pointer) -> None:
    """Fill `entries` if a dictionary is given. Raise the flag at anything that is not read."""
    dictionary, following, whole, real, failed, forget = (python[16 + i] for i in range(6))
    row = pointer_at(given[0], np.int64)
    with when(row[_TYPE].equals(dictionary)):
        cells, count = stack(1, np.int64), Variable(0)
        cells[0] = 0
        with until(lambda: _call(np.int32, following, row, cells, cells + 1, cells + 2).equals(0)):
            slot, value = (pointer_at(cells[i], np.int64) for i in (1, 2))
            plain = any_lane(python.load(0).equals(slot[_TYPE])) & (count < most)
            plain &= any_lane(python.load(8).equals(value[_TYPE]))
            flag[0] = flag[0] | (plain ^ 1).astype(np.int64)
            with when(plain):
                entries.slots[count.now()] = _call(np.int64, whole, slot)
                entries.values[count.now()] = _call(np.float64, real, value)
                count += 1
        entries.starts[1] = count.now()
        with when(_call(np.int64, failed).differs(0)):  # A number was too large.
            flag[0] = 1
            run_kernel(forget, cells, count.now())
