"""Diagrams written as functions of wires."""

import inspect

import jax
import numpy as np
import pytest

import paralearn as plr
from paralearn import Index, R, Seq, diagram, identity, para

L = plr.Backprop(0.1)
LAYER = para.dense(2, 2) >> para.activation("tanh", R(2))


def same(f, g):
    assert type(f) is type(g) and list(f.parts) == list(g.parts)
    report = plr.equivalent(*(L(h) if isinstance(h, plr.Para) else h for h in (f, g)), steps=2)
    assert report.ok, report


def test_a_wire_used_twice_is_copied():
    same(diagram(R(2))(lambda x: LAYER(x) + x), para.residual(LAYER))


def test_a_wire_never_used_is_discarded():
    @diagram(R(1), R(2), R(3))
    def f(a, b, c):
        first, _ = (LAYER @ identity(R(3)))(b, c)
        return first, a

    rest = identity(R(1)) @ LAYER @ para.discard(R(3))
    same(f, rest >> plr.swap(R(1), R(2)))


def test_several_wires_travel_together_and_vectors_regroup():
    pair = para.dense(2, 1) @ para.dense(2, 3)
    same(diagram(R(2) @ R(2))(lambda x: para.dense(4, 1)(pair(x))), pair >> para.dense(4, 1))
    f = diagram(R(1) @ R(2), R(3))(lambda x, y: ((x * y).join(), x[1]))
    assert [x.tolist() for x in f.implement({}, ([1], [2, 3], [4, 5, 6]))] == [[4, 10, 18], [2, 3]]


def test_each_call_has_its_own_parameter_unless_tied():
    same(diagram(R(2))(lambda x: LAYER(LAYER(x))), LAYER >> LAYER)

    @diagram(R(2))
    def f(x):
        for tie in ("a", "b", None, "a", "b", "a"):
            x = LAYER(x, tie=tie)
        return x

    chain = LAYER >> LAYER >> LAYER >> LAYER >> LAYER >> LAYER
    assert list(f.init()) == ["dense", "dense_2", "dense_3"]
    same(f, chain.tie("dense", "dense_4", "dense_6").tie("dense_2", "dense_5"))


def test_calls_of_one_gradient_learner_can_be_tied():
    learner = L(LAYER)
    f = diagram(R(2), R(2))(lambda a, b: (learner(a, tie="twin"), learner(b, tie="twin")))
    same(f, L(para.tie(LAYER, LAYER)))
    with pytest.raises(TypeError, match="Tie Paras"):
        diagram(R(2))(lambda x: plr.Backprop(0.5)(LAYER)(learner(x, tie="t"), tie="t"))


@pytest.mark.slow
def test_trees_and_solvers_can_be_called():
    trees = plr.learners.trees(2, 3, depth=2)
    cheapest = plr.learners.solver(lambda costs: np.eye(3)[costs.argmin(axis=1)], R(3))
    line = L(para.dense(2, 3))
    f = diagram(R(2))(lambda x: cheapest(trees(x) + line(x)))
    g = para.copy(R(2)) >> trees @ line >> para.add(R(3)) >> cheapest
    assert isinstance(f, plr.Learner) and list(f.parts) == list(g.parts)
    X = np.random.default_rng(0).normal(size=(64, 2))
    Y = np.eye(3)[np.where(X[:, 0] * X[:, 1] > 0, 0, 2)]
    ours, theirs = (plr.Model(h).fit(X, Y, epochs=6) for h in (f, g))
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    assert ours.loss(X, Y) < ours.history[0]["loss"]


@pytest.mark.slow
def test_arithmetic_among_learners_is_that_of_the_para():
    def gated(layer):
        @diagram(R(2))
        def f(x):
            gate = layer(x)
            para.penalty(R(1))(gate[0] ** 2)
            return (gate * layer(x) - x / 2).join(x[1])

        return f

    assert plr.equivalent(gated(L(LAYER)), L(gated(LAYER)), steps=2).ok


def test_python_values_are_copied_and_discarded():
    word = plr.Set("word")
    length = plr.Learner(word, R(1), implement=lambda p, a: [len(a)])
    f = diagram(word, word)(lambda a, b: length(a) * length(a))
    assert f.implement({}, ("abc", "unused")) == [9]


def arithmetic(a, b, exp, log):
    first = sum([a * b, -a / b, 2 - a, np.float32(0.5) * b, a / 4, 3 / b, b**1.5, a**2 + 1])
    return (first - exp(a) * log(b) + abs(a - 1))[::-1, 1:]


@pytest.mark.slow
def test_arithmetic_has_the_values_and_slopes_of_jax(x64):
    f = diagram(R(2, 3), R(2, 3))(lambda a, b: arithmetic(a, b, plr.Signal.exp, plr.Signal.log))
    rng = np.random.default_rng(0)
    inputs, target = (rng.normal(size=(2, 3)), 1 + rng.random((2, 3))), rng.normal(size=(2, 2))
    wanted, pullback = jax.vjp(lambda *x: arithmetic(*x, jax.numpy.exp, jax.numpy.log), *inputs)
    np.testing.assert_allclose(f.implement({}, inputs), wanted)
    slopes = np.subtract(inputs, L(f).request({}, inputs, target))
    np.testing.assert_allclose(slopes, pullback(wanted - target))


@pytest.mark.parametrize("key", [np.s_[1], np.s_[-1, -2], np.s_[..., ::2], np.s_[1:, ..., 3]])
def test_slices_are_numpy_s(key):
    a = np.arange(12).reshape(3, 4)
    np.testing.assert_array_equal(
        diagram(Index(12, 3, 4))(lambda x: x[key]).implement({}, a), a[key]
    )
    real = diagram(R(3, 4))(lambda x: x[key]).implement({}, a)
    np.testing.assert_array_equal(real, np.atleast_1d(a[key]), strict=False)


