import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import load_diabetes, load_iris
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import paralearn as plr
from paralearn import para

X, CLASSES = load_iris(return_X_y=True)


@pytest.mark.slow
@parametrize_with_checks([plr.Classifier(), plr.Regressor()])
def test_scikit_learn_s_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("labels", [["setosa", "b", "A"], [-1, 1, 1], [40, 3, 7]])
def test_labels_come_back_as_given(labels):
    y = np.array(labels)[CLASSES]
    assert (plr.Classifier().fit(X, y).predict(X) == y).mean() > 0.97


def test_partial_fit_takes_one_row_or_one_class():
    y = np.array(["a", "b", "c"])[CLASSES]
    classifier = plr.Classifier()
    with pytest.raises(ValueError, match="classes must be passed"):
        classifier.partial_fit(X, y)
    classifier.partial_fit(X[:5], y[:5], classes=["c", "a", "b"])
    for i in np.random.default_rng(0).integers(150, size=300):
        classifier.partial_fit(X[[i]], y[[i]])
    assert classifier.score(X, y) > 0.9
    with pytest.raises(ValueError, match="'d' at row 1"):
        classifier.partial_fit(X[:2], ["a", "d"])


def test_any_learner_in_a_pipeline_search_and_pickle():
    def quadratic(n, m):
        return plr.Backprop(0.05)(para.dense(n, m))

    search = GridSearchCV(
        make_pipeline(PCA(3), plr.Classifier()),
        {"classifier__learner": [para.dense(3, 3).freeze(), quadratic, para.dense(3, 3)]},
        cv=2,
        error_score="raise",
    ).fit(X, CLASSES)
    frozen, *trained = search.cv_results_["mean_test_score"]
    assert frozen < 0.7 < min(trained)
    fitted = make_pipeline(PCA(3), plr.Classifier(para.dense(3, 3))).fit(X, CLASSES)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(fitted)).predict_proba(X), fitted.predict_proba(X)
    )


def test_two_classes_may_share_one_output():
    classifier = plr.Classifier(para.dense(4, 1)).fit(X, CLASSES == 0)
    assert classifier.score(X, CLASSES == 0) == 1
    with pytest.raises(ValueError, match=r"gives R\(1\), but these targets need R\(3\)"):
        classifier.fit(X, CLASSES)


def test_the_default_regressor_nears_a_linear_model_in_any_units():
    x, y = load_diabetes(return_X_y=True)
    y = 1e9 + y
    linear = Ridge(0.1).fit(x[:330], y[:330]).score(x[330:], y[330:])
    assert plr.Regressor().fit(x[:330], y[:330]).score(x[330:], y[330:]) > linear - 0.1


def test_one_softmax_spans_a_para_s_several_outputs():
    f = para.copy(plr.R(4)) >> para.dense(4, 2) @ para.dense(4, 1)
    assert plr.Classifier(f, step=0.1).fit(X, CLASSES).score(X, CLASSES) > 0.9
    with pytest.raises(ValueError, match="softmax needs one wire"):
        plr.Classifier(plr.Backprop(error="softmax")(f)).fit(X, CLASSES)
    with pytest.raises(ValueError, match="its own steps"):
        plr.Classifier(plr.Backprop()(f), step=0.1).fit(X, CLASSES)


def test_a_refused_call_leaves_a_fitted_estimator_as_it_was():
    regressor = plr.Regressor(para.dense(4, 1)).partial_fit(X, CLASSES)
    before = regressor.predict(X)
    with pytest.raises(ValueError, match="NaN"):
        regressor.partial_fit([[np.nan, 1, 1, 1]], [50])
    with pytest.raises(ValueError, match="batch_size"):
        regressor.set_params(batch_size=0).fit(X, 1000 * CLASSES)
    np.testing.assert_array_equal(regressor.predict(X), before)


def test_a_missing_value_does_not_spoil_its_column():
    first = plr.Learner(plr.R(2), plr.R(1), implement=lambda p, a: a[1:], accepts_missing=True)
    regressor = plr.Regressor(first)
    for row in ([np.nan, 1], [2, 2], [np.nan, 3]):
        regressor.partial_fit([row], [row[1]])
    assert np.isfinite(regressor.scaler_.transform([[1, 1]])).all()


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"size": rng.normal(size=rows), "colour": rng.choice([*"rgb"], rows)})
    y = np.where((frame["size"] > 0) != (frame["colour"] == "r"), "yes", "no")
    frame.loc[::17, "size"] = None
    return frame.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(range(rows), "D")), y


def test_a_raw_dataframe_is_matched_by_name():
    (frame, y), (new, truth) = table(400), table(100, seed=1)
    classifier = plr.Classifier().fit(frame, y)
    assert classifier.score(new, truth) > 0.85
    other = pl.DataFrame(new.assign(extra=0).iloc[:, ::-1].to_dict("list"))
    np.testing.assert_array_equal(classifier.predict_proba(other), classifier.predict_proba(new))
    with pytest.raises(ValueError, match="colour"):
        classifier.predict(new.drop(columns="colour"))
    assert classifier.partial_fit(new[:1], truth[:1]).score(new, truth) > 0.85


