"""Errors on bare wires and on each output, and functions with no parameter among learners."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import paralearn as plr
from paralearn import R, para

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=3), np.array([0.2, 0.5, 0.3])
DENSE, WIRE = para.dense(3, 3), plr.identity(R(3))
SOFTMAX = plr.Backprop(0.1, "softmax")
FIXED = plr.Learner(R(3), R(3), implement=lambda p, a: a, request=lambda p, a, b: b, name="fixed")


def stepped(f, a=A, b=B):
    return f.to_vector(f.update(f.init(), a, b))


def test_the_error_on_an_identity_reads_the_output_of_what_is_in_front(tmp_path):
    model = plr.Model(FIXED >> plr.Backprop(error="product")(WIRE))
    assert model.loss([A], [B]) == pytest.approx(A @ B)
    f = plr.Backprop(0.1)(DENSE) >> SOFTMAX(WIRE)
    assert_allclose(stepped(f, b=1), stepped(SOFTMAX(DENSE), b=1), atol=1e-6)
    assert_allclose(SOFTMAX(WIRE).request({}, A, B), B, atol=1e-6)
    plr.Model(f).save(tmp_path / "model")
    assert plr.load(tmp_path / "model").learner.parts == f.parts


def test_an_identity_leaves_no_trace_where_its_error_is_not_needed():
    g = plr.Backprop(0.1)(DENSE >> DENSE).named("g")
    same = [
        (SOFTMAX(WIRE).named("wire") >> g, g),
        (SOFTMAX(WIRE) >> SOFTMAX(WIRE) >> g, g),
        (SOFTMAX(DENSE) >> SOFTMAX(WIRE), SOFTMAX(DENSE)),
        (SOFTMAX(DENSE) >> plr.Backprop()(WIRE), SOFTMAX(DENSE)),
        (SOFTMAX(DENSE) >> plr.Backprop(error="logistic")(WIRE) >> SOFTMAX(WIRE), SOFTMAX(DENSE)),
        (
            SOFTMAX(DENSE @ WIRE) >> SOFTMAX(plr.identity(R(6))),
            SOFTMAX(DENSE @ WIRE >> plr.identity(R(6))),
        ),
        (SOFTMAX(WIRE @ DENSE) >> SOFTMAX(DENSE @ WIRE), SOFTMAX(WIRE @ DENSE >> DENSE @ WIRE)),
    ]
    for found, expected in same:
        assert found.graph.validate().cod == expected.cod
        assert found.parts == expected.parts
    given = SOFTMAX(DENSE) >> plr.Backprop(error="quadratic")(WIRE)
    assert_allclose(stepped(given), stepped(plr.Backprop(0.1)(DENSE)), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("rule", [plr.Backprop, plr.rules.DirectFeedback])
@pytest.mark.parametrize("split", [False, True])
def test_each_output_wire_may_have_its_own_error(rule, split):
    two = para.copy(R(3)) >> DENSE @ para.dense(3, 1)
    heads = para.dense(3, 4) >> plr.identity(R(3) @ R(1)) if split else two
    f = rule(1.0, ["softmax", "poisson"])(heads)
    zero = f.from_vector(np.zeros(16))
    model = plr.Model(f, params=zero, backend="sweep")
    assert model.loss([A], ([2], [5.0])) == pytest.approx(np.log(3) + 1)
    moved = model.learn_one(0 * A, (2, 5.0)).predict_one(0 * A)
    assert_allclose(np.concatenate(moved), [-1 / 3, -1 / 3, 2 / 3, 4], atol=1e-6)
    with pytest.raises(ValueError, match=r"there are 2 errors, but R\(3\) has 1 output"):
        rule(1.0, ["softmax", "poisson"])(DENSE)


def test_a_function_with_no_parameter_learns_as_inside_the_rule_in_front(tmp_path):
    tanh = para.activation("tanh", R(3))
    pairs = [
        (para.residual(SOFTMAX(DENSE)), para.residual(DENSE)),
        (tanh >> SOFTMAX(DENSE) >> tanh, tanh >> DENSE >> tanh),
        (
            para.copy(R(3)) >> SOFTMAX(DENSE) @ SOFTMAX(DENSE) >> para.add(R(3)),
            para.residual(DENSE, DENSE),
        ),
    ]
    for among, inside in pairs:
        assert type(among) is plr.Learner
        assert_allclose(stepped(among, b=2), stepped(SOFTMAX(inside), b=2), atol=1e-6)
    plr.Model(among).save(tmp_path / "model")
    assert plr.load(tmp_path / "model").learner.parts == among.parts


def test_a_para_with_weights_still_needs_a_rule():
    with pytest.raises(plr.CompositionError, match="make the Para a learner first"):
        para.copy(R(3)) >> DENSE @ FIXED
    wiring = plr.protocol.Wiring(R(3))
    first, second = wiring.copy(*wiring.inputs)
    wiring.add(DENSE, first)
    with pytest.raises(plr.CompositionError, match="make the Para a learner first"):
        wiring.add(FIXED, second)


def test_a_sum_of_parts_that_disagree_must_be_told_its_error():
    both = para.residual(SOFTMAX(DENSE), plr.Backprop(0.1, "logistic")(DENSE))
    with pytest.raises(ValueError, match=r"'add'.*in front read logistic and softmax"):
        stepped(both)
    told = stepped(both >> SOFTMAX(WIRE))
    assert_allclose(told, stepped(SOFTMAX(para.residual(DENSE, DENSE))), atol=1e-6)


def remembering(space, start):
    return plr.Learner(space, space, lambda _: start, lambda p, a: p, lambda p, a, b: b, name="p")


def test_a_copy_of_whole_numbers_passes_the_changes_that_its_readers_agree_on():
    space = plr.Index(3, 4)
    f = remembering(space, np.zeros(4, int)) >> para.copy(space)
    new = f.update(f.init(), [0] * 4, ([1, 2, 0, 1], [1, 0, 2, 2]))
    assert new["p"].tolist() == [1, 2, 2, 0]


@pytest.mark.parametrize(("asked", "kept"), [("bb", "b"), ("ab", "b"), ("bc", "a")])
def test_a_copy_of_a_set_does_too(asked, kept):
    wiring = plr.protocol.Wiring(plr.Set("letter"))
    (wire,) = wiring.add(remembering(plr.Set("letter"), "a"), *wiring.inputs)
    f = wiring.finish(*wiring.copy(wire))
    assert f.update(f.init(), "a", tuple(asked))["p"] == kept


def test_a_copy_passes_missing_values_to_readers_that_all_accept_them():
    fill = plr.Learner(R(1), R(1), implement=lambda p, a: np.nan_to_num(a), accepts_missing=True)
    model = plr.Model(para.copy(R(1)) >> fill @ fill >> para.add(R(1)))
    assert model.fit([[np.nan]], [[1.0]]).predict([[np.nan], [2]]).tolist() == [[0], [4]]
    with pytest.raises(ValueError, match="X has NaN"):
        plr.Model(para.residual(fill)).predict([[np.nan]])
