"""The checks on one part."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._base import arrays
from .._category.four_functions import FourFunctions
from .._diagram.checked import CheckedSweep
from .._diagram.error import row_sums
from .._diagram.messages import Request, Slope
from .._diagram.parameters import Params
from .._diagram.spaces import R
from .contents import Contents, contents, difference, is_sealed
from .probe import Fault, Outcome, Probe, Rows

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
        self.steps = [probe.step(params, row) for row in self.singles]
        self.outputs = probe.predict(params, rows)
        self.whole = probe.step(params, rows)

    def _fault(self, check: str, problem: str, rows: Rows) -> Fault:
        return Fault(check, problem, self.probe.example(self.params, rows))

    def arguments(self) -> None:
        # Every run of the probe has made this check already, as far as it can see.
        if is_sealed(self.probe.state(self.params)):
            raise Skip("its state holds an object that cannot be looked inside, such as a lock")

    def randomness(self) -> None:
        probe, params = self.probe, self.params
        advice = "; keep any random state in p"
        pairs = [*zip(self.singles, self.steps, strict=True)][:_ROWS_COMPARED]
        for rows, first in (*pairs, (self.rows, self.whole)):
            again = probe.step(params, rows)
            predicted = [contents(probe.predict(params, rows)) for _ in range(2)]
            for role, old, new in (
                ("implement", predicted[0], predicted[1]),
                ("implement", contents(first.outputs), contents(again.outputs)),
                ("request", contents(first.requests), contents(again.requests)),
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
        plain = self._by_rows()
        compared = list(enumerate(self.singles))[:_ROWS_COMPARED]

        def agree(role: str, many: Any, one: Callable[[Rows], Any]) -> None:
            for i, row in compared:
                own = contents(arrays.take(many, slice(i, i + 1)))
                if change := difference(own, contents(one(row)), _TOLERANCE):
                    problem = f"its {role} on a batch and on row {i} alone disagree: {change}"
                    raise self._fault("batches", problem, self.rows)

        agree("implement", self.outputs, lambda row: plain.predict(self.params, row))
        if not isinstance(self.box, FourFunctions) and self._varies_by_row():
            if not self.box.traceable:
                raise Skip("its requests are drawn at random for each row, so were not compared")
        else:
            agree("request", self.whole.requests, lambda row: plain.step(self.params, row).requests)
        if isinstance(self.box, FourFunctions) and self.box.one_update and self.box.batch_update:
            self._batch_update(plain)

    def _by_rows(self) -> Probe:
        """The probe of the same part without the batch functions that have one-row twins."""
        box, graph = self.box, self.probe.sweep.graph
        twins: dict[str, Any] = {
            f"batch_{role}": None
            for role in ("implement", "update", "request")
            if isinstance(box, FourFunctions) and getattr(box, f"one_{role}")
        }
        if not isinstance(box, FourFunctions) or not any(getattr(box, name) for name in twins):
            return self.probe
        plain = dataclasses.replace(box, **twins)
        graph = graph.map(lambda other: plain if other is box else other)
        return Probe(CheckedSweep(graph, requests=True), self.probe.index, self.probe.dtype)

    def _varies_by_row(self) -> bool:
        """Whether equal rows get unequal requests in training, as under dropout or sampling."""
        copies = self.probe.step(self.params, self.rows.take([0] * self.rows.size))
        shifted = arrays.take(copies.requests, np.roll(np.arange(self.rows.size), 1))
        return bool(
            difference(contents(copies.requests), contents(shifted), _TOLERANCE / 10)
            or difference(contents(self.whole.outputs), contents(self.outputs), _TOLERANCE)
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
        pooled = (_pooled(start, alone, found, share) for share in (1 / len(alone), 1))
        changes = [difference(found, other, _TOLERANCE / 100) for other in (in_turn, *pooled)]
        if all(changes):
            problem = (
                "its batch_update is not its update on each row in turn, nor the mean or the sum "
                f"of the rows' updates: {changes[0]}"
            )
            raise self._fault("batches", problem, self.rows)

    def descent(self) -> None:
        probe = self.probe
        if not any(isinstance(wire, R) for wire in self.box.cod):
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
        """What the step added to each row's error; to first order, where it was sent a slope."""
        outputs = (self.probe.predict(params, rows) for params in (self.params, step.params))
        total = np.zeros(rows.size)
        for wire, message, old, new in zip(
            self.box.cod, rows.messages or (), *outputs, strict=True
        ):
            if isinstance(wire, R) and isinstance(message, Slope):
                total += row_sums(message.value * (new - old))
            elif isinstance(wire, R) and isinstance(message, Request):
                error = wire.reads(self.box.error)
                total += np.asarray(
                    error.value(new, message.value) - error.value(old, message.value)
                )
        return total


def _trends_up(rises: np.ndarray) -> bool:
    signs = np.sign(rises)
    mostly = signs.sum() > _TREND * math.sqrt(np.count_nonzero(signs))
    return bool(mostly or rises.mean() > _TREND * rises.std() / math.sqrt(len(rises)))


def _pooled(start: Contents, news: Sequence[Contents], found: Contents, share: float) -> Contents:
    """`found`, with its floats as they would be after `share` of each row's own update."""
    pooled = dict(found)
    for path, old in start.items():
        items: list[Any] = [old, *(new.get(path) for new in news)]
        if all(isinstance(x, np.ndarray) and x.shape == old.shape for x in items) and any(
            x.dtype.kind == "f" for x in items
        ):
            pooled[path] = np.asarray(old + share * sum(x - old for x in items[1:]))
    return pooled if any(pooled.get(path) is not found.get(path) for path in start) else {}
