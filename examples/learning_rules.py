"""One network, 784-256-128-10, learns Fashion-MNIST under five rules other than backpropagation.

Backpropagation, and the same with its hidden layers frozen, are the baselines. Accuracy is the
mean over `--seeds`. The settings were chosen with `--validate`, which scores on the last 10,000
training rows and never touches the test rows. `--time` only times epochs.
"""

import argparse
import math
import sys
import time

import _fashion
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
    "predictive coding": plr.rules.PredictiveCoding,
}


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
    parser.add_argument("--seeds", type=int, default=1, help="how many runs to average")
    options = parser.parse_args()
    data = X, y, X_held, y_held = _fashion.load(
        50_000 if options.validate else 60_000, options.validate
    )
    if options.time:
        # The first epoch includes compiling.
        epoch = {name: np.median(times[1:]) for name, times in run(data, epochs=4)[1].items()}
        for name, seconds in epoch.items():
            print(f"{name:22}{seconds:7.2f}s{seconds / epoch['backpropagation']:7.2f}")
        return 0
    scores = {}
    for seed in reversed(range(options.seeds)):
        models, _ = run(data, seed=seed)
        for name, model in models.items():
            scores.setdefault(name, []).append(accuracy(model, X_held, y_held))
    print(f"{'':22}{'mean':>7}{'least':>7}{'most':>7}  angles at seed 0")
    for name, found in scores.items():
        angles = plr.rules.angles(models[name], X[:1024], y[:1024]).values()
        line = "".join(f"{score:7.1%}" for score in (np.mean(found), min(found), max(found)))
        print(f"{name:22}{line}  " + " ".join(f"{angle:.0f}°" for angle in angles), flush=True)
    return int(any(np.mean(scores[name]) < LEAST_ACCURACY for name in RULES))


if __name__ == "__main__":
    sys.exit(main())
