import jax
import numpy as np
import optax
import pytest
from scipy.stats import norm

import paralearn as plr
from paralearn.learners import black_box
from paralearn.para import dense
from paralearn.protocol import Batch, Feedback, Request

R = plr.R
RNG = np.random.default_rng(0)
W, X = RNG.standard_normal((3, 2)), RNG.standard_normal((64, 3)).astype(np.float32)
FRONT = plr.Backprop(0.05, optimizer="adam")(dense(3, 3))


def test_the_request_through_a_linear_map_is_exact():
    f = black_box(lambda x: x @ W, R(3), R(2))
    a, b = X[0], np.array([1.0, -1.0])
    np.testing.assert_allclose(f.request(f.init(0), a, b), a - W @ (a @ W - b), atol=1e-4)


def test_the_request_through_a_step_follows_the_gaussian_density():
    f = black_box(lambda x: x[:, :1] > 0, R(2), R(1), pairs=4000, sigma=0.5)
    request = f.request(f.init(0), [-0.2, 1], [1])
    np.testing.assert_allclose(request, [-0.2 + norm.pdf(0.2, scale=0.5), 1], atol=0.04)


def test_with_fewer_pairs_than_inputs_it_is_right_on_average():
    w = np.linspace(-1, 1, 6)
    f = black_box(lambda x: x @ w, R(6), R(1), pairs=3)
    requests = [f.request(f.init(seed), np.zeros(6), [1]) for seed in range(400)]
    np.testing.assert_allclose(np.mean(requests, 0), w, atol=0.15)


def test_a_row_gets_the_same_request_alone_as_in_a_batch():
    f = black_box(np.sin, R(3), R(3), pairs=2)
    part, p = f.parts["black_box"], f.init(0)
    outputs, residual = part.forward(p["black_box"], (X,), Batch(64, np.float32))
    errors = (R(3).reads(None),)
    feedback = Feedback((R(3),), errors, outputs, (Request(0 * X),), 64, np.float32)
    (slope,) = part.backward(p["black_box"], residual, feedback)[1]
    for i in (0, 9):
        np.testing.assert_allclose(f.request(p, X[i], 0 * X[i]), (X - slope.value)[i], atol=1e-5)


def test_randomness_is_in_the_parameter():
    f = black_box(np.sin, R(3), R(3), pairs=2)
    p, a, b = f.init(0), X[0], X[1]
    np.testing.assert_array_equal(f.request(p, a, b), f.request(p, a, b))
    for other in (f.init(1), f.update(p, a, b)):
        assert not np.allclose(f.request(p, a, b), f.request(other, a, b))
    np.testing.assert_array_equal(f.request(p, a, f.implement(p, a)), a)


@pytest.mark.parametrize(
    ("front", "params", "each"), [(False, None, 1), (True, None, 11), (True, [1.0], 21)]
)
def test_the_budget_of_calls(front, params, each):
    rows = []
    f = black_box(lambda *a: rows.append(len(a[-1])) or a[-1], R(3), R(3), pairs=5, params=params)
    plr.Model(FRONT >> f if front else f).fit(X, X, batch_size=64)
    assert sum(rows) == each * 64


def test_a_network_learns_through_a_function_with_no_slope():
    def rounded(x):
        x *= 4  # Writing to its argument must do no harm.
        return np.round(x) / 4

    model = plr.Model(FRONT >> black_box(rounded, R(3), R(3))).fit(X, -X, 100, 64)
    np.testing.assert_allclose(model.params["dense"]["weights"]["W"], -np.eye(3), atol=0.1)


def test_sets_on_both_sides():
    def side(rows):
        words, x = rows
        return np.where((x[:, 0] > 0) == (words == "same"), "up", "down")

    f = black_box(side, plr.Set("word") @ R(1), plr.Set("side"))
    word, request = f.request(f.init(0), ("same", [-0.1]), "up")
    assert word == "same"
    assert request[0] > 0


def test_whole_numbers_on_the_output_are_right_or_wrong():
    f = black_box(lambda x: (x > 0).astype(int), R(2), plr.Index(2, 2), pairs=64)
    request = f.request(f.init(0), [-0.1, 0.1], [1, 0])
    assert request[0] > 0.5
    assert request[1] < -0.5


def test_a_wire_that_is_not_nudged_asks_for_no_change_under_any_error():
    front = plr.Backprop(0.1, "product")(dense(3, 3))
    f = front >> black_box(lambda x: (), R(3), R(0))
    p = f.init(0)
    np.testing.assert_array_equal(f.to_vector(f.update(p, X[0], ())), f.to_vector(p))


