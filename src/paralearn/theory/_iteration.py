"""The loop of dreaming: one XLA program, or one for each run of boxes between host parts."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from .._base import arrays
from .._base.arrays import Array, Tree, all_finite
from .._base.exceptions import NonFiniteError
from .._diagram.boxes import Batch
from .._diagram.checked import CheckedSweep
from .._diagram.graph import Graph
from .._diagram.messages import Message, Slope, as_request, as_slope, recut
from .._diagram.parameters import Params
from .._diagram.spaces import Wire
from .._diagram.values import Batches, join
from .._engine.jitted import Jitted
from .._engine.rewrites.layered import Uneven
from .._engine.rewrites.neurons import merge_neurons
from .._engine.rewrites.repeats import scan_repeats
from .._engine.rewrites.rewrite import boundary

Limits: TypeAlias = tuple[tuple[Array, Array] | None, ...]


class Goal(NamedTuple):
    targets: Batches
    limits: Limits
    step: float


class _Requests(CheckedSweep):
    """A sweep for requests alone.

    A set has no part of a step to take. So where numbers are first read from inputs that are
    sets, as by a lens onto a record's field, the request on those numbers is shortened instead.
    """

    def __init__(self, graph: Graph, eager: bool = False) -> None:
        super().__init__(graph, requests=True, updates=False, eager=eager)
        sets = {w for w in graph.inputs if not graph.wires[w].numeric}
        self._first: set[int] = set()
        for node in graph.nodes:
            if node.inputs and sets.issuperset(node.inputs):
                for w in node.outputs:
                    (self._first if graph.wires[w].numeric else sets).add(w)

    def back(
        self,
        nodes: Sequence[int],
        params: Params,
        kept: Any,
        messages: Any,
        batch: Batch,
        step: Any,
    ) -> None:
        graph, (values, residuals) = self.graph, kept
        for i in reversed(nodes):
            for w in self._first.intersection(graph.nodes[i].outputs):
                if step != 1 and arrays.floats(values[w]):
                    slope = as_slope(messages[w], values[w], graph.wires[w], graph.error_on(w))
                    messages[w] = Slope(_times(step, slope))
            self.backward([i], params, values, residuals, messages, batch)


class Iteration:
    """Iterates a graph's request at one parameter. With `plain`, it runs one box at a time."""

    def __init__(self, graph: Graph, params: Params, plain: bool) -> None:
        self.graph, self.params = graph, params
        self._fast: tuple[_Loop, Params] | None = None
        if plain:
            return
        for layers in (True, False):
            if ("dream", layers) not in graph.cache:
                graph.cache["dream", layers] = _Loop(graph, layers)
            loop = graph.cache["dream", layers]
            with contextlib.suppress(Uneven):
                self._fast = loop, loop.pack(params)
                return

    def __call__(self, inputs: Batches, goal: Goal, turns: range, batch: Batch) -> Batches:
        with np.errstate(all="ignore"):
            if self._fast is not None:
                loop, params = self._fast
                with contextlib.suppress(NonFiniteError):
                    return self._finite(loop.run(params, inputs, goal, turns, batch))
                if half := len(turns) // 2:  # Replay by halves, to end on the turn that failed.
                    return self(self(inputs, goal, turns[:half], batch), goal, turns[half:], batch)
            # The plain sweep names the part at fault.
            sweep = _Requests(self.graph, eager=True)
            try:
                for turn in turns:
                    values = dict(zip(self.graph.inputs, inputs, strict=True))
                    kept = sweep.forward(sweep.everything, self.params, values, batch)
                    messages, now = sweep.ask(goal.targets), batch._replace(repeat=turn)
                    sweep.back(
                        sweep.everything, self.params, (values, kept), messages, now, goal.step
                    )
                    asked = [messages[w] for w in self.graph.inputs]
                    inputs = self._finite(_advance(self.graph, inputs, arrays.to_host(asked), goal))
            except NonFiniteError as error:
                problem = f"{error.problem} while dreaming; try a smaller step, or bounds"
                raise NonFiniteError(error.part, problem) from None
        return inputs

    def _finite(self, inputs: Batches) -> Batches:
        graph = self.graph
        for w, x in zip(graph.inputs, inputs, strict=True):
            if graph.wires[w].flaw(x, w in graph.missing):
                name = graph.names[graph.readers[w]] if w in graph.readers else "identity"
                raise NonFiniteError(name, "its input is no longer finite")
        return inputs


