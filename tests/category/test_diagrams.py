"""Spaces, names, values, ties, freezing, local data and size."""

import copy
import functools
import operator
import sys

import arrows
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import paralearn as plr
from paralearn import R, Set, para

L = plr.Backprop(0.1)


def shift(n=1, name="shift", **options):
    functions = {
        "init": lambda seed: np.zeros(n),
        "implement": lambda p, a: a + p,
        "update": lambda p, a, b: p + (b - a - p) / 2,
        "request": lambda p, a, b: b - p,
    }
    return plr.Learner(R(n), R(n), name=name, **{**functions, **options})


def test_spaces():
    assert R(0) @ R(2) @ R(0) == R(2) == R(2) @ R(0)
    assert len({R(2) @ R(0), R(2), R(0), R(0) @ R(0)}) == 2
    assert (R(2) @ Set("a")) @ R(3, 3) == R(2) @ (Set("a") @ R(3, 3)) != R(2) @ Set("b") @ R(3, 3)
    for sizes in ((-1,), (2.5,), (), (3, 0)):
        with pytest.raises(ValueError, match="R"):
            R(*sizes)


def test_names_and_seeds_do_not_depend_on_bracketing():
    d = para.dense(2, 2)
    block = (d >> para.activation("relu", R(2)) >> d).named("block")
    left, right = ((block >> d) >> block) >> d, block >> (d >> (block >> d))
    names = ["block/dense", "block/dense_2", "dense", "block_2/dense", "block_2/dense_2", "dense_2"]
    assert list(left.init()) == list(right.init()) == list(L(left).init()) == names
    vector = left.to_vector(left.init(seed=3))
    for same in (right, L(left), L(block) >> L(d >> block >> d), left.named("all")):
        np.testing.assert_array_equal(same.to_vector(same.init(seed=3)), vector)
    assert len(set(vector[vector != 0])) == 24
    assert (left.to_vector(left.init(seed=4)) != vector).sum() == 24


def test_numbering_steps_around_a_name_that_is_taken():
    assert list((shift(name="s_2") >> shift(name="s") >> shift(name="s")).init()) == [
        "s_2",
        "s",
        "s_3",
    ]


def test_a_misfit_names_only_the_two_parts_that_meet():
    left = para.dense(2, 3, name="far") >> para.dense(3, 4).named("encoder")
    with pytest.raises(plr.CompositionError) as caught:
        left >> (para.dense(5, 1, name="head") >> para.dense(1, 1, name="end"))
    assert str(caught.value) == (
        "cannot compose 'encoder/dense', which gives R(4), with 'head', which takes R(5)"
    )
    with pytest.raises(TypeError, match=r"R\(2, 2\).*R\(4\)"):
        plr.identity(R(2, 2)) >> para.dense(4, 1)
    with pytest.raises(TypeError, match="Backprop"):
        para.dense(1, 1) >> shift()


def test_one_wire_carries_a_value_and_several_a_tuple():
    f = shift(1) @ shift(2)
    for a in ((np.ones(1), np.ones(2)), [1, 1, 1], np.ones(3, int)):
        assert [x.shape for x in f.implement(f.init(), a)] == [(1,), (2,)]
    assert para.discard(R(1)).implement({}, [1]) == ()
    assert plr.Model(f).predict(np.ones((4, 3))).shape == (4, 3)
    for bad in (1.0, [1, 2], ([1, 2], [3]), np.ones((1, 3))):
        with pytest.raises(ValueError, match=r"the input.*shape"):
            f.implement(f.init(), bad)


def test_learners_between_sets():
    table = plr.Learner(
        Set("word"),
        Set("label"),
        init=lambda seed: {},
        implement=lambda p, a: p.get(a),
        update=lambda p, a, b: {**p, a: b},
    )
    lower = plr.Learner(Set("word"), Set("word"), implement=lambda p, a: a.lower())
    model = plr.Model((lower >> table) @ shift())
    model.fit((["Cat", "DOG"], [[0], [0]]), ([("pet", 1), "animal"], [[1], [1]]), epochs=2)
    labels, numbers = model.predict((["cat", "eel"], [[0], [0]]))
    assert labels.tolist() == [("pet", 1), None]
    np.testing.assert_allclose(numbers, [[15 / 16], [15 / 16]])
    assert [record["loss"] for record in model.history] == [1.5, 1 / 32]


def test_local_data_is_what_each_part_trains_on(x64):
    first, second = arrows.arbitrary(2, 3, 0), arrows.backprop(arrows.dense(3, 1))
    f = first.ours >> second.ours
    v, a, c = np.linspace(-1, 1, 6), np.array([0.3, 0.1]), np.array([2.0])
    data = f.local_data(f.from_vector(v), a, c)
    b = first.literal.implement(v[:2], a)
    assert list(data) == ["learner", "dense"]
    np.testing.assert_allclose(data["learner"].input, a)
    np.testing.assert_allclose(data["learner"].request, second.literal.request(v[2:], b, c))
    np.testing.assert_allclose(data["dense"].input, b)
    np.testing.assert_allclose(data["dense"].request, c)


