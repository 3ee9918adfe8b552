"""Feedback inside a box, against the same network with its layers laid out as boxes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import paralearn as plr
from paralearn import R, para, rules

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(0)
FA = rules.FeedbackAlignment(1.0)


def close(found, expected):
    assert_allclose(found, expected, atol=2e-5)


def test_an_activation_inside_a_box_is_gated_by_the_forward_pass():
    def init(key):
        return jax.random.normal(key, (3, 5))

    f = FA(plr.Para(R(3), R(5), init, jax.jit(lambda W, a: jax.nn.relu(a @ W)), "fused"))
    p, a = f.init(), RNG.normal(size=3)
    W, B = p["fused"]["weights"], p["fused"]["rule"]["feedback"]
    assert ((a @ W > 0) != (a @ B > 0)).any()
    slope = (np.maximum(a @ W, 0) - 1) * (a @ W > 0)
    close(f.request(p, a, np.ones(5)), a - B @ slope)
    close(f.update(p, a, np.ones(5))["fused"]["weights"], W - np.outer(a, slope))


@pytest.mark.slow
@pytest.mark.parametrize("rule", [FA, rules.SignSymmetry(1.0)], ids=["random", "signs"])
def test_feedback_through_time(rule):
    f = rule(para.delayed_trace(para.elman(2, 3), R(3), name="rnn"))
    p, x, y = f.init(), RNG.normal(size=(4, 2)), RNG.normal(size=(4, 3))
    W, own = p["rnn"]["weights"]["elman"]["W"], p["rnn"]["rule"]
    B = own["feedback"]["elman"]["W"] if rule is FA else own["scale"]["elman"]["W"] * np.sign(W)
    h = [np.zeros(3)]
    for item in x:
        h.append(np.tanh(np.r_[item, h[-1]] @ W))
    gradient, request, later = 0, x.copy(), 0
    for t in reversed(range(4)):
        delta = (h[t + 1] - y[t] + later) * (1 - h[t + 1] ** 2)
        gradient += np.outer(np.r_[x[t], h[t]], delta)
        request[t] -= B[:2] @ delta
        later = B[2:] @ delta
    close(f.request(p, x, y), request)
    model = plr.Model(f, backend="xla").fit([x], [y])
    close(model.params["rnn"]["weights"]["elman"]["W"], W - gradient)


def test_feedback_at_a_fixed_point():
    f = FA(para.fixed_point(para.elman(2, 3), R(3), name="loop", tolerance=1e-6))
    p, a, b = f.init(), RNG.normal(size=2), RNG.normal(size=3)
    W, B = p["loop"]["weights"]["elman"]["W"], p["loop"]["rule"]["feedback"]["elman"]["W"]
    W[2:] /= 3
    B[2:] /= 3
    s = f.implement(p, a)
    gates = np.diag(1 - s**2)
    delta = gates @ np.linalg.solve(np.eye(3) - B[2:] @ gates, s - b)
    model = plr.Model(f, params=p, backend="xla").fit([a], [b])
    close(model.params["loop"]["weights"]["elman"]["W"], W - np.outer(np.r_[a, s], delta))


@pytest.mark.slow
def test_feedback_in_a_graph():
    # The input feeds neuron 1, and both feed neuron 2.
    net = plr.IDAG.from_edges([(0, 1), (1, 2), (0, 2)], [0], [2])
    f = FA(plr.Implementation("tanh")(net))
    p, (a, b) = f.init(), (0.7, -0.4)
    W, B = p["graph"]["weights"]["W"], p["graph"]["rule"]["feedback"]["W"]
    h = np.tanh(W[0] * a)
    y = f.implement(p, [a]).item()
    skip, chain = (1, 2) if np.isclose(y, np.tanh(W[1] * a + W[2] * h)) else (2, 1)
    last = (y - b) * (1 - y**2)
    first = B[chain] * last * (1 - h**2)
    close(f.request(p, [a], [b]), [a - B[0] * first - B[skip] * last])
    moved = f.update(p, [a], [b])["graph"]["weights"]["W"]
    close((W - moved)[[0, skip, chain]], [first * a, last * a, last * h])


GRU = para.delayed_trace(para.dropout(R(4), 0.2) @ plr.identity(R(4)) >> para.gru(4, 4), R(4))


@pytest.mark.parametrize(
    "make",
    [
        lambda: GRU,
        lambda: para.attention(plr.Seq(R(4)), 2, causal=True),
        lambda: para.each(para.dense(4, 4) >> para.batch_norm(R(4)) >> para.dense(4, 4)),
    ],
    ids=["gru", "attention", "batch norm"],
)
@pytest.mark.slow
def test_feedback_is_backpropagation_exactly_when_it_equals_the_weights(make):
    f, plain = FA(make()), plr.Backprop(1.0)(make())
    x = [RNG.normal(size=(steps, 4)) for steps in (3, 2, 3)]
    p = f.init()
    expected = plain.to_vector(plr.Model(plain).fit(x, x).params)
    assert abs(f.to_vector(plr.Model(f, params=p).fit(x, x).params) - expected).max() > 1e-2
    for name, state in p.items():
        state["rule"]["feedback"] = f.parts[name].trains.trainable(state["weights"])
    close(f.to_vector(plr.Model(f, params=p).fit(x, x).params), expected)


def test_a_box_that_hides_layers_inside_a_trace_is_announced():
    twice = plr.Para(R(2), R(2), lambda key: jnp.eye(2), lambda W, a: jnp.tanh(a @ W) @ W, "twice")
    with pytest.warns(UserWarning, match="treats 'each/twice' as one layer"):
        FA(para.each(twice))