def test_missing_values_are_refused_or_left_alone():
    def total(x):
        return np.nansum(x, 1)

    f = black_box(total, R(2), R(1), accepts_missing=True)
    np.testing.assert_allclose(f.request(f.init(0), [1, np.nan], [3]), [3, np.nan], atol=1e-4)
    with pytest.raises(ValueError, match="NaN at row 0, column 1"):
        plr.Model(black_box(total, R(2), R(1))).predict([[1, np.nan]])


def test_an_evolution_step_on_a_linear_map_is_gradient_descent():
    f = black_box(lambda w, x: x @ w, R(3), R(2), params=W, step=0.1, optimizer="sgd")
    model = plr.Model(f).fit(X, np.zeros((64, 2)), batch_size=64)
    np.testing.assert_allclose(
        f.to_vector(model.params), (W - 0.1 * X.T @ X @ W / 64).ravel(), atol=1e-4
    )


def test_evolution_finds_a_threshold():
    f = black_box(lambda t, x: x > t, R(3), R(3), params=np.zeros(3))
    wanted = X > [0.5, -0.5, 0.2]
    assert (plr.Model(f).fit(X, wanted, 60, 64).predict(X) == wanted).mean() > 0.97


@pytest.mark.parametrize("settings", [{}, {"optimizer": optax.adam(0.1)}])
def test_saving_resumes_exactly(settings, tmp_path):
    f = black_box(lambda w, x: np.tanh(x @ w), R(3), R(2), params=W, pairs=2, **settings)
    model = plr.Model(f).fit(X, X[:, :2])
    model.save(tmp_path / "model")
    loaded = plr.load(tmp_path / "model", f)
    for each in (model, loaded):
        each.fit(X, X[:, :2])
    jax.tree.map(np.testing.assert_array_equal, loaded.params, model.params)
    with pytest.raises(ValueError, match="'black_box' has code of its own; pass the learner"):
        plr.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda x: x[:, :2], r"its output has shape \(64, 2\), but R\(3\) needs"),
        (lambda x: x[:5], "returned 5 rows for 64"),
        (lambda x: np.where(x > 1, np.nan, x), "its output has NaN at row"),
        (lambda x: None, "its output"),
    ],
)
def test_a_bad_result_names_the_part(fn, message):
    with pytest.raises(plr.PartError, match=f"'simulator'.*{message}"):
        plr.Model(black_box(fn, R(3), R(3), name="simulator")).predict(X)


def test_an_exception_names_the_part_and_keeps_the_last_good_state():
    x = X.copy()
    x[40] = 1e4

    def fragile(rows):
        if len(rows) > 16 and np.abs(rows).max() > 1e3:
            raise OSError("out of range")
        return rows

    f = FRONT >> black_box(fragile, R(3), R(3), name="simulator")
    model = plr.Model(f)
    with pytest.raises(OSError, match=r"'simulator'.*out of range"):
        model.fit(x, X, batch_size=16, shuffle=False)
    good = plr.Model(f).fit(x[:32], X[:32], batch_size=16, shuffle=False)
    jax.tree.map(np.testing.assert_array_equal, model.params, good.params)


def test_a_nudge_that_fails_is_dropped_and_the_other_side_still_gives_the_slope():
    f = black_box(lambda x: np.where(x >= 0, 2 * x, np.nan), R(1), R(1))
    np.testing.assert_allclose(f.request(f.init(0), [0], [1]), [2], atol=1e-5)
    front = plr.Backprop(0.1)(dense(1, 1))
    model = plr.Model(front >> f, params=(front >> f).from_vector(np.zeros(2, np.float32)))
    state = model.learn_one([1], [1]).params["black_box"]
    assert (state["trials"], state["failed"]) == (16, 8)


def test_when_every_nudge_fails_the_error_says_that_they_were_nudged():
    f = black_box(lambda x: np.where(x == 0, x, np.inf), R(1), R(1))
    with pytest.raises(plr.PartError, match="16 of its 16 trials failed, on inputs nudged"):
        f.request(f.init(0), [0], [1])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: black_box("sin", R(1), R(1)), "needs a function"),
        (lambda: black_box(abs, 1, R(1)), "dom must be a space"),
        (lambda: black_box(abs, R(1), R(1), pairs=0), "pairs"),
        (lambda: black_box(abs, R(1), R(1), sigma=0), "sigma must be above 0"),
        (lambda: black_box(abs, R(1), R(1), step=0.1), "only if it has params"),
        (lambda: black_box(abs, R(1), R(1), optimizer="sgd"), "only if it has params"),
        (lambda: black_box(abs, R(1), R(1), params=[np.nan]), "params is not finite"),
    ],
)
def test_a_bad_argument_is_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
