"""Checks of arguments, and of the settings of boxes, wires, errors and rules."""

import dataclasses
import functools
import numbers
import typing
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np


def whole_number(value: Any, what: str, least: int = 0) -> int:
    """Return `value` as an int, or say why `what` cannot have that value.

    Args:
        value: An argument, as the user gave it.
        what: What the message calls it.
        least: The smallest value allowed.

    Raises:
        ValueError: It is a float, a boolean, or too small.

    Examples:
        >>> from paralearn.protocol import whole_number
        >>> whole_number(2.5, "the width")
        Traceback (most recent call last):
        ValueError: the width must be a whole number, at least 0; got 2.5
    """
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{what} must be a whole number, at least {least}; got {value!r}")
    return int(value)


def real_number(value: Any, what: str, least: float = 0.0, below: float = np.inf) -> float:
    """Return `value` as a finite float in [least, below), or say why it is not one.

    Args:
        value: An argument, as the user gave it.
        what: What the message calls it.
        least, below: Its range.

    Raises:
        ValueError: It is not such a number.

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import real_number
        >>> real_number(np.float32(0.5), "the rate", below=1)
        0.5
    """
    if getattr(value, "shape", None) == ():
        value = value.item()
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not real or not least <= value < below or not np.isfinite(float(value)):
        raise ValueError(f"{what} must be a finite number in [{least}, {below}); got {value!r}")
    return float(value)


@dataclass(frozen=True)
class Check:
    """What a setting may be. `what` names it in messages, in place of "Class's field".

    Subclass it for a kind of setting of your own, and use it as `Settings` shows.

    Examples:
        >>> from paralearn.protocol import Check
        >>> class Even(Check):
        ...     def __call__(self, value, what):
        ...         if value % 2:
        ...             raise ValueError(f"{what} must be even")
        ...         return value
        >>> Even()(3, "the width")
        Traceback (most recent call last):
        ValueError: the width must be even
    """

    what: str | None = field(default=None, kw_only=True)

    def __call__(self, value: Any, what: str) -> Any:
        """The value in its normal form, or an exception that says why `what` cannot have it."""
        raise NotImplementedError


@dataclass(frozen=True)
class Whole(Check):
    """A whole number from `least` to `most`.

    Args:
        least, most: Both are allowed. A `most` of None is no limit.

    Examples:
        >>> from paralearn.protocol import Whole
        >>> Whole(1, 12)(20, "the depth")
        Traceback (most recent call last):
        ValueError: the depth must be at most 12; got 20
    """

    least: int = 0
    most: int | None = None

    def __call__(self, value: Any, what: str) -> int:
        number = whole_number(value, what, self.least)
        if self.most is not None and number > self.most:
            raise ValueError(f"{what} must be at most {self.most}; got {number}")
        return number


@dataclass(frozen=True)
class Real(Check):
    """A finite number in [least, below).

    Args:
        least, below: The value may equal `least`, but not `below`.

    Examples:
        >>> from paralearn.protocol import Real
        >>> Real(below=1)(0.5, "the rate")
        0.5
    """

    least: float = 0.0
    below: float = np.inf

    def __call__(self, value: Any, what: str) -> float:
        return real_number(value, what, self.least, self.below)


@dataclass(frozen=True)
class Positive(Check):
    """A finite number in (0, most].

    Args:
        most: The largest value allowed.

    Examples:
        >>> from paralearn.protocol import Positive
        >>> Positive()(0, "the rate")
        Traceback (most recent call last):
        ValueError: the rate must be above 0; got 0
    """

    most: float = np.inf

    def __call__(self, value: Any, what: str) -> float:
        if (number := real_number(value, what)) == 0:
            raise ValueError(f"{what} must be above 0; got {value!r}")
        if number > self.most:
            raise ValueError(f"{what} must be at most {self.most:g}; got {value!r}")
        return number


@dataclass(frozen=True)
class OneOf(Check):
    """One of some names.

    Args:
        options: The names that are allowed.

    Examples:
        >>> from paralearn.protocol import OneOf
        >>> OneOf(["sum", "mean"])("max", "mode")
        Traceback (most recent call last):
        ValueError: unknown mode 'max'; use one of sum, mean
    """

    options: Collection[str]

    def __call__(self, value: Any, what: str) -> str:
        if not isinstance(value, str) or value not in self.options:
            raise ValueError(f"unknown {what} {value!r}; use one of {', '.join(self.options)}")
        return value


@dataclass(frozen=True)
class Instance(Check):
    """An instance of `kind`, which `phrase` describes, as in "a wire such as R(3)".

    Examples:
        >>> from paralearn.protocol import Instance
        >>> Instance(str, "text")(3, "the name")
        Traceback (most recent call last):
        TypeError: the name must be text; got 3
    """

    kind: Any
    phrase: str | None = None

    def __call__(self, value: Any, what: str) -> Any:
        if not isinstance(value, self.kind):
            phrase = self.phrase or f"a {self.kind.__name__}"
            raise TypeError(f"{what} must be {phrase}; got {value!r}")
        return value


class Settings:
    """The base of frozen dataclasses whose fields are settings.

    A field annotated as in `rate: Annotated[float, Real(below=1)]` is checked when the object is
    made. It may be None if its type says so. `derive` then adds what follows from the settings.

    Examples:
        >>> from dataclasses import dataclass
        >>> from typing import Annotated
        >>> from paralearn.protocol import Settings, Whole
        >>> @dataclass(frozen=True)
        ... class Grid(Settings):
        ...     side: Annotated[int, Whole(1)]
        ...     def derive(self):
        ...         return {"cells": self.side**2}
        >>> Grid(3).cells
        9
        >>> Grid(0)
        Traceback (most recent call last):
        ValueError: Grid's side must be a whole number, at least 1; got 0
    """

    def __post_init__(self, *_: Any) -> None:
        for name, check, optional in _checks(type(self)):  # type: ignore[arg-type]
            value = getattr(self, name)
            if value is not None or not optional:
                vars(self)[name] = check(value, check.what or f"{type(self).__name__}'s {name}")
        vars(self).update(self.derive())

    def derive(self) -> Mapping[str, Any]:
        """Further attributes by name, such as `dom` and `cod`. Checks across fields go here too."""
        return {}


@functools.lru_cache(maxsize=1024)
def _checks(cls: Any) -> list[tuple[str, Check, bool]]:
    found = []
    for setting in dataclasses.fields(cls):
        hint: Any = setting.type
        if isinstance(hint, str) and "Annotated" in hint:  # Under postponed annotations.
            hint = typing.get_type_hints(cls, include_extras=True)[setting.name]
        for check in getattr(hint, "__metadata__", ()):
            if isinstance(check, Check):
                found.append((setting.name, check, type(None) in typing.get_args(hint.__origin__)))
    return found
