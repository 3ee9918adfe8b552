"""Knowledge that belongs to whoever examines a part, kept by the part's class."""

import functools
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class ByClass(Generic[T]):
    """Like `functools.singledispatch`, but a subclass inherits nothing.

    A subclass may compute something else, and what was proved of its parent would then be false.
    """

    def __init__(self, default: Callable[..., T]) -> None:
        functools.update_wrapper(self, default)
        self._default, self._known = default, dict[type, Callable[..., T]]()

    def register(self, *classes: type) -> Callable[[Callable[..., T]], Callable[..., T]]:
        """A decorator that makes a function the answer for instances of exactly these classes."""
        if not classes or not all(isinstance(cls, type) for cls in classes):
            raise TypeError(f"register takes classes, as in @register(MyPart); got {classes!r}")

        def keep(function: Callable[..., T]) -> Callable[..., T]:
            self._known.update(dict.fromkeys(classes, function))
            return function

        return keep

    def __call__(self, subject: Any, *arguments: Any) -> T:
        return self._known.get(type(subject), self._default)(subject, *arguments)
