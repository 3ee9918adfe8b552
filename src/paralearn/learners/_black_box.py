"""Any function as a learner, with no derivatives (Section 7.1)."""

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import jax
import numpy as np

from ..errors import ErrorLike, as_error
from ..optimizers import Optimizer, StepSize, as_optimizer, as_step
from ..protocol import (
    Array,
    Batch,
    Batches,
    Error,
    Feedback,
    Learner,
    Message,
    Positive,
    Space,
    Tree,
    Whole,
    as_space,
    precision,
    saveable,
    weighted,
    whole_number,
)
from ._calibration import calibrate, calls_needed, has_labels, read_memory
from ._parameters import Layout, Values, read_start
from ._sampling import Trials, directions, sampled_messages, scores
from ._support import Unchanging, call_on_rows, read_array, read_fields, sealed

# Each step of evolution costs many calls, so it is far longer than backpropagation's usual one.
USUAL_STEP = 0.03
USUAL_PAIRS = 8
# A budget that is left open grows up to this, to allow Gauss-Newton steps.
MOST_PAIRS = 32

State = dict[str, Any]
_COUNTS = "seed", "steps", "trials", "failed"


@saveable("learners.black_box")
@dataclass(frozen=True, eq=False)
class BlackBox(Unchanging):
    """Its state holds a `seed`, and counts of its `steps`, `trials` and those that `failed`."""

    function: Callable[..., Any]
    dom: Space
    cod: Space
    pairs: Annotated[int, Whole(1, what="a black box's pairs")]
    sigma: Annotated[float, Positive(what="a black box's sigma")]
    error: Error | None = None
    accepts_missing: bool = False
    name: str = "black_box"
    learns_by = "sampled requests"
    uses_weights, improves = True, False

    def derive(self) -> dict[str, Any]:
        if not callable(self.function):
            raise TypeError(f"a black box needs a function on rows; got {self.function!r}")
        if not len(as_space(self.dom, "dom")):
            raise ValueError("a black box needs an input wire, from which it reads the rows")
        return {}

    def init(self, seed: int) -> State:
        return dict.fromkeys(_COUNTS, 0) | {"seed": seed}

    def upgrade(self, state: State) -> State:
        return self.init(0) | state

    def _on_rows(self, state: State) -> Callable[[Any], Any]:
        return self.function

    def forward(self, state: State, inputs: Batches, batch: Batch) -> tuple[Batches, Any]:
        outputs = call_on_rows(self._on_rows(state), inputs, self.cod, batch.rows, batch.dtype)
        return outputs, (inputs, outputs, batch)

    def backward(
        self, state: State, residual: Any, feedback: Feedback
    ) -> tuple[State, Sequence[Message] | None]:
        def nearby(inputs: Batches, rows: int) -> Batches:
            function = self._on_rows(state)
            return call_on_rows(function, inputs, self.cod, rows, feedback.dtype, finite=False)

        messages = None
        trials = Trials(f"inputs nudged by noise of size sigma={self.sigma}; try a smaller sigma")
        if feedback.wants_request:
            rng = np.random.default_rng([state["seed"], state["steps"], 0])
            messages = sampled_messages(
                nearby, self.dom, residual[0], feedback, rng, self.pairs, self.sigma, trials
            )
        return _counted(state, trials) | {"steps": state["steps"] + 1}, messages

    def restore(self, data: Any) -> State:
        fresh = self.init(0)
        if isinstance(data, dict) and "trials" not in data:  # As version 0.1.0 wrote it.
            data = {
                key: fresh[key] for key in ("trials", "failed", "search") if key in fresh
            } | data
        state = dict(zip(fresh, read_fields(data, *fresh), strict=True))
        return state | {key: whole_number(state[key], f"the {key}") for key in _COUNTS}


def _counted(state: State, trials: Trials) -> State:
    tried, failed = state.get("trials", 0), state.get("failed", 0)
    trials.settle(tried, failed)
    return {**state, "trials": tried + trials.tried, "failed": failed + trials.failed}


