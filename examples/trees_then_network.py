"""Boosted trees, then a network, trained end to end on the Landsat Satellite data.

    python examples/trees_then_network.py [--validation]

The trees have no labels of their own: they learn eight features from the network's requests.
"""

import argparse
import sys

import _satellite
import numpy as np
from lightgbm import LGBMClassifier

import paralearn as plr
from paralearn.para import activation, dense

FEATURES, BATCH = 8, 256


def network(step):
    layers = dense(FEATURES, 32) >> activation("tanh", plr.R(32)) >> dense(32, _satellite.CLASSES)
    return plr.Backprop(step, "softmax", optimizer="adam")(layers)


def run(epochs=30, step=3e-3, rows=None, validation=False):
    """The accuracy of the composite, and of each baseline."""
    x, y, x_test, y_test = _satellite.load(validation)
    keep = np.random.default_rng(0).permutation(len(x))[:rows]
    x, y = x[keep], y[keep]
    trees = plr.learners.trees(x.shape[1], FEATURES)

    def accuracy(model):
        model.fit(x, y, epochs=epochs, batch_size=BATCH)
        return np.mean(model.predict(x_test).argmax(axis=1) == y_test)

    whole = plr.Model(trees >> network(step))

    # Untrained trees give nearly a constant, so the frozen ones first learn a random projection.
    projection = np.random.default_rng(0).normal(0, x.shape[1] ** -0.5, (x.shape[1], FEATURES))
    start = plr.Model(trees).fit(x, x @ projection, epochs=20, batch_size=len(x)).params

    frozen = plr.Model(trees.freeze() >> network(step)).set_states(start)

    lightgbm = LGBMClassifier(n_jobs=1, verbose=-1).fit(x, y)
    return {
        "trees >> network": accuracy(whole),
        "the same, trees frozen": accuracy(frozen),
        "LightGBM alone": lightgbm.score(x_test, y_test),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--validation", action="store_true", help="score on held-out training rows")
    results = run(validation=parser.parse_args().validation)
    for name, accuracy in results.items():
        print(f"{name:24} accuracy {accuracy:.2%}")
    whole, frozen, lightgbm = results.values()
    print("expected: within 1 point of LightGBM, and above the same with frozen trees")
    sys.exit(int(whole < lightgbm - 0.01 or whole <= frozen))


if __name__ == "__main__":
    main()
