"""The look of wires: curves, the requests that run back beside them, and labels."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence

from .._diagram.spaces import R, Set, Wire
from .outline import Label
from .rows import Room
from .shapes import RAISED, SIZES, Path, Point, Shape, Text, arrowhead
from .text import measure, shorten

#: How far a request runs from its wire.
BESIDE = 7.0
_RAISE = str.maketrans("0123456789,", "⁰¹²³⁴⁵⁶⁷⁸⁹ˣ", " ")


def type_of(wire: Wire | None) -> tuple[str, str]:
    """A wire's type, and its superscript."""
    if isinstance(wire, R):
        power = "" if wire.shape == (1,) else "×".join(map(str, wire.shape))
        return "ℝ", shorten(power, SIZES["type"], 150)
    if wire is None or isinstance(wire, Set):
        text = "" if wire is None else wire.name
    else:  # Such as Seq(R(3)), which becomes Seq(ℝ³).
        text = re.sub(r"\bR\(([\d, ]+)\)", lambda m: "ℝ" + m[1].translate(_RAISE), repr(wire))
    return shorten(text, SIZES["type"], 150), ""


def room(label: Label | None, requests: bool) -> Room:
    below = BESIDE + 3 if requests else 2
    if label is None or (label.wire is None and not any(label.note)):
        return Room(16 if label and requests else 0, 2, below)
    (text, raised), note = type_of(label.wire), label.note
    width = max(
        measure(text, SIZES["type"]) + measure(raised, SIZES["type"] * RAISED),
        measure(note.value, SIZES["value"]),
        measure(note.request, SIZES["asked"]),
    )
    return Room(
        width + (26 if requests else 18),
        2 + 15 * (bool(text) + bool(note.value)),
        below + 12 * bool(note.request),
    )


def label_shapes(label: Label, x: float, y: float, requests: bool) -> Iterator[Shape]:
    (text, raised), note = type_of(label.wire), label.note
    if text:
        tip = repr(label.wire) if "…" in text + raised else ""
        yield Text(x, y - 6 - 14 * bool(note.value), text, "type", raised=raised, tip=tip)
    if note.value:
        yield Text(x, y - 6, note.value, "value", tip=note.tip)
    if requests:
        yield arrowhead(x, y + BESIDE, -1, "back")
    if note.request:
        yield Text(x, y + BESIDE + 15, note.request, "asked", tip=note.tip)


def run(points: Sequence[Point], style: str, beside: float = 0.0) -> Path:
    """A wire from left to right, or a line that keeps its distance below one."""
    steps: list[tuple[str, Sequence[Point]]] = [("M", [(points[0][0], points[0][1] + beside)])]
    for (x0, y0), (x1, y1) in itertools.pairwise(points):
        y0, y1 = y0 + beside, y1 + beside
        if abs(y1 - y0) < 0.01:
            steps.append(("L", [(x1, y1)]))
        else:
            slant = math.atan2(2 * (y1 - y0), x1 - x0)
            middle = (x0 + x1) / 2 - 1.33 * beside * math.tan(slant / 2)
            steps.append(("C", [(middle, y0), (middle, y1), (x1, y1)]))
    return Path(steps, style)


def turn(points: Sequence[Point], style: str, beside: float = 0.0) -> Path:
    """A wire of right angles, rounded, or a line that keeps its distance on its right."""
    headings = [
        (float((x1 > x0) - (x1 < x0)), float((y1 > y0) - (y1 < y0)))
        for (x0, y0), (x1, y1) in itertools.pairwise(points)
    ]
    steps: list[tuple[str, Sequence[Point]]] = [("M", [(points[0][0], points[0][1] + beside)])]
    for (x, y), ((ax, ay), (bx, by)) in zip(points[1:], itertools.pairwise(headings), strict=False):
        x, y = x - beside * (ay + by), y + beside * (ax + bx)
        radius = 9 - 0.5 * beside * (ax * by - ay * bx)
        steps.append(("L", [(x - radius * ax, y - radius * ay)]))
        steps.append(("Q", [(x, y), (x + radius * bx, y + radius * by)]))
    return Path([*steps, ("L", [(points[-1][0], points[-1][1] + beside)])], style)