def test_a_learner_may_read_the_columns_itself():
    frame, _ = table(200)
    encoder = plr.tables.categories(frame[["colour"]])
    classifier = plr.Classifier(encoder >> plr.Backprop(1.0, "softmax")(para.dense(3, 2)), epochs=9)
    assert classifier.fit(frame, frame["colour"] == "g").score(frame, frame["colour"] == "g") == 1


@pytest.mark.slow
def test_the_blend_takes_a_dataframe():
    (frame, y), (new, truth) = table(400), table(100, seed=1)
    classifier = pickle.loads(pickle.dumps(plr.Classifier("blend", epochs=3).fit(frame, y)))
    assert classifier.score(new, truth) > 0.9 and not hasattr(classifier, "partial_fit")


@pytest.mark.parametrize("seed", range(2))
def test_noise_gets_a_constant(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(3600, 8)), rng.random(3600) < 0.3
    shares = plr.Classifier().fit(x[:600], y[:600]).predict_proba(x[600:])
    assert log_loss(y[600:], shares) < log_loss(y[600:], np.full(3000, y[:600].mean())) + 0.003
    assert plr.Regressor().fit(x[:600], y[:600]).score(x[600:], y[600:]) > -0.01


@pytest.mark.parametrize("rows", [4, 9, 25, 60, 150])
def test_noise_gets_a_constant_however_few_the_rows(rows):
    rng = np.random.default_rng(rows)
    x, y, z = rng.normal(size=(2000, 8)), rng.permutation(2000) % 2, rng.normal(size=2000)
    y[:2] = 0, 1
    shares = plr.Classifier().fit(x[:rows], y[:rows]).predict_proba(x[rows:])
    constant = np.full(2000 - rows, y[:rows].mean())
    assert log_loss(y[rows:], shares) < 1.01 * log_loss(y[rows:], constant)
    misses = plr.Regressor().fit(x[:rows], z[:rows]).predict(x[rows:]) - z[rows:]
    assert np.linalg.norm(misses) < 1.01 * np.linalg.norm(z[:rows].mean() - z[rows:])


def test_a_few_rows_with_a_plain_signal_beat_a_constant():
    shares = plr.Classifier().fit(X[::5], CLASSES[::5]).predict_proba(X)
    assert log_loss(CLASSES, shares) < np.log(3) / 2


def test_rows_that_are_bound_to_repeat_are_evidence_but_copies_are_not():
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(60, 2))
    y = bits.sum(axis=1) % 2
    assert log_loss(y, plr.Classifier().fit(bits, y).predict_proba(bits)) < 0.2
    x = rng.normal(size=(60, 5))
    assert np.ptp(plr.Classifier().fit(x, y, np.full(60, 9)).predict_proba(x)[:, 0]) < 0.1


def test_weights_move_the_answer_and_own_validation_rows_stop_training():
    x, y = np.zeros((2, 1)), [0, 1]
    line = plr.Classifier(plr.Backprop(1.0, "softmax")(para.dense(1, 2)))
    assert line.fit(x, y, [0.1, 0.3]).predict_proba(x)[0, 1] == pytest.approx(0.75, abs=0.01)
    wrong = plr.Classifier(para.dense(4, 3)).fit(X, CLASSES, validation=(X, (CLASSES + 1) % 3))
    assert wrong.model_.history[-1]["stopped"] and wrong.n_iter_ < 60


def test_a_sparse_matrix_and_several_labels():
    marks = np.random.default_rng(0).random((300, 6)) < 0.3
    classifier = plr.Classifier().fit(sparse.csr_array(marks * 5.0), marks[:, :3])
    np.testing.assert_array_equal(classifier.predict(marks * 5.0), marks[:, :3])


def test_counts_are_not_standardised_and_positive_targets_stay_positive():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 2))
    rate = 4 * np.exp(0.3 * x[:, 0])
    counts = plr.Regressor(plr.Backprop(0.01, "poisson")(para.dense(2, 1))).fit(
        x, rng.poisson(rate)
    )
    np.testing.assert_allclose(counts.predict(x), rate, rtol=0.25)
    assert plr.Regressor().fit(x, np.exp(2 * x[:, 0])).predict(3 * x).min() > 0


def test_single_rows_keep_the_scaling_that_scikit_learn_would():
    regressor = plr.Regressor(para.dense(4, 1))
    for i in range(20):
        regressor.partial_fit(X[[i]], X[[i], 0])
    whole = StandardScaler().fit(X[:20])
    np.testing.assert_allclose(regressor.scaler_.transform(X), whole.transform(X), atol=1e-9)
