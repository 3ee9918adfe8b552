"""Dense layers, on the last axis."""

from dataclasses import replace
from typing import Any, cast

from ...._category.layers import Dense
from ...._diagram.sparse import Sparse
from ....para._linear import Affine
from .. import moves
from ..buffers import Buffer, Coming, Lines, PerThread
from ..call_table import Call
from ..compiler import STEP, Fixed, Ref, has_many_registers
from ..forms import Lined, line_stride, padded
from ..language import Pointer, Value, Variable, loop, totals, where, zeros
from ..operation import Operation, Planned, Slopes, runs
from ..products import Grid, Written, as_grid, multiply, strips, transposed_grid
from ..routes import Way
from ..updates import Update
from ..use import Use
from ..workspace import Workspace
from .table import Table

# Fewer vectors of weights than this stay in the nearest cache, and gain nothing by `line_ahead`.
_LEAST_AHEAD = 128

# A single line has kernels of its own, which take `wide` vectors of columns at a time.


def line_forward(z: Written, x: Pointer, w: Lines, columns: Any, wide: int) -> None:
    lanes = x.lanes
    for j in loop(columns[1], wide * lanes, columns[0]):
        # Four sums, so that no addition waits for the one before.
        sums = [[Variable(zeros(x.dtype)) for _ in range(wide)] for _ in range(4)]
        for i in loop(w.height, 4):
            for k, own in enumerate(sums):
                number, line = x[i + k], w.line(i + k) + j
                for v, cell in enumerate(own):
                    cell += number * line.load(v * lanes)
        for v, (a, b, c, d) in enumerate(zip(*sums, strict=True)):
            at, found = j + v * lanes, (a + b) + (c + d)
            z.start.store(at, found if z.bias is None else found + z.bias.load(at))


def line_request(back: Pointer, slope: Pointer, w: Lines, way: Way) -> None:
    formula, numbers = way.formula or (lambda x: (x,)), [number[0] for number in way.numbers]
    for i in loop(w.height, back.lanes):
        sums = [Variable(zeros(back.dtype)) for _ in range(back.lanes)]
        for j in w.columns():
            slopes, column = slope.load(j), w.line(i) + j
            for k, cell in enumerate(sums):
                cell += formula(column.load(k * w.stride), *numbers)[0] * slopes
        back.store(i, totals([cell.now() for cell in sums]))


def line_learn(
    update: Update, stride: Value, x: Pointer, n: Value, slope: Pointer, columns: Any, wide: int
) -> None:
    apply, lanes = update.applier(), x.lanes
    for j in loop(columns[1], wide * lanes, columns[0]):
        slopes = [slope.load(j + v * lanes) for v in range(wide)]
        for i in loop(n):
            number = x[i]
            for v, vector in enumerate(slopes):
                apply(i * stride + j + v * lanes, number * vector)


def line_ahead(
    out: Pointer, w: Lines, rows: Coming, learning: Any, step: Value, columns: Any, wide: int
) -> None:
    """Update the weights and, while they are at hand, multiply the next row by them.

    `learning` is the update and the slope. With none, it is this row, at a run's first step.
    """
    lanes, count = out.lanes, 1 if wide > 3 else 2
    apply = learning and learning[0].applier()
    now, then = rows.row(0), rows.row(1 if apply else 0)
    end = columns[1] if apply else where(step.equals(0), columns[1], 0)
    for j in loop(end, wide * lanes, columns[0]):
        slopes = learning and [learning[1].load(j + v * lanes) for v in range(wide)]
        sums = [[Variable(zeros(out.dtype)) for _ in range(wide)] for _ in range(count)]
        whole = w.height & -count
        for start, stop, some in [(0, whole, count), (whole, w.height, 1)][:count]:
            for i in loop(stop, some, start):
                for k, own in enumerate(sums[:some]):
                    x, next_x = (row[i + k].astype(out.dtype) for row in (now, then))
                    for v, cell in enumerate(own):
                        at = (i + k) * w.stride + j + v * lanes
                        cell += next_x * (apply(at, x * slopes[v]) if apply else w.start.load(at))
        for v, (first, *rest) in enumerate(zip(*sums, strict=True)):
            out.store(j + v * lanes, sum(rest, first.now()))


@runs(Dense, Affine)
def pick(box: Any, lanes: int) -> Operation:
    return (Table if isinstance(box.dom, Sparse) else Layer)(box, lanes)


