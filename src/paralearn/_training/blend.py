"""A blend: a convex mixture of learners, each of which is asked for the whole answer."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import jax
import numpy as np

from .._base.arrays import Array, Tree, floats, is_float, to_host
from .._base.exceptions import CompositionError
from .._base.registry import saveable
from .._base.states import mismatch
from .._category.learn import Learner
from .._diagram import parameters
from .._diagram.boxes import Batch, Inside
from .._diagram.checked import CheckedSweep
from .._diagram.graph import Graph
from .._diagram.messages import Feedback, Message, Slope, as_slope
from .._diagram.parameters import Params
from .._diagram.spaces import Wire
from .._diagram.values import Batches
from .._engine.runner import Examples
from ..learners._support import read_fields
from .members import Ensemble, each_member, input_messages, seeds
from .states import export_states, restore_states
from .trainer import Trainer

State: TypeAlias = dict[str, Any]
# With no epochs to end, the weights move after this many rows.
_ROWS_IN_A_STREAM = 256
_NEWTON_STEPS = 4
# Fewer rows are answered sooner than threads start.
_ROWS_FOR_THREADS = 2000


def _on_simplex(square: np.ndarray, linear: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The convex weights w with the least ½ wᵀ·square·w + linear·w, moving a pair at a time."""
    weights = start.copy()
    for _ in range(100 * len(weights)):
        slopes = square @ weights + linear
        to, out = np.argmin(slopes), np.argmax(np.where(weights > 0, slopes, -np.inf))
        bend = square[to, to] + square[out, out] - square[to, out] - square[out, to]
        gain = slopes[out] - slopes[to]
        amount = min(weights[out], gain / bend) if bend > 0 else weights[out] * (gain > 0)
        if amount < 1e-7:
            break
        weights[[to, out]] += amount, -amount
    return weights


