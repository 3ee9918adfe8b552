"""The wires that a function under `@diagram` is given."""

import functools
import numbers
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Concatenate, NoReturn, ParamSpec, TypeVar, cast

from ..protocol import CompositionError, Function, Para, R, Space, add, identity
from ._arithmetic import Key, Pointwise, concatenate, sliced
from ._steps import on_steps

if TYPE_CHECKING:
    from ._functions import Recording

P = ParamSpec("P")
T = TypeVar("T")


def _located(
    method: Callable[Concatenate["Signal", P], T],
) -> Callable[Concatenate["Signal", P], T]:
    """Have a method's errors point at the user's line."""

    @functools.wraps(method)
    def located(self: "Signal", /, *arguments: P.args, **options: P.kwargs) -> T:
        with self._recording.located():
            return method(self, *arguments, **options)

    return located


class Signal:
    """A wire inside a function under `@diagram`. It has a space, and no value yet.

    - `+`, `-`, `*` and `/` act entry by entry, on two wires of one space or on a wire and a number.
      So do `-x`, `x ** 2`, `abs(x)`, `x.exp()` and `x.log()`.
    - `x[2:5]`, `x[-1]` and `x[..., ::2]` slice one value, as in NumPy. A lone entry is an `R(1)`.
    - Where a part gives several wires they come as one `Signal`. Unpack it, as in `a, b = f(x)`,
      or pass it on whole.

    Attributes:
        space: What it carries.

    Examples:
        >>> from paralearn import R, diagram
        >>> @diagram(R(3))
        ... def steps(x):
        ...     return x[:1].join(x[1:] - x[:-1])
        >>> steps.implement({}, [1, 4, 9]).tolist()
        [1.0, 3.0, 5.0]
    """

    __array_ufunc__ = None  # So that NumPy's numbers leave arithmetic to this class.

    def __init__(self, recording: "Recording", wires: tuple[int, ...]) -> None:
        self._recording, self._wires = recording, wires
        self.space = Space.of([recording.wires[w] for w in wires])

    @_located
    def join(self, *others: "Signal", axis: int = -1) -> "Signal":
        """This wire and `others`, joined along an axis as by `para.concatenate`.

        Args:
            others: Wires whose other axes have the same sizes.
            axis: An axis of one value; rows do not count.

        Examples:
            >>> import paralearn as plr
            >>> plr.diagram(plr.R(2), plr.R(3))(lambda x, y: x.join(y)).cod
            R(5)
        """
        together = self._recording.gather((self, *others))
        return concatenate(together.space, axis)(together)

    def exp(self) -> "Signal":
        """e to the power of each entry.

        Examples:
            >>> import paralearn as plr
            >>> plr.diagram(plr.R(1))(lambda x: x.exp()).implement({}, [0]).tolist()
            [1.0]
        """
        return self._unary("exp")

    def log(self) -> "Signal":
        """The natural logarithm of each entry.

        Examples:
            >>> import paralearn as plr
            >>> plr.diagram(plr.R(1))(lambda x: x.log()).implement({}, [1]).tolist()
            [0.0]
        """
        return self._unary("log")

    def __abs__(self) -> "Signal":
        return self._unary("abs")

    def __neg__(self) -> "Signal":
        return self * -1

    def __add__(self, other: "Signal | float") -> "Signal":
        if isinstance(other, Signal):
            return self._binary("add", other)
        number = self._number(other)
        return self._unary("shift", number) if number else self  # `sum` starts from 0.

    def __sub__(self, other: "Signal | float") -> "Signal":
        if isinstance(other, Signal):
            return self._binary("subtract", other)
        return self + -self._number(other)

    def __rsub__(self, other: float) -> "Signal":
        return -self + other

    def __mul__(self, other: "Signal | float") -> "Signal":
        if isinstance(other, Signal):
            return self._binary("multiply", other)
        return self._unary("times", self._number(other))

    def __truediv__(self, other: "Signal | float") -> "Signal":
        if isinstance(other, Signal):
            return self._binary("divide", other)
        return self * (1 / self._number(other))

    def __rtruediv__(self, other: float) -> "Signal":
        return self**-1 * other

    @_located
    def __pow__(self, exponent: float) -> "Signal":
        if isinstance(exponent, Signal):
            raise TypeError("an exponent must be a number; for a wire, write (y * x.log()).exp()")
        return self._unary("power", self._number(exponent))

    __radd__, __rmul__ = __add__, __mul__

    @_located
    def __getitem__(self, key: Key | tuple[Key, ...]) -> "Signal":
        if len(self.space) == 1:
            return sliced(self.space.wires[0], key)(self)
        if not isinstance(key, int):
            raise TypeError(f"{self.space} is not one wire; unpack it or join it, and then slice")
        return self._each()[key]

    @_located
    def __iter__(self) -> Iterator["Signal"]:
        if len(self.space) == 1:
            raise TypeError(f"{self.space} is one wire, so it cannot be unpacked; slice it")
        return iter(self._each())

    def _each(self) -> list["Signal"]:
        return [Signal(self._recording, (w,)) for w in self._wires]

    @_located
    def _number(self, value: Any) -> float:
        if getattr(value, "shape", None) == ():
            value = value.item()
        if not isinstance(value, numbers.Real):
            raise CompositionError(
                f"a number is needed here, not a {type(value).__name__}. Nothing is broadcast; "
                "to put an array on a wire, call para.constant(space, array).freeze()()"
            )
        return float(value)

    @_located
    def _unary(self, name: str, number: float | None = None) -> "Signal":
        return self._wirewise(lambda wire: Pointwise(name, wire, number))

    @_located
    def _binary(self, name: str, other: "Signal") -> "Signal":
        self._recording.gather((self, other))
        if self.space != other.space:
            vectors = self.space.is_vector and other.space.is_vector
            if not vectors or self.space.size != other.space.size:
                raise CompositionError(
                    f"cannot {name} {self.space} and {other.space}: their shapes differ, and "
                    "nothing is broadcast"
                )
            whole = identity(R(self.space.size))  # So that the order of the two does not matter.
            return whole(self)._binary(name, whole(other))
        if name == "add":
            return self._wirewise(lambda wire: cast(Function, add(wire).parts["add"]), other)
        return self._wirewise(lambda wire: Pointwise(name, wire), other)

    def _wirewise(self, make: Callable[[Any], Function], *others: "Signal") -> "Signal":
        operands = zip(*(signal._each() for signal in (self, *others)), strict=True)
        results = [Para.of(on_steps(make, wires[0].space))(*wires) for wires in operands]
        return self._recording.gather(results)

    @_located
    def _has_no_value(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "a wire has no value while its diagram is built, so Python's if, a comparison or a "
            "NumPy function cannot look at it. Test its space, or do the work in a Para"
        )

    __bool__ = __float__ = __int__ = __array__ = _has_no_value
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _has_no_value  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<Signal {self.space}>"
