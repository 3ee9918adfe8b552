"""The meaning of a composite: forward once, then backward once.

This equals the paper's composition formulas (Section 2), which rerun the forward pass at every
level. Each function here is pure, and JAX can trace it wherever the parts are traceable.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from .._base.arrays import Array, Tree, full_products, narrowed, weighted
from .._base.exceptions import blame
from .boxes import Batch, Part, Regroup
from .calls import apply_box, backward_box, buffers_of_box, end_epoch_box, forward_box, loss_of_box
from .graph import Graph, Node
from .messages import Message, Request, Slope, as_request, recut
from .parameters import Params
from .values import Batches


class Change(NamedTuple):
    """What one use of a part proposes: its own change, and any next buffers."""

    own: Any
    buffers: Tree = None


@dataclass(frozen=True)
class Step:
    """All that one sweep found. `values` and `messages` are by wire, `changes` by node."""

    params: Params
    values: dict[int, Tree]
    messages: dict[int, Message]
    changes: dict[int, Change]


class Sweep:
    """Runs a graph on batches.

    `requests` keeps the requests that no update needs, and `updates=False` skips the updates.

    In its methods, `params` is the diagram's parameter, and `inputs` and `targets` are tuples with
    a batch for each wire. `values` and `messages` are keyed by wire number, and `nodes` are
    positions in `graph.nodes`.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> f, x = plr.Backprop(0.5)(plr.para.dense(1, 1)), np.ones((4, 1), np.float32)
        >>> batch = plr.protocol.Batch(4, np.float32, training=True)
        >>> p = f.from_vector(np.zeros(2, np.float32))
        >>> step = plr.protocol.Sweep(f.graph).step(p, (x,), (x,), batch)
        >>> f.to_vector(step.params)
        array([0.5, 0.5], dtype=float32)
    """

    def __init__(self, graph: Graph, *, requests: bool = False, updates: bool = True) -> None:
        self.graph = graph
        self.everything = range(len(graph.nodes))
        self.learns = [updates and not (node.box.stateless or node.frozen) for node in graph.nodes]
        #: The wires whose message some part, or the caller, will read.
        self.wanted = set(graph.inputs if requests else ())
        for node, learns in zip(graph.nodes, self.learns, strict=True):
            if requests or learns or not self.wanted.isdisjoint(node.inputs):
                self.wanted.update(node.outputs)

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
        return Step({**params, **self.apply(params, changes)}, values, messages, changes)

    def ask(self, targets: Batches) -> dict[int, Message]:
        """Labels as the messages on the outputs."""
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
        """Add the outputs of `nodes` to `values`; with `keep`, return what `backward` needs."""
        residuals = {}
        for i in nodes:
            node = self.graph.nodes[i]
            kept = keep and isinstance(node.box, Part) and self._runs_backward(i)
            given = self._state(params, i), tuple(values[w] for w in node.inputs)
            outputs, residual = self.call(i, forward_box, kept, *given, self._told(i, batch))
            for w, output in zip(node.outputs, outputs, strict=True):
                if not node.box.traceable and w not in self.graph.on_host:
                    output = narrowed(output, batch.dtype)
                values[w] = self.admit(i, "output", w, output)
            if kept:
                residuals[i] = residual, self._next_buffers(i, params, values, batch)
        return residuals

    def backward(
        self,
        nodes: Sequence[int],
        params: Params,
        values: dict[int, Tree],
        residuals: dict[int, Any],
        messages: dict[int, Message],
        batch: Batch,
    ) -> dict[int, Change]:
        """Add the messages on the inputs of `nodes` to `messages`, and return their changes."""
        changes = {}
        for i in filter(self._runs_backward, reversed(nodes)):
            node = self.graph.nodes[i]
            received = tuple(messages[w] for w in node.outputs)
            if isinstance(node.box, Regroup):
                messages.update(zip(node.inputs, recut(received, node.box.dom.wires), strict=True))
                continue
            if node.box.is_penalty:
                messages[node.inputs[0]] = Slope(np.ones((batch.rows, 1), batch.dtype))
                continue
            if batch.weights is not None:
                self.require_weights([i])
            wants = self.learns[i], not self.wanted.isdisjoint(node.inputs)
            residual, buffers = residuals[i]
            given = self._state(params, i), residual, tuple(values[w] for w in node.outputs)
            change, sent = self.call(i, backward_box, wants, *given, received, self._told(i, batch))
            for w, message in zip(node.inputs if sent else (), sent, strict=True):
                messages[w] = self.admit(i, "request", w, message)
            if self.learns[i]:
                changes[i] = Change(change, buffers)
        return changes

    def apply(self, params: Params, changes: dict[int, Change]) -> Params:
        """The new state of each part that has a change: once per tie, and once per coupling."""
        graph, uses = self.graph, self._uses(changes)
        states = {
            **params,
            **self._with_buffers(params, {i: c.buffers for i, c in changes.items()}),
        }
        own = {key: [changes[i].own for i in nodes] for key, nodes in uses.items()}
        new = {
            key: self.call(nodes[0], apply_box, None, states[key], own[key])
            for key, nodes in uses.items()
            if graph.owners[key].leader < 0
        }
        for keys in graph.couplings:
            if any(key in uses for key in keys):
                parts = [(cast(Part, graph.owners[k].box), states[k], own.get(k, [])) for k in keys]
                new.update(zip(keys, parts[0][0].apply_coupled(parts), strict=True))
        return new

    def buffers(self, params: Params, values: dict[int, Tree], batch: Batch) -> Params:
        """The state of each part with buffers, once they have moved on from these `values`."""
        proposed = {i: self._next_buffers(i, params, values, batch) for i in self.everything}
        return self._with_buffers(params, proposed)

    def end_epoch(self, params: Params) -> Params:
        """The new state of each part that asks to be told when an epoch ends."""
        return {
            self.graph.names[i]: self.call(i, end_epoch_box, None, self._state(params, i))
            for i in self.told_of_epochs
        }

    @functools.cached_property
    def told_of_epochs(self) -> list[int]:
        """The nodes that `end_epoch` calls."""
        return [
            i
            for i, node in enumerate(self.graph.nodes)
            if self.learns[i]
            and node.owner < 0
            and getattr(type(node.box), "end_epoch", Part.end_epoch) is not Part.end_epoch
        ]

    def finished(self, params: Params) -> bool:
        """Whether every part that learns has stopped early."""
        learning = [i for i in self.everything if self.learns[i]]
        return bool(learning) and all(
            cast(Part, self.graph.nodes[i].box).finished(self._state(params, i)) for i in learning
        )

    def require_weights(self, nodes: Iterable[int]) -> None:
        """Refuse the first of `nodes` that would learn as if all rows weighed the same."""
        for i in nodes:
            if self.learns[i] and not self.graph.nodes[i].box.uses_weights:
                problem = (
                    "it cannot honour row weights. Freeze it, repeat rows instead, or have it "
                    "read the weights and say so with uses_weights"
                )
                raise blame(self.graph.names[i], ValueError(problem))

    def loss(self, values: dict[int, Tree], targets: Batches, batch: Batch) -> Array:
        """Each row's total error times its weight, as the parts at the outputs measure it."""
        total: Array = np.zeros(batch.rows, batch.dtype)
        messages: dict[int, Any] = self.labels(targets, batch)
        for i in self._own_losses:
            node = self.graph.nodes[i]
            if all(isinstance(messages.get(w), Request) for w in node.outputs):
                ends = (tuple(values[w] for w in end) for end in (node.inputs, node.outputs))
                labels = tuple(messages.pop(w).value for w in node.outputs)
                total = total + self.call(i, loss_of_box, None, *ends, labels, self._told(i, batch))
        for w, message in messages.items():
            total = total + self.wire_loss(w, values[w], message)
        for w in self.graph.penalties:
            total = total + values[w][:, 0]
        return weighted(total, batch.weights)

    def labels(self, targets: Batches, batch: Batch) -> dict[int, Message]:
        """Labels on the wires as their producers declared them, before any joins and splits."""
        messages, wires = self.ask(targets), self.graph.wires
        for node in self._last_regroups:
            # A stretch that is not an output asks for no change.
            asked = [
                messages.pop(w, Slope(np.zeros((batch.rows, wires[w].size), batch.dtype)))
                for w in node.outputs
            ]
            for w, message in zip(node.inputs, recut(asked, node.box.dom.wires), strict=True):
                if not isinstance(message, Slope):
                    messages[w] = message
        return messages

    def wire_loss(self, wire: int, value: Tree, message: Message) -> Array:
        """Each row's error on one wire, given its value and the label there."""
        error = self.graph.error_on(wire)
        return error.value(value, as_request(message, value, self.graph.wires[wire], error))

    def loss_wires(self) -> list[int]:
        """The wires whose values `loss` reads."""
        ends = (w for node in self._last_regroups for w in (*node.inputs, *node.outputs))
        read = (w for i in self._own_losses for w in self.graph.nodes[i].inputs)
        return [*self.graph.outputs, *self.graph.penalties, *ends, *read]

    @functools.cached_property
    def loss_is_traceable(self) -> bool:
        return not self._own_losses and all(self.graph.wires[w].numeric for w in self.loss_wires())

    @functools.cached_property
    def _own_losses(self) -> list[int]:
        last = {*self.graph.outputs, *(w for node in self._last_regroups for w in node.inputs)}
        return [i for i in self.graph.own_losses if last.issuperset(self.graph.nodes[i].outputs)]

    def call(self, i: int, function: Callable[..., Any], static: Any, *arguments: Any) -> Any:
        """`function(box, static, *arguments)` at node i. An exception gets the part's name."""
        box = self.graph.nodes[i].box
        try:
            if not box.traceable:
                return function(box, static, *arguments)
            with full_products():
                return function(box, static, *arguments)
        except Exception as error:
            raise blame(self.graph.names[i], error) from error

    def admit(self, i: int, what: str, wire: int, sent: Any) -> Any:
        """What node i sends along a wire, an "output" or a "request", once the wire accepts it."""
        try:
            if what == "output":
                return self.graph.wires[wire].admit(sent)
            asks = isinstance(sent, Request)
            return Request(self.graph.wires[wire].admit(sent.value)) if asks else sent
        except ValueError as error:
            raise blame(self.graph.names[i], ValueError(f"its {what} {error}")) from None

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

    def _told(self, i: int, batch: Batch) -> Batch:
        node = self.graph.nodes[i]
        return (batch._replace(training=False) if node.frozen else batch).told(node.box)

    def _uses(self, nodes: Iterable[int]) -> dict[str, list[int]]:
        uses: dict[str, list[int]] = {}
        for i in sorted(nodes):
            uses.setdefault(cast(str, self.graph.keys[i]), []).append(i)
        return uses

    def _next_buffers(self, i: int, params: Params, values: dict[int, Tree], batch: Batch) -> Tree:
        node = self.graph.nodes[i]
        if not (self.learns[i] and node.box.buffer_keys):
            return None
        given = self._state(params, i), tuple(values[w] for w in node.inputs)
        return self.call(i, buffers_of_box, None, *given, self._told(i, batch))

    def _with_buffers(self, params: Params, proposed: dict[int, Tree]) -> Params:
        uses = self._uses(i for i, buffers in proposed.items() if buffers is not None)
        return {
            key: self.graph.owners[key].box.with_buffers(params[key], [proposed[i] for i in nodes])
            for key, nodes in uses.items()
        }
