"""Shapes as SVG, in a light and a dark palette.

A picture brings its own background, so it is legible even on a page of the other kind. It has no
ids, scripts or links, so any number of them can share a page.
"""

import math
import re

from .shapes import RAISED, SIZES, Circle, Path, Rect, Scene, Shape
from .text import escape

FONT = "system-ui,-apple-system,'Segoe UI',Roboto,'DejaVu Sans',sans-serif"

#: Each colour on a light page and on a dark one.
COLOURS = {
    "paper": ("#ffffff", "#14181f"),
    "ink": ("#1f2733", "#e3e8ef"),
    "muted": ("#566173", "#a3aebf"),
    "faint": ("#b6bfcc", "#4a5566"),
    "wash": ("#f5f7fa", "#1b212b"),
    "grid": ("#e4e8ee", "#2a323f"),
    "blue": ("#2563c9", "#74a9ff"),
    "pale_blue": ("#e3eeff", "#182c4d"),
    "violet": ("#7a45c9", "#bb98ff"),
    "pale_violet": ("#f0e8ff", "#2c2249"),
    "green": ("#1c7f4d", "#5fce93"),
    "pale_green": ("#e0f5e8", "#143424"),
    "gold": ("#96700a", "#dfbc55"),
    "pale_gold": ("#fdf4d6", "#372f14"),
    "orange": ("#c8480c", "#ff9a5c"),
}

_LINE = "fill:none;stroke-linejoin:round;"
_STYLES = {
    "paper": "fill:$paper",
    "wire": _LINE + "stroke:$ink;stroke-width:1.4",
    "request": _LINE + "stroke:$orange;stroke-width:1.4;stroke-dasharray:4 3",
    "edge": _LINE + "stroke:$muted;stroke-width:1",
    "mesh": _LINE + "stroke:$muted;stroke-width:.7;stroke-opacity:.45",
    "haze": _LINE + "stroke:$muted;stroke-width:.4;stroke-opacity:.1",
    "tie": _LINE + "stroke:$ink;stroke-width:1.6;stroke-dasharray:0 4;stroke-linecap:round",
    "sign": _LINE + "stroke:$ink;stroke-width:1.2;stroke-linecap:round",
    "frame": "fill:$wash;stroke:$faint",
    "inner": "fill:$paper;stroke:$faint",
    "plain": "fill:$paper;stroke:$ink;stroke-width:1.3",
    "gradient": "fill:$pale_blue;stroke:$blue;stroke-width:1.5",
    "rule": "fill:$pale_violet;stroke:$violet;stroke-width:1.5",
    "other": "fill:$pale_green;stroke:$green;stroke-width:1.5",
    "fixed": "fill:$pale_gold;stroke:$gold;stroke-width:1.5",
    "mixed": "fill:$grid;stroke:$muted;stroke-width:1.5",
    "frozen": "fill:$grid;stroke:$muted;stroke-width:1.3;stroke-dasharray:4 2.5",
    "solid": "fill:$ink",
    "back": "fill:$orange",
    "name": "fill:$ink",
    "heading": "fill:$muted",
    "type": "fill:$muted",
    "note": "fill:$muted",
    "value": "fill:$ink",
    "asked": "fill:$orange",
    "reversed": "fill:$paper",
    "grid": _LINE + "stroke:$grid",
    "axis": _LINE + "stroke:$muted",
    "first": _LINE + "stroke:$blue;stroke-width:2",
    "second": _LINE + "stroke:$orange;stroke-width:2;stroke-dasharray:6 3",
    "right": "fill:$blue",
    "wrong": "fill:$orange",
    "empty": "fill:$wash",
    **{f"shade{i}": f"fill-opacity:{i / 10}" for i in range(1, 11)},
}


def render(scene: Scene) -> str:
    width, height = math.ceil(scene.width), math.ceil(scene.height)
    shapes = [Rect(0, 0, width, height, "paper", 8), *scene.shapes]
    used = {name for style in {shape.style for shape in shapes} for name in style.split()}
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" class="plr" width="{width}" '
            f'height="{height}" viewBox="0 0 {width} {height}" role="img" '
            f'aria-label="{escape(scene.description)}" font-family="{FONT}">',
            f"<style>{_sheet(used)}</style>",
            *map(_element, shapes),
            "</svg>\n",
        ]
    )


def _sheet(used: set[str]) -> str:
    rules = "".join(f".plr .p-{name}{{{css}}}" for name, css in _STYLES.items() if name in used)
    # Plain colours, not variables, which drawing programs do not read. The dark rules are marked
    # important, or a later picture's light ones would override them.
    light = re.sub(r"\$(\w+)", lambda found: COLOURS[found[1]][0], rules)
    dark = re.sub(r"\$(\w+)", lambda found: f"{COLOURS[found[1]][1]}!important", rules)
    return f".plr text{{pointer-events:none}}{light}@media(prefers-color-scheme:dark){{{dark}}}"


def _n(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")


def _element(shape: Shape) -> str:
    body = f"<title>{escape(shape.tip)}</title>" if shape.tip else ""
    if isinstance(shape, Rect):
        tag, place = "rect", f'x="{_n(shape.x)}" y="{_n(shape.y)}"'
        place += f' width="{_n(shape.width)}" height="{_n(shape.height)}"'
        place += f' rx="{_n(shape.radius)}"' if shape.radius else ""
    elif isinstance(shape, Circle):
        tag, place = "circle", f'cx="{_n(shape.x)}" cy="{_n(shape.y)}" r="{_n(shape.radius)}"'
    elif isinstance(shape, Path):
        steps = (k + " ".join(f"{_n(x)} {_n(y)}" for x, y in points) for k, points in shape.steps)
        tag, place = "path", f'd="{"".join(steps)}"'
    else:
        x, y, size = _n(shape.x), _n(shape.y), SIZES[shape.style]
        tag, place = "text", f'x="{x}" y="{y}" font-size="{_n(size)}" text-anchor="{shape.anchor}"'
        place += f' transform="rotate(-90 {x} {y})"' if shape.upright else ""
        place += ' style="pointer-events:auto"' if shape.tip else ""
        body += escape(shape.text)
        if shape.raised:
            body += f'<tspan dy="-5" font-size="{_n(size * RAISED)}">{escape(shape.raised)}</tspan>'
    start = f'<{tag} class="{" ".join(f"p-{name}" for name in shape.style.split())}" {place}'
    return f"{start}>{body}</{tag}>" if body else f"{start}/>"
