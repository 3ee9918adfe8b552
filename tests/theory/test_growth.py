import dataclasses

import jax
import numpy as np
import optax
import pytest

import paralearn as plr
from paralearn.theory import TwoMorphism, deepen, grow, permute, widen

ALL = {"I": True, "U": True, "r": True}
NOT_U = {"I": True, "U": False, "r": True}
X, Y = np.random.default_rng(0).normal(size=(2, 8, 2)).astype(np.float32)


def network(activation):
    return plr.Implementation(activation)(plr.NNet.full(2, 3)) >> plr.para.dense(3, 2, name="out")


def trained(activation="tanh", optimizer="sgd", para=None):
    """A model a few steps in. The one-row updates share their compiled boxes with the checks."""
    step = 0.1 if isinstance(optimizer, str) else None
    f = plr.Backprop(step, optimizer=optimizer)(para or network(activation))
    p = f.init()
    for a, b in zip(X[:3], Y, strict=False):
        p = f.update(p, a, b)
    return plr.Model(f, params=p)


def laws(model, change):
    return change.morphism.check(model.params, samples=3).holds


@pytest.mark.slow
@pytest.mark.parametrize(
    ("activation", "optimizer", "change", "expected"),
    [
        ("tanh", "sgd", lambda m: permute(m, "dense", [2, 0, 1]), ALL),
        ("tanh", "adam", lambda m: permute(m, "dense", [2, 0, 1]), ALL),
        ("tanh", "adam", lambda m: widen(m, "dense", 6, "zeros"), ALL),
        ("sigmoid", "sgd", lambda m: widen(m, "dense", 6, "zeros"), NOT_U),
        ("tanh", "sgd", lambda m: widen(m, "dense", 6, "split", noise=0), NOT_U),
        ("tanh", "adam", lambda m: widen(m, "dense", 6, "split"), NOT_U),
        ("tanh", "adam", lambda m: widen(m, "dense", 6), NOT_U),
        ("relu", "sgd", lambda m: deepen(m, "dense"), NOT_U),
        ("relu", "sgd", lambda m: deepen(m, "dense", frozen=True), ALL),
        ("sigmoid", "sgd", lambda m: deepen(m, "dense"), NOT_U),
        ("tanh", "adam", lambda m: deepen(m, "dense", frozen=True), ALL),
    ],
)
def test_each_change_keeps_what_it_says_and_no_more(activation, optimizer, change, expected):
    model = trained(activation, optimizer)
    grown = change(model)
    assert laws(model, grown) == expected
    assert grown.keeps == ("learning" if expected["U"] else "function")


def test_layers_with_no_bias_grow_too():
    layer = plr.para.dense(2, 2, bias=False)
    model = trained(optimizer="adam", para=layer >> plr.para.activation("tanh", plr.R(2)) >> layer)
    assert laws(model, widen(model, "dense", 5, "zeros")) == ALL
    assert laws(model, deepen(model, "dense")) == NOT_U


def test_neurons_of_zeros_never_learn_and_copies_part_only_with_noise():
    def incoming(*how, **options):
        grown = widen(trained(), "dense", 6, *how, **options).model
        f, p = grown.learner, grown.params
        for a, b in zip(X, Y, strict=True):
            p = f.update(p, a, b)
        return np.split(p["dense"]["weights"]["W"], 2, axis=1)

    assert not incoming("zeros")[1].any()
    np.testing.assert_allclose(*incoming("split", noise=0), atol=1e-7)
    assert abs(np.subtract(*incoming("split"))).max() > 1e-2


def test_a_split_keeps_the_learning_if_steps_are_scaled():
    model = trained()
    split = widen(model, "dense", 6, "split", noise=0).morphism

    @dataclasses.dataclass(frozen=True)
    class HalveWeights(plr.optimizers.SGD):
        def update(self, gradient, state, weights, step):
            return super().update({**gradient, "W": gradient["W"] / 2}, state, weights, step)

    wide = plr.Backprop(0.2)(plr.Implementation("tanh")(plr.NNet.full(2, 6)))
    wide >>= plr.Backprop(0.1, optimizer=HalveWeights())(plr.para.dense(6, 2, name="out"))
    assert TwoMorphism(model.learner, wide, split).check(model.params, samples=3)


