"""scikit-learn estimators around any learner."""

import functools
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.preprocessing import StandardScaler
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, is_multilabel, unique_labels
from sklearn.utils.validation import check_array, column_or_1d

from .._base.registry import pickled_as
from .data import read_weights
from .estimator_base import Estimator
from .estimator_rows import Rows, count, scaled, updated
from .estimator_trust import output_error
from .model import Model

_in_steps = available_if(lambda self: not self._is_blend())


def _rows(x: Any, y: np.ndarray, weights: Any, whose: str = "") -> Rows:
    """Without the rows that have no weight."""
    if count(x) != len(y):
        raise ValueError(
            f"{whose}X and y have inconsistent numbers of samples: {count(x)}, {len(y)}"
        )
    if weights is None:
        return Rows(x, y)
    weights = read_weights(weights, len(y), f"{whose}sample ")
    return Rows(x, y, weights).take(np.flatnonzero(weights))


def _given(y: Any, **options: Any) -> np.ndarray:
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    y = y.toarray() if sparse.issparse(y) else y
    return check_array(y, ensure_2d=False, input_name="y", **options)


def _held(validation: Any) -> tuple[Any, Any, Any]:
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise ValueError("validation must be a pair (X, y), or (X, y, sample_weight)")
    x, y, weights = (*validation, None)[:3]
    return x, y, weights


