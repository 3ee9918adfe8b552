"""The native back end against the plain sweep, and against itself by other routes."""

import concurrent.futures
import copy
import itertools

import jax
import numpy as np
import pytest

import paralearn as plr
from paralearn._base.activations import ACTIVATIONS
from paralearn._engine import native
from paralearn._engine.native import call_table, runner, workspace
from paralearn._engine.runner import Examples

ERRORS = ["quadratic", "product", "binary_cross_entropy", "logistic", "softmax"]
STEPS = [
    0.05,
    plr.schedules.Cosine(0.05, 5, warmup=2),
    plr.schedules.Linear(0.05, 4, 0.01),
    plr.schedules.Exponential(0.05, 0.7),
    plr.schedules.Piecewise([0.05, 0.01], [2]),
]
OPTIMIZERS = ["sgd", "momentum", plr.optimizers.Adam(epsilon=1e-3, decay=0.1), "sgd"]


def sparse(rng, n, m, density=0.3):
    """Nodes have unequal numbers of edges, and some have none."""
    mask = rng.random((n, m)) < 2 * density * rng.random(m)
    layer = plr.NNet.layer(n, m, np.argwhere(mask))
    return plr.Implementation("identity")(layer)


def random_learner(seed):
    """Dense and sparse layers, each with an optimiser and a step of its own."""
    rng = np.random.default_rng(seed)
    error, alpha = ERRORS[seed % 5], [None, "mean", lambda n: 0.3][seed % 3]
    widths = [int(n) for n in rng.choice([1, 3, 16, 21, 50, 83], 4)]
    names = itertools.islice(itertools.cycle(ACTIVATIONS), 3 * seed, None)
    learner = plr.identity(plr.R(widths[0]))
    for i, (n, m) in enumerate(itertools.pairwise(widths)):
        name = "sigmoid" if i == 2 and error == "binary_cross_entropy" else next(names)
        affine = sparse(rng, n, m) if rng.random() < 0.5 else plr.para.dense(n, m)
        rule = plr.Backprop(
            STEPS[rng.integers(5)], error, alpha, optimizer=OPTIMIZERS[rng.integers(4)]
        )
        layer = rule(affine >> plr.para.activation(name, plr.R(m)))
        learner >>= layer.freeze() if i == seed % 5 else layer
    return learner


def rows_for(learner, rows, dtype=np.float32):
    rng = np.random.default_rng(rows)
    X, Y = rng.standard_normal((rows, learner.dom.size)), rng.random((rows, learner.cod.size))
    Y /= Y.sum(axis=1, keepdims=True)
    return X.astype(dtype), Y.astype(dtype)


def start(learner, dtype):
    vector = learner.to_vector(learner.init(0)).astype(dtype)
    noise = np.random.default_rng(0).standard_normal(len(vector)).astype(dtype)
    return learner.from_vector(vector + 0.1 * noise)


def assert_same_bits(a, b):
    assert jax.tree.structure(a) == jax.tree.structure(b)
    for x, y in zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True):
        assert x.dtype == y.dtype and x.shape == y.shape
        assert x.tobytes() == y.tobytes()


def assert_close(a, b, tolerance):
    assert jax.tree.structure(a) == jax.tree.structure(b)
    for x, y in zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True):
        assert np.asarray(x).dtype == np.asarray(y).dtype
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance)


