"""Runs one part of a composite alone, and watches what it does to its arguments."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from .._base import arrays
from .._base.arrays import Array
from .._base.exceptions import NonFiniteError, PartError
from .._diagram import parameters, values
from .._diagram.boxes import Batch
from .._diagram.checked import CheckedSweep
from .._diagram.messages import Message, Request, Slope, as_request
from .._diagram.parameters import Params
from .._diagram.sweep import Sweep
from .._diagram.values import Batches
from .compare import difference, record
from .report import Fault


def as_fault(error: Exception) -> Fault:
    """Sort an exception from a sweep by the check that it fails."""
    cause = error.__cause__ if isinstance(error, PartError) else error
    if isinstance(cause, Fault):
        return Fault(cause.check, cause.problem, cause.example)
    problem = error.problem if isinstance(error, PartError) else f"{type(error).__name__}: {error}"
    if isinstance(error, NonFiniteError):
        return Fault("finite", problem)
    # The sweep's own complaints about a result all start this way.
    return Fault("types" if problem.startswith(("its ", "backward must")) else "runs", problem)


class Rows(NamedTuple):
    """What one part is given: its inputs and, for a step, the messages on its outputs."""

    inputs: Batches
    messages: tuple[Message, ...] | None
    size: int
    weights: Array | None = None

    def take(self, rows: Sequence[int]) -> "Rows":
        inputs, messages = arrays.take((self.inputs, self.messages), np.array(rows))
        return Rows(inputs, messages, len(rows))


class Outcome(NamedTuple):
    outputs: Batches
    requests: Batches
    params: Params


class Probe:
    """Runs node `index` of a sweep on copies, and raises a `Fault` for whatever goes wrong."""

    def __init__(self, sweep: Sweep, index: int, dtype: Any) -> None:
        self.sweep, self.index, self.dtype = sweep, index, dtype
        self.node, self.key = sweep.graph.nodes[index], sweep.graph.keys[index]
        self.box, self.errors = self.node.box, [*map(sweep.graph.error_on, self.node.outputs)]

    def state(self, params: Params) -> Any:
        if self.key is None:
            return {}
        state = params[self.key]
        return record(state if self.box.traceable else self.box.export(state))

    def predict(self, params: Params, rows: Rows) -> Batches:
        with self._guarded(params, rows._replace(messages=None), "predicting") as (own, copies):
            found = dict(zip(self.node.inputs, copies.inputs, strict=True))
            self.sweep.forward([self.index], own, found, Batch(rows.size, self.dtype), keep=False)
            return arrays.to_host(tuple(found[w] for w in self.node.outputs))

    def step(self, params: Params, rows: Rows) -> Outcome:
        with self._guarded(params, rows, "learning") as (own, copies):
            outputs, requests, changed = self._step(self.sweep, own, copies)
            return Outcome(arrays.to_host(outputs), arrays.to_host(requests), {**params, **changed})

    def program(self, params: Params, rows: Rows) -> str:
        """A fresh trace of a step. Python's random numbers end up in it as constants."""
        graph = self.sweep.graph
        sweep = CheckedSweep(graph, requests=True, eager=False)
        keys = next((keys for keys in graph.couplings if self.key in keys), [self.key])
        own = {key: params[key] for key in keys if key is not None}

        def step(own: Params, inputs: Batches, messages: Any) -> Any:
            return self._step(sweep, own, Rows(inputs, messages, rows.size))

        return jax.jit(step).lower(own, rows.inputs, rows.messages).as_text()

    def _step(self, sweep: Sweep, params: Params, rows: Rows) -> tuple[Batches, Batches, Params]:
        node, nodes = self.node, [self.index]
        batch = Batch(rows.size, self.dtype, training=True, weights=rows.weights)
        found = dict(zip(node.inputs, rows.inputs, strict=True))
        messages = dict(zip(node.outputs, rows.messages or (), strict=True))
        residuals = sweep.forward(nodes, params, found, batch)
        changes = sweep.backward(nodes, params, found, residuals, messages, batch)
        sent = (messages[w] for w in node.inputs)
        requests = tuple(m.value for m in sent if isinstance(m, Request | Slope))
        return tuple(found[w] for w in node.outputs), requests, sweep.apply(params, changes)

    @contextlib.contextmanager
    def _guarded(self, params: Params, rows: Rows, doing: str) -> Iterator[tuple[Params, Rows]]:
        try:
            if self.box.traceable:  # JAX's arrays cannot be changed.
                yield params, rows
                return
            keys = [] if self.key is None else [self.key]
            own = {**params, **parameters.snapshot(self.sweep.graph, params, keys)}
            copies = copy.deepcopy(rows)

            def arguments() -> list[Any]:
                return [self.state(own), record(copies.inputs), record(copies.messages)]

            before = arguments()
            with np.errstate(all="ignore"):
                yield own, copies
            for name, old, new in zip("pab", before, arguments(), strict=True):
                if change := difference(old, new):
                    raise Fault("arguments", f"{doing} changes its argument {name}: {change}")
        except Exception as error:
            fault = as_fault(error)
            fault.example = self.example(params, rows)
            raise fault from error

    def example(self, params: Params, rows: Rows) -> dict[str, Any]:
        """The arguments as a user writes them: single values for one row, else batches."""

        def written(space: Any, batches: Batches) -> Any:
            return values.row_of(space, batches, 0) if rows.size == 1 else values.pack(batches)

        example = {"p": params.get(self.key or ""), "a": written(self.box.dom, rows.inputs)}
        if rows.messages is not None:
            try:
                outputs = self.predict(params, rows)
                asked = tuple(map(as_request, rows.messages, outputs, self.box.cod, self.errors))
            except (Fault, ValueError):  # There is no output, or no request, to restate it as.
                example["messages"] = rows.messages
            else:
                example["b"] = written(self.box.cod, arrays.to_host(asked))
        return example if rows.weights is None else example | {"weights": rows.weights}