class Layer(Operation):
    takes_feedback = True

    def __init__(self, box: Any, lanes: int) -> None:
        super().__init__(box, lanes)
        self.n, self.m = box.dom.shape[-1], box.cod.shape[-1]
        self.stride, self.vectors = line_stride(self.m, lanes), -(-self.m // lanes)
        self.forms["W"] = form = Lined((self.n, self.m), lanes, self.stride)
        form.size = padded(self.n, lanes) * self.stride  # A line's kernels read whole squares.
        if "b" in box.template():
            self.forms["b"] = Lined((self.m,), lanes)
        self.cost = 3 * box.dom.size * self.vectors

    def _matrix(self, start: Ref, own: range | None = None) -> Lines:
        own = own or range(self.n)
        return Lines(start + own.start * self.stride, self.stride, len(own), self.m)

    def plan(self, use: Use, *inputs: Buffer) -> Planned:
        work, x = use.work, use.work.laid(inputs[0], self.n)
        z, way = work.buffer(self.m, x.lines), self._batch
        if work.rows * x.lines == 1:
            ahead = x.coming and use.learns and not use.weights["W"].tied
            way = self._ahead if ahead and self.n * self.vectors >= _LEAST_AHEAD else self._line
        request, learn = way(use, x, z)

        def backward(slope: Buffer) -> Slopes:
            slope, back = work.laid(slope, self.m), work.like(x) if use.requests[0] else None
            if back:
                request(back, slope)
            if use.learns:
                learn(slope)
                if "b" in use.weights:
                    use.weights["b"].learn_from_lines(slope)
            return [back]

        return [replace(z, spare=True)], backward

    def _line(self, use: Use, x: Buffer, z: Buffer) -> Any:
        """Threads share out the inputs, in the same way each time, so that weights stay put."""
        work, weights = use.work, use.weights["W"]
        cost = self.vectors * (2 + weights.cost)
        cuts, spans = work.cut(self.n, cost, self.lanes), strips(self.m, self.lanes, 4)
        sums = [z, *(work.like(z) for _ in cuts[1:])]
        tasks = []
        for own, out in zip(cuts, sums, strict=True):
            to = Written(out.start, None if own.start else use.start("b"))
            given = to, x.start + own.start, self._matrix(weights.start, own)
            tasks.append([Call(line_forward, (*given, *span)) for span in spans])
        work.side_by_side(tasks)
        for other in sums[1:]:
            work.pointwise(moves.added, [z], [z, other])

        def request(back: Buffer, slope: Buffer) -> None:
            way = use.way("W")
            given = [(back.start + k.start, slope.start, self._matrix(way.start, k)) for k in cuts]
            work.side_by_side([[Call(line_request, (*arguments, way))] for arguments in given])

        def learn(slope: Buffer) -> None:
            def calls(update: Any, own: range) -> list[Call]:
                to = update and update.at(own.start * self.stride), self.stride
                given = *to, x.start + own.start, len(own), slope.start
                return [Call(line_learn, (*given, *span)) for span in spans]

            weights.learn(calls, self.n, cost, self.lanes)

        return request, learn

    def _ahead(self, use: Use, x: Buffer, z: Buffer) -> Any:
        """A line of the data is known a step early, so one pass over the weights does for two."""
        work, weights, rows = use.work, use.weights["W"], cast(Coming, x.coming)
        cost = self.vectors * (1 + weights.cost)
        spans = strips(self.m, self.lanes, 8 if has_many_registers() else 2)
        sums = {own: work.like(z) for own in work.cut(self.n, cost, self.lanes)}

        def calls(own: range, learning: Any = None) -> list[Call]:
            w, part = self._matrix(weights.start, own), rows._replace(data=rows.data + own.start)
            given = sums[own].start, w, part, learning, STEP
            return [Call(line_ahead, (*given, *span)) for span in spans]

        work.side_by_side([[call for own in sums for call in calls(own)]])
        bias = use.start("b")
        total = replace(z, start=bias) if bias else work.like(z)
        for term in sums.values():
            work.pointwise(moves.added, [z], [total, term])
            total = z

        def learn(slope: Buffer) -> None:
            def learning(update: Any, own: range) -> list[Call]:
                return calls(own, (update.at(own.start * self.stride), slope.start))

            weights.learn(learning, self.n, cost, self.lanes)

        return None, learn

    def _batch(self, use: Use, x: Buffer, z: Buffer) -> Any:
        work, weights = use.work, use.weights["W"]
        to, w = Written(z.first_line, use.start("b")), self._matrix(weights.start)
        for kernel, arguments in multiply(to, z.stride, as_grid(x), w, self.m, work.dtype):
            work.by_rows(kernel, *arguments)

        def learn(slope: Buffer) -> None:
            def calls(update: Any, own: range) -> list[Call]:
                to = update and update.at(own.start * self.stride)
                return multiply(to, self.stride, transposed_grid(x, own), slope, self.m, work.dtype)

            weights.learn(calls, self.n, self.vectors * (work.rows * x.lines + weights.cost), 8)

        return lambda back, slope: self._request(work, back, slope, use.backward("W")), learn

    def _request(self, work: Workspace, back: Buffer, slope: Buffer, w: Ref) -> None:
        """With the lines along the vectors, the product reads the weights as they lie."""
        length = max(share.rows for share in work.shares) * slope.lines
        stride = line_stride(length, self.lanes)
        turned, found = (
            [Lines(work.reserve(height * stride), stride, height, length) for _ in work.shares]
            for height in (self.m, self.n)
        )
        squares = [PerThread([own.squares for own in panels]) for panels in (turned, found)]
        work.by_rows(moves.transpose, squares[0], slope.squares, slope.height, self.m)
        to, a = PerThread([Written(own.start) for own in found]), self._matrix(w)
        grid = Grid(a.start, a.stride, Fixed(1), self.n, self.m)
        for kernel, arguments in multiply(to, stride, grid, PerThread(turned), length, work.dtype):
            work.by_rows(kernel, *arguments)
        work.by_rows(moves.transpose, back.squares, squares[1], self.n, slope.height)
