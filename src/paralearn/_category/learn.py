"""The category Learn (Section 2): learners (P, I, U, r) between any spaces."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax

from .._base import arrays
from .._base.arrays import Tree
from .._base.exceptions import blame
from .._base.registry import pickled_as
from .._diagram import values
from .._diagram.boxes import Part, Regroup
from .._diagram.diagram import Diagram
from .._diagram.graph import Graph
from .._diagram.messages import Message, as_request, as_slope
from .._diagram.parameters import Params
from .._diagram.spaces import Space
from .._diagram.sweep import Step
from ..errors import ErrorLike, as_error
from .four_functions import FourFunctions
from .inference import infer
from .para import Para


class _Pair(NamedTuple):
    input: Any
    request: Any


class Example(_Pair):
    """One part's own training datum. It unpacks as the pair `(input, request)`.

    A request is written in the error that the part reads, so under `softmax` it does not look
    like an output. The other attributes read the same under every error. Each has one value for
    one wire, and a tuple for several.

    Attributes:
        output: What the part gave.
        slope: The slope of the error on that output, or None on a wire that has no slopes.
        preferred_output: The output moved against its slope: on R(n), `output - slope`.
        input_slope, preferred_input: The same two for its input.
    """

    output: Any = None
    slope: Any = None
    preferred_output: Any = None
    input_slope: Any = None
    preferred_input: Any = None


class Pull(NamedTuple):
    """A message in the forms that are easiest to read."""

    slope: Tree | None
    preferred: Tree


def read_pull(graph: Graph, w: int, value: Tree, message: Message) -> Pull:
    """The slope on wire `w` and its value moved against it; or, with no slope, the request."""
    wire, error = graph.wires[w], graph.error_on(w)
    if not wire.numeric or not arrays.floats(value):
        return Pull(None, as_request(message, value, wire, error))
    # Only a slope's floats mean anything: a sequence's lengths are its value's.
    slope = jax.tree.map(
        lambda x, g: g if arrays.is_float(x) else x, value, as_slope(message, value, wire, error)
    )
    return Pull(slope, wire.against(value, slope))


@pickled_as("Learner")
class Learner(Diagram):
    """A learner `dom → cod`, from the paper's functions on one example (Definition 2.1).

    Args:
        dom, cod: The spaces of its input a and its output b.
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

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> offset = plr.Learner(
        ...     plr.R(1), plr.R(1), init=lambda seed: np.zeros(1), implement=lambda p, a: a + p,
        ...     update=lambda p, a, b: p + (b - a - p) / 2, request=lambda p, a, b: b - p,
        ... )
        >>> offset.update(offset.init(), [1], [5])
        {'learner': array([2.])}
    """

    _box_type = Part
    _completed = staticmethod(infer)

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

    def _admits(self, other: Diagram) -> bool:
        return isinstance(other, Para) and not other.graph.owners

    def update(self, p: Params, a: Any, b: Any) -> Params:
        """U(p, a, b): the parameter after learning that the input a should give b.

        p is left as it was. An example has one value for one wire, and a tuple for several.

        Args:
            p: A parameter, as from `init`.
            a, b: One value of `dom`, and one of `cod`.

        Returns:
            The new parameter.

        Examples:
            >>> import paralearn as plr
            >>> f = plr.Backprop(0.5)(plr.para.scale())
            >>> f.to_vector(f.update(f.from_vector([2.0]), [1], [4])).tolist()
            [3.0]
        """
        new = self._step(p, a, b, requests=False).params
        owners = self.graph.owners
        return {k: arrays.to_host(s) if owners[k].box.traceable else s for k, s in new.items()}

    def request(self, p: Params, a: Any, b: Any) -> Any:
        """r(p, a, b): the input that this learner would have preferred to a, in order to give b.

        Args:
            p, a, b: As in `update`.

        Returns:
            One value of `dom`.

        Raises:
            PartError: If the error that the request is written in has no inverse.

        Examples:
            >>> import paralearn as plr
            >>> f = plr.Backprop(0.5)(plr.para.scale())
            >>> f.request(f.from_vector([1.0]), [1], [4])
            array([4.], dtype=float32)
        """
        found, messages = self._messages(p, a, b)
        graph = self.graph
        requests = []
        for w in graph.inputs:
            name = graph.names[graph.readers[w]] if w in graph.readers else "identity"
            requests.append(self._request_on(w, found, messages, name, producer=False))
        return values.row_of(self.dom, tuple(requests), 0)

    def local_data(self, p: Params, a: Any, b: Any) -> dict[str, Example]:
        """Each part's own `(input, request)`, by name.

        Training the composite on (a, b) is training each part on its own pair. A pair also has
        `output`, `slope`, `preferred_output`, `input_slope` and `preferred_input`: a preferred
        value is the value moved against its slope, which is easier to read than a request.

        Args:
            p, a, b: As in `update`.

        Examples:
            >>> import paralearn as plr
            >>> f = plr.Backprop()(plr.para.scale() >> plr.para.scale())
            >>> first = f.local_data(f.from_vector([2.0, 3.0]), [1.0], [5.0])["scale"]
            >>> first.output.item(), first.slope.item(), first.preferred_output.item()
            (2.0, 3.0, -1.0)
        """
        graph, data = self.graph, {}
        found, messages = self._messages(p, a, b)

        def written(wires: Sequence[int], read: Callable[[int], Any]) -> Any:
            batches = zip(wires, arrays.to_host([read(w) for w in wires]), strict=True)
            return values.pack([x if x is None else graph.wires[w].row(x, 0) for w, x in batches])

        @functools.cache
        def pull(w: int) -> Pull:
            return read_pull(graph, w, found[w], messages[w])

        for name, (box, inputs, outputs, *_) in zip(graph.names, graph.nodes, strict=True):
            if not isinstance(box, Regroup):
                ask = functools.partial(self._request_on, found=found, messages=messages, name=name)
                pair = data[name] = Example(written(inputs, found.get), written(outputs, ask))
                pair.output = written(outputs, found.get)
                pair.slope = written(outputs, lambda w: pull(w).slope)
                pair.preferred_output = written(outputs, lambda w: pull(w).preferred)
                pair.input_slope = written(inputs, lambda w: pull(w).slope)
                pair.preferred_input = written(inputs, lambda w: pull(w).preferred)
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
