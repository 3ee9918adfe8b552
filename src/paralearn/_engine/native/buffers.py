"""The batches on wires, as the planner holds them and as kernels are given them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .compiler import Ref
from .forms import padded
from .language import Value, first_lanes, lanes_of, loop


class Share(NamedTuple):
    """The rows of a batch that one thread takes through the diagram."""

    thread: int
    first: int
    rows: int


class ByShare:
    """An argument that differs from share to share."""

    def of(self, share: Share) -> Any:
        raise NotImplementedError


def resolved(argument: Any, share: Share) -> Any:
    if isinstance(argument, ByShare):
        return argument.of(share)
    if isinstance(argument, tuple) and type(argument) is not Ref:
        return tuple.__new__(type(argument), [resolved(item, share) for item in argument])
    return argument


@dataclass(frozen=True)
class PerThread(ByShare):
    items: Sequence[Any]

    def of(self, share: Share) -> Any:
        return self.items[share.thread]


@dataclass(frozen=True)
class PerRow(ByShare):
    """A place, or a whole number, that is `stride` further on for each row."""

    start: Any
    stride: int = 1

    def of(self, share: Share) -> Any:
        return self.start + share.first * self.stride


@dataclass(frozen=True)
class Found(ByShare):
    """Whatever a function of the share gives."""

    function: Callable[[Share], Any]

    def of(self, share: Share) -> Any:
        return self.function(share)


#: As an argument, the number of rows in the share.
ROWS = Found(lambda share: share.rows)


class Squares(NamedTuple):
    """A matrix in squares, `down` and `across` apart. A square's vectors are `stride` apart."""

    start: Any
    stride: Any
    down: Any
    across: Any


class Lines(NamedTuple):
    """A matrix: `height` lines of `width` numbers, `stride` apart, each padded to whole vectors.

    Its fields are a `Ref` and ints in a plan, and a `Pointer` and `Value`s in a kernel.
    """

    start: Any
    stride: Any
    height: Any
    width: Any

    def line(self, index: Any) -> Any:
        return self.start + index * self.stride

    @property
    def squares(self) -> Squares:
        lanes = lanes_of(self.start.dtype)
        return Squares(self.start, self.stride, lanes * self.stride, lanes)

    def columns(self) -> Iterator[Value]:
        """In a kernel, a loop over the vectors of a line."""
        return loop(self.width, self.start.lanes)

    def real(self, column: Value) -> Value:
        """In a kernel, which lanes of that vector are not padding."""
        return first_lanes(self.width - column, self.start.lanes)


class Coming(NamedTuple):
    """The rows of the data, in the order in which this step and the later ones take them."""

    data: Any
    stride: Any
    order: Any

    def row(self, index: Any) -> Any:
        return self.data + self.order[index] * self.stride[0]


@dataclass(frozen=True)
class Buffer(ByShare):
    """The batch on one wire. Each row is `lines` lines of `width` numbers, `stride` apart.

    The padding of a value is finite, and that of a slope is zero. If it is `blocked`, a line is a
    vector's worth of rows, with a vector for each neuron. A kernel is given it as `Lines`.
    """

    start: Ref
    lines: int
    width: int
    stride: int
    blocked: bool = False
    #: Whether only its reader needs it, and its producer writes all of it at every step.
    spare: bool = False
    #: If it is a copy of rows of the data, and those of the next step are known.
    coming: Coming | None = None

    @property
    def size(self) -> int:
        return self.lines * self.width

    @property
    def first_line(self) -> PerRow:
        return PerRow(self.start, self.lines * self.stride)

    @property
    def height(self) -> Found:
        return Found(lambda share: share.rows * self.lines)

    @property
    def squares(self) -> Found:
        if not self.blocked:
            return Found(lambda share: self.of(share).squares)
        lanes = lanes_of(self.start.dtype)
        return Found(lambda share: Squares(self.of(share).start, lanes, lanes**2, self.stride))

    def of(self, share: Share) -> Lines:
        if not self.blocked:
            start = self.start + share.first * self.lines * self.stride
            return Lines(start, self.stride, share.rows * self.lines, self.width)
        lanes = lanes_of(self.start.dtype)
        start, blocks = self.start + share.first // lanes * self.stride, -(-share.rows // lanes)
        return Lines(start, self.stride, blocks, padded(self.width, lanes) * lanes)


class Entries(NamedTuple):
    """The batch on a wire of slots, which kernels read where it lies in the data.

    Row r of the batch is row `order[r]` there. Its entries lie between two of `starts`, or with no
    `starts` number `width`. With no `values` they are indices.
    """

    order: Any
    slots: Any
    values: Any
    starts: Any
    width: Any

    def span(self, row: Any) -> tuple[Any, Any]:
        """In a kernel, where a row's entries start and stop."""
        place = self.order[row]
        if self.starts is None:
            return place * self.width, (place + 1) * self.width
        return self.starts[place], self.starts[place + 1]
