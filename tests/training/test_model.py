import io
import pickle
import re
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import paralearn as plr
from paralearn import R, para
from paralearn.protocol import Part, Request

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(45, 3)), RNG.integers(2, size=45)
RULE = plr.Backprop(0.05, "softmax", optimizer="adam")
FIRST, LAST = RULE(para.dense(3, 4) >> para.activation("tanh", R(4))), RULE(para.dense(4, 2))


def shift(**options):
    functions = {
        "init": lambda seed: np.zeros(4, np.float32),
        "implement": lambda p, a: a + p,
        "update": lambda p, a, b: p + (b - a - p) / 10,
        "request": lambda p, a, b: b - p,
    }
    return plr.Learner(R(4), R(4), name="shift", **{**functions, **options})


NET, MIXED = FIRST >> LAST, FIRST >> shift() >> LAST
kinds = pytest.mark.parametrize("f", [NET, MIXED], ids=["compiled", "mixed"])


def assert_same(first, second):
    np.testing.assert_equal(first.params, second.params)
    assert first.history == second.history


@pytest.mark.slow
@kinds
def test_three_fits_of_one_epoch_equal_one_fit_of_three(f):
    model = plr.Model(f, seed=1)
    for _ in range(3):
        assert model.fit(X, Y, batch_size=8) is model
    assert_same(model, plr.Model(f, seed=1).fit(X, Y, epochs=3, batch_size=8))
    other = plr.Model(f, seed=2, params=f.init(1)).fit(X, Y, epochs=3, batch_size=8)
    assert other.history != model.history


@pytest.mark.parametrize("batch_size", [1, 7, 45, 1000])
def test_every_row_is_used_once_and_losses_are_weighted_by_rows(batch_size):
    seen = plr.Learner(R(1), R(1), lambda seed: (), lambda p, a: a, lambda p, a, b: (*p, int(a[0])))
    model = plr.Model(seen).fit(np.arange(45), np.zeros(45), epochs=2, batch_size=batch_size)
    first, second = np.reshape(model.params["learner"], (2, 45)).tolist()
    assert sorted(first) == sorted(second) == list(range(45))
    assert first != second
    assert model.history[1] == {"epoch": 2, "rows": 45, "loss": np.mean(np.arange(45) ** 2) / 2}


def test_a_batch_takes_requests_at_the_old_parameter_then_updates_row_by_row():
    def batch_update(p, a, b):
        for row in b - a:
            p = p + (row - p) / 10
        return p

    batched = shift(
        batch_implement=lambda p, a: a + p,
        batch_request=lambda p, a, b: b - p,
        batch_update=batch_update,
        implement=None,
        update=None,
        request=None,
    )
    rule = plr.Backprop(0.5)
    x, y = X[:3], RNG.normal(size=(3, 4))
    for middle in (shift(), shift(traceable=True), batched):
        f = rule(para.dense(3, 4, init="zeros")) >> middle
        new = plr.Model(f).fit(x, y, shuffle=False).params
        np.testing.assert_allclose(new["shift"], [0.081, 0.09, 0.1] @ y, atol=1e-6)
        np.testing.assert_allclose(new["dense"]["weights"]["W"], 0.5 * x.T @ y / 3, atol=1e-6)


@pytest.mark.slow
@kinds
def test_learn_one_is_the_paper_s_step(f):
    model, p = plr.Model(f), f.init()
    for a, b in zip(X[:5], Y, strict=False):
        model.learn_one(a, b)
        p = f.update(p, a, np.eye(2)[b])
    np.testing.assert_allclose(f.to_vector(model.params), f.to_vector(p), atol=1e-5)
    np.testing.assert_allclose(model.predict_one(X[0]), f.implement(p, X[0]), atol=1e-5)
    np.testing.assert_allclose(model.predict(X)[7], f.implement(p, X[7]), atol=1e-5)


@pytest.mark.slow
@kinds
def test_nothing_compiles_after_the_first_epoch(f, caplog):
    options = {"batch_size": 11, "validation": (X[:9], Y[:9])}
    with jax.log_compiles():
        model = plr.Model(f, backend="xla").fit(X, Y, **options)
        assert "Compiling" in caplog.text
        caplog.clear()
        model.fit(X, Y, epochs=3, **options)
    assert "Compiling" not in caplog.text


