"""The category Learn (Section 2): learners (P, I, U, r) between any spaces."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._base import arrays
from .._base.exceptions import blame
from .._base.registry import pickled_as
from .._diagram import values
from .._diagram.boxes import Part, Regroup
from .._diagram.diagram import Diagram
from .._diagram.messages import Message, as_request
from .._diagram.parameters import Params
from .._diagram.spaces import Space
from .._diagram.sweep import Step
from ..errors import ErrorLike, as_error
from .four_functions import FourFunctions


class Example(NamedTuple):
    """One part's own training datum (a, b)."""

    input: Any
    request: Any


@pickled_as("Learner")
class Learner(Diagram):
    """A learner `dom → cod`, from the paper's functions on one example (Definition 2.1).

    Args:
        init: `seed -> p`. Leave it and `update` out when P is trivial; p is then None.
        implement: I, as `(p, a) -> b`.
        update: U, as `(p, a, b) -> p`. It returns a new state, and leaves the old one alone.
        request: r, as `(p, a, b) -> a`. Without it the learner requests no change.
        traceable: The functions are in `jax.numpy` and p is a pytree of arrays, so compile them.
        batch_implement, batch_update, batch_request: Versions on many rows, to run faster.
        error: The error in which it reads requests; by default they are simply better outputs.
        accepts_missing: NaN on its input means a missing value.
        uses_weights: `update` takes the row's weight as a fourth argument, and `batch_update` the
            rows' weights. Without this, a learner with an update refuses weighted rows.
        export, restore: Turn a state into plain data and back, where it is not plain already.

    `Learner.of(part)` makes a learner of a `Part`.
    """

    _box_type = Part

    def __init__(
        self,
        dom: Space,
        cod: Space,
        init: Callable[[int], Any] | None = None,
        implement: Callable[[Any, Any], Any] | None = None,
        update: Callable[..., Any] | None = None,
        request: Callable[[Any, Any, Any], Any] | None = None,
        name: str = "learner",
        *,
        traceable: bool = False,
        batch_implement: Callable[[Any, Any], Any] | None = None,
        batch_update: Callable[..., Any] | None = None,
        batch_request: Callable[[Any, Any, Any], Any] | None = None,
        error: ErrorLike | None = None,
        accepts_missing: bool = False,
        uses_weights: bool = False,
        export: Callable[[Any], Any] | None = None,
        restore: Callable[[Any], Any] | None = None,
    ) -> None:
        part = FourFunctions(
            dom=dom,
            cod=cod,
            name=name,
            start=init,
            one_implement=implement,
            one_update=update,
            one_request=request,
            batch_implement=batch_implement,
            batch_update=batch_update,
            batch_request=batch_request,
            to_data=export,
            from_data=restore,
            traceable=traceable,
            error=None if error is None else as_error(error),
            accepts_missing=accepts_missing,
            uses_weights=uses_weights,
        )
        self.__dict__.update(Learner.of(part).__dict__)

    def update(self, p: Params, a: Any, b: Any) -> Params:
        """U(p, a, b): the parameter after learning from one example."""
        new = self._step(p, a, b, requests=False).params
        owners = self.graph.owners
        return {k: arrays.to_host(s) if owners[k].box.traceable else s for k, s in new.items()}

    def request(self, p: Params, a: Any, b: Any) -> Any:
        """r(p, a, b): the input that this learner would have preferred."""
        found, messages = self._messages(p, a, b)
        graph = self.graph
        requests = []
        for w in graph.inputs:
            name = graph.names[graph.readers[w]] if w in graph.readers else "identity"
            requests.append(self._request_on(w, found, messages, name, producer=False))
        return values.row_of(self.dom, tuple(requests), 0)

    def local_data(self, p: Params, a: Any, b: Any) -> dict[str, Example]:
        """Each part's own (input, requested output), by name.

        Training the composite on (a, b) is training each part on its own pair.
        """
        found, messages = self._messages(p, a, b)
        data = {}
        for name, node in zip(self.graph.names, self.graph.nodes, strict=True):
            if not isinstance(node.box, Regroup):
                inputs = arrays.to_host(tuple(found[w] for w in node.inputs))
                asked = tuple(self._request_on(w, found, messages, name) for w in node.outputs)
                data[name] = Example(
                    values.row_of(node.box.dom, inputs, 0), values.row_of(node.box.cod, asked, 0)
                )
        return data

    def _request_on(
        self,
        w: int,
        found: dict[int, Any],
        messages: dict[int, Message],
        name: str,
        producer: bool = True,
    ) -> Any:
        graph = self.graph
        try:
            error = graph.error_on(w) if producer else None
            request = arrays.to_host(as_request(messages[w], found[w], graph.wires[w], error))
            if not arrays.is_traced(request):
                values.refuse_flaws(graph.wires[w], (request,), "the request", [w in graph.missing])
        except ValueError as problem:
            raise blame(name, problem) from problem
        return request

    def _messages(self, p: Params, a: Any, b: Any) -> tuple[dict[int, Any], dict[int, Message]]:
        step = self._step(p, a, b, requests=True)
        return step.values, step.messages

    def _step(self, p: Params, a: Any, b: Any, requests: bool) -> Step:
        p, inputs, batch = self._read(p, a, b)
        errors = [self.graph.error_on(w) for w in self.graph.outputs]
        targets = values.read_one(self.cod, b, batch.dtype, "the target", errors)
        if not arrays.is_traced(targets):
            values.refuse_flaws(self.cod, targets, "the target")
        sweep = self._sweep(requests)
        return sweep.step(p, inputs, targets, batch._replace(training=True))
