"""The calls that take a batch through a dense or sparse layer, forward and back."""

import itertools
from typing import NamedTuple

import numpy as np

from .program import Arguments, Call, Ref
from .storage import Bands, Matrix, padded
from .workspace import Buffer, Workspace

# From this many edges, one row's request is summed in two halves, for two threads. The sum then
# rounds differently, so the number of halves depends on the layer alone.
_HALVED_EDGES = 2**14
# Up to this many, each edge's input is quicker to keep for the way back than to pick again.
_KEPT_EDGES = 2**16
# Past these, one row's sources or the edges no longer stay in the cache, and prefetching pays.
_NEAR_SOURCES, _NEAR_EDGES = 2**16, 2**20


class Update(NamedTuple):
    """Add `rate` times the summed gradient to `out`, which has the form of the weights."""

    rate: Ref
    out: Ref


class DenseLayer:
    def __init__(self, work: Workspace, form: Matrix, weights: Ref) -> None:
        self.work, self.form, self.weights = work, form, weights
        self.vectors = padded(form.m, work.lanes) // work.lanes

    def _strips(self, vectors: int, cost: float, widest: int) -> list[tuple[int, int, int]]:
        """Each thread's columns, and then the leftover ones, as (first, count, width) vectors."""
        whole = vectors - vectors % widest
        shares = self.work.shares(whole, cost, widest) if whole else []
        rest = [(whole, vectors - whole, vectors - whole)] if whole < vectors else []
        return [(start, count, widest) for start, count in shares] + rest

    def _by_row(self, kernel: str, columns: tuple[Ref, ...], x: Ref, place: int) -> list[Call]:
        """A one-row kernel on each strip. x goes in at `place`, among the arguments by column."""
        form, lanes, calls = self.form, self.work.lanes, []
        for first, count, width in self._strips(self.vectors, form.n, 4):
            moved = [ref.at(first * lanes) for ref in columns]
            shape = form.n, count * lanes, form.stride
            calls.append(Call(kernel, (width,), (*moved[:place], x, *moved[place:], *shape)))
        return calls

    def _add(self, calls: list[Call], cost: float) -> None:
        """Add calls as one stage, unless all of them are too little to share."""
        shared = len(self.work.shares(2, cost / 2)) > 1
        for stage in [calls] if shared else [[call] for call in calls]:
            self.work.stage(stage)

    def _product(
        self,
        rate: Ref,
        c: tuple[Ref, int, int],
        base: tuple[Ref, int],
        a: tuple[Ref, int, int],
        b: tuple[Ref, int, int],
        shape: tuple[int, int, int],
    ) -> None:
        """c = base + rate × ab. Matrices come with their strides, and the shape is the kernel's."""
        from .jit import has_many_registers

        height, widest = (8, 2) if has_many_registers() else (4, 1)
        (rows, depth, vectors), lanes, calls = shape, self.work.lanes, []
        # Threads share the columns if they can, so that each keeps its own part of the weights.
        narrow = vectors < 2 * widest
        bands = self.work.shares(rows, depth * vectors / 2, height) if narrow else [(0, rows)]
        for j, count, width in self._strips(vectors, rows * depth / 2, widest):
            for i, tall in bands:
                arguments = (
                    *(rate, c[0].at(i * c[1] + j * c[2]), *c[1:]),
                    *(base[0].at(i * base[1] + j * lanes), base[1]),
                    *(a[0].at(i * a[1]), *a[1:], b[0].at(j * b[2]), *b[1:]),
                )
                calls.append(Call("product", (height, width), (*arguments, tall, depth, count)))
        self._add(calls, rows * depth * vectors / 2)

    def forward(self, x: Buffer) -> Buffer:
        work, form, lanes = self.work, self.form, self.work.lanes
        x, z, bias = work.laid(x, False), work.buffer(form.m), self.weights.at(form.bias)
        if work.rows == 1:
            calls = self._by_row("dense_forward", (z.start, self.weights, bias), x.start, 1)
            self._add(calls, form.n * self.vectors)
        else:
            self._product(
                work.constant([1]),
                (z.start, z.stride, lanes),
                (bias, 0),
                (x.start, x.stride, 1),
                (self.weights, form.stride, lanes),
                (work.rows, form.n, self.vectors),
            )
        return z

    def backward(
        self, x: Buffer, slope: Buffer, requests: bool, update: Update | None
    ) -> Buffer | None:
        back = self._request(slope) if requests else None
        if update:
            self._learn(self.work.laid(x, False), self.work.laid(slope, False), update)
        return back

    def _request(self, slope: Buffer) -> Buffer:
        work, form, lanes = self.work, self.form, self.work.lanes
        slope, back = work.laid(slope, True), work.buffer(form.n, True)
        if work.rows == 1:
            shape = slope.length, form.stride
            work.stage(
                Call(
                    "dense_request",
                    (),
                    (back.start.at(i), slope.start, self.weights.at(i * form.stride), n, *shape),
                )
                for i, n in work.shares(back.length, self.vectors, lanes)
            )
        else:  # With rows along the vectors, the product reads the weights as they lie.
            self._product(
                work.constant([1]),
                (back.start, lanes, back.stride),
                (work.reserve(back.runs * lanes), 0),
                (self.weights, form.stride, 1),
                (slope.start, lanes, slope.stride),
                (form.n, form.m, back.runs),
            )
        return back

    def _learn(self, x: Buffer, slope: Buffer, update: Update) -> None:
        work, form, lanes = self.work, self.form, self.work.lanes
        bias = update.out.at(form.bias)
        if work.rows == 1:
            calls = self._by_row("dense_learn", (update.out, bias, slope.start), x.start, 2)
            calls = [call._replace(arguments=(update.rate, *call.arguments)) for call in calls]
            self._add(calls, form.n * self.vectors)
            return
        ones = work.constant([1]), 0, 0
        for out, a, rows in ((update.out, (x.start, 1, x.stride), form.n), (bias, ones, 1)):
            self._product(
                update.rate,
                (out, form.stride, lanes),
                (out, form.stride),
                a,
                (slope.start, slope.stride, lanes),
                (rows, work.rows, self.vectors),
            )


