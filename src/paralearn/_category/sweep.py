"""The meaning of a composite: forward once, then backward once.

This equals the paper's composition formulas (Section 2), which rerun the forward pass at every
level. Each function here is pure, and JAX can trace it wherever the parts are traceable.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import jax
import numpy as np

from . import arrays, parameters
from .arrays import Array, Tree
from .boxes import Batch, Box, Part, Regroup, box_key
from .faults import NonFiniteError, blame
from .graph import Graph, Node
from .messages import Feedback, Message, Request, Slope, as_request, recut
from .parameters import Params
from .spaces import Space
from .values import Batches

# Compiling a box costs about as much as fifty uncompiled calls, so it pays only if boxes recur.
_MOST_COMPILED = 256


@dataclass(frozen=True)
class Step:
    """All that one sweep found. `values` and `messages` are by wire, `changes` by node."""

    params: Params
    values: dict[int, Tree]
    messages: dict[int, Message]
    changes: dict[int, Any]


class Sweep:
    """Runs a graph.

    `requests` keeps the requests that no update needs, and `updates=False` skips the updates.
    `eager` is for running outside `jax.jit`: each box is compiled alone, and the first to produce
    NaN or infinity is named.
    """

    def __init__(
        self, graph: Graph, *, requests: bool = False, updates: bool = True, eager: bool = False
    ) -> None:
        self.graph, self.eager = graph, eager
        self.everything = range(len(graph.nodes))
        self.learns = [updates and not (node.box.stateless or node.frozen) for node in graph.nodes]
        #: The wires whose message some part, or the caller, will read.
        self.wanted = set(graph.inputs if requests else ())
        for node, learns in zip(graph.nodes, self.learns, strict=True):
            if requests or learns or not self.wanted.isdisjoint(node.inputs):
                self.wanted.update(node.outputs)
        self._compiles = eager and len({box_key(n.box) for n in graph.nodes}) <= _MOST_COMPILED

    def implement(self, params: Params, inputs: Batches, batch: Batch) -> Batches:
        """The composite's I."""
        values = self.values(params, inputs, batch)
        return tuple(values[w] for w in self.graph.outputs)

    def values(self, params: Params, inputs: Batches, batch: Batch) -> dict[int, Tree]:
        """The batch on every wire."""
        values = dict(zip(self.graph.inputs, inputs, strict=True))
        self.forward(self.everything, params, values, batch, keep=False)
        return values

    def step(self, params: Params, inputs: Batches, targets: Batches, batch: Batch) -> Step:
        """The composite's (U, r)."""
        values = dict(zip(self.graph.inputs, inputs, strict=True))
        residuals = self.forward(self.everything, params, values, batch)
        messages = self.ask(targets)
        changes = self.backward(self.everything, params, values, residuals, messages, batch)
        new = {**params, **self.apply(params, changes)}
        return Step(new, values, messages, changes)

    def ask(self, targets: Batches) -> dict[int, Message]:
        return {w: Request(b) for w, b in zip(self.graph.outputs, targets, strict=True)}

    def request(self, values: dict[int, Tree], messages: dict[int, Message]) -> Batches:
        """The requests on the composite's own inputs."""
        wires = self.graph.wires
        return tuple(as_request(messages[w], values[w], wires[w], None) for w in self.graph.inputs)

    def forward(
        self,
        nodes: Iterable[int],
        params: Params,
        values: dict[int, Tree],
        batch: Batch,
        keep: bool = True,
    ) -> dict[int, Any]:
        """Add the outputs of `nodes` to `values`; with `keep`, return their residuals."""
        residuals = {}
        for i in nodes:
            node = self.graph.nodes[i]
            mode = batch._replace(training=False) if node.frozen else batch
            kept = keep and isinstance(node.box, Part) and self._runs_backward(i)
            inputs = tuple(values[w] for w in node.inputs)
            outputs, residual = self._call(
                i, _forward, (mode, kept), self._state(params, i), inputs
            )
            self._check(i, "output", node.outputs, outputs)
            for w, output in zip(node.outputs, outputs, strict=True):
                values[w] = self._admit(i, "output", w, output)
            if kept:
                residuals[i] = residual
        return residuals

    def backward(
        self,
        nodes: Sequence[int],
        params: Params,
        values: dict[int, Tree],
        residuals: dict[int, Any],
        messages: dict[int, Message],
        batch: Batch,
    ) -> dict[int, Any]:
        """Add the messages on the inputs of `nodes` to `messages`, and return their changes."""
        changes = {}
        for i in reversed(nodes):
            node = self.graph.nodes[i]
            if not self._runs_backward(i):
                continue
            received = tuple(messages[w] for w in node.outputs)
            if isinstance(node.box, Regroup):
                messages.update(zip(node.inputs, recut(received, node.box.dom.wires), strict=True))
                continue
            own = batch._replace(repeat=0) if node.box.traceable else batch  # Saves recompiling.
            wants = own, self.learns[i], not self.wanted.isdisjoint(node.inputs)
            outputs = tuple(values[w] for w in node.outputs)
            state = self._state(params, i)
            change, sent = self._call(i, _backward, wants, state, residuals[i], outputs, received)
            if sent:
                self._check(i, "request", node.inputs, [message.value for message in sent])
                for w, message in zip(node.inputs, sent, strict=True):
                    if isinstance(message, Request):
                        message = Request(self._admit(i, "request", w, message.value))
                    messages[w] = message
            if self.learns[i]:
                changes[i] = change
        return changes

    def apply(self, params: Params, changes: dict[int, Any]) -> Params:
        """The new state of each part that has a change: once per tie, and once per team."""
        graph = self.graph
        uses: dict[str, list[int]] = {}
        for i in sorted(changes):
            uses.setdefault(cast(str, graph.keys[i]), []).append(i)
        new = {}
        for key, nodes in uses.items():
            if graph.owners[key].team < 0:
                new[key] = self._call(
                    nodes[0], _apply, (), params[key], [changes[i] for i in nodes]
                )
        for team in graph.teams:
            if any(key in uses for key in team):
                members = [
                    (
                        cast(Part, graph.owners[key].box),
                        params[key],
                        [changes[i] for i in uses.get(key, ())],
                    )
                    for key in team
                ]
                new.update(zip(team, members[0][0].apply_team(members), strict=True))
        for key, state in new.items():
            if self.eager or not graph.owners[key].box.traceable:
                _check_state(key, graph.owners[key].box, params[key], state)
        return new

    def loss(self, values: dict[int, Tree], targets: Batches, batch: Batch) -> Array:
        """Each row's total error, as the parts that produce the outputs measure it."""
        graph = self.graph
        messages = self.ask(targets)
        for node in self._last_regroups:
            # A stretch that is not an output asks for no change.
            asked = [messages.pop(w, Slope(0 * values[w])) for w in node.outputs]
            for w, message in zip(node.inputs, recut(asked, node.box.dom.wires), strict=True):
                if not isinstance(message, Slope):
                    messages[w] = message
        total = np.zeros(batch.rows, batch.dtype)
        for w, message in messages.items():
            error = graph.error_on(w)
            target = as_request(message, values[w], graph.wires[w], error)
            losses = error.value(values[w], target)
            if self.eager and not _is_finite(losses):
                name = graph.names[graph.producers[w]] if w in graph.producers else "identity"
                raise NonFiniteError(name, f"the {error.name} error of its output is not finite")
            total = total + losses
        return total

    def loss_wires(self) -> list[int]:
        """The wires whose values `loss` reads."""
        ends = (w for node in self._last_regroups for w in (*node.inputs, *node.outputs))
        return [*self.graph.outputs, *ends]

    @functools.cached_property
    def _last_regroups(self) -> list[Node]:
        """The joins and splits that lead straight to an output, last first."""
        wires, found = set(self.graph.outputs), []
        for node in reversed(self.graph.nodes):
            if isinstance(node.box, Regroup) and not wires.isdisjoint(node.outputs):
                wires.update(node.inputs)
                found.append(node)
        return found

    def _runs_backward(self, i: int) -> bool:
        return self.learns[i] or not self.wanted.isdisjoint(self.graph.nodes[i].inputs)

    def _state(self, params: Params, i: int) -> Any:
        key = self.graph.keys[i]
        return None if key is None else params[key]

    def _call(self, i: int, function: Callable[..., Any], static: Any, *arguments: Any) -> Any:
        box = self.graph.nodes[i].box
        try:
            worth_it = self._compiles and box.traceable and not isinstance(box, Regroup)
            if worth_it and box_key(box) is box:
                result = _compiled(function, box, static)(*arguments)
                # Compiled code can only give NaN for an output or request that has no value.
                # Uncompiled, the box or the wire's error says why.
                made = result[0] if function is _forward else result
                if function is _apply or box.accepts_missing or all_finite(made):
                    return result
                with jax.disable_jit():
                    return function(box, static, *arguments)
            return function(box, static, *arguments)
        except Exception as error:
            raise blame(self.graph.names[i], error) from error

    def _admit(self, i: int, what: str, wire: int, batch: Tree) -> Tree:
        try:
            return self.graph.wires[wire].admit(batch)
        except ValueError as error:
            raise blame(self.graph.names[i], ValueError(f"its {what} {error}")) from None

    def _check(self, i: int, what: str, wires: Sequence[int], batches: Sequence[Tree]) -> None:
        if self.graph.nodes[i].box.traceable and not self.eager:
            return
        for w, batch in zip(wires, batches, strict=True):
            if w not in self.graph.missing and not all_finite(batch):
                raise NonFiniteError(self.graph.names[i], f"its {what} is not finite")