def check_against_xla(seed, dtype, tolerance):
    learner = random_learner(seed)
    X, Y = rows_for(learner, 39, dtype)
    models = [plr.Model(learner, 0, start(learner, dtype), backend=b) for b in ("native", "xla")]
    for model in models:  # Batches of 19, 19 and 1.
        model.fit(X, Y, epochs=2, batch_size=19)
    assert_close(*(model.params for model in models), tolerance)
    assert_close(*([record["loss"] for record in model.history] for model in models), tolerance)
    assert_close(*(model.predict(X) for model in models), tolerance)
    assert_close(*(model.loss(X, Y) for model in models), tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_random_chains_train_in_float32_as_they_do_on_xla(seed):
    check_against_xla(seed, np.float32, 1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_fit_and_learn_one_give_the_same_bits(seed):
    learner = random_learner(seed)
    dropped = plr.Backprop()(plr.para.dropout(learner.dom, 0.2)) >> learner
    X, Y = rows_for(learner, 6)
    singly, whole = (plr.Model(dropped, backend="native") for _ in range(2))
    for a, b in zip(X, Y, strict=True):
        singly.learn_one(a, b)
    assert_same_bits(singly.params, whole.fit(X, Y, batch_size=1, shuffle=False).params)
    assert_same_bits(singly.predict_one(X[0]), whole.predict(X[:1].tolist())[0])


@pytest.fixture(scope="module")
def wide():
    """Large enough for every kind of stage to be shared among threads."""
    rng = np.random.default_rng(0)
    f = plr.para.dense(300, 512) >> plr.para.activation("tanh", plr.R(512))
    f >>= sparse(rng, 512, 400, 0.1) >> plr.para.dense(400, 200)
    return plr.Backprop(plr.schedules.Cosine(1e-3, 2000), "softmax", optimizer="adam")(f)


@pytest.mark.parametrize("size", [1, 70])
def test_results_depend_on_neither_chunks_nor_whether_the_threads_run(wide, size, monkeypatch):
    X, Y = rows_for(wide, 40 * size if size == 1 else 4 * size)
    data, order = Examples((X,), (Y,), len(X)), np.random.default_rng(0).permutation(len(X))
    params = wide.init(0)
    for state in params.values():  # The rates come in blocks, so cross from one to the next.
        state["optimizer"]["count"] = np.array(1022, np.int32)
    engine, results = native.Native(wide.graph, np.float32), []
    monkeypatch.setattr(runner, "threads", lambda: 3)
    for least, cuts in [(2**62, []), (0, [size]), (0, [2 * size, 3 * size])]:
        monkeypatch.setattr(runner, "_LEAST_SHARED", least)
        state, losses = engine.pack(params), []
        for rows in np.split(order, cuts):
            state, loss = engine.train(state, data, rows, size)
            losses.append(loss)
        results.append((engine.unpack(state), np.concatenate(losses)))
    assert [table.threads for table in state.spare] == [3]
    for result in results[1:]:
        assert_same_bits(result, results[0])


def test_threads_follow_numbas_setting(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert call_table.threads() == 1


def test_learn_one_follows_a_schedule_past_the_rates_it_has_ready():
    rule = plr.Backprop(plr.schedules.Cosine(0.01, 3000), optimizer="adam")
    learner = rule(plr.para.dense(3, 2))
    X, Y = rows_for(learner, 2100)
    singly, whole = (plr.Model(learner, backend="native") for _ in range(2))
    for a, b in zip(X, Y, strict=True):
        singly.learn_one(a, b)
    assert_same_bits(singly.params, whole.fit(X, Y, batch_size=1, shuffle=False).params)
    assert singly.params["dense"]["optimizer"]["count"] == 2100


def classifier(**options):
    f = plr.para.dense(5, 7) >> plr.para.activation("tanh", plr.R(7)) >> plr.para.dense(7, 3)
    return plr.Backprop(0.1, "softmax", **options)(f)


def test_single_examples_may_come_in_any_form():
    learner, a = classifier(), np.array([1, 0, 2, 0, 3], np.float32)
    forms = [
        (a, np.array([0, 0, 1], np.float32)),
        (a.astype(np.float64), 2),
        (a.astype(np.uint8), np.int64(2)),
        (np.repeat(a, 2)[::2], np.array([False, False, True])),
        (a.tolist(), [0, 0, 1]),
        (a.astype(">f4"), 2.0),
    ]
    models = [plr.Model(learner).learn_one(*form).learn_one(*form) for form in forms]
    for model, (x, _) in zip(models, forms, strict=True):
        assert_same_bits(model.params, models[0].params)
        assert_same_bits(model.predict_one(x), models[0].predict(a[None])[0])
    expected = learner.update(learner.update(learner.init(0), *forms[0]), *forms[0])
    assert_close(models[0].params, expected, 1e-6)


def test_single_steps_leave_earlier_results_and_copies_alone():
    model, a = plr.Model(classifier()), np.ones(5, np.float32)
    model.learn_one(a, 0)
    params, output, twin = model.params, model.predict_one(a), copy.copy(model)
    kept = copy.deepcopy((params, output))
    assert model.learn_one(a, 1).predict_one(a)[1] > output[1]
    assert_same_bits((params, output), kept)
    assert_same_bits((twin.params, twin.predict_one(a)), kept)


def test_learning_and_predicting_in_turn_packs_once(monkeypatch):
    packs, pack = [], native.Native.pack
    monkeypatch.setattr(native.Native, "pack", lambda *both: packs.append(1) or pack(*both))
    model, X = plr.Model(classifier()), np.ones((3, 5), np.float32)
    for a in X:
        model.predict_one(a), model.learn_one(a, 1), model.predict(a[None])
    assert len(packs) == 1


def test_threads_may_predict_with_one_model():
    model = plr.Model(classifier())
    X, _ = rows_for(model.learner, 400)
    batches = [X[i : i + (1 if i % 20 else 2)] for i in range(0, 400, 2)]
    expected = [model.predict(batch) for batch in batches]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert_same_bits(list(pool.map(model.predict, batches)), expected)


def test_several_wires_and_rows_that_do_not_lie_flat():
    ends = plr.identity(plr.R(2) @ plr.R(3)), plr.identity(plr.R(1) @ plr.R(2))
    learner = ends[0] >> classifier() >> ends[1]
    X, Y = rows_for(learner, 9)
    flat = plr.Model(classifier(), backend="native").fit(X, Y, batch_size=4)
    model = plr.Model(learner, backend="native")
    model.fit((X[:, :2], X[:, 2:]), np.asfortranarray(Y), batch_size=4)
    assert_same_bits(model.params, flat.params)
    assert_same_bits(model.predict(X), flat.predict(X))
    assert_same_bits(model.predict_one(X[0]), tuple(np.split(flat.predict_one(X[0]), [1])))


def test_a_saved_model_resumes_exactly_and_on_another_back_end(tmp_path):
    learner = classifier(optimizer="adam")
    X, Y = rows_for(learner, 12)
    model = plr.Model(learner)
    for a, b in zip(X, Y, strict=True):
        model.learn_one(a, b)
    model.save(tmp_path / "model.plr")
    loaded, elsewhere = (
        plr.load(tmp_path / "model.plr"),
        plr.Model(learner, 0, model.params, backend="xla"),
    )
    for each in (model, loaded, elsewhere):
        each.learn_one(X[0], Y[0])
    assert_same_bits(loaded.params, model.params)
    assert_close(elsewhere.params, model.params, 1e-5)


def by_hand(learner, params, x, y, step):
    """One step of plain descent on quadratic error, with every layer as a full matrix."""
    graph, kept, new = learner.graph, [], {}
    for key, node in zip(graph.keys, graph.nodes, strict=True):
        if key is None:
            x = np.tanh(x)
            kept.append((key, node, 1 - x * x, None, None))
            continue
        weights, layer = params[key]["weights"], getattr(node.box.function, "layer", None)
        edges = ... if layer is None else (layer.sources, layer.targets)
        matrix = np.zeros((node.box.dom.size, node.box.cod.size))
        matrix[edges] = weights["W"]
        kept.append((key, node, x, matrix, edges))
        x = x @ matrix + weights["b"]
    slope = (x - y) / len(y)
    for key, node, value, matrix, edges in reversed(kept):
        if key is None:
            slope = slope * value
            continue
        size, weights = 0 if node.frozen else step, params[key]["weights"]
        moved = (matrix - size * value.T @ slope)[edges], weights["b"] - size * slope.sum(0)
        new[key] = {
            "weights": dict(zip("Wb", map(np.float32, moved), strict=True)),
            "optimizer": {},
        }
        slope = slope @ matrix.T
    return new


@pytest.mark.parametrize("seed", range(24))
def test_any_order_of_boxes_at_any_size_matches_a_loop_by_hand(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    widths = [int(n) for n in rng.choice([1, 2, 15, 16, 17, 40, 64, 100, 128, 150], 5)]
    rule, learner = plr.Backprop(0.02), plr.identity(plr.R(widths[0]))
    for m in widths[1:]:
        n = learner.cod.size
        for _ in range(rng.choice([0, 1, 1, 2])):
            learner >>= rule(plr.para.activation("tanh", plr.R(n)))
        affine = next(iter(sparse(rng, n, m).parts.values()))
        layer = rule(plr.Para.of(affine) if rng.random() < 0.5 else plr.para.dense(n, m))
        learner >>= layer.freeze() if rng.random() < 0.25 else layer
    # Every stage is cut as finely as it can be.
    monkeypatch.setattr(workspace, "LEAST_SHARE", 1)
    monkeypatch.setattr(runner, "threads", lambda: 1 + seed % 3)
    size = int(rng.choice([1, 1, 2, 7, 16, 33, 70]))
    X, Y = rows_for(learner, 3 * size)
    model, expected = plr.Model(learner, backend="native"), learner.init(0)
    for x, y in zip(np.split(X, 3), np.split(Y, 3), strict=True):
        expected = by_hand(learner, expected, x, y, 0.02)
    assert_close(model.fit(X, Y, batch_size=size, shuffle=False).params, expected, 2e-5)
