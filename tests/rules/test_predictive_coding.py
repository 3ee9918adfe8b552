"""Predictive coding against the closed form for a linear network, and against its limit."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import paralearn as plr
from paralearn import R, para, rules

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 6, 3))
DENSE, TANH = para.dense(3, 3), para.activation("tanh", R(3))


def test_a_linear_network_learns_from_the_wire_that_has_least_energy(x64):
    f = rules.PredictiveCoding(1.0, nudge=0.5, iterations=60)(DENSE >> DENSE)
    p, a, b = f.from_vector(RNG.normal(size=24) / 2), X[0], Y[0]
    (W, c), (V, d) = (w.values() for w in p["predictive_coding"]["weights"].values())
    h = np.linalg.solve(np.eye(3) + 0.5 * V @ V.T, a @ W + c + 0.5 * V @ (b - d))
    miss = (a @ W + c - h) / 0.5
    new = f.update(p, a, b)["predictive_coding"]["weights"]
    assert_allclose(new["dense"]["W"], W - np.outer(a, miss), atol=1e-9)
    assert_allclose(new["dense_2"]["W"], V - np.outer(h, h @ V + d - b), atol=1e-9)
    assert_allclose(f.request(p, a, b), a - W @ miss, atol=1e-9)


@plr.diagram(R(3))
def tangled(x):
    h = TANH(DENSE(x, tie="shared"))
    para.penalty(R(3), 0.1)(h * h)
    h = h + TANH(DENSE(para.batch_norm(R(3))(h), tie="shared"))
    return para.dense(3, 2).freeze()(h), para.dense(3, 2)(h)


@pytest.mark.slow
def test_the_step_tends_to_backpropagations_on_any_para(x64):
    network = tangled >> plr.identity(R(4))
    labels = np.eye(2)[RNG.integers(2, size=(6, 2))].reshape(6, 4)
    start = RNG.normal(size=26) / 2

    def step(rule):
        f = rule(network)
        model = plr.Model(f, params=f.from_vector(start)).fit(X, labels)
        return f.to_vector(model.params) - start, model.history[0]["loss"]

    exact, loss = step(plr.Backprop(1.0, "softmax"))
    gaps = []
    for nudge in (1e-1, 1e-3):
        found, same = step(rules.PredictiveCoding(1.0, "softmax", nudge=nudge, iterations=300))
        assert same == pytest.approx(loss)
        gaps.append(np.linalg.norm(found - exact) / np.linalg.norm(exact))
    assert gaps[0] > 0.01
    assert gaps[1] < gaps[0] / 30


@pytest.mark.slow
def test_it_learns_between_other_parts_and_resumes_from_its_file(tmp_path):
    middle = rules.PredictiveCoding(0.1, iterations=30)(TANH >> DENSE >> TANH >> DENSE)
    f = plr.Backprop(0.1)(DENSE) >> middle >> plr.Backprop(0.1)(DENSE)
    model = plr.Model(f)
    assert max(rules.angles(model, X, Y).values()) < 15
    model.fit(X, Y).save(tmp_path / "model")
    ends = (m.fit(X, Y).params for m in (model, plr.load(tmp_path / "model")))
    jax.tree.map(assert_array_equal, *ends)


@pytest.mark.slow
def test_it_says_where_it_would_not_be_predictive_coding():
    with pytest.raises(ValueError, match="iterations=1 the error cannot cross 2 hidden wires"):
        plr.Model(rules.PredictiveCoding(iterations=1)(DENSE >> DENSE >> DENSE)).fit(X, Y)
    recurrent = para.delayed_trace(para.elman(3, 3), R(3), name="memory")
    with pytest.warns(UserWarning, match="treats 'memory' as one layer"):
        f = rules.PredictiveCoding(0.1)(recurrent >> para.dense(plr.Seq(R(3)), 3))
    assert rules.angles(plr.Model(f), [X, X[:2]], [Y, Y[:2]])["predictive_coding"] < 15
