"""Heights for rigid strands, so that none overlap and the wires between them bend little."""

import bisect
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

GAP = 14.0


@dataclass(eq=False)
class Piece:
    """What a strand covers from slot `start` up to `stop`. Heights are from the strand's `y`."""

    start: int
    stop: int
    top: float
    bottom: float
    #: How far it could grow, once stacked, even if its neighbours grew too.
    spare_above: float = math.inf
    spare_below: float = math.inf


@dataclass(eq=False)
class Strand:
    """Boxes and wires that move as one, along a straight line."""

    rank: int
    pieces: list[Piece] = field(default_factory=list)
    #: At each end, the wires that bend away: (strand, by how much this `y` exceeds its if not).
    before: list[tuple["Strand", float]] = field(default_factory=list)
    after: list[tuple["Strand", float]] = field(default_factory=list)
    #: The neighbours that it may touch, each with the least distance between their `y`s.
    above: dict["Strand", float] = field(default_factory=dict)
    below: dict["Strand", float] = field(default_factory=dict)
    y: float = 0.0

    def lead_to(self, other: "Strand", drop: float) -> None:
        """Join them by a wire that is straight when `other.y - self.y` is `drop`."""
        self.after.append((other, -drop))
        other.before.append((self, drop))


def stack(strands: Sequence[Strand]) -> float:
    """Set each strand's `y`, with the top of all at 0, and return the total height."""
    strands = sorted(strands, key=lambda strand: strand.rank)
    contacts = list(_contacts(strands))
    for (upper, over), (lower, under) in contacts:
        distance = max(over.bottom + GAP - under.top, lower.above.get(upper, -math.inf))
        lower.above[upper] = upper.below[lower] = distance
    # Halfway between packing up and packing down is centred, and as free of overlaps as both.
    high: dict[Strand, float] = {}
    low: dict[Strand, float] = {}
    for s in strands:
        high[s] = max([-_top(s), *(high[other] + d for other, d in s.above.items())])
    for s in reversed(strands):
        low[s] = min([-_bottom(s), *(low[other] - d for other, d in s.below.items())])
        s.y = (high[s] + low[s]) / 2
    linked = [strand for strand in strands if strand.before or strand.after]
    for sweep in (linked, linked[::-1]) * 2:
        for strand in sweep:
            _settle(strand)
    for (upper, over), (lower, under) in contacts:
        spare = (lower.y + under.top - upper.y - over.bottom) / 2 - 2
        over.spare_below = min(over.spare_below, spare)
        under.spare_above = min(under.spare_above, spare)
    top = min((s.y + _top(s) for s in strands), default=0.0)
    for strand in strands:
        strand.y -= top
    return max((s.y + _bottom(s) for s in strands), default=0.0)


def _top(strand: Strand) -> float:
    return min(piece.top for piece in strand.pieces)


def _bottom(strand: Strand) -> float:
    return max(piece.bottom for piece in strand.pieces)


def _contacts(strands: Sequence[Strand]) -> Iterator[tuple[tuple[Strand, Piece], ...]]:
    """Each pair of pieces, upper and lower, that face each other with nothing between."""
    # The lowest piece so far, from each start to the next. A long wire is one entry, not many.
    starts = [0]
    lowest: list[tuple[Strand, Piece] | None] = [None]
    for strand in strands:
        for piece in strand.pieces:
            start, stop = piece.start, piece.stop
            i, j = bisect.bisect_right(starts, start) - 1, bisect.bisect_right(starts, stop)
            for upper in filter(None, lowest[i : bisect.bisect_left(starts, stop)]):
                yield upper, (strand, piece)
            i += starts[i] < start
            starts[i:j], lowest[i:j] = [start, stop], [(strand, piece), lowest[j - 1]]


def _settle(strand: Strand) -> None:
    """Move to the middle of a fan or, with no fan, to where one end is straight."""
    sides = [[other.y + d for other, d in side] for side in (strand.before, strand.after) if side]
    middles = [(min(side) + max(side)) / 2 for side in sides if len(side) > 1]
    wishes = [sum(middles) / len(middles)] if middles else [side[0] for side in sides]
    least = max((other.y + d for other, d in strand.above.items()), default=-math.inf)
    most = min((other.y - d for other, d in strand.below.items()), default=math.inf)
    choices = [(min(max(wish, least), most), wish) for wish in wishes]
    strand.y = min(choices, key=lambda choice: abs(choice[0] - choice[1]))[0]
