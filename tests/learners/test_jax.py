import jax
import jax.numpy as jnp
import numpy as np
import pytest

import paralearn as plr
from paralearn.learners import as_function, as_jax, black_box, from_equinox, from_flax
from paralearn.para import dense

R, L = plr.R, plr.Backprop(0.1)
X = np.random.default_rng(0).standard_normal((8, 3)).astype(np.float32)
Y = X[:, :2] + 1
LAYER = L(dense(3, 2))


def equinox_layer():
    eqx = pytest.importorskip("equinox")
    layer = eqx.nn.Linear(3, 2, key=jax.random.key(0))
    module = eqx.nn.Sequential([layer, eqx.nn.Dropout(0.5)])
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
    module = nnx.Sequential(layer, nnx.Dropout(0.5, rngs=rngs))
    return (
        from_flax(module, R(3), R(2), name="it"),
        "layers.0.kernel",
        "layers.0.bias",
        layer.kernel[...],
    )


def linen_layer():
    linen = pytest.importorskip("flax.linen")
    return from_flax(linen.Dense(2), R(3), R(2), name="it"), "kernel", "bias", None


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


def test_a_module_that_is_not_a_para_is_refused():
    linen = pytest.importorskip("flax.linen")
    with pytest.raises(ValueError, match=r"'flax'.*also keeps \['batch_stats'\]"):
        from_flax(linen.BatchNorm(use_running_average=True), R(3), R(3)).init()
    with pytest.raises(TypeError, match="instance of a Flax module"):
        from_flax(linen.Dense, R(3), R(3))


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
