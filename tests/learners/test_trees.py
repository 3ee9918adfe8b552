import copy
import os
import pickle
import signal
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import norm

import paralearn as plr
from paralearn.learners import trees
from paralearn.learners._trees import bins, kept, margins, waiting, walks
from paralearn.para import activation, dense
from paralearn.protocol import Batch, Feedback, Slope

R = plr.R
RNG = np.random.default_rng(0)
X = RNG.standard_normal((640, 3)).astype(np.float32)
Y = np.stack([np.sign(X[:, 0]) * (X[:, 1] > 0), np.abs(X[:, 2])], 1)
CLASSES = (X[:, 0] * X[:, 1] > 0).astype(int)
HEAD = plr.Backprop(0.01, "softmax", optimizer="adam")(
    dense(4, 8) >> activation("relu", R(8)) >> dense(8, 2)
)


def fitted(f, x=X, y=Y, epochs=6, batch_size=64, **options):
    return plr.Model(f).fit(x[:512], y[:512], epochs=epochs, batch_size=batch_size, **options)


def state(model):
    return model.params["trees"]


def accuracy(model):
    return (model.predict(X[512:]).argmax(1) == CLASSES[512:]).mean()


def assert_same(left, right):
    jax.tree.map(np.testing.assert_array_equal, left, right)


@pytest.fixture(params=["own search", "XGBoost's search"])
def either_search(request, monkeypatch):
    if request.param != "own search":
        monkeypatch.setattr(bins, "_MUCH_WORK", 0)


@pytest.mark.slow
@pytest.mark.parametrize("m", [1, 3])
def test_boosting_agrees_with_xgboost_alone(m, either_search):
    import xgboost

    rng = np.random.default_rng(m)
    x = np.where(rng.random((500, 3)) < 0.2, np.nan, X[:500].round(1))
    y = np.nan_to_num(x[:, :m], nan=3) + np.sin(3 * X[:500, 2:])
    weights = rng.integers(1, 4, 500)
    f = trees(3, m, depth=4, rate=0.3, penalty=2)
    ours = fitted(f, x, y, epochs=8, batch_size=500, weights=weights).predict(x)
    mean = np.average(y, 0, weights)
    settings = {"max_depth": 4, "eta": 0.3, "lambda": 2, "base_score": 0, "nthread": 1}
    settings["multi_strategy"] = "multi_output_tree"
    booster = xgboost.train(settings, xgboost.DMatrix(x, y - mean, weight=weights), 8)
    np.testing.assert_allclose(ours, mean + booster.inplace_predict(x).reshape(-1, m), atol=1e-4)


def test_each_round_corrects_a_fraction_of_the_residual():
    x, y = np.repeat([[-1.0], [1.0]], 9, 0), np.repeat([[-20.0], [40.0]], 9, 0)
    model = fitted(trees(1, 1, rate=0.5, every=18), x, y, 1, 18)
    before = model.predict(x)
    np.testing.assert_allclose(before, 10 + 0.5 * (y - 10) * 9 / (9 + 10), rtol=1e-5)
    after = model.fit(x, y, batch_size=18).predict(x)
    np.testing.assert_allclose(after - before, 0.5 * (y - before) * 9 / (9 + 10), rtol=1e-5)


def test_a_leaf_takes_a_newton_step_from_the_best_constant():
    x, y = np.repeat([-1.0, 1.0], 20)[:, None], np.repeat([2.0, 6.0], 20)
    model = fitted(trees(1, 1, rate=0.5, error="poisson"), x, y, 1, 40)
    step = 0.5 * 20 * (y - 4) / ((20 + 10) * 4)
    np.testing.assert_allclose(model.predict(x)[:, 0], np.log(4) + step, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("error", ["poisson", lambda x, y: jnp.exp(x) - x * y])
def test_counts_of_very_different_sizes(error):
    rates = np.where(X[:, 0] > 2, 5000, 3)
    counts = np.random.default_rng(0).poisson(rates)
    model = fitted(trees(3, 1, depth=1, rate=1, error=error), y=counts, epochs=25, batch_size=512)
    assert np.median(np.abs(model.predict(X)[:, 0] - np.log(rates))) < 0.1
    assert abs(model.predict_one([3, 0, 0])[0] - np.log(5000)) < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-3, 1e4])
def test_a_quantile_at_any_scale(scale):
    noise = np.random.default_rng(0).exponential(size=640)
    y = scale * (50 + 5 * (X[:, 0] > 0) + noise)
    model = fitted(trees(3, 1, depth=1, error=plr.errors.Quantile(0.8)), y=y)
    right = 50 + 5 * (X[:, 0] > 0) - np.log(0.2)
    assert np.median(np.abs(model.predict(X)[:, 0] / scale - right)) < 0.3


