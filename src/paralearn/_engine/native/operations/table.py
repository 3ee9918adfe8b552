"""Tables of which a row reads a few lines: embeddings, and dense layers on a `Sparse` wire.

Where the optimiser idles on a zero gradient, a step touches only those lines.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ....para._embedding import Embedding
from ..buffers import ROWS, Buffer, Entries, Lines
from ..call_table import Call
from ..compiler import Fixed
from ..forms import Lined, padded
from ..language import Pointer, Value, Variable, loop, zeros
from ..moves import ROWS_AHEAD
from ..operation import Operation, Planned, Slopes, runs
from ..updates import Update
from ..use import Use

# The entries that a row is taken to have, where only the data knows.
_USUAL_ENTRIES = 32


class Shape(NamedTuple):
    """A table's lines are `stride` long, and are read `lanes` numbers at a time."""

    stride: Any
    lanes: Any
    #: Whether the lines that a row looks up lie end to end. They do if several fill a vector.
    packed: bool = False

    def found(self, lines: Lines, entries: Entries, row: Value, k: Value) -> Any:
        """Where the line that a row's entry k looked up lies, or its slope."""
        if self.packed:
            return lines.line(row) + k * self.stride
        return lines.line(row * entries.width + k)

    def places(self, entries: Entries, rows: Any) -> Iterator[Value]:
        """In a kernel, a loop over each vector of the table that the rows name."""
        for row in loop(rows):
            start, stop = entries.span(row)
            for k in loop(stop, start=start):
                yield from (self.line(entries, k) + j for j in loop(self.stride, self.lanes))

    def line(self, entries: Entries, k: Value) -> Value:
        offset: Value = entries.slots[k].astype("int64") * self.stride
        return offset


def _look_ahead(entries: Entries, row: Value) -> None:
    """Shuffled rows come from main memory, in a chain of three reads."""
    if entries.starts is not None:
        entries.starts.prefetch(entries.order[row + ROWS_AHEAD])
    start, stop = entries.span(row + ROWS_AHEAD // 2)
    for k in loop(stop + 15, 16, start):
        for array in (entries.slots, entries.values):
            if array is not None:
                array.prefetch(k)


def look_up(out: Lines, table: Pointer, shape: Shape, entries: Entries, rows: Value) -> None:
    for row in loop(rows):
        _look_ahead(entries, row)
        start, _ = entries.span(row)
        for k in loop(entries.width):
            line, to = table + shape.line(entries, start + k), shape.found(out, entries, row, k)
            for j in loop(shape.stride, shape.lanes):
                to.store(j, line.load(j, shape.lanes))


def weigh(out: Lines, table: Pointer, shape: Shape, entries: Entries, bias: Pointer | None) -> None:
    for row in loop(out.height):
        _look_ahead(entries, row)
        start, stop = entries.span(row)
        for j in loop(shape.stride, shape.lanes):
            none = zeros(table.dtype, shape.lanes)
            sums = Variable(none if bias is None else bias.load(j, shape.lanes))
            for k in loop(stop, start=start):
                line = table.load(shape.line(entries, k) + j, shape.lanes)
                sums += entries.values[k].astype(table.dtype) * line
            out.line(row).store(j, sums.now())


def learn(update: Update, shape: Shape, entries: Entries, slope: Lines, rows: Value) -> None:
    apply = update.applier()
    for row in loop(rows):
        start, stop = entries.span(row)
        for j in loop(shape.stride, shape.lanes):
            for k in loop(stop, start=start):
                if entries.values is None:
                    gradient = shape.found(slope, entries, row, k - start).load(j, shape.lanes)
                else:
                    value = entries.values[k].astype(slope.start.dtype)
                    gradient = value * slope.line(row).load(j, shape.lanes)
                apply(shape.line(entries, k) + j, gradient)


def apply_touched(
    update: Update, sums: Pointer, shape: Shape, entries: Entries, rows: Value
) -> None:
    """A line that is named again finds its sum cleared, and so stays as it is."""
    apply = update.applier()
    for at in shape.places(entries, rows):
        apply(at, sums.load(at, shape.lanes))
        sums.store(at, zeros(sums.dtype, shape.lanes))


@runs(Embedding)
class Table(Operation):
    takes_feedback = True

    def __init__(self, box: Any, lanes: int) -> None:
        super().__init__(box, lanes)
        template = box.template()
        slots, self.m = template["W"].shape
        # A narrow table is not padded to whole vectors: it may have millions of lines.
        stride = padded(self.m, lanes) if self.m > lanes else 1 << (self.m - 1).bit_length()
        self.shape = Shape(stride, Fixed(min(stride, lanes)), self.m == stride < lanes)
        self.forms["W"] = Lined((slots, self.m), lanes, stride)
        if "b" in template:
            self.forms["b"] = Lined((self.m,), lanes)
        self.cost = 8 * min(box.dom.size, _USUAL_ENTRIES) * -(-self.m // lanes)

    def plan(self, use: Use, *inputs: Entries) -> Planned:
        work, (entries,), weights, shape = use.work, inputs, use.weights["W"], self.shape
        count = entries.width or 1
        out = work.buffer(self.m * count) if shape.packed else work.buffer(self.m, count)
        if entries.values is None:
            work.by_rows(look_up, out, weights.start, shape, entries, ROWS)
        else:
            work.by_rows(weigh, out, weights.start, shape, entries, use.start("b"))

        def backward(slope: Buffer) -> Slopes:
            slope = work.laid(slope, out.width)
            if not use.learns:
                return [None]
            if "b" in use.weights:
                use.weights["b"].learn_from_lines(slope)
            given = shape, entries, slope, ROWS
            if not weights.idles:
                work.by_rows(learn, weights.sums(), *given)
                return [None]
            weights.touched.append((shape, entries))
            if not weights.method.moments:  # Plain descent may take a gradient term by term.
                weights.serial.append(Call(learn, (weights.step, *given)))
                return [None]
            weights.held = sums = weights.held or work.reserve(weights.size)
            weights.serial.insert(0, Call(learn, (Update(None, sums), *given)))
            weights.serial.append(Call(apply_touched, (weights.step, sums, shape, entries, ROWS)))
            return [None]

        return [out], backward
