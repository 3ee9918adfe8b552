"""Pointers in a kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .values import (
    VECTOR_BYTES,
    Value,
    alike,
    call,
    constant,
    lanes_of,
    listing,
    named,
    suffix,
    type_name,
    write,
)


class Pointer:
    """Where some numbers lie. `p[i]` is one of them, and `p.load(i)` the vector from there on."""

    def __init__(self, name: str, dtype: Any) -> None:
        self.name, self.dtype, self.lanes = name, np.dtype(dtype), lanes_of(dtype)

    def __add__(self, offset: Any) -> "Pointer":
        if isinstance(offset, int) and not offset:
            return self
        place = alike(offset)[0].astype(np.int64)
        element = type_name(self.dtype)
        return Pointer(named(f"getelementptr {element}, ptr {self.name}, {place}"), self.dtype)

    def __getitem__(self, i: Any) -> Value:
        return self.load(i, 0)

    def __setitem__(self, i: Any, x: Any) -> None:
        self.store(i, x if isinstance(x, Value) else constant(x, self.dtype))

    def load(self, i: Any, lanes: int | None = None, mask: Value | None = None) -> Value:
        """A vector. The lanes outside `mask` are zero, and their memory is not touched."""
        lanes = self.lanes if lanes is None else lanes
        kind, at, size = type_name(self.dtype, lanes), (self + i).name, self.dtype.itemsize
        if mask is None:
            return Value(named(f"load {kind}, ptr {at}, align {size}"), self.dtype, lanes)
        arguments = f"ptr {at}", f"i32 {size}", str(mask), f"{kind} zeroinitializer"
        function = f"masked.load.{suffix(self.dtype, lanes)}.p0"
        return Value(call(kind, function, *arguments), self.dtype, lanes)

    def store(self, i: Any, x: Value, mask: Value | None = None) -> None:
        x, at, size = x.astype(self.dtype), (self + i).name, self.dtype.itemsize
        if mask is None:
            write(f"store {x}, ptr {at}, align {size}")
        else:
            function = f"masked.store.{suffix(self.dtype, x.lanes)}.p0"
            call("void", function, str(x), f"ptr {at}", f"i32 {size}", str(mask))

    def pick(self, places: Sequence[Value]) -> Value:
        """A vector of the numbers at `places`. Single loads beat most CPUs' gather instructions."""
        kind, vector = type_name(self.dtype, len(places)), "poison"
        for lane, place in enumerate(places):
            vector = named(f"insertelement {kind} {vector}, {self[place]}, i32 {lane}")
        return Value(vector, self.dtype, len(places))

    def prefetch(self, i: Any, again: bool = True) -> None:
        """Start to read into the cache. It never faults. What is not read `again` evicts less."""
        call("void", "prefetch.p0", f"ptr {(self + i).name}", "i32 0", f"i32 {3 * again}", "i32 1")

    # For whole numbers that threads share.

    def peek(self, i: Any) -> Value:
        return Value(named(f"load atomic i64, ptr {(self + i).name} acquire, align 8"), np.int64)

    def count(self, i: Any) -> None:
        named(f"atomicrmw add ptr {(self + i).name}, i64 1 acq_rel")

    def claim(self, i: Any, old: Value) -> Value:
        """Count on from `old`, and say whether this thread was the one to do it."""
        swap = named(f"cmpxchg ptr {(self + i).name}, {old}, {old + 1} acq_rel acquire")
        return Value(named(f"extractvalue {{i64, i1}} {swap}, 1"), bool)


def stack(vectors: int, dtype: Any) -> Pointer:
    """Room for a few vectors, for as long as the kernel runs."""
    name = "%" + listing().fresh()
    listing().entry.append(f"{name} = alloca i8, i32 {vectors * VECTOR_BYTES}, align 64")
    return Pointer(name, dtype)


def pointer_at(address: Value, dtype: Any) -> Pointer:
    return Pointer(named(f"inttoptr {address} to ptr"), dtype)


def run_kernel(address: Value, arguments: Pointer, step: Value) -> None:
    """Call a kernel, or any C function that needs no arguments."""
    write(f"call void {pointer_at(address, np.int64).name}(ptr {arguments.name}, {step})")