@pytest.mark.slow
def test_an_error_with_no_request_reads_a_carried_slope():
    behind = plr.Backprop(0.1)(activation("tanh", R(2)))
    huber = trees(3, 2, error=plr.errors.Huber(1.0))
    ours, quadratic = (fitted(f >> behind, y=np.tanh(Y), epochs=2) for f in (huber, trees(3, 2)))
    np.testing.assert_allclose(ours.loss(X, np.tanh(Y)), quadratic.loss(X, np.tanh(Y)), rtol=0.05)


def test_several_outputs_are_learned_for_new_rows():
    assert fitted(trees(3, 2)).loss(X[512:], Y[512:]) < 0.05 * Y.var(0).mean()


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_small_data_in_full_batches_at_any_scale(scale, either_search):
    x, y = X[:40] * scale, Y[:40, :1] * scale + 100 * scale
    model = fitted(trees(3, 1), x, y, epochs=50, batch_size=40)
    assert state(model)["rounds"] == 50
    assert np.mean((model.predict(x) - y) ** 2) < 0.05 * y.var()


def test_after_the_first_pass_neither_batch_size_nor_order_matters():
    f = trees(3, 2, rows=0.7)
    start = fitted(f, epochs=1, batch_size=512).params
    one, other = (
        plr.Model(f, seed, start).fit(X[:512], Y[:512], epochs=2, batch_size=size)
        for seed, size in ((1, 16), (2, 300))
    )
    assert (state(one)["rounds"], len(state(one)["waiting"]["x"])) == (21, 0)
    np.testing.assert_array_equal(one.predict(X), other.predict(X))


def test_every_counts_rows_whatever_the_batch_size():
    one, many = (fitted(trees(3, 2, every=192), epochs=1, batch_size=size) for size in (8, 64))
    assert (state(one)["rounds"], len(state(one)["waiting"]["x"])) == (2, 512 - 2 * 192)
    np.testing.assert_array_equal(one.predict(X), many.predict(X))
    assert state(many.fit(X[:512], Y[:512], epochs=2))["rounds"] == 3 * 512 // 192


def test_new_rows_grow_the_same_trees_one_at_a_time_as_in_a_stream():
    one, stream = plr.Model(trees(3, 2)), plr.Model(trees(3, 2))
    for a, b in zip(X[:160], Y[:160], strict=True):
        one.learn_one(a, b)
    stream.fit((X[i : i + 16], Y[i : i + 16]) for i in range(0, 160, 16))
    assert (state(one)["rounds"], len(state(one)["waiting"]["x"])) == (3, 160 - 32 - 48 - 64)
    np.testing.assert_array_equal(one.predict(X), stream.predict(X))


def test_a_few_rows_get_trees_only_if_they_come_again():
    model = plr.Model(trees(3, 2))
    for i in range(0, 40, 4):
        model.fit(X[i : i + 4], Y[i : i + 4])
    assert state(model)["rounds"] == 1
    assert state(fitted(trees(3, 2), X[:8], Y[:8], epochs=3))["rounds"] == 2


def test_whole_weights_equal_repeated_rows():
    weights = np.random.default_rng(0).integers(0, 4, 512)
    f, rows = trees(3, 2, bins=16, error="softmax"), np.repeat(np.arange(512), weights)
    weighted = fitted(f, y=CLASSES, batch_size=512, weights=weights)
    repeated = plr.Model(f).fit(X[rows], CLASSES[rows], epochs=6, batch_size=len(rows))
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-5)


def test_bins_limit_the_thresholds():
    forest = state(fitted(trees(3, 2, bins=4), epochs=20, batch_size=512))["forest"]
    used = np.unique(forest["threshold"][(forest["column"] == 2) & (forest["threshold"] < 9)])
    np.testing.assert_allclose(used, np.quantile(X[:512, 2], [0.25, 0.5, 0.75]), atol=0.02)


def test_a_tree_sees_its_share_of_the_rows(either_search):
    x, y = np.arange(200.0)[:, None] % 2, np.arange(200.0) % 2 * 2 - 1
    model = fitted(trees(1, 1, rate=1, penalty=100, rows=0.25), x, y, 1, 200)
    share = model.predict_one([1])[0]  # It is k / (k + 100), for the k rows in its leaf.
    seen = 100 * share / (1 - share)
    assert 12 < seen < 38 and seen == pytest.approx(round(seen), abs=1e-3)


