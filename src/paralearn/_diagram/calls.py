"""The sweep's calls to one box, each held to the protocol. The second argument is never traced."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from .._base.arrays import Tree, is_float, to_host
from .._base.states import conform_state
from .boxes import Batch, Box, Part
from .messages import Feedback, Message, Request, Slope
from .spaces import Space
from .values import Batches


def forward_box(
    box: Box, keep: bool, state: Any, inputs: Batches, batch: Batch
) -> tuple[Batches, Any]:
    if not box.traceable:
        inputs, batch = to_host((inputs, batch))
    if keep:
        outputs, residual = cast(Part, box).forward(state, inputs, batch)
    else:
        outputs, residual = box.implement(state, inputs, batch), None
    conformed = _conform(box.cod, outputs, batch, "output")
    if not box.traceable and batch.dtype != np.float64 and any(map(_is_wide, inputs)):
        # The next host part may want all the precision that the user gave.
        pairs = zip(outputs, conformed, strict=True)
        conformed = tuple(own if _is_wide(own) and is_float(x) else x for own, x in pairs)
    return conformed, residual


def _is_wide(batch: Tree) -> bool:
    return type(batch) is np.ndarray and batch.dtype == np.float64


def loss_of_box(part: Part, _: None, *arguments: Any) -> Any:
    return part.loss(*to_host(arguments))


def backward_box(
    part: Part,
    wants: tuple[bool, bool],
    state: Any,
    residual: Any,
    outputs: Batches,
    received: tuple[Message, ...],
    batch: Batch,
) -> tuple[Any, tuple[Request | Slope, ...]]:
    update, request = wants
    if not part.traceable:
        outputs, received, batch = to_host((outputs, received, batch))
    errors = tuple(map(part.error_on, range(len(part.cod))))
    about = batch.rows, batch.dtype, update, request, batch.repeat, batch.weights, batch.numbers
    feedback = Feedback(part.cod.wires, errors, outputs, received, *about)
    change, sent = part.backward(state, residual, feedback)
    if not request:
        return change, ()
    if not isinstance(sent, tuple | list) or not all(isinstance(m, Request | Slope) for m in sent):
        raise ValueError("backward must return a Request or a Slope for each input wire")
    values = _conform(part.dom, [message.value for message in sent], batch, "request")
    messages = tuple(replace(m, value=v) for m, v in zip(sent, values, strict=True))
    return change if update else None, messages


def buffers_of_box(box: Box, _: None, state: Any, inputs: Batches, batch: Batch) -> Tree:
    # Under `jit`, what this shares with the forward pass is computed once.
    return box.next_buffers(state, inputs, batch)


def apply_box(part: Part, _: None, state: Any, changes: Sequence[Any]) -> Any:
    new = part.apply(state, changes)
    return conform_state(state, new) if part.traceable else new


def end_epoch_box(part: Part, _: None, state: Any) -> Any:
    new = part.end_epoch(state)
    return conform_state(state, new) if part.traceable else new


def _conform(space: Space, batches: Any, batch: Batch, what: str) -> Batches:
    if not isinstance(batches, tuple | list) or len(batches) != len(space):
        raise ValueError(f"its {what} must be a tuple with one batch for each wire of {space}")
    try:
        pairs = zip(space, batches, strict=True)
        return tuple(wire.conform(value, batch.rows, batch.dtype) for wire, value in pairs)
    except ValueError as error:
        raise ValueError(f"its {what} {error}") from None
