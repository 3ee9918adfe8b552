"""What can be said of any box, including kinds that this package has never seen."""

import re
from typing import NamedTuple

from .._category.boxes import Box, Function
from .._category.diagram import Diagram
from .._category.gradient import Gradient
from .._category.plain import Plain


class Mark(NamedTuple):
    """How a part learns: a style to draw it in, and a few words, or none."""

    style: str
    words: str = ""


PLAIN, FROZEN = Mark("plain"), Mark("frozen", "frozen")


def mark(box: Box, frozen: bool = False) -> Mark:
    """A box is described by its `learns_by` attribute, or else by the name of its class."""
    if box.stateless and isinstance(box, Function | Gradient):
        return PLAIN
    if frozen and not box.stateless:
        return FROZEN
    if isinstance(box, Function):
        return Mark("gradient")
    words = str(getattr(box, "learns_by", "") or _KNOWN.get(type(box)) or _words(type(box)))
    if isinstance(box, Gradient):
        return Mark("gradient" if type(box) is Gradient else "rule", words)
    if box.stateless or (isinstance(box, Plain) and not (box.one_update or box.batch_update)):
        return Mark("fixed", "fixed" if isinstance(box, Plain) else words)
    return Mark("other", words)


_KNOWN: dict[type, str] = {Gradient: "backprop", Plain: "own rule"}


def _words(kind: type) -> str:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", kind.__name__.strip("_"))
    return spaced.lower().removesuffix(" part")


def function_of(box: Box) -> Box:
    """The function that a rule trains, or the box itself."""
    return box.function if isinstance(box, Gradient) else box


def trace_of(box: Box) -> tuple[Diagram, int] | None:
    """The diagram in a box's `body`, and how many of its last wires are fed back, if they fit."""
    body = getattr(function_of(box), "body", None)
    if not isinstance(body, Diagram):
        return None
    loops = len(body.dom) - len(box.dom)
    fits = loops == len(body.cod) - len(box.cod) >= 0
    if fits and body.dom.wires[len(box.dom) :] == body.cod.wires[len(box.cod) :]:
        return body, loops
    return None
