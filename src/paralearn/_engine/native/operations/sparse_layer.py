"""Layers with a list of edges.

One row is multiplied a band of targets at a time. A batch is held in blocks, with one vector of
rows for each neuron, so that an edge costs one load and no gather.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...._category.layers import Connections, SparseAffine
from ..buffers import Buffer, Lines
from ..call_table import Call
from ..forms import Lined, padded
from ..language import Pointer, Value, Variable, loop, splat, totals, zeros
from ..operation import Declined, Operation, Planned, Slopes, runs
from ..updates import Update
from ..use import Use

# How many edges ahead a kernel may look, to prefetch. A layer's sources run over by as many.
_AHEAD, _SOON = 512, 64
# Up to this many, each edge's input is quicker to keep for the way back than to pick again.
_KEPT_EDGES = 2**16
# Past these, one row's sources or the edges no longer stay in the cache, and prefetching pays.
_NEAR_SOURCES, _NEAR_EDGES = 2**16, 2**20
# How many times its edges a layer may take up once it is padded.
_MOST_PADDING = 8


class Bands:
    """The weights in sliced ELLPACK form.

    A band is one vector of targets. It lists every target's first edge, then every second edge,
    and so on from `starts[band]`. A target that runs out of edges reads a spare source past the
    last real one, whose value is always zero.
    """

    def __init__(self, layer: Connections, lanes: int) -> None:
        sources, targets = layer.sources, layer.targets
        for ends, width in ((sources, layer.n), (targets, layer.m)):
            # `Connections` checked this, but the kernels rely on it to stay inside their arrays.
            if len(ends) and not 0 <= ends.min() <= ends.max() < width:
                raise ValueError("a sparse layer has an edge that is out of range")
        degrees = np.bincount(targets, minlength=padded(layer.m, lanes))
        depths = degrees.reshape(-1, lanes).max(axis=1)
        self.starts = np.append(0, np.cumsum(depths * lanes)).astype(np.int64)
        self.size = int(self.starts[-1])
        if self.size > _MOST_PADDING * len(layer) + 2**16:
            raise Declined("has a few nodes with most of the edges")
        # An edge lies one vector further on than the edge before it into the same target.
        firsts = (self.starts[:-1, None] + np.arange(lanes)).ravel()
        places = np.repeat(firsts - (np.cumsum(degrees) - degrees) * lanes, degrees)
        places += np.arange(0, len(places) * lanes, lanes)
        self._places = places.astype(np.min_scalar_type(self.size))
        spare = padded(layer.n, lanes)
        kind = np.uint16 if spare + lanes <= 2**16 else np.uint32
        spares = np.arange(spare, spare + lanes).astype(kind)
        self.sources = np.tile(spares, (self.size + _AHEAD) // lanes)
        self.sources[places] = sources

    def write(self, memory: np.ndarray, array: Any) -> None:
        memory[self._places] = array

    def read(self, memory: np.ndarray) -> np.ndarray:
        found: np.ndarray = memory[self._places]
        return found


class Edges(NamedTuple):
    """The bands from `first` to `stop`. If they are `far` from the cache, kernels prefetch."""

    sources: Any
    starts: Any
    first: Any
    stop: Any
    far: bool

    def bands(self) -> Iterator[Value]:
        return loop(self.stop, start=self.first)

    def of(self, band: Value, lanes: int, lane: Any = 0) -> Iterator[Value]:
        return loop(self.starts[band + 1], lanes, self.starts[band] + lane)

    def source(self, k: Value) -> Value:
        found: Value = self.sources[k].astype(np.int64)
        return found

    def picks(self, k: Value, w: Pointer) -> list[Value]:
        if self.far:
            w.prefetch(k + _AHEAD, again=False)
            self.sources.prefetch(k + _AHEAD, again=False)
        return [self.source(k + lane) for lane in range(w.lanes)]


def row_forward(
    z: Pointer, x: Pointer, seen: Pointer | None, w: Pointer, bias: Pointer, edges: Edges
) -> None:
    """Each edge's input may go into `seen`, so that the way back need not pick it again."""
    for band in edges.bands():
        sums = Variable(bias.load(band * w.lanes))
        for k in edges.of(band, w.lanes):
            inputs = x.pick(edges.picks(k, w))
            sums += w.load(k) * inputs
            if seen is not None:
                seen.store(k, inputs)
        z.store(band * w.lanes, sums.now())


def row_backward(
    update: Update | None,
    back: Any,
    x: Pointer,
    seen: Any,
    slope: Pointer,
    w: Pointer,
    edges: Edges,
) -> None:
    """Both jobs in one pass, because reading the edges is most of either."""
    apply = update and update.applier()
    if back is not None:
        for i in back.columns():
            back.start.store(i, zeros(w.dtype))
    for band in edges.bands():
        slopes = slope.load(band * w.lanes)
        for k in edges.of(band, w.lanes):
            places, terms = edges.picks(k, w), w.load(k) * slopes
            if apply:
                apply(k, (x.pick(places) if seen is None else seen.load(k)) * slopes)
            for lane, place in enumerate(places if back is not None else ()):
                back.start[place] = back.start[place] + terms[lane]


