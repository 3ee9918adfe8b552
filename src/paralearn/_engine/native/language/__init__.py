"""A small language for kernels: Python functions that write LLVM's code as they run.

A kernel is called once, on stand-ins for its arguments. Arithmetic on those writes instructions.
Python's own `for` and `if` act while the code is written, so they unroll and specialise it;
`loop` and `when` act when it runs. Vectors are 64 bytes on every CPU, and LLVM spreads them over
as many registers as that takes. Nothing checks bounds: the planner owns those.
"""

from .control import Variable, loop, until, when
from .memory import Pointer, stack
from .shuffles import any_lane, first_lanes, iota, largest, total, totals, transposed
from .values import Value, constant, intrinsic, lanes_of, minimum, splat, where, zeros

__all__ = [
    "Pointer",
    "Value",
    "Variable",
    "any_lane",
    "constant",
    "first_lanes",
    "intrinsic",
    "iota",
    "lanes_of",
    "largest",
    "loop",
    "minimum",
    "splat",
    "stack",
    "total",
    "totals",
    "transposed",
    "until",
    "when",
    "where",
    "zeros",
]
