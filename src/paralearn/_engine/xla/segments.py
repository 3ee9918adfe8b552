"""A step in segments: runs of consecutive parts that are all compiled, or all on the host.

A call into XLA costs more than a small part does, so a step makes few. A last segment goes forward,
measures the loss and comes back in one, and each segment's way back also applies its updates. Rows
are shared among the devices within a segment, and gathered between segments.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..._base.arrays import Array, Tree, all_finite, to_host
from ..._diagram.boxes import Batch, Regroup
from ..._diagram.checked import CheckedSweep
from ..._diagram.graph import Graph
from ..._diagram.parameters import Params
from ..._diagram.sweep import Sweep
from ..._diagram.values import Batches
from ..jitted import Jitted
from ..runner import Diverged, Examples
from .devices import OneDevice
from .loop import stays_finite

Values = dict[int, Tree]

#: XLA's time to compile grows faster than the number of boxes, so a longer run is cut.
MOST_BOXES = 400


def _only(mapping: dict[Any, Any], keys: Iterable[Any]) -> dict[Any, Any]:
    return {key: mapping[key] for key in keys if key in mapping}


def runs_of(graph: Graph) -> Iterator[tuple[list[int], bool]]:
    """Each segment's nodes, and whether it is compiled. Joins and splits alone are not worth it."""
    nodes = graph.nodes
    for traceable, group in itertools.groupby(range(len(nodes)), lambda i: nodes[i].box.traceable):
        run = list(group)
        if not traceable or all(isinstance(nodes[i].box, Regroup) for i in run):
            yield run, False
        else:
            size = MOST_BOXES // 2 if len(run) > MOST_BOXES else len(run)
            yield from ((run[i : i + size], True) for i in range(0, len(run), size))


class _Segment:
    def __init__(self, sweep: Sweep, nodes: list[int], compiled: bool, devices: OneDevice) -> None:
        self.sweep, self.nodes, self.compiled, graph = sweep, nodes, compiled, sweep.graph
        self._devices = devices if compiled else OneDevice()
        self.keys = [key for i in nodes if (key := graph.keys[i]) is not None]
        self.made = [w for i in nodes for w in graph.nodes[i].outputs]
        made, own = set(self.made), set(nodes)
        self.inputs = [w for i in nodes for w in graph.nodes[i].inputs if w not in made]
        leaving = (w for w in self.made if compiled and w in graph.readers)
        self.to_host = [w for w in leaving if not graph.nodes[graph.readers[w]].box.traceable]
        #: The wires that it makes and that are read elsewhere.
        self.outputs = [w for w in self.made if graph.readers.get(w) not in own]
        #: Whether it learns, or passes messages to a part that does.
        self.returns = any(sweep.learns[i] for i in nodes) or bool(sweep.wanted & set(self.inputs))
        #: The nodes whose changes it applies, which may lie in later segments, and their keys.
        self.applies: list[int] = []
        self.applied: list[str] = []
        wrap: Callable[..., Any] = Jitted if compiled else lambda function, _: function
        self.forward = wrap(self._forward, devices.place)
        self.backward = wrap(self._backward, devices.place)
        self.turn = wrap(self._turn, devices.place)

    def told(self, batch: Batch) -> Batch:
        """Without what only host parts are told, which would compile anew for each data set."""
        return batch._replace(data_rows=None, data_mark=None) if self.compiled else batch

    def _forward(self, keep: bool, batch: Batch, params: Params, values: Values) -> Any:
        batch, values = self._devices.share((batch, values))
        residuals = self.sweep.forward(self.nodes, params, values, batch, keep)
        shown = {*self.outputs, *self.sweep.loss_wires()} if self.compiled else ()
        made = _only(values, self.made if keep or not self.compiled else shown)
        return made | self._devices.replicate(_only(made, shown)), residuals

    def _backward(
        self, _: None, batch: Batch, params: Params, values: Values, kept: Any, *later: Any
    ) -> Any:
        """The messages sent, the changes left to apply, the new states, and their health."""
        batch, messages = self._devices.share((batch, later[0]))
        changes = later[1] | self.sweep.backward(self.nodes, params, values, kept, messages, batch)
        new = self.sweep.apply(params, {i: changes.pop(i) for i in self.applies})
        healthy = stays_finite(_only(params, new), new) if self.compiled else True
        return self._devices.replicate((_only(messages, self.inputs), changes, new, healthy))

    def _turn(self, _: None, batch: Batch, params: Params, values: Values, targets: Batches) -> Any:
        batch, values, targets = self._devices.share((batch, values, targets))
        kept = self.sweep.forward(self.nodes, params, values, batch)
        loss = self._devices.replicate(self.sweep.loss(values, targets, batch).sum())
        return loss, self._backward(None, batch, params, values, kept, self.sweep.ask(targets), {})


