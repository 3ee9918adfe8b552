"""Loops, conditions and variables in a kernel."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Self

from .values import Value, alike, listing, named, write


class Variable(Value):
    """A value that `+=` and `set` change, so that it can be carried round a loop."""

    def __init__(self, start: Value | int) -> None:
        (first,) = alike(start)
        super().__init__("%" + listing().fresh(), first.dtype, first.lanes)
        listing().entry.append(f"{self._name} = alloca {self.type}")
        self.set(first)

    @property
    def name(self) -> str:
        return named(f"load {self.type}, ptr {self._name}")

    def now(self) -> Value:
        """What it holds at this point, whatever is set later."""
        return Value(self.name, self.dtype, self.lanes)

    def set(self, new: Any) -> None:
        write(f"store {alike(self, new)[1]}, ptr {self._name}")

    def __iadd__(self, more: Any) -> Self:  # type: ignore[misc]
        self.set(self + more)
        return self


def _labels(count: int) -> list[str]:
    return [listing().fresh() for _ in range(count)]


@contextlib.contextmanager
def when(condition: Value) -> Iterator[None]:
    """Run the block only if `condition` holds."""
    body, end = _labels(2)
    write(f"br {condition}, label %{body}, label %{end}\n{body}:")
    yield
    write(f"br label %{end}\n{end}:")


@contextlib.contextmanager
def until(done: Callable[[], Value]) -> Iterator[None]:
    """Repeat the block for as long as `done()` is false."""
    test, body, end = _labels(3)
    write(f"br label %{test}\n{test}:")
    write(f"br {done()}, label %{end}, label %{body}\n{body}:")
    yield
    write(f"br label %{test}\n{end}:")


def loop(stop: Any, step: Any = 1, start: Any = 0) -> Iterator[Value]:
    """Like `range`, when the kernel runs. Never `break` out of it."""
    index = Variable(start)
    with until(lambda: index >= stop):
        yield index.now()
        index += step
