import jax
import numpy as np
import pytest

import paralearn as plr
from paralearn.manifolds import Sphere, rotation
from paralearn.theory import dream, field

NET = plr.Implementation("tanh")(plr.NNet.full(3, 4, 2))
F = plr.Backprop()(NET)
RNG = np.random.default_rng(0)
X, Y = RNG.uniform(0, 1, (4, 3)), RNG.uniform(-0.5, 0.5, (4, 2))


def same_function_on_the_host(space):
    return plr.Learner(space, space, implement=lambda p, a: a, request=lambda p, a, b: b)


@pytest.mark.slow
@pytest.mark.parametrize("host", [False, True])
def test_dreaming_iterates_the_request_within_bounds(host):
    f = (
        same_function_on_the_host(plr.R(3)) >> F >> same_function_on_the_host(plr.R(2))
        if host
        else F
    )
    model = plr.Model(f)
    before, expected = model.params, X.copy()
    for _ in range(3):
        asked = np.array([F.request(before, a, b) for a, b in zip(expected, Y, strict=True)])
        expected = np.clip(expected + 0.5 * (asked - expected), 0, [1, 1, 0.95])
    assert (expected == 0).any()
    found = dream(model, X, Y, 3, step=0.5, bounds=(0, [1, 1, 0.95]))
    np.testing.assert_allclose(found, expected, atol=1e-6)
    jax.tree.map(np.testing.assert_array_equal, model.params, before)


def test_a_long_dream_is_its_pieces_in_turn():
    model, ball = plr.Model(F), (X - 0.1, X + 0.1)
    whole = dream(model, X, Y, 250, 0.01, ball)
    np.testing.assert_array_equal(
        whole, dream(model, dream(model, X, Y, 130, 0.01, ball), Y, 120, 0.01, ball)
    )
    assert abs(whole - X).max() == pytest.approx(0.1, abs=1e-6)
    np.testing.assert_array_equal(dream(model, X, Y, 0), X.astype(np.float32))


def test_under_any_error_it_descends_the_gradient_with_dropout_off():
    f = plr.Backprop(error="logistic")(plr.para.dropout(plr.R(3), 0.5) >> plr.para.dense(3, 2))
    model = plr.Model(f)
    W = model.params["dense"]["weights"]["W"]
    expected = X - (1 / (1 + np.exp(-X @ W)) - (Y > 0)) @ W.T
    np.testing.assert_allclose(dream(model, X, Y > 0, 1), expected, atol=1e-6)


def test_a_black_box_is_explored_in_more_directions_than_one_request_has():
    space = plr.R(12)
    model = plr.Model(plr.learners.black_box(lambda x: x, space, space, pairs=2))
    goal = np.random.default_rng(0).normal(size=(2, 12))
    np.testing.assert_allclose(dream(model, 0 * goal, goal, 150, step=0.15), goal, atol=0.02)


@pytest.mark.slow
def test_scalar_neurons_sequences_and_the_plain_sweep_dream_alike():
    scale, number = plr.para.scale(), plr.R(1)
    neuron = (scale @ scale @ scale @ plr.para.bias()) >> plr.para.add(number, 4)
    f = plr.Backprop()(neuron >> plr.para.activation("tanh", number))
    fast, plain = (dream(plr.Model(f, backend=b), X, Y[:, 0], 3) for b in ("auto", "sweep"))
    np.testing.assert_allclose(fast, plain, atol=1e-6)
    assert abs(fast - X).max() > 0.01
    steps = dream(plr.Model(plr.Backprop()(plr.para.each(NET))), [X[:1], X[1:]], [Y[:1], Y[1:]], 3)
    model = plr.Model(plr.Backprop()(plr.para.each(NET)))
    p = F.from_vector(model.learner.to_vector(model.params))
    np.testing.assert_allclose(
        np.vstack([*steps]), dream(plr.Model(F, params=p), X, Y, 3), atol=1e-6
    )


def test_each_kind_of_wire_moves_in_its_own_way():
    L = plr.Backprop()
    f = L(rotation(Sphere(2))) @ L(plr.para.embedding(5, 2)) @ field(plr.Set("r"), "x", plr.R(1))
    model = plr.Model(f @ plr.identity(plr.R(1)))
    inputs = np.eye(3)[:1], [3], [{"x": 1.0, "y": "kept"}], [0.0]
    goal = np.array([[0.0, 0.6, 0.8]]), np.zeros((1, 2)), [7.0], [5.0]
    point, index, records, number = dream(
        model, inputs, goal, 25, 0.5, [None, None, None, (None, 2)]
    )
    np.testing.assert_allclose(point @ model.params["rotation"]["weights"], goal[0], atol=1e-6)
    assert (index[0], records[0], number[0, 0]) == (3, {"x": pytest.approx(7), "y": "kept"}, 2)


@pytest.mark.parametrize("backend", ["auto", "sweep"])
def test_the_step_applies_to_a_records_field(backend):
    model = plr.Model(field(plr.Set("record"), "x", plr.R(3)) >> F, backend=backend)
    found = [record["x"] for record in dream(model, [{"x": x} for x in X], Y, 3, step=0.5)]
    np.testing.assert_allclose(found, dream(plr.Model(F), X, Y, 3, step=0.5), atol=1e-6)


@pytest.mark.parametrize("host", [False, True])
def test_divergence_is_reported(host):
    f = plr.Backprop()(plr.para.linear([[1e3]]))
    model = plr.Model(same_function_on_the_host(plr.R(1)) >> f if host else f)
    with pytest.raises(plr.NonFiniteError, match=r"'linear'.*while dreaming; try a smaller step"):
        dream(model, [1.0], [0.0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": (0.5, 1)}, r"X has 0\.26.* at row 0, column 1, outside its bounds \[0\.5, 1\]"),
        ({"bounds": (np.zeros(4), 1)}, r"a bound has shape \(4,\), not \(\), \(3,\) or \(4, 3\)"),
        ({"bounds": (np.nan, 1)}, "a bound has NaN"),
        ({"bounds": 1}, "bounds must be a pair"),
        ({"step": -1}, "step must be"),
        ({"iterations": 2.5}, "iterations must be a whole number"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        dream(plr.Model(F), X, Y, **options)