def test_a_prediction_depends_on_its_own_row_alone():
    model = fitted(trees(3, 2), epochs=2)
    whole = model.predict(X)
    for rows in (np.arange(64), np.arange(64, 128), np.arange(64)[::-1]):
        np.testing.assert_array_equal(model.predict(X[rows]), whole[rows])
    np.testing.assert_array_equal(model.predict_one(X[7]), whole[7])


@pytest.mark.slow
def test_the_cap_holds_and_learning_goes_on():
    model = fitted(trees(3, 2, max_trees=4, every=256), epochs=12)
    assert (state(model)["rounds"], state(model)["forest"].size) == (24, 4)
    four = fitted(trees(3, 2, every=256), epochs=2)
    assert model.loss(X[512:], Y[512:]) < 0.5 * four.loss(X[512:], Y[512:])


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"max_trees": 5}, {"rows": 0.5, "error": "logistic"}])
def test_kept_work_changes_no_result(settings, monkeypatch, x64):
    def run():
        model, x, y = plr.Model(trees(3, 2, **settings)), X.copy(), Y > 0.5
        for size in (640, 640, 100, 640, 640):
            model.fit(x, y, epochs=3, batch_size=size, validation=(X[:99], y[:99]))
            x[[1, 2]] = x[[2, 1]] * 2  # The data's mark comes from a sample that misses these.
        return state(model), model.history

    with_it = run()
    monkeypatch.setattr(kept, "MOST_BYTES", 0)
    assert_same(with_it, run())


def test_kept_work_serves_several_states_and_earlier_ones(monkeypatch):
    f, walked, add_trees = trees(3, 2), [], walks.add_trees
    part, batch = f.parts["trees"], Batch(640, np.float32, False, 0, None, np.arange(640), 640, 1)
    models = [plr.Model(f, seed).fit(X, Y, epochs=4, batch_size=640) for seed in (0, 1)]
    earlier = state(models[0])
    states = [state(model.fit(X, Y, epochs=3, batch_size=640)) for model in models]

    def counted(*arguments):
        walked.append(len(arguments[0]) - arguments[-1].min())
        add_trees(*arguments)

    order = [*states, *states, earlier, earlier, states[0]]
    expected = [part.implement(own, (X,), Batch(640, np.float32)) for own in order]
    monkeypatch.setattr(walks, "add_trees", counted)
    assert_same([part.implement(own, (X,), batch) for own in order], expected)
    assert walked == [7, 7, 0, 0, 4, 0, 3]


def test_the_waiting_rows_have_a_cap(monkeypatch):
    monkeypatch.setattr(waiting, "MOST_BYTES", 128 * (4 * 3 + 16 * 2 + 16))
    model = fitted(trees(3, 2), epochs=1, batch_size=512)
    assert state(model.fit(X[:512], Y[:512], batch_size=64))["rounds"] == 1 + 4 * 10


@pytest.mark.slow
def test_missing_values_carry_information_and_get_no_request(either_search):
    x = X.copy()
    x[CLASSES == 1, 2] = np.nan
    f = trees(3, 1)
    model = fitted(f, x, CLASSES, epochs=3)
    np.testing.assert_array_equal(model.predict(x[512:])[:, 0] > 0.5, CLASSES[512:])
    request = f.request(model.params, [0.1, 0.2, np.nan], [0.0])
    assert np.isnan(request).tolist() == [False, False, True]


@pytest.mark.parametrize("usual", [np.nan, 0])
def test_rare_and_huge_values_are_told_apart(usual, x64, either_search):
    x = np.full((1024, 2), float(usual))
    x[1:41, 1] = np.repeat([-0.1, 1e300], 20)
    y = np.sign(np.nan_to_num(x[:, 1]))
    model = plr.Model(trees(2, 1, rate=1, penalty=0.1)).fit(x, y, batch_size=1024)
    assert model.predict(x).dtype == np.float64
    np.testing.assert_allclose(model.predict(x)[:, 0], y, atol=0.02)


def test_the_request_is_the_slope_of_the_blurred_forest():
    f = trees(3, 2)
    model = fitted(f, epochs=2)
    a, b = np.array([0.1, -0.05, 0.6]), np.array([1.0, -1.0])
    z = np.linspace(-4, 4, 8001)
    slope = []
    np.testing.assert_allclose(state(model)["spread"], X[:512].std(0), rtol=1e-5)
    for j, sigma in enumerate(0.3 * state(model)["spread"]):
        line = model.predict(a + sigma * z[:, None] * np.eye(3)[j]) @ (model.predict_one(a) - b)
        slope.append(np.trapezoid(line * z * norm.pdf(z), z) / sigma)
    assert np.abs(slope).min() > 0.05
    np.testing.assert_allclose(a - f.request(model.params, a, b), slope, atol=5e-3)


