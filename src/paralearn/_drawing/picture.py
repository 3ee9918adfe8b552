"""`draw`, and the picture that it returns."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._base.settings import OneOf, whole_number
from .._category.idag import IDAG
from .._category.learn import Learner
from .._category.nnet import NNet
from .._diagram.diagram import Diagram
from .._diagram.parameters import Params
from .._training.model import Model
from . import svg
from .flow import BACKWARD, example_notes
from .idag import idag_scene
from .network import network_scene
from .outline import Outline
from .paint import paint

WIDTH = 960
# A notebook keeps every picture in its file, so only `draw` makes a huge one.
_MOST_UNASKED = 2000


@dataclass(frozen=True, repr=False)
class Picture:
    """A finished drawing, which a notebook shows by itself. `svg` is its text."""

    svg: str

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture to a `.svg` file."""
        path = Path(path)
        if path.suffix.lower() != ".svg":
            raise ValueError(f"a picture is SVG, so its file must end in .svg; got {str(path)!r}")
        path.write_bytes(self.svg.encode())

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return f"<Picture of {len(self.svg):,} characters of SVG; save('name.svg') writes it>"


def draw(
    f: Any,
    a: Any = None,
    b: Any = None,
    *,
    params: Params | None = None,
    requests: bool = False,
    backward: str = "request",
    closed: Collection[str] | str | bool = False,
    width: int = WIDTH,
) -> Picture:
    """A Learner, Para or Model as a string diagram, or an NNet or IDAG as a graph.

    Args:
        f: What to draw.
        a: One input, whose value is then written on every wire.
        b: Its target. What comes back on every wire is then written too.
        params: The parameter for `a` and `b`. By default, a model's own, or `f.init(0)`.
        requests: Show the backward flow of requests, even with no example.
        backward: What to write for what comes back: the "request", the "slope" of the error, or
            the "preferred" value, which is the value moved against its slope.
        closed: The groups or traces to show as one box each, by full name, or True for all.
        width: The width in pixels past which a long chain folds into rows.

    Returns:
        A picture, which a notebook shows. `svg` is its text, and `save(path)` writes it.

    Raises:
        ValueError: If the example does not fit, or `closed` names no group.

    Examples:
        >>> import paralearn as plr
        >>> picture = plr.draw(plr.Backprop()(plr.para.dense(2, 1)), requests=True)
        >>> "backprop" in picture.svg
        True
    """
    OneOf(BACKWARD)(backward, "backward")
    width = whole_number(width, "width", 200)
    if isinstance(f, NNet | IDAG):
        if requests or closed or any(given is not None for given in (a, b, params)):
            raise ValueError(
                f"an {type(f).__name__} has no values, requests or groups to draw; make it a "
                "learner first, as in Backprop()(Implementation('relu')(net))"
            )
        scene = network_scene(f, width) if isinstance(f, NNet) else idag_scene(f, width)
        return Picture(svg.render(scene))
    diagram = f.learner if isinstance(f, Model) else f
    if not isinstance(diagram, Diagram):
        raise TypeError(f"draw takes a Learner, Para, Model, NNet or IDAG; got {type(f).__name__}")
    requests = requests or b is not None or backward != "request"
    if requests and not isinstance(diagram, Learner):
        raise ValueError("a Para makes no requests; make it a learner first, as in Backprop()(f)")
    notes = {}
    if a is not None:
        if params is None:
            params = f.params if isinstance(f, Model) else diagram.init(0)
        notes = example_notes(diagram.graph, params, a, b, backward)
    elif b is not None or params is not None:
        raise ValueError("a target or a parameter shows nothing without an input: draw(f, a, b)")
    closed = [closed] if isinstance(closed, str) else closed
    if not isinstance(closed, bool | Collection):
        raise TypeError(f"closed must be True, a group's name or a list of names; got {closed!r}")
    outline = Outline(diagram.graph, closed, notes)
    title, back = repr(diagram)[1:-1], BACKWARD[backward]
    scene = paint(
        outline.frames, title, width=width, requests=requests, ties=outline.ties, back=back
    )
    return Picture(svg.render(scene))


def in_notebook(f: Diagram | NNet | IDAG) -> str | None:
    """The SVG that a notebook shows unasked, or None to have it show the `repr`."""
    if isinstance(f, IDAG):
        return draw(f).svg if len(f.edges) <= 10 * _MOST_UNASKED else None
    pieces = f.layers if isinstance(f, NNet) else f.graph.nodes
    return draw(f).svg if len(pieces) <= _MOST_UNASKED else None
