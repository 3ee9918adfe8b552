"""Writing a rule, and measuring its angles."""

import math
from dataclasses import dataclass

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import paralearn as plr
from paralearn import R, para, rules

X, Y = np.random.default_rng(0).normal(size=(2, 8, 3)).astype(np.float32)
DENSE = para.dense(3, 3)


@plr.protocol.saveable("test.averaged")
@dataclass(frozen=True, kw_only=True)
class Averaged(rules.Rule):
    """Sends slopes back through a running average of the weights."""

    memory: float = 0.5

    def init(self, function, seed):
        return jax.tree.map(np.zeros_like, function.init(seed))

    def request(self, layer):
        return layer.transpose(layer.state)

    def update(self, layer):
        def mix(old, new):
            return self.memory * old + (1 - self.memory) * new

        return jax.tree.map(mix, layer.state, layer.weights)


def test_a_new_rule_is_compiled_batched_and_saved(tmp_path):
    model = plr.Model(Averaged(0.1, memory=0.75)(DENSE >> DENSE))
    (W, b), (V, c) = (state["weights"].values() for state in model.params.values())
    average = np.zeros((3, 3))
    for rows in (slice(4), slice(4, 8)):
        hidden = X[rows] @ W + b
        slope = (hidden @ V + c - Y[rows]) / 4
        back = slope @ average.T
        average = 0.75 * average + 0.25 * V
        W, b = W - 0.1 * X[rows].T @ back, b - 0.1 * back.sum(0)
        V, c = V - 0.1 * hidden.T @ slope, c - 0.1 * slope.sum(0)
    model.fit(X, Y, batch_size=4, shuffle=False).save(tmp_path / "model.safetensors")
    loaded = plr.load(tmp_path / "model.safetensors")
    assert loaded.learner.parts["dense"].rule == Averaged(0.1, memory=0.75)
    assert_allclose(loaded.params["dense"]["weights"]["W"], W, atol=1e-6)
    assert_allclose(loaded.params["dense_2"]["rule"]["W"], average, atol=1e-6)


def test_a_rule_with_no_tag_loads_beside_its_learner(tmp_path):
    class Mine(rules.FeedbackAlignment):
        pass

    model = plr.Model(Mine()(DENSE), seed=5)
    model.save(tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match="pass the learner"):
        plr.load(tmp_path / "model.safetensors")
    loaded = plr.load(tmp_path / "model.safetensors", Mine()(DENSE))
    jax.tree.map(assert_array_equal, loaded.params, model.params)


def test_tied_uses_move_a_rules_state_by_their_mean():
    class LastInput(rules.Rule):
        def init(self, function, seed):
            return np.zeros(3)

        def update(self, layer):
            return layer.inputs[0][0]

    f = LastInput()(para.tie(DENSE, DENSE))
    new = f.update(f.init(0), (X[0], X[1]), (Y[0], Y[1]))
    assert_allclose(new["dense"]["rule"], (X[0] + X[1]) / 2, atol=1e-6)


@pytest.mark.parametrize(
    ("method", "result", "words"),
    [
        ("gradient", lambda layer: layer.gradient()["W"], "its rule's gradient has the structure"),
        ("request", lambda layer: layer.slopes[0], "must be a tuple with one slope"),
        ("request", lambda layer: [layer.slopes[0][:, :1]], "its request has shape"),
        ("update", lambda layer: layer.slopes, "its updated state has the structure"),
    ],
)
def test_a_rules_mistake_names_the_part(method, result, words):
    rule = type("Wrong", (rules.Rule,), {method: lambda self, layer: result(layer)})()
    model = plr.Model(rule(DENSE >> DENSE))
    with pytest.raises(plr.PartError, match=f"part 'dense_2': .*{words}"):
        model.learn_one(X[0], Y[0])


def test_settings_must_be_fields():
    with pytest.raises(TypeError, match="cannot define __init__"):
        type("Mine", (rules.Rule,), {"__init__": lambda self: None})


def degrees(u, v):
    return math.degrees(math.acos(u @ v / np.linalg.norm(u) / np.linalg.norm(v)))


def test_angles_agree_with_the_formula():
    model = plr.Model(rules.FeedbackAlignment(optimizer="adam")(DENSE >> DENSE))
    p = model.params
    slope = X @ p["dense"]["weights"]["W"] @ p["dense_2"]["weights"]["W"] - Y
    with_ones = np.c_[X, np.ones(len(X))]
    exact, own = (
        (with_ones.T @ slope @ matrix.T).ravel()
        for matrix in (p["dense_2"]["weights"]["W"], p["dense_2"]["rule"]["feedback"]["W"])
    )
    found = rules.angles(model, X, Y)
    assert found == pytest.approx({"dense": degrees(exact, own), "dense_2": 0}, abs=1e-3)
    jax.tree.map(assert_array_equal, model.params, p)


def test_angles_of_plain_parts_and_of_parts_with_no_true_gradient():
    host = plr.Learner(R(3), R(3), implement=lambda p, a: a, request=lambda p, a, b: b)
    climbs = plr.Learner(
        R(3),
        R(3),
        init=lambda seed: np.zeros(3, np.float32),
        implement=lambda p, a: a + p,
        update=lambda p, a, b: p + 0.1 * (a + p - b),
        request=lambda p, a, b: b - p,
        name="climbs",
        traceable=True,
    )
    layer = plr.Backprop()(DENSE)
    found = rules.angles(plr.Model(layer >> host >> layer.freeze() >> climbs), X[:1], Y[:1])
    assert found == pytest.approx({"dense": math.nan, "climbs": 180}, abs=1e-3, nan_ok=True)
    with pytest.raises(TypeError, match="angles takes a Model"):
        rules.angles(layer, X, Y)


class Watcher(rules.Rule):
    """Keeps the last step size, and a random number."""

    uses_key = True

    def init(self, function, seed):
        return np.zeros(2)

    def update(self, layer):
        return jax.numpy.stack([layer.step, jax.random.uniform(layer.key)])


def test_a_rule_reads_its_step_size_and_a_new_key_at_each_step(tmp_path):
    f = Watcher(plr.schedules.Linear(1.0, 4), optimizer="adam")(DENSE @ DENSE)
    model, seen = plr.Model(f), []
    for _ in range(3):
        model.fit((X, X), (Y, Y)).save(tmp_path / "model")
        model = plr.load(tmp_path / "model", f)
        seen.append([state["rule"] for state in model.params.values()])
    sizes, draws = np.moveaxis(seen, 2, 0)
    assert_allclose(sizes[:, 0], [1, 0.75, 0.5])
    assert len(np.unique(draws)) == 6
    forgetful = type("Forgetful", (Watcher,), {"uses_key": False})()(DENSE)
    with pytest.raises(plr.PartError, match="must set uses_key"):
        forgetful.update(forgetful.init(), X[0], Y[0])