@functools.lru_cache(maxsize=4 * _MOST_COMPILED)
def _compiled(function: Callable[..., Any], box: Box, static: Any) -> Callable[..., Any]:
    return jax.jit(functools.partial(function, box, static))


def _is_finite(array: Array) -> bool:
    return bool(np.isfinite(np.asarray(array)).all())


def all_finite(tree: Tree) -> bool:
    """True too under tracing, when it cannot be known."""
    numbers = arrays.floats(tree)
    return arrays.is_traced(numbers) or all(map(_is_finite, numbers))


def _conform(space: Space, batches: Any, batch: Batch, what: str) -> Batches:
    if not isinstance(batches, tuple | list) or len(batches) != len(space):
        raise ValueError(f"its {what} must be a tuple with one batch for each wire of {space}")
    try:
        pairs = zip(space, batches, strict=True)
        return tuple(wire.conform(value, batch.rows, batch.dtype) for wire, value in pairs)
    except ValueError as error:
        raise ValueError(f"its {what} {error}") from None


def _forward(box: Box, how: tuple[Batch, bool], state: Any, inputs: Batches) -> tuple[Batches, Any]:
    batch, keep = how
    if not box.traceable:
        inputs = arrays.to_host(inputs)
    if keep:
        outputs, residual = cast(Part, box).forward(state, inputs, batch)
    else:
        outputs, residual = box.implement(state, inputs, batch), None
    return _conform(box.cod, outputs, batch, "output"), residual


