"""Exceptions that name the part at fault."""

import functools
from typing import Any


class PartError(Exception):
    """A part failed; `part` is its name.

    When the part itself raised, this is also an instance of that exception's class, so existing
    `except` clauses still catch it.

    Args:
        part: The full name of the part, such as "encoder/dense".
        problem: What went wrong.

    Examples:
        >>> import paralearn as plr
        >>> broken = plr.Learner(plr.R(1), plr.R(1), implement=lambda p, a: 1 / 0, name="mine")
        >>> try:
        ...     broken.implement({}, [1])
        ... except plr.PartError as error:
        ...     print(error.part, isinstance(error, ZeroDivisionError))
        mine True
    """

    def __init__(self, part: str, problem: str) -> None:
        Exception.__init__(self, part, problem)
        self.part, self.problem = part, problem

    def __str__(self) -> str:
        return f"part {self.part!r}: {self.problem}"

    def __reduce__(self) -> tuple[Any, ...]:
        kind = NonFiniteError if isinstance(self, NonFiniteError) else PartError
        return kind, (self.part, self.problem)


class NonFiniteError(PartError, FloatingPointError, ValueError):
    """A part produced NaN or infinity; `part` is its name. The model is as before that step.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> f = plr.Learner(plr.R(1), plr.R(1), implement=lambda p, a: a * np.inf, name="mine")
        >>> try:
        ...     plr.Model(f).fit([1.0], [1.0])
        ... except plr.NonFiniteError as error:
        ...     print(error.part)
        mine
    """


class CompositionError(TypeError, ValueError):
    """Two morphisms do not compose. The message names the two parts that meet, and their types.

    Examples:
        >>> import paralearn as plr
        >>> from paralearn import R, para
        >>> try:
        ...     para.dense(2, 3) >> para.dense(4, 1)
        ... except plr.CompositionError as error:
        ...     print("R(3)" in str(error), "R(4)" in str(error))
        True True
    """


@functools.lru_cache(maxsize=64)
def _also(kind: Any) -> type[PartError]:
    return type("PartError", (PartError, kind), {"__module__": "paralearn"})


def blame(name: str, error: Exception) -> PartError:
    """Restate `error` as the fault of the part called `name`."""
    cause: BaseException | None = error
    while isinstance(cause, SystemError):  # As Ctrl-C comes out of a Numba kernel.
        cause = cause.__cause__
    if isinstance(cause, KeyboardInterrupt | SystemExit):
        raise cause from None
    if isinstance(error, PartError):
        return type(error)(f"{name}/{error.part}", error.problem)
    problem = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
    kind: Any = type(error)
    try:
        return _also(kind)(name, problem)
    except Exception:  # Some exception classes cannot be subclassed or built this way.
        return PartError(name, problem)