class Segments:
    def __init__(self, graph: Graph, dtype: Any, devices: OneDevice) -> None:
        self._graph, self._dtype = graph, dtype
        self._sweep = sweep = CheckedSweep(graph, eager=False)
        self._segments = [_Segment(sweep, *run, devices) for run in runs_of(graph)]
        # Tied or coupled parts are updated together, by the last of their segments to come back.
        together = {key: keys for keys in graph.couplings for key in keys}
        appliers: dict[str, _Segment] = {}
        for segment in self._segments:
            for i in filter(sweep.learns.__getitem__, segment.nodes):
                keys = together.get(key := str(graph.keys[i]), [key])
                if keys[0] not in appliers:
                    appliers[keys[0]] = segment
                    segment.applied += keys
                appliers[keys[0]].applies.append(i)
        self._loss_wires = sweep.loss_wires()
        self._turns = sweep.loss_is_traceable and any(s.compiled for s in self._segments[-1:])

    def step(self, params: Params, data: Examples) -> tuple[Params, Array]:
        batch, new = data.batch(self._dtype, training=True), dict(params)
        segments = self._segments[:-1] if self._turns else self._segments
        values, residuals = self._forward(segments, params, data.inputs, batch, keep=True)
        messages, changes = self._sweep.ask(data.targets), dict[int, Any]()

        def own(segment: _Segment) -> tuple[Batch, Params]:
            return segment.told(batch), _only(params, segment.keys + segment.applied)

        def record(sent: Any, left: Any, states: Params, healthy: Array) -> None:
            if not healthy:
                raise Diverged
            messages.update(sent), changes.update(left), new.update(states)

        if self._turns:
            last = self._segments[-1]
            seen = _only(values, (*last.inputs, *self._loss_wires))
            loss, result = last.turn(None, *own(last), seen, data.targets)
            record(*result)
        else:
            loss = self._measure(values, data.targets, batch).sum()
        if not np.isfinite(loss := np.asarray(loss)):
            raise Diverged
        for segment, kept in zip(reversed(segments), reversed(residuals), strict=True):
            if segment.returns:
                later = _only(messages, segment.outputs), _only(changes, segment.applies)
                made = _only(values, segment.made)
                record(*segment.backward(None, *own(segment), made, kept, *later))
        return new, loss

    def predict(self, params: Params, inputs: Batches, batch: Batch) -> Batches:
        values, _ = self._forward(self._segments, params, inputs, batch, keep=False)
        return tuple(values[w] for w in self._graph.outputs)

    def losses(self, params: Params, data: Examples) -> Array:
        batch = data.batch(self._dtype)
        values, _ = self._forward(self._segments, params, data.inputs, batch, keep=False)
        return self._measure(values, data.targets, batch)

    def _measure(self, values: Values, targets: Batches, batch: Batch) -> Array:
        with np.errstate(all="ignore"):  # The caller looks for what is not finite.
            return self._sweep.loss(to_host(_only(values, self._loss_wires)), targets, batch)

    def _forward(
        self, segments: list[_Segment], params: Params, inputs: Batches, batch: Batch, keep: bool
    ) -> tuple[Values, list[Any]]:
        values, residuals = dict(zip(self._graph.inputs, inputs, strict=True)), []
        for segment in segments:
            own = _only(params, segment.keys), _only(values, segment.inputs)
            made, kept = segment.forward(keep, segment.told(batch), *own)
            # A host part could hide a NaN or take it for a missing value, so find its cause now.
            if (
                segment.to_host
                and not all_finite(_only(made, segment.to_host))
                and all_finite(own[1])
            ):
                states, given = to_host(own)
                CheckedSweep(self._graph).forward(segment.nodes, states, given, batch, keep=False)
            values.update(made)
            residuals.append(kept)
        return values, residuals
