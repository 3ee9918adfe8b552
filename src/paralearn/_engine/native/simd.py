"""Vectors for Numba kernels.

Numba vectorises a sum only if it may reorder it, and never across a gather or a tile of
registers. Here vectors are values, so the order of every sum is as written. A vector is 64 bytes
on every CPU; LLVM spreads it over as many registers as that takes.

Each function takes pointers and element offsets, and checks no bounds: `Planner` owns those.
"""

import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .formulas import FORMULAS
from .storage import lanes_of
from .tracing import Lanes, call

_INT = ir.IntType(32)


class Vector(types.Type):
    """`width` vectors of floats, end to end."""

    def __init__(self, dtype: Any, width: int = 1) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        one = ir.VectorType(manager.lookup(kind.dtype).get_value_type(), lanes_of(kind.dtype.name))
        # Not one long vector, which LLVM handles badly unless its length is a power of two.
        super().__init__(manager, kind, one if kind.width == 1 else ir.ArrayType(one, kind.width))


def _parts(builder: Any, wide: Any) -> list[Any]:
    return cgutils.unpack_tuple(builder, wide) if isinstance(wide.type, ir.ArrayType) else [wide]


def _joined(builder: Any, parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else cgutils.pack_array(builder, parts)


def primitive(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make `write(builder, *values)` callable in kernels; `result` maps their types to its own.

    A parameter annotated `int` or `str` is a constant, and both functions get its value.
    """

    def define(write: Callable[..., Any]) -> Any:
        signature = inspect.signature(write)
        fixed = [p.annotation in (int, str) for p in signature.parameters.values()][1:]

        def typer(_: Any, *kinds: Any) -> Any:
            if not all(
                isinstance(k, types.Literal) for k, f in zip(kinds, fixed, strict=True) if f
            ):
                return None
            kinds = tuple(k if f else types.unliteral(k) for k, f in zip(kinds, fixed, strict=True))

            def known(values: Any) -> list[Any]:
                triples = zip(values, kinds, fixed, strict=True)
                return [kind.literal_value if f else value for value, kind, f in triples]

            def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
                made = write(builder, *known(values))
                return context.get_dummy_value() if returns == types.void else made

            returns = result(*known(kinds))
            return returns(*kinds), generate

        typer.__name__, typer.__signature__ = write.__name__, signature  # type: ignore[attr-defined]
        return intrinsic(prefer_literal=True)(typer)

    return define


def nothing(*_: Any) -> Any:
    return types.void


def _one_vector(p: Any, *_: Any) -> Vector:
    return Vector(p.dtype)


def _dtype(element: Any) -> np.dtype[Any]:
    return np.dtype(np.float32 if element == ir.FloatType() else np.float64)


def _kind(p: Any) -> Any:
    return ir.VectorType(p.type.pointee, lanes_of(_dtype(p.type.pointee)))


def _at(builder: Any, p: Any, i: Any, stride: Any = None, times: int = 0) -> Any:
    """The pointer p + i + stride × times."""
    p = builder.gep(p, [i], inbounds=True)
    return builder.gep(p, [builder.mul(stride, i.type(times))], inbounds=True) if times else p


def _load(builder: Any, p: Any) -> Any:
    return builder.load(builder.bitcast(p, _kind(p).as_pointer()), align=4)


def _store(builder: Any, p: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(p, vector.type.as_pointer()), align=4)


def _shuffle(builder: Any, a: Any, b: Any, picks: Any) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(_INT, len(picks))(list(picks)))


def _splat(builder: Any, x: Any, kind: Any) -> Any:
    if x.type == kind:
        return x
    if x.type != kind.element:  # A constant, which Numba takes to be a float64.
        x = builder.fptrunc(x, kind.element)
    one = builder.insert_element(kind(ir.Undefined), x, _INT(0))
    return _shuffle(builder, one, one, [0] * kind.count)


def _unzip(builder: Any, a: Any, b: Any) -> list[Any]:
    return [_shuffle(builder, a, b, range(first, 2 * a.type.count, 2)) for first in (0, 1)]


def _totals(builder: Any, vectors: list[Any]) -> Any:
    """Each vector's sum in a lane of its own. Neighbours are added in pairs, as in `plain`."""
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [builder.fadd(*_unzip(builder, a, b)) for a, b in pairs]
    return vectors[0]


def _fold(builder: Any, vector: Any, join: Callable[[Any, Any], Any]) -> Any:
    while (count := vector.type.count) > 1:
        vector = join(*(_shuffle(builder, vector, vector, range(i, count, 2)) for i in (0, 1)))
    return builder.extract_element(vector, _INT(0))


def _places(builder: Any, index: Any, k: Any, count: int) -> list[Any]:
    one = k.type(1)
    return [
        builder.zext(builder.load(_at(builder, index, k, one, i)), k.type) for i in range(count)
    ]


def _define_operator(operation: Any, instruction: str) -> None:
    """Arithmetic on two vectors, or on a number and a vector."""

    @type_callable(operation)
    def _(context: Any) -> Any:
        def typer(a: Any, b: Any) -> Any:
            return b if isinstance(b, Vector) and (a == b or isinstance(a, types.Float)) else None

        return typer

    @lower_builtin(operation, Vector, Vector)
    @lower_builtin(operation, types.Float, Vector)
    def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = (_parts(builder, value) for value in values)
        if not isinstance(signature.args[0], Vector):
            left = [_splat(builder, values[0], right[0].type)] * len(right)
        return _joined(builder, list(map(getattr(builder, instruction), left, right)))


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@primitive(lambda p: types.intp)
def lanes(builder: Any, p: Any) -> Any:
    """How many of these floats make a vector."""
    return cgutils.intp_t(_kind(p).count)


@primitive(lambda p, width: Vector(p.dtype, width))
def zeros(builder: Any, p: Any, width: int) -> Any:
    return _joined(builder, [_kind(p)(None)] * width)


@primitive(_one_vector)
def splat(builder: Any, p: Any, x: Any) -> Any:
    """x in every lane, in the precision of p."""
    return _splat(builder, x, _kind(p))


@primitive(_one_vector)
def load(builder: Any, p: Any, i: Any) -> Any:
    return _load(builder, _at(builder, p, i))


@primitive(lambda p, i, width: Vector(p.dtype, width))
def load_wide(builder: Any, p: Any, i: Any, width: int) -> Any:
    size = i.type(_kind(p).count)
    return _joined(builder, [_load(builder, _at(builder, p, i, size, v)) for v in range(width)])


@primitive(nothing)
def store(builder: Any, p: Any, i: Any, vector: Any) -> None:
    for v, part in enumerate(_parts(builder, vector)):
        _store(builder, _at(builder, p, i, i.type(_kind(p).count), v), part)


def _prefetch(builder: Any, p: Any, i: Any, locality: int) -> None:
    address = builder.bitcast(builder.gep(p, [i]), cgutils.voidptr_t)
    signature = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [address, _INT(0), _INT(locality), _INT(1)])


@primitive(nothing)
def prefetch(builder: Any, p: Any, i: Any) -> None:
    """Start to read p[i] into the cache. It never faults, whatever the address."""
    _prefetch(builder, p, i, 3)


@primitive(nothing)
def prefetch_once(builder: Any, p: Any, i: Any) -> None:
    """The same, for numbers that will not be read again and so should evict nothing."""
    _prefetch(builder, p, i, 0)


@primitive(lambda vector: vector.dtype)
def total(builder: Any, vector: Any) -> Any:
    return _fold(builder, vector, builder.fadd)


@primitive(lambda vector: vector.dtype)
def largest(builder: Any, vector: Any) -> Any:
    return _fold(
        builder, vector, lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
    )


def _results(name: str, arguments: Any) -> Any:
    with np.errstate(all="ignore"):
        count = len(FORMULAS[name](*[np.ones(1)] * len(arguments)))
    return arguments[0] if count == 1 else types.UniTuple(arguments[0], count)


@primitive(_results)
def formula(builder: Any, name: str, arguments: Any) -> Any:
    """One of `FORMULAS`, on a tuple of a vector and then vectors or numbers."""
    values = cgutils.unpack_tuple(builder, arguments)
    kind = values[0].type
    traced = (Lanes(builder, _splat(builder, x, kind), _dtype(kind.element)) for x in values)
    results = [result.value for result in FORMULAS[name](*traced)]
    return _joined(builder, results)


@primitive(_one_vector)
def pick(builder: Any, p: Any, index: Any, k: Any) -> Any:
    """p[index[k + lane]] in each lane. Single loads beat the gather instructions of most CPUs."""
    vector = _kind(p)(ir.Undefined)
    for lane, place in enumerate(_places(builder, index, k, vector.type.count)):
        vector = builder.insert_element(vector, builder.load(_at(builder, p, place)), _INT(lane))
    return vector


@primitive(nothing)
def scatter(builder: Any, p: Any, index: Any, k: Any, vector: Any) -> None:
    """Add each lane in turn to p[index[k + lane]]."""
    for lane, place in enumerate(_places(builder, index, k, vector.type.count)):
        cell, term = _at(builder, p, place), builder.extract_element(vector, _INT(lane))
        builder.store(builder.fadd(builder.load(cell), term), cell)


@primitive(_one_vector)
def dots(builder: Any, p: Any, i: Any, stride: Any, vector: Any) -> Any:
    """In each lane, the dot product of `vector` and the one at p + i + stride × lane."""
    rows = (_load(builder, _at(builder, p, i, stride, lane)) for lane in range(vector.type.count))
    return _totals(builder, [builder.fmul(row, vector) for row in rows])


@primitive(_one_vector)
def picked_dots(builder: Any, p: Any, i: Any, index: Any, k: Any, q: Any, j: Any) -> Any:
    """In each lane, the dot product of vector index[k + lane] of p + i and vector lane of q + j."""
    size, p, products = k.type(_kind(p).count), _at(builder, p, i), []
    for lane, place in enumerate(_places(builder, index, k, _kind(p).count)):
        ends = _at(builder, p, builder.mul(place, size)), _at(builder, q, j, size, lane)
        products.append(builder.fmul(*(_load(builder, end) for end in ends)))
    return _totals(builder, products)


@primitive(nothing)
def turn(builder: Any, out: Any, i: Any, out_stride: Any, p: Any, j: Any, stride: Any) -> None:
    """Transpose a square of vectors."""
    rows = [_load(builder, _at(builder, p, j, stride, row)) for row in range(_kind(p).count)]
    for _ in range(len(rows).bit_length() - 1):
        halves = [_unzip(builder, a, b) for a, b in zip(rows[::2], rows[1::2], strict=True)]
        rows = [pair[side] for side in (0, 1) for pair in halves]
    for row, vector in enumerate(rows):
        _store(builder, _at(builder, out, i, out_stride, row), vector)


@primitive(lambda p, height, width: types.UniTuple(Vector(p.dtype), height * width))
def zero_tile(builder: Any, p: Any, height: int, width: int) -> Any:
    """`height` rows of `width` vectors, which stay in registers."""
    return cgutils.pack_array(builder, [_kind(p)(None)] * (height * width))


@primitive(lambda tile, *_: tile)
def add_outer(
    builder: Any, tile: Any, width: int, a: Any, i: Any, down: Any, b: Any, j: Any, across: Any
) -> Any:
    """The tile plus the outer product of numbers `down` apart and vectors `across` apart."""
    cells = cgutils.unpack_tuple(builder, tile)
    row = [_load(builder, _at(builder, b, j, across, v)) for v in range(width)]
    for h in range(len(cells) // width):
        x = _splat(builder, builder.load(_at(builder, a, i, down, h)), _kind(b))
        for at, vector in enumerate(row, h * width):
            cells[at] = call(builder, "fmuladd", x, vector, cells[at])
    return cgutils.pack_array(builder, cells)
