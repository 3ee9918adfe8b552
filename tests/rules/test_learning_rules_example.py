"""The example at a small size, on scikit-learn's digits."""

import learning_rules
import numpy as np
from sklearn.datasets import load_digits


def test_every_rule_trains_the_hidden_layers():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(X))
    X, y = np.float32((X[order] - X[order[:1280]].mean(0)) / 16), y[order]
    data = X[:1280], y[:1280], X[1280:], y[1280:]
    models, _ = learning_rules.run(data, widths=(64, 48, 24, 10), epochs=20, batch_size=32)
    scores = {name: learning_rules.accuracy(model, *data[2:]) for name, model in models.items()}
    for name in learning_rules.RULES:
        assert scores[name] > max(0.93, scores["frozen hidden layers"] + 0.15), scores
