"""Where boxes and wires go. This is geometry alone: it knows sizes and ports, not meanings.

Boxes stand in columns. Wires bend only in the gutters between columns, and have room of their own
elsewhere, so no wire runs through a box. A gutter holds a bend, the labels, and another bend.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from . import order
from .shapes import Point
from .stacking import Strand, stack

#: The distance between wires that turn together.
LANE = 16.0
# Folding more wires than this hides more than it shows.
_MOST_FOLDED = 12
_LEAST_GUTTER = 16.0


@dataclass(eq=False)
class Block:
    """A rectangle with wires. `entries` and `exits` are their heights, from its top."""

    inputs: Sequence[int]
    outputs: Sequence[int]
    width: float = 0.0
    height: float = 0.0
    entries: Sequence[float] = ()
    exits: Sequence[float] = ()
    #: Where it stands in a wider column, from 0 at the left to 1 at the right.
    lean: float = 0.5


class Room(NamedTuple):
    """What a wire's labels need."""

    width: float = 0.0
    above: float = 0.0
    below: float = 0.0


@dataclass
class Layout:
    width: float = 0.0
    height: float = 0.0
    entries: list[float] = field(default_factory=list)
    exits: list[float] = field(default_factory=list)
    #: The top left corner of each block.
    corners: dict[Block, Point] = field(default_factory=dict)
    #: Wires from left to right, which bend smoothly between points of different height.
    runs: list[tuple[int, list[Point]]] = field(default_factory=list)
    #: Wires that go back to the left, by right angles.
    turns: list[tuple[int, list[Point]]] = field(default_factory=list)
    #: The points on wires where their labels are centred.
    labels: list[tuple[int, Point]] = field(default_factory=list)

    def include(self, other: "Layout", dx: float, dy: float) -> None:
        self.corners.update((block, (x + dx, y + dy)) for block, (x, y) in other.corners.items())
        for mine, theirs in ((self.runs, other.runs), (self.turns, other.turns)):
            mine += [(w, [(x + dx, y + dy) for x, y in points]) for w, points in theirs]
        self.labels += [(w, (x + dx, y + dy)) for w, (x, y) in other.labels]
        self.width = max(self.width, dx + other.width)
        self.height = max(self.height, dy + other.height)


def arrange(
    blocks: Sequence[Block],
    inputs: Sequence[int],
    outputs: Sequence[int],
    rooms: Mapping[int, Room],
    width: float,
    flush: bool = False,
) -> Layout:
    """Lay out blocks, given in an order that can run, folding them into rows of about `width`.

    With `flush`, the outputs reach the right edge even from a short last row.
    """
    columns = dict(zip(blocks, order.columns(blocks, inputs), strict=True))
    ranks = order.ranks(blocks, inputs, outputs)
    rank = {block: ranks.nodes[i] for i, block in enumerate(blocks)}
    whole = _Row(columns, inputs, outputs, rooms, rank, ranks.wires)
    cuts = whole.cuts(width)
    if not cuts:
        return whole.layout()

    by_column: list[list[Block]] = [[] for _ in range(whole.count)]
    for block, column in columns.items():
        by_column[column].append(block)
    rows, ends, live = [], [inputs], set(inputs)
    for start, stop in itertools.pairwise([0, *cuts, whole.count]):
        members = {block: c - start for c in range(start, stop) for block in by_column[c]}
        for block in members:
            live.difference_update(block.inputs)
            live.update(block.outputs)
        ends.append(outputs if stop == whole.count else sorted(live, key=ranks.wires.__getitem__))
        rows.append(_Row(members, ends[-2], ends[-1], rooms, rank, ranks.wires).layout())
    return _fold(rows, ends, flush)