def test_a_split_gives_each_copy_the_moments_it_would_have_gathered():
    f = plr.Backprop(0.0, optimizer="adam")(network("tanh"))
    split = widen(plr.Model(f), "dense", 7, "split", noise=0).morphism
    assert split.check(samples=3, tolerance=1e-7).holds["U"]


@pytest.mark.slow
def test_an_optimiser_that_couples_parts_is_carried_over_too():
    model = trained(optimizer=optax.chain(optax.clip_by_global_norm(0.5), optax.adam(0.1)))
    assert laws(model, permute(model, "dense", [1, 2, 0])) == ALL
    deeper = deepen(model, "dense").model
    old, new = (m.params["dense"]["optimizer"][1][0] for m in (model, deeper))
    assert (new.count, len(new.mu)) == (3, 3)
    jax.tree.map(np.testing.assert_array_equal, old.nu, new.nu[::2])
    with pytest.raises(ValueError, match="cannot be carried over"):
        widen(plr.Model(plr.Backprop(optimizer=optax.adadelta(1.0))(network("tanh"))), "dense", 6)


def test_a_grown_model_keeps_its_names_and_history_and_saves(tmp_path):
    net = plr.Implementation("relu")(plr.NNet.full(2, 3)) >> plr.para.dropout(plr.R(3), 0.1)
    f = plr.Backprop(optimizer="adam")((net >> plr.para.dense(3, 2)).named("net"))
    model = plr.Model(f).fit(X, Y, epochs=2)
    model.metadata["note"] = "kept"
    before = model.predict(X)
    grown = widen(
        deepen(deepen(model, "net/dense").model, "net/dense").model, "net/deeper/dense", 5
    )
    grown.model.save(tmp_path / "m")
    loaded = plr.load(tmp_path / "m")
    assert loaded.params.keys() - model.params.keys() == {"net/deeper/dense", "net/deeper_2/dense"}
    assert (loaded.history, loaded.metadata) == (model.history, model.metadata)
    np.testing.assert_allclose(loaded.predict(X), before, atol=1e-6)
    np.testing.assert_array_equal(model.predict(X), before)


def test_unsuited_layers_are_refused_by_name():
    model, L = trained(), plr.Backprop()
    with pytest.raises(ValueError, match=r"'tanh' is not a dense layer.*\['dense', 'out'\]"):
        widen(model, "tanh", 5)
    with pytest.raises(ValueError, match="'out' is not a hidden layer"):
        deepen(model, "out")
    with pytest.raises(ValueError, match=r"the new width of 'dense' must be .* at least 4"):
        widen(model, "dense", 3)
    with pytest.raises(ValueError, match="each of the 3 neurons"):
        permute(model, "dense", [0, 0, 1])
    layer = plr.para.dense(2, 2)
    with pytest.raises(ValueError, match="the neurons of 'dense' feed 'layer_norm'"):
        widen(plr.Model(L(layer >> plr.para.layer_norm(plr.R(2)) >> layer)), "dense", 3)
    with pytest.raises(ValueError, match="'dense' is tied"):
        widen(plr.Model(L((layer >> layer).tie("dense", "dense_2"))), "dense", 3)
    with pytest.raises(ValueError, match="not a dense layer that Backprop trains"):
        widen(plr.Model(plr.rules.FeedbackAlignment()(network("tanh"))), "dense", 5)
    with pytest.raises(ValueError, match="has no hidden dense layer that can grow"):
        grow(plr.Model(L(layer)), X, Y, (X, Y))


