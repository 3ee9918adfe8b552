"""The four-function shorthand, as a `Part`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from . import arrays, values
from .boxes import Batch, Part
from .errors import Error
from .messages import Feedback, Message, Request, no_change
from .spaces import Space, as_space
from .sweep import like
from .values import Batches

Optional = Callable[..., Any] | None


def over_rows(
    function: Callable[..., Any],
    arguments: Sequence[tuple[Space, Batches]],
    result: Space,
    batch: Batch,
    what: str,
    traced: bool,
) -> Batches:
    """Apply a function on single values to each row."""
    if not traced:
        rows = (
            function(*(values.row_of(space, batches, i) for space, batches in arguments))
            for i in range(batch.rows)
        )
        # Copied as they come, because a function may reuse the array that it returns.
        return values.stack(result, [_own(result, row) for row in rows], batch.dtype, what)

    def one(*rows: Batches) -> Batches:
        found = function(*map(values.pack, rows))
        batches = values.stack(result, [found], batch.dtype, what)
        _refuse_unwrapped(rows, found, batches, what)
        return arrays.take(batches, 0)

    return jax.vmap(one, axis_size=batch.rows)(*(batches for _, batches in arguments))


def _refuse_unwrapped(rows: Sequence[Batches], found: Any, batches: Batches, what: str) -> None:
    """An array taken out of a row such as a `Padded` would have its padding read as data."""
    kinds = {type(x) for row in rows for x in row if not hasattr(x, "dtype")}
    made = [type(x).__name__ for x in batches if type(x) in kinds]
    given = jax.tree.leaves(found, is_leaf=lambda x: type(x) in kinds) if made else []
    if sum(type(x) in kinds for x in given) < len(made):
        raise ValueError(f"{what} is a bare array; return a {made[0]}, like the one it is given")


def _own(space: Space, value: Any) -> Any:
    if len(space) > 1 and isinstance(value, tuple | list) and len(value) == len(space):
        return tuple(map(_own, space, value))
    numeric = all(wire.numeric for wire in space)
    return value.copy() if numeric and isinstance(value, np.ndarray | list) else value


@dataclass(frozen=True)
class Plain(Part):
    """A batch takes all its requests at the old parameter, then updates row by row."""

    dom: Space
    cod: Space
    name: str
    start: Optional
    one_implement: Optional
    one_update: Optional
    one_request: Optional
    batch_implement: Optional = None
    batch_update: Optional = None
    batch_request: Optional = None
    to_data: Optional = None
    from_data: Optional = None
    traceable: bool = False
    error: Error | None = None
    accepts_missing: bool = False

    def __post_init__(self) -> None:
        wires = (*as_space(self.dom, "dom"), *as_space(self.cod, "cod"))
        for function in (
            *(self.start, self.one_implement, self.one_update, self.one_request),
            *(self.batch_implement, self.batch_update, self.batch_request),
        ):
            if function is not None and not callable(function):
                raise TypeError(f"learner {self.name!r} needs functions; got {function!r}")
        if self.one_implement is None and self.batch_implement is None:
            raise TypeError(f"learner {self.name!r} needs an implement function")
        if self.start is None and (self.one_update or self.batch_update):
            raise TypeError(f"learner {self.name!r} has an update, so it needs an init")
        if self.traceable and not all(wire.numeric for wire in wires):
            raise TypeError(f"learner {self.name!r} has a Set on a wire, so it is not traceable")
        object.__setattr__(self, "stateless", self.start is None)

    def init(self, seed: int) -> Any:
        return None if self.start is None else self.start(seed)

    def forward(self, state: Any, inputs: Batches, batch: Batch) -> tuple[Batches, Batches]:
        functions = self.one_implement, self.batch_implement
        return self._map(*functions, state, [(self.dom, inputs)], self.cod, batch, "output"), inputs

    def backward(
        self, state: Any, residual: Batches, feedback: Feedback
    ) -> tuple[Any, Sequence[Message] | None]:
        batch = Batch(feedback.rows, feedback.dtype, training=True)
        targets = feedback.requests if self.traceable else arrays.to_host(feedback.requests)
        data = [(self.dom, residual), (self.cod, targets)]
        messages: list[Message] | None = None
        if feedback.wants_request and (self.one_request or self.batch_request):
            functions = self.one_request, self.batch_request
            requests = self._map(*functions, state, data, self.dom, batch, "request")
            messages = [Request(request) for request in requests]
        elif feedback.wants_request:
            messages = [no_change(x) for x in residual]
        if feedback.wants_update:
            state = self._update(state, data, batch.rows)
        return state, messages

    def _map(
        self,
        one: Optional,
        many: Optional,
        state: Any,
        data: Sequence[tuple[Space, Batches]],
        result: Space,
        batch: Batch,
        what: str,
    ) -> Batches:
        if many is not None:
            found = many(state, *(self._whole(batches) for _, batches in data))
            return values.read_rows(result, found, batch.dtype, f"its {what}", columns=False)
        assert one is not None
        return over_rows(
            lambda *row: one(state, *row), data, result, batch, f"its {what}", self.traceable
        )

    def _whole(self, batches: Batches) -> Any:
        # Copies, so that a function that writes to its arguments cannot reach the user's data.
        return values.pack(jax.tree.map(lambda array: array.copy(), batches))

    def _update(self, state: Any, data: Sequence[tuple[Space, Batches]], rows: int) -> Any:
        update = self.one_update
        if self.batch_update is not None:
            new = self.batch_update(state, *(self._whole(batches) for _, batches in data))
            return _returned(state, new)
        if update is None:
            return state
        if self.traceable:

            def step(old: Any, row: Any) -> tuple[Any, None]:
                return like(old, update(old, *map(values.pack, row))), None

            return jax.lax.scan(step, state, [batches for _, batches in data], length=rows)[0]
        for i in range(rows):
            row = (values.row_of(space, batches, i) for space, batches in data)
            state = _returned(state, update(state, *row))
        return state

    def export(self, state: Any) -> Any:
        return state if self.to_data is None else self.to_data(state)

    def restore(self, data: Any) -> Any:
        return data if self.from_data is None else self.from_data(data)


def _returned(old: Any, new: Any) -> Any:
    if new is None and old is not None:
        raise ValueError("its update returned None; it must return the new state")
    return new
