"""Each stock rule against its formula, written out in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import paralearn as plr
from paralearn import R, para, rules

STEP = 0.1
FA, SS = rules.FeedbackAlignment(STEP), rules.SignSymmetry(STEP)
DFA, DTP = rules.DirectFeedback(STEP), rules.TargetPropagation(STEP)
LAYER = para.dense(3, 3) >> para.activation("tanh", R(3))
NET = LAYER >> LAYER >> LAYER
NAMES = ["dense", "dense_2", "dense_3"]
A, B = np.float32([0.5, -1.0, 2.0]), np.float32([0.3, 0.1, -0.7])


def kind(rule):
    return type(rule).__name__


def close(found, expected):
    assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


def forward(p, a, names=NAMES):
    hs = [a]
    for name in names:
        hs.append(np.tanh(hs[-1] @ p[name]["weights"]["W"] + p[name]["weights"]["b"]))
    return hs


def by_hand(p, back, names=NAMES):
    """Each layer's gradient for W, and the request. `back(i, delta, error)` is a rule."""
    hs = forward(p, A, names)
    slope = error = hs[-1] - B
    gradients = []
    for i in reversed(range(len(names))):
        delta = slope * (1 - hs[i + 1] ** 2)
        gradients.insert(0, np.outer(hs[i], delta))
        slope = back(i, delta, error)
    return gradients, A - slope


def agrees(f, p, back):
    gradients, request = by_hand(p, back)
    new = f.update(p, A, B)
    for name, gradient in zip(NAMES, gradients, strict=True):
        close(new[name]["weights"]["W"], p[name]["weights"]["W"] - STEP * gradient)
    close(f.request(p, A, B), request)
    return new


def feedback(p, name):
    return p[name]["rule"]["feedback"]["W"]


def test_feedback_alignment_uses_a_fixed_matrix_unrelated_to_the_weights():
    f = FA(NET)
    p = f.init(0)
    new = agrees(f, p, lambda i, delta, _: feedback(p, NAMES[i]) @ delta)
    for name in NAMES:
        assert_array_equal(feedback(new, name), feedback(p, name))
    wide = FA(para.dense(100, 100)).init(0)
    pair = feedback(wide, "dense").ravel(), wide["dense"]["weights"]["W"].ravel()
    assert abs(np.corrcoef(*pair)[0, 1]) < 0.05


def test_sign_symmetry():
    f = SS(NET)
    p = f.init(0)

    def back(i, delta, _):
        state = p[NAMES[i]]
        return state["rule"]["scale"]["W"] * np.sign(state["weights"]["W"]) @ delta

    agrees(f, p, back)


def test_direct_feedback_sends_the_output_slope_to_every_layer():
    f = DFA(NET)
    p = f.init(0)
    blocks = np.split(p["direct_feedback"]["B"], 3, axis=1)
    new = agrees(f, p, lambda i, _, error: error @ blocks[i])
    assert_array_equal(new["direct_feedback"]["B"], p["direct_feedback"]["B"])


def test_target_propagation_requests_by_the_difference_formula():
    f = DTP(NET)
    p = f.init(0)

    def back(i, delta, _):
        def g(y):
            return p[NAMES[i]]["rule"]["inverse"]["W"] @ y

        a = forward(p, A)[i]
        output = a @ p[NAMES[i]]["weights"]["W"]
        return a - (a + g(output - delta) - g(output))

    agrees(f, p, back)


@pytest.mark.slow
def test_target_propagation_learns_the_damped_inverse():
    f = rules.TargetPropagation(0.0, inverse_rate=0.01)(para.dense(3, 3))
    model = plr.Model(f)
    W = model.params["dense"]["weights"]["W"]
    X = np.random.default_rng(0).normal(size=(16 * 3000, 3))
    found = model.fit(X, X, epochs=3, batch_size=16).params["dense"]["rule"]["inverse"]["W"]
    assert_allclose(found, W @ np.linalg.inv(W.T @ W + 0.3**2 * np.eye(3)), atol=0.08)


@pytest.mark.parametrize("rule", [FA, SS, DFA, DTP], ids=kind)
def test_every_rule_has_the_numbers_that_backprop_has(rule):
    f, plain = rule(NET), plr.Backprop()(NET)
    numbers = plain.to_vector(plain.init(3))
    assert_array_equal(f.to_vector(f.init(3)), numbers)
    assert_array_equal(f.to_vector(f.from_vector(numbers + 1)), numbers + 1)


