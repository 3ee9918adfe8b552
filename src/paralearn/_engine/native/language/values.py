"""Numbers and vectors in the kernel that is being written, and the text of that kernel."""

import contextlib
import contextvars
import functools
import itertools
import struct
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

VECTOR_BYTES = 64


def lanes_of(dtype: Any) -> int:
    """How many of these numbers make a vector."""
    return VECTOR_BYTES // np.dtype(dtype).itemsize


class Listing:
    """The text of one function in LLVM's assembly language."""

    def __init__(self) -> None:
        self.declarations: dict[str, None] = {}
        #: Room on the stack, which LLVM turns into registers only if it is reserved first of all.
        self.entry: list[str] = []
        self.body: list[str] = []
        self._count = itertools.count()

    def fresh(self) -> str:
        return f"v{next(self._count)}"

    def text(self) -> str:
        head = "define void @kernel(ptr %arguments, i64 %step) nounwind {"
        return "\n".join([*self.declarations, head, *self.entry, *self.body, "ret void", "}"])


_LISTING: contextvars.ContextVar[Listing] = contextvars.ContextVar("listing")
listing = _LISTING.get


@contextlib.contextmanager
def writing() -> Iterator[Listing]:
    token = _LISTING.set(Listing())
    try:
        yield listing()
    finally:
        _LISTING.reset(token)


def write(instruction: str) -> None:
    listing().body.append(instruction)


def named(instruction: str) -> str:
    """Write an instruction, and return the name of its result."""
    write(f"{(name := '%' + listing().fresh())} = {instruction}")
    return name


@functools.cache
def type_name(dtype: np.dtype[Any], lanes: int = 0) -> str:
    """LLVM's name for one number, or for a vector of them."""
    names = {"float32": "float", "float64": "double", "bool": "i1"}
    one = names.get(dtype.name, f"i{8 * dtype.itemsize}")
    return f"<{lanes} x {one}>" if lanes else one


def _operator(real: str, signed: str, unsigned: str = "", swap: bool = False) -> Callable[..., Any]:
    def method(self: "Value", other: Any) -> "Value":
        a, b = alike(other, self) if swap else alike(self, other)
        instruction = {"f": real, "i": signed}.get(a.dtype.kind, unsigned or signed)
        dtype = bool if "cmp" in instruction else a.dtype
        return Value(named(f"{instruction} {a}, {b.name}"), dtype, a.lanes)

    return method


class Value:
    """A number, or with `lanes` a vector. A product may be fused with the sum that reads it."""

    __array_ufunc__ = None  # NumPy's scalars then leave arithmetic to this class.

    def __init__(self, name: str, dtype: Any, lanes: int = 0) -> None:
        self._name, self.dtype, self.lanes = name, np.dtype(dtype), lanes

    @property
    def name(self) -> str:
        return self._name

    @property
    def type(self) -> str:
        return type_name(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> NoReturn:
        raise TypeError("a kernel's values are not known as it is written; use `when` or `where`")

    __add__ = __radd__ = _operator("fadd contract", "add")
    __mul__ = __rmul__ = _operator("fmul contract", "mul")
    __sub__ = _operator("fsub contract", "sub")
    __rsub__ = _operator("fsub contract", "sub", swap=True)
    __truediv__, __rtruediv__ = _operator("fdiv", ""), _operator("fdiv", "", swap=True)
    __floordiv__ = _operator("", "udiv")
    __and__, __or__, __xor__ = _operator("", "and"), _operator("", "or"), _operator("", "xor")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "ashr", "lshr")
    __lt__ = _operator("fcmp olt", "icmp slt", "icmp ult")
    __le__ = _operator("fcmp ole", "icmp sle", "icmp ule")
    __gt__ = _operator("fcmp ogt", "icmp sgt", "icmp ugt")
    __ge__ = _operator("fcmp oge", "icmp sge", "icmp uge")
    equals, differs = _operator("fcmp oeq", "icmp eq"), _operator("fcmp une", "icmp ne")

    def __neg__(self) -> "Value":
        return Value(named(f"fneg {self}"), self.dtype, self.lanes)

    def __abs__(self) -> "Value":
        return intrinsic("fabs", self)

    def __getitem__(self, lane: int) -> "Value":
        return Value(named(f"extractelement {self}, i32 {lane}"), self.dtype)

    def view(self, dtype: Any) -> "Value":
        """The same bits."""
        return self._cast("bitcast", np.dtype(dtype))

    def astype(self, dtype: Any) -> "Value":
        """The same number, as a float or as a whole number of another size."""
        old, new = self.dtype, np.dtype(dtype)
        if old.kind != "f" and new.kind == "f":
            return self._cast("sitofp" if old.kind == "i" else "uitofp", new)
        if old.itemsize == new.itemsize:
            return self.view(new)
        if new.itemsize < old.itemsize:
            return self._cast("fptrunc" if old.kind == "f" else "trunc", new)
        return self._cast({"f": "fpext", "i": "sext"}.get(old.kind, "zext"), new)

    def _cast(self, how: str, dtype: np.dtype[Any]) -> "Value":
        if (kind := type_name(dtype, self.lanes)) == self.type:
            return Value(self.name, dtype, self.lanes)
        return Value(named(f"{how} {self} to {kind}"), dtype, self.lanes)