@pytest.mark.slow
def test_first_in_front_of_a_relu_network():
    assert accuracy(fitted(trees(3, 4) >> HEAD, y=CLASSES, epochs=12)) > 0.9


def test_slopes_that_have_mostly_vanished_still_move_every_row():
    part, x = trees(1, 2, every=32, penalty=0.1).parts["trees"], np.repeat([[0.0], [1], [2]], 20, 0)
    p = state(fitted(plr.Learner.of(part), x, np.hstack([x, -x]), epochs=30, batch_size=60))
    batch = Batch(60, np.float64, True, 0, None, np.arange(60), 60, p["data"])
    # As a confident classifier sends: tiny for two groups of rows, each in its own direction.
    slopes = np.repeat([[1e-6, 0], [0, -1e-4], [0.3, 0.4]], 20, 0)
    (before,), residual = part.forward(p, (x,), batch)
    about = (R(2),), (part.reads,), (before,), (Slope(slopes),), 60, np.float64
    p, _ = part.backward(p, residual, Feedback(*about, numbers=batch.numbers))
    moved = part.implement(p, (x,), batch)[0] - before
    along = -slopes / np.linalg.norm(slopes, axis=1, keepdims=True)
    np.testing.assert_allclose(moved, 0.2 * before.std(0).mean() * along, atol=0.02)


def test_labels_are_never_taken_for_a_classifiers_requests(monkeypatch):
    y = np.where(X[:, :1] > 2, 100 * X[:, 1:2], 0)  # Most rows are soon fitted all but exactly.
    passed_on = trees(3, 1) >> plr.Backprop(0.1)(activation("identity", R(1)))
    found = [fitted(f, y=y).predict(X) for f in (trees(3, 1), passed_on)]
    monkeypatch.setattr(margins, "_FITTED", 0)
    np.testing.assert_allclose(found, [fitted(trees(3, 1), y=y).predict(X)] * 2, atol=1e-3)


@pytest.mark.slow
def test_in_the_middle_they_teach_the_part_in_front():
    # One of many directions matters, and the trees see only what the first part passes on.
    wide = np.random.default_rng(1).standard_normal((640, 10))
    labels = (wide.sum(1) > 0).astype(int)
    f = plr.Backprop(0.02, optimizer="adam")(dense(10, 1)) >> trees(1, 4) >> HEAD
    model = fitted(f, wide, labels, epochs=12)
    assert (model.predict(wide[512:]).argmax(1) == labels[512:]).mean() > 0.9
    weights = model.params["dense"]["weights"]["W"][:, 0]
    assert abs(weights.sum()) / np.linalg.norm(weights) / np.sqrt(10) > 0.95


def test_last_as_a_classifier_with_a_class_that_never_comes():
    model = fitted(trees(3, 3, error="softmax"), y=CLASSES)
    assert accuracy(model) > 0.95
    assert model.loss(X[512:], CLASSES[512:]) < 0.15


@pytest.mark.slow
def test_trees_behind_trees():
    model = fitted(trees(3, 4) >> trees(4, 2), epochs=20)
    assert model.loss(X[512:], Y[512:]) < 0.5 * Y.var(0).mean()


@pytest.mark.slow
def test_a_state_is_never_changed_whatever_follows_it():
    f = trees(3, 2, every=4)
    states = [f.init(0)]
    for a, b in zip(X[:14], Y[:14], strict=True):
        states.append(f.update(states[-1], a, b))
    copies = copy.deepcopy(states)
    for p in states:
        assert_same(f.update(p, X[20], Y[20]), f.update(copy.deepcopy(p), X[20], Y[20]))
    assert states[-1]["trees"]["rounds"] == 3
    assert_same(states, copies)


