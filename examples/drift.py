"""An adapter in front of a frozen random forest, after the forest's inputs have drifted.

    python examples/drift.py [--validation]

The forest learns the Landsat Satellite data. Then each column's gain and offset drift, as a
sensor's might. A gain and an offset per column learn to undo that, from the forest's answers alone.
"""

import argparse
import sys

import _satellite
import jax.numpy as jnp
import numpy as np
from sklearn.ensemble import RandomForestClassifier

import paralearn as plr

BATCH = 128


def run(trees=100, epochs=20, rows=None, validation=False):
    """The forest's accuracy before the drift, after it, and with each remedy."""
    x, y, x_test, y_test = _satellite.load(validation)
    rng = np.random.default_rng(0)
    keep = rng.permutation(len(x))[:rows]
    x, y, columns = x[keep], y[keep], x.shape[1]
    forest = RandomForestClassifier(trees, random_state=0).fit(x, y)

    gain, offset = np.exp(rng.normal(0, 0.5, columns)), rng.normal(0, 1, columns)
    drifted, drifted_test = x * gain + offset, x_test * gain + offset

    space, classes = plr.R(columns), plr.R(_satellite.CLASSES)
    adapter = plr.Para(
        space,
        space,
        init=lambda key: {"log_gain": jnp.zeros(columns), "offset": jnp.zeros(columns)},
        implement=lambda p, a: (a + p["offset"]) * jnp.exp(p["log_gain"]),
        name="adapter",
    )
    step = plr.schedules.Cosine(0.03, epochs * -(-len(x) // BATCH))
    frozen = plr.learners.black_box(forest.predict_proba, space, classes, name="forest")
    model = plr.Model(plr.Backprop(step, optimizer="adam")(adapter) >> frozen)
    model.fit(drifted, np.eye(classes.size)[y], epochs=epochs, batch_size=BATCH)

    restandardised = (drifted_test - drifted.mean(axis=0)) / drifted.std(axis=0)
    return {
        "before the drift": forest.score(x_test, y_test),
        "after the drift": forest.score(drifted_test, y_test),
        "adapter >> forest": np.mean(model.predict(drifted_test).argmax(axis=1) == y_test),
        "columns standardised again": forest.score(restandardised, y_test),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--validation", action="store_true", help="score on held-out training rows")
    results = run(validation=parser.parse_args().validation)
    for name, accuracy in results.items():
        print(f"{name:27} accuracy {accuracy:.2%}")
    before, after, adapted, _ = results.values()
    share = (adapted - after) / (before - after)
    print(f"the adapter wins back {share:.0%} of the lost accuracy (target: 80%)")
    sys.exit(int(share < 0.8))


if __name__ == "__main__":
    main()
