"""The back end for diagrams with host parts: each run of traceable parts is compiled whole."""

import itertools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from .._category.arrays import Array, Tree
from .._category.boxes import Batch
from .._category.graph import Graph
from .._category.parameters import Params
from .._category.sweep import Sweep, all_finite
from .._category.values import Batches
from .runner import Diverged, Examples, Runner
from .xla import stays_finite


def _only(mapping: dict[Any, Any], keys: Any) -> dict[Any, Any]:
    return {key: mapping[key] for key in keys if key in mapping}


class _Run:
    """Consecutive nodes that are all traceable, or all on the host."""

    def __init__(self, sweep: Sweep, nodes: list[int], traceable: bool) -> None:
        self.sweep, self.nodes = sweep, nodes
        graph = sweep.graph
        self.keys = [graph.keys[i] for i in nodes]
        self.outputs = [w for i in nodes for w in graph.nodes[i].outputs]
        made = set(self.outputs)
        self.inputs = [w for i in nodes for w in graph.nodes[i].inputs if w not in made]
        self._forward: Callable[..., Any] = self._run_forward
        self._backward: Callable[..., Any] = self._run_backward
        self._to_host: list[int] = []
        if traceable:
            read = (w for w in self.outputs if w in graph.readers)
            self._to_host = [w for w in read if not graph.nodes[graph.readers[w]].box.traceable]
            self._forward = jax.jit(self._forward, static_argnums=(2, 3))
            self._backward = jax.jit(self._backward, static_argnums=4)

    def forward(self, params: Params, values: dict[int, Tree], batch: Batch, keep: bool) -> Any:
        own = _only(params, self.keys), _only(values, self.inputs)
        made, residuals = self._forward(*own, batch, keep)
        # A host part could hide a NaN, or take it for a missing value, so look for its cause now.
        if not all_finite(_only(made, self._to_host)) and all_finite(own[1]):
            Sweep(self.sweep.graph, eager=True).forward(self.nodes, *own, batch, keep=False)
        values.update(made)
        return residuals

    def backward(
        self, params: Params, values: dict[int, Tree], residuals: Any, messages: Any, batch: Batch
    ) -> dict[int, Any]:
        own = _only(params, self.keys), _only(values, self.outputs)
        changes: dict[int, Any]
        changes, sent = self._backward(*own, residuals, _only(messages, self.outputs), batch)
        messages.update(sent)
        return changes

    def _run_forward(
        self, params: Params, values: dict[int, Tree], batch: Batch, keep: bool
    ) -> Any:
        residuals = self.sweep.forward(self.nodes, params, values, batch, keep)
        return _only(values, self.outputs), residuals

    def _run_backward(
        self, params: Params, values: dict[int, Tree], residuals: Any, messages: Any, batch: Batch
    ) -> Any:
        changes = self.sweep.backward(self.nodes, params, values, residuals, messages, batch)
        return changes, _only(messages, self.inputs)


class Mixed(Runner):
    name = "mixed"

    def __init__(self, graph: Graph, dtype: Any) -> None:
        super().__init__(graph, dtype)
        self.sweep = Sweep(graph)
        runs = itertools.groupby(self.sweep.everything, lambda i: graph.nodes[i].box.traceable)
        self._runs = [_Run(self.sweep, list(nodes), traceable) for traceable, nodes in runs]
        self._traced_keys = [key for key, node in graph.owners.items() if node.box.traceable]
        self._apply = jax.jit(self._apply_traced)
        self._loss: Callable[..., Array] = self.sweep.loss
        # The loss reads the outputs, and the wires that joins and splits made them from.
        self._loss_wires = self.sweep.loss_wires()
        if all(graph.wires[w].numeric for w in self._loss_wires):
            self._loss = jax.jit(self._loss, static_argnums=2)

    def step(self, state: Any, data: Examples) -> tuple[Any, Array]:
        batch = Batch(data.rows, self.dtype, training=True)
        values = dict(zip(self.graph.inputs, data.inputs, strict=True))
        residuals = [run.forward(state, values, batch, keep=True) for run in self._runs]
        loss = np.asarray(self._loss(_only(values, self._loss_wires), data.targets, batch)).sum()
        if not np.isfinite(loss):
            raise Diverged
        messages = self.sweep.ask(data.targets)
        traced: dict[int, Any] = {}
        host: dict[int, Any] = {}
        for run, kept in zip(reversed(self._runs), reversed(residuals), strict=True):
            changes = traced if self.graph.nodes[run.nodes[0]].box.traceable else host
            changes.update(run.backward(state, values, kept, messages, batch))
        new = {**state, **self.sweep.apply(state, host)}
        if traced:
            moved, finite = self._apply(_only(state, self._traced_keys), traced)
            if not finite:
                raise Diverged
            new.update(moved)
        return new, loss

    def _apply_traced(self, params: Params, changes: dict[int, Any]) -> tuple[Params, Array]:
        new = self.sweep.apply(params, changes)
        return new, stays_finite(_only(params, new), new)

    def predict(self, state: Any, inputs: Batches, rows: int) -> Batches:
        values = self._values(state, inputs, Batch(rows, self.dtype))
        return tuple(values[w] for w in self.graph.outputs)

    def losses(self, state: Any, data: Examples) -> Array:
        batch = Batch(data.rows, self.dtype)
        values = self._values(state, data.inputs, batch)
        return self._loss(_only(values, self._loss_wires), data.targets, batch)

    def _values(self, state: Any, inputs: Batches, batch: Batch) -> dict[int, Tree]:
        values = dict(zip(self.graph.inputs, inputs, strict=True))
        for run in self._runs:
            run.forward(state, values, batch, keep=False)
        return values
