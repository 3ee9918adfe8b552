"""Which error a wire has, and errors of a user's own."""

import arrows
import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from oracle import assert_agrees

import paralearn as plr
from paralearn import R, para

F, G = arrows.dense(2, 3) >> arrows.sigmoid(3), arrows.dense(3, 2) >> arrows.sigmoid(2)


@pytest.mark.slow
@pytest.mark.parametrize("front", oracle.ERRORS)
def test_an_input_error_is_inferred_from_the_part_in_front(x64, front):
    ours = plr.Backprop(0.1, front)(F.ours) >> plr.Backprop(0.3, "logistic")(G.ours)
    first = oracle.backprop(F.literal, 0.1, front, "quadratic" if front == "softmax" else front)
    assert_agrees(ours, first >> oracle.backprop(G.literal, 0.3, "logistic", front), low=0.1)


@pytest.mark.parametrize("given", ["product", "softmax", "quadratic"])
def test_a_given_input_error_holds_whatever_is_in_front(x64, given):
    ours = plr.Backprop(0.1)(F.ours) >> plr.Backprop(0.3, "logistic", input_error=given)(G.ours)
    second = oracle.backprop(G.literal, 0.3, "logistic", given)
    assert_agrees(ours, oracle.backprop(F.literal, 0.1, "quadratic") >> second)


def test_a_given_input_error_covers_wires_that_pass_straight_through(x64):
    f = (arrows.dense(1, 1) @ arrows.identity(2)) >> (arrows.add(1) @ arrows.identity(1))
    ours = plr.Backprop(0.1, "logistic", input_error="product")(f.ours)
    assert_agrees(ours, oracle.backprop(f.literal, 0.1, "logistic", "product"))


def test_a_plain_learner_in_front_of_a_classifier_gets_better_inputs(x64):
    host = arrows.arbitrary(2, 3, 0)
    ours = host.ours >> plr.swap(R(1), R(2)) >> plr.Backprop(0.1, "softmax", "mean")(G.ours)
    # Its wire has no α, although the classifier's own has.
    second = oracle.backprop(G.literal, 0.1, "softmax", "quadratic", lambda n: {2: 0.5, 3: 1}[n])
    assert_agrees(ours, host.literal >> oracle.swap(1, 2) >> second)


def test_softmax_and_alpha_span_each_wire_as_its_producer_declared_it(x64):
    f, g = arrows.dense(1, 2), arrows.dense(1, 3)
    ours = plr.Backprop(0.1, "softmax", lambda n: n**-2)((f.ours @ g.ours) >> plr.identity(R(5)))
    each = [
        oracle.backprop(h.literal, 0.1, "softmax", "quadratic", lambda n: n**-2) for h in (f, g)
    ]
    assert_agrees(ours, each[0] @ each[1])


def test_one_wire_split_between_a_request_and_a_slope(x64):
    host, rule = arrows.arbitrary(1, 1, 0), plr.Backprop(0.1, "softmax")
    last = arrows.dense(2, 2)
    ours = rule(F.ours) >> (host.ours @ plr.Backprop(0.1, "product")(last.ours))
    p, a, b = ours.from_vector(np.linspace(-1, 1, 17)), np.array([0.2, 0.4]), np.array([1.0, 2, 3])
    data = ours.local_data(p, a, b)
    x = np.concatenate([data["learner"].input, data["dense_2"].input])
    asked = host.literal.request(p["learner"], x[:1], b[:1])
    slope = p["dense_2"]["weights"]["W"] @ b[1:]
    np.testing.assert_allclose(data["sigmoid"].request, [*asked, *(oracle.softmax(x)[1:] - slope)])
    literal = oracle.backprop(F.literal, 0.1, "softmax")
    expected = literal.update(ours.to_vector(p)[:9], a, data["sigmoid"].request)
    np.testing.assert_allclose(ours.to_vector(ours.update(p, a, b))[:9], expected)