class SparseLayer:
    def __init__(self, work: Workspace, form: Bands, weights: Ref) -> None:
        self.work, self.form, self.weights = work, form, weights
        self.index, self.starts = work.constant(form.index), work.constant(form.starts)
        self.bands = len(form.starts) - 1
        self.keeps = work.rows == 1 and form.bias <= _KEPT_EDGES
        self.seen = work.reserve(form.bias * self.keeps)
        self.far = form.n > _NEAR_SOURCES // 8
        if work.rows == 1:
            self.far = form.n > _NEAR_SOURCES or form.bias > _NEAR_EDGES

    def _call(
        self, kernel: str, *arguments: Ref | int, bands: range, variant: tuple[bool, ...] = ()
    ) -> Call:
        edges = self.index, self.starts.at(bands.start), len(bands)
        return Call(kernel, (self.far, *variant), (*arguments, *edges), self.form.index.dtype.name)

    def _cut(self, parts: int) -> list[range]:
        """The bands in stretches of about as many edges each."""
        cuts = np.searchsorted(self.form.starts, np.arange(1, parts) * self.form.bias // parts)
        ends = itertools.pairwise([0, *cuts.tolist(), self.bands])
        return [range(*pair) for pair in ends if pair[0] < pair[1]]

    def _halves(self) -> list[range]:
        return self._cut(2 if self.form.bias >= _HALVED_EDGES else 1)

    def _by_block(self, kernel: str, out: Buffer, source: Buffer, *weights: Ref) -> None:
        self.work.stage(
            self._call(
                kernel,
                *(out.start.at(first * out.stride), out.stride),
                *(source.start.at(first * source.stride), source.stride, count),
                *weights,
                bands=range(self.bands),
            )
            for first, count in self.work.shares(out.runs, 2 * self.form.bias)
        )

    def forward(self, x: Buffer) -> Buffer:
        work, bias = self.work, self.weights.at(self.form.bias)
        x, z = work.laid(x, True), work.buffer(self.form.m, True)
        if work.rows > 1:
            self._by_block("block_forward", z, x, self.weights, bias)
            return z
        calls = []
        for bands in self._halves():
            at = bands.start * work.lanes
            arguments = z.start.at(at), x.start, self.seen, self.weights, bias.at(at)
            calls.append(
                self._call("sparse_forward", *arguments, bands=bands, variant=(self.keeps,))
            )
        work.stage(calls)
        return z

    def backward(
        self, x: Buffer, slope: Buffer, requests: bool, update: Update | None
    ) -> Buffer | None:
        work, form, lanes = self.work, self.form, self.work.lanes
        if work.rows == 1:
            return self._backward_row(x, slope, requests, update)
        slope, back = work.laid(slope, True), None
        if requests:
            back = work.buffer(form.n, True)
            self._by_block("block_request", back, slope, self.weights)
        if update:
            x = work.laid(x, True)
            work.stage(
                self._call(
                    "block_learn",
                    *(*update, update.out.at(form.bias + bands.start * lanes), x.start, x.stride),
                    *(slope.start.at(bands.start * lanes * lanes), slope.stride, slope.runs),
                    bands=bands,
                )
                for bands in self._cut(
                    len(work.shares(self.bands, form.bias / self.bands * x.runs))
                )
            )
        return back

    def _backward_row(
        self, x: Buffer, slope: Buffer, requests: bool, update: Update | None
    ) -> Buffer | None:
        work, variant, calls = self.work, (self.keeps, requests, update is not None), []
        rate, out = update or Update(work.constant([0]), self.weights)
        halves = self._halves()
        backs = [work.buffer(self.form.n) if requests else x for _ in halves]
        for bands, back in zip(halves, backs, strict=True):
            at = bands.start * work.lanes
            arguments: Arguments = (
                *(rate, out, out.at(self.form.bias + at), back.start, back.stride),
                *(self.seen if self.keeps else x.start, slope.start.at(at), self.weights),
            )
            calls.append(self._call("sparse_backward", *arguments, bands=bands, variant=variant))
        work.stage(calls)
        if not requests:
            return None
        for other in backs[1:]:
            work.each("combine", "add", 2, backs[0], other)
        return backs[0]