@pickled_as("Classifier")
class Classifier(ClassifierMixin, Estimator):
    """A scikit-learn classifier that trains any learner.

    X may be an array, a sparse matrix, or a pandas or Polars dataframe with numbers, categories,
    dates, text and missing values. A dataframe's columns are matched by name.

    Args:
        learner: "blend" for trees and networks together, which is the most accurate on a table.
            Or a Learner or Para with one output per class (or just one, for two classes), or a
            function that builds it from the numbers of inputs and outputs. By default it is a
            ReLU network.
        hidden: The default network's hidden widths.
        step: The peak step of AdamW, which trains the default network or a Para. By default it
            is 0.01 for a classifier and 0.002 for a regressor.
        epochs, batch_size: By default, they follow the number of rows.
        validation_fraction: The share of rows held out to stop early. By default it is 10 to 15%,
            and none for the blend or for a classifier with a learner of your own. Under 400 rows,
            the default network is cross-validated instead.
        standardize: Scale each feature of an array, and a regressor's targets, to mean 0 and
            variance 1. A sparse matrix's columns are divided by their largest size instead.
        random_state: The seed.

    Attributes:
        model_: The trained `Model`. It takes inputs as `scaler_` transforms them; or if that is
            None, a table, which it encodes itself.

    Examples:
        >>> import paralearn as plr, polars as pl
        >>> X = pl.DataFrame({"size": [1, 2, None, 9], "home": ["house", "house", "farm", "farm"]})
        >>> plr.Classifier().fit(X, ["cat", "cat", "cow", "cow"]).predict(X[2:]).tolist()
        ['cow', 'cow']
    """

    _usual_step = 0.01
    #: If a row may have several labels, the type of the matrix that marks them.
    _marks: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, validation: Any = None) -> Self:
        """Train a new model.

        Args:
            y: A label for each row; or for several labels to a row, a matrix of 0 and 1.
            sample_weight: Each row's weight. A weight of 2 is the same as giving the row twice.
            validation: Rows of your own to stop early on, as (X, y) or (X, y, sample_weight).
        """
        (x, kinds), y = self._read(X, reset=True), _labels(y)
        rows, marks = _rows(x, y, sample_weight), y.dtype if y.ndim == 2 else None
        classes = _at_least_two(np.unique(rows.y) if marks is None else np.arange(y.shape[1]))
        check = None
        if validation is not None:
            x_held, y_held, weights = _held(validation)
            y_held = _indicators(_labels(y_held), classes, marks)
            check = _rows(self._read_like(x_held, x), y_held, weights, "validation ")
        rows = rows._replace(y=_indicators(rows.y, classes, marks))
        error = "softmax" if marks is None else "logistic"
        self._fit(rows, kinds, check, error, 0.15 * (self.learner is None))
        self.classes_, self._marks = classes, marks
        return self

    @_in_steps
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One pass over these rows. The first call must list every class in `classes`."""
        fitted = self.__sklearn_is_fitted__()
        if classes is None and not fitted:
            raise ValueError("classes must be passed on the first call to partial_fit")
        if classes is None or (fitted and np.array_equal(classes, self.classes_)):
            classes = self.classes_
        else:
            classes = _at_least_two(unique_labels(classes))
            if fitted and not np.array_equal(classes, self.classes_):
                raise ValueError(f"classes={classes!r} differs from the earlier {self.classes_!r}")
        x, kinds = self._read(X, reset=not fitted)
        y = np.asarray(y) if fitted and np.shape(y) == (1,) else _labels(y)
        marks = self._marks if fitted else y.dtype if y.ndim == 2 else None
        rows = _rows(x, _indicators(y, classes, marks), sample_weight)
        self._partial_fit(rows, kinds, "softmax" if marks is None else "logistic")
        self.classes_, self._marks = classes, marks
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability. Outputs that are not logits are clipped and normalised.

        Args:
            X: Rows like those that it was fitted to.

        Returns:
            An array of shape (rows, classes), in the order of `classes_`.
        """
        outputs = self._outputs(X)
        if self._marks is None:
            return output_error(self.model_).class_probabilities(outputs)
        given = output_error(self.model_).probabilities(outputs)
        return np.clip(outputs if given is None else given, 1e-15, 1 - 1e-15)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest label of each row; or with several labels, a matrix of 0 and 1.

        Args:
            X: Rows like those that it was fitted to.
        """
        shares = self.predict_proba(X)
        if self._marks is None:
            return self.classes_[shares.argmax(axis=1)]
        return (shares > 0.5).astype(self._marks)


def _labels(y: Any) -> np.ndarray:
    y = _given(y, dtype=None)
    if not is_multilabel(y):
        check_classification_targets(y := column_or_1d(y, warn=True))
    return y


def _at_least_two(classes: np.ndarray) -> np.ndarray:
    if len(classes) < 2:
        raise ValueError(f"a classifier needs two or more classes; got {len(classes)} class")
    return classes


def _indicators(y: np.ndarray, classes: np.ndarray, marks: Any) -> np.ndarray:
    if y.shape[1:] != (() if marks is None else classes.shape):
        wanted = "one label" if marks is None else f"{len(classes)} marks"
        raise ValueError(f"y has shape {y.shape}, but each row needs {wanted}")
    if marks is not None:
        return (y > 0).astype(np.float32)
    indicators = y[:, None] == classes
    if not (known := indicators.any(axis=1)).all():
        row = int(np.argmin(known))
        raise ValueError(f"y has {y.tolist()[row]!r} at row {row}, not one of {classes.tolist()}")
    return indicators.astype(np.float32)


@pickled_as("Regressor")
class Regressor(RegressorMixin, Estimator):
    """A scikit-learn regressor, for one target or several. Its arguments are `Classifier`'s.

    If no target is negative, neither are the answers of the default network or the blend. Under an
    error such as "poisson", the targets are not standardised, and the answer is the expected value.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> X = np.linspace(-1, 1, 200)[:, None]
        >>> plr.Regressor().fit(X, 100 * X[:, 0] ** 2).score(X, 100 * X[:, 0] ** 2) > 0.99
        True
    """

    _usual_step = 0.002
    target_scaler_: StandardScaler
    #: The least of each target so far.
    _least: np.ndarray | None = None
    #: Whether the outputs stand for expected values, as a rate's logarithm does.
    _linked = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _targets(self, model: Model, rows: Rows, fresh: bool) -> tuple[Any, dict[str, Any]]:
        linked = (
            not output_error(model).shifts_freely(model.learner.cod.wires[0].size)
            if fresh
            else self._linked
        )
        scales = self.standardize and not linked
        scaler = StandardScaler(with_mean=scales, with_std=scales) if fresh else self.target_scaler_
        scaler = updated(scaler, rows.y, rows.weights)
        least = np.minimum(
            rows.y.min(axis=0), np.inf if fresh or self._least is None else self._least
        )
        kept = {"target_scaler_": scaler, "_least": least, "_linked": linked}
        return functools.partial(scaled, scaler), kept

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, validation: Any = None) -> Self:
        """Train a new model. The arguments are those of `Classifier.fit`."""
        (x, kinds), y, check = self._read(X, reset=True), _given(y, dtype=np.float64), None
        if validation is not None:
            x_held, y_held, weights = _held(validation)
            y_held = _given(y_held, dtype=np.float64)
            y_held = y_held.reshape(len(y_held), -1)
            check = _rows(self._read_like(x_held, x), y_held, weights, "validation ")
        self._fit(_rows(x, y.reshape(len(y), -1), sample_weight), kinds, check, "quadratic", 0.15)
        self._column = y.ndim == 1
        return self

    @_in_steps
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """One pass over these rows."""
        x, kinds = self._read(X, reset=not self.__sklearn_is_fitted__())
        one = np.shape(y) == (1,) and np.isfinite(y := np.asarray(y, np.float64)).all()
        y = y if one else _given(y, dtype=np.float64)
        self._partial_fit(_rows(x, y.reshape(len(y), -1), sample_weight), kinds, "quadratic")
        self._column = y.ndim == 1
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The answer for each row, in the targets' own units.

        Args:
            X: Rows like those that it was fitted to.

        Returns:
            An array of shape (rows,), or (rows, targets) for several.
        """
        outputs = self._outputs(X)
        outputs = output_error(self.model_).expected(outputs) if self._linked else outputs
        values = self.target_scaler_.inverse_transform(outputs)
        if self._is_stock() and self._least is not None:
            values = np.maximum(values, np.where(self._least < 0, -np.inf, self._least / 2))
        return values[:, 0] if self._column else values