def test_params_are_a_snapshot():
    start = MIXED.init()
    model = plr.Model(MIXED, params=start)
    for p in (start, model.params):
        p["shift"] += 1
        p["dense"]["weights"]["W"] += 1
    assert_same(model, plr.Model(MIXED))


def test_early_stopping_returns_to_the_best_epoch_however_fits_are_cut():
    options = {"batch_size": 8, "validation": (X[:9], 1 - Y[:9]), "patience": 3}
    model = plr.Model(NET).fit(X, Y, epochs=200, **options)
    losses = [record["validation_loss"] for record in model.history]
    assert len(losses) == np.argmin(losses) + 4 < 200
    assert model.loss(*options["validation"]) == min(losses)
    stepwise = plr.Model(NET)
    for _ in losses:
        stepwise.fit(X, Y, **options)
    assert_same(stepwise, model)
    with pytest.raises(ValueError, match="patience needs validation"):
        model.fit(X, Y, patience=1)


def test_the_bar_shows_only_where_someone_watches(capsys, monkeypatch):
    plr.Model(NET).fit(X, Y, batch_size=8)
    assert capsys.readouterr() == ("", "")
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    plr.Model(NET).fit(X, Y, epochs=2, batch_size=8, progress=False)
    assert not terminal.getvalue()
    plr.Model(NET).fit(X, Y, epochs=2, batch_size=8)
    assert re.search(r"epoch 2/2 .*100%.* loss [\d.]+", terminal.getvalue())


def test_lists_integers_and_dataframes_are_ordinary_input():
    whole = np.round(3 * X)
    expected = plr.Model(NET).fit(whole, np.eye(2)[Y], batch_size=8)
    for x, y in (
        (whole.tolist(), Y.tolist()),
        (whole.astype(np.int8), Y.astype(float)),
        (np.asfortranarray(whole), Y.astype(bool)),
        (pd.DataFrame(whole).astype({0: "Int64"}), pd.Series(Y, index=range(45, 0, -1))),
        (jnp.asarray(whole), pd.DataFrame(Y)),
    ):
        assert_same(plr.Model(NET).fit(x, y, batch_size=8), expected)


def with_entry(array, index, value):
    array = np.array(array, type(value) if isinstance(value, float) else object)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X[:, :2], Y, r"X has shape \(45, 2\), but R\(3\) needs \(rows, 3\)"),
        (X[0], Y[:1], r"X has shape \(3,\)"),
        (X, np.ones((45, 3)), r"Y has shape \(45, 3\)"),
        (X, Y[1:], "X has 45 rows, but Y has 44"),
        (X[:0], Y[:0], "no rows"),
        ([], [], "no rows"),
        ([[1, 2, 3], [1, 2]], [0, 1], r"X is ragged: entry 1 has shape \(2,\)"),
        (with_entry(X, (40, 1), np.nan), Y, "X has NaN at row 40, column 1"),
        (with_entry(X, (40, 1), None), Y, "X has NaN at row 40, column 1"),
        (with_entry(X, (2, 0), 1e300), Y, "X has infinity.*float32.* at row 2, column 0"),
        (with_entry(X, (3, 2), "7"), Y, "X must hold real numbers.*'7' at row 3, column 2"),
        (X + 1j, Y, "real numbers"),
        (X, with_entry(Y, 44, 2.0), "class 2 at row 44"),
        (X, with_entry(Y, 5, -1.0), "class -1 at row 5"),
        (X, with_entry(Y, 5, 0.5), "class 0.5 at row 5"),
        (X, with_entry(np.eye(2)[Y], (6, 1), np.inf), "Y has infinity.* at row 6"),
    ],
)
def test_bad_data_is_refused_before_anything_changes(x, y, message):
    model = plr.Model(NET)
    with pytest.raises(ValueError, match=message):
        model.fit(x, y, batch_size=8)
    with pytest.raises(ValueError, match="validation"):
        model.fit(X, Y, validation=(x, y))
    assert_same(model, plr.Model(NET))


