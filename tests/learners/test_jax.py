import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import paralearn as plr
from paralearn.learners import as_function, as_jax, black_box, from_equinox, from_flax, to_module
from paralearn.para import dense

R, L = plr.R, plr.Backprop(0.1)
X = np.random.default_rng(0).standard_normal((8, 3)).astype(np.float32)
Y = X[:, :2] + 1
LAYER = L(dense(3, 2))


def equinox_layer():
    eqx = pytest.importorskip("equinox")
    layer = eqx.nn.Linear(3, 2, key=jax.random.key(0))
    module = eqx.nn.Sequential([layer, eqx.nn.Dropout(0.5, inference=True)])
    return (
        from_equinox(module, R(3), R(2), name="it"),
        "layers.0.weight",
        "layers.0.bias",
        layer.weight,
    )


def nnx_layer():
    nnx = pytest.importorskip("flax.nnx")
    rngs = nnx.Rngs(0)
    layer = nnx.Linear(3, 2, rngs=rngs)
    module = nnx.Sequential(layer, nnx.Dropout(0.5, deterministic=True))
    return (
        from_flax(module, R(3), R(2), name="it"),
        "layers.0.kernel",
        "layers.0.bias",
        layer.kernel[...],
    )


def linen_layer():
    linen = pytest.importorskip("flax.linen")
    return from_flax(linen.Dense(2), R(3), R(2), name="it"), "kernel", "bias", None


@pytest.mark.slow
@pytest.mark.parametrize("build", [equinox_layer, nnx_layer, linen_layer])
def test_a_module_takes_the_step_of_a_dense_layer_and_saves(build, tmp_path):
    para, matrix, bias, own = build()
    model = plr.Model(L(para))
    weights = model.params["it"]["weights"]
    assert set(weights) == {matrix, bias}
    if own is not None:
        np.testing.assert_array_equal(weights[matrix], own)
    w, b = weights[matrix].T if build is equinox_layer else weights[matrix], weights[bias]
    slope = (X @ w + b - Y) / 8
    model.fit(X, Y).save(tmp_path / "model")
    found = plr.load(tmp_path / "model", model.learner).predict(X)
    np.testing.assert_allclose(found, X @ (w - 0.1 * X.T @ slope) + b - 0.1 * slope.sum(0), 1e-4)


def descend(weights, gradient):
    return jax.tree.map(lambda w, g: w - 0.1 * g, weights, gradient)


def half_square(outputs):
    return ((outputs - Y) ** 2).sum(1).mean() / 2


def assert_same(first, second):
    for a, b in zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-5)


def trained(para, tmp_path):
    """Two steps, with a file and a pickle in between."""
    plr.Model(L(para)).fit(X, Y, shuffle=False).save(tmp_path / "model")
    data = pickle.dumps(plr.load(tmp_path / "model", L(para)))
    assert b"paralearn." not in data
    return pickle.loads(data).fit(X, Y, shuffle=False)


@pytest.mark.slow
def test_equinox_keeps_its_running_statistics(tmp_path):
    eqx = pytest.importorskip("equinox")
    nn = eqx.nn

    def build():
        layers = nn.Linear(3, 2, key=jax.random.key(0)), nn.BatchNorm(2, "rows", mode="batch")
        return nn.Sequential(layers)

    def call(module, state):
        return jax.vmap(module, (0, None), (0, None), axis_name="rows")(X, state)

    @eqx.filter_jit
    def step(module, state):
        gradient = eqx.filter_grad(lambda module: half_square(call(module, state)[0]))(module)
        change = jax.tree.map(lambda g: -0.1 * g, gradient)
        return eqx.apply_updates(module, change), call(module, state)[1]

    module, state = nn.make_with_state(build)()
    with pytest.raises(ValueError, match="state=state"):
        from_equinox(module, R(3), R(2))
    model = trained(from_equinox(module, R(3), R(2), state=state), tmp_path)
    module, state = step(*step(module, state))
    assert_same(*(eqx.filter(pair, eqx.is_array) for pair in (to_module(model), (module, state))))
    assert_same(model.predict(X), call(nn.inference_mode(module), state)[0])


@pytest.mark.slow
def test_nnx_keeps_its_running_statistics_and_its_own_random_state(tmp_path):
    nnx = pytest.importorskip("flax.nnx")
    rngs = nnx.Rngs(0)
    norm = nnx.BatchNorm(2, momentum=0.5, rngs=rngs)
    module = nnx.Sequential(nnx.Linear(3, 2, rngs=rngs), nnx.Dropout(0.3, rngs=rngs), norm)
    model = trained(from_flax(module, R(3), R(2)), tmp_path)
    slope = nnx.jit(nnx.grad(lambda module: half_square(module(X))))
    for _ in range(2):
        nnx.update(module, descend(nnx.state(module, nnx.Param), slope(module)))
    back = to_module(model)
    assert_same(*(nnx.state(each, (nnx.Param, nnx.BatchStat)) for each in (back, module)))
    module.eval()
    assert_same(model.predict(X), module(X))


