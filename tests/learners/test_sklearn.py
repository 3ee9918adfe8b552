import jax
import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier, SGDRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import paralearn as plr
from paralearn.learners import from_sklearn
from paralearn.para import dense

X = np.random.default_rng(0).standard_normal((128, 3)).astype(np.float32)
Y, CLASSES = X[:, :2] + X[:, 2:], X.argmax(1)
WIDE_X, WIDE_Y = X.astype(float), Y.astype(float)
L = plr.Backprop(0.03, optimizer="adam")


def test_partial_fit_equals_scikit_learns_own():
    estimator = SGDRegressor(random_state=0)
    model = plr.Model(from_sklearn(estimator, 3, 2)).fit(X, Y, batch_size=64, shuffle=False)
    for j in range(2):
        own = clone(estimator).partial_fit(WIDE_X[:64], WIDE_Y[:64, j])
        own.partial_fit(WIDE_X[64:], WIDE_Y[64:, j])
        np.testing.assert_allclose(model.predict(X)[:, j], own.predict(WIDE_X), atol=1e-6)
    assert not hasattr(estimator, "coef_")


def test_a_refit_sees_only_the_latest_rows():
    f = from_sklearn(Ridge(), 3, 2, buffer=40, every=32)
    model = plr.Model(f).fit(X, Y, batch_size=16, shuffle=False)
    own = Ridge().fit(WIDE_X[-40:], WIDE_Y[-40:])
    np.testing.assert_allclose(model.predict(X), own.predict(WIDE_X), atol=1e-6)


def test_a_classifier_gives_log_probabilities_even_if_its_classes_come_in_order():
    order = np.argsort(CLASSES, kind="stable")
    f = from_sklearn(LogisticRegression(), 3, 4, every=16)
    model = plr.Model(f).fit(X[order], CLASSES[order], batch_size=16, shuffle=False)
    own = LogisticRegression().fit(WIDE_X[order], CLASSES[order]).predict_proba(WIDE_X)
    np.testing.assert_allclose(np.exp(model.predict(X)), np.pad(own, [(0, 0), (0, 1)]), atol=1e-5)


@pytest.mark.slow
def test_a_classifier_teaches_the_part_in_front():
    f = L(dense(3, 1)) >> from_sklearn(GaussianNB(), 1, 2, buffer=128)
    labels = (X.sum(1) > 0).astype(int)
    assert (plr.Model(f).fit(X, labels, 40, 64).predict(X).argmax(1) == labels).mean() > 0.93


@pytest.mark.slow
def test_a_regressor_learns_in_front_of_a_network():
    f = from_sklearn(Ridge(), 3, 2) >> L(dense(2, 2))
    assert plr.Model(f).fit(X, Y, 60, 64).loss(X, Y) < 0.05 * Y.var()


def test_an_update_leaves_the_old_state_alone():
    f = from_sklearn(SGDRegressor(), 3, 2)
    p = f.update(f.init(0), X[0], Y[0])
    before = f.implement(p, X[2])
    first, second = (f.implement(f.update(p, X[1], Y[1]), X[2]) for _ in range(2))
    np.testing.assert_array_equal(f.implement(p, X[2]), before)
    np.testing.assert_array_equal(first, second)
    assert not np.allclose(first, before)


def test_missing_values_are_accepted_where_the_estimator_accepts_them():
    x = np.where(X > 1, np.nan, X)
    model = plr.Model(from_sklearn(DecisionTreeRegressor(), 3, 2)).fit(x, Y, batch_size=128)
    np.testing.assert_allclose(model.predict(x)[:5], Y[:5], atol=1e-6)
    with pytest.raises(ValueError, match="X has NaN"):
        plr.Model(from_sklearn(make_pipeline(StandardScaler(), Ridge()), 3, 2)).fit(x, Y)


def test_missing_values_reach_an_imputer_in_a_pipeline():
    x, pipeline = np.where(X > 1, np.nan, WIDE_X), make_pipeline(SimpleImputer(), Ridge())
    model = plr.Model(from_sklearn(pipeline, 3, 2)).fit(x, Y, batch_size=128)
    np.testing.assert_allclose(model.predict(x), pipeline.fit(x, WIDE_Y).predict(x), atol=1e-5)


def test_a_classifier_that_refuses_gaps_between_classes_is_given_none(tmp_path):
    estimator = pytest.importorskip("xgboost").XGBClassifier(n_estimators=3, n_jobs=1)
    labels, f = np.where(X[:, 0] > 0, 3, 1), from_sklearn(estimator, 3, 4)
    plr.Model(f).fit(X, labels, batch_size=128).save(tmp_path / "model")
    np.testing.assert_array_equal(plr.load(tmp_path / "model", f).predict(X).argmax(1), labels)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("estimator", "y"),
    [
        (SGDRegressor(average=True), X),
        (SGDClassifier(), CLASSES),
        (GaussianNB(), CLASSES),
        (MLPRegressor(hidden_layer_sizes=(4,)), X),
        (MLPClassifier((4,), solver="sgd"), CLASSES),
        (RandomForestRegressor(2), X),
        (make_pipeline(StandardScaler(), SVR()), X),
    ],
    ids=lambda value: type(value).__name__,
)
def test_saving_resumes_exactly(estimator, y, tmp_path):
    f = from_sklearn(estimator, 3, 3)
    model = plr.Model(f).fit(X, y, batch_size=20)
    model.save(tmp_path / "model")
    loaded = plr.load(tmp_path / "model", f)
    predictions = [each.fit(X, y, batch_size=20).predict(X) for each in (model, loaded)]
    jax.tree.map(np.testing.assert_array_equal, *predictions)


class Hoarder(RegressorMixin, BaseEstimator):
    def partial_fit(self, x, y):
        self.seen_ = frozenset(y)
        return self

    def fit(self, x, y):
        self.seen_ = np.random.default_rng().random(8)
        return self

    def predict(self, x):
        return np.full(len(x), sum(self.seen_))


@pytest.mark.parametrize(("buffer", "why"), [(None, "only pickle"), (64, "another model")])
def test_what_cannot_be_saved_is_refused_by_name_before_the_file_is_touched(buffer, why, tmp_path):
    (path := tmp_path / "model").write_text("earlier")
    model = plr.Model(from_sklearn(Hoarder(), 3, 1, buffer=buffer, name="odd")).fit(X, Y[:, 0])
    with pytest.raises(ValueError, match=f"part 'odd' cannot be saved.*{why}"):
        model.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_state_of_other_shapes_is_refused():
    f = from_sklearn(SGDRegressor(), 3, 1)
    part = f.parts["sklearn"]
    data = part.export(f.update(f.init(0), X[0], [1.0])["sklearn"])
    data["fitted"][0]["attributes"]["coef_"] = np.zeros(1)
    with pytest.raises(ValueError, match=r"coef_ does not keep the shape \(3,\)"):
        part.restore(data)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (Ridge, "an instance"),
        (StandardScaler(), "regressor or classifier"),
        (Ridge().fit(X, Y), "fitted already.*black_box"),
    ],
)
def test_an_unsuitable_estimator_is_refused(estimator, message):
    with pytest.raises((TypeError, ValueError), match=message):
        from_sklearn(estimator, 3, 2)
