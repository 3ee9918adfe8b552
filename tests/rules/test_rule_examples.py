"""The examples at a small size, with scikit-learn's digits for Fashion-MNIST."""

import gan
import learning_rules
import learning_to_learn
import numpy as np
import predictive_coding
import pytest
from sklearn.datasets import load_digits

pytestmark = pytest.mark.slow
WIDTHS = 64, 48, 24, 10


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(X))
    X, y = np.float32((X[order] - X[order[:1280]].mean(0)) / 16), y[order]
    return X[:1280], y[:1280], X[1280:], y[1280:]


def test_every_rule_trains_the_hidden_layers(digits):
    models, _ = learning_rules.run(digits, WIDTHS, epochs=20, batch_size=32)
    scores = {name: learning_rules.accuracy(model, *digits[2:]) for name, model in models.items()}
    for name in learning_rules.RULES:
        assert scores[name] > max(0.93, scores["frozen hidden layers"] + 0.15), scores


def test_predictive_coding_nears_backpropagation(digits):
    scores, model = predictive_coding.run(digits, WIDTHS, epochs=20, batch_size=32)
    assert scores["PredictiveCoding"] > scores["Backprop"] - 0.01
    rows = digits[0][:16], digits[1][:16]
    far, near = (predictive_coding.angle(model, WIDTHS, nudge, *rows) for nudge in (1, 1e-3))
    assert near < 0.1 < 1 < far


def test_a_gan_recovers_a_mean_and_a_spread():
    found = gan.run(epochs=60)
    assert gan.miss(*found["trained"]) < gan.TOLERANCE < gan.miss(*found["untrained"])


def test_the_gradient_through_an_update_has_its_closed_form():
    assert learning_to_learn.gap_to_the_closed_form() < 1e-5


def test_a_learned_start_adapts_better():
    errors = learning_to_learn.run(training_waves=16_000, new_waves=30)
    assert errors["learned"] < 0.8 * errors["fitted to all waves"]
