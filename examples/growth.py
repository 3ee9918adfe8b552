"""Grow a network that is too small: its predictions stay, and then it learns more."""

import sys

import numpy as np
from sklearn.datasets import load_digits

import paralearn as plr
from paralearn.theory import deepen, grow, permute, widen


def run(epochs=30, rounds=5):
    X, y = load_digits(return_X_y=True)
    X = (X / 16).astype(np.float32)
    rows = np.split(np.random.default_rng(0).permutation(len(X)), [1024, 1350])
    train, validation, test = ((X[each], y[each]) for each in rows)
    net = plr.Implementation("relu")(plr.NNet.full(64, 3)) >> plr.para.dense(3, 10, name="output")
    small = plr.Model(plr.Backprop(3e-3, "softmax", optimizer="adam")(net)).fit(*train, epochs)

    changes = {
        "permute": permute(small, "dense", [2, 0, 1]),
        "widen": widen(small, "dense", 12),
        "split": widen(small, "dense", 12, "split"),
        "deepen": deepen(small, "dense"),
    }
    before = small.predict(test[0])
    drifts = {
        name: (change.keeps, abs(change.model.predict(test[0]) - before).max())
        for name, change in changes.items()
    }
    search = grow(small, *train, validation, epochs=epochs, rounds=rounds)
    # The small network gets as many epochs as the grown one has had.
    small.fit(*train, len(search.model.history) - epochs)
    accuracies = [np.mean(m.predict(test[0]).argmax(1) == test[1]) for m in (small, search.model)]
    return drifts, search.steps, accuracies


if __name__ == "__main__":
    drifts, steps, (small, grown) = run()
    for name, (keeps, drift) in drifts.items():
        print(f"{name:8} keeps the {keeps}; outputs move by at most {drift:.1e}")
    for step in steps:
        print(
            "{change:22} {parameters:5} parameters, validation loss {validation_loss:.3f}".format(
                **step
            )
        )
    print(f"Test accuracy: grown {grown:.1%}; the small network, trained as long, {small:.1%}")
    sys.exit(int(not (max(drift for _, drift in drifts.values()) < 1e-4 and grown > small)))
