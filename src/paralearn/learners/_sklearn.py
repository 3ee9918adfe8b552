"""A scikit-learn estimator as a learner: by `partial_fit`, or refitted on a bounded buffer."""

import copy
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from ..errors import Softmax
from ..protocol import (
    Batch,
    Batches,
    Feedback,
    Learner,
    Message,
    Positive,
    R,
    Whole,
    saveable,
    whole_number,
)
from ._fitted import from_data, to_data
from ._sampling import Trials, sampled_messages
from ._support import Unchanging, read_array, read_fields, sealed, small_start

BUFFER = 4096
# Fewer rows than this are too few for many estimators, such as nearest neighbours.
FIRST_ROWS = 16
# Keeps the logarithm of a probability finite.
LEAST_CHANCE = 1e-6

State = dict[str, Any]


def _reads_nan(estimator: Any) -> bool:
    """Whether it, or an estimator inside it such as an imputer, takes NaN for a missing value."""
    from sklearn import preprocessing
    from sklearn.base import BaseEstimator

    # These take NaN only to pass it on.
    names = [f"{kind}Scaler" for kind in ("Standard", "MinMax", "MaxAbs", "Robust")]
    names += ["PowerTransformer", "QuantileTransformer"]
    scalers = tuple(getattr(preprocessing, name) for name in names)
    inside = (one for one in estimator.get_params().values() if isinstance(one, BaseEstimator))
    tagged = (estimator, *(one for one in inside if not isinstance(one, scalers)))
    return any(one.__sklearn_tags__().input_tags.allow_nan for one in tagged)


def _weight_keywords(estimator: Any, method: str) -> list[str] | None:
    """The keywords that bring row weights to all that it fits, or None if some step takes none."""
    if not hasattr(estimator, "steps"):
        taken = inspect.signature(getattr(estimator, method)).parameters
        return ["sample_weight"] if "sample_weight" in taken else None
    keywords = []
    for name, step in estimator.steps:
        if step not in (None, "passthrough") and step.__sklearn_tags__().requires_fit:
            if (own := _weight_keywords(step, method)) is None:
                return None
            keywords += [f"{name}__{keyword}" for keyword in own]
    return keywords


@saveable("learners.sklearn")
@dataclass(frozen=True, eq=False)
class Estimator(Unchanging):
    """Its state holds the `fitted` estimators: one, or one per output, or none yet."""

    estimator: Any
    n: Annotated[int, Whole(1, what="n")]
    m: int
    pairs: Annotated[int, Whole(1, what="pairs")]
    sigma: Annotated[float, Positive(what="sigma")]
    name: str = "sklearn"
    learns_by = "partial_fit"
    _method = "partial_fit"

    def derive(self) -> dict[str, Any]:
        kind = self.estimator.__sklearn_tags__().estimator_type
        if kind not in ("regressor", "classifier"):
            raise TypeError(f"from_sklearn takes a regressor or classifier; got {self.estimator!r}")
        classifies = kind == "classifier"
        m = whole_number(self.m, "a classifier's classes" if classifies else "m", 1 + classifies)
        return {
            "dom": R(self.n),
            "cod": R(m),
            "error": Softmax() if classifies else None,
            "accepts_missing": _reads_nan(self.estimator),
            "uses_weights": _weight_keywords(self.estimator, self._method) is not None,
        }

    def _teach(
        self, one: Any, x: np.ndarray, y: np.ndarray, weights: np.ndarray, **more: Any
    ) -> None:
        if (weights != 1).any():
            keywords = _weight_keywords(one, self._method)
            if keywords is None:  # Only a state from another estimator's file can ask this.
                raise ValueError("its estimator cannot honour the weights of its rows")
            more |= {keyword: weights.copy() for keyword in keywords}
        getattr(one, self._method)(x.copy(), y, **more)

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
        classes = state.get("classes", np.arange(self.m))
        if hasattr(one, "predict_proba"):
            chances[:, classes[one.classes_]] = one.predict_proba(x)
        else:
            chances[np.arange(len(x)), classes[one.predict(x)]] = 1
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
            trials = Trials(f"inputs nudged by noise of size sigma={self.sigma}")
            messages = sampled_messages(
                nearby, self.dom, residual, feedback, rng, self.pairs, self.sigma, trials
            )
            trials.settle()
        if feedback.wants_update:
            x, requests = (np.array(a, np.float64) for a in (residual[0], feedback.requests[0]))
            weights = (
                np.ones(len(x)) if feedback.weights is None else np.array(feedback.weights, float)
            )
            if (counted := weights > 0).any():
                new.update(self._learn(state, x[counted], requests[counted], weights[counted]))
        return new, messages

    def _learn(
        self, state: State, x: np.ndarray, requests: np.ndarray, weights: np.ndarray
    ) -> State:
        fitted = copy.deepcopy(state["fitted"]) or self._fresh(state["seed"])
        classes = {"classes": np.arange(self.m)} if self.error else {}
        for one, y in zip(fitted, self._targets(requests, len(fitted)), strict=True):
            self._teach(one, x, y, weights, **classes)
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
        dummy = rng.random((rows, self.n)), np.eye(self.m)[np.arange(rows) % self.m], np.ones(rows)
        return {
            **state,
            "fitted": from_data(fitted, self._learn(state, *dummy)["fitted"], "fitted"),
        }