def test_a_frozen_part_passes_requests_but_does_not_learn():
    f = L(para.dense(2, 2)) >> shift(2).named("middle") >> L(para.dense(2, 1)).named("head")
    frozen = f.freeze("middle", "head")
    p, a, b = f.init(), [1, 2], [3]
    new, expected = frozen.update(p, a, b), {**p, "dense": f.update(p, a, b)["dense"]}
    np.testing.assert_allclose(f.to_vector(new), f.to_vector(expected), rtol=1e-6)
    assert len(frozen.to_vector(p)) == 6 < len(frozen.unfreeze("head").to_vector(p))
    with pytest.raises(ValueError, match="no part or group named 'tail'"):
        f.freeze("tail")


@pytest.mark.slow
def test_parts_tied_far_apart_step_once_by_the_summed_gradient(x64):
    tanh = para.activation("tanh", R(2))
    layer = para.dense(2, 2)
    f = (layer.named("a") >> tanh >> layer >> tanh >> layer.named("b")).tie("a", "b")
    assert list(f.init()) == ["a/dense", "dense"]
    assert len((f >> f).init()) == 4
    v, a, b = np.linspace(-1, 1, 12), np.array([0.5, -0.2]), np.array([1.0, 0.0])

    def error(v):
        def affine(w, x):
            return w[:4].reshape(2, 2) @ x + w[4:]

        out = affine(v[:6], jnp.tanh(affine(v[6:], jnp.tanh(affine(v[:6], a)))))
        return ((out - b) ** 2).sum() / 2

    gradient = jax.grad(error)(v)
    for optimizer, step in (("sgd", 0.1 * gradient), ("adam", 0.1 * np.sign(gradient))):
        g = plr.Backprop(0.1, optimizer=optimizer)(f)
        np.testing.assert_allclose(
            g.to_vector(g.update(g.from_vector(v), a, b)), v - step, atol=1e-6
        )
    with pytest.raises(ValueError, match=r"cannot tie 'dense' and 'dense_2'.*shape \(2, 3\)"):
        para.tie(layer, para.dense(2, 3))


def test_a_para_factors_into_a_constant_and_a_function(x64):
    f = arrows.dense(2, 3) >> arrows.tanh(3)
    constant, function = para.factor(f.ours, seed=5)
    assert function.init() == {}
    factored = (constant @ plr.identity(R(2))) >> function
    np.testing.assert_array_equal(
        factored.to_vector(factored.init()), f.ours.to_vector(f.ours.init(5))
    )
    arrows.oracle.assert_agrees(L(factored), arrows.backprop(f).literal)


def test_a_para_takes_any_pytree_and_can_be_differentiated_whole(x64):
    f = plr.Para(
        R(2) @ R(1),
        R(2),
        init=lambda key: {"w": [jax.random.normal(key, (2,)), 0.5], "order": jnp.array([1, 0])},
        implement=lambda p, a: jnp.sin(p["w"][0] * a[0][p["order"]]) * p["w"][1] + a[1],
    ) >> para.linear([[1.0], [2.0]])
    v, a = np.array([0.3, -0.7, 1.1]), np.array([1.0, 2.0, 3.0])
    gradient = jax.grad(lambda v: (f.implement(f.from_vector(v), a)[0] - 1) ** 2 / 2)(v)
    g = L(f)
    np.testing.assert_allclose(g.to_vector(g.update(g.from_vector(v), a, [1])), v - 0.1 * gradient)
    assert f.implement(f.from_vector(v), a) == pytest.approx(
        1.1 * (np.sin(0.6) - 2 * np.sin(0.7)) + 9
    )


def test_arithmetic_is_float32_unless_everything_is_float64(x64):
    f = L(para.dense(1, 1))
    wide, narrow = np.ones(1), np.ones(1, np.float32)
    assert f.implement(f.init(), wide).dtype == np.float32
    assert f.implement(f.from_vector(np.ones(2)), narrow).dtype == np.float32
    assert f.implement(f.from_vector(np.ones(2)), wide).dtype == np.float64


def test_the_public_functions_leave_their_arguments_alone():
    def rude(p, a, b):
        a += 1
        b += 1
        return a

    f = shift(2, request=rude) >> plr.Backprop(optimizer="adam")(para.dense(2, 2))
    arguments = f.init(), np.ones(2, np.float32), np.zeros(2, np.float32)
    before = copy.deepcopy(arguments)
    f.update(*arguments), f.request(*arguments)
    plr.Model(f, params=arguments[0]).learn_one(*arguments[1:])
    np.testing.assert_equal(arguments, before)


def test_parameters_of_another_diagram_are_refused():
    f = para.dense(2, 2)
    with pytest.raises(ValueError, match=r"'dense' has shape \(1,\) at \['b'\], not \(2,\)"):
        f.implement({"dense": {"W": np.ones((2, 2)), "b": np.ones(1)}}, [1, 2])
    with pytest.raises(ValueError, match=r"missing \['dense'\], unexpected \['other'\]"):
        f.implement({"other": 1}, [1, 2])
    with pytest.raises(ValueError, match=r"shape \(5,\), but there are 6"):
        f.from_vector(np.ones(5))