def _fold(rows: Sequence[Layout], ends: Sequence[Sequence[int]], flush: bool) -> Layout:
    """Stack rows, leading each one's outputs round to the next one's inputs."""
    left = LANE * max(map(len, ends[1:-1]))
    result, top = Layout(entries=rows[0].entries), 0.0
    result.runs += [(w, [(0, y), (left, y)]) for w, y in zip(ends[0], result.entries, strict=True)]
    for row, following, wires in zip(rows, rows[1:], ends[1:], strict=False):
        result.include(row, left, top)
        right, bottom, n = left + row.width, top + row.height, len(wires)
        next_top = bottom + LANE * (n + 1) + 6
        for i, w in enumerate(wires):
            start, end = top + row.exits[i], next_top + following.entries[i]
            far, near, y = (
                right + LANE * (n - i),
                left - LANE * (i + 1),
                bottom + LANE * (n - i) + 3,
            )
            corners = [(far, start), (far, y), (near, y), (near, end)]
            result.turns.append((w, [(right, start), *corners, (left, end)]))
        result.width, top = max(result.width, right + LANE * n), next_top
    result.include(rows[-1], left, top)
    result.exits = [top + y for y in rows[-1].exits]
    if flush:
        for w, y in zip(ends[-1], result.exits, strict=True):
            result.runs.append((w, [(left + rows[-1].width, y), (result.width, y)]))
    return result


def close_loops(body: Layout, inputs: Sequence[int], outputs: Sequence[int], n: int) -> Layout:
    """Lead the last `n` outputs back, underneath, to the last `n` inputs: a trace."""
    margin = LANE * (n + 1)
    result = Layout(entries=body.entries[:-n], exits=body.exits[:-n])
    result.include(body, margin, 0)
    right = margin + body.width
    for i in range(1, n + 1):
        start, end, y = body.exits[-i], body.entries[-i], body.height + LANE * i + 2
        far, near = right + LANE * i, margin - LANE * i
        corners = [(far, start), (far, y), (near, y), (near, end)]
        result.turns.append((outputs[-i], [(right, start), *corners, (margin, end)]))
    result.width, result.height = right + margin, body.height + LANE * n + 6
    for w, y in zip(inputs, result.entries, strict=False):
        result.runs.append((w, [(0, y), (margin, y)]))
    for w, y in zip(outputs, result.exits, strict=False):
        result.runs.append((w, [(right, y), (result.width, y)]))
    return result


