"""What can be said of any box, including kinds that this package has never seen."""

import re
from typing import Literal, NamedTuple

from .._base.arrays import floats
from .._base.registry import TAGS
from .._category.bimonoid import Add, Copy
from .._category.four_functions import FourFunctions
from .._category.gradient import Gradient
from .._diagram.boxes import Box, Function
from .._diagram.diagram import Diagram
from ..rules._direct import Tap


class Mark(NamedTuple):
    """How a part learns: a style to draw it in, and a few words, or none."""

    style: str
    words: str = ""


PLAIN, FROZEN = Mark("plain"), Mark("frozen", "frozen")


# Stock parts whose class does not say how they learn, by the class's name.
_STOCK = {
    "Gradient": Mark("gradient", "backprop"),
    "Trees": Mark("other", "boosting"),
    "BlackBox": Mark("fixed", "sampled requests"),
    "Evolving": Mark("other", "evolution strategies"),
    "Solver": Mark("fixed", "perturbed requests"),
    "Estimator": Mark("other", "partial_fit"),
    "Refitted": Mark("other", "refitting"),
    "Torch": Mark("other", "PyTorch"),
    "Field": Mark("fixed", "lens"),
    "Broadcast": Mark("fixed", "random feedback"),
}
_LOOPS = {"DelayedTrace": "to the next step", "FixedPoint": "until it settles"}


def mark(box: Box, frozen: bool = False) -> Mark:
    """A part is described by its `learns_by` attribute, or else by its class or its rule's."""
    function = function_of(box)
    if isinstance(function, Function) and not _has_weights(function):
        return PLAIN
    if isinstance(box, Function):
        return FROZEN if frozen else Mark("gradient")
    author = getattr(box, "rule", box) if isinstance(box, Gradient) else box
    kind = type(author)
    if kind.__module__.startswith("paralearn.") and kind.__name__ in _STOCK:
        found = _STOCK[kind.__name__]
    elif isinstance(box, FourFunctions) and (box.one_update or box.batch_update):
        found = Mark("other", "own rule")
    elif isinstance(box, FourFunctions):
        found = Mark("fixed", "lens" if box.one_request or box.batch_request else "fixed")
    else:
        style = "rule" if isinstance(box, Gradient) else "fixed" if box.stateless else "other"
        found = Mark(style, _words(kind))
    if frozen and found.style != "fixed":
        return FROZEN
    return found._replace(words=str(getattr(author, "learns_by", found.words)))


def _has_weights(function: Function) -> bool:
    """Dropout has a state, but no weights. Finding out must not run a user's `init`."""
    if function.stateless:
        return False
    safe = type(function) in TAGS and type(function).__module__.startswith("paralearn.")
    return not safe or hasattr(function, "body") or bool(floats(function.template()))


def _words(kind: type) -> str:
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", kind.__name__.strip("_"))
    return spaced.lower().removesuffix(" part")


def function_of(box: Box) -> Box:
    """The function that a rule trains, or the box itself."""
    return box.function if isinstance(box, Gradient) else box


def dot_of(box: Box) -> Literal["copy", "add"] | None:
    """Which half of the bimonoid a box is, if either. Discard is a copy, and zero an add."""
    function = function_of(box)
    if isinstance(function, Copy | Tap):
        return "copy"
    return "add" if isinstance(function, Add) else None


class Trace(NamedTuple):
    """A body whose last `loops` outputs feed its last inputs, and a word on when they do."""

    body: Diagram
    loops: int
    words: str


def trace_of(box: Box) -> Trace | None:
    """The diagram in a box's `body`, if the box has all its wires but some that are fed back."""
    function = function_of(box)
    body = getattr(function, "body", None)
    if not isinstance(body, Diagram):
        return None
    loops = len(body.dom) - len(box.dom)
    fits = loops == len(body.cod) - len(box.cod) >= 0
    if fits and body.dom.wires[len(box.dom) :] == body.cod.wires[len(box.cod) :]:
        return Trace(body, loops, _LOOPS.get(type(function).__name__, ""))
    return None
