"""From an outline to a scene: sizes go from the inside out, and places from the outside in."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from . import figures, wires
from .layout import arrange, close_loops
from .outline import Figure, Frame
from .rows import Layout, Room
from .shapes import SIZES, Point, Rect, Scene, Shape, Text, arrowhead, polyline
from .stacking import GAP
from .text import measure, shorten

MARGIN = 18.0
_HEADING, _FOOT = 28.0, 12.0


def paint(
    frames: Sequence[Frame],
    description: str,
    *,
    width: float,
    requests: bool = False,
    ties: Mapping[str, int] | None = None,
    back: str = "request",
) -> Scene:
    """`frames` has each frame before those within it. `back` says what the backward lines are."""
    labelled = [wires.room(label, requests) for frame in frames for label in frame.labels.values()]
    tallest = max(labelled, key=lambda room: room.above + room.below, default=Room())
    layouts = {frame: _lay_out(frame, width, requests, tallest) for frame in reversed(frames)}
    origins: dict[Frame, Point] = {frames[0]: (MARGIN, MARGIN)}
    behind: list[Shape] = []
    lines: list[Shape] = []
    front: list[Shape] = []
    tied: dict[int, list[Rect]] = {}
    for frame in frames:
        placed = Layout()
        placed.include(layouts[frame], *origins[frame])
        lines += _wires(placed, frame, requests)
        for figure in frame.members:
            x, y, height = placed.places[figure]
            outline = Rect(x, y, figure.width, height, "frame", 10, figure.tip)
            if isinstance(figure, Frame) and figure in layouts:
                origins[figure] = x, y + _HEADING
                behind.append(outline if figure.depth % 2 else outline._replace(style="inner"))
                front.append(Text(x + 11, y + 18, _heading(figure), "heading", "start"))
                if figure.mark.words:
                    front.append(
                        Text(x + figure.width / 2, y + height - 8, figure.mark.words, "note")
                    )
            else:
                front += figures.shapes(figure, x, y, height)
            if figure.tie:
                tied.setdefault(figure.tie, []).append(outline)
                front += figures.badge(x + figure.width - 9, y - 1, figure.tie)
    behind += _tie_lines(tied)

    whole = layouts[frames[0]]
    keys = list(_keys(frames, back if requests else "", ties or {}))
    legend, right, bottom = _legend(keys, MARGIN + whole.height, max(whole.width, 420))
    shapes = [*behind, *lines, *front, *legend]
    return Scene(max(MARGIN + whole.width, right) + MARGIN, bottom + MARGIN, shapes, description)


def _heading(frame: Frame) -> str:
    return shorten(frame.name, SIZES["heading"], 300)


def _lay_out(frame: Frame, width: float, requests: bool, tallest: Room) -> Layout:
    inputs, outputs = frame.ends
    known = itertools.chain(inputs, *(figure.outputs for figure in frame.members))
    rooms = {w: wires.room(frame.labels.get(w), requests) for w in known}
    # Ports are as far apart as labelled wires are, so that those can run straight.
    for side in frame.ends:
        if frame.depth and len(side) > 1:
            rooms.update((w, tallest._replace(width=0)) for w in side if w not in frame.labels)
    for figure in frame.members:
        if figure.kind != "frame":
            near = [rooms[w] for w in (*figure.inputs, *figure.outputs)]
            figures.size(figure, GAP + max((r.above + r.below for r in near), default=0))
    # A frame leaves room for the labels and the folds of the one around it.
    width = max(width - 2 * MARGIN - 130 * frame.depth, width / 2) if frame.folds else math.inf
    layout = arrange(frame.members, inputs, outputs, rooms, width, flush=frame.depth > 0)
    if frame.loops:
        layout = close_loops(layout, inputs, outputs, frame.loops)
    frame.width = max(layout.width, measure(_heading(frame), SIZES["heading"]) + 22)
    if frame.depth and frame.width > layout.width:
        inner, layout = layout, Layout(entries=layout.entries, exits=layout.exits)
        left = (frame.width - inner.width) / 2
        layout.include(inner, left, 0)
        for w, y in zip(inputs, inner.entries, strict=False):
            layout.runs.append((w, [(0, y), (left, y)]))
        for w, y in zip(outputs, inner.exits, strict=False):
            layout.runs.append((w, [(layout.width, y), (frame.width, y)]))
    frame.height = _HEADING + layout.height + _FOOT + 8 * bool(frame.mark.words)
    frame.entries = [_HEADING + y for y in layout.entries]
    frame.exits = [_HEADING + y for y in layout.exits]
    return layout


def _wires(layout: Layout, frame: Frame, requests: bool) -> Iterator[Shape]:
    for curve, routes in ((wires.run, layout.runs), (wires.turn, layout.turns)):
        for _, points in routes:
            yield curve(points, "wire")
            if requests:
                yield curve(points, "request", wires.BESIDE)
    for _, points in layout.turns:
        x, y = (points[2][0] + points[3][0]) / 2, points[2][1]
        yield arrowhead(x, y, -1, "solid")
        if requests:
            yield arrowhead(x, y - wires.BESIDE, 1, "back")
    for w, (x, y) in layout.labels:
        yield from wires.label_shapes(frame.labels[w], x, y, requests)


def _tie_lines(tied: Mapping[int, Sequence[Rect]]) -> Iterator[Shape]:
    """Uses that stand one on another are joined as well as tagged."""
    for uses in tied.values():
        for upper, lower in itertools.pairwise(uses):
            left = max(upper.x, lower.x)
            right = min(upper.x + upper.width, lower.x + lower.width)
            top, x = upper.y + upper.height, (left + right) / 2
            if right - left > 20 and 0 < lower.y - top < 70:
                yield polyline([(x, top + 3), (x, lower.y)], "tie")


def _keys(
    frames: Sequence[Frame], back: str, ties: Mapping[str, int]
) -> Iterator[tuple[str | int, str]]:
    """What the picture cannot say in place: a style or a tie's number, and its meaning."""
    if back:
        yield from (("wire", "value"), ("request", back))
    shown: list[Figure] = [figure for frame in frames for figure in frame.members]
    yield from dict.fromkeys(f.mark for f in shown if f.kind == "symbol" and f.mark.words)
    worn = {figure.tie for figure in shown}
    names = [(tie, name) for name, tie in ties.items() if tie in worn]
    yield from ((tie, f"tied: one parameter, {name}") for tie, name in names[:6])


def _legend(
    keys: Sequence[tuple[str | int, str]], top: float, width: float
) -> tuple[list[Shape], float, float]:
    shapes: list[Shape] = []
    x, y, right = MARGIN, top + 24, 0.0
    for key, meaning in keys:
        text = shorten(meaning, SIZES["note"], 360)
        lead = 38 if key in ("wire", "request") else 28
        length = lead + measure(text, SIZES["note"])
        if x > MARGIN and x + length > MARGIN + width:
            x, y = MARGIN, y + 20
        if isinstance(key, int):
            shapes += figures.badge(x + 11, y, key)
        elif key in ("wire", "request"):
            shapes.append(polyline([(x + 2, y), (x + 28, y)], key))
            forward = key == "wire"
            shapes.append(
                arrowhead(x + 28, y, 1, "solid") if forward else arrowhead(x + 3, y, -1, "back")
            )
        else:
            shapes.append(Rect(x + 2, y - 6, 16, 12, key, 3))
        shapes.append(Text(x + lead, y + 3.6, text, "note", "start"))
        right, x = max(right, x + length), x + length + 18
    return shapes, right, y + 4 if keys else top
