"""Stand-ins for arrays, which turn the NumPy code of `formulas` into LLVM's vector instructions."""

from typing import Any

import numpy as np
from llvmlite import ir

_FLOAT = {np.add: "fadd", np.subtract: "fsub", np.multiply: "fmul", np.divide: "fdiv"}
_WHOLE = {
    np.add: "add",
    np.subtract: "sub",
    np.left_shift: "shl",
    np.right_shift: "ashr",
    np.bitwise_and: "and_",
}
_COMPARISONS = {np.less: "<", np.greater: ">", np.greater_equal: ">="}
_FUNCTIONS = {np.absolute: "fabs", np.sqrt: "sqrt"}


def call(builder: Any, name: str, *vectors: Any) -> Any:
    """One of LLVM's own functions, on vectors of floats."""
    kind = vectors[0].type
    full = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    function = builder.module.globals.get(full) or ir.Function(builder.module, signature, full)
    return builder.call(function, vectors)


class Lanes(np.lib.mixins.NDArrayOperatorsMixin):
    """A vector in the function that `builder` is writing."""

    def __init__(self, builder: Any, value: Any, dtype: Any) -> None:
        self.builder, self.value, self.dtype = builder, value, np.dtype(dtype)

    def _type(self, dtype: Any) -> Any:
        floats = {"float32": ir.FloatType(), "float64": ir.DoubleType()}
        element = floats.get(np.dtype(dtype).name) or ir.IntType(8 * np.dtype(dtype).itemsize)
        return ir.VectorType(element, self.value.type.count)

    def _operand(self, x: Any) -> Any:
        if isinstance(x, Lanes):
            return x.value
        return self.value.type([self.dtype.type(x).item()] * self.value.type.count)

    def view(self, dtype: Any) -> "Lanes":
        return Lanes(self.builder, self.builder.bitcast(self.value, self._type(dtype)), dtype)

    def astype(self, dtype: Any) -> "Lanes":
        """From integers to floats."""
        return Lanes(self.builder, self.builder.sitofp(self.value, self._type(dtype)), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **_: Any) -> "Lanes":
        builder, values = self.builder, [self._operand(x) for x in inputs]
        real = self.dtype.kind == "f"
        if ufunc in _COMPARISONS:
            compare = builder.fcmp_ordered if real else builder.icmp_signed
            return Lanes(builder, compare(_COMPARISONS[ufunc], *values), bool)
        if ufunc in _FUNCTIONS:
            result = call(builder, _FUNCTIONS[ufunc], *values)
        elif ufunc is np.negative:
            result = builder.fneg(*values)
        else:
            result = getattr(builder, (_FLOAT if real else _WHOLE)[ufunc])(*values)
        return Lanes(builder, result, self.dtype)

    def __array_function__(self, function: Any, _: Any, arguments: Any, __: Any) -> Any:
        if function is np.ones_like:
            return Lanes(self.builder, self._operand(1), self.dtype)
        if function is not np.where:
            return NotImplemented
        condition, *choices = arguments
        like = next(x for x in choices if isinstance(x, Lanes))
        chosen = self.builder.select(condition.value, *map(like._operand, choices))
        return Lanes(self.builder, chosen, like.dtype)
