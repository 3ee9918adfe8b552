"""What `Classifier` and `Regressor` share: reading X, building a learner, and training it."""

import functools
import math
import numbers
import operator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import para, tables
from .._base.settings import real_number, whole_number
from .._category.backprop import Backprop
from .._category.learn import Learner
from .._category.para import Para
from .._category.wiring import identity
from .._diagram.boxes import Regroup
from .._diagram.spaces import R, Wire
from .._diagram.sparse import Sparse
from ..optimizers import Adam
from ..schedules import Cosine
from .estimator_rows import Rows, count, scaled, take, updated
from .estimator_trust import best_constant, cross_validated, gains, shrink
from .model import Model

# With `epochs=None`, training takes about this many steps, within these numbers of epochs.
_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 4000, 10, 100
_BLEND_EPOCHS = 15
# Fewer held-out rows than this would choose an epoch at random.
_FEWEST_HELD_OUT = 10
# Under so many rows, the default network is judged on all of them, a fold at a time.
_TINY, _FOLDS = 400, 4
_SMALL = 2000
_PREDICTED_ROWS = 256
# A sparse matrix with more columns is too wide for the blend's trees and networks.
_MOST_DENSE_COLUMNS = 1024


@functools.lru_cache(maxsize=32)
def _network(dom: Wire, widths: tuple[int, ...]) -> Para:
    layers = []
    for width in widths:
        layers += [para.dense(dom, width), para.activation("relu", dom := R(width))]
    return functools.reduce(operator.rshift, layers[:-1])


