"""A black box's own parameters: names, bounds, scales, failures and Gauss-Newton steps."""

import pickle
import subprocess

import jax
import numpy as np
import pytest
from scipy.optimize import least_squares, lsq_linear

import paralearn as plr
from paralearn.errors import Quantile
from paralearn.learners import black_box

R, RNG = plr.R, np.random.default_rng(0)
HOURS = np.linspace(0, 48, 64)[:, None]
START = {"dose": 2000.0, "rates": [0.4, 0.02], "floor": 0.0}
BOUNDS = {"dose": (100, 9000), "rates": ([0.2, 1e-3], [3, 0.1]), "floor": (-50, 50)}


def level(p, hours):
    return (
        p["dose"] * (np.exp(-p["rates"][1] * hours) - np.exp(-p["rates"][0] * hours)) + p["floor"]
    )


TRUTH = {"dose": 700, "rates": [1.1, 0.06], "floor": 12}
LEVELS = level(TRUTH, HOURS) + RNG.normal(0, 5, HOURS.shape)


def box(fn=level, **settings):
    return black_box(fn, R(1), R(1), **{"params": START, "bounds": BOUNDS} | settings)


def least_loss():
    def misses(v):
        return (level({"dose": v[0], "rates": v[1:3], "floor": v[3]}, HOURS) - LEVELS).ravel()

    return least_squares(misses, [700, 1.1, 0.06, 12], x_scale="jac").cost / len(HOURS)


@pytest.mark.parametrize(("batch_size", "within"), [(64, 1.001), (16, 1.05)])
def test_it_reaches_the_fit_of_scipys_least_squares(batch_size, within):
    model = plr.Model(box()).fit(HOURS, LEVELS, 12, batch_size)
    assert model.loss(HOURS, LEVELS) < within * least_loss()
    assert model.params["black_box"]["weights"]["dose"] == pytest.approx(700, rel=0.05)


def test_without_bounds_each_named_parameter_is_scaled_by_its_start():
    model = plr.Model(box(bounds=None)).fit(HOURS, LEVELS, 25, 64)
    assert model.loss(HOURS, LEVELS) < 1.01 * least_loss()


@pytest.mark.slow
def test_it_learns_one_row_at_a_time():
    model = plr.Model(box())
    for i in RNG.integers(64, size=150):
        model.learn_one(HOURS[i], LEVELS[i])
    assert model.loss(HOURS, LEVELS) < 2 * least_loss()


def test_it_sees_through_rounding():
    def rounded(p, hours):
        return np.round(level(p, hours), -1)

    model = plr.Model(box(rounded)).fit(HOURS, rounded(TRUTH, HOURS), 25, 64)
    assert (model.predict(HOURS) == rounded(TRUTH, HOURS)).mean() > 0.9


def test_a_scout_finds_what_descent_alone_would_miss():
    t = np.linspace(0, 6, 64)[:, None]
    f = black_box(lambda p, t: np.sin(p * t), R(1), R(1), params=[1.0], bounds=(0.5, 12))
    model = plr.Model(f).fit(t, np.sin(9 * t), 25, 64)
    np.testing.assert_allclose(f.to_vector(model.params), [9], rtol=1e-3)


@pytest.mark.parametrize(("settings", "within"), [({}, 1e-3), ({"step": 0.02}, 0.05)])
def test_no_call_leaves_the_bounds_and_the_fit_is_the_best_within_them(settings, within):
    x, seen = RNG.standard_normal((32, 4)), []
    y, low, high = x @ [2, -2, 0.25, 1], np.array([0, 0.1, 0, 0.7]), np.array([0.3, 1, 1, 0.7])
    settings = {"params": [0.1, 1, 0, 0.7], "bounds": (low, high), **settings}
    f = black_box(lambda p, x: seen.append(p) or x @ p, R(4), R(1), **settings)
    model = plr.Model(f).fit(x, y, 70 if "step" in settings else 5)
    assert (low <= seen).all() and (seen <= high).all()
    best = lsq_linear(x[:, :3], y - 0.7 * x[:, 3], (low[:3], high[:3])).x
    np.testing.assert_allclose(f.to_vector(model.params), [*best, 0.7], atol=within)
    with pytest.raises(ValueError, match=r"params\[0\] = 5, outside its bounds 0 and 0.3"):
        plr.Model(f, params=f.from_vector([5, 1, 0, 0.7]))


