"""Runs a rewritten graph behind the original's wires and parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from .._category import values
from .._category.arrays import Array
from .._category.parameters import Params
from .._category.values import Batches
from .rewrites.layered import Uneven
from .rewrites.rewrite import Rewrite
from .runner import Examples, OneRow, Runner


class _Aside(NamedTuple):
    """A state that does not fit the rewrite, in the layout of a runner that it does fit."""

    runner: Runner
    state: Any


class Rewritten(Runner):
    def __init__(self, rewrite: Rewrite, inner: Runner, aside: Callable[[Uneven], Runner]) -> None:
        self.graph, self.dtype, self.name = rewrite.source, inner.dtype, inner.name
        self._rewrite, self._inner, self._aside = rewrite, inner, aside
        self._joins_inputs = len(inner.graph.inputs) != len(self.graph.inputs)
        self._joins_outputs = len(inner.graph.outputs) != len(self.graph.outputs)

    def pack(self, params: Params) -> Any:
        try:
            return self._inner.pack(self._rewrite.pack(params))
        except Uneven as problem:
            runner = self._aside(problem)
            return _Aside(runner, runner.pack(params))

    def unpack(self, state: Any) -> Params:
        if type(state) is _Aside:
            return state.runner.unpack(state.state)
        return self._rewrite.unpack(self._inner.unpack(state))

    def checkpoint(self, state: Any) -> Any:
        if type(state) is _Aside:
            return state._replace(state=state.runner.checkpoint(state.state))
        return self._inner.checkpoint(state)

    def most_steps(self, data: Examples, batch_size: int) -> int:
        return self._inner.most_steps(data, batch_size)

    def one_row(self, state: Any) -> OneRow:
        if type(state) is _Aside:
            return state.runner.one_row(state.state)
        return self._inner.one_row(state)

    def most_rows(self) -> int:
        return self._inner.most_rows()

    def agree(self, steps: int) -> int:
        return self._inner.agree(steps)

    def train(
        self, state: Any, data: Examples, order: np.ndarray, batch_size: int
    ) -> tuple[Any, np.ndarray]:
        if type(state) is _Aside:
            new, losses = state.runner.train(state.state, data, order, batch_size)
            return state._replace(state=new), losses
        return self._inner.train(state, self._examples(data), order, batch_size)

    def predict(self, state: Any, inputs: Batches, rows: int) -> Batches:
        if type(state) is _Aside:
            return state.runner.predict(state.state, inputs, rows)
        outputs = self._inner.predict(state, _join(inputs) if self._joins_inputs else inputs, rows)
        if self._joins_outputs:
            return values.split(jax.device_get(outputs[0]), self.graph.cod.wires)
        return outputs

    def losses(self, state: Any, data: Examples) -> Array:
        if type(state) is _Aside:
            return state.runner.losses(state.state, data)
        return self._inner.losses(state, self._examples(data))

    def _examples(self, data: Examples) -> Examples:
        inputs = _join(data.inputs) if self._joins_inputs else data.inputs
        targets = _join(data.targets) if self._joins_outputs else data.targets
        return Examples(inputs, targets, data.rows)


def _join(batches: Batches) -> Batches:
    return (values.join(batches),)
