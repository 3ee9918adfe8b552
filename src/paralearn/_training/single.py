"""Single examples, by the quickest way that gives the same result as a batch of one."""

from typing import Any, cast

import numpy as np

from .._base.exceptions import blame
from .._diagram import values
from .._diagram.graph import Graph
from .._diagram.parameters import Params
from .._diagram.spaces import R
from .._engine.runner import Examples, OneRow, Runner
from ..protocol import Flank
from . import data as reading
from .ends import keys_in
from .trainer import Trainer


def learn_row(trainer: Trainer, a: Any, b: Any, weights: np.ndarray | None) -> None:
    short_cut, state = trainer.short_cut
    if weights is None and state is trainer.now.state and short_cut.learn(a, b):
        return
    if type(a) is dict and (flanked := _flanked(trainer)) is not None:
        flanked.learn(a, b, weights)
        return
    example = reading.read_example(trainer.graph, a, b, trainer.dtype)._replace(weights=weights)
    if not trainer.one_row(training=True).learn_example(example):
        runner, _ = trainer.ready(1, 1, training=True)
        trainer.learn(runner, example, np.zeros(1, np.intp), 1, counted=False)


def predict_row(trainer: Trainer, a: Any) -> Any:
    if type(now := trainer.now.state) is FlankedState and type(a) is dict:
        return now.answer(a)
    cod, (short_cut, state) = trainer.graph.cod, trainer.short_cut
    output = short_cut.predict(a) if state is now else None
    if output is None:
        if type(a) is dict and (flanked := _flanked(trainer)) is not None:
            return flanked.answer(a)
        inputs = reading.read_input(trainer.graph, a, trainer.dtype)
        output = trainer.one_row(training=False).predict_example(inputs)
        if output is None:
            return values.row_of(cod, trainer.answers(Examples(inputs, (), 1)), 0)
    return output if type(cod) is R else values.pack(values.split(output, cod.wires))


class Flanks(Runner):
    """The layout of a graph with a `Flank` in front, and perhaps one behind, for single rows."""

    name = "flanks"

    def __init__(self, graph: Graph, dtype: Any, backend: str) -> None:
        self.graph, self.dtype, self.backend = graph, dtype, backend
        first, last = graph.nodes[0], graph.nodes[-1]
        self.front = cast(Flank, first.box)
        ends = isinstance(last.box, Flank) and last is not first and last.outputs == graph.outputs
        self.back = cast(Flank, last.box) if ends and not last.frozen else None
        middle = range(1, len(graph.nodes) - bool(self.back))
        self.inner = graph.cut(middle, first.outputs, last.inputs if self.back else graph.outputs)
        self.keys = keys_in(graph, middle, self.inner)

    @staticmethod
    def of(graph: Graph, dtype: Any, backend: str) -> "Flanks | None":
        if (key := (Flanks, dtype, backend)) not in graph.cache:
            first = graph.nodes[0] if graph.nodes else None
            fits = first and isinstance(first.box, Flank) and first.inputs == graph.inputs
            graph.cache[key] = Flanks(graph, dtype, backend) if fits else None
        return cast(Flanks | None, graph.cache[key])

    def pack(self, params: Params) -> "FlankedState":
        return FlankedState(self, params)

    def unpack(self, state: "FlankedState") -> Params:
        inner, names = state.inner.params(), self.graph.names
        found = {names[-1]: state.back, names[0]: state.front}
        found |= {key: inner[own] for key, own in self.keys.items()}
        return {key: found[key] for key in self.graph.owners}


class FlankedState(OneRow):
    """The states of the two ends, and a trainer of what lies between. It is its own short cut."""

    def __init__(self, flanks: Flanks, params: Params) -> None:
        self._front, self._back, self._names = flanks.front, flanks.back, flanks.graph.names
        self._learns = not flanks.graph.nodes[0].frozen
        self.front, self.back = params[self._names[0]], params.get(self._names[-1])
        inner = {own: params[key] for key, own in flanks.keys.items()}
        self.inner = Trainer(flanks.inner, inner, flanks.dtype, flanks.backend, None)
        self._classes = flanks.inner.error_on(flanks.inner.outputs[0]).takes_classes
        self._one_wire = type(flanks.inner.cod) is R
        self.inner.one_row(training=False)  # So that even the first row needs no slow reading.

    def learn(self, a: Any, b: Any, weights: np.ndarray | None = None) -> bool:
        if type(a) is not dict:
            return False
        weight, back, end = 1.0 if weights is None else float(weights[0]), self.back, 0
        try:
            x, front = self._front.read_one(self.front, a, weight if self._learns else 0.0)
            if self._back is not None:
                end = -1
                b, back = self._back.read_one(back, b, weight)
                if not self._classes and type(b) is int:
                    b = np.eye(1, self._back.dom.size, b)[0]
        except Exception as error:
            raise blame(self._names[end], error) from error
        # The ends move on only if the middle does, and then even after Ctrl-C.
        short_cut, state = (inner := self.inner).short_cut
        before = (taken := short_cut.taken)[0]
        try:
            if weights is not None or state is not inner.now.state or not short_cut.learn(x, b):
                learn_row(inner, x, b, weights)
            before = None
        finally:
            if taken[0] != before:
                self.front, self.back = front, back
        return True

    def answer(self, a: Any) -> Any:
        try:
            x, _ = self._front.read_one(self.front, a, 0.0)
        except Exception as error:
            raise blame(self._names[0], error) from error
        short_cut, state = (inner := self.inner).short_cut
        output = short_cut.predict(x) if self._one_wire and state is inner.now.state else None
        if output is None:
            output = predict_row(inner, x)
        return output if self._back is None else self._back.write_one(self.back, output)


def _flanked(trainer: Trainer) -> FlankedState | None:
    if type(state := trainer.now.state) is FlankedState:
        return state
    flanks = Flanks.of(trainer.graph, trainer.dtype, trainer.backend)
    if flanks is None or trainer.devices:
        return None
    flanked: FlankedState = trainer.state_for(flanks)
    trainer.short_cut = flanked, flanked
    return flanked