class _Run:
    """Consecutive nodes that are all traceable, and then compiled, or all on the host."""

    def __init__(self, sweep: _Requests, nodes: list[int], traceable: bool) -> None:
        self.sweep, self.nodes, self.traceable = sweep, nodes, traceable
        graph = sweep.graph
        self.keys = [key for i in nodes if (key := graph.keys[i]) is not None]
        self.inputs, self.outputs = boundary([graph.nodes[i] for i in nodes])
        self.forward = Jitted(self._forward) if traceable else self._forward
        self.backward = Jitted(self._backward) if traceable else self._backward

    def _forward(self, batch: Batch, params: Params, values: dict[int, Tree]) -> Any:
        residuals = self.sweep.forward(self.nodes, params, values, batch)
        return _only(values, self.outputs), (values, residuals)

    def _backward(self, batch: Batch, params: Params, kept: Any, messages: Any, step: Any) -> Any:
        self.sweep.back(self.nodes, params, kept, messages, batch, step)
        return _only(messages, self.inputs)


class _Loop:
    """The request of a graph, as the engine rewrites it."""

    def __init__(self, source: Graph, layers: bool) -> None:
        self.rewrite = scan_repeats(merge_neurons(source, layers))
        graph = self.rewrite.graph
        self._sweep = sweep = _Requests(graph)
        runs = itertools.groupby(sweep.everything, lambda i: graph.nodes[i].box.traceable)
        self._runs = [_Run(sweep, list(nodes), traceable) for traceable, nodes in runs]
        self._compiled = Jitted(self._loop)

    def pack(self, params: Params) -> Params:
        owners = self.rewrite.graph.owners
        packed = self.rewrite.pack(params).items()
        return {key: jax.device_put(s) if owners[key].box.traceable else s for key, s in packed}

    def run(self, params: Params, x: Batches, goal: Goal, turns: range, batch: Batch) -> Batches:
        if self.rewrite.graph.traceable:
            return arrays.to_host(self._compiled(batch, params, x, goal, len(turns)))
        for turn in turns:
            asked = arrays.to_host(self._messages(params, x, goal, batch, turn))
            x = _advance(self.rewrite.source, x, asked, goal)
        return x

    def _loop(self, batch: Batch, params: Params, start: Batches, goal: Goal, count: int) -> Any:
        def once(_: Array, x: Batches) -> Batches:
            asked = self._messages(params, x, goal, batch, 0)
            return _advance(self.rewrite.source, x, asked, goal)

        return jax.lax.fori_loop(0, count, once, start)

    def _messages(
        self, params: Params, inputs: Batches, goal: Goal, batch: Batch, turn: int
    ) -> Sequence[Message]:
        # A rewrite may join all of the inputs, or all of the outputs, into one wire.
        source, graph, targets = self.rewrite.source, self.rewrite.graph, goal.targets
        joined = len(graph.inputs) != len(inputs)
        values = dict(zip(graph.inputs, [join(inputs)] if joined else inputs, strict=True))
        trail = []
        for run in self._runs:
            made, kept = run.forward(batch, _only(params, run.keys), _only(values, run.inputs))
            # A host part could hide a NaN, so it must not get one that the inputs do not have.
            if run.traceable and not all_finite(made) and all_finite(_only(values, run.inputs)):
                raise NonFiniteError(graph.names[run.nodes[-1]], "its output is not finite")
            values.update(made)
            trail.append((run, kept))
        messages = self._sweep.ask(
            targets if len(targets) == len(graph.outputs) else (join(targets),)
        )
        for run, kept in reversed(trail):
            now = batch if run.traceable else batch._replace(repeat=turn)
            messages |= run.backward(
                now, _only(params, run.keys), kept, _only(messages, run.outputs), goal.step
            )
        asked = [messages[w] for w in graph.inputs]
        return recut(asked, source.dom.wires) if joined else asked


def _only(mapping: dict[Any, Any], keys: Sequence[Any]) -> dict[Any, Any]:
    return {key: mapping[key] for key in keys}


def _advance(graph: Graph, inputs: Batches, messages: Sequence[Message], goal: Goal) -> Batches:
    wires = zip(graph.dom, inputs, messages, goal.limits, strict=True)
    return tuple(_moved(*each, goal.step) for each in wires)


def _times(step: Any, slope: Tree) -> Tree:
    return jax.tree.map(lambda g: step * g if arrays.is_float(g) else g, slope)


def _moved(wire: Wire, x: Tree, message: Message, limits: Any, step: Any) -> Tree:
    if not arrays.floats(x):
        return as_request(message, x, wire, None)
    x = wire.against(x, _times(step, as_slope(message, x, wire, wire.reads(None))))
    return x if limits is None else arrays.namespace(x).clip(x, *limits)
