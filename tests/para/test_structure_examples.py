"""Small runs of the examples of graphs, convolution and traces."""

import convolution
import fixed_point
import numpy as np
import pytest
import recurrent
import skip_connections

pytestmark = pytest.mark.slow


def test_skip_connections():
    graph, depth, accuracy, _ = skip_connections.run(neurons=100, epochs=4)
    assert graph.labels.count("σ") == 100 and depth > 5
    assert accuracy > 0.7


def test_convolution_tells_stripes_apart():
    rng = np.random.default_rng(0)
    x, y = np.tile(rng.normal(size=(128, 28, 1, 1)), (1, 1, 28, 1)), np.arange(128) % 2
    x[y == 1] = x[y == 1].swapaxes(1, 2)
    assert convolution.run(x[:64], y[:64], x[64:], y[64:], epochs=6)["convolutional"] > 0.9


def test_recurrent():
    errors = recurrent.run(epochs=8, cells=["elman"])
    assert max(errors["elman"], errors["autoregression"]) < errors["persistence"]


def test_fixed_point():
    accuracy, _, gaps = fixed_point.run(width=16, epochs=5)
    assert accuracy > 0.8
    assert gaps[300] < 1e-4 and gaps[1] > 1e-2
