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


def run(epochs=120, step=2e-4, rows=None, validation=False):
    """The accuracy of the composite, and of each baseline."""
    x, y, x_test, y_test = _satellite.load(validation)
    keep = np.random.default_rng(0).permutation(len(x))[:rows]
    x, y = x[keep], y[keep]
    trees = plr.learners.trees(x.shape[1], FEATURES)

    def accuracy(model):
        model.fit(x, y, epochs=epochs, batch_size=BATCH)
        return np.mean(model.predict(x_test).argmax(axis=1) == y_test)

    # A small step keeps the network from fitting the training rows before the trees have grown.
    whole = plr.Model(trees >> network(step))

    # Untrained trees give nearly a constant, so the frozen ones first learn a random projection.
    projection = np.random.default_rng(0).normal(0, x.shape[1] ** -0.5, (x.shape[1], FEATURES))
    start = plr.Model(trees).fit(x, x @ projection, epochs=20, batch_size=len(x)).params

    def frozen(step):
        learner = trees.freeze() >> network(step)
        return plr.Model(learner, params={**learner.init(), **start})

    lightgbm = LGBMClassifier(n_jobs=1, verbose=-1).fit(x, y)
    return {
        "trees >> network": accuracy(whole),
        "the same, trees frozen": accuracy(frozen(step)),
        "frozen, a larger step": accuracy(frozen(3e-3)),
        "LightGBM alone": lightgbm.score(x_test, y_test),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--validation", action="store_true", help="score on held-out training rows")
    results = run(validation=parser.parse_args().validation)
    for name, accuracy in results.items():
        print(f"{name:24} accuracy {accuracy:.2%}")
    whole, frozen, _, lightgbm = results.values()
    print("target: within 1 point of LightGBM, and 5 points above the same with frozen trees")
    sys.exit(int(whole < lightgbm - 0.01 or whole < frozen + 0.05))


if __name__ == "__main__":
    main()