def test_the_search_stops_when_growth_does_not_help():
    model = plr.Model(plr.Backprop(0.1)(network("tanh")))
    # Whatever is learned from Y does harm on the model's own first answers.
    search = grow(model, X, Y, (X, model.predict(X)), max_parameters=20)
    assert [step["change"] for step in search.steps] == ["start"]
    search = grow(model, X, Y, (X, Y), max_parameters=20)
    assert [step["change"] for step in search.steps] == ["start", "train"]
    assert (len(search.model.history), model.history) == (5, [])


def reparametrised(matrix, shift=0.0):
    """The 2-morphism of Para from a ↦ w·a to the same function of v = w @ matrix + shift."""
    matrix = np.float32(matrix)
    back = np.linalg.pinv(matrix)
    space = plr.R(2)
    f = plr.Para(space, space, lambda key: np.ones(2), lambda w, a: w * a)
    g = plr.Para(space, space, lambda key: np.ones(len(back)), lambda v, a: (v - shift) @ back * a)
    return TwoMorphism(f, g, lambda p: {"para": p["para"] @ matrix + np.float32(shift)})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("matrix", "survives"),
    [
        ([[0.6, 0.8, 0], [0, 0, 1]], True),
        ([[2, 0], [0, 1]], False),
    ],
)
def test_only_isometries_survive_backprop(matrix, survives):
    morphism = reparametrised(matrix, shift=0.5)
    assert morphism.check(samples=3).holds == {"I": True}
    found = morphism.under(plr.Backprop(0.1, optimizer="momentum")).check(samples=3)
    assert found.holds == (ALL if survives else NOT_U)


@pytest.mark.slow
def test_adam_survives_a_reflection_but_not_a_rotation():
    L = plr.Backprop(0.1, optimizer="adam")
    assert reparametrised([[0, -1], [1, 0]]).under(L).check(samples=3)
    assert reparametrised([[0.6, 0.8], [-0.8, 0.6]]).under(L).check(samples=3).holds == NOT_U


def test_a_map_that_changes_the_function_fails_every_law():
    f = trained().learner
    doubled = TwoMorphism(f, f, lambda p: jax.tree.map(lambda w: 2 * w, p)).check(samples=2)
    assert not any(doubled.holds.values())
    (p, a, _), left, right = (
        doubled.counterexamples["I"].arguments.values(),
        *doubled.counterexamples["I"][1:],
    )
    np.testing.assert_array_equal(right, f.implement(p, a))
    assert abs(left - right).max() > 1e-3


def test_vertical_and_horizontal_composites_obey_the_laws_and_interchange():
    model = trained(optimizer="adam")
    wide, turned = widen(model, "dense", 6, "zeros"), permute(model, "dense", [1, 2, 0])
    alpha, beta = wide.morphism, permute(wide.model, "dense", [5, 0, 4, 1, 3, 2]).morphism
    gamma, delta = turned.morphism, deepen(turned.model, "dense", frozen=True).morphism
    for combine in (TwoMorphism.horizontal, TwoMorphism.tensor):
        first = combine(alpha.vertical(beta), gamma.vertical(delta))
        second = combine(alpha, gamma).vertical(combine(beta, delta))
        p = first.source.init(1)
        jax.tree.map(np.testing.assert_array_equal, first(p), second(p))
        assert (first.keeps, first.check(samples=2).holds) == ("learning", ALL)
    whiskered = TwoMorphism.identity(model.learner) >> widen(model, "dense", 6).morphism
    assert (whiskered.keeps, whiskered.check(samples=2).holds) == ("function", NOT_U)
    with pytest.raises(plr.CompositionError, match="cannot compose vertically"):
        alpha.vertical(gamma)
    with pytest.raises(ValueError, match="not of the source"):
        beta(model)
    with pytest.raises(ValueError, match="no parameter of its target: the state of part 'dense'"):
        TwoMorphism(alpha.source, alpha.target, dict)(model.params)
