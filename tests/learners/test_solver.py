import itertools
import os
import pickle

import jax
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.stats import norm

import paralearn as plr
from paralearn.learners import solver
from paralearn.para import dense

R, RNG = plr.R, np.random.default_rng(0)
METHODS = "interpolate", "fenchel-young", "spo+"
X = RNG.standard_normal((64, 3)).astype(np.float32)
COSTS = 4 + X @ RNG.standard_normal((3, 5))
FRONT = plr.Backprop(0.05, optimizer="adam")(dense(3, 5))
PAIRS = np.array([np.eye(5)[[i, j]].sum(0) for i, j in itertools.combinations(range(5), 2)])


def cheapest_two(costs):
    return PAIRS[(costs @ PAIRS.T).argmin(axis=-1)]


def dearest_two(values):
    return cheapest_two(-values)


def cheapest(costs, counts):
    """The `counts` cheapest items of each row."""
    return costs.argsort(axis=1).argsort(axis=1) < np.reshape(counts, (-1, 1)).astype(float)


def labels_for(method, fn=cheapest_two):
    return COSTS if method == "spo+" else fn(COSTS)


def regret(decisions):
    return (COSTS * (decisions - cheapest_two(COSTS))).sum(1).mean()


class Counted:
    def __init__(self, fn=cheapest_two):
        self.fn, self.solves = fn, 0

    def __call__(self, costs, *given):
        self.solves += len(costs)
        return self.fn(costs, *given)


def assign(costs):
    return [np.eye(3)[linear_sum_assignment(one)[1]] for one in costs]


def test_interpolation_requests_by_vlastelicas_formula():
    f, w, b = solver(assign, R(3, 3), reach=4), 1 - np.eye(3), np.eye(3)[[1, 0, 2]]
    np.testing.assert_array_equal(f.implement({}, w), np.eye(3))
    np.testing.assert_allclose(f.request({}, w, b), w - (b - np.eye(3)) / 4)
    np.testing.assert_array_equal(f.request({}, w, np.eye(3)), w)
    # Too short a reach leaves the solution, and so the costs, as they were.
    np.testing.assert_array_equal(solver(assign, R(3, 3), reach=0.1).request({}, w, b), w)


def test_spo_plus_requests_by_its_formula():
    f = solver(cheapest_two, R(5), method="spo+")
    for w, c in zip(COSTS[:4], COSTS[4:], strict=False):
        slope = 2 * (cheapest_two(c) - cheapest_two(2 * w - c))
        np.testing.assert_allclose(f.request({}, w, c), w - slope, atol=1e-6)


def test_fenchel_young_follows_the_chance_of_each_decision():
    f = solver(
        lambda w: np.eye(2)[w.argmin(1)], R(2), method="fenchel-young", samples=4000, sigma=2
    )
    second = norm.cdf(-1 / (2 * np.sqrt(2)))
    np.testing.assert_allclose(
        f.request(f.init(0), [0, 1], [1, 0]), [-second, 1 + second], atol=0.03
    )


@pytest.mark.parametrize("labels", ["decisions", "costs"])
@pytest.mark.parametrize("method", METHODS[:2])
def test_a_maximiser_is_a_minimiser_of_the_negated_values(method, labels):
    more = {"samples": 2000} if method == "fenchel-young" else {}
    low, high = (
        solver(fn, R(5), method=method, labels=labels, maximize=fn is dearest_two, **more)
        for fn in (cheapest_two, dearest_two)
    )
    w, c = np.arange(5.0), np.arange(5.0)[::-1]
    down, up = (c, -c) if labels == "costs" else [cheapest_two(c)] * 2
    expected = low.request(low.init(0), w, down) - w
    np.testing.assert_allclose(high.request(high.init(0), -w, up) + w, -expected, atol=0.05)
    assert np.abs(expected).max() > 0.09


@pytest.mark.slow
@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize("backend", ["auto", "sweep"])
def test_with_true_costs_the_loss_is_the_regret(backend, maximize):
    fn, costs = (dearest_two, -COSTS) if maximize else (cheapest_two, COSTS)
    model = plr.Model(FRONT >> solver(fn, R(5), method="spo+", maximize=maximize), backend=backend)
    before = regret(model.predict(X))
    assert model.loss(X, costs) == pytest.approx(before, rel=1e-5)
    record = model.fit(X, costs, batch_size=64, validation=(X, costs)).history[0]
    assert record["loss"] == pytest.approx(before, rel=1e-5)
    assert record["validation_loss"] == pytest.approx(regret(model.predict(X)), rel=1e-5)
    assert model.fit(X, costs, 20).loss(X, costs) < before / 10


