"""What a picture is made of. A shape has a place and the name of a style, but no colour."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

Point: TypeAlias = tuple[float, float]

#: The font size of each style of text.
SIZES = {"name": 13.0, "type": 13.0, "heading": 12.0}
SIZES |= dict.fromkeys(("note", "value", "asked", "reversed"), 10.5)
#: The size of a superscript, relative to its text.
RAISED = 0.76


class Rect(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    style: str
    radius: float = 0
    tip: str = ""


class Circle(NamedTuple):
    x: float
    y: float
    radius: float
    style: str
    tip: str = ""


class Path(NamedTuple):
    """Each step is a letter and its points: `M`ove, `L`ine, `Q`uadratic or `C`ubic curve."""

    steps: Sequence[tuple[str, Sequence[Point]]]
    style: str
    tip: str = ""


class Text(NamedTuple):
    """`y` is the baseline, and `raised` is a superscript. Upright text reads from the bottom."""

    x: float
    y: float
    text: str
    style: str
    anchor: str = "middle"
    raised: str = ""
    upright: bool = False
    tip: str = ""


Shape: TypeAlias = Rect | Circle | Path | Text


class Scene(NamedTuple):
    """Shapes from back to front, and a description for those who cannot see them."""

    width: float
    height: float
    shapes: Sequence[Shape]
    description: str


def polyline(points: Sequence[Point], style: str, tip: str = "") -> Path:
    return Path([("M", points[:1]), ("L", points[1:] or points)], style, tip)


def segments(pairs: Sequence[tuple[Point, Point]], style: str) -> Path:
    return Path([step for a, b in pairs for step in (("M", [a]), ("L", [b]))], style)


def arrowhead(x: float, y: float, direction: int, style: str) -> Path:
    """A triangle centred on (x, y), which points right for 1 and left for -1."""
    back = x - 3.5 * direction
    return polyline([(back, y - 3.2), (x + 3.5 * direction, y), (back, y + 3.2)], style)
