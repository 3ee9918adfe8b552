"""What travels backward along a wire: a request, or the slope that stands for one.

Turning a slope into a request and back loses small gradients to rounding, so slopes travel as
they are. The wire's producer converts a message when it reads it. That is also how a wire's
error is inferred, and why α and softmax span a wire as its producer declared it.
"""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import jax

from .._base.arrays import Array, Tree, floats, namespace
from .error import Error
from .spaces import R, Wire
from .values import Batches, indicators, join


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Request:
    """The batch of inputs that a part would have preferred.

    Args:
        value: Shaped like the batch on the wire.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> from paralearn.protocol import Part, Request
        >>> class Cap(Part):  # Asks for the output that was asked of it, but for at most 1.
        ...     dom = cod = plr.R(1)
        ...     name, stateless = "cap", True
        ...     def forward(self, state, inputs, batch):
        ...         return inputs, None
        ...     def backward(self, state, residual, feedback):
        ...         return None, [Request(np.minimum(feedback.requests[0], 1))]
        >>> plr.Learner.of(Cap()).request({}, [0], [5]).tolist()
        [1.0]
    """

    value: Tree


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Slope:
    """Each row's gradient of the total error with respect to a wire.

    It stands for a request in the error that the wire's producer reads. `error` applies when
    there is no producer or, if `given`, whatever the producer reads.

    Args:
        value: Shaped like the batch on the wire.

    Examples:
        >>> import paralearn as plr
        >>> from paralearn.protocol import Part, Slope
        >>> class Reverse(Part):  # Makes the parts in front raise the error.
        ...     dom = cod = plr.R(1)
        ...     name, stateless = "reverse", True
        ...     def forward(self, state, inputs, batch):
        ...         return inputs, None
        ...     def backward(self, state, residual, feedback):
        ...         return None, [Slope(-feedback.slopes[0])]
        >>> plr.Learner.of(Reverse()).request({}, [2], [3]).tolist()
        [1.0]
    """

    value: Tree
    error: Error | None = field(default=None, metadata={"static": True})
    given: bool = field(default=False, metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Pieces:
    """Messages of different kinds, on consecutive stretches of a vector wire that was split."""

    pieces: tuple[Request | Slope, ...]


#: What a part sends back on one wire.
Message: TypeAlias = Request | Slope | Pieces


def no_change(x: Tree) -> Message:
    """Asks for nothing, whatever error reads it. `Request(x)` does so only under some errors.

    Args:
        x: The batch on an input wire.

    Returns:
        The message for `Part.backward` to send on that wire.

    Examples:
        >>> import numpy as np
        >>> from paralearn.protocol import no_change
        >>> no_change(np.array([[5.0]])).value
        array([[0.]])
    """
    if not floats(x):
        return Request(x)
    return Slope(jax.tree.map(lambda array: namespace(array).zeros_like(array), x))


def as_slope(message: Message, x: Tree, wire: Wire, error: Error) -> Tree:
    """The slope at x, for a producer that reads `error`."""
    if isinstance(message, Pieces):
        return piecewise(message, x, lambda whole: as_slope(whole, x, wire, error))
    if isinstance(message, Slope) and (not message.given or wire.reads(message.error) == error):
        return message.value
    return error.slope(x, as_request(message, x, wire, error))


def as_request(message: Message, x: Tree, wire: Wire, error: Error | None) -> Tree:
    """The request at x, for a producer that reads `error`, or for none."""
    if isinstance(message, Pieces):
        return piecewise(message, x, lambda whole: as_request(whole, x, wire, error))
    if isinstance(message, Request):
        if isinstance(wire, R) and message.value.ndim < x.ndim:  # A class for each position.
            return indicators(message.value, x.shape[-1], x.dtype)
        return message.value
    if message.given or error is None:
        error = wire.reads(message.error)
    return error.request(x, message.value)


def piecewise(message: Pieces, x: Array, read: Callable[[Message], Array]) -> Array:
    """Read each piece as if it covered the whole wire, and keep its own stretch."""
    results, start = [], 0
    for piece in message.pieces:
        stop = start + piece.value.shape[1]
        rest = x if isinstance(piece, Request) else namespace(x).zeros_like(x)
        whole = join([rest[:, :start], piece.value, rest[:, stop:]])
        results.append(read(dataclasses.replace(piece, value=whole))[:, start:stop])
        start = stop
    return join(results)


def recut(messages: Sequence[Message], wires: Sequence[Wire]) -> tuple[Message, ...]:
    """The same messages on other vector wires of the same total size."""

    def kind(piece: Request | Slope) -> Any:
        return (piece.error, piece.given) if isinstance(piece, Slope) else None

    atoms = (p for m in messages for p in (m.pieces if isinstance(m, Pieces) else (m,)))
    groups = (list(group) for _, group in itertools.groupby(atoms, kind))
    runs = [dataclasses.replace(run[0], value=join([p.value for p in run])) for run in groups]
    results: list[Message] = []
    index = start = 0
    for wire in wires:
        pieces, left = [], wire.size
        while left:
            run = runs[index]
            stop = min(start + left, run.value.shape[1])
            pieces.append(dataclasses.replace(run, value=run.value[:, start:stop]))
            left -= stop - start
            index, start = (index + 1, 0) if stop == run.value.shape[1] else (index, stop)
        results.append(pieces[0] if len(pieces) == 1 else Pieces(tuple(pieces)))
    return tuple(results)


@dataclass(frozen=True)
class Feedback:
    """The messages on a part's outputs, to be read as `slopes` or as `requests`.

    Each tuple has one item per output wire. A part may skip work that is not wanted, and return
    None in its place.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> from paralearn.protocol import Feedback, Request
        >>> x, asked = np.array([[3.0]]), Request(np.array([[1.0]]))
        >>> error = plr.errors.Quadratic()
        >>> feedback = Feedback((plr.R(1),), (error,), (x,), (asked,), 1, np.float64)
        >>> feedback.requests, feedback.slopes
        ((array([[1.]]),), (array([[2.]]),))
    """

    wires: tuple[Wire, ...]
    errors: tuple[Error, ...]
    outputs: Batches
    messages: tuple[Message, ...]
    rows: int
    dtype: Any
    wants_update: bool = True
    wants_request: bool = True
    #: As in `Batch`. A part that samples should draw other samples for each.
    repeat: int = 0
    #: As in `Batch`. They scale each row's share of the update, and never its request.
    weights: Array | None = None
    numbers: Array | None = None

    def on(self, index: int) -> "Feedback":
        """The feedback on one output wire, for a part whose wires do not all have slopes."""
        per_wire = "wires", "errors", "outputs", "messages"
        one: dict[str, Any] = {name: (getattr(self, name)[index],) for name in per_wire}
        return dataclasses.replace(self, **one)

    @cached_property
    def slopes(self) -> Batches:
        """Each row's gradient of the error with respect to the outputs."""
        return tuple(map(as_slope, self.messages, self.outputs, self.wires, self.errors))

    @cached_property
    def requests(self) -> Batches:
        """The outputs that were asked for: the b of the paper's U(p, a, b)."""
        return tuple(map(as_request, self.messages, self.outputs, self.wires, self.errors))