def test_the_slope_survives_twenty_sigmoids_in_float32():
    layer = para.dense(4, 4) >> para.activation("sigmoid", R(4))
    f = plr.Backprop(step=1.0)(layer)
    for _ in range(19):
        f >>= plr.Backprop(step=1.0)(layer)
    p, a, b = f.init(), np.linspace(0, 1, 4), np.ones(4)
    literal = oracle.dense(4, 4) >> oracle.fixed(4, 4, oracle.sigmoid)
    chain = literal
    for _ in range(19):
        chain >>= literal
    v = f.to_vector(p).astype(float)

    def error(bias):
        return ((chain.implement(np.concatenate([v[:16], bias, v[20:]]), a) - b) ** 2).sum() / 2

    # The biases start at zero, so the step shows the gradient itself.
    expected = oracle.gradient(error, np.zeros(4))
    assert abs(expected).max() < 1e-10
    for new in (f.update(p, a, b), plr.Model(f).fit([a], [b]).params):
        assert new["dense"]["weights"]["b"].dtype == np.float32
        np.testing.assert_allclose(-new["dense"]["weights"]["b"], expected, rtol=1e-4)


def cubic(x, y):
    return (x - y) ** 4 / 4


def huber(x, y):
    return jnp.where(abs(x - y) < 1, (x - y) ** 2 / 2, abs(x - y) - 0.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("error", "inverse"),
    [
        (cubic, lambda x, g: x - np.cbrt(g)),
        (plr.CustomError(cubic, lambda x, g: x - jnp.cbrt(g)), lambda x, g: x - np.cbrt(g)),
        (lambda x, y: (jnp.log(x) - jnp.log(y)) ** 2 / 2, lambda x, g: x * np.exp(-g * x)),
        (lambda x, y: x * y, lambda x, g: g),
    ],
)
def test_a_custom_inverse_is_given_or_found(x64, error, inverse):
    function = getattr(error, "function", error)
    f = plr.Backprop(0.1, error)(para.scale())
    p, a, b = f.from_vector([3.0]), np.array([0.7]), np.array([0.2])
    slope = 3 * jax.grad(function)(3 * 0.7, 0.2)
    np.testing.assert_allclose(f.request(p, a, b), inverse(a, slope), rtol=1e-10)
    np.testing.assert_allclose(f.to_vector(f.update(p, a, b)), [3 - 0.1 * 0.7 * slope / 3])


@pytest.mark.slow
def test_an_error_with_no_inverse_trains_but_gives_no_request():
    rule = plr.Backprop(0.1, huber)
    f = rule(para.scale()) >> rule(para.scale())
    p = f.from_vector([2.0, 3.0])
    np.testing.assert_allclose(f.to_vector(f.update(p, [1], [0])), [1.7, 2.8], rtol=1e-6)
    np.testing.assert_allclose(f.request(p, [1], [0]), [1 - 6])
    with pytest.raises(ValueError, match=r"'scale'.*'huber' has no request.*is the same at"):
        f.local_data(p, [1], [0])
    with pytest.raises(ValueError, match="cannot be the input_error"):
        plr.Backprop(input_error=lambda x, y: abs(x - y))
    with pytest.raises(ValueError, match="does not invert"):
        plr.CustomError(cubic, lambda x, g: x - g)


@pytest.mark.parametrize("error", ["binary_cross_entropy", "logistic", "softmax"])
def test_saturated_outputs_keep_cross_entropy_finite(error):
    squash = "sigmoid" if error == "binary_cross_entropy" else "identity"
    f = plr.Backprop(0.1, error)(para.dense(1, 2) >> para.activation(squash, R(2)))
    model = plr.Model(f, params=f.from_vector(np.array([500, -500, 0, 0], np.float32)))
    model.fit([[1.0], [-1.0]], [[0, 1], [1, 0]])
    assert 50 < model.history[0]["loss"] < 2000
    assert np.isfinite(f.to_vector(model.params)).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"error": "mse"}, "unknown error 'mse'.*quadratic"),
        ({"alpha": "sum"}, "alpha must be"),
        ({"step": -1}, "step must be"),
        ({"step": float("nan")}, "step must be"),
        ({"optimizer": "adan"}, "unknown optimizer 'adan'"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        plr.Backprop(**settings)
