"""Runs a rewritten graph behind the original's wires and parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from .._base.arrays import Array
from .._base.exceptions import NonFiniteError
from .._diagram import values
from .._diagram.parameters import Params
from .._diagram.values import Batches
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
        inner = self._inner.one_row(state)
        return _JoinedRow(self, inner) if self._joins_inputs or self._joins_outputs else inner

    def most_rows(self, inputs: Batches) -> int:
        return self._inner.most_rows(inputs)

    def agree(self, steps: int) -> int:
        return self._inner.agree(steps)

    def train(
        self, state: Any, data: Examples, order: np.ndarray, batch_size: int, usual: int = 0
    ) -> tuple[Any, np.ndarray]:
        if type(state) is _Aside:
            new, losses = state.runner.train(state.state, data, order, batch_size, usual)
            return state._replace(state=new), losses
        inputs = _uncut(data.inputs) if self._joins_inputs else data.inputs
        targets = _uncut(data.targets) if self._joins_outputs else data.targets
        if inputs is not None and targets is not None:
            return self._inner.train(
                state, data._replace(inputs=inputs, targets=targets), order, batch_size, usual
            )
        # Join just these rows, and one more, so that one step runs the same program as many.
        rows = self.joined(data.take(np.append(order, order[:1])))
        return self._inner.train(state, rows, np.arange(len(order)), batch_size, usual)

    def predict(self, state: Any, inputs: Batches, rows: int) -> Batches:
        if type(state) is _Aside:
            return state.runner.predict(state.state, inputs, rows)
        joined = _join(inputs) if self._joins_inputs else inputs
        try:
            outputs = self._inner.predict(state, joined, rows)
        except NonFiniteError:  # The plain sweep names the part as it was written.
            return Runner(self.graph, self.dtype).predict(self.unpack(state), inputs, rows)
        if self._joins_outputs:
            return values.split(jax.device_get(outputs[0]), self.graph.cod.wires)
        return outputs

    def losses(self, state: Any, data: Examples) -> Array:
        if type(state) is _Aside:
            return state.runner.losses(state.state, data)
        try:
            return self._inner.losses(state, self.joined(data))
        except NonFiniteError:
            return Runner(self.graph, self.dtype).losses(self.unpack(state), data)

    def joined(self, data: Examples) -> Examples:
        """The same rows on the rewritten graph's wires."""
        inputs = _join(data.inputs) if self._joins_inputs else data.inputs
        targets = _join(data.targets) if self._joins_outputs and data.targets else data.targets
        return data._replace(inputs=inputs, targets=targets)


class _JoinedRow(OneRow):
    def __init__(self, runner: Rewritten, inner: OneRow) -> None:
        self._joined, self._inner = runner.joined, inner
        vars(self).update(learn=inner.learn, predict=inner.predict)  # A flat vector is joined.
        self.taken = inner.taken

    def learn_example(self, data: Examples) -> bool:
        return self._inner.learn_example(self._joined(data))

    def predict_example(self, inputs: Batches) -> np.ndarray | None:
        return self._inner.predict_example(self._joined(Examples(inputs, (), 1)).inputs)


def _uncut(batches: Batches) -> Batches | None:
    return None if (whole := values.uncut(batches)) is None else (whole,)


def _join(batches: Batches) -> Batches:
    return _uncut(batches) or (values.join(batches),)
