"""The size and the look of each kind of figure."""

import math
from collections.abc import Iterator

from .outline import Figure
from .shapes import SIZES, Circle, Rect, Shape, Text, segments
from .text import measure, shorten, wrap

_WIDEST = 150.0
_LINE = 16.0
_RADII = {"copy": 4.5, "add": 7.0, "node": 11.0}


def _caption(figure: Figure) -> tuple[list[str], str]:
    """The lines of its name, and the words below them."""
    words = "" if figure.kind == "symbol" or figure.mark.words == figure.name else figure.mark.words
    return wrap(figure.name, SIZES["name"], _WIDEST), shorten(words, SIZES["note"], _WIDEST)


def size(figure: Figure, pitch: float) -> None:
    """Set the figure's size and ports, with `pitch` between wires."""
    ports = max(len(figure.inputs), len(figure.outputs), 1)
    if figure.kind in _RADII:
        figure.width = figure.height = 2 * _RADII[figure.kind]
        pitch = 0
        # A dot stands next to its fan, or else next to its only wire.
        if figure.kind != "node":
            figure.lean = float(len(figure.outputs) > len(figure.inputs))
    elif figure.kind == "regroup":
        figure.width, figure.height, figure.tallest = 5, (ports - 1) * pitch + 22, math.inf
    elif figure.kind == "symbol":
        figure.width = max(26, math.ceil(measure(_caption(figure)[0][0], SIZES["name"])) + 10)
        figure.height = 26 + (ports - 1) * pitch
        figure.tallest = figure.height + 90 * (ports - 1)
    else:
        lines, words = _caption(figure)
        widths = [measure(line, SIZES["name"]) for line in lines]
        widths.append(measure(words, SIZES["note"]) + 13 * (figure.mark.style == "frozen"))
        figure.width = max(34, math.ceil(max(widths)) + 20)
        figure.height = max(_LINE * len(lines) + (29 if words else 16), (ports - 1) * pitch + 30)
        figure.tallest = figure.height + 90 * (ports - 1)
    figure.entries, figure.exits = (
        [figure.height / 2 + pitch * (i - (len(wires) - 1) / 2) for i in range(len(wires))]
        for wires in (figure.inputs, figure.outputs)
    )


def shapes(figure: Figure, x: float, y: float, height: float) -> Iterator[Shape]:
    width, style = figure.width, figure.mark.style
    cx, cy = x + width / 2, y + height / 2
    if figure.kind == "copy":
        yield Circle(cx, cy, width / 2, "solid", figure.tip)
    elif figure.kind == "add":
        yield Circle(cx, cy, width / 2 if figure.inputs else 4.5, "plain", figure.tip)
        if figure.inputs:
            yield segments(
                [((cx - 3.5, cy), (cx + 3.5, cy)), ((cx, cy - 3.5), (cx, cy + 3.5))], "sign"
            )
    elif figure.kind == "node":
        yield Circle(cx, cy, width / 2, style, figure.tip)
        yield Text(cx, cy + 4.3, figure.name, "name")
    elif figure.kind == "regroup":
        yield Rect(x, y, width, height, "solid", 2.5, figure.tip)
    else:
        if figure.kind == "closed":
            yield Rect(x + 4, y - 4, width, height, style, 6)
        yield Rect(x, y, width, height, style, 6, figure.tip)
        lines, words = _caption(figure)
        baseline = cy - (_LINE * len(lines) + (13 if words else 0)) / 2 + 12.5
        for i, line in enumerate(lines):
            yield Text(cx, baseline + i * _LINE, line, "name")
        baseline += _LINE * len(lines) - 2
        if words and style == "frozen":
            cx += 6.5
            yield _snowflake(cx - measure(words, SIZES["note"]) / 2 - 8, baseline - 3.6)
        if words:
            yield Text(cx, baseline, words, "note")


def _snowflake(x: float, y: float) -> Shape:
    arms = [(4.2 * math.sin(turn), 4.2 * math.cos(turn)) for turn in (0, math.pi / 3, -math.pi / 3)]
    return segments([((x - dx, y - dy), (x + dx, y + dy)) for dx, dy in arms], "edge")


def badge(x: float, y: float, tie: int) -> list[Shape]:
    """The tag, centred on (x, y), that all the uses of one parameter wear."""
    half = 7.0 + 3.4 * len(str(tie))
    label = Text(x, y + 3, f"p{tie}", "reversed")
    return [Rect(x - half, y - 7.5, 2 * half, 15, "solid", 7.5), label]
