"""Compiles kernels one at a time, as they are needed, and keeps them on disk.

A kernel is a C function of pointers and integers. Kernels never call each other, so each takes a
fraction of a second to compile, and a job waits only for the ones that it uses.
"""

import functools
import hashlib
import importlib.resources
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import numba
from numba import types
from numba.core.registry import cpu_target

Floats: TypeAlias = Annotated[Any, "floats"]
Doubles: TypeAlias = Annotated[Any, "float64"]
Integers: TypeAlias = Annotated[Any, "int64"]
Indices: TypeAlias = Annotated[Any, "indices"]


@functools.cache
def _edition() -> str:
    """Numba notices a change only in a kernel's own file, so the rest enters its name."""
    files = sorted(importlib.resources.files(__package__).iterdir(), key=lambda file: file.name)
    sources = b"".join(file.read_bytes() for file in files if file.name.endswith(".py"))
    return hashlib.sha256(sources).hexdigest()[:8]


@functools.cache
def has_many_registers() -> bool:
    """Whether the CPU that Numba compiles for holds 32 whole vectors."""
    return "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def build(function: Callable[..., None], name: str, floats: str, indices: str = "uint32") -> Any:
    """Compile a kernel, or load it. `name` must tell it from every other variant."""

    def kind(annotation: Any) -> Any:
        if annotation is int:
            return types.int64
        (element,) = annotation.__metadata__
        element = {"floats": floats, "indices": indices}.get(element, element)
        return types.CPointer(getattr(types, element))

    parameters = inspect.signature(function).parameters.values()
    signature = types.void(*(kind(parameter.annotation) for parameter in parameters))
    # Variants that shared a name would share an index file, which two processes can garble.
    function.__qualname__ = f"{name}_{floats}_{indices}_{_edition()}"
    try:
        return numba.cfunc(signature, cache=True, error_model="numpy")(function)
    except Exception:  # No folder can be written, or the cache is damaged in any of many ways.
        return numba.cfunc(signature, error_model="numpy")(function)
