"""Turns a kernel into machine code, once for each form of its arguments, and keeps that on disk.

A kernel takes sizes and addresses when it runs, so all networks share a few dozen of them.
"""

import functools
import hashlib
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._base.caches import cache_folder, read_sealed, write_sealed
from .language import Pointer, Value
from .language.memory import pointer_at
from .language.values import writing

_LOCK = threading.Lock()


class Ref(NamedTuple):
    """A place in one of the named arrays of a run. It may `move` on with each step."""

    array: str
    dtype: np.dtype[Any]
    offset: int = 0
    move: int = 0

    def __add__(self, offset: Any) -> "Ref":  # type: ignore[override]
        return Ref(self.array, self.dtype, self.offset + int(offset), self.move)


@dataclass(frozen=True)
class Fixed:
    """A whole number that the kernel is specialised to. It gets the number itself."""

    number: int


#: As an argument, the number of the step within the run.
STEP = object()


def flatten(argument: Any, cells: list[Any]) -> Any:
    """An argument's form. What is passed when the kernel runs is added to `cells`.

    A `Ref` reaches the kernel as a `Pointer` and an int as a `Value`, also inside tuples. Anything
    else, such as a function, None or a bool, reaches it as it is, and is compiled into it.
    """
    kind = type(argument)
    if kind is Ref:
        cells.append(argument)
        if argument.move:
            cells.append(argument.move)
        return Ref, argument.dtype, bool(argument.move)
    if kind is int:
        cells.append(argument)
        return (int,)
    if isinstance(argument, tuple):
        return tuple, kind, *[flatten(item, cells) for item in argument]
    return object, argument


def _stand_in(form: Any, cells: Iterator[Value], step: Value) -> Any:
    kind, *rest = form
    if kind is Ref:
        pointer = pointer_at(next(cells), rest[0])
        return pointer + next(cells) * step if rest[1] else pointer
    if kind is int:
        return next(cells)
    if kind is tuple:
        return tuple.__new__(rest[0], [_stand_in(item, cells, step) for item in rest[1:]])
    return step if rest[0] is STEP else rest[0].number if type(rest[0]) is Fixed else rest[0]


class Machine:
    """LLVM, set up for this CPU."""

    def __init__(self) -> None:
        import llvmlite.binding as llvm

        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        self.llvm = llvm
        self.cpu = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
        self.features = os.environ.get("NUMBA_CPU_FEATURES")
        if self.features is None:
            generic = self.cpu == "generic"
            self.features = "" if generic else str(llvm.get_host_cpu_features().flatten())
        self.edition = f"{llvm.llvm_version_info} {llvm.get_process_triple()} {self.cpu}"
        # An engine takes its target for its own.
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), self._new_target())
        self._target = self._new_target()

    def _new_target(self) -> Any:
        target = self.llvm.Target.from_triple(self.llvm.get_process_triple())
        return target.create_target_machine(self.cpu, self.features, opt=2, jit=True)

    def _compile(self, text: str) -> bytes:
        module = self.llvm.parse_assembly(text)
        module.triple, module.data_layout = self._target.triple, str(self._target.target_data)
        module.verify()
        tuning = self.llvm.create_pipeline_tuning_options(speed_level=1)
        tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
        builder = self.llvm.create_pass_builder(self._target, tuning)
        builder.getModulePassManager().run(module, builder)
        return bytes(self._target.emit_object(module))

    def load(self, text: str, name: str) -> int:
        """The address of the function that `text` defines."""
        digest = hashlib.sha256(f"{self.edition} {self.features} {text}".encode()).hexdigest()[:32]
        symbol, path = f"kernel_{digest}", cache_folder() / "kernels" / f"{name}.{digest}.nbc"
        if not (address := self._engine.get_function_address(symbol)):
            if (code := read_sealed(path, digest)) is None:
                code = self._compile(text.replace("@kernel(", f"@{symbol}("))
                write_sealed(path, code, digest)
            self._engine.add_object_file(self.llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
            address = self._engine.get_function_address(symbol)
        return int(address)


_machine = functools.cache(Machine)


def has_many_registers() -> bool:
    """Whether the CPU holds 32 whole vectors."""
    with _LOCK:
        return "+avx512f" in str(_machine().features).split(",")


@functools.cache
def address_of(kernel: Callable[..., None], form: Any) -> int:
    """A C function of an array of cells and of the step, for arguments of this form."""
    with writing() as listing:
        cells = map(Pointer("%arguments", np.int64).__getitem__, range(1024))
        kernel(*_stand_in(form, cells, Value("%step", np.int64)))
    with _LOCK:
        return _machine().load(listing.text(), kernel.__name__.strip("_"))
