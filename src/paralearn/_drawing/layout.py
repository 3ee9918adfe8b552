"""A diagram's layout: one row, or several with wires that turn back between them."""

import itertools
from collections.abc import Mapping, Sequence

from . import order
from .rows import Block, Layout, Room, Row

#: The distance between wires that turn together.
LANE = 16.0
# Folding more wires than this hides more than it shows.
_MOST_FOLDED = 12


def arrange(
    blocks: Sequence[Block],
    inputs: Sequence[int],
    outputs: Sequence[int],
    rooms: Mapping[int, Room],
    width: float,
    flush: bool = False,
) -> Layout:
    """Lay out blocks, given in an order that can run, folding them into rows of about `width`.

    `flush` is for a frame: folds keep clear of its sides, and the outputs reach its right one.
    """
    ranks = order.ranks(blocks, inputs, outputs)
    columns = dict(zip(blocks, order.columns(blocks, inputs, ranks), strict=True))
    rank = {block: ranks.nodes[i] for i, block in enumerate(blocks)}
    whole = Row(columns, inputs, outputs, rooms, rank, ranks.wires)
    cuts = _even_cuts(whole, width)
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
        rows.append(Row(members, ends[-2], ends[-1], rooms, rank, ranks.wires).layout())
    return _fold(rows, ends, flush)


def _even_cuts(row: Row, width: float) -> list[int]:
    """The gutters at which to fold. Narrower rows are more even, if they fold no more wires."""
    changes = [0] * (row.count + 2)
    for w, first in row.first.items():
        changes[first] += 1
        changes[row.last[w] + 1] -= 1
    passing = list(itertools.accumulate(changes))
    choices = [_cuts(row, passing, share * width) for share in (0.6, 0.7, 0.8, 0.9, 1)]
    return min(choices, key=lambda cuts: sum(max(passing[gutter], 1) for gutter in cuts))


def _cuts(row: Row, passing: Sequence[int], width: float) -> list[int]:
    """Fold late in each row, where the fewest wires pass."""
    xs = row.xs
    cuts, start, best = [], 0, 0
    gutter = 1
    while gutter <= row.count:
        reach = xs[4 * gutter + 3] - xs[4 * start]
        # Folding several wires is hard on the eye, so it must save more than a little.
        limit = width * (1.25 if passing[best] > 2 else 1)
        if best > start and reach + 2 * LANE * passing[best] > limit:
            cuts.append(best)
            start = gutter = best
        elif passing[gutter] <= _MOST_FOLDED and gutter < row.count:
            early = best <= start or xs[4 * best + 3] - xs[4 * start] < 0.4 * width
            if early or passing[gutter] <= passing[best]:
                best = gutter
        gutter += 1
    return cuts


def _fold(rows: Sequence[Layout], ends: Sequence[Sequence[int]], flush: bool) -> Layout:
    """Stack rows, leading each one's outputs round to the next one's inputs."""
    edge = LANE if flush else 0.0
    left = edge + LANE * max(map(len, ends[1:-1]))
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
        result.width, top = max(result.width, right + LANE * n + edge), next_top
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
