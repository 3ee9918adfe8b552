"""The kernels' own activations and errors, against JAX's in float64."""

import jax
import numpy as np
import pytest

from paralearn._base.activations import ACTIVATIONS
from paralearn._engine.native import formulas
from paralearn.errors import STOCK

pytestmark = pytest.mark.usefixtures("x64")
precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])

SIZES = np.concatenate([np.geomspace(1e-12, 1e3, 600), np.linspace(0, 12, 600)])


@precisions
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_and_their_derivatives(name, dtype):
    z = np.concatenate([SIZES, -SIZES]).astype(dtype)
    exact = jax.jit(jax.vmap(jax.value_and_grad(ACTIVATIONS[name])))(z.astype(np.float64))
    with np.errstate(all="ignore"):
        value, slope = formulas.ACTIVATIONS[name](z)
    unit = np.finfo(dtype).eps
    assert value.dtype == slope.dtype == dtype
    np.testing.assert_allclose(value, exact[0], rtol=4 * unit, atol=2 * unit)
    np.testing.assert_allclose(slope, exact[1], rtol=4 * unit, atol=16 * unit)
    near_zero = abs(z) < 1
    np.testing.assert_allclose(value[near_zero], exact[0][near_zero], rtol=8 * unit)


@precisions
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_are_finite_exactly_where_their_input_is(name, dtype):
    top = np.finfo(dtype).max
    z = np.array([top, -top, 1e20, -1e20, np.inf, -np.inf, np.nan], dtype)
    with np.errstate(all="ignore"):
        for result in formulas.ACTIVATIONS[name](z):
            np.testing.assert_array_equal(np.isfinite(result), np.isfinite(z))


@precisions
@pytest.mark.parametrize("name", formulas.ERRORS)
def test_errors_and_their_slopes(name, dtype):
    x = np.concatenate([SIZES, -SIZES, [1, 1 - 2.0**-20]]).astype(dtype)[:, None]
    y = np.random.default_rng(0).random(x.shape).astype(dtype)
    error, wide = STOCK[name], (x.astype(np.float64), y.astype(np.float64))
    with np.errstate(all="ignore"):
        value, slope = formulas.ERRORS[name](x, y)
    unit, exact = np.finfo(dtype).eps, jax.jit(error.value)(*wide)
    scale = 1 + abs(x[:, 0])
    np.testing.assert_allclose(value[:, 0] / scale, exact / scale, rtol=64 * unit, atol=2 * unit)
    good = np.isfinite(exact)
    np.testing.assert_allclose(slope[good], error.slope(*wide)[good], rtol=8 * unit, atol=2 * unit)
