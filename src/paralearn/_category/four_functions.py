"""The four-function shorthand, as a `Part`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from .._base import arrays
from .._base.registry import saveable
from .._base.states import conform_state
from .._diagram import values
from .._diagram.boxes import Batch, Part
from .._diagram.error import Error
from .._diagram.messages import Feedback, Message, Request, no_change
from .._diagram.rows import over_rows
from .._diagram.spaces import Space, as_space
from .._diagram.values import Batches

Optional = Callable[..., Any] | None


@saveable("learn.four_functions")
@dataclass(frozen=True)
class FourFunctions(Part):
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
    uses_weights: bool = False

    def derive(self) -> dict[str, Any]:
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
        updates = self.one_update or self.batch_update
        requests = self.one_request or self.batch_request
        return {
            "stateless": self.start is None,
            "infers_input_error": False,
            "uses_weights": self.uses_weights or not updates,
            "learns_by": "own rule" if updates else "lens" if requests else "fixed",
        }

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
            state = self._update(state, data, feedback)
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

    def _update(self, state: Any, data: Sequence[tuple[Space, Batches]], feedback: Feedback) -> Any:
        update, rows, weights = self.one_update, feedback.rows, feedback.weights
        weights = np.ones(rows, feedback.dtype) if weights is None else weights
        extra = [weights] if self.uses_weights else []
        if self.batch_update is not None:
            new = self.batch_update(state, *(self._whole(batches) for _, batches in data), *extra)
            return _returned(state, new)
        if update is None:
            return state
        if self.traceable:

            def step(old: Any, row: Any) -> tuple[Any, None]:
                return conform_state(old, update(old, *map(values.pack, row[0]), *row[1])), None

            each = [batches for _, batches in data], extra
            return jax.lax.scan(step, state, each, length=rows)[0]
        for i in range(rows):
            row = (values.row_of(space, batches, i) for space, batches in data)
            state = _returned(state, update(state, *row, *(w[i] for w in extra)))
        return state

    def export(self, state: Any) -> Any:
        return state if self.to_data is None else self.to_data(state)

    def restore(self, data: Any) -> Any:
        return data if self.from_data is None else self.from_data(data)


def _returned(old: Any, new: Any) -> Any:
    if new is None and old is not None:
        raise ValueError("its update returned None; it must return the new state")
    return new