@pytest.mark.slow
def test_saving_within_an_epoch_resumes_exactly(tmp_path):
    class Stop(Exception):
        pass

    def stop(model):
        if model.history and len(state(model)["waiting"]["x"]) and state(model)["batches"]:
            raise Stop

    f = trees(3, 4, max_trees=12, rows=0.8) >> HEAD
    model = plr.Model(f)
    with pytest.raises(Stop):
        # A new batch size starts with a chunk of one step, after which the callback runs.
        model.fit(X, CLASSES, batch_size=64).fit(X, CLASSES, batch_size=32, callback=stop)
    model.save(tmp_path / "model")
    whole = plr.Model(f).fit(X, CLASSES, batch_size=64).fit(X, CLASSES, epochs=2, batch_size=32)
    for each in (model, plr.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_same(each.fit(X, CLASSES, epochs=2, batch_size=32).params, whole.params)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_inside_a_callback_of_xgboost_stops_at_a_good_state(number, monkeypatch):
    import xgboost

    monkeypatch.setattr(bins, "_MUCH_WORK", 0)
    whole, reset = (
        fitted(trees(3, 1), y=Y[:, 0], epochs=2),
        xgboost.data.SingleBatchInternalIter.reset,
    )
    model, old = plr.Model(trees(3, 1)), signal.signal(number, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            signalling = lambda self: os.kill(os.getpid(), number) or reset(self)  # noqa: E731
            patch.setattr(xgboost.data.SingleBatchInternalIter, "reset", signalling)
            model.fit(X[:512], Y[:512, 0], epochs=2, batch_size=64)
        assert signal.getsignal(number) is signal.default_int_handler
    finally:
        signal.signal(number, old)
    assert_same(model.fit(X[:512], Y[:512, 0], epochs=2, batch_size=64).params, whole.params)


@pytest.mark.parametrize(
    ("part", "field", "change", "message"),
    [
        ("forest", "column", lambda a: a + 3, "columns from 0 to 2"),
        ("forest", "column", lambda a: a - 3, "columns from 0 to 2"),
        ("forest", "leaves", lambda a: a[:, :5], "leaves has shape"),
        ("forest", "threshold", lambda a: a * np.nan, "not finite"),
        ("waiting", "x", lambda a: a[:, :2], "waiting rows has shape"),
        ("waiting", "asked", lambda a: -a, "negative weight"),
    ],
)
def test_a_damaged_state_is_refused(part, field, change, message):
    f = trees(3, 2)
    box = f.parts["trees"]
    data = box.export(f.update(f.init(0), X[0], Y[0])["trees"])
    data[part][field] = change(data[part][field])
    with pytest.raises(ValueError, match=message):
        box.restore(data)


def test_small_tables_do_not_start_xgboost_or_its_threads(monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    monkeypatch.setitem(sys.modules, "paralearn.learners._trees.xgb", None)
    monkeypatch.delattr("paralearn.learners._trees.xgb", raising=False)
    assert state(fitted(trees(3, 1), y=Y[:, 0], epochs=2))["rounds"] > 10


@pytest.mark.parametrize(
    "setting",
    [
        {"depth": 13},
        {"rate": 0},
        {"every": 0},
        {"max_trees": 1.5},
        {"columns": 2},
        {"rows": 0},
        {"bins": 257},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=f"trees' {next(iter(setting))}"):
        trees(3, 2, **setting)


@pytest.mark.parametrize("outputs", [1, 3])
def test_a_run_of_trees_is_those_that_grow_one_by_one(outputs):
    rng = np.random.default_rng(0)
    x = np.column_stack(
        [rng.normal(size=(300, 2)), rng.random(300) < 0.2, rng.integers(5, size=300)]
    )
    y = np.sin(x @ rng.normal(size=(4, outputs)))

    def fitted(epochs, **options):
        trees = plr.learners.trees(4, outputs, depth=3, columns=1, **options)
        return plr.Model(trees).fit(x, y, epochs, 300, weights=1 + x[:, 2])

    run = fitted(2, per_epoch=4)
    assert len(run.params["trees"]["forest"]) == 8
    np.testing.assert_allclose(run.predict(x), fitted(8).predict(x), atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_runs_on_logits_learn_as_single_trees_do(classes):
    x = np.random.default_rng(0).normal(size=(400, 4))
    y, losses = np.digitize(x[:, 0] * x[:, 1], [0, 0.5][: classes - 1]), []
    for epochs, options in (2, {"per_epoch": 18}), (36, {}):
        trees = plr.learners.trees(4, classes, rate=0.05, error="softmax", **options)
        losses.append(plr.Model(trees).fit(x, y, epochs, 400).loss(x, y))
    assert losses[0] == pytest.approx(losses[1], rel=0.1)


def test_runs_give_way_to_missing_values_and_to_the_cap():
    x = np.random.default_rng(0).normal(size=(200, 2))
    y = x[:, :1] > 0
    for rows in x, np.where(y, np.nan, x):
        model = plr.Model(plr.learners.trees(2, 1, per_epoch=20, max_trees=25)).fit(rows, y, 2)
        assert len(model.params["trees"]["forest"]) == 25 and model.loss(rows, y) < 1e-3