def block_forward(z: Lines, x: Lines, w: Pointer, bias: Pointer, edges: Edges) -> None:
    """Half a band's targets at a time, so that no addition waits for the one before."""
    lanes = w.lanes
    for block in loop(z.height):
        inputs = x.line(block)
        for band in edges.bands():
            for lane in loop(lanes, lanes // 2):
                target = band * lanes + lane
                sums = [Variable(splat(bias[target + h], lanes)) for h in range(lanes // 2)]
                for k in edges.of(band, lanes, lane):
                    for h, own in enumerate(sums):
                        if edges.far:
                            inputs.prefetch(edges.source(k + h + 2 * _SOON) * lanes)
                        own += w[k + h] * inputs.load(edges.source(k + h) * lanes)
                for h, own in enumerate(sums):
                    z.line(block).store((target + h) * lanes, own.now())


def block_request(back: Lines, slope: Lines, w: Pointer, edges: Edges) -> None:
    lanes = w.lanes
    for block in loop(back.height):
        sums = back.line(block)
        for i in loop(back.stride, lanes):
            sums.store(i, zeros(w.dtype))
        for band in edges.bands():
            slopes = [slope.line(block).load((band * lanes + h) * lanes) for h in range(lanes)]
            for k in edges.of(band, lanes):
                for h, own in enumerate(slopes):
                    if edges.far:
                        sums.prefetch(edges.source(k + h + _SOON) * lanes)
                    at = edges.source(k + h) * lanes
                    sums.store(at, sums.load(at) + w[k + h] * own)


def block_learn(update: Update, x: Lines, slope: Lines, edges: Edges) -> None:
    apply, lanes = update.applier(), x.start.lanes
    for band in edges.bands():
        for k in edges.of(band, lanes):
            sums = [Variable(zeros(x.start.dtype)) for _ in range(lanes)]
            for block in loop(x.height):
                inputs, slopes = x.line(block), slope.line(block) + band * lanes * lanes
                for h, own in enumerate(sums):
                    if edges.far:
                        inputs.prefetch(edges.source(k + h + _SOON) * lanes)
                    own += inputs.load(edges.source(k + h) * lanes) * slopes.load(h * lanes)
            apply(k, totals([own.now() for own in sums]))


def block_bias(update: Update, slope: Lines, bands: Value) -> None:
    apply, lanes = update.applier(), slope.start.lanes
    for band in loop(bands):
        gradient = Variable(zeros(slope.start.dtype))
        for block in loop(slope.height):
            slopes = slope.line(block) + band * lanes * lanes
            gradient += totals([slopes.load(h * lanes) for h in range(lanes)])
        apply(band * lanes, gradient.now())


@runs(SparseAffine)
class SparseLayer(Operation):
    takes_feedback = blocked = True

    def __init__(self, box: Any, lanes: int) -> None:
        super().__init__(box, lanes)
        self.n, self.m = box.layer.n, box.layer.m
        if not self.n or not self.m:
            raise Declined("has no inputs or no outputs")
        self.form = Bands(box.layer, lanes)
        self.forms = {"W": self.form, "b": Lined((self.m,), lanes)}
        self.bands, self.cost = len(self.form.starts) - 1, 6 * self.form.size / lanes

    def plan(self, use: Use, *inputs: Buffer) -> Planned:
        work, form = use.work, self.form
        far = self.n > _NEAR_SOURCES // 8
        if work.rows == 1:
            far = self.n > _NEAR_SOURCES or form.size > _NEAR_EDGES
        edges = Edges(work.constant(form.sources), work.constant(form.starts), 0, self.bands, far)
        x, z = work.laid(inputs[0], blocked=True), work.buffer(self.m, blocked=True)
        backward = (self._row if work.rows == 1 else self._batch)(use, x, z, edges)
        return [replace(z, spare=True)], lambda slope: backward(work.laid(slope, blocked=True))

    def _row(self, use: Use, x: Buffer, z: Buffer, edges: Edges) -> Any:
        work, size, weights = use.work, self.form.size, use.weights["W"]
        seen = work.reserve(size) if use.learns and size <= _KEPT_EDGES else None
        parts = len(work.cut(size, 1))
        cuts = np.searchsorted(self.form.starts, np.arange(1, parts) * size // parts).tolist()
        pieces = [
            edges._replace(first=first, stop=stop)
            for first, stop in itertools.pairwise([0, *cuts, self.bands])
        ]
        given = z.start, x.start, seen, weights.start, use.start("b")
        work.side_by_side([[Call(row_forward, (*given, own))] for own in pieces])

        def backward(slope: Buffer) -> Slopes:
            update = weights.sums().items[0] if weights.tied and use.learns else weights.step
            w = use.backward("W") if use.requests[0] else weights.start
            backs = [work.like(x) if use.requests[0] else None for _ in pieces]
            tasks = []
            for back, own in zip(backs, pieces, strict=True):
                to = update if use.learns else None, back and back.of(work.whole)
                tasks.append([Call(row_backward, (*to, x.start, seen, slope.start, w, own))])
            work.side_by_side(tasks)
            if use.learns:
                use.weights["b"].learn_from_lines(slope)
            return [work.summed(list(filter(None, backs))) if use.requests[0] else None]

        return backward

    def _batch(self, use: Use, x: Buffer, z: Buffer, edges: Edges) -> Any:
        work, weights = use.work, use.weights["W"]
        work.by_rows(block_forward, z, x, weights.start, use.start("b"), edges)

        def backward(slope: Buffer) -> Slopes:
            def of_edges(update: Any, own: range) -> list[Call]:
                some = edges._replace(first=own.start, stop=own.stop)
                return [Call(block_learn, (update, x, slope, some))]

            def of_biases(update: Any, _: range) -> list[Call]:
                return [Call(block_bias, (update, slope, self.bands))]

            back = work.like(x) if use.requests[0] else None
            if back:
                work.by_rows(block_request, back, slope, use.backward("W"), edges)
            if use.learns:
                cost = self.form.size / self.bands * (3 + -(-work.rows // self.lanes))
                weights.learn(of_edges, self.bands, cost)
                use.weights["b"].learn(of_biases, 1, self.m)
            return [back]

        return backward