def test_nan_reaches_only_parts_that_accept_it():
    fill = plr.Learner(R(1), R(1), implement=lambda p, a: np.nan_to_num(a), accepts_missing=True)
    model = plr.Model(fill @ plr.Backprop()(para.scale()))
    assert model.fit([[np.nan, 1]], [[0, 0]]).predict([[np.nan, 0]]).tolist() == [[0, 0]]
    with pytest.raises(ValueError, match=r"X \(wire 1\) has NaN"):
        model.predict([[1, np.nan]])


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["auto", "xla", "sweep"])
def test_a_step_that_goes_non_finite_names_its_part_and_keeps_the_steps_before(backend):
    rule = plr.Backprop(0.01)
    f = rule(para.scale()).named("safe") @ rule(para.scale()).named("risky")
    x, y = np.ones((300, 2)), np.zeros((300, 2))
    x[211, 1] = 1e30
    model = plr.Model(f, backend=backend)
    with pytest.raises(plr.NonFiniteError, match="risky/scale"):
        model.fit(x, y, batch_size=1, shuffle=False)
    np.testing.assert_allclose(
        f.to_vector(model.params), f.to_vector(f.init()) * 0.99**211, rtol=1e-4
    )
    assert model.history == []


def test_a_prediction_that_overflows_names_its_part():
    f = plr.Backprop()(para.scale() >> para.scale())
    with pytest.raises(plr.NonFiniteError, match="'scale_2': its output"):
        plr.Model(f, params=f.from_vector([1.0, 1e30])).predict([[1e30]])


@pytest.mark.parametrize("kind", [KeyboardInterrupt, KeyError])
def test_a_failure_mid_epoch_leaves_a_good_state_from_which_training_resumes(kind):
    calls, armed = [], [True]

    def update(p, a, b):
        calls.append(a.tobytes())
        p += (b - a - p) / 10  # Against the rules, in place.
        if armed and len(calls) > 60 and calls[-1] == calls[60]:
            raise kind("stop")
        return p

    f = FIRST >> shift(update=update) >> LAST
    model = plr.Model(f)
    with pytest.raises(kind, match="stop" if kind is KeyboardInterrupt else "'shift'.*stop"):
        model.fit(X, Y, epochs=3, batch_size=8)
    assert len(model.history) == 1
    armed.clear()
    assert_same(model.fit(X, Y, 2, batch_size=8), plr.Model(f).fit(X, Y, 3, batch_size=8))


def test_a_part_written_on_the_protocol_knows_training_from_predicting():
    class Marker(Part):
        dom = cod = R(1)
        name = "marker"

        def init(self, seed):
            return []

        def forward(self, state, inputs, batch):
            return (inputs[0] + batch.training,), inputs

        def backward(self, state, residual, feedback):
            return [*state, feedback.slopes[0].item()], [Request(residual[0])]

    model = plr.Model(plr.Learner.of(Marker())).learn_one([5], 2)
    assert model.params == {"marker": [4]}
    assert model.predict([[5]]).item() == 5


def test_a_model_can_be_pickled():
    model = plr.Model(NET).fit(X, Y, batch_size=8)
    twin = pickle.loads(pickle.dumps(model))
    assert_same(twin.fit(X, Y, batch_size=8), model.fit(X, Y, batch_size=8))


def test_an_exception_that_happens_once_still_comes_out():
    calls = iter(range(10**6))

    def update(p, a, b):
        if next(calls) == 50:
            raise OSError("flaky")
        return p + 1

    model = plr.Model(plr.Learner(R(1), R(1), lambda seed: 0, lambda p, a: a, update))
    with pytest.raises(OSError, match="'learner': OSError: flaky"):
        model.fit(np.ones(200), np.ones(200), batch_size=1)
    assert model.params == {"learner": 50}


def test_a_state_from_init_is_private_too():
    start = np.zeros(4, np.float32)
    model = plr.Model(shift(init=lambda seed: start))
    start += 7
    assert model.params["shift"].tolist() == [0] * 4


def test_labels_of_minus_one_are_refused_by_cross_entropy():
    with pytest.raises(ValueError, match="holds -1 and 1, but the logistic error needs 0 and 1"):
        plr.Model(plr.Backprop(error="logistic")(para.dense(3, 1))).fit(X, 2 * Y - 1)
