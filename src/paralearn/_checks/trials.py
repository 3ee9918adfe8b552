"""The checks on one part."""

import math
from collections.abc import Callable
from typing import Any, cast

import jax
import numpy as np

from .._base import arrays
from .._category.gradient import Gradient
from .._diagram.boxes import Batch
from .._diagram.checked import CheckedSweep
from .._diagram.error import row_sums
from .._diagram.messages import Slope, as_request
from .._diagram.parameters import Params
from .compare import SEALED, difference, record
from .probe import Outcome, Probe, Rows
from .report import Fault
from .stand_ins import reference_of

# A batch may sum in another order, or iterate for longer, than one row.
_TOLERANCE = 1e-3
_ROWS_COMPARED = 8
# How many standard errors make a trend, as opposed to luck.
_TREND = 2.5


class Skip(Exception):
    """A check cannot be run, for the reason given."""


class Trials:
    """One part at one state. Each check raises a `Fault` or a `Skip`, or passes."""

    def __init__(self, probe: Probe, params: Params, rows: Rows) -> None:
        self.probe, self.box, self.params, self.rows = probe, probe.box, params, rows
        self.singles = [rows.take([i]) for i in range(rows.size)]
        try:
            self.steps = [probe.step(params, row) for row in self.singles]
        except Fault as fault:
            if not self.box.buffer_keys or fault.check != "runs":
                raise
            # A part that keeps statistics of its rows may refuse to learn from one alone.
            self.singles, self.steps = [rows], [probe.step(params, rows)]
        self.outputs = probe.predict(params, rows)
        self.whole = probe.step(params, rows)

    def _fault(self, check: str, problem: str, rows: Rows) -> Fault:
        return Fault(check, problem, self.probe.example(self.params, rows))

    def arguments(self) -> None:
        # Every run of the probe has made this check already, as far as it can see.
        if any(leaf is SEALED for leaf in arrays.leaves(self.probe.state(self.params))):
            raise Skip("its state holds an object that cannot be looked inside, such as a lock")

    def randomness(self) -> None:
        probe, params = self.probe, self.params
        advice = "; keep any random state in p"
        pairs = [*zip(self.singles, self.steps, strict=True)][:_ROWS_COMPARED]
        for rows, first in (*pairs, (self.rows, self.whole)):
            again = probe.step(params, rows)
            predicted = [record(probe.predict(params, rows)) for _ in range(2)]
            for role, old, new in (
                ("implement", predicted[0], predicted[1]),
                ("implement", record(first.outputs), record(again.outputs)),
                ("request", record(first.requests), record(again.requests)),
                ("update", probe.state(first.params), probe.state(again.params)),
            ):
                # Threads may add in any order, which moves the last digit.
                if change := difference(old, new, 4 * np.finfo(probe.dtype).eps):
                    problem = f"its {role} differs between two equal calls ({change})"
                    raise self._fault("randomness", problem + advice, rows)
        row = self.singles[0]
        if self.box.traceable and probe.program(params, row) != probe.program(params, row):
            problem = "it compiles to another program each time, so it draws numbers outside JAX"
            raise self._fault("randomness", problem + advice, row)

    def batches(self) -> None:
        plain = self._reference()
        compared = [(i, self.rows.take([i])) for i in range(_ROWS_COMPARED)]

        def agree(role: str, many: Any, one: Callable[[Rows], Any]) -> None:
            for i, row in compared:
                own = record(arrays.take(many, slice(i, i + 1)))
                if change := difference(own, record(one(row)), _TOLERANCE):
                    problem = f"its {role} on a batch and on row {i} alone disagree: {change}"
                    raise self._fault("batches", problem, self.rows)

        alone = plain or self.probe
        agree("implement", self.outputs, lambda row: alone.predict(self.params, row))
        if plain or not self._varies_by_row():
            agree("request", self.whole.requests, lambda row: alone.step(self.params, row).requests)
        elif not self.box.trains:  # A function's slopes come from JAX, and need no second look.
            raise Skip("a row's request depends on its place in the batch, so none were compared")
        if plain and plain.box != self.box:
            self._batch_update(plain)

    def _reference(self) -> Probe | None:
        if (plain := reference_of(self.box)) is None:
            return None
        graph = self.probe.sweep.graph.map(lambda box: plain if box is self.box else box)
        return Probe(CheckedSweep(graph, requests=True), self.probe.index, self.probe.dtype)

    def _varies_by_row(self) -> bool:
        """Whether equal rows get unequal requests in training, as under dropout or sampling."""
        if len(self.singles) == 1:
            return True
        copies = self.probe.step(self.params, self.rows.take([0] * self.rows.size))
        shifted = arrays.take(copies.requests, np.roll(np.arange(self.rows.size), 1))
        return bool(
            difference(record(copies.requests), record(shifted), _TOLERANCE / 10)
            or difference(record(self.whole.outputs), record(self.outputs), _TOLERANCE)
        )

    def _batch_update(self, plain: Probe) -> None:
        state = self.probe.state
        alone = [state(plain.step(self.params, row).params) for row in self.singles]
        for row, step, expected in zip(self.singles, self.steps, alone, strict=True):
            if change := difference(state(step.params), expected, _TOLERANCE / 100):
                problem = f"its batch_update on one row is not its update: {change}"
                raise self._fault("batches", problem, row)
        found, start = state(self.whole.params), state(self.params)
        in_turn = state(plain.step(self.params, self.rows).params)
        pooled = (_pooled(share, found, start, *alone) for share in (1 / len(alone), 1))
        changes = [difference(found, other, _TOLERANCE / 100) for other in (in_turn, *pooled)]
        if all(changes):
            problem = (
                "its batch_update is not its update on each row in turn, nor the mean or the sum "
                f"of the rows' updates: {changes[0]}"
            )
            raise self._fault("batches", problem, self.rows)

    def weights(self) -> None:
        probe, params, half = self.probe, self.params, self.rows.size // 2
        weights = np.repeat(np.array([2, 0], probe.dtype), half)
        rows, others = (
            some._replace(weights=weights)
            for some in (self.rows, self.rows.take([*range(half)] * 2))
        )
        step, other = probe.step(params, rows), probe.step(params, others)

        def learned(step: Outcome) -> Any:
            # A host part may keep rows that it does not learn from.
            state = probe.state(step.params) if self.box.traceable else None
            return {"output": record(probe.predict(step.params, self.rows)), "p": state}

        if change := difference(learned(step), learned(other), _TOLERANCE / 100):
            raise self._fault("weights", f"rows of weight 0 change what it learns: {change}", rows)
        # Where rows mix, weights change the outputs, and so the requests too.
        mixes = difference(record(step.outputs), record(self.whole.outputs), _TOLERANCE)
        change = difference(record(step.requests), record(self.whole.requests), _TOLERANCE)
        if change and not mixes:
            problem = f"weights change its requests, and must scale only its update: {change}"
            raise self._fault("weights", problem, rows)

    def buffers(self) -> None:
        box, key = self.box, self.probe.key or ""
        old, new = self.params[key], self.whole.params[key]
        batch = Batch(self.rows.size, self.probe.dtype, training=True)
        proposed = [box.next_buffers(old, self.rows.inputs, batch)]
        if change := difference(record(new), record(box.with_buffers(new, proposed)), 1e-5):
            problem = f"after a step, its buffers are not what its forward pass gave: {change}"
            raise self._fault("buffers", problem, self.rows)
        if not difference(record(old), record(box.with_buffers(old, proposed))):
            raise Skip(f"learning from {self.rows.size} rows did not move its buffers")

    def descent(self) -> None:
        probe = self.probe
        if not any(wire.numeric for wire in self.box.cod):
            raise Skip(f"there is no distance on {self.box.cod}")
        pairs = zip(self.singles, self.steps, strict=True)
        alone = np.concatenate([self._rise(row, step) for row, step in pairs])
        together = self._rise(self.rows, self.whole)
        if not np.isfinite([alone, together]).all():
            raise Skip("its error is not finite on the sampled targets; pass examples")
        if not alone.any() and not together.any():
            raise Skip(f"learning from {self.rows.size} rows did not change its output")
        # One row can overshoot where a batch would not, and a batch can forget its early rows.
        if min(alone.mean(), together.mean()) < 0:
            return
        for rises in (alone, together):
            if _trends_up(rises):
                problem = (
                    f"its update moves away from the target on {np.sum(rises > 0)} of {len(rises)} "
                    f"rows, adding {rises.mean():.3g} to the error on average; check its sign, and "
                    "that its step is not too large"
                )
                rows = self.singles[int(rises.argmax())] if rises is alone else self.rows
                raise Fault("descent", problem, probe.example(self.params, rows))

    def _rise(self, rows: Rows, step: Outcome) -> np.ndarray:
        """What the step added to each row's error; to first order, where it was sent a slope.

        For an adversary, it is what the step took away.
        """
        outputs = (self.probe.predict(params, rows) for params in (self.params, step.params))
        total = np.zeros(rows.size)
        ends = zip(self.box.cod, self.probe.errors, rows.messages or (), *outputs, strict=True)
        for wire, error, message, old, new in ends:
            if isinstance(message, Slope):
                # In a wire's own error, the slope toward a nearby value is the way back from it.
                back = arrays.floats(wire.reads(None).slope(old, new))
                pairs = zip(arrays.floats(message.value), back, strict=True)
                total -= np.asarray(sum(row_sums(slope * way) for slope, way in pairs))
            elif wire.numeric:
                b = as_request(message, old, wire, error)
                total += np.asarray(error.value(new, b) - error.value(old, b))
        ascends = self.box.trains and cast(Gradient, self.box).optimizer.ascends
        return -total if ascends else total


def _trends_up(rises: np.ndarray) -> bool:
    signs = np.sign(rises)
    mostly = signs.sum() > _TREND * math.sqrt(np.count_nonzero(signs))
    return bool(mostly or rises.mean() > _TREND * rises.std() / math.sqrt(len(rises)))


def _pooled(share: float, *states: Any) -> Any:
    """From the state found, the first state and each row's: `share` of every row's own update."""

    def pool(found: Any, old: Any, *news: Any) -> Any:
        numbers = any(map(arrays.is_float, (old, *news)))
        return old + share * sum(new - old for new in news) if numbers else found

    try:
        return jax.tree.map(pool, *states) if arrays.floats(states) else None
    except (TypeError, ValueError):  # The states have unlike shapes.
        return None