def test_rules_mix_by_part():
    f = plr.Backprop(STEP)(LAYER) >> FA(LAYER) >> plr.Backprop(STEP)(LAYER)
    p = f.init(0)
    matrices = [p["dense"]["weights"]["W"], feedback(p, "dense_2"), p["dense_3"]["weights"]["W"]]
    agrees(f, p, lambda i, delta, _: matrices[i] @ delta)


def test_direct_feedback_layer_by_layer_takes_each_layers_own_output_slope():
    f = DFA(LAYER) >> DFA(LAYER) >> DFA(LAYER)
    p = f.init(0)
    slopes = [forward(p, A)[-1] - B]
    for name in ("direct_feedback_3", "direct_feedback_2", "direct_feedback"):
        slopes.insert(0, slopes[0] @ p[name]["B"])
    agrees(f, p, lambda i, *_: slopes[i])


def test_a_frozen_layer_keeps_its_state_and_still_requests_by_its_rule():
    f = FA(NET.freeze("dense_2"))
    p = f.init(0)
    gradients, _ = by_hand(p, lambda i, delta, _: feedback(p, NAMES[i]) @ delta)
    new = f.update(p, A, B)
    jax.tree.map(assert_array_equal, new["dense_2"], p["dense_2"])
    close(new["dense"]["weights"]["W"], p["dense"]["weights"]["W"] - STEP * gradients[0])


@pytest.mark.parametrize("rule", [FA, DFA], ids=kind)
def test_a_tie_moves_once_by_the_sum_of_its_uses(rule):
    f = rule((LAYER >> LAYER).tie("dense", "dense_2"))
    p = f.init(0)

    def back(i, delta, error):
        if rule is FA:
            return feedback(p, "dense") @ delta
        return error @ np.split(p["direct_feedback"]["B"], 2, axis=1)[i]

    gradients, _ = by_hand(p, back, ["dense", "dense"])
    moved = f.update(p, A, B)["dense"]["weights"]["W"]
    close(moved, p["dense"]["weights"]["W"] - STEP * sum(gradients))


def test_sparse_feedback_lies_on_the_edges():
    edges = [(0, 0), (2, 0), (1, 1), (0, 2)]
    f = FA(plr.Implementation("identity")(plr.NNet.layer(3, 3, edges)))
    p = f.init(0)
    matrix = np.zeros((3, 3))
    matrix[tuple(zip(*edges, strict=True))] = feedback(p, "sparse")
    close(f.request(p, A, B), A - matrix @ (f.implement(p, A) - B))


def test_scalar_feedback():
    f = SS(para.scale())
    p = f.from_vector(np.float32([-2]))
    close(f.request(p, [1.0], [3.0]), 1 - -p["scale"]["rule"]["scale"] * (-2 - 3))


def test_convolution_feedback_is_a_kernel():
    f = FA(para.conv(R(5, 1), 1, 3, padding="valid"))
    p = f.init(0)
    a, b = np.float32([[1], [2], [0], [-1], [3]]), B[:, None]
    slope = (f.implement(p, a) - b).ravel()
    close(f.request(p, a, b).ravel(), a.ravel() - np.convolve(slope, feedback(p, "conv").ravel()))


def test_feedback_does_not_copy_a_start_that_is_not_random():
    start = np.arange(1.0, 10).reshape(3, 3)
    for box in (
        para.dense(3, 3, init="zeros"),
        plr.Para(R(3), R(3), lambda key: {"W": start}, lambda p, a: a @ p["W"], "dense"),
    ):
        p = FA(box).init(0)
        assert feedback(p, "dense").min() < 0 < feedback(p, "dense").max()
    assert feedback(FA(para.layer_norm(R(50))).init(0), "layer_norm").min() > 0


def test_an_opaque_para_is_one_layer():
    box = plr.Para(
        R(3), R(3), lambda key: jax.random.normal(key, (3, 3)), lambda p, a: a @ p, "mine"
    )
    f = FA(box)
    p = f.init(0)
    slope = A @ p["mine"]["weights"] - B
    close(f.request(p, A, B), A - p["mine"]["rule"]["feedback"] @ slope)