@pytest.mark.slow
def test_linen_keeps_its_running_statistics():
    linen = pytest.importorskip("flax.linen")

    class Net(linen.Module):
        @linen.compact
        def __call__(self, x, train):
            return linen.BatchNorm(use_running_average=not train, momentum=0.5)(linen.Dense(2)(x))

    def loss(weights, others):
        y, others = Net().apply({"params": weights, **others}, X, True, mutable=["batch_stats"])
        return half_square(y), others

    model = plr.Model(L(from_flax(Net(), R(3), R(2))))
    others = to_module(model)
    weights = others.pop("params")
    gradient, others = jax.jit(jax.grad(loss, has_aux=True))(weights, others)
    variables = {"params": descend(weights, gradient), **others}
    assert_same(to_module(model.fit(X, Y)), variables)
    assert_same(model.predict(X), Net().apply(variables, X, False))


def dropout(library):
    if library == "equinox":
        return from_equinox(pytest.importorskip("equinox").nn.Dropout(0.5), R(64), R(64))
    return from_flax(pytest.importorskip(f"flax.{library}").Dropout(0.5), R(64), R(64))


@pytest.mark.parametrize("library", ["equinox", "linen", "nnx"])
def test_dropout_draws_afresh_at_each_step_and_is_off_in_prediction(library):
    ones = np.ones((32, 64))
    model = plr.Model(L(dropout(library))).fit(ones, 0 * ones, epochs=2)
    first, second = (record["loss"] for record in model.history)
    assert first != second
    np.testing.assert_allclose([first, second], 64, rtol=0.1)  # Half of them are doubled.
    np.testing.assert_array_equal(model.predict(ones), ones)


@pytest.mark.parametrize("library", ["equinox", "linen"])
def test_an_embedding_reads_an_index_wire(library):
    if library == "linen":
        f = from_flax(pytest.importorskip("flax.linen").Embed(8, 2), plr.Index(8), R(2))
    else:
        layer = pytest.importorskip("equinox").nn.Embedding(8, 2, key=jax.random.key(0))
        f = from_equinox(layer, plr.Index(8), R(2))
    model = plr.Model(plr.Backprop(8.0)(f)).fit(np.arange(8), Y)
    np.testing.assert_allclose(model.predict(np.arange(8)), Y, atol=1e-5)


def test_complex_weights_train_by_their_two_parts():
    eqx = pytest.importorskip("equinox")

    class Turn(eqx.Module):
        w: jax.Array

        def __call__(self, x):
            return (self.w * (x[0] + 1j * x[1])).real[None]

    model = plr.Model(L(from_equinox(Turn(jnp.array(1 + 1j)), R(2), R(1)))).learn_one([2, 1], [0])
    np.testing.assert_allclose(to_module(model).w, 0.8 + 1.1j, atol=1e-6)


def test_a_module_is_taken_back_by_name():
    first, second = (linen_layer()[0].named(name) for name in ("a", "b"))
    model = plr.Model(L(first @ second))
    assert_same(to_module(model, "b/it")["params"], model.params["b/it"]["weights"])
    with pytest.raises(ValueError, match="several modules; name one of 'a/it', 'b/it'"):
        to_module(model)
    with pytest.raises(ValueError, match="has no part from"):
        to_module(plr.Model(LAYER))


def test_a_class_is_not_a_module():
    with pytest.raises(TypeError, match="instance of a Flax module"):
        from_flax(pytest.importorskip("flax.linen").Dense, R(3), R(3))


def test_a_model_as_a_function_does_not_follow_later_training():
    model = plr.Model(LAYER)
    weights, functions = model.params["dense"]["weights"], (as_function(model), as_jax(model))
    model.fit(X, Y)
    for function in functions:
        np.testing.assert_allclose(function(X), X @ weights["W"] + weights["b"], atol=1e-6)


def test_a_model_as_a_jax_function_compiles_and_differentiates():
    model = plr.Model(LAYER @ LAYER)
    function = as_jax(model)
    gradient = jax.jit(jax.grad(lambda x: function(x).sum()))(jnp.ones((1, 6)))
    expected = [model.params[key]["weights"]["W"].sum(1) for key in ("dense", "dense_2")]
    np.testing.assert_allclose(gradient[0], np.concatenate(expected), atol=1e-6)
    with pytest.raises(ValueError, match=r"X has shape \(8, 3\)"):
        function(X)


def test_a_part_that_jax_cannot_trace_is_named():
    model = plr.Model(LAYER >> black_box(np.sin, R(2), R(2), name="simulator"))
    with pytest.raises(TypeError, match="cannot trace 'simulator'; use as_function"):
        as_jax(model)
    with pytest.raises(TypeError, match="takes a Model"):
        as_function(LAYER)