def constant(number: Any, dtype: Any, lanes: int = 0) -> Value:
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        text = "0x" + struct.pack(">d", float(dtype.type(number))).hex()
    else:
        text = str(int(number))
    return Value(f"splat ({type_name(dtype)} {text})" if lanes else text, dtype, lanes)


def zeros(dtype: Any, lanes: int | None = None) -> Value:
    """A vector of zeros."""
    return constant(0, dtype, lanes or lanes_of(dtype))


def splat(x: Value, lanes: int) -> Value:
    """A number in every lane."""
    if x.lanes == lanes:
        return x
    kind = type_name(x.dtype, lanes)
    one = named(f"insertelement {kind} poison, {x}, i32 0")
    every = f"shufflevector {kind} {one}, {kind} poison, <{lanes} x i32> zeroinitializer"
    return Value(named(every), x.dtype, lanes)


def alike(*operands: Any, lanes: int = 0) -> list[Value]:
    """Values and Python numbers as values of one type: int64, if all are Python's."""
    known = [x for x in operands if isinstance(x, Value)]
    dtype, lanes = known[0].dtype if known else np.int64, max([lanes, *(x.lanes for x in known)])
    return [
        splat(x, lanes) if isinstance(x, Value) else constant(x, dtype, lanes) for x in operands
    ]


def where(condition: Value, a: Any, b: Any) -> Value:
    a, b = alike(a, b, lanes=condition.lanes)
    return Value(named(f"select {condition}, {a}, {b}"), a.dtype, a.lanes)


def minimum(a: Value, b: Any) -> Value:
    return where(a < b, a, b)


def call(result: str, function: str, *arguments: str) -> str:
    """Call one of LLVM's own functions, on arguments that each start with their type."""
    kinds = (a[: a.index(">") + 1] if a[0] == "<" else a.split()[0] for a in arguments)
    listing().declarations[f"declare {result} @llvm.{function}({', '.join(kinds)})"] = None
    instruction = f"call {result} @llvm.{function}({', '.join(arguments)})"
    if result != "void":
        return named(instruction)
    write(instruction)
    return ""


def suffix(dtype: np.dtype[Any], lanes: int) -> str:
    """How the names of LLVM's functions end, for this type."""
    return f"{f'v{lanes}' if lanes else ''}{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"


def intrinsic(function: str, *operands: Any) -> Value:
    """One of LLVM's functions on each lane, such as "sqrt"."""
    x, *_ = values = alike(*operands)
    full = f"{function}.{suffix(x.dtype, x.lanes)}"
    return Value(call(x.type, full, *map(str, values)), x.dtype, x.lanes)
