"""Where boxes and wires go in one row. This is geometry alone: it knows sizes, not meanings.

Boxes stand in columns. Wires bend only in the gutters between columns, and have room of their own
elsewhere, so no wire runs through a box. A gutter holds a bend, the labels, and another bend.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .shapes import Point
from .stacking import Piece, Strand, stack

_LEAST_GUTTER = 16.0
# From a block's outermost port to its edge.
_MARGIN = 11.0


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
    #: The height to which it may grow, so that its wires need not bend.
    tallest: float = 0.0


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
    #: The left, the top and the height of each block.
    places: dict[Block, tuple[float, float, float]] = field(default_factory=dict)
    #: Wires from left to right, which bend smoothly between points of different height.
    runs: list[tuple[int, list[Point]]] = field(default_factory=list)
    #: Wires that go back to the left, by right angles.
    turns: list[tuple[int, list[Point]]] = field(default_factory=list)
    #: The points on wires where their labels are centred.
    labels: list[tuple[int, Point]] = field(default_factory=list)

    def include(self, other: "Layout", dx: float, dy: float) -> None:
        self.places.update((b, (x + dx, y + dy, h)) for b, (x, y, h) in other.places.items())
        for mine, theirs in ((self.runs, other.runs), (self.turns, other.turns)):
            mine += [(w, [(x + dx, y + dy) for x, y in points]) for w, points in theirs]
        self.labels += [(w, (x + dx, y + dy)) for w, (x, y) in other.labels]
        self.width = max(self.width, dx + other.width)
        self.height = max(self.height, dy + other.height)


class Row:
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
        pieces: dict[Block, tuple[Strand, Piece]] = {}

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
            piece = Piece(2 * column + 1, 2 * column + 2, top, top + block.height)
            pieces[block] = strand, piece
            strand.pieces.append(piece)
            for w, height in zip(block.outputs, block.exits, strict=True):
                if len(block.outputs) == 1:
                    tracks[w] = strand, top + height
                else:
                    tracks[w] = begin(wire_ranks[w])
                    strand.lead_to(tracks[w][0], top + height)
        for w, (strand, y) in tracks.items():
            room, start, stop = self.rooms[w], 2 * self.first[w], 2 * self.last[w] + 1
            strand.pieces.append(Piece(start, start + 1, y - room.above, y + room.below))
            if stop > start + 1:
                strand.pieces.append(Piece(start + 1, stop, y - 2, y + min(room.below, 8) + 2))
        self.height = stack(strands)
        self.tracks = {w: strand.y + y for w, (strand, y) in tracks.items()}
        # The row's own ends keep their order, by crossing if they must.
        self.starts, self.ends = (
            dict(zip(wires, sorted(self.tracks[w] for w in wires), strict=True))
            for wires in (self.inputs, self.outputs)
        )
        self.spans = {b: self._attach(b, strand.y, piece) for b, (strand, piece) in pieces.items()}

    def _attach(self, block: Block, origin: float, piece: Piece) -> tuple[float, float]:
        """Set the ports, growing the block to meet its wires if it can. Return top and height."""
        top, bottom = start, stop = origin + piece.top, origin + piece.bottom
        sides = (block.inputs, block.entries, self.ends), (block.outputs, block.exits, self.starts)
        for wires, offsets, heights in sides:
            ports = [start + y for y in offsets]
            if len(wires) > 1:
                tracks = sorted(self.tracks[w] for w in wires)
                high, low = min(top, tracks[0] - _MARGIN), max(bottom, tracks[-1] + _MARGIN)
                fits = start - high <= piece.spare_above and low - stop <= piece.spare_below
                if fits and low - high <= block.tallest:
                    top, bottom, ports = high, low, tracks
            heights.update(zip(wires, ports, strict=True))
        return top, bottom - top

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

    def layout(self) -> Layout:
        xs = self.xs
        result = Layout(xs[-1], self.height)
        result.entries = [self.starts[w] for w in self.inputs]
        result.exits = [self.ends[w] for w in self.outputs]
        lefts, rights = dict.fromkeys(self.inputs, 0.0), dict.fromkeys(self.outputs, xs[-1])
        for block, c in self.columns.items():
            x = xs[4 * c + 3] + block.lean * (xs[4 * c + 4] - xs[4 * c + 3] - block.width)
            result.places[block] = x, *self.spans[block]
            # Wires go a little way under the block, so that they meet a round one too.
            tuck = min(block.width / 2, 4)
            lefts.update(dict.fromkeys(block.outputs, x + block.width - tuck))
            rights.update(dict.fromkeys(block.inputs, x + tuck))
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