@pytest.mark.parametrize("rule", [FA, SS, DFA, DTP], ids=kind)
def test_backpropagation_inside_a_box_is_never_silent(rule):
    def both(p, a):
        return jnp.tanh(a @ p[0]) @ p[1]

    with pytest.warns(UserWarning, match="treats 'two' as one layer") as caught:
        rule(plr.Para(R(3), R(3), lambda key: [np.eye(3), np.eye(3)], both, "two"))
    assert len(caught) == 1
    constant, function = para.factor(NET)
    with pytest.warns(UserWarning, match="through 'function', whose weights come on a wire"):
        rule(constant @ plr.identity(R(3)) >> function)


def test_a_rule_that_acts_only_between_boxes_refuses_one_with_layers_inside():
    with pytest.raises(ValueError, match="layers inside 'memory'"):
        DTP(para.delayed_trace(para.elman(3, 3), R(3), name="memory"))
    with pytest.raises(ValueError, match="ignore the penalty 'small'"):
        DFA(NET >> para.penalty(R(3), name="small"))


def test_direct_feedback_refuses_a_sequence_by_name():
    with pytest.raises(ValueError, match=r"'each' has Seq\(R\(3\)\) on a wire"):
        DFA(para.each(para.dense(3, 3)))


def test_a_team_led_by_dropout_still_learns_its_inverses():
    rule = rules.TargetPropagation(optimizer=optax.sgd(STEP))
    model = plr.Model(rule(para.dropout(R(3), 0.0) >> para.dense(3, 3)))
    alone = DTP(para.dense(3, 3))
    expected = alone.update(alone.init(0), A, B)["dense"]
    found = model.learn_one(A, B).params["dense"]
    jax.tree.map(close, (found["weights"], found["rule"]), (expected["weights"], expected["rule"]))


def test_a_long_run_of_layers_is_not_rewritten_into_backpropagation():
    f = FA(plr.Implementation("tanh")(plr.NNet.full(*[3] * 13)))
    model = plr.Model(f)
    expected = f.update(model.params, A, B)
    close(f.to_vector(model.learn_one(A, B).params), f.to_vector(expected))


@pytest.mark.slow
def test_all_four_rules_save_and_resume_exactly(tmp_path):
    f = FA(LAYER) >> SS(LAYER) >> DTP(LAYER) >> DFA(LAYER)
    X, Y = np.random.default_rng(0).normal(size=(2, 8, 3))
    model = plr.Model(f).fit(X, Y, batch_size=4)
    model.save(tmp_path / "model.safetensors")
    loaded = plr.load(tmp_path / "model.safetensors")
    assert loaded.learner.parts == f.parts
    ends = (m.fit(X, Y, batch_size=4).params for m in (model, loaded))
    jax.tree.map(assert_array_equal, *ends)


def test_float64_stays_float64(x64):
    f = DTP(para.dense(3, 3))
    new = f.update(f.from_vector(np.arange(12.0) / 12), np.float64(A), np.float64(B))
    assert new["dense"]["rule"]["inverse"]["W"].dtype == np.float64


def test_rules_take_and_check_backprops_arguments():
    rule = rules.TargetPropagation(0.5, "softmax", "mean", "product", "adam", probes=4)
    plain = plr.Backprop(0.5, "softmax", "mean", "product", "adam")
    for name in ("step", "error", "input_error", "optimizer"):
        assert getattr(rule, name) == getattr(plain, name)
    for wrong in ({"step": -1}, {"error": "x"}, {"inverse_rate": 2}, {"probes": 0}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            rules.TargetPropagation(**wrong)
    with pytest.raises(TypeError, match="DirectFeedback takes a Para"):
        DFA(FA(LAYER))


def test_direct_feedback_writes_its_request_in_a_given_input_error():
    f = rules.DirectFeedback(STEP, input_error="product")(LAYER)
    p = f.init(0)
    close(f.request(p, A, B), (f.implement(p, A) - B) @ p["direct_feedback"]["B"])


def test_direct_feedback_reads_softmax_on_each_wire_as_it_was_declared():
    heads = para.dense(3, 3) @ para.dense(3, 3) >> plr.identity(R(6))
    f, plain = (rule(STEP, "softmax")(heads) for rule in (rules.DirectFeedback, plr.Backprop))
    f.graph.validate()
    b = np.float32([1, 0, 0, 0, 0, 1])
    close(*(g.to_vector(g.update(g.init(0), (A, B), b)) for g in (f, plain)))
