"""The kernels' own activations and errors, against JAX's in float64."""

import jax
import numpy as np
import pytest

from paralearn import R, errors
from paralearn._base.activations import ACTIVATIONS
from paralearn._engine.native import formulas, moves
from paralearn._engine.native.buffers import Lines
from paralearn._engine.native.call_table import Call, CallTable
from paralearn._engine.native.compiler import Ref
from paralearn._engine.native.errors import measure_of

pytestmark = pytest.mark.usefixtures("x64")
precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])

SIZES = np.concatenate([np.geomspace(1e-12, 1e3, 600), np.linspace(0, 12, 600)])


def evaluate(formula, *inputs):
    """A formula's two results, from a kernel."""
    count, dtype = len(inputs[0]), inputs[0].dtype
    memory = {str(i): np.resize(x, count + 16) for i, x in enumerate([*inputs[:1] * 2, *inputs])}
    lines = [Lines(Ref(name, dtype), 0, 1, count) for name in memory]
    call = Call(moves.pointwise, (formula, tuple(lines[:2]), tuple(lines[2:])))
    CallTable([[[call]]], {}, 0, dtype).run(memory, 1)
    return memory["0"][:count], memory["1"][:count]


@pytest.mark.slow
@precisions
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_and_their_derivatives_over_all_floats(name, dtype):
    sizes = np.concatenate([SIZES, np.geomspace(1e3, np.finfo(dtype).max / 2, 300)])
    z = np.concatenate([sizes, -sizes]).astype(dtype)
    exact = jax.jit(jax.vmap(jax.value_and_grad(ACTIVATIONS[name].function)))(z.astype(np.float64))
    (value, slope), unit = evaluate(formulas.FORMULAS[name], z), np.finfo(dtype).eps
    np.testing.assert_allclose(value, exact[0], rtol=4 * unit, atol=2 * unit)
    np.testing.assert_allclose(slope, exact[1], rtol=4 * unit, atol=16 * unit)
    near_zero = abs(z) < 1
    np.testing.assert_allclose(value[near_zero], exact[0][near_zero], rtol=8 * unit)
    for result in evaluate(formulas.FORMULAS[name], np.array([np.inf, -np.inf, np.nan], dtype)):
        assert not np.isfinite(result).any()


@precisions
@pytest.mark.parametrize("name", ["quadratic", "binary_cross_entropy", "logistic", "poisson"])
def test_errors_and_their_slopes(name, dtype):
    x = np.concatenate([SIZES, -SIZES, [1, 1 - 2.0**-20]]).astype(dtype)
    x = x[x < 88] if name == "poisson" else x
    y, error = np.random.default_rng(0).random(x.shape).astype(dtype), errors.as_error(name)
    value, slope = evaluate(measure_of(error, R(1), x.dtype).formula, x, y)
    wide = x.astype(np.float64)[:, None], y.astype(np.float64)[:, None]
    unit, exact, scale = np.finfo(dtype).eps, jax.jit(error.value)(*wide), 1 + abs(x)
    np.testing.assert_allclose(value / scale, exact / scale, rtol=64 * unit, atol=4 * unit)
    good = np.isfinite(exact)
    np.testing.assert_allclose(slope[good], error.slope(*wide)[good, 0], 8 * unit, 8 * unit)
