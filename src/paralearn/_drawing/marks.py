"""How a box looks, from what it says of itself."""

import re
from typing import NamedTuple

from .._base.arrays import floats
from .._diagram.boxes import Box, Function, Regroup


class Mark(NamedTuple):
    """How a part learns: a style to draw it in, and a few words, or none."""

    style: str
    words: str = ""


PLAIN, WEIGHTS, FROZEN = Mark("plain"), Mark("gradient"), Mark("frozen", "frozen")
#: The values of `drawn_as` that are the bimonoid's dots. Discard is a copy, and zero an add.
DOTS = "copy", "add"


def mark(box: Box, frozen: bool = False) -> Mark:
    """A part that does not say how it learns is described by the words of its class's name."""
    function = box.trains or box
    if isinstance(function, Function) and not _has_weights(function):
        return PLAIN
    if box.stateless or not box.improves:
        quiet = box.learns_by == "" or box.drawn_as in DOTS or isinstance(box, Regroup)
        return PLAIN if quiet else Mark("fixed", _words(box))
    if frozen:
        return FROZEN
    if isinstance(box, Function):
        return WEIGHTS
    return Mark(
        "gradient" if box.backpropagates else "rule" if box.trains else "other", _words(box)
    )


def _has_weights(function: Box) -> bool:
    """Dropout has a state, but no weights. Finding out must not run a user's `init`."""
    if function.stateless:
        return False
    if inside := function.diagram_inside():
        return any(_has_weights(node.box) for node in inside.diagram.graph.owners.values())
    if type(function).template is Box.template and not function.buffer_keys:
        return True
    return bool(floats(function.trainable(function.template())))


def _words(box: Box) -> str:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", type(box).__name__.strip("_"))
    return box.learns_by or spaced.lower().removesuffix(" part")