@functools.lru_cache(maxsize=32)
def _learner(f: Para, error: str, step: float, steps: int | None) -> Learner:
    """Cached, so that the folds of a search share compiled code."""
    # The schedule ends above zero, so that `partial_fit` still learns after `fit`.
    size = step / 3 if steps is None else Cosine(step, steps, steps // 20, step / 100)
    return Backprop(size, error, optimizer=Adam(decay=0.1))(f)


class Estimator(BaseEstimator):
    _usual_step: float
    model_: Model
    scaler_: Any
    n_iter_: int
    #: The columns' names, if `model_` takes a table.
    _names: list[str] | None = None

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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self._is_stock()
        return tags

    def _is_blend(self) -> bool:
        return isinstance(self.learner, str) and self.learner == "blend"

    def _is_stock(self) -> bool:
        return self.learner is None or self._is_blend()

    def _own_dom(self) -> tuple[Wire, ...]:
        return self.learner.dom.wires if isinstance(self.learner, Learner | Para) else ()

    def _read(self, X: Any, reset: bool) -> tuple[Any, dict[str, str] | None]:
        """X in one of the forms of `Rows`; and for a table that is to be fitted, its kinds."""
        if not reset:
            if (row := self._plain_row(X)) is not None:
                return row, None
            stays = any(isinstance(wire, Sparse) for wire in self.model_.learner.dom)
            return self._read_as(X, self._names, stays), None
        dom, kinds = self._own_dom(), {}
        if hasattr(X, "columns") and all(X.shape):
            kinds = tables.kinds_of(X)
            lasts = any(np.asarray(X[name][:1]).dtype.kind == "m" for name in X.columns)
            if lasts or any(wire.by_name for wire in dom) or set(kinds.values()) != {"number"}:
                validate_data(self, X, skip_check_array=True)
                return self._read_as(X, list(kinds), False), kinds
        x = self._numbers(X, reset=True)
        wide = self.learner is None or (self._is_blend() and x.shape[1] > _MOST_DENSE_COLUMNS)
        if (wide and sparse.issparse(x)) or any(isinstance(wire, Sparse) for wire in dom):
            return self._sparse(x), None
        x = x.toarray() if sparse.issparse(x) else x
        if self._is_blend() or (self.learner is None and len(x) > 1 and np.isnan(x).any()):
            kinds = kinds or dict.fromkeys(map(str, range(x.shape[1])), "number")
            return dict(zip(kinds, x.T, strict=True)), kinds
        return x, None

    def _plain_row(self, X: Any) -> np.ndarray | None:
        """X, if it is one row of finite numbers. scikit-learn's checks take longer than a step."""
        names, known = getattr(X, "columns", None), getattr(self, "feature_names_in_", None)
        if not isinstance(self.scaler_, StandardScaler) or (names is None) != (known is None):
            return None
        if type(X) is list and len(X) == 1 and type(X[0]) is list:
            X = np.array(X) if {int, float}.issuperset(map(type, X[0])) else None
        if getattr(X, "shape", None) != (1, self.n_features_in_):
            return None
        if names is not None and known is not None and list(names) == known.tolist():
            X = X.to_numpy()
        if type(X) is not np.ndarray or X.dtype.kind not in "fiu" or not np.isfinite(X).all():
            return None
        return X if X.dtype.kind == "f" else X.astype(np.float64)

    def _read_like(self, X: Any, x: Any) -> Any:
        return self._read_as(X, list(x) if isinstance(x, dict) else None, sparse.issparse(x))

    def _read_as(self, X: Any, names: list[str] | None, is_sparse: bool) -> Any:
        known = getattr(self, "feature_names_in_", None)
        if hasattr(X, "columns"):
            X = X[list(known)] if known is not None and set(known) <= set(X.columns) else X
            if names:
                validate_data(self, X, reset=False, skip_check_array=True)
                return {
                    name: np.asarray(X[own]) for name, own in zip(names, X.columns, strict=True)
                }
        x = self._numbers(X, reset=False)
        if is_sparse:
            return self._sparse(x)
        x = x.toarray() if sparse.issparse(x) else x
        return dict(zip(names, x.T, strict=True)) if names else x

    def _numbers(self, X: Any, reset: bool) -> Any:
        # A learner of the user's may take images, and refuses any missing values that it cannot.
        options = {"dtype": [np.float64, np.float32], "allow_nd": not self._is_stock()}
        options |= {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
        return validate_data(self, X, reset=reset, **options)

    def _sparse(self, x: Any) -> Any:
        x = sparse.csr_array(x, copy=True)
        x.data[np.isnan(x.data) & self._is_stock()] = 0
        return x

    def _scaler(self, x: Any) -> Any:
        if isinstance(x, dict):
            return None
        if sparse.issparse(x):
            return MaxAbsScaler() if self.standardize else None
        return StandardScaler(with_mean=self.standardize, with_std=self.standardize)

    def _inputs(self, scaler: Any, x: Any) -> Any:
        x = scaled(scaler, x)
        if self.learner is None and isinstance(x, np.ndarray) and (gaps := np.isnan(x)).any():
            return np.where(gaps, 0, x)
        return x

    def _start(self, rows: Rows, kinds: Any, error: str, steps: int | None) -> Model:
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        x, outputs = rows.x, rows.y.shape[1]
        front: Learner
        if any(wire.by_name for wire in self._own_dom()):
            front = identity(self.learner.dom)
        elif isinstance(x, dict):
            options: Any = {"sparse": True, "slots": 2**15} if self._is_blend() else {}
            front = tables.encode(x, rows.y, kinds=kinds, **options)
        else:
            front = identity(Sparse(x.shape[1]) if sparse.issparse(x) else R(x[0].size))
        if self._is_blend():
            if self.step is not None:
                raise ValueError("the blend has its own steps; leave step out")
            options = {"epochs": self.epochs or _BLEND_EPOCHS, "batch_size": self.batch_size}
            f = tables.blend(front, x, outputs, error, **options)
        else:
            f = self._network(front.cod, outputs, error, steps)
        return Model(front >> f if front.parts else f, whole_number(seed, "random_state"))

    def _network(self, dom: Any, outputs: int, error: str, steps: int | None) -> Learner:
        f = self.learner
        if f is None:
            hidden = [self.hidden] if isinstance(self.hidden, numbers.Integral) else self.hidden
            widths = (whole_number(n, "a hidden width", 1) for n in hidden)
            f = _network(dom.wires[0], (*widths, outputs))
        elif callable(f) and not isinstance(f, Learner | Para):
            f = f(dom.size, outputs)
        if not isinstance(f, Learner | Para):
            raise ValueError(
                'learner must be "blend", a Learner, a Para, or a function from the numbers of '
                f"inputs and outputs to one; got {f!r}"
            )
        single = error == "softmax" and outputs == 2 and f.cod == R(1)
        if not f.cod.is_vector or (f.cod.size != outputs and not single):
            raise ValueError(f"the learner gives {f.cod}, but these targets need R({outputs})")
        if isinstance(f, Learner):
            if self.step is not None:
                raise ValueError("a Learner has its own steps; leave step out, or pass a Para")
            spans = any(f.graph.error_on(w).takes_classes for w in f.graph.outputs)
            if spans and error == "logistic":
                raise ValueError("softmax picks one class, so several labels need error='logistic'")
            if spans and (single or len(f.cod) > 1):
                raise ValueError(f"softmax needs one wire with every class, not {f.cod}")
            return f
        if len(f.cod) > 1 or any(isinstance(node.box, Regroup) for node in f.graph.nodes[-1:]):
            f >>= para.activation("identity", R(outputs))  # One softmax over all of them.
        step = self._usual_step if self.step is None else real_number(self.step, "step")
        return _learner(f, "logistic" if single else error, step, steps)

    def _batch_size(self, rows: int) -> int:
        if self.batch_size is None:
            return 32 if rows < 2000 else 128
        return whole_number(self.batch_size, "batch_size", 1)

    def _held_out(self, rows: int, share: float) -> int:
        if self.validation_fraction is not None:
            return int(rows * real_number(self.validation_fraction, "validation_fraction", below=1))
        held = 0 if self._is_blend() else min(int(share * rows), max(rows // 10, 300))
        if self.learner is None and rows < _TINY:
            return 0
        return held if held >= _FEWEST_HELD_OUT else 0

    def _targets(self, model: Model, rows: Rows, fresh: bool) -> tuple[Any, dict[str, Any]]:
        """A function from `rows.y` to the model's targets, and the attributes to keep for it."""
        return lambda y: y[:, -model.learner.cod.size :], {}

    def _fit(self, rows: Rows, kinds: Any, check: Rows | None, error: str, share: float) -> None:
        """Train a new model. `share` of the rows are held out, unless there are rows to `check`."""
        rows = whole = rows.distinct().observations()
        if held := 0 if check is not None else self._held_out(len(rows.y), share):
            seed = self.random_state if isinstance(self.random_state, numbers.Integral) else 0
            rng = np.random.default_rng(whole_number(seed, "random_state"))
            order = rng.permutation(len(rows.y))
            check, rows = rows.take(order[:held]).repeated(100_000), rows.take(order[held:])
        rows, blend = self._repeated(rows), self._is_blend()
        size = len(rows.y) if blend else self._batch_size(len(rows.y))
        steps = math.ceil(len(rows.y) / size)
        epochs = _BLEND_EPOCHS if blend else min(max(_STEPS // steps, _FEWEST_EPOCHS), _MOST_EPOCHS)
        epochs = epochs if self.epochs is None else whole_number(self.epochs, "epochs", 1)
        model, scaler = self._start(rows, kinds, error, epochs * steps), self._scaler(rows.x)
        scaler = scaler and updated(scaler, rows.x, rows.weights)
        targets, kept = self._targets(model, rows, True)

        def ready(rows: Rows) -> Rows:
            return Rows(self._inputs(scaler, rows.x), targets(rows.y), rows.weights)

        def train(model: Model, rows: Rows, epochs: int, **options: Any) -> Model:
            return model.fit(
                *rows[:2], epochs, size, progress=False, weights=rows.weights, **options
            )

        def fold(inside: np.ndarray) -> tuple[Model, Rows, Rows]:
            # A table's encoders are fitted to its targets, so they too must not see the fold.
            rest = self._repeated(whole.take(np.flatnonzero(~inside)))
            copy = self._start(rest, kinds, error, epochs * steps)
            return copy, ready(rest), ready(whole.take(np.flatnonzero(inside)))

        rows, evidence, total = ready(rows), None, len(whole.y)
        if self.learner is None:
            constant = best_constant(model, whole._replace(y=targets(whole.y)))
        if check is not None:
            check = ready(check)
            train(model, rows, epochs, validation=check, patience=max(10, epochs // 4))
            model.restore_best()
            evidence = (
                None if self.learner is not None else gains(model, constant, check, len(check.y))
            )
        elif self.learner is None and self.validation_fraction is None and total > 1:
            folds = [fold(np.arange(total) % _FOLDS == i) for i in range(min(_FOLDS, total))]
            best, evidence = cross_validated(folds, train, constant, epochs)
            train(model, rows, best)
        else:
            train(model, rows, epochs)
        if evidence is not None:
            # A small table cannot spare the held-out rows, and is quick to learn again with them.
            if held and self.validation_fraction is None and total < _SMALL and scaler:
                best = min(model.history, key=lambda record: record["validation_loss"])["epoch"]
                model = train(Model(model.learner, model.seed), ready(self._repeated(whole)), best)
            shrink(model, constant, evidence)
        self.__dict__.update(kept, model_=model, scaler_=scaler, n_iter_=len(model.history))
        self._names = kinds and list(kinds)

    def _repeated(self, rows: Rows) -> Rows:
        # Repeated rows train more quickly than weighted ones, but a bag's folds must not share any.
        count = len(rows.y)
        folded = self._is_blend() or isinstance(rows.x, dict)  # Means of categories have folds too.
        return rows.repeated(count if folded else max(2 * count, 100_000))

    def _partial_fit(self, rows: Rows, kinds: Any, error: str) -> None:
        if fresh := not self.__sklearn_is_fitted__():
            model, scaler, passes = self._start(rows, kinds, error, None), self._scaler(rows.x), 0
        else:
            model, scaler, passes = self.model_, self.scaler_, self.n_iter_
        scaler = scaler and updated(scaler, rows.x, rows.weights)
        targets, kept = self._targets(model, rows, fresh)
        x, y = self._inputs(scaler, rows.x), targets(rows.y)
        if len(y) > 1:
            model.fit(x, y, 1, self._batch_size(len(y)), progress=False, weights=rows.weights)
        else:  # A stream of single rows would otherwise fill the history.
            one = take(x, [0] if sparse.issparse(x) else 0)  # type: ignore[arg-type]
            model.learn_one(one, y[0], 1.0 if rows.weights is None else rows.weights[0])
        self.__dict__.update(kept, model_=model, scaler_=scaler, n_iter_=passes + 1)
        if fresh:
            self._names = kinds and list(kinds)

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        x = self._inputs(self.scaler_, self._read(X, reset=False)[0])
        rows, model = count(x), self.model_
        if not model.learner.graph.traceable and (rows > _PREDICTED_ROWS or not self._is_stock()):
            return np.asarray(model.predict(x), np.float64)
        # In blocks of one size, a row's prediction is rounded alike whatever rows come with it.
        padded = np.arange(-(-rows // _PREDICTED_ROWS) * _PREDICTED_ROWS).clip(max=rows - 1)
        outputs = [model.predict(take(x, block)) for block in padded.reshape(-1, _PREDICTED_ROWS)]
        return np.concatenate(outputs, dtype=np.float64)[:rows]
