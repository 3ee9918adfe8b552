"""A network, then boosted trees, then a network, on 5,000 rows of Fashion-MNIST.

    python examples/trees_in_the_middle.py [--validation]

The first network squeezes an image into four numbers, and learns only from the trees' requests.
"""

import argparse
import sys

import _fashion
import numpy as np

import paralearn as plr
from paralearn.para import activation, dense

FRONT = dense(784, 64) >> activation("relu", plr.R(64)) >> dense(64, 4)


def back(n):
    return dense(n, 32) >> activation("tanh", plr.R(32)) >> dense(32, 10)


def run(rows=5000, seeds=5, epochs=12, validation=False):
    """Each seed's accuracy, for the composite and for each baseline."""
    x, y, x_test, y_test = _fashion.load(rows, validation)
    first = plr.Backprop(1e-3, optimizer="adam")(FRONT)
    last = plr.Backprop(3e-3, "softmax", optimizer="adam")
    rest = plr.learners.trees(4, 8) >> last(back(8))

    def accuracy(learner, seed):
        model = plr.Model(learner, seed).fit(x, y, epochs=epochs, batch_size=125)
        return np.mean(model.predict(x_test).argmax(axis=1) == y_test)

    learners = {
        "network >> trees >> network": first >> rest,
        "first network frozen": first.freeze() >> rest,
        "the two networks alone": first >> last(back(4)),
    }
    return {name: [accuracy(f, seed) for seed in range(seeds)] for name, f in learners.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--validation", action="store_true", help="score on held-out training rows")
    results = run(validation=parser.parse_args().validation)
    for name, scores in results.items():
        print(f"{name:28} accuracy {np.mean(scores):.2%} ({min(scores):.2%} to {max(scores):.2%})")
    whole, frozen, _ = map(np.mean, results.values())
    print("target: 79% over five seeds, and 30 points above the frozen network")
    sys.exit(int(whole < 0.79 or whole < frozen + 0.3))


if __name__ == "__main__":
    main()