def test_evolution_steps_in_units_of_each_scale():
    settings = {"params": [0, 0], "scales": [1000, 0.01], "optimizer": "adam"}
    f = black_box(lambda p, x: x * p, R(2), R(2), **settings)
    p = f.update(f.init(0), [1, 1], [1, 1e3])
    np.testing.assert_allclose(f.to_vector(p), [30, 3e-4], rtol=1e-3)


def test_under_a_quantile_error_it_finds_the_median():
    y = RNG.lognormal(size=(33, 1)) * 100
    f = black_box(
        lambda p, x: 0 * x + p, R(1), R(1), params=[1.0], bounds=(0, 1e3), error=Quantile(0.5)
    )
    model = plr.Model(f).fit(y, y, 4, 33)
    np.testing.assert_allclose(f.to_vector(model.params), np.median(y), rtol=0.02)


def test_in_front_of_another_part_its_parameters_follow_the_slope():
    x = RNG.standard_normal((16, 1))
    f = black_box(np.multiply, R(1), R(1), params=[0.5], bounds=(0, 1))
    model = plr.Model(f >> plr.Backprop()(plr.para.linear([[50.0]]))).fit(x, 10 * x, 60)
    np.testing.assert_allclose(model.params["black_box"]["weights"], 0.2, atol=0.02)


@pytest.mark.parametrize(("size", "calls"), [(2, 17), (20, 25), (100, 17)])
def test_the_default_budget_of_calls(size, calls):
    seen = []
    f = box(lambda p, x: seen.append(1) or x * p.sum(), params=np.zeros(size), bounds=(-1, 1))
    plr.Model(f).fit(HOURS, LEVELS, 6, 64)
    assert len(seen) == 6 * calls


@pytest.mark.parametrize("settings", [{}, {"optimizer": "adam"}])
@pytest.mark.parametrize("raises", [False, True])
def test_trials_that_fail_are_dropped_and_counted(raises, settings):
    calls = []

    def flaky(p, hours):
        calls.append(len(calls) % 17 in (2, 5, 11))
        if calls[-1] and raises:
            raise RuntimeError("no convergence")
        return level(p, hours) * (np.nan if calls[-1] else 1)

    model = plr.Model(box(flaky, **settings)).fit(HOURS, LEVELS, 15, 64)
    state = model.params["black_box"]
    assert (state["trials"], state["failed"]) == (15 * 16, 15 * 3)
    assert model.history[-1]["loss"] < (0.1 * model.history[0]["loss"] if settings else 20)


@pytest.mark.parametrize("settings", [{}, {"optimizer": "adam"}])
def test_when_too_many_fail_the_error_says_that_they_were_nudged(settings):
    def brittle(p, hours):
        if (p["dose"], p["floor"], *p["rates"]) != (2000, 0, 0.4, 0.02):
            raise subprocess.CalledProcessError(1, "stiff")
        return level(p, hours)

    model = plr.Model(box(brittle, name="it", **settings))
    with pytest.raises(
        subprocess.SubprocessError, match=r"'it'.*stiff.*trials failed, on params nudged"
    ):
        model.fit(HOURS, LEVELS)
    assert model.params["it"]["weights"]["dose"] == 2000


@pytest.mark.parametrize("batch_size", [64, 32])
def test_a_search_resumes_exactly_from_a_file_or_a_pickle(batch_size, tmp_path):
    model = plr.Model(box()).fit(HOURS, LEVELS, 7, batch_size)
    model.save(tmp_path / "model")
    copies = [plr.load(tmp_path / "model", box()), pickle.loads(pickle.dumps(model))]
    expected = model.fit(HOURS, LEVELS, 3, batch_size).params
    for each in copies:
        found = each.fit(HOURS, LEVELS, 3, batch_size).params
        jax.tree.map(np.testing.assert_array_equal, found, expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bounds": {"does": (0, 1)}}, "name 'does', but the params are"),
        ({"bounds": {"dose": (0, 1)}}, "start with dose = 2000, outside its bounds 0 and 1"),
        ({"bounds": {"rates": (1, 0)}}, r"bounds of rates\[0\], 1 and 0, are not in order"),
        ({"bounds": {"rates": ([0, 0, 0], 9)}}, r"have shape \(3,\), not \(2,\)"),
        ({"bounds": {"dose": (np.nan, 9000)}}, "lower bounds of dose hold NaN"),
        ({"bounds": (0, 1, 2)}, "must be a pair"),
        ({"bounds": ([0, 0, 0, 0], 9000)}, "by name too"),
        ({"scales": {"floor": 0}}, "scale of floor must be above 0"),
        ({"params": None}, "only if it has params"),
    ],
)
def test_a_bad_argument_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        box(**settings)
