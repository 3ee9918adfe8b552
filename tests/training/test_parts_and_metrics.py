"""Taking a model apart, and the user's own measures."""

import numpy as np
import optax
import pytest
from sklearn.metrics import mean_absolute_error, r2_score

import paralearn as plr
from paralearn import R, para, schedules

X = np.random.default_rng(0).normal(size=(24, 3))
CODER = (para.dense(3, 2) >> para.activation("tanh", R(2))).named("encoder")
CODER >>= (para.dense(2, 2).named("inner") >> para.dense(2, 3)).named("decoder")


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", ["adam", optax.adam(0.1)], ids=["named", "coupled"])
def test_groups_are_models_that_compose_to_the_whole_and_train_apart(optimizer, tmp_path):
    f = plr.Backprop(optimizer=optimizer)(CODER)
    plr.Model(f).fit(X, X).save(tmp_path / "m")
    model = plr.load(tmp_path / "m", f)
    encoder, decoder = model.part("encoder"), model.part("decoder")
    assert list(decoder.params) == ["inner/dense", "dense"]
    before, code = model.predict(X), encoder.predict(X)
    np.testing.assert_allclose(decoder.predict(code), before, atol=1e-6)
    assert decoder.loss(code, X) > decoder.fit(code, X, epochs=3).loss(code, X)
    np.testing.assert_equal(model.predict(X), before)


def test_a_group_keeps_its_own_swaps_and_bare_wires_and_no_others():
    swap = plr.swap(R(1), R(1))
    inside = swap >> para.linear([[2.0]]) @ plr.identity(R(1))
    f = (swap >> inside.named("group") >> swap).named("outer")
    assert f.part("outer/group").implement({}, ([1], [10])) == ([20], [1])
    assert f.part("outer").part("group").implement({}, ([1], [10])) == ([20], [1])


def test_a_part_tied_to_one_outside_takes_that_state():
    f = (para.dense(3, 3).named("a") >> para.dense(3, 3).named("b")).tie("a", "b")
    model = plr.Model(plr.Backprop()(f)).fit(X, X)
    np.testing.assert_equal(model.part("b").params["dense"], model.params["a/dense"])


def test_states_are_replaced_by_group_or_by_part_and_the_rest_are_kept():
    f = plr.Backprop(optimizer="adam")(CODER)
    trained, model = plr.Model(f, seed=1).fit(X, X), plr.Model(f)
    model.set_states({"decoder": trained.part("decoder").params})
    own = {"encoder/dense": f.init()["encoder/dense"]}
    np.testing.assert_equal(model.params, trained.params | own)
    model.set_states({"encoder/dense": {"weights": trained.params["encoder/dense"]["weights"]}})
    np.testing.assert_equal(model.predict(X), trained.predict(X))
    assert model.params["encoder/dense"]["optimizer"]["count"] == 0


@pytest.mark.parametrize(
    ("states", "message"),
    [
        ({"decoda": {}}, "no part or group named 'decoda'"),
        ({"encoder/tanh": {}}, "no state"),
        ({"decoder": {"other": 0}}, r"takes states by the names \['inner/dense', 'dense'\]"),
        ({"decoder/dense": {"weights": {"W": np.ones(2), "b": np.ones(3)}}}, r"shape \(2,\)"),
        ({"decoder/dense": {"weights": {"W": np.ones((2, 3)), "b": np.full(3, np.nan)}}}, "finite"),
    ],
)
def test_states_that_do_not_fit_change_nothing(states, message):
    model = plr.Model(plr.Backprop()(CODER))
    with pytest.raises(ValueError, match=message):
        model.set_states(states)
    np.testing.assert_equal(model.params, model.learner.init())


LINE = plr.Backprop(0.1)(para.dense(3, 3))


def test_metrics_are_recorded_for_the_validation_rows_with_their_weights():
    weights = np.arange(24)
    model = plr.Model(LINE).fit(X, X, validation=(X, -X, weights), metrics=[mean_absolute_error])
    expected = np.average(abs(model.predict(X) + X).mean(axis=1), weights=weights)
    assert model.history[0]["validation_mean_absolute_error"] == pytest.approx(expected)


def test_training_stops_on_a_metric_and_returns_to_its_best():
    # Halfway to the labels is best for the metric, while the loss goes on falling.
    half = {"half": lambda y, predictions: r2_score(y / 2, predictions)}
    options = {"validation": (X, X), "metrics": half, "stop_on": "half", "maximize": True}
    model = plr.Model(LINE).fit(X, X, epochs=99, patience=2, **options)
    scores = [record["validation_half"] for record in model.history]
    assert len(scores) == np.argmax(scores) + 3 < 99
    assert r2_score(X / 2, model.predict(X)) == pytest.approx(max(scores))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": [r2_score]}, "metrics need validation"),
        ({"validation": (X, X), "patience": 1, "stop_on": "r2"}, "the measures are 'loss'"),
        ({"validation": (X, X), "metrics": [r2_score], "stop_on": "r2_score"}, "need patience"),
        ({"validation": (X, X), "patience": 1, "maximize": True}, "better when lower"),
        ({"validation": (X, X), "metrics": ["r2"]}, "a metric is a function"),
        ({"validation": (X, X, range(24)), "metrics": [lambda y, p: 0]}, "sample_weight"),
        ({"validation": (X, X), "metrics": [lambda y, p: p]}, "must return one number"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        plr.Model(LINE).fit(X, X, **options)


@pytest.mark.filterwarnings("error")
def test_training_on_after_a_schedule_has_ended_says_so():
    model = plr.Model(plr.Backprop(schedules.Cosine(0.1, 3))(para.dense(3, 3))).fit(X, X, epochs=3)
    for more in (lambda: model.fit(X, X), lambda: model.learn_one(X[0], X[0])):
        with pytest.warns(UserWarning, match="'dense' has a step size of 0, because its schedule"):
            more()
    with pytest.warns(UserWarning, match="schedule has ended"):
        plr.Model(model.learner).fit(X, X, epochs=5)


@pytest.mark.parametrize(
    "rule",
    [plr.rules.DirectFeedback(0.1), plr.Backprop(optimizer=optax.contrib.schedule_free_sgd(0.3))],
    ids=["with taps", "with other weights for predicting"],
)
def test_a_group_predicts_as_it_does_in_the_whole(rule):
    model = plr.Model(rule(CODER)).fit(X, X, epochs=3)
    code = model.part("encoder").predict(X)
    np.testing.assert_allclose(model.part("decoder").predict(code), model.predict(X), atol=1e-5)