@saveable("learners.refitted")
@dataclass(frozen=True, eq=False, kw_only=True)
class Refitted(Estimator):
    """Its state also holds the `rows` that it was fitted to, and batches `waiting` to join them.

    A row is an input, a request and a weight, end to end.
    Only these are saved, and loading fits the estimator again.
    """

    buffer: Annotated[int, Whole(1, what="buffer")]
    every: Annotated[int | None, Whole(1, what="every")]
    learns_by = "refitting"
    _method = "fit"

    def init(self, seed: int) -> State:
        return {
            **super().init(seed),
            **self._fit(np.zeros((0, self.n + self.m + 1)), seed),
            "waiting": (),
        }

    def upgrade(self, state: State) -> State:
        rows, *waiting = map(self._with_weights, (state["rows"], *state["waiting"]))
        return {**state, "rows": rows, "waiting": tuple(waiting)}

    def _with_weights(self, rows: Any) -> np.ndarray:
        """Rows from a file. Version 0.1.0 kept no weights."""
        if isinstance(rows, np.ndarray) and rows.shape[1:] == (self.n + self.m,):
            rows = np.column_stack([rows, np.ones(len(rows))])
        return read_array(rows, "the buffer", (None, self.n + self.m + 1), float, missing=True)

    def _learn(
        self, state: State, x: np.ndarray, requests: np.ndarray, weights: np.ndarray
    ) -> State:
        waiting = (*state["waiting"], sealed(np.column_stack([x, requests, weights])))
        if sum(map(len, waiting)) < (self.every or max(FIRST_ROWS, len(state["rows"]) // 4)):
            return {"waiting": waiting}
        rows = np.vstack([state["rows"], *waiting])[-self.buffer :]
        return {**self._fit(rows, state["seed"]), "waiting": ()}

    def _fit(self, rows: np.ndarray, seed: int) -> State:
        """The `rows`, what is `fitted` to them, and the `classes` that its labels stand for."""
        from sklearn.dummy import DummyClassifier

        x, requests, weights = rows[:, : self.n], rows[:, self.n : -1], rows[:, -1]
        fitted, classes = self._fresh(seed) if len(rows) else [], np.arange(self.m)
        targets = self._targets(requests, len(fitted)) if fitted else []
        seen = np.unique(targets) if self.error else classes
        if self.error and len(seen) == 1:  # Most classifiers refuse a single class.
            fitted = [DummyClassifier()]
        for one, y in zip(fitted, targets, strict=True):
            try:
                self._teach(one, x, y, weights)
            except ValueError:
                if seen[-1] < len(seen):
                    raise
                # Some, such as XGBoost's, refuse a gap where a rare class has not yet come.
                self._teach(one, x, np.searchsorted(seen, y), weights)
                classes = seen
        return {"rows": sealed(rows), "fitted": tuple(fitted), "classes": sealed(classes)}

    def export(self, state: State) -> Any:
        data = {key: value for key, value in state.items() if key not in ("fitted", "classes")}
        data["waiting"] = np.vstack([state["rows"][:0], *state["waiting"]])
        probe = state["rows"][:256, : self.n] + 0.01
        if len(probe):
            again = self._predict(self.restore(data), probe)
            if not np.allclose(again, self._predict(state, probe), rtol=1e-9, atol=1e-12):
                raise ValueError("fitting its estimator again gives another model; seed it")
        return data

    def restore(self, data: Any) -> State:
        rows, waiting, seed, steps = read_fields(data, "rows", "waiting", "seed", "steps")
        waiting = self._with_weights(waiting)
        return {
            **self._fit(self._with_weights(rows), whole_number(seed, "the seed")),
            "seed": seed,
            "steps": whole_number(steps, "the steps"),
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

    Row weights reach it as `sample_weight`. They are refused if it, or any step of a pipeline that
    learns, does not take that.

    A regressor with a single output is copied m times. Probabilities are floored at 10⁻⁶. A
    `random_state` of None is drawn from the model's seed. NaN is let in if the estimator accepts
    it. If loading would not give the same estimator back, `save` refuses.

    Args:
        estimator: It may be a pipeline. It is cloned, and never changed.
        n, m: The numbers of inputs, and of outputs or classes.
        buffer: Refit on this many of the latest rows. By default an estimator learns by
            `partial_fit` if it has that, and otherwise keeps 4,096 rows.
        every: New rows between refits. By default a quarter of those held, and at least 16.
        pairs, sigma: For its requests, as in `black_box`.
        name: The part's name.

    Returns:
        A learner whose state holds the estimators in `"fitted"`.

    Raises:
        TypeError: It is not an instance of a regressor or a classifier.
        ValueError: It is fitted already.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> from sklearn.linear_model import LinearRegression
        >>> x = np.arange(16.0)[:, None]
        >>> model = plr.Model(plr.learners.from_sklearn(LinearRegression(), 1, 1)).fit(x, 2 * x)
        >>> model.predict([[50]]).round()
        array([[100.]], dtype=float32)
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
