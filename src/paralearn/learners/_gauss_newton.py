"""Damped Gauss-Newton steps for a function that can only be called.

Nudging the parameters shows how every output responds, which is far more than one loss would say.
Each round measures that Jacobian, and then tries a few steps in a trust region (Levenberg, 1944;
Marquardt, 1963). Positions are in units of each parameter's scale.

A batch that is only part of the data is weighed against the curvature of the rows before it, as
in an extended Kalman filter. With all the data in the batch, a search that has settled sends a
scout from somewhere else, which takes over if it finds a lower error.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

#: The fewest calls of a round that are kept for trying steps.
TRIES = 3
# The widths of nudge, taken in turn whenever a round gains little. Each is a longest nudge, in
# units of sigma, and the change that a nudge should make to the outputs, in units of the present
# misfit. Wide ones see over rounding and noise, and fine ones follow a narrow curved valley.
_WIDTHS = (1.0, 0.5), (0.02, 0.02), (2.0, 3.0)


class Point(NamedTuple):
    position: np.ndarray
    outputs: np.ndarray
    loss: float


class Problem(NamedTuple):
    #: The point at a position, or None if the function fails there.
    evaluate: Callable[[np.ndarray], Point | None]
    #: The loss's slope and curvature in each output.
    derivatives: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    low: np.ndarray
    high: np.ndarray
    sigma: float


@dataclass
class Memory:
    """What one step leaves for the next."""

    #: Of the loss in the parameters, and the squared misfit, as means over the remembered `rows`.
    curvature: np.ndarray
    #: The scout's position; empty if none is out.
    scout: np.ndarray
    misfit: float = 0.0
    rows: float = 0.0
    radius: float = 0.25
    #: Counts the changes of width, the rounds in a row that gained little, and the scouts.
    width: int = 0
    idle: int = 0
    scouts: int = 0
    #: The best point's loss. If that changes between steps, so has the problem.
    loss: float = 0.0

    @staticmethod
    def blank(size: int) -> "Memory":
        return Memory(np.zeros((size, size)), np.zeros(0))


def bounded_step(
    curvature: np.ndarray, slope: np.ndarray, radius: float, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """About the best step of a quadratic, no longer than `radius` and between `low` and `high`."""
    step, free = np.zeros(len(slope)), ~(((low >= 0) & (slope > 0)) | ((high <= 0) & (slope < 0)))
    while free.any():
        values, vectors = np.linalg.eigh(curvature[np.ix_(free, free)])
        pull = vectors.T @ (slope + curvature @ np.where(free, 0, step))[free]
        most = np.linalg.norm(pull) / radius + 1e-300
        dampings = most * np.geomspace(1e-14, 1, 100)[:, None]
        steps = pull / (values.clip(0) + dampings)
        fitting = np.linalg.norm(steps, axis=1) <= radius * 1.001
        step[free] = -vectors @ steps[fitting.argmax()]
        with np.errstate(all="ignore"):
            reach = np.where(free & (step != 0), np.where(step > 0, high, low) / step, np.inf)
        if reach.min() >= 1:
            break
        first = reach.argmin()  # The first bound that it meets holds that parameter.
        step[first], free[first] = step[first] * reach[first], False
    return step


class Search:
    """One step: `run` spends exactly `calls`, and leaves the new `best` point and `memory`."""

    def __init__(
        self, problem: Problem, best: Point, memory: Memory, calls: int, rng: np.random.Generator
    ) -> None:
        self.problem, self.best, self.calls, self.rng = problem, best, calls, rng
        self.memory, self.origin, self.size = replace(memory), best.position, len(best.position)
        self.stiffness, self.alone = 0 * memory.curvature, True

    def run(self, rows: int, past: float) -> None:
        """Learn from a batch of `rows`, weighed against `past` earlier rows."""
        memory, old = self.memory, replace(self.memory)
        self.stiffness, self.alone = memory.curvature * past / rows, not past
        steady = self.alone and abs(self.best.loss - memory.loss) <= 1e-6 * abs(memory.loss)
        here = self._visit(memory.scout) if steady and len(memory.scout) else None
        here = here or self.best
        while self.calls:
            if steady and memory.idle >= self._patience(here) and self.calls > self.size + TRIES:
                here = self._send_scout()
            rounds = max(1, self.calls // (self.size + TRIES + 1))
            here = self._round(here, self.calls - self.calls // rounds)
            share = rows / (rows + past)
            memory.curvature = share * memory.curvature + (1 - share) * old.curvature
            memory.misfit = share * memory.misfit + (1 - share) * old.misfit
        memory.scout = np.zeros(0) if here is self.best else here.position
        memory.loss, memory.rows = self.best.loss, rows + past

    def _patience(self, here: Point) -> int:
        return len(_WIDTHS) if self._contends(here) else 2

    def _contends(self, here: Point) -> bool:
        return here.loss - self.best.loss <= abs(self.best.loss)

    def _score(self, point: Point) -> float:
        moved = point.position - self.origin
        return point.loss + moved @ self.stiffness @ moved / 2

    def _visit(self, position: np.ndarray) -> Point | None:
        self.calls -= 1
        point = self.problem.evaluate(position.clip(self.problem.low, self.problem.high))
        # With part of the data, the lowest of many nudges would mostly be luck.
        if point and self.alone and point.loss < self.best.loss:
            self.best = point
        return point

    def _send_scout(self) -> Point:
        """In turn: from anywhere, with a few parameters drawn afresh, and from the best point."""
        memory, centre = self.memory, self.best.position
        low = np.where(np.isfinite(self.problem.low), self.problem.low, centre - 1)
        high = np.where(np.isfinite(self.problem.high), self.problem.high, centre + 1)
        kind = memory.scouts % 3
        memory.scouts, memory.idle, memory.width, memory.radius = memory.scouts + 1, 0, 0, 0.25
        if kind == 2:
            return self.best
        memory.curvature = 0 * memory.curvature
        drawn = self.rng.permutation(self.size) < (self.size if kind else -(-self.size // 4))
        anywhere = low + (high - low) * self.rng.beta(2, 2, self.size)
        return self._visit(np.where(drawn, anywhere, centre)) or self.best

    def _round(self, here: Point, spare: int) -> Point:
        """Measure the Jacobian and try steps, until only `spare` calls are left."""
        memory, before, leading = self.memory, self._score(here), here is self.best
        slope, bends = self.problem.derivatives(here.outputs)
        misfit = float(np.sum(slope**2 / np.where(bends > 0, bends, np.inf)))
        memory.misfit = misfit if self.alone else max(misfit, memory.misfit)
        jacobian, lowest = self._jacobian(here, self.calls - spare)
        memory.curvature = (jacobian * bends) @ jacobian.T
        here = self._steps(here, jacobian, spare)
        if self.alone and lowest.loss < here.loss:
            here = lowest
        if leading:
            self.best = here
        if before - self._score(here) > (0.01 if self._contends(here) else 0.05) * abs(before):
            memory.idle = 0
        else:
            memory.idle, memory.width = memory.idle + 1, memory.width + 1
            memory.radius = max(memory.radius, 0.05)
        return here

    def _jacobian(self, here: Point, calls: int) -> tuple[np.ndarray, Point]:
        """Each parameter's effect on each output, and the lowest point met in measuring that."""
        memory, (_, _, low, high, sigma) = self.memory, self.problem
        widths = _WIDTHS if self.alone and self._contends(here) else _WIDTHS[::2]
        longest, change = widths[memory.width % len(widths)]
        # Along the axes of the last curvature, so that a faint effect is not lost beside a strong.
        values, axes = np.linalg.eigh(memory.curvature)
        lengths = np.full(self.size, longest * sigma)
        felt = values * lengths**2 > change**2 * memory.misfit
        lengths[felt] = (change * np.sqrt(memory.misfit / values[felt])).clip(1e-7)
        nudges = list((axes * lengths * self.rng.choice([-1, 1], self.size)).T)

        def overshoot(nudge: np.ndarray) -> float:
            return np.abs((end := here.position + nudge) - end.clip(low, high)).sum()

        nudges = [min(nudge, -nudge, key=overshoot) for nudge in nudges]
        nudges += [-nudge for nudge in nudges[: max(0, calls - self.size - TRIES - 2)]]
        points = []
        for i in range(calls - 1):
            if i == len(nudges):
                break
            end = here.position + nudges[i]
            if point := self._visit(2 * end.clip(low, high) - end):  # Reflected at a bound.
                points.append(point)
            else:
                nudges.append(-nudges[i] / 2)
        if not points:
            return np.zeros((self.size, len(here.outputs))), here
        moves = np.array([point.position - here.position for point in points])
        rises = np.array([point.outputs - here.outputs for point in points])
        # An output that blows up says only that the next nudge must be far shorter.
        most = 1e3 * (np.abs(here.outputs).max() + np.sqrt(memory.misfit)) or np.inf
        rises = rises.clip(-most, most)
        norms = np.linalg.norm(moves, axis=1, keepdims=True) + 1e-300
        jacobian = np.linalg.pinv(moves / norms, 1e-3) @ (rises / norms)
        return jacobian, min(points, key=lambda point: point.loss)

    def _steps(self, here: Point, jacobian: np.ndarray, spare: int) -> Point:
        memory, (_, derivatives, low, high, _) = self.memory, self.problem
        curvature, start, radius = memory.curvature + self.stiffness, here, memory.radius
        kept = None
        while self.calls > spare:
            slope = jacobian @ derivatives(start.outputs)[0]
            slope += self.stiffness @ (start.position - self.origin)
            # At a bound one parameter often mutes others, so only a settling search goes there.
            settling = memory.width and self._score(here) <= self.best.loss
            room = (1 if settling else 0.6) * (np.array([low, high]) - start.position)
            step = bounded_step(curvature, slope, radius, *room)
            length, point = float(np.linalg.norm(step)), self._visit(start.position + step)
            if point and self._score(point) < self._score(here):
                foreseen = -(slope @ step + step @ curvature @ step / 2)
                if start is not here:
                    radius = max(radius, float(np.linalg.norm(point.position - here.position)))
                elif self._score(here) - self._score(point) > 0.5 * foreseen:
                    radius = max(radius, 2 * length)
                here = start = point
                kept = max(kept or 0, radius)
            elif point and start is here and self.calls > spare:
                # A step along a curved valley climbs its side, and one more comes back down.
                start, radius = point, max(length / 2, 1e-9)
            else:
                start, radius = here, max((radius if start is not here else length) / 2, 1e-9)
        memory.radius = float(min(kept or radius, 1e3))
        return here