@pytest.mark.slow
def test_sequences_combine_step_by_step():
    f = diagram(Seq(R(2)), Seq(R(1)))(lambda a, b: (a[:, :1] * b + 1).join(b.log().exp(), axis=1))
    model = plr.Model(L(f))
    found = model.predict(([[[1, 0], [2, 0]], [[3, 0]]], [[4, 5], [6]]))
    np.testing.assert_allclose(found.values, [[[5, 4], [11, 5]], [[19, 6], [0, 0]]], rtol=1e-6)
    with pytest.raises(plr.PartError, match="its inputs have 1 and 2 steps"):
        model.predict(([[[1, 0]]], [[4, 5]]))


@pytest.mark.slow
def test_a_model_of_every_kind_of_part_resumes_from_its_file(tmp_path):
    @diagram(Index(5, 4), Seq(R(2)))
    def f(tokens, series):
        x = para.embedding(Index(5, 3), 2, std=0.1)(tokens[1:], tie="table")
        x = para.upsample(x.space)(x) - para.constant(R(6, 2))()
        x = (para.attention(x.space, 2, True) >> para.batch_norm(x.space))(x)
        para.penalty(series.space, 0.1)(para.noise(series.space)(series) ** 2)
        return para.unembedding(R(2), 5)(x.join(x.exp(), axis=0)[-1], tie="table")

    rng = np.random.default_rng(0)
    X, Y = (rng.integers(5, size=(4, 4)), rng.normal(size=(4, 3, 2))), [0, 1, 2, 3]
    model = plr.Model(plr.Backprop(0.1, "softmax")(f)).fit(X, Y)
    model.save(tmp_path / "model")
    resumed = plr.load(tmp_path / "model").fit(X, Y)
    jax.tree.map(np.testing.assert_array_equal, resumed.params, model.fit(X, Y).params)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x else -x, "no value .* if"),
        (lambda x: x if x == 0 else -x, "no value"),
        (lambda x: x if x[0] > 0 else -x, "no value"),
        (lambda x: np.asarray(x), "no value"),
        (lambda x: x + x[0], r"cannot add R\(3\) and R\(1\).* broadcast"),
        (lambda x: x * np.ones(3), "not a ndarray. Nothing is broadcast"),
        (lambda x: np.ones(3) - x, "Nothing is broadcast"),
        (lambda x: x * np.nan, "must be a finite number"),
        (lambda x: LAYER(x), r"'dense' takes R\(2\), but it is called on R\(3\)"),
        (lambda x: LAYER([1, 2]), "called on wires; got 1"),
        (lambda x: x**x, "exponent must be a number"),
        (lambda x: x[:4], "4 is out of range"),
        (lambda x: x[2:1], "leaves nothing"),
        (lambda x: x[0, 0], "too many indices"),
        (lambda x: x[None], "indexed by whole numbers"),
        (lambda x: sum(x), "one wire, so it cannot be unpacked"),
        (lambda x: para.copy(R(3))(x)[:1], "unpack it or join it"),
        (lambda x: diagram(R(3))(lambda y: y + x), "belongs to another function"),
        (lambda x: diagram(R(3))(lambda y: x), "belongs to another function"),
        (lambda x: LAYER(para.dense(3, 2)(x, tie="t"), tie="t"), "cannot tie"),
        (lambda x: identity(R(3))(x, tie="t"), "it has no parameter"),
        (lambda x: L(LAYER)(para.dense(3, 2)(x)), "make the Para a learner"),
    ],
)
def test_an_error_says_why_and_points_at_the_line(function, message):
    with pytest.raises((TypeError, ValueError, IndexError), match=message) as caught:
        diagram(R(3))(function)
    line = function.__code__.co_firstlineno
    assert str(caught.value).endswith(f"line {line}: {inspect.getsource(function).strip()}")


@pytest.mark.parametrize("function", [np.tanh, jax.numpy.tanh])
def test_an_array_function_of_a_wire_gives_the_remedy(function):
    with pytest.raises(TypeError, match="call a Para on it"):
        diagram(R(3))(lambda x: function(x))


def test_a_wire_is_dead_once_its_function_returns():
    kept = []
    diagram(R(2))(lambda x: kept.append(x) or x)
    for use in (lambda: LAYER(kept[0]), lambda: kept[0] * 2, lambda: LAYER(np.ones(2))):
        with pytest.raises(TypeError, match="only on the wires of a running function"):
            use()
    with pytest.raises(plr.CompositionError, match="belongs to another function"):
        diagram(R(2))(lambda y: LAYER(kept[0]))


def test_a_function_needs_its_spaces_and_a_result():
    with pytest.raises(TypeError, match="each argument must be a space"):
        diagram(lambda x: x)
    with pytest.raises(TypeError, match="one space for each argument"):
        diagram(R(1))(lambda x, y: x)
    with pytest.raises(TypeError, match="must return wires; got None"):
        diagram(R(1))(lambda x: None)


@pytest.mark.slow
def test_a_deep_tower_keeps_its_arithmetic_and_its_penalties():
    @diagram(R(2))
    def tower(x):
        for _ in range(40):
            x = para.dense(2, 2)(x) * 0.5 + 1
            para.penalty(x.space, 0.01)(x**2)
        return x

    model, X = plr.Model(plr.Backprop(0.0)(tower), backend="xla"), np.ones((2, 2))
    x, penalties = X[0], 0
    for state in model.params.values():
        x = x @ state["weights"]["W"] * 0.5 + 1
        penalties += 0.01 * x @ x
    assert model.loss(X, [x, x]) == pytest.approx(penalties, rel=1e-4)