class _Row:
    """One unfolded row. Gutter c lies before column c; they are slots 2c and 2c + 1."""

    def __init__(
        self,
        columns: Mapping[Block, int],
        inputs: Sequence[int],
        outputs: Sequence[int],
        rooms: Mapping[int, Room],
        block_ranks: Mapping[Block, int],
        wire_ranks: Mapping[int, int],
    ) -> None:
        self.columns, self.inputs, self.outputs, self.rooms = columns, inputs, outputs, rooms
        self.count = max(columns.values(), default=-1) + 1
        # Each wire's first and last gutter.
        self.first = dict.fromkeys(inputs, 0)
        self.last = dict.fromkeys(outputs, self.count)
        for block, column in columns.items():
            self.first.update(dict.fromkeys(block.outputs, column + 1))
            self.last.update(dict.fromkeys(block.inputs, column))
        self._place_down(block_ranks, wire_ranks)
        self._place_across()

    def _place_down(self, block_ranks: Mapping[Block, int], wire_ranks: Mapping[int, int]) -> None:
        """A block's only input, or only output, is straight. Every other end of a wire may bend."""
        strands: list[Strand] = []
        tracks: dict[int, tuple[Strand, float]] = {}
        tops: dict[Block, tuple[Strand, float]] = {}

        def begin(rank: int) -> tuple[Strand, float]:
            strands.append(Strand(rank))
            return strands[-1], 0.0

        tracks.update((w, begin(wire_ranks[w])) for w in self.inputs)
        for block, column in self.columns.items():
            if len(block.inputs) == 1:
                strand, top = tracks[block.inputs[0]]
                top -= block.entries[0]
            else:
                strand, top = begin(block_ranks[block])
                for w, entry in zip(block.inputs, block.entries, strict=True):
                    tracks[w][0].lead_to(strand, tracks[w][1] - entry)
            tops[block] = strand, top
            strand.pieces.append((2 * column + 1, 2 * column + 2, top, top + block.height))
            for w, height in zip(block.outputs, block.exits, strict=True):
                if len(block.outputs) == 1:
                    tracks[w] = strand, top + height
                else:
                    tracks[w] = begin(wire_ranks[w])
                    strand.lead_to(tracks[w][0], top + height)
        for w, (strand, y) in tracks.items():
            room, start, stop = self.rooms[w], 2 * self.first[w], 2 * self.last[w] + 1
            strand.pieces.append((start, start + 1, y - room.above, y + room.below))
            if stop > start + 1:
                strand.pieces.append((start + 1, stop, y - 2, y + min(room.below, 8) + 2))
        self.height = stack(strands)
        self.tops = {block: strand.y + y for block, (strand, y) in tops.items()}
        self.tracks = {w: strand.y + y for w, (strand, y) in tracks.items()}
        # The row's own ends keep their order, by crossing if they must.
        self.starts, self.ends = (
            dict(zip(wires, sorted(self.tracks[w] for w in wires), strict=True))
            for wires in (self.inputs, self.outputs)
        )
        for block, top in self.tops.items():
            self.starts.update(zip(block.outputs, (top + y for y in block.exits), strict=True))
            self.ends.update(zip(block.inputs, (top + y for y in block.entries), strict=True))

    def _place_across(self) -> None:
        # For each gutter and its column: the widths of a bend, the labels, a bend, and the blocks.
        widths = [[0.0, _LEAST_GUTTER, 0.0, 0.0] for _ in range(self.count + 1)]
        for w, y in self.tracks.items():
            first, last = widths[self.first[w]], widths[self.last[w]]
            first[0] = max(first[0], _bend(y - self.starts[w]))
            first[1] = max(first[1], self.rooms[w].width)
            last[2] = max(last[2], _bend(y - self.ends[w]))
        for block, column in self.columns.items():
            widths[column][3] = max(widths[column][3], block.width)
        self.xs = list(itertools.accumulate(itertools.chain(*widths), initial=0.0))

    def cuts(self, width: float) -> list[int]:
        """The gutters at which to fold: late in each row, where the fewest wires pass."""
        changes = [0] * (self.count + 2)
        for w, first in self.first.items():
            changes[first] += 1
            changes[self.last[w] + 1] -= 1
        passing, xs = list(itertools.accumulate(changes)), self.xs
        cuts, start, best = [], 0, 0
        gutter = 1
        while gutter <= self.count:
            reach = xs[4 * gutter + 3] - xs[4 * start]
            if best > start and reach + 2 * LANE * passing[best] > width:
                cuts.append(best)
                start = gutter = best
            elif passing[gutter] <= _MOST_FOLDED and gutter < self.count:
                early = best <= start or xs[4 * best + 3] - xs[4 * start] < 0.55 * width
                if early or passing[gutter] <= passing[best]:
                    best = gutter
            gutter += 1
        return cuts

    def layout(self) -> Layout:
        xs = self.xs
        result = Layout(xs[-1], self.height)
        result.entries = [self.starts[w] for w in self.inputs]
        result.exits = [self.ends[w] for w in self.outputs]
        lefts, rights = dict.fromkeys(self.inputs, 0.0), dict.fromkeys(self.outputs, xs[-1])
        for block, c in self.columns.items():
            x = xs[4 * c + 3] + block.lean * (xs[4 * c + 4] - xs[4 * c + 3] - block.width)
            result.corners[block] = x, self.tops[block]
            # Wires go on to the middle, under the block, so that they meet any outline.
            lefts.update(dict.fromkeys(block.outputs, x + block.width - min(block.width / 2, 4)))
            rights.update(dict.fromkeys(block.inputs, x + min(block.width / 2, 4)))
        for w, y in self.tracks.items():
            a, b, start, end = 4 * self.first[w], 4 * self.last[w], self.starts[w], self.ends[w]
            points = [(lefts[w], start)]
            if _bend(y - start):
                points += [(xs[a], start), (xs[a + 1], y)]
            if _bend(y - end):
                points += [(xs[b + 2], y), (xs[b + 3], end)]
            result.runs.append((w, [*points, (rights[w], end)]))
            if self.rooms[w].width:
                result.labels.append((w, ((xs[a + 1] + xs[a + 2]) / 2, y)))
        return result


def _bend(rise: float) -> float:
    """The width in which a wire can rise so far gracefully."""
    return 0.0 if abs(rise) < 0.01 else min(20 + 0.45 * abs(rise), 110.0)
