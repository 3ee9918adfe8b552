"""scikit-learn estimators around any learner."""

import copy
import functools
import itertools
import math
import numbers
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import para
from .._base.registry import pickled_as
from .._base.settings import real_number, whole_number
from .._category.backprop import Backprop
from .._category.learn import Learner
from .._category.para import Para
from .._diagram.boxes import Regroup
from .._diagram.spaces import R
from ..optimizers import Adam
from ..schedules import Cosine
from .model import Model

# With `epochs=None`, training takes about this many steps, within these numbers of epochs.
_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 4000, 10, 100
# Fewer held-out rows than this would choose an epoch at random.
_FEWEST_HELD_OUT = 10
_PATIENCE = 10
_PREDICTED_ROWS = 256


@functools.lru_cache(maxsize=32)
def _network(widths: tuple[int, ...]) -> Para:
    *hidden, last = (para.dense(n, m) for n, m in itertools.pairwise(widths))
    for layer in reversed(hidden):
        last = layer >> para.activation("relu", layer.cod) >> last
    return last


@functools.lru_cache(maxsize=32)
def _learner(f: Para, error: str, step: float, steps: int | None) -> Learner:
    """Cached, so that the folds of a search share compiled code."""
    # The schedule ends above zero, so that `partial_fit` still learns after `fit`.
    size = step / 3 if steps is None else Cosine(step, steps, steps // 20, step / 100)
    return Backprop(size, error, optimizer=Adam(decay=0.1))(f)


class _Estimator(BaseEstimator):
    _error: str
    _usual_step: float
    model_: Model
    scaler_: StandardScaler
    n_iter_: int

    def __init__(
        self,
        learner: Any = None,
        *,
        hidden: tuple[int, ...] = (128, 128),
        step: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        validation_fraction: float | None = None,
        standardize: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.learner = learner
        self.hidden = hidden
        self.step = step
        self.epochs = epochs
        self.batch_size = batch_size
        self.validation_fraction = validation_fraction
        self.standardize = standardize
        self.random_state = random_state

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _validate(self, X: Any, *y: Any, reset: bool, **options: Any) -> Any:
        # A learner of the user's may take images or missing values, and refuses what it cannot.
        own = self.learner is not None
        finite = "allow-nan" if own else True
        options.update(dtype=[np.float64, np.float32], allow_nd=own, ensure_all_finite=finite)
        return validate_data(self, X, *y, reset=reset, **options)

    def _start(self, inputs: int, outputs: int, steps: int | None) -> Model:
        f = self.learner
        if f is None:
            hidden = [self.hidden] if isinstance(self.hidden, numbers.Integral) else self.hidden
            f = _network((inputs, *(whole_number(n, "a hidden width", 1) for n in hidden), outputs))
        elif callable(f) and not isinstance(f, Learner | Para):
            f = f(inputs, outputs)
        if not isinstance(f, Learner | Para):
            raise ValueError(
                "learner must be a Learner, a Para, or a function from the numbers of inputs and "
                f"outputs to one; got {f!r}"
            )
        single = self._error == "softmax" and outputs == 2 and f.cod == R(1)
        if not f.cod.is_vector or (f.cod.size != outputs and not single):
            raise ValueError(f"the learner gives {f.cod}, but these targets need R({outputs})")
        if isinstance(f, Learner):
            if self.step is not None:
                raise ValueError("a Learner has its own steps; leave step out, or pass a Para")
            spans = (f.graph.error_on(w).takes_classes for w in f.graph.outputs)
            if (single or len(f.cod) > 1) and any(spans):
                raise ValueError(f"softmax needs one wire with every class, not {f.cod}")
        else:
            if len(f.cod) > 1 or any(isinstance(node.box, Regroup) for node in f.graph.nodes[-1:]):
                f >>= para.activation("identity", R(outputs))  # One softmax over all of them.
            error = "logistic" if single else self._error
            step = self._usual_step if self.step is None else real_number(self.step, "step")
            f = _learner(f, error, step, steps)
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        return Model(f, whole_number(seed, "random_state"))

    def _scaler(self) -> StandardScaler:
        return StandardScaler(with_mean=self.standardize, with_std=self.standardize)

    def _batch_size(self, rows: int) -> int:
        if self.batch_size is None:
            return 32 if rows < 2000 else 128
        return whole_number(self.batch_size, "batch_size", 1)

    def _fit(self, X: np.ndarray, Y: np.ndarray, fraction: float) -> Self:
        """Train a new model on rows whose targets are already vectors."""
        if self.validation_fraction is not None:
            fraction = real_number(self.validation_fraction, "validation_fraction", below=1)
        held_out = int(fraction * len(X))
        if self.validation_fraction is None and held_out < _FEWEST_HELD_OUT:
            held_out = 0
        size = self._batch_size(len(X) - held_out)
        steps = math.ceil((len(X) - held_out) / size)
        if self.epochs is None:
            epochs = min(max(_STEPS // steps, _FEWEST_EPOCHS), _MOST_EPOCHS)
        else:
            epochs = whole_number(self.epochs, "epochs", 1)
        model, scaler = (
            self._start(X[0].size, Y.shape[1], epochs * steps),
            _updated(self._scaler(), _flat(X)),
        )
        X, Y = _scaled(scaler, X), Y[:, -model.learner.cod.size :]
        if held_out:
            check, train = np.split(
                np.random.default_rng(model.seed).permutation(len(X)), [held_out]
            )
            options: dict[str, Any] = {"validation": (X[check], Y[check]), "patience": _PATIENCE}
            model.fit(X[train], Y[train], epochs, size, progress=False, **options).restore_best()
        else:
            model.fit(X, Y, epochs, size, progress=False)
        self.model_, self.scaler_, self.n_iter_ = model, scaler, len(model.history)
        return self

    def _partial_fit(self, X: np.ndarray, Y: np.ndarray) -> Self:
        if self.__sklearn_is_fitted__():
            model, scaler, passes = self.model_, self.scaler_, self.n_iter_
        else:
            model, scaler, passes = self._start(X[0].size, Y.shape[1], None), self._scaler(), 0
        scaler = _updated(scaler, _flat(X))
        X, Y = _scaled(scaler, X), Y[:, -model.learner.cod.size :]
        if len(X) == 1:  # A stream of single rows would otherwise fill the history.
            model.learn_one(X[0], Y[0])
        else:
            model.fit(X, Y, batch_size=self._batch_size(len(X)), progress=False)
        self.model_, self.scaler_, self.n_iter_ = model, scaler, passes + 1
        return self

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = _scaled(self.scaler_, self._validate(X, reset=False))
        if not self.model_.learner.graph.traceable:
            return self.model_.predict(X).astype(np.float64)
        # In blocks of one size, a row's prediction is rounded alike whatever rows come with it.
        count = -(-len(X) // _PREDICTED_ROWS)
        blocks = np.arange(count * _PREDICTED_ROWS).clip(max=len(X) - 1).reshape(count, -1)
        outputs = [self.model_.predict(X[rows]) for rows in blocks]
        return np.concatenate(outputs, dtype=np.float64)[: len(X)]


def _flat(X: np.ndarray) -> np.ndarray:
    return X.reshape(len(X), -1)


def _updated(scaler: StandardScaler, X: np.ndarray) -> StandardScaler:
    """A copy that has seen these rows too. A column with no value here counts as its mean."""
    if (empty := np.isnan(X).all(axis=0)).any():
        means = getattr(scaler, "mean_", None)
        X = np.where(empty, 0 if means is None else means, X)
    return copy.deepcopy(scaler).partial_fit(X)


def _scaled(scaler: StandardScaler, X: np.ndarray) -> np.ndarray:
    return np.asarray(scaler.transform(_flat(X))).reshape(X.shape)


@pickled_as("Classifier")
class Classifier(ClassifierMixin, _Estimator):
    """A scikit-learn classifier that trains any learner.

    Args:
        learner: A Learner or Para with one output per class (or just one, for two classes), or a
            function that builds it from the numbers of inputs and outputs. By default it is a
            ReLU network.
        hidden: The default network's hidden widths.
        step: The peak step of AdamW, which trains the default network or a Para. By default it
            is 0.01 for a classifier and 0.002 for a regressor.
        epochs, batch_size: By default, they follow the number of rows.
        validation_fraction: The share of rows held out to stop early. By default it is 0 for a
            classifier and 0.15 for a regressor.
        standardize: Scale each feature, and a regressor's targets, to mean 0 and variance 1.
        random_state: The seed.

    Attributes:
        model_: The trained `Model`, which takes inputs as `scaler_` transforms them.
    """

    _error, _usual_step = "softmax", 0.01

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._validate(X, y, reset=True)
        check_classification_targets(y)
        classes = _at_least_two(np.unique(y))
        self._fit(X, _indicators(y, classes), fraction=0.0)
        self.classes_ = classes
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """One pass over these rows. The first call must list every class in `classes`."""
        fitted = self.__sklearn_is_fitted__()
        if classes is None and not fitted:
            raise ValueError("classes must be passed on the first call to partial_fit")
        classes = self.classes_ if classes is None else _at_least_two(unique_labels(classes))
        if fitted and not np.array_equal(classes, self.classes_):
            raise ValueError(f"classes={classes!r} differs from the earlier {self.classes_!r}")
        X, y = self._validate(X, y, reset=not fitted)
        self._partial_fit(X, _indicators(y, classes))
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability. Outputs that are not logits are clipped and normalised."""
        scores = self._outputs(X)
        graph = self.model_.learner.graph
        error = graph.error_on(graph.outputs[0]).name
        if error == "softmax" and scores.shape[1] > 1:
            return softmax(scores, axis=1)
        if error == "logistic":
            scores = expit(scores)
        if scores.shape[1] == 1:
            scores = np.hstack([1 - scores, scores])
        # The small second term keeps the order of scores that are clipped alike.
        weights = scores.clip(min=0) + 1e-12 * softmax(scores, axis=1)
        return weights / weights.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


def _at_least_two(classes: np.ndarray) -> np.ndarray:
    if len(classes) < 2:
        raise ValueError(f"a classifier needs two or more classes; got {len(classes)} class")
    return classes


def _indicators(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    indicators = y[:, None] == classes
    if not (known := indicators.any(axis=1)).all():
        row = int(np.argmin(known))
        raise ValueError(f"y has {y.tolist()[row]!r} at row {row}, not one of {classes.tolist()}")
    return indicators


@pickled_as("Regressor")
class Regressor(RegressorMixin, _Estimator):
    """A scikit-learn regressor, for one target or several. Its arguments are `Classifier`'s."""

    _error, _usual_step = "quadratic", 0.002

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _learn(self, X: Any, y: Any, reset: bool, learn: Callable[..., Self]) -> Self:
        X, y = self._validate(X, y, reset=reset, multi_output=True, y_numeric=True)
        scaler = _updated(self._scaler() if reset else self.target_scaler_, _flat(y).astype(float))
        learn(X, _scaled(scaler, _flat(y)))
        self.target_scaler_: StandardScaler = scaler
        self._column = y.ndim == 1
        return self

    def fit(self, X: Any, y: Any) -> Self:
        return self._learn(X, y, True, functools.partial(self._fit, fraction=0.15))

    def partial_fit(self, X: Any, y: Any) -> Self:
        """One pass over these rows."""
        return self._learn(X, y, not self.__sklearn_is_fitted__(), self._partial_fit)

    def predict(self, X: Any) -> np.ndarray:
        outputs = self._outputs(X)
        values = self.target_scaler_.inverse_transform(outputs)
        return values[:, 0] if self._column else values