def test_large_true_costs_are_not_rounded():
    f = solver(lambda w: np.eye(2)[w.argmin(1)], R(2), method="spo+")
    assert plr.Model(f).loss([[0, 1]], [[2**24 + 1, 2**24]]) == 1


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_each_method_learns_costs_and_a_pool_saves_most_solves(method):
    solves = []
    for pool in (False, True):
        fn = Counted()
        model = plr.Model(FRONT >> solver(fn, R(5), method=method, pool=pool))
        before = regret(model.predict(X))
        model.fit(X, labels_for(method), 30)
        solves.append(fn.solves - 64)
        assert regret(model.predict(X)) < before / 8
        assert fn.solves == solves[-1] + 128  # A prediction is always a real solve.
    assert solves[1] < solves[0] / 10


@pytest.mark.parametrize(("method", "each", "once"), [("spo+", 2, 1), ("fenchel-young", 5, 0)])
def test_the_budget_of_solves(method, each, once):
    for front, count in ((FRONT, each), (FRONT.freeze(), 1)):
        fn = Counted()
        plr.Model(front >> solver(fn, R(5), method=method)).fit(X, labels_for(method), epochs=3)
        assert fn.solves == 64 * (3 * count + once)


def test_a_known_answer_is_not_solved_again():
    model = plr.Model(FRONT >> solver(fn := Counted(), R(5)))
    labels = model.predict(np.tile(X, (2, 1)))[:64]
    assert fn.solves == 64
    labels[:5] = np.roll(labels[:5], 1, axis=1)
    model.fit(X, labels, batch_size=64)
    assert fn.solves == 64 + 64 + 5


@pytest.mark.slow
@pytest.mark.parametrize("wire", [R(1), plr.Index(5), plr.Set("count")], ids=str)
def test_each_row_is_solved_with_what_it_is_given_also_in_the_pool(wire):
    counts = 1 + np.arange(64) % 3
    given = counts.astype(str) if isinstance(wire, plr.Set) else counts
    f = solver(cheapest, R(5), given=wire, method="spo+", pool=True)
    model = plr.Model(FRONT @ plr.identity(wire) >> f).fit((X, given), COSTS, 20)
    decisions = model.predict((X, given))
    np.testing.assert_array_equal(decisions.sum(1), counts)
    own = (COSTS * (decisions - cheapest(COSTS, counts))).sum(1).mean()
    assert model.loss((X, given), COSTS) == pytest.approx(own, abs=1e-5)
    # A decision with too few items, taken from another row, would have a negative regret.
    assert own < 0.1 and min(record["loss"] for record in model.history) >= 0


def test_a_solver_in_the_middle_reads_the_slope_behind_it_as_the_costs():
    c, w = np.array([1.0, 2, 3, 4, 5]), np.array([5.0, 4, 3, 2, 1])
    f = solver(cheapest_two, R(5), method="spo+")
    bill = plr.Para(R(5), R(1), lambda key: {}, lambda p, y: (y @ c)[None])
    whole = f >> plr.Backprop(0.1, "product")(bill)
    np.testing.assert_allclose(whole.request(whole.init(), w, [1]), f.request({}, w, c))
    np.testing.assert_allclose(whole.request(whole.init(), w, [0]), w)


def test_a_function_of_one_problem_on_two_wires_may_reuse_its_result():
    result = np.zeros(5)

    def one(costs):
        result[:] = cheapest_two(np.concatenate(costs))
        return result[:2], result[2:]

    found = plr.Model(solver(one, R(2) @ R(3), batched=False)).predict(COSTS)
    np.testing.assert_array_equal(found, cheapest_two(COSTS))


@pytest.mark.slow
@pytest.mark.parametrize("batched", [False, True])
def test_solves_run_in_other_processes(batched):
    own = os.getpid()
    f = solver(lambda w: (w < 4) * (os.getpid() != own), R(5), batched=batched, jobs=2)
    np.testing.assert_array_equal(plr.Model(f).predict(COSTS), COSTS < 4)


