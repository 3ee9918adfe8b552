"""Trees on a table beside a network on an image, joined by a network.

    python examples/table_and_image.py [--validation]

The task is made up, from real images. Each Fashion-MNIST garment comes with a simulated record of
the weather, with gaps in it. The question is whether the garment suits the day: pullovers, coats
and boots suit a cold one, and the others a mild one. Neither input alone says much about that.
"""

import argparse
import sys

import _fashion
import numpy as np

import paralearn as plr
from paralearn.para import activation, dense

WARM_GARMENTS = 2, 4, 9
COLUMNS = 8


def task(images, labels, seed):
    rng = np.random.default_rng(seed)
    table = rng.standard_normal((len(images), COLUMNS))
    temperature, wind, rain = table.T[:3]  # The other columns do not matter.
    cold = (temperature < -0.4) | ((temperature < 0.6) & (wind > 0) & (rain > -0.2))
    cold |= wind > 1.5
    table[rng.random(table.shape) < 0.05] = np.nan
    return (table, images), (cold == np.isin(labels, WARM_GARMENTS)).astype(int)


def run(rows=10_000, epochs=6, validation=False):
    """The accuracy of the composite, and of each baseline."""
    images, labels, test_images, test_labels = _fashion.load(rows, validation)
    (x, y), (x_test, y_test) = task(images, labels, 0), task(test_images, test_labels, 1)
    rule = plr.Backprop(3e-3, "softmax", optimizer="adam")

    def layers(n, width, m):
        return rule(dense(n, width) >> activation("relu", plr.R(width)) >> dense(width, m))

    def accuracy(learner, choose=lambda table, image: (table, image)):
        model = plr.Model(learner).fit(choose(*x), y, epochs=epochs, batch_size=100)
        return np.mean(model.predict(choose(*x_test)).argmax(axis=1) == y_test)

    trees, vision = plr.learners.trees(COLUMNS, 4), layers(784, 64, 4)
    alone, joined = layers(4, 32, 2), layers(8, 32, 2)
    return {
        "(trees @ network) >> network": accuracy((trees @ vision) >> joined),
        "the table's branch alone": accuracy(trees >> alone, lambda table, _: table),
        "the image's branch alone": accuracy(vision >> alone, lambda _, image: image),
        "networks only, gaps as 0": accuracy(
            (layers(COLUMNS, 64, 4) @ vision) >> joined,
            lambda table, image: (np.nan_to_num(table), image),
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--validation", action="store_true", help="score on held-out training rows")
    results = run(validation=parser.parse_args().validation)
    for name, accuracy in results.items():
        print(f"{name:29} accuracy {accuracy:.2%}")
    whole, table, image, _ = results.values()
    print("target: better than either branch alone")
    sys.exit(int(whole <= max(table, image)))


if __name__ == "__main__":
    main()
