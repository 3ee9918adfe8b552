"""One network, 784-256-128-10, learns Fashion-MNIST under four rules that never read Wᵀ.

Each must reach 88% in ten epochs. Backpropagation, and the same with its hidden layers frozen,
are the baselines. The settings were chosen with `--validate`, which scores on the last 10,000
training rows and never touches the test rows. `--time` only times epochs.
"""

import argparse
import math
import sys
import time

import numpy as np

import paralearn as plr

WIDTHS = (784, 256, 128, 10)
BATCH_SIZE = 128
PEAK_STEP = 3e-3
LEAST_ACCURACY = 0.88

RULES = {
    "feedback alignment": plr.rules.FeedbackAlignment,
    "sign symmetry": plr.rules.SignSymmetry,
    "direct feedback": plr.rules.DirectFeedback,
    "target propagation": plr.rules.TargetPropagation,
}
#: The longest that an epoch may take, in epochs of backpropagation.
MOST_TIME = dict.fromkeys(RULES, 2) | {"target propagation": 3}


def learners(widths, steps):
    """The same Para and settings under each rule, and the two baselines."""
    hidden = plr.Implementation("relu")(plr.NNet.full(*widths[:-1])).named("hidden")
    network = hidden >> plr.para.dense(*widths[-2:], name="output")
    settings = {
        "step": plr.schedules.Cosine(PEAK_STEP, steps, warmup=steps // 10),
        "error": "softmax",
        "optimizer": "adam",
    }
    backprop = plr.Backprop(**settings)(network)
    found = {name: rule(**settings)(network) for name, rule in RULES.items()}
    return {"backpropagation": backprop, **found, "frozen hidden layers": backprop.freeze("hidden")}


def load(validate=False):
    """Rows to train on and rows to score, centred by the former's mean."""
    X, y, X_held, y_held = plr.datasets.fashion_mnist()
    if validate:
        X, y, X_held, y_held = X[:-10_000], y[:-10_000], X[-10_000:], y[-10_000:]
    X, X_held = (images.reshape(len(images), -1) / np.float32(255) for images in (X, X_held))
    mean = X.mean(axis=0)
    return X - mean, y, X_held - mean, y_held


def run(data, widths=WIDTHS, epochs=10, batch_size=BATCH_SIZE, seed=0):
    """Train every learner. Returns the models, and each one's seconds for each epoch."""
    X, y = data[:2]
    steps = epochs * math.ceil(len(X) / batch_size)
    models = {name: plr.Model(f, seed) for name, f in learners(widths, steps).items()}
    seconds = {name: [] for name in models}
    for _ in range(epochs):  # In turns, so that a busy machine slows them all alike.
        for name, model in models.items():
            start = time.perf_counter()
            model.fit(X, y, batch_size=batch_size, progress=False)
            seconds[name].append(time.perf_counter() - start)
    return models, seconds


def accuracy(model, X, y):
    return float(np.mean(model.predict(X).argmax(axis=1) == y))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--validate", action="store_true", help="score on held-out training rows")
    parser.add_argument("--time", action="store_true", help="time four epochs, and score nothing")
    options = parser.parse_args()
    data = X, y, X_held, y_held = load(options.validate)
    models, seconds = run(data, epochs=4 if options.time else 10)
    # The first epoch includes compiling.
    epoch = {name: np.median(times[1:]) for name, times in seconds.items()}
    misses = []
    print(f"{'':22}{'epoch':>8}{'ratio':>7}" + ("" if options.time else "  accuracy  angles"))
    for name, model in models.items():
        ratio = epoch[name] / epoch["backpropagation"]
        line = f"{name:22}{epoch[name]:7.2f}s{ratio:7.2f}"
        if ratio > MOST_TIME.get(name, math.inf):
            misses.append(f"{name} takes over {MOST_TIME[name]} times backpropagation's time")
        if not options.time:
            score = accuracy(model, X_held, y_held)
            angles = plr.rules.angles(model, X[:1024], y[:1024]).values()
            line += f"{score:10.1%}  " + " ".join(f"{angle:.0f}°" for angle in angles)
            if name in RULES and score < LEAST_ACCURACY:
                misses.append(f"{name} is under {LEAST_ACCURACY:.0%}")
        print(line)
    for miss in misses:
        print("Missed:", miss)
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