def test_a_solver_never_sees_a_cost_below_the_least():
    seen = []
    f = solver(lambda w: seen.append(w.min()) or np.eye(3)[w.argmin(1)], R(3), least=0.5)
    f.request({}, [-1, 1, 2], [0, 0, 1])
    assert seen == [0.5, 0.5]


def test_whole_weights_equal_repeated_rows():
    weights, y = RNG.integers(3, size=64), cheapest_two(COSTS)
    f = FRONT >> solver(cheapest_two, R(5), method="fenchel-young", pool=True)
    weighted = plr.Model(f).fit(X, y, 3, 999, weights=weights)
    repeated = plr.Model(f).fit(X.repeat(weights, 0), y.repeat(weights, 0), 3, 999)
    np.testing.assert_allclose(*(f.to_vector(m.params) for m in (weighted, repeated)), atol=1e-4)


def test_samples_and_pool_resume_exactly_from_a_file_or_a_pickle(tmp_path):
    f = FRONT >> solver(cheapest_two, R(5), method="fenchel-young", labels="costs", pool=True)
    model = plr.Model(f).fit(X, COSTS)
    model.save(tmp_path / "model")
    copies = [plr.load(tmp_path / "model", f), pickle.loads(pickle.dumps(model))]
    expected = model.fit(X, COSTS).params
    for each in copies:
        jax.tree.map(np.testing.assert_array_equal, each.fit(X, COSTS).params, expected)


@pytest.mark.parametrize("settings", [{}, {"least": 0}, {"method": "fenchel-young"}], ids=str)
@pytest.mark.parametrize("costs", [COSTS, COSTS.round()], ids=["real", "whole"])
def test_costs_where_decisions_are_expected_are_refused_before_any_step(costs, settings):
    model = plr.Model(f := FRONT >> solver(cheapest_two, R(5), **settings))
    with pytest.raises(ValueError, match=r"'solver'.*not decisions.*spo\+"):
        model.fit(X, costs)
    jax.tree.map(np.testing.assert_array_equal, model.params, f.init(0))


def test_mixed_or_noisy_decisions_and_a_poor_heuristic_are_accepted():
    y = cheapest_two(COSTS)
    for fn, method, labels in (
        (cheapest_two, "fenchel-young", 0.9 * y + 0.04),
        (cheapest_two, "interpolate", y + RNG.normal(0, 0.05, y.shape)),
        (lambda w: PAIRS[(w @ PAIRS[:5].T).argmin(1)], "interpolate", y),
    ):
        history = plr.Model(FRONT >> solver(fn, R(5), method=method)).fit(X, labels, 8).history
        assert history[-1]["loss"] < history[0]["loss"]


@pytest.mark.parametrize("batch_size", [1, 32])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("maximises", [False, True])
def test_the_wrong_sense_is_refused_with_the_remedy(maximises, method, batch_size):
    fn = dearest_two if maximises else cheapest_two
    model = plr.Model(FRONT >> solver(fn, R(5), method=method, maximize=not maximises))
    with pytest.raises(ValueError, match=f"'solver'.*pass maximize={maximises}"):
        model.fit(X, labels_for(method, fn), batch_size=batch_size)


@pytest.mark.parametrize("method", METHODS)
def test_check_passes_a_solver_only_in_its_own_sense(method):
    assert plr.check(solver(dearest_two, R(5), method=method, maximize=True)).ok
    assert "maximize=True" in str(plr.check(solver(dearest_two, R(5), method=method)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"space": plr.Set("word")}, "real wires"),
        ({"reach": -1}, "reach"),
        ({"method": "spo"}, "unknown method 'spo'; use one of"),
        ({"method": "spo+", "reach": 3}, "reach has no effect under the method 'spo"),
        ({"method": "spo+", "labels": "decisions"}, "learns from true costs"),
        ({"fresh": 0.1}, "no effect without pool=True"),
        ({"maximize": "no"}, "True or False"),
        ({"jobs": 0}, "number of processes"),
    ],
)
def test_a_bad_argument_is_named(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        solver(abs, **{"space": R(2)} | settings)


def test_regret_is_in_the_costs_that_the_solver_is_allowed():
    def cheapest(costs):
        return np.eye(3)[costs.argmin(axis=1)]

    model = plr.Model(plr.learners.solver(cheapest, plr.R(3), method="spo+", least=0))
    assert model.loss([[2, 1, 3]], [[-1, -5, 9]]) == 0
    assert model.loss([[2, 3, 1]], [[-1, -5, 9]]) == 9
