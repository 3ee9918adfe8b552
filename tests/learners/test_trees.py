import sys

import jax
import numpy as np
import pytest
from scipy.stats import norm

import paralearn as plr
from paralearn.learners import _forest, trees
from paralearn.para import activation, dense

R = plr.R
RNG = np.random.default_rng(0)
X = RNG.standard_normal((640, 3)).astype(np.float32)
Y = np.stack([np.sign(X[:, 0]) * (X[:, 1] > 0), np.abs(X[:, 2])], 1)
CLASSES = (X[:, 0] * X[:, 1] > 0).astype(int)
HEAD = plr.Backprop(0.01, "softmax", optimizer="adam")(
    dense(4, 8) >> activation("relu", R(8)) >> dense(8, 2)
)


def fitted(f, x=X, y=Y, epochs=6, batch_size=64):
    return plr.Model(f).fit(x[:512], y[:512], epochs=epochs, batch_size=batch_size)


def accuracy(model):
    return (model.predict(X[512:]).argmax(1) == CLASSES[512:]).mean()


def assert_same(left, right):
    jax.tree.map(np.testing.assert_array_equal, left, right)


@pytest.mark.parametrize("m", [1, 3])
def test_a_tree_predicts_as_xgboost_does(m, monkeypatch):
    import xgboost

    x = np.where(RNG.random((300, 3)) < 0.2, np.nan, X[:300]).astype(np.float64)
    target = np.nan_to_num(x[:, :m], nan=3) + np.sin(3 * X[:300, 2:])
    boosters, train = [], xgboost.train
    monkeypatch.setattr(xgboost, "train", lambda *a: boosters.append(train(*a)) or boosters[0])
    tree = _forest.grow(x, target, 4, 1.0, 1.0, seed=0)
    ours, theirs = tree.route(x)[0], boosters[0].inplace_predict(x).reshape(300, -1)[:, 0]
    assert len(set(ours)) > 8
    assert len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == len(set(theirs))


def test_each_round_corrects_a_fraction_of_the_residual():
    x, y = np.repeat([[-1.0], [1.0]], 9, 0), np.repeat([[-20.0], [40.0]], 9, 0)
    model = fitted(trees(1, 1, rate=0.5, every=18), x, y, 1, 18)
    before = model.predict(x)
    after = model.fit(x, y, batch_size=18).predict(x)
    np.testing.assert_allclose(after - before, 0.5 * (y - before) * 9 / (9 + 10), rtol=1e-5)


def test_several_outputs_are_learned_for_new_rows():
    assert fitted(trees(3, 2), epochs=12).loss(X[512:], Y[512:]) < 0.1 * Y.var(0).mean()


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_small_data_in_full_batches_at_any_scale(scale):
    x, y = X[:40] * scale, Y[:40] * max(scale, 1)
    model = fitted(trees(3, 2), x, y, epochs=50, batch_size=40)
    assert model.params["trees"]["rounds"] == 50
    assert np.mean((model.predict(x) - y) ** 2) < 0.05 * y.var()


def test_the_cadence_counts_rows_whatever_the_batch_size():
    one, many = (fitted(trees(3, 2, every=192), epochs=1, batch_size=size) for size in (8, 64))
    state = one.params["trees"]
    assert (state["rounds"], sum(map(len, state["waiting"]))) == (2, 512 - 2 * 192)
    np.testing.assert_array_equal(one.predict(X), many.predict(X))


def test_rows_that_repeat_by_chance_are_not_a_full_batch():
    x = np.repeat([[-1.0], [1.0]] * 10, 2, 0)
    model = plr.Model(trees(1, 1)).fit(x[1:], x[1:], batch_size=1, shuffle=False)
    assert model.params["trees"]["rounds"] == 1
    assert fitted(trees(1, 1), x[:8], x[:8], epochs=3).params["trees"]["rounds"] == 2


def test_a_prediction_depends_on_its_own_row_alone():
    model = fitted(trees(3, 2), epochs=1)
    whole = model.predict(X)
    for rows in (np.arange(64), np.arange(64, 128), np.arange(64)[::-1]):
        np.testing.assert_array_equal(model.predict(X[rows]), whole[rows])
    np.testing.assert_array_equal(model.predict_one(X[7]), whole[7])


def test_the_cap_holds_and_learning_goes_on():
    model = fitted(trees(3, 2, max_trees=4, every=256), epochs=12)
    state = model.params["trees"]
    assert (state["rounds"], state["forest"].size) == (24, 4)
    four = fitted(trees(3, 2, every=256), epochs=2)
    assert model.loss(X[512:], Y[512:]) < 0.5 * four.loss(X[512:], Y[512:])


def test_missing_values_carry_information_and_get_no_request():
    x = X.copy()
    x[CLASSES == 1, 2] = np.nan
    f = trees(3, 1)
    model = fitted(f, x, CLASSES, epochs=3)
    np.testing.assert_array_equal(model.predict(x[512:])[:, 0] > 0.5, CLASSES[512:])
    request = f.request(model.params, [0.1, 0.2, np.nan], [0.0])
    assert np.isnan(request).tolist() == [False, False, True]


