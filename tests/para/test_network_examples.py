"""Small runs of the examples that stand beside PyTorch. Each reloads its model from the file."""

import importlib

import numpy as np
import pytest

pytest.importorskip("torch")
pytestmark = pytest.mark.slow


def stripes(rows):
    """Flat images of stripes that run across (class 0) or down (class 1), in [0, 1]."""
    x = np.tile(np.random.default_rng(0).random((rows, 28, 1), np.float32), (1, 1, 28))
    y = np.arange(rows) % 2
    x[y == 1] = x[y == 1].swapaxes(1, 2)
    return x.reshape(rows, -1), y


def test_the_transformer_learns_what_pytorch_s_does(monkeypatch):
    transformer = importlib.import_module("transformer")
    for name, size in {"LENGTH": 8, "WIDTH": 16, "DEPTH": 1}.items():
        monkeypatch.setattr(transformer, name, size)
    results, text = transformer.run(steps=80)
    assert results["paralearn"][0] == pytest.approx(results["PyTorch"][0], rel=0.005)
    assert results["paralearn"][0] < 3.5 and len(text) == 200  # Guessing would cost about 4.5.


def test_the_resnet_learns_by_both_rules(monkeypatch):
    resnet = importlib.import_module("resnet")
    monkeypatch.setattr(resnet, "BATCH", 8)
    x, y = stripes(300)
    results = resnet.run(x[:240], y[:240], x[240:], y[240:])
    assert results["paralearn"][0] == pytest.approx(results["PyTorch"][0], abs=0.04)
    assert results["paralearn"][0] > 0.75 and results["feedback alignment"][0] > 0.75


def test_the_vae_s_decoder_draws_what_it_saw():
    x = np.zeros((400, 784), np.float32)
    x[::2, :200] = x[1::2, 200:400] = 1
    results, drawn = importlib.import_module("vae").run(x, x, epochs=15)
    assert results["paralearn"][0] == pytest.approx(results["PyTorch"][0], rel=0.25)
    assert results["paralearn"][0] < 50  # Ignoring the code would cost 400 ln 2.
    assert drawn[:, 400:].mean() < 0.2 and 0.1 < np.mean(drawn[:, 0] > 0.5) < 0.9
