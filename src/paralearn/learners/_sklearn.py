"""A scikit-learn estimator as a learner: by `partial_fit`, or refitted on a bounded buffer."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import Softmax
from ..protocol import Batch, Batches, Feedback, Learner, Message, R, saveable, whole_number
from ._fitted import from_data, to_data
from ._sampling import sampled_messages
from ._support import Unchanging, positive, read_array, read_fields, sealed, small_start

BUFFER = 4096
# Fewer rows than this are too few for many estimators, such as nearest neighbours.
FIRST_ROWS = 16
# Keeps the logarithm of a probability finite.
LEAST_CHANCE = 1e-6

State = dict[str, Any]


@saveable("learners.sklearn")
@dataclass(frozen=True, eq=False)
class Estimator(Unchanging):
    """Its state holds the `fitted` estimators: one, or one per output, or none yet."""

    estimator: Any
    n: int
    m: int
    pairs: int
    sigma: float
    name: str = "sklearn"

    def __post_init__(self) -> None:
        tags = self.estimator.__sklearn_tags__()
        if tags.estimator_type not in ("regressor", "classifier"):
            raise TypeError(f"from_sklearn takes a regressor or classifier; got {self.estimator!r}")
        classifies = tags.estimator_type == "classifier"
        whole_number(self.pairs, "pairs", 1)
        positive(self.sigma, "sigma")
        m = whole_number(self.m, "a classifier's classes" if classifies else "m", 1 + classifies)
        object.__setattr__(self, "dom", R(whole_number(self.n, "n", 1)))
        object.__setattr__(self, "cod", R(m))
        object.__setattr__(self, "error", Softmax() if classifies else None)
        object.__setattr__(self, "accepts_missing", tags.input_tags.allow_nan)

    def init(self, seed: int) -> State:
        return {"fitted": (), "seed": seed, "steps": 0}

    def _fresh(self, seed: int) -> list[Any]:
        """Unfitted copies, with any randomness that was left open drawn from the seed."""
        from sklearn.base import clone

        one = clone(self.estimator)
        unset = (key for key, value in one.get_params().items() if value is None)
        one.set_params(**{key: seed for key in unset if key.split("__")[-1] == "random_state"})
        whole = self.error or one.__sklearn_tags__().target_tags.multi_output
        return [clone(one) for _ in range(1 if whole else self.m)]

    def _targets(self, requests: np.ndarray, count: int) -> list[np.ndarray]:
        """What each of `count` estimators is fitted to."""
        if self.error:
            return [requests.argmax(1)]
        return list(requests.T.copy()) if count == self.m else [requests.copy()]

    def _predict(self, state: State, x: np.ndarray) -> np.ndarray:
        fitted = state["fitted"]
        if not fitted:
            return np.tile(small_start(np.random.default_rng(state["seed"]), [self.m]), (len(x), 1))
        if not self.error:
            return np.column_stack([one.predict(np.array(x, np.float64)) for one in fitted])
        one, x, chances = fitted[0], np.array(x, np.float64), np.zeros((len(x), self.m))
        if hasattr(one, "predict_proba"):
            chances[:, one.classes_] = one.predict_proba(x)
        else:
            chances[np.arange(len(x)), one.predict(x)] = 1
        return np.log(np.maximum(chances, LEAST_CHANCE))

    def forward(self, state: State, inputs: Batches, batch: Batch) -> tuple[Batches, Batches]:
        return (self._predict(state, inputs[0]),), inputs

    def backward(
        self, state: State, residual: Batches, feedback: Feedback
    ) -> tuple[State, Sequence[Message] | None]:
        def nearby(inputs: Batches, rows: int) -> Batches:
            outputs = self._predict(state, inputs[0])
            # The logarithm of a rare class is wild, and its probability is not.
            return (np.exp(outputs) if self.error else outputs,)

        messages, new = None, {**state, "steps": state["steps"] + 1}
        if feedback.wants_request:
            rng = np.random.default_rng([state["seed"], state["steps"]])
            messages = sampled_messages(
                nearby, self.dom, residual, feedback, rng, self.pairs, self.sigma
            )
        if feedback.wants_update:
            x, requests = (np.array(a, np.float64) for a in (residual[0], feedback.requests[0]))
            new.update(self._learn(state, x, requests))
        return new, messages

    def _learn(self, state: State, x: np.ndarray, requests: np.ndarray) -> State:
        fitted = copy.deepcopy(state["fitted"]) or self._fresh(state["seed"])
        classes = {"classes": np.arange(self.m)} if self.error else {}
        for one, y in zip(fitted, self._targets(requests, len(fitted)), strict=True):
            one.partial_fit(x.copy(), y, **classes)
        return {"fitted": tuple(fitted)}

    def export(self, state: State) -> Any:
        data = {**state, "fitted": to_data(state["fitted"])}
        try:
            self.restore(data)
        except ValueError as error:
            raise ValueError(f"{error} (with a `buffer`, any estimator can be saved)") from None
        return data

    def restore(self, data: Any) -> State:
        fitted, seed, steps = read_fields(data, "fitted", "seed", "steps")
        state = {**self.init(whole_number(seed, "the seed")), "steps": whole_number(steps, "steps")}
        if fitted == ():
            return state
        rng, rows = np.random.default_rng(0), max(4 * FIRST_ROWS, self.m)
        dummy = rng.random((rows, self.n)), np.eye(self.m)[np.arange(rows) % self.m]
        return {
            **state,
            "fitted": from_data(fitted, self._learn(state, *dummy)["fitted"], "fitted"),
        }


@saveable("learners.refitted")
@dataclass(frozen=True, eq=False, kw_only=True)
class Refitted(Estimator):
    """Its state also holds the `rows` that it was fitted to, and batches `waiting` to join them.

    Only these are saved, and loading fits the estimator again.
    """

    buffer: int
    every: int | None

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number(self.buffer, "buffer", 1)
        if self.every is not None:
            whole_number(self.every, "every", 1)

    def init(self, seed: int) -> State:
        return {**super().init(seed), "rows": sealed(np.zeros((0, self.n + self.m))), "waiting": ()}

    def _learn(self, state: State, x: np.ndarray, requests: np.ndarray) -> State:
        waiting = (*state["waiting"], sealed(np.hstack([x, requests])))
        if sum(map(len, waiting)) < (self.every or max(FIRST_ROWS, len(state["rows"]) // 4)):
            return {"waiting": waiting}
        rows = sealed(np.vstack([state["rows"], *waiting])[-self.buffer :])
        return {"fitted": self._fit(rows, state["seed"]), "rows": rows, "waiting": ()}

    def _fit(self, rows: np.ndarray, seed: int) -> tuple[Any, ...]:
        from sklearn.dummy import DummyClassifier

        if not len(rows):
            return ()
        fitted = self._fresh(seed)
        targets = self._targets(rows[:, self.n :], len(fitted))
        if self.error and np.ptp(targets[0]) == 0:  # Most classifiers refuse a single class.
            fitted = [DummyClassifier()]
        for one, y in zip(fitted, targets, strict=True):
            one.fit(rows[:, : self.n].copy(), y)
        return tuple(fitted)

    def export(self, state: State) -> Any:
        data = {key: value for key, value in state.items() if key != "fitted"}
        data["waiting"] = np.vstack([state["rows"][:0], *state["waiting"]])
        probe = state["rows"][:256, : self.n] + 0.01
        if len(probe):
            again = self._predict(self.restore(data), probe)
            if not np.allclose(again, self._predict(state, probe), rtol=1e-9, atol=1e-12):
                raise ValueError("fitting its estimator again gives another model; seed it")
        return data

    def restore(self, data: Any) -> State:
        rows, waiting, seed, steps = read_fields(data, "rows", "waiting", "seed", "steps")
        rows, waiting = (
            read_array(array, "the buffer", (None, self.n + self.m), np.float64, missing=True)
            for array in (rows, waiting)
        )
        return {
            "fitted": self._fit(rows, whole_number(seed, "the seed")),
            "seed": seed,
            "steps": whole_number(steps, "the steps"),
            "rows": rows,
            "waiting": (waiting,) if len(waiting) else (),
        }


def from_sklearn(
    estimator: Any,
    n: int,
    m: int,
    *,
    buffer: int | None = None,
    every: int | None = None,
    pairs: int = 8,
    sigma: float = 0.3,
    name: str = "sklearn",
) -> Learner:
    """A scikit-learn regressor or classifier, not yet fitted, as a learner from R(n) to R(m).

    A regressor is fitted to the requests on its output. A classifier gives the logarithms of its
    m classes' probabilities, reads the softmax error, and is fitted to the class most requested.

    Args:
        buffer: Refit on this many of the latest rows. By default an estimator learns by
            `partial_fit` if it has that, and otherwise keeps 4,096 rows.
        every: New rows between refits. By default a quarter of those held, and at least 16.
        pairs, sigma: For its requests, as in `black_box`.
    """
    from sklearn.base import clone
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__"):
        raise TypeError(f"from_sklearn takes an instance of an estimator; got {estimator!r}")
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        common = clone(estimator), n, m, pairs, sigma, name
    else:
        raise ValueError(
            "this estimator is fitted already, and training would forget that. To keep it as it "
            "is, use black_box(estimator.predict, ...); to start afresh, pass sklearn.clone(it)"
        )
    if buffer is None and every is None and hasattr(estimator, "partial_fit"):
        return Learner.of(Estimator(*common))
    return Learner.of(Refitted(*common, buffer=BUFFER if buffer is None else buffer, every=every))
