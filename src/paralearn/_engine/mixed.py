"""The back end for diagrams with host parts: each run of traceable parts is compiled whole.

A call into XLA costs more than a small part does, so a step makes few: a last run goes forward,
measures the loss and comes back in one, and the first run's way back also applies every update.
"""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from .._base.arrays import Array, Tree, all_finite
from .._diagram.boxes import Batch
from .._diagram.checked import CheckedSweep
from .._diagram.graph import Graph
from .._diagram.parameters import Params
from .._diagram.sweep import Sweep
from .._diagram.values import Batches
from .program import Program
from .runner import Diverged, Examples, Runner
from .xla import stays_finite

Values = dict[int, Tree]


def _only(mapping: dict[Any, Any], keys: Any) -> dict[Any, Any]:
    return {key: mapping[key] for key in keys if key in mapping}


def _traced(batch: Batch) -> Batch:
    """Without what only host parts are told, which would compile anew for each data set."""
    return batch._replace(data_rows=None, data_mark=None)


class _Run:
    """Consecutive nodes that are all traceable, or all on the host."""

    def __init__(self, sweep: Sweep, nodes: list[int], traceable: bool) -> None:
        self.sweep, self.nodes, self.traceable = sweep, nodes, traceable
        graph = sweep.graph
        self.keys = [key for i in nodes if (key := graph.keys[i]) is not None]
        self.made = [w for i in nodes for w in graph.nodes[i].outputs]
        made = set(self.made)
        self.inputs = [w for i in nodes for w in graph.nodes[i].inputs if w not in made]
        read = (w for w in self.made if traceable and w in graph.readers)
        self.to_host = [w for w in read if not graph.nodes[graph.readers[w]].box.traceable]
        #: Whether it learns, or passes messages to a part that does.
        self.returns = not sweep.wanted.isdisjoint(self.inputs) or any(
            sweep.learns[i] for i in nodes
        )
        #: Whether it applies the changes of all traceable parts.
        self.applies = False
        wrap: Callable[..., Any] = Program if traceable else lambda function: function
        self.forward, self.backward = wrap(self._forward), wrap(self._backward)
        self.turn = Program(self._turn)

    def told(self, batch: Batch) -> Batch:
        return _traced(batch) if self.traceable else batch

    def _forward(self, keep: bool, batch: Batch, params: Params, values: Values) -> Any:
        residuals = self.sweep.forward(self.nodes, params, values, batch, keep)
        return _only(values, self.made), residuals

    def _backward(
        self,
        _: None,
        batch: Batch,
        params: Params,
        values: Values,
        kept: Any,
        messages: Any,
        changes: Any,
    ) -> Any:
        """The messages sent, and its changes or, if it `applies`, new states and their health."""
        own = self.sweep.backward(self.nodes, params, values, kept, messages, batch)
        sent = _only(messages, self.inputs)
        if not self.applies:
            return sent, own
        new = self.sweep.apply(params, {**changes, **own})
        return sent, (new, stays_finite(_only(params, new), new))

    def _turn(self, _: None, batch: Batch, params: Params, values: Values, targets: Batches) -> Any:
        kept = self.sweep.forward(self.nodes, params, values, batch)
        loss = self.sweep.loss(values, targets, batch).sum()
        return loss, self._backward(None, batch, params, values, kept, self.sweep.ask(targets), {})


class Mixed(Runner):
    name = "mixed"

    def __init__(self, graph: Graph, dtype: Any) -> None:
        super().__init__(graph, dtype)
        self.sweep = CheckedSweep(graph, eager=False)
        runs = itertools.groupby(self.sweep.everything, lambda i: graph.nodes[i].box.traceable)
        self._runs = [_Run(self.sweep, list(nodes), traceable) for traceable, nodes in runs]
        self._traced_keys = [key for key, node in graph.owners.items() if node.box.traceable]
        for run in self._runs:
            if run.traceable and run.returns:
                run.applies = True
                break
        # The loss reads the outputs, and the wires that joins and splits made them from.
        self._loss_wires = self.sweep.loss_wires()
        numeric = self.sweep.loss_is_traceable
        self._loss: Callable[..., Array] = self.sweep.loss
        if numeric:
            self._loss = jax.jit(self._loss)
        self._turns = numeric and bool(self._runs) and self._runs[-1].traceable

    def pack(self, params: Params) -> Any:
        return {**params, **jax.device_put(_only(params, self._traced_keys))}

    def step(self, state: Any, data: Examples) -> tuple[Any, Array]:
        batch = data.batch(self.dtype, training=True)
        runs = self._runs[:-1] if self._turns else self._runs
        values, residuals = self._forward(runs, state, data.inputs, batch, keep=True)
        messages = self.sweep.ask(data.targets)
        new = dict(state)
        changes: dict[bool, dict[int, Any]] = {True: {}, False: {}}

        def own(run: _Run) -> Params:
            return _only(state, self._traced_keys if run.applies else run.keys)

        def record(run: _Run, sent: Any, result: Any) -> None:
            messages.update(sent)
            if not run.applies:
                changes[run.traceable].update(result)
            elif np.asarray(result[1]):
                new.update(result[0])
            else:
                raise Diverged

        if self._turns:
            last = self._runs[-1]
            seen = _only(values, (*last.inputs, *self._loss_wires))
            loss, result = last.turn(None, last.told(batch), own(last), seen, data.targets)
            record(last, *result)
        else:
            loss = self._measure(values, data.targets, batch)
        loss = np.asarray(loss).sum()
        if not np.isfinite(loss):
            raise Diverged
        for run, kept in zip(reversed(runs), reversed(residuals), strict=True):
            if run.returns:
                found = _only(values, run.made), kept, _only(messages, run.made)
                earlier = changes[True] if run.applies else {}
                record(run, *run.backward(None, run.told(batch), own(run), *found, earlier))
        new.update(self.sweep.apply(state, changes[False]))
        return new, loss

    def predict(self, state: Any, inputs: Batches, rows: int) -> Batches:
        values, _ = self._forward(self._runs, state, inputs, Batch(rows, self.dtype), keep=False)
        return tuple(values[w] for w in self.graph.outputs)

    def losses(self, state: Any, data: Examples) -> Array:
        batch = data.batch(self.dtype)
        values, _ = self._forward(self._runs, state, data.inputs, batch, keep=False)
        return self._measure(values, data.targets, batch)

    def _measure(self, values: Values, targets: Batches, batch: Batch) -> Array:
        told = _traced(batch) if self.sweep.loss_is_traceable else batch
        return self._loss(_only(values, self._loss_wires), targets, told)

    def _forward(
        self, runs: list[_Run], state: Any, inputs: Batches, batch: Batch, keep: bool
    ) -> tuple[Values, list[Any]]:
        values, residuals = dict(zip(self.graph.inputs, inputs, strict=True)), []
        for run in runs:
            own = _only(state, run.keys), _only(values, run.inputs)
            made, kept = run.forward(keep, run.told(batch), *own)
            # A host part could hide a NaN or take it for a missing value, so find its cause now.
            if not all_finite(_only(made, run.to_host)) and all_finite(own[1]):
                CheckedSweep(self.graph).forward(run.nodes, *own, batch, keep=False)
            values.update(made)
            residuals.append(kept)
        return values, residuals