@pytest.mark.parametrize("traceable", [False, True])
@pytest.mark.parametrize("what", ["implement", "request"])
def test_a_part_that_returns_the_wrong_shape_is_named(traceable, what):
    bad = shift(2, "odd", traceable=traceable, **{what: lambda p, a, *b: a[:1]})
    f = L(para.dense(2, 2)) >> bad
    for call in (
        lambda: f.update(f.init(), [1, 2], [3, 4]),
        lambda: plr.Model(f).fit([[1, 2]], [[3, 4]]),
    ):
        with pytest.raises(ValueError, match=r"'odd': its \w+ has shape \(1,\), but R\(2\) needs"):
            call()


@pytest.mark.slow
def test_each_forward_function_runs_once_per_step():
    calls = []

    def count(x):
        jax.debug.callback(lambda: calls.append("para"))
        return x

    host = shift(implement=lambda p, a: calls.append("host") or a + p)
    traced = L(plr.Para(R(1), R(1), lambda key: jnp.ones(1), lambda p, a: count(p * a)))
    f = functools.reduce(operator.rshift, [host, traced] * 4)
    for step in (lambda: f.update(f.init(), [1], [2]), lambda: plr.Model(f).learn_one([1], [2])):
        calls.clear()
        step()
        jax.effects_barrier()
        assert sorted(calls) == ["host"] * 4 + ["para"] * 4


def test_wiring_by_hand():
    wiring = plr.Wiring(R(1) @ R(1))
    x, y = wiring.inputs
    x1, x2 = wiring.add(para.copy(R(1)), x)
    (total,) = wiring.add(para.linear([[1], [10]]), y, x1)
    with pytest.raises(ValueError, match="never read"):
        wiring.finish(total)
    with pytest.raises(ValueError, match="read twice"):
        wiring.add(para.scale(), y)
    np.testing.assert_array_equal(wiring.finish(total, x2).implement({}, [2, 3]), [[23], [2]])


def calls_made(function):
    """A count of Python calls, which unlike time is the same on every run."""
    count = 0

    def tally(frame, event, argument):
        nonlocal count
        count += 1

    sys.setprofile(tally)
    try:
        function()
    finally:
        sys.setprofile(None)
    return count


JOINS = [operator.rshift, operator.matmul, lambda f, g: g >> f, lambda f, g: g @ f]


def run_boxes(join, n):
    f = functools.reduce(join, [shift()] * n)
    a = np.zeros(f.dom.size)
    return f.to_vector(f.update(f.init(), a, a + 1))


@pytest.mark.slow
@pytest.mark.parametrize("join", JOINS)
def test_work_is_linear_in_the_number_of_boxes(join):
    small, large = (calls_made(functools.partial(run_boxes, join, n)) for n in (150, 1500))
    assert large < 10.5 * small


@pytest.mark.slow
@pytest.mark.parametrize("join", JOINS[:2])
def test_a_hundred_thousand_boxes(join):
    f = functools.reduce(
        join, [shift(init=None, update=None, implement=lambda p, a: a + 1)] * 10**5
    )
    assert np.sum(f.implement({}, np.zeros(f.dom.size))) == 10**5


@pytest.mark.parametrize("error", ["quadratic", "softmax", "logistic", "product"])
def test_a_learner_with_no_request_asks_for_no_change_under_any_error(error):
    f = plr.Backprop(0.1, error)(para.dense(2, 2)) >> shift(2, request=None)
    p = f.init()
    np.testing.assert_equal(f.update(p, [1, 2], [0, 1])["dense"], p["dense"])


def test_a_list_of_rows_is_not_taken_for_a_list_of_wires():
    model = plr.Model(
        plr.Learner(Set("a") @ Set("b"), Set("c"), implement=lambda p, a: a[0] + a[1])
    )
    assert model.predict((["a", "b"], ["x", "y"])).tolist() == ["ax", "by"]
    with pytest.raises(ValueError, match="a tuple with one item for each wire"):
        model.predict([("a", "x"), ("b", "y")])


def test_a_function_may_reuse_the_array_it_returns():
    buffer = np.zeros(1, np.float32)
    model = plr.Model(shift(implement=lambda p, a: np.multiply(a, 2, out=buffer)))
    assert model.predict([1, 2, 3]).tolist() == [[2], [4], [6]]


def test_ties_count_parameters_and_not_uses():
    d = para.dense(2, 2)
    assert len(para.tie(para.tie(d, d), d).init()) == 1
    with pytest.raises(ValueError, match=r"\[1, 2\] parameters"):
        para.tie(para.tie(d, d), d @ d)


def test_a_plain_state_keeps_its_dictionaries_through_a_vector():
    f = shift(init=lambda seed: {1: 0.5, "a": {"z": 1.5, "y": 2.5}, "note": "text"})
    assert f.to_vector(f.init()).tolist() == [0.5, 2.5, 1.5]
    state = f.from_vector([1, 2, 3])["shift"]
    assert state == {1: 1, "a": {"z": 3, "y": 2}, "note": "text"}
    assert list(state["a"]) == ["z", "y"]
