"""Further trees, each a Newton step towards what some rows were asked for."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from ...errors import Quadratic
from ...protocol import Error
from .bins import Bins
from .forest import fields, forest_of, grid, kernels, total
from .growing import appended
from .kept import Kept

# At the cap, about so many rows decide which tree varies least.
_JUDGING_ROWS = 256
_MOST_HALVINGS = 40
_MOST_NEWTON_STEPS = 12
# On logits, trees share one model of the error until their rates add up to this.
_RATE_OF_A_RUN = 0.3
# A run keeps a few histograms of all the columns, which must stay in the processor's cache.
_MOST_HISTOGRAM_NUMBERS = 2**18
QUADRATIC = Quadratic()


@functools.lru_cache(maxsize=64)
def _on_logits(error: Error) -> bool:
    """Whether outputs stand for probabilities through a sigmoid or a softmax."""
    chances = error.probabilities(np.zeros((1, 2)))
    return chances is not None and bool(np.all(np.asarray(chances) == 0.5))


@functools.lru_cache(maxsize=64)
def _method(error: Error, name: str, m: int) -> Callable[..., Any]:
    """One of an error's functions, compiled if it is JAX's: tracing it takes longer than a tree."""
    function, probe = getattr(error, name), np.full((1, m), 0.5)
    if isinstance(function(probe, probe), jax.Array):
        with contextlib.suppress(jax.errors.JAXTypeError):  # It also uses NumPy, or branches.
            jax.eval_shape(function, probe, probe)
            return jax.jit(function)
    return function


class Plan(NamedTuple):
    """The settings of `trees` that shape each tree."""

    depth: int
    rate: float
    rows: float
    columns: float
    penalty: float
    max_trees: int


@dataclass
class Targets:
    """Each row's request and weight, and the error that reads them."""

    error: Error
    wanted: np.ndarray
    weights: np.ndarray | None

    def weigh(self, values: np.ndarray) -> np.ndarray:
        return values if self.weights is None else (values.T * self.weights).T

    def mean(self, values: np.ndarray) -> np.ndarray:
        return np.average(values, axis=0, weights=self.weights)

    def losses(self, outputs: np.ndarray) -> np.ndarray:
        return self.weigh(self._measure("value", outputs))

    def _measure(self, name: str, outputs: np.ndarray) -> np.ndarray:
        # NumPy sums along short rows slowly, unless they are laid out by columns.
        pair = np.asfortranarray(outputs), np.asfortranarray(self.wanted)
        return np.asarray(_method(self.error, name, outputs.shape[1])(*pair), np.float64)

    def stats(self, outputs: np.ndarray) -> np.ndarray:
        """Each row's slopes, and then its curvatures, in units of a typical row's curvature."""
        error, m = self.error, outputs.shape[1]
        stats = np.empty((len(outputs), 2 * m))
        if error == QUADRATIC:
            stats[:, :m], stats[:, m:] = outputs - self.wanted, 1
            return self.weigh(stats)
        slopes = self._measure("slope", outputs)
        curves = np.abs(self._measure("curvature", outputs))
        if error.no_inverse:
            # Where it is straight, take the parabola that has its lowest point at the label.
            gaps = np.abs(outputs - self.wanted)
            reach = np.maximum(gaps, self.mean(np.sqrt(gaps)) ** 2)
            curves = np.where(curves > 0, curves, np.abs(slopes) / np.where(reach > 0, reach, 1))
        if error.takes_classes and m > 1:
            curves *= m / (m - 1)  # Friedman's allowance for moving all the classes at once.
        if not np.isfinite(slopes).all() or not np.isfinite(curves).all():
            raise FloatingPointError(f"the {error.name} error has no finite slope at its output")
        if not curves.any():
            curves = np.ones_like(curves)
        if not _on_logits(error):
            typical = self.mean(np.sqrt(curves)).mean() ** 2  # A few large ones do not rule it.
        else:
            # Rows that are certain have no curvature, and must not take the penalty with them.
            typical = self.weigh(curves * curves).sum() / self.weigh(curves).sum() or 1.0
        stats[:, :m], stats[:, m:] = slopes / typical, np.maximum(curves / typical, 1e-12)
        return self.weigh(stats)

    def newton(
        self, stats: np.ndarray, found: np.ndarray, rows: np.ndarray, width: int, penalty: float
    ) -> np.ndarray:
        """Each leaf's whole step, from the `stats` of those `rows` that were `found` in it."""
        sums, m = kernels().leaf_sums(found, stats, rows, width), stats.shape[1] // 2
        return -sums[:, :m] / (sums[:, m:] + penalty)

    def safe(
        self,
        outputs: np.ndarray,
        found: np.ndarray,
        steps: np.ndarray,
        add: Callable[..., np.ndarray],
    ) -> np.ndarray:
        """Each leaf's step, halved until it does not raise the error, which `add` sums by leaf."""
        before = self.losses(outputs)
        allowed = add(before + 1e-6 * np.abs(before))
        for _ in range(_MOST_HALVINGS):
            with np.errstate(all="ignore"):
                worse = ~(add(self.losses(outputs + steps.take(found, 0))) <= allowed)
            if not worse.any():
                return steps
            steps = np.where(worse, steps / 2, steps)
        return np.where(worse, 0, steps)

    def best_constant(self, outputs: np.ndarray) -> np.ndarray:
        """One output for all rows, found by Newton's method from the mean of `outputs`."""
        constant, found = self.mean(outputs), np.zeros(len(outputs), np.intp)
        for _ in range(1 if self.error == QUADRATIC else _MOST_NEWTON_STEPS):
            outputs = np.tile(constant, (len(found), 1))
            slopes, curves = np.split(self.stats(outputs).sum(0, keepdims=True), 2, axis=1)
            # An absent class is best at minus infinity. Half a row's curvature stops it on the way.
            step = -slopes / np.maximum(curves, 0.5 if self.error.takes_classes else 0)
            constant = constant + self.safe(outputs, found, step, np.sum)[0]
        return constant