@saveable("learners.evolving")
@dataclass(frozen=True, eq=False, kw_only=True)
class Evolving(BlackBox):
    """A black box with `weights` of its own.

    They learn by evolution strategies (Salimans et al., 2017) with the `optimizer`, or by
    Gauss-Newton steps, which keep a `search`, where it has labels and `calls` for that.
    """

    start: Values
    params_sigma: Annotated[float, Positive(what="a black box's params_sigma")]
    step: StepSize | None
    optimizer: Optimizer
    bounds: Any = None
    scales: Any = None
    #: The budget of a Gauss-Newton step, or None if it takes none.
    calls: int | None = None
    layout: Layout = field(init=False, repr=False)
    uses_weights = improves = True

    def derive(self) -> dict[str, Any]:
        return super().derive() | {
            "layout": Layout(self.start, self.bounds, self.scales),
            "learns_by": "Gauss-Newton or evolution" if self.calls else "evolution strategies",
            "uses_numbers": bool(self.calls),
        }

    def init(self, seed: int) -> State:
        return self.from_vector(super().init(seed), self.layout.start.astype(self._dtype()))

    def _dtype(self, usual: Any = None) -> Any:
        """Parameters in their own units keep every digit, or they could round past a bound."""
        return (usual or precision()) if self.layout.plain else np.float64

    def to_vector(self, state: State) -> Array:
        return self.layout.flat(state["weights"])

    def from_vector(self, state: State, vector: Array) -> State:
        vector = np.asarray(vector, self._dtype(vector.dtype))
        optimizer = self.optimizer.init(self._scaled(vector), self.step)
        weights, optimizer = self.layout.shaped(vector), jax.tree.map(sealed, optimizer)
        return {**state, "weights": weights, "optimizer": optimizer, "search": None}

    def flaw(self, state: State) -> str | None:
        return self.layout.flaw(self.layout.flat(state["weights"]))

    def _scaled(self, vector: np.ndarray) -> np.ndarray:
        """The parameters as the optimiser sees them."""
        scaled = (vector / self.layout.scales).astype(precision(vector))
        return scaled if self.layout.named else scaled.reshape(self.layout.shapes["params"])

    def _on_rows(self, state: State) -> Callable[[Any], Any]:
        return self._at(self.layout.flat(state["weights"]))

    def _at(self, vector: np.ndarray) -> Callable[[Any], Any]:
        return functools.partial(self.function, self.layout.shaped(vector, np.array))

    def backward(
        self, state: State, residual: Any, feedback: Feedback
    ) -> tuple[State, Sequence[Message] | None]:
        new, messages = super().backward(state, residual, feedback)
        if not feedback.wants_update:
            return new, messages
        (inputs, outputs, batch), layout = residual, self.layout
        trials = Trials("params nudged from their present values; try bounds, or smaller scales")
        vector, rng = (
            layout.flat(state["weights"]),
            np.random.default_rng([state["seed"], state["steps"], 1]),
        )

        def held(trial: np.ndarray) -> np.ndarray:
            return trial.clip(layout.low, layout.high).astype(vector.dtype)

        def run(trial: np.ndarray) -> Batches:
            return call_on_rows(self._at(held(trial)), inputs, self.cod, batch.rows, batch.dtype)

        if self.calls and has_labels(feedback):
            job = layout, self.params_sigma, self.calls, run, trials, rng
            with np.errstate(all="ignore"):
                moved, new["search"] = calibrate(state, outputs, feedback, batch, *job)
        else:
            slope = self._slope(vector, held, run, trials, feedback, rng)
            scaled = self._scaled(vector)
            slope = slope.reshape(scaled.shape).astype(scaled.dtype)
            delta, optimizer = self._descend(slope, state["optimizer"], scaled)
            moved = vector + layout.scales * np.ravel(delta)
            new["optimizer"] = jax.tree.map(sealed, optimizer)
        return _counted(new, trials) | {"weights": layout.shaped(held(moved))}, messages

    def _slope(
        self,
        vector: np.ndarray,
        held: Callable[[np.ndarray], np.ndarray],
        run: Callable[[np.ndarray], Batches],
        trials: Trials,
        feedback: Feedback,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """The slope of the blurred error in the scaled parameters."""

        def visit(trial: np.ndarray) -> tuple[np.ndarray, float]:
            outputs = trials.attempt(lambda: run(trial))
            trials.count(outputs is not None)
            if outputs is None:  # The parameters themselves stand in for it.
                trial, outputs = vector, feedback.outputs
            return held(trial), weighted(scores(outputs, feedback)[0], feedback.weights).mean()

        moves, rises, unit = [], [], self.params_sigma * self.layout.scales
        for nudge in unit * directions(rng, self.pairs, vector.size)[0]:
            (up, above), (down, below) = visit(vector + nudge), visit(vector - nudge)
            moves.append((up - down) / (2 * unit))
            rises.append((above - below) / (2 * self.params_sigma))
        spans = self.pairs >= vector.size
        return np.array(rises) @ (
            np.linalg.pinv(moves).T if spans else np.array(moves) / self.pairs
        )

    @functools.cached_property
    def _descend(self) -> Callable[..., tuple[Array, Tree]]:
        return jax.jit(lambda g, own, weights: self.optimizer.update(g, own, weights, self.step))

    def export(self, state: State) -> Any:
        state = self.upgrade(state)
        return {**state, "optimizer": jax.tree.leaves(state["optimizer"])}

    def restore(self, data: Any) -> State:
        data, layout = super().restore(data), self.layout
        saved = read_fields(data["weights"], *layout.shapes) if layout.named else [data["weights"]]
        dtype = "f8" if getattr(saved[0], "dtype", None) == np.float64 else "f4"
        pairs = zip(saved, layout.shapes.items(), strict=True)
        arrays = [
            read_array(np.asarray(a), name, shape, dtype).ravel() for a, (name, shape) in pairs
        ]
        state = self.from_vector(data, np.concatenate(arrays))
        fresh, structure = jax.tree.flatten(state["optimizer"])
        if not isinstance(data["optimizer"], list) or len(data["optimizer"]) != len(fresh):
            raise ValueError("it holds the state of another optimiser")
        leaves = [
            read_array(leaf, "the optimiser's state", like.shape, like.dtype)
            for leaf, like in zip(data["optimizer"], fresh, strict=True)
        ]
        search = read_memory(data["search"], int(layout.free.sum()))
        return {**state, "optimizer": jax.tree.unflatten(structure, leaves), "search": search}


def black_box(
    fn: Callable[..., Any],
    dom: Space,
    cod: Space,
    *,
    pairs: int | None = None,
    sigma: float = 0.3,
    params: Any = None,
    bounds: Any = None,
    scales: Any = None,
    params_sigma: float = 0.1,
    step: StepSize | None = None,
    optimizer: Any = None,
    error: ErrorLike | None = None,
    accepts_missing: bool = False,
    name: str = "black_box",
) -> Learner:
    """Any function on rows as a learner, whose requests are estimated from samples.

    A step evaluates each row once, `2 * pairs` more times if a part in front needs a request, and
    `2 * pairs` more again if there are `params` to learn. One of those trials that raises, or is
    not finite, is dropped and counted in the state's `"failed"`.

    Parameters with names, bounds or scales take damped Gauss-Newton steps where its outputs have
    labels. Otherwise, or if `step` or `optimizer` is given, they learn by evolution strategies.

    Args:
        fn: Maps an array of rows to an array of rows, with a tuple of arrays for several wires.
            With `params` it is called as `fn(params, rows)`.
        dom, cod: The spaces of one row and of one result.
        pairs: The budget: how many pairs of opposite nudges each estimate uses. The default is 8.
            Gauss-Newton needs 4 more calls than there are parameters, so for 13 to 60 of those it
            takes that many by default.
        sigma: The standard deviation of a nudge to an input.
        params: Where its own parameters start: an array, or numbers and arrays by name.
        bounds: `(low, high)`, which no call of `fn` ever leaves. Each side is one number for all
            parameters, or has the form of `params`; None is no bound. Named parameters may
            instead have a pair for each name.
        scales: How large a change in each parameter counts as 1, in the form of one side of
            `bounds`. The default is the distance between its bounds, or else the size of its
            start. It is 1 for a start of 0, and for an array that has no `bounds` at all.
        params_sigma: The size of a nudge to a parameter, in units of its scale.
        step, optimizer: For evolution strategies, as for `Backprop`. The default is Adam with a
            step of 0.03, in units of each scale.
        error: The error that reads requests; by default they are simply better outputs.
        accepts_missing: `fn` reads NaN as a missing value.
        name: The part's name.

    Returns:
        A learner from `dom` to `cod`, whose state holds any parameters in `"weights"`.

    Raises:
        ValueError: A setting is out of range or has no effect, or `params` lie outside `bounds`.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> def decay(p, hours):
        ...     return p["dose"] * np.exp(-p["rate"] * hours)
        >>> start, limits = {"dose": 100, "rate": 0.5}, {"dose": (0, 1000), "rate": (0, 1)}
        >>> f = plr.learners.black_box(decay, plr.R(1), plr.R(1), params=start, bounds=limits)
        >>> hours = np.arange(24.0)[:, None]
        >>> model = plr.Model(f).fit(hours, 250 * np.exp(-0.04 * hours), epochs=10)
        >>> {k: round(float(v), 2) for k, v in model.params["black_box"]["weights"].items()}
        {'dose': 250.0, 'rate': 0.04}
    """
    reads = None if error is None else as_error(error)
    common = fn, dom, cod, USUAL_PAIRS if pairs is None else pairs, sigma, reads, accepts_missing
    if params is None:
        if step is not None or optimizer not in (None, "adam"):
            raise ValueError("a black box has a step and an optimizer only if it has params")
        if bounds is not None or scales is not None:
            raise ValueError("a black box has bounds and scales only if it has params")
        return Learner.of(BlackBox(*common, name))
    start, calls = read_start(params), None
    layout = Layout(start, bounds, scales)
    if step is None and optimizer is None and not layout.plain:
        needed = calls_needed(int(layout.free.sum()))
        budget = 2 * whole_number(common[3], "a black box's pairs", 1)
        if needed <= (2 * MOST_PAIRS if pairs is None else budget):
            calls = max(needed, budget)
    optimizer = as_optimizer("adam" if optimizer is None else optimizer)
    if step is None and optimizer.usual_step is not None:
        step = USUAL_STEP
    own = {
        "start": start,
        "bounds": copy.deepcopy(bounds),
        "scales": copy.deepcopy(scales),
        "calls": calls,
    }
    descent = {
        "params_sigma": params_sigma,
        "step": as_step(step, optimizer),
        "optimizer": optimizer,
    }
    settings: dict[str, Any] = own | descent
    return Learner.of(Evolving(*common, name, **settings))
