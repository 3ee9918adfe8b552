"""A combinatorial solver s(w) = argmin ⟨w, y⟩ as a learner.

Its true slope is 0 almost everywhere, so each method puts a useful one in its place. A maximiser
is a minimiser of -w, which is all that `sign` does below.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from ..errors import Quadratic
from ..protocol import (
    Array,
    Batch,
    Batches,
    Error,
    Feedback,
    Index,
    Instance,
    Learner,
    Message,
    OneOf,
    Positive,
    R,
    Real,
    Request,
    Set,
    Slope,
    Space,
    Whole,
    as_space,
    no_change,
    row_sums,
    saveable,
    whole_number,
)
from ._mistakes import Watch
from ._oracle import Oracle, Problems, digests
from ._pool import Pool
from ._sampling import row_uniforms
from ._support import Unchanging, cut, read_fields, side_by_side

# Each method, its labels unless they are named, and the settings that only it reads.
METHODS = {
    "interpolate": ("decisions", {"reach"}),
    "fenchel-young": ("decisions", {"sigma", "samples"}),
    "spo+": ("costs", set()),
}
_NO_WIRE = R(0)
_FLAG = "True or False"

State = dict[str, Any] | None


@saveable("error.objective")
@dataclass(frozen=True)
class Objective(Error):
    """What a decision x costs at the true costs y, or with a `sign` of -1, minus what it earns."""

    sign: int = 1
    name = "objective"
    separable = True

    def value(self, x: Array, y: Array) -> Array:
        return self.sign * row_sums(x * y)

    def slope(self, x: Array, y: Array) -> Array:
        return self.sign * y

    def request(self, x: Array, slope: Array) -> Array:
        return self.sign * slope


class _Solves:
    """The solves of one step, which go to the `pool` where there is one."""

    def __init__(self, part: "Solver", pool: Pool | None, rng: Any, weights: Any) -> None:
        self.oracle, self.fresh, self.pool, self.rng = part.oracle, part.fresh, pool, rng
        self.weights = weights

    def __call__(self, problems: Problems, rows: np.ndarray) -> np.ndarray:
        """Decisions for problems that stem from these rows of the batch."""
        if self.pool is None:
            return self.oracle.solve(problems)
        allowed = problems.at(self.oracle.allowed(problems.costs))
        found, known = self.pool.best(allowed, self.oracle.sign)
        fresh = ~known | (row_uniforms(problems.costs, self.rng, 1)[:, 0] < self.fresh)
        found[fresh] = self.oracle.solve(problems.take(np.flatnonzero(fresh)))
        self.keep(found[fresh], problems.contexts[fresh], rows[fresh])
        return found

    def keep(self, decisions: np.ndarray, contexts: np.ndarray, rows: np.ndarray) -> None:
        if self.pool is not None and len(rows):
            counted = slice(None) if self.weights is None else self.weights[rows] > 0
            self.pool = self.pool.plus(decisions[counted], contexts[counted])


@saveable("learners.solver")
@dataclass(frozen=True, eq=False)
class Solver(Unchanging):
    """If it samples or pools, its state holds a `seed`, a count of `steps`, and any `pool`."""

    function: Callable[..., Any]
    #: The costs' wires, and then the last `given` wires, which it only reads.
    dom: Space
    reach: Annotated[float, Positive(what="a solver's reach")] = 10.0
    least: Annotated[float | None, Real(-np.inf, what="a solver's least")] = None
    name: str = "solver"
    method: Annotated[str, OneOf(METHODS, what="method")] = "interpolate"
    maximize: Annotated[bool, Instance(bool | np.bool_, _FLAG, what="maximize")] = False
    labels: Annotated[str, OneOf(("decisions", "costs"), what="labels")] = "decisions"
    given: Annotated[int, Whole()] = 0
    sigma: Annotated[float, Positive(what="a solver's sigma")] = 1.0
    samples: Annotated[int, Whole(1, what="a solver's samples")] = 4
    pool: Annotated[bool, Instance(bool | np.bool_, _FLAG, what="pool")] = False
    fresh: Annotated[float, Positive(1, what="a solver's fresh")] = 0.02
    batched: Annotated[bool, Instance(bool | np.bool_, _FLAG, what="batched")] = True
    jobs: Annotated[int, Whole(-1, what="a solver's jobs")] = 1
    oracle: Oracle = field(init=False, repr=False)
    _watch: Watch = field(init=False, repr=False)
    uses_weights, improves = True, False

    def derive(self) -> dict[str, Any]:
        if not callable(self.function):
            raise TypeError(f"a solver needs a function on rows of costs; got {self.function!r}")
        wires = as_space(self.dom).wires
        cod, given = Space.of(wires[: len(wires) - self.given]), wires[len(wires) - self.given :]
        if not len(cod) or not all(isinstance(wire, R) for wire in cod):
            raise TypeError(f"a solver's costs lie on real wires, such as R(6, 6); got {cod}")
        if not all(isinstance(wire, R | Index | Set) for wire in given):
            raise TypeError(f"a solver can be given R, Index and Set wires; got {Space.of(given)}")
        if self.method == "spo+" and self.labels != "costs":
            raise ValueError('"spo+" learns from true costs; for decisions use "fenchel-young"')
        if not self.jobs:
            raise ValueError("a solver's jobs must be a number of processes, or -1 for all cores")
        sign = -1 if self.maximize else 1
        oracle = Oracle(self.function, cod, sign, self.least, self.batched, self.jobs)
        words = {"interpolate": "perturbed requests", "spo+": "SPO+ requests"}
        return {
            "cod": cod,
            "error": Objective(sign) if self.labels == "costs" else None,
            "stateless": not self.pool and self.method != "fenchel-young",
            "learns_by": words.get(self.method, "Fenchel-Young requests"),
            "oracle": oracle,
            "_watch": Watch(oracle),
        }

    def init(self, seed: int) -> State:
        if self.stateless:
            return None
        pool = Pool.empty(self.cod.size)._asdict() if self.pool else None
        return {"seed": seed, "steps": 0, "pool": pool}

    def restore(self, data: Any) -> State:
        seed, steps, pool = read_fields(data, "seed", "steps", "pool")
        state = {"seed": whole_number(seed, "the seed"), "steps": whole_number(steps, "the steps")}
        if not self.pool:
            return {**state, "pool": None}
        size = self.cod.size
        return {**state, "pool": (Pool.read(pool, size) if pool else Pool.empty(size))._asdict()}

    def _problems(self, inputs: Batches) -> Problems:
        costs, given = side_by_side(inputs[: len(self.cod)]), inputs[len(self.cod) :]
        return Problems(costs, given, digests(given, len(costs)))

    def _rng(self, state: State, *salt: int) -> np.random.Generator | None:
        return np.random.default_rng([state["seed"], state["steps"], *salt]) if state else None

    def forward(self, state: State, inputs: Batches, batch: Batch) -> tuple[Batches, Any]:
        problems = self._problems(inputs)
        pool = Pool(**state["pool"]) if state and self.pool and batch.training else None
        solves = _Solves(self, pool, self._rng(state, 0), batch.weights)
        decisions = solves(problems, np.arange(batch.rows))
        return cut(decisions, self.cod.wires), (problems, decisions, solves.pool)

    def loss(self, inputs: Batches, outputs: Batches, labels: Batches, batch: Batch) -> Array:
        problems = self._problems(inputs)
        decisions, wanted = side_by_side(outputs), side_by_side(labels)
        if self.labels == "costs":
            wanted = self.oracle.allowed(np.asarray(wanted))
            truth = problems._replace(costs=wanted)
            best = self.oracle.best(truth)
            self._watch.sense(truth, best, decisions)
            # Rounded alike, so that the best decision has no regret at all.
            return self.oracle.sign * row_sums(wanted * (decisions - best.astype(decisions.dtype)))
        if batch.training:
            self._watch.sense(problems, decisions, wanted)
        # Interpolation bears noisy labels. Fenchel-Young's error has no lower bound under them.
        slack = 0.25 if self.method == "interpolate" else 0.05
        self._watch.labels(problems, decisions, wanted, slack)
        return Quadratic().value(decisions, wanted)

    def backward(
        self, state: State, residual: Any, feedback: Feedback
    ) -> tuple[State, Sequence[Message] | None]:
        problems, decisions, pool = residual
        solves = _Solves(self, pool, self._rng(state, 1, feedback.repeat), feedback.weights)
        messages = None
        if feedback.wants_request:
            slopes = self.oracle.sign * self._slopes(problems, decisions, feedback, solves)
            messages = [*map(Slope, cut(slopes, self.cod.wires)), *map(no_change, problems.given)]
        if state is None:
            return None, messages
        pool = state["pool"] if solves.pool is None else solves.pool._asdict()
        return {**state, "steps": state["steps"] + 1, "pool": pool}, messages

    def _slopes(
        self, problems: Problems, decisions: np.ndarray, feedback: Feedback, solves: _Solves
    ) -> np.ndarray:
        slopes, pull = np.zeros(decisions.shape), side_by_side(feedback.slopes)
        asked = all(isinstance(message, Request) for message in feedback.messages)
        # A row that is asked for no change asks for none. Only Fenchel-Young goes on to widen the
        # margin of a decision that matches its label.
        widens = self.method == "fenchel-young" and self.labels == "decisions" and asked
        rows = np.flatnonzero(pull.any(axis=1) | widens)
        if not len(rows):
            return slopes
        problems, decisions, pull = problems.take(rows), decisions[rows], pull[rows]
        wanted = side_by_side(feedback.requests)[rows]
        if self.labels == "decisions" and asked and solves.pool is not None:
            whole = (wanted == np.round(wanted)).all(axis=1)
            solves.keep(wanted[whole], problems.contexts[whole], rows[whole])
        if self.method == "interpolate":
            tilted = self.oracle.allowed(problems.costs) + self.oracle.sign * self.reach * pull
            others = solves(problems.at(tilted), rows)
            slopes[rows] = (others - decisions) / self.reach
        else:
            best = wanted
            if self.labels == "costs":
                best = self.oracle.best(problems._replace(costs=wanted))
                solves.keep(best, problems.contexts, rows)
            if self.method == "spo+":
                others = solves(problems.at(2 * problems.costs - wanted), rows)
                slopes[rows] = 2 * (best - others)
            else:
                others = self._blurred(problems, rows, solves)
                slopes[rows] = best - others
        self._watch.sense(problems, decisions, others)
        return slopes

    def _blurred(self, problems: Problems, rows: np.ndarray, solves: _Solves) -> np.ndarray:
        """The mean decision under Gaussian noise, drawn in opposite pairs."""
        from scipy.special import ndtri  # Slow to import, and every `load` imports this module.

        count, size = problems.costs.shape
        half = row_uniforms(problems.costs, solves.rng, -(-self.samples // 2) * size)
        noise = ndtri(half).reshape(count, -1, size)
        noise = np.concatenate([noise, -noise], axis=1)[:, : self.samples]
        each = np.arange(count).repeat(self.samples)
        trials = problems.take(each)
        found = solves(trials.at(trials.costs + self.sigma * noise.reshape(-1, size)), rows[each])
        return found.reshape(noise.shape).mean(axis=1)


def solver(
    fn: Callable[..., Any],
    space: Space,
    *,
    method: str = "interpolate",
    maximize: bool = False,
    labels: str | None = None,
    given: Space = _NO_WIRE,
    reach: float | None = None,
    sigma: float | None = None,
    samples: int | None = None,
    least: float | None = None,
    pool: bool = False,
    fresh: float | None = None,
    batched: bool = True,
    jobs: int = 1,
    name: str = "solver",
) -> Learner:
    """A solver s(w) = argmin ⟨w, y⟩ as a learner, so that the parts in front learn its costs w.

    The slope that it sends back on the costs depends on the method:

    - `"interpolate"`: (s(w + λd) - s(w)) / λ, for the slope d on its output (Vlastelica et al.,
      2020). It suits any place in a composite.
    - `"fenchel-young"`: y - mean of s(w + σε), for the best decision y and Gaussian noise ε
      (Berthet et al., 2020).
    - `"spo+"`: 2(s(c) - s(2w - c)), for the true costs c (Elmachtoub and Grigas, 2022).

    Args:
        fn: Maps rows of costs to rows of decisions of the same shape. With `given` it is called as
            `fn(costs, given)`. The same problem must always get the same answer.
        space: The space of one problem's costs, and of its decision.
        method: One of the three above.
        maximize: `fn` finds the largest ⟨w, y⟩, as for a knapsack's values.
        labels: `"decisions"` or `"costs"`. The default is costs for `"spo+"`, and otherwise
            decisions. With true costs c, the loss is the regret ⟨c, s(w) - s(c)⟩.
        given: Further input wires, after the costs, which `fn` only reads, such as a capacity.
        reach: λ, by default 10. It must be large enough for w + λd to change the decision.
        sigma: σ, by default 1.
        samples: How many noisy problems `"fenchel-young"` solves for each row, by default 4.
        least: Raise any lower cost to this before solving, as Dijkstra's algorithm needs.
        pool: In training, answer most problems with the best past decision, and not with `fn`.
        fresh: The share of training problems that still go to `fn` then, by default 0.02.
        batched: If False, `fn` solves one problem and not rows of them.
        jobs: How many processes share the solves, through joblib; -1 is one for each core.
        name: The part's name.

    Returns:
        A learner from `space @ given` to `space`, with no weights of its own.

    Raises:
        ValueError: A setting is out of range, or belongs to another method. Training also refuses
            labels that are not decisions where those are expected, and a wrong `maximize`.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> def cheapest(costs):
        ...     return np.eye(3)[costs.argmin(axis=1)]
        >>> model = plr.Model(plr.learners.solver(cheapest, plr.R(3), method="spo+"))
        >>> model.predict([[2, 1, 3]])
        array([[0., 1., 0.]], dtype=float32)
        >>> model.loss([[2, 1, 3]], [[5, 7, 9]])  # It takes the item that costs 7, not 5.
        2.0
    """
    usual, own = METHODS[OneOf(METHODS)(method, "method")]
    named = {"reach": reach, "sigma": sigma, "samples": samples, "fresh": fresh}
    settings: dict[str, Any] = {key: value for key, value in named.items() if value is not None}
    for key in settings.keys() - own - ({"fresh"} if pool else set()):
        unused = "without pool=True" if key == "fresh" else f"under the method {method!r}"
        raise ValueError(f"a solver's {key} has no effect {unused}; leave it out")
    count = len(as_space(given, "given"))
    part = Solver(
        fn,
        space @ given if count else space,
        least=least,
        name=name,
        method=method,
        maximize=maximize,
        labels=usual if labels is None else labels,
        given=count,
        pool=pool,
        batched=batched,
        jobs=jobs,
        **settings,
    )
    return Learner.of(part)
