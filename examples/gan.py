"""A generative adversarial network (Goodfellow et al., 2014) is one diagram and one `fit`.

A critic learns to tell real rows from generated ones, and the generator learns to raise the
critic's error. The real rows are Gaussian, so the right mean and spread are known. The baselines
are the rows' own mean and spread, which no generator can beat on average, and the untrained one.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

import paralearn as plr
from paralearn import R, para

MEAN, SPREAD = np.array([4.0, -2.0]), np.array([1.25, 0.5])
NOISE, DATA = R(4), R(2)
ROWS, BATCH_SIZE = 8192, 128
TOLERANCE = 0.1


def network(*widths):
    hidden = plr.Implementation("leaky_relu")(plr.NNet.full(*widths[:-1]))
    return hidden >> para.dense(*widths[-2:])


def gan(steps):
    """From a real row to two logits: the critic's for that row, and for a generated one."""
    settings = {"error": "logistic", "optimizer": plr.optimizers.Adam(beta1=0.0, beta2=0.9)}
    lower = plr.Backprop(plr.schedules.Linear(8e-3, steps), **settings)
    raise_ = plr.Backprop(plr.schedules.Linear(1e-3, steps), **settings, maximize=True)
    fake = para.zero(NOISE) >> para.noise(NOISE) >> network(4, 32, 2).named("generator")
    critic = network(2, 32, 32, 1).named("critic")
    return plr.identity(DATA) @ raise_(fake) >> lower(para.tie(critic, critic))


def moments(model):
    """The mean and spread of samples from the generator alone."""
    noise = np.random.default_rng(1).normal(size=(20_000, NOISE.size))
    samples = model.part("generator").predict(noise)
    return samples.mean(axis=0), samples.std(axis=0)


def miss(mean, spread):
    """The largest error among those four numbers, relative to the right one."""
    return float(max(abs(mean / MEAN - 1).max(), abs(spread / SPREAD - 1).max()))


def run(epochs=100, seed=0):
    X = np.random.default_rng(seed).normal(MEAN, SPREAD, (ROWS, 2))
    real_then_fake = np.tile([1, 0], (ROWS, 1))
    model = plr.Model(gan(epochs * ROWS // BATCH_SIZE), seed)
    found = {"the rows themselves": (X.mean(axis=0), X.std(axis=0)), "untrained": moments(model)}
    model.fit(X, real_then_fake, epochs, BATCH_SIZE, progress=False)
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "gan.safetensors"))
        return found | {"trained": moments(plr.load(Path(folder, "gan.safetensors")))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    found = {"the truth": (MEAN, SPREAD)} | run(seed=parser.parse_args().seed)
    print(f"{'':20}{'mean':>14}{'spread':>14}{'worst miss':>12}")
    for name, pair in found.items():
        print(f"{name:20}" + "".join(f"{x:7.2f}" for x in np.ravel(pair)) + f"{miss(*pair):12.1%}")
    return int(miss(*found["trained"]) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