@pytest.mark.parametrize("usual", [np.nan, 0])
def test_values_that_the_binning_sample_misses_are_still_told_apart(usual, x64):
    x = np.full((1024, 2), float(usual))
    x[1::2, 1] = np.repeat([-0.1, 0.1], 256)  # In float32, 0.1 is a little more.
    y = 10 * np.nan_to_num(x[:, 1])
    model = plr.Model(trees(2, 1, rate=1, penalty=1, every=1024))
    model.fit(x, y, batch_size=1024, shuffle=False)
    assert model.predict(x).dtype == np.float64
    np.testing.assert_allclose(model.predict(x)[:, 0], y, atol=0.02)


def test_the_request_is_the_slope_of_the_blurred_forest():
    f = trees(3, 2)
    model = fitted(f, epochs=2)
    a, b = np.array([0.1, -0.05, 0.6]), np.array([1.0, -1.0])
    z = np.linspace(-4, 4, 8001)
    slope = []
    for j, sigma in enumerate(0.3 * model.params["trees"]["spread"]):
        line = model.predict(a + sigma * z[:, None] * np.eye(3)[j]) @ (model.predict_one(a) - b)
        slope.append(np.trapezoid(line * z * norm.pdf(z), z) / sigma)
    assert np.abs(slope).min() > 0.05
    np.testing.assert_allclose(a - f.request(model.params, a, b), slope, atol=5e-3)


def test_first_in_front_of_a_relu_network():
    f = trees(3, 4) >> HEAD
    assert accuracy(fitted(f, y=CLASSES, epochs=12)) > 0.9


def test_in_the_middle_they_teach_the_part_in_front():
    # One of many directions matters, and the trees see only what the first part passes on.
    wide = np.random.default_rng(1).standard_normal((640, 10))
    labels = (wide.sum(1) > 0).astype(int)
    f = plr.Backprop(0.02, optimizer="adam")(dense(10, 1)) >> trees(1, 4) >> HEAD
    model = fitted(f, wide, labels, epochs=12)
    assert (model.predict(wide[512:]).argmax(1) == labels[512:]).mean() > 0.9
    weights = model.params["dense"]["weights"]["W"][:, 0]
    assert abs(weights.sum()) / np.linalg.norm(weights) / np.sqrt(10) > 0.95


def test_last_as_a_classifier():
    model = fitted(trees(3, 2, error="softmax"), y=CLASSES, epochs=12)
    assert accuracy(model) > 0.9
    assert model.loss(X[512:], CLASSES[512:]) < 0.25


def test_trees_behind_trees():
    model = fitted(trees(3, 4) >> trees(4, 2), epochs=20)
    assert model.loss(X[512:], Y[512:]) < 0.5 * Y.var(0).mean()


def test_a_state_is_never_changed():
    f = trees(3, 2, every=2)
    p = f.update(f.init(0), X[0], Y[0])
    kept = jax.tree.map(np.copy, p)
    first, second = (f.update(p, X[1], Y[1]) for _ in range(2))
    assert first["trees"]["rounds"] == 1
    assert_same(p, kept)
    assert_same(first, second)


def test_saving_between_rounds_resumes_exactly(tmp_path):
    model = fitted(trees(3, 4, every=200, max_trees=3) >> HEAD, y=CLASSES, epochs=2)
    model.fit(X[:64], CLASSES[:64], batch_size=64)
    assert model.params["trees"]["waiting"]
    model.save(tmp_path / "model")
    loaded = plr.load(tmp_path / "model")
    for each in (model, loaded):
        each.fit(X, CLASSES, batch_size=64)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("field", "change", "message"),
    [
        ("column", lambda a: a + 3, "columns from 0 to 2"),
        ("column", lambda a: a - 3, "columns from 0 to 2"),
        ("leaves", lambda a: a[:, :5], "leaves has shape"),
        ("threshold", lambda a: a * np.nan, "not finite"),
    ],
)
def test_a_damaged_forest_is_refused(field, change, message):
    part = trees(3, 2).parts["trees"]
    data = part.export(part.init(0))
    data["forest"][field] = change(data["forest"][field])
    with pytest.raises(ValueError, match=message):
        part.restore(data)


def test_only_training_needs_xgboost(tmp_path, monkeypatch):
    model = fitted(trees(3, 2), epochs=1)
    model.save(tmp_path / "model")
    monkeypatch.setitem(sys.modules, "xgboost", None)
    loaded = plr.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    for call in (lambda: trees(3, 2), lambda: loaded.fit(X, Y)):
        with pytest.raises(ImportError, match=r"pip install '\.\[trees\]'"):
            call()


@pytest.mark.parametrize(
    "setting", [{"depth": 13}, {"rate": 0}, {"every": 0}, {"max_trees": 1.5}, {"columns": 2}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=f"trees' {next(iter(setting))}"):
        trees(3, 2, **setting)