@saveable("learners.blend")
@dataclass(frozen=True, eq=False)
class Blend(Ensemble):
    """Its state holds the `members`' parameters and their `weights`.

    It also has `losses`, each member's mean over the last epoch, and `sums` over this one: of
    those losses, and of a quadratic model of the mixture's loss as a function of the weights.
    """

    members: tuple[Learner, ...]
    name: str = "blend"
    parallel: bool = False
    learns_by = "blending"
    uses_weights = True

    @property
    def learners(self) -> Sequence[Learner]:
        return self.members

    def derive(self) -> dict[str, Any]:
        if not isinstance(self.members, tuple) or not self.members:
            raise ValueError("a blend needs at least one member")
        derived = super().derive()
        for i, member in enumerate(self.members):
            graph = member.graph
            if (member.dom, member.cod) != (derived["dom"], derived["cod"]):
                raise CompositionError(
                    f"a blend's members must have one type, but member 0 is {self.members[0]!r} "
                    f"and member {i} is {member!r}"
                )
            for index, w in enumerate(graph.outputs):
                if (own := graph.error_on(w)) != (first := self.error_on(index)):
                    raise ValueError(
                        "a blend's members are all sent one request, so they must read one "
                        f"error, but member 0 reads {first.name!r} and member {i} {own.name!r}"
                    )
        return derived

    def diagram_inside(self) -> Inside:
        # A member with several parts is a group, so that a picture keeps them together.
        shown = (m.named("member") if len(m.graph.nodes) > 1 else m for m in self.members)
        return Inside(functools.reduce(operator.matmul, shown), 0, "mixed")

    def init(self, seed: int) -> State:
        n = len(self.members)
        return {
            "members": [f.init(own) for f, own in zip(self.members, seeds(seed, n), strict=True)],
            "weights": np.full(n, 1 / n),
            "losses": None,
            "sums": self._no_sums(),
            # The epochs that have ended since every member stopped.
            "settled": 0,
        }

    def _no_sums(self) -> State:
        n = len(self.members)
        sums = {"square": np.zeros((n, n)), "linear": np.zeros(n), "losses": np.zeros(n)}
        return sums | {"weight": np.zeros(()), "rows": np.zeros((), np.int64)}

    def forward(self, state: State, inputs: Batches, batch: Batch) -> tuple[Batches, Any]:
        def answer(graph: Graph, params: Params) -> tuple[Batches, Any]:
            sweep = CheckedSweep(graph, requests=True)
            values = dict(zip(graph.inputs, inputs, strict=True))
            params = parameters.in_precision(graph, params, batch.dtype)
            kept = sweep.forward(sweep.everything, params, values, batch)
            return to_host(tuple(values[w] for w in graph.outputs)), (values, kept)

        found = self._each(answer, batch, *zip(*self.states(state), strict=True))
        answers, passes = zip(*found, strict=True)
        return _mix(state["weights"], answers), (answers, passes, inputs, batch)

    def implement(self, state: State, inputs: Batches, batch: Batch) -> Batches:
        if batch.training:
            return self.forward(state, inputs, batch)[0]
        data = Examples(inputs, (), batch.rows, None, *batch[5:])

        def answer(graph: Graph, params: Params) -> Batches:
            params = parameters.in_precision(graph, params, batch.dtype)
            return Trainer(graph, params, batch.dtype, "auto", None).answers(data)

        counted = state["weights"] > 0
        members = zip(*itertools.compress(self.states(state), counted), strict=True)
        return _mix(state["weights"][counted], self._each(answer, batch, *members))

    def _each(self, function: Callable[..., Any], batch: Batch, *each: Iterable[Any]) -> list[Any]:
        return each_member(function, self.parallel and batch.rows >= _ROWS_FOR_THREADS, *each)

    def backward(
        self, state: State, residual: Any, feedback: Feedback
    ) -> tuple[State, Sequence[Message] | None]:
        answers, passes, inputs, batch = residual
        targets = to_host(feedback.requests)
        wants = {"requests": feedback.wants_request, "updates": feedback.wants_update}

        def learn(member: tuple[Graph, Params], forward: Any) -> tuple[Params, Any]:
            (graph, params), (values, kept) = member, forward
            sweep = CheckedSweep(graph, **wants)
            params = parameters.in_precision(graph, params, batch.dtype)
            # Not the mixture's slope, or members would fit each other's errors on rows they know.
            messages = sweep.ask(targets)
            changes = sweep.backward(sweep.everything, params, values, kept, messages, batch)
            new = sweep.apply(params, changes)
            new = {k: to_host(s) if graph.owners[k].box.traceable else s for k, s in new.items()}
            return params | new, feedback.wants_request and input_messages(sweep, values, messages)

        found = each_member(learn, self.parallel, self.states(state), passes)
        members, sent = [own for own, _ in found], [own for _, own in found if own]
        ends = zip(self.dom, inputs, zip(*sent, strict=True), strict=bool(sent))
        mixed = [_mix_messages(state["weights"], *end) for end in ends]
        if feedback.wants_update:
            state = self._weigh({**state, "members": members}, answers, targets, batch)
        return state, mixed

    def _weigh(
        self, state: State, answers: Sequence[Batches], targets: Batches, batch: Batch
    ) -> State:
        """Add a batch to the sums, from which the weights are learned."""
        rows = np.ones(batch.rows) if batch.weights is None else np.asarray(batch.weights, float)
        weights = state["weights"]
        square, linear = self._quadratic(weights, answers, targets, rows)
        if batch.rows == batch.data_rows:  # With every row at hand, find the best weights now.
            for _ in range(_NEWTON_STEPS - 1):
                weights = _on_simplex(square, linear, weights)
                square, linear = self._quadratic(weights, answers, targets, rows)
        losses = np.array([(rows * self.losses(own, targets)).sum() for own in answers])
        terms = square, linear, losses, rows.sum(), batch.rows
        pairs = zip(self._no_sums(), terms, strict=True)
        sums = {key: np.asarray(state["sums"][key] + term) for key, term in pairs}
        state = {**state, "weights": weights, "sums": sums}
        if batch.numbers is None and sums["rows"] >= _ROWS_IN_A_STREAM:
            # Half of the sums is kept, so that the past fades.
            halves = {key: np.asarray(x / 2) for key, x in sums.items() if key != "rows"}
            return {**self._solve(state), "sums": self._no_sums() | halves}
        return state

    def _quadratic(
        self, weights: np.ndarray, answers: Sequence[Batches], targets: Batches, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mixture's loss near `weights`, to second order, for weights that sum to 1."""
        n, nudge = len(weights), 0.02
        square, slope = np.zeros((n, n)), np.zeros(n)
        for i, (x, y) in enumerate(zip(_mix(weights, answers), targets, strict=True)):
            toward = np.stack([own[i] - x for own in answers])
            probes = [x, *(x + nudge * direction for direction in toward)]
            slopes = np.array([self.error_on(i).slope(probe, y) for probe in probes], float)
            scaled = (toward.reshape(n, len(x), -1) * rows[:, None]).reshape(n, -1)
            along = np.einsum("ir,jr->ij", slopes.reshape(n + 1, -1), scaled)
            slope += along[0]
            square += (along[1:] - along[0]) / nudge
        square = (square + square.T) / 2
        return square, slope - square @ weights

    def _solve(self, state: State) -> State:
        sums = state["sums"]
        if not sums["weight"]:
            return state
        weights = _on_simplex(sums["square"], sums["linear"], state["weights"])
        losses = sums["losses"] / sums["weight"]
        return {**state, "weights": weights, "losses": losses, "sums": self._no_sums()}

    def end_epoch(self, state: State) -> State:
        members, stopped = [], True
        for graph, params in self.states(state):
            sweep = CheckedSweep(graph)
            members.append({**params, **sweep.end_epoch(params)})
            stopped = stopped and (sweep.finished(members[-1]) or not any(sweep.learns))
        settled = state["settled"] + 1 if stopped else 0
        return self._solve({**state, "members": members, "settled": settled})

    def finished(self, state: State) -> bool:
        # One more epoch weighs the members as they are after returning to their best.
        return bool(state["settled"] > 1)

    def states(self, state: State) -> Iterator[tuple[Graph, Params]]:
        return zip((member.graph for member in self.members), state["members"], strict=True)

    def with_states(self, state: State, states: Sequence[Params]) -> State:
        return {**state, "members": list(states), "weights": state["weights"].copy()}

    def flaw(self, state: State) -> str | None:
        weights = np.asarray(state["weights"])
        fits = weights.shape == (len(self.members),) and (weights >= 0).all()
        return None if fits and abs(weights.sum() - 1) < 1e-6 else "weights that are not convex"

    def export(self, state: State) -> State:
        return {**state, "members": [export_states(*own) for own in self.states(state)]}

    def restore(self, data: Any) -> State:
        members, sums, *_ = read_fields(data, "members", "sums", "weights", "losses", "settled")
        if len(members) != len(self.members):
            raise ValueError(f"it has {len(members)} members, not {len(self.members)}")
        if problem := mismatch(sums, self._no_sums()):
            raise ValueError(f"its dictionary of sums {problem}")
        return {**data, "members": [restore_states(*own) for own in self.states(data)]}


def _mix(weights: np.ndarray, answers: Sequence[Tree]) -> Tree:
    def mix(*arrays: Array) -> Array:
        if not is_float(arrays[0]):
            return arrays[0]
        # Not by BLAS, whose threads would spin on the cores that the members need.
        return np.einsum("i,i...->...", weights, arrays).astype(arrays[0].dtype)

    return jax.tree.map(mix, *answers)


def _mix_messages(weights: np.ndarray, wire: Wire, x: Tree, sent: Sequence[Message]) -> Message:
    """The members' mean request, by weight; or where there is no mean, the weightiest's."""
    if not floats(x):
        return sent[int(np.argmax(weights))]
    return Slope(_mix(weights, [to_host(as_slope(m, x, wire, wire.reads(None))) for m in sent]))


def blend(*members: Learner, name: str = "blend", parallel: bool = False) -> Learner:
    """A mixture of learners' answers, with weights that are not negative and sum to 1.

    Each member is sent the blend's own request, unchanged, so it learns the whole task. The weights
    are learned from the answers that members give while learning. Make each member a `bag`, so
    that those answers are for rows that it has not trained on.

    Args:
        *members: Learners of one type, which read one error and whose outputs are real.
        name: The part's name. In its state, "weights" has each member's weight, and "losses" its
            mean loss over the last epoch.
        parallel: Have the members, and the copies in their bags, work at once on threads. The
            result is the same. Any part of your own must then be safe to call from several.

    Returns:
        A learner of the members' type.

    Raises:
        CompositionError: If the members' types differ.
        ValueError: If their errors differ.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> good, idle = (plr.Backprop(step)(plr.para.dense(2, 1)) for step in (0.5, 0.0))
        >>> model = plr.Model(plr.learners.blend(good, idle)).fit(X, X @ [1, 2], epochs=9)
        >>> model.params["blend"]["weights"].round(2)
        array([1., 0.])
    """
    return Learner.of(Blend(members, name, parallel))