def boost(
    forest: np.ndarray | None,
    outputs: np.ndarray,
    bins: Bins,
    targets: Targets,
    plan: Plan,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The forest with one more tree, and its outputs on the binned rows.

    The first tree, which follows None, also holds the best constant. At the cap, a new tree takes
    over the work of the one that varies least.
    """
    walks, (count, m), width = kernels(), outputs.shape, 2**plan.depth
    base, absorbed, quantum = np.zeros(m), None, None
    if forest is None:
        base = targets.best_constant(outputs)
        outputs = np.tile(base, (count, 1))
    stats = fitted = targets.stats(outputs)
    while forest is not None and len(forest) >= plan.max_trees:
        quantum = grid(forest)
        forest, output = _without_weakest(forest, bins.x, quantum)
        absorbed = output if absorbed is None else absorbed + output
    if absorbed is not None:
        absorbed -= (base := targets.mean(absorbed))
        fitted = np.hstack([plan.rate * stats[:, :m] - absorbed * stats[:, m:], stats[:, m:]])

    rows = np.arange(count) if plan.rows == 1 else np.flatnonzero(rng.random(count) < plan.rows)
    splits = bins.split(fitted, rows, plan.depth, plan.columns, plan.penalty, rng)
    tree = forest_of(*(array[None] for array in splits), np.zeros((1, width, m)))
    found = walks.route(*fields(tree)[:3], bins.x)

    def add(values: np.ndarray) -> np.ndarray:
        return walks.leaf_sums(found, values.reshape(count, -1), rows, width)

    leaves = np.tile(base, (width, 1))
    if absorbed is not None:
        mass = add(targets.weigh(np.ones(count)))
        means = add(targets.weigh(absorbed)) / np.where(mass > 0, mass, 1)
        leaves, outputs = leaves + means, outputs - absorbed + means.take(found, 0)
    steps = plan.rate * targets.newton(stats, found, rows, width, plan.penalty)
    # A logit's curvature changes by under e times along a short step, so that one is downhill.
    short = _on_logits(targets.error) and plan.rate <= 0.25 and np.abs(steps).max() <= 0.5
    if targets.error != QUADRATIC and not short:
        steps = targets.safe(outputs, found, steps, add)
    leaves += steps
    if not np.isfinite(leaves).all():
        raise FloatingPointError("its new leaves are not finite")
    if quantum:
        leaves = np.round(leaves / quantum) * quantum
    tree = forest_of(*fields(tree)[:3], leaves[None])
    return tree if forest is None else appended(forest, tree), outputs + steps.take(found, 0)


def run_length(bins: Bins, targets: Targets, plan: Plan) -> float:
    """How many trees `boost_run` may grow at once. It is 0 where it does not apply."""
    small = 2 * targets.wanted.shape[1] * bins.sizes.sum() <= _MOST_HISTOGRAM_NUMBERS
    if type(targets) is not Targets or not small or bins.entries is None:
        return 0
    if targets.error == QUADRATIC:
        return np.inf
    return int(_RATE_OF_A_RUN / plan.rate + 1e-9) * _on_logits(targets.error)


def boost_run(
    forest: np.ndarray | None,
    outputs: np.ndarray,
    bins: Bins,
    targets: Targets,
    plan: Plan,
    seeds: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """As `boost`, under the cap, with a tree for each seed. The error is measured just once."""
    from . import runs

    m = outputs.shape[1]
    base = np.zeros(m)
    if forest is None:
        base = targets.best_constant(outputs)
        outputs = np.tile(base, (len(outputs), 1))
    stats = targets.stats(outputs)
    # Under a softmax of two classes, one output mirrors the other.
    mirrored = m == 2 and targets.error.takes_classes and np.allclose(targets.wanted.T.sum(0), 1)
    # A logit's curvature changes by at most e times along a run.
    longest = np.inf if targets.error == QUADRATIC else 1 / run_length(bins, targets, plan)
    settings = plan.depth, bins.choices(plan.columns), float(plan.rows), float(plan.penalty)
    stats = np.ascontiguousarray(stats[:, ::2] if mirrored else stats)
    column, cut, leaves, moved = runs.grow(
        bins.entries, stats, seeds, *settings, float(plan.rate), longest
    )
    if mirrored:
        leaves, moved = leaves * [1, -1], moved * [1, -1]
    leaves[0] += base
    if not np.isfinite(leaves).all():
        raise FloatingPointError("its new leaves are not finite")
    # No row was missing, so one that is goes the way of the column's commonest value.
    trees = forest_of(column, bins.edges[column, cut], bins.entries.usual[column] >= cut, leaves)
    return trees if forest is None else appended(forest, trees), outputs + moved


def _without_weakest(
    forest: np.ndarray, x: np.ndarray, quantum: float
) -> tuple[np.ndarray, np.ndarray]:
    """The other trees, with their leaves on the grid, and the weakest one's output."""
    judges = np.ascontiguousarray(x[:: 1 + len(x) // _JUDGING_ROWS])
    weakest = int(np.argmin(kernels().variances(*fields(forest), judges)))
    rounded = np.round(forest["leaves"] / quantum) * quantum
    rest = forest_of(*(np.delete(a, weakest, 0) for a in (*fields(forest)[:3], rounded)))
    old, new = Kept.of(forest), Kept.of(rest)
    if old and new and np.array_equal(rounded, forest["leaves"]):
        old.move_sums(forest, weakest, new)
    return rest, total(forest[weakest : weakest + 1], x)