def _backward(
    part: Part,
    wants: tuple[Batch, bool, bool],
    state: Any,
    residual: Any,
    outputs: Batches,
    received: tuple[Message, ...],
) -> tuple[Any, tuple[Request | Slope, ...]]:
    batch, update, request = wants
    if not part.traceable:
        outputs, received = arrays.to_host((outputs, received))
    errors = tuple(wire.reads(part.error) for wire in part.cod)
    about = batch.rows, batch.dtype, update, request, batch.repeat
    feedback = Feedback(part.cod.wires, errors, outputs, received, *about)
    change, sent = part.backward(state, residual, feedback)
    if not request:
        return change, ()
    if not isinstance(sent, tuple | list) or not all(isinstance(m, Request | Slope) for m in sent):
        raise ValueError("backward must return a Request or a Slope for each input wire")
    values = _conform(part.dom, [message.value for message in sent], batch, "request")
    messages = tuple(replace(m, value=v) for m, v in zip(sent, values, strict=True))
    return change if update else None, messages


def _apply(part: Part, _: Any, state: Any, changes: Sequence[Any]) -> Any:
    new = part.apply(state, changes)
    return like(state, new) if part.traceable else new


def like(state: Tree, new: Tree) -> Tree:
    """A traceable part's new state, held to the shapes and dtypes of its old one."""
    if problem := parameters.mismatch(new, state):
        raise ValueError(f"its updated state {problem}; a traceable state keeps its shapes")

    def keep_dtype(old: Array, leaf: Array) -> Array:
        if arrays.is_float(leaf) and not arrays.is_float(old):
            raise ValueError(f"its update turns {old.dtype} into floats; start it with floats")
        same = getattr(leaf, "dtype", None) == old.dtype
        return leaf if same else jax.numpy.asarray(leaf, old.dtype)

    return jax.tree.map(keep_dtype, state, new)


def _check_state(key: str, box: Box, old: Any, new: Any) -> None:
    if not arrays.is_traced(new):
        flaws = parameters.count_non_finite(box, new)
        if flaws and flaws > parameters.count_non_finite(box, old):
            raise NonFiniteError(key, "its updated state is not finite; try a smaller step")
