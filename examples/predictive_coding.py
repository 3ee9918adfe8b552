"""Predictive coding trains 784-256-128-10 on Fashion-MNIST, beside backpropagation.

No slope crosses more than one layer: the hidden wires settle, and each layer learns to predict
its own. It must come within a point of backpropagation. Then, on the trained network, the angle
between its step and the true gradient is shown to fall with the nudge.
"""

import argparse
import math
import sys
import tempfile
from pathlib import Path

import _fashion
import jax
import numpy as np

import paralearn as plr

NUDGES = (1.0, 0.1, 0.01, 0.001)


def network(widths):
    hidden = plr.Implementation("relu")(plr.NNet.full(*widths[:-1]))
    return hidden >> plr.para.dense(*widths[-2:])


def run(data, widths=(784, 256, 128, 10), epochs=10, batch_size=128, seed=0):
    """The accuracy under each rule, and predictive coding's model, as loaded from its file."""
    X, y, X_held, y_held = data
    steps = epochs * math.ceil(len(X) / batch_size)
    step, scores = plr.schedules.Cosine(3e-3, steps, warmup=steps // 10), {}
    for rule in (plr.Backprop, plr.rules.PredictiveCoding):
        model = plr.Model(rule(step, "softmax", optimizer="adam")(network(widths)), seed)
        model.fit(X, y, epochs, batch_size, progress=False)
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, "model.safetensors"))
            model = plr.load(Path(folder, "model.safetensors"))
        scores[rule.__name__] = float(np.mean(model.predict(X_held).argmax(axis=1) == y_held))
    return scores, model


def angle(model, widths, nudge, X, y):
    """Degrees between the gradient and the step at this nudge, once the wires have settled."""
    f = plr.rules.PredictiveCoding(error="softmax", nudge=nudge, iterations=1000)(network(widths))
    weights = np.float64(model.learner.to_vector(model.params))
    with jax.enable_x64(True):  # The least nudge moves a wire by less than float32 can show.
        same = plr.Model(f, params=f.from_vector(weights))
        return plr.rules.angles(same, X, y)["predictive_coding"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--validate", action="store_true", help="score on held-out training rows")
    parser.add_argument("--seed", type=int, default=0)
    options, widths = parser.parse_args(), (784, 256, 128, 10)
    data = _fashion.load(50_000 if options.validate else 60_000, options.validate)
    scores, model = run(data, widths, seed=options.seed)
    for name, score in scores.items():
        print(f"{name:18}{score:7.2%}")
    angles = [angle(model, widths, nudge, data[0][:128], data[1][:128]) for nudge in NUDGES]
    for nudge, degrees in zip(NUDGES, angles, strict=True):
        print(f"nudge {nudge:<12g}{degrees:6.2f}° from the gradient")
    close = scores["PredictiveCoding"] >= scores["Backprop"] - 0.01
    return int(not close or angles != sorted(angles, reverse=True))


if __name__ == "__main__":
    sys.exit(main())
