"""Streams of dictionaries beside river's scaled linear models: predict each row, then learn it.

Both sides take plain steps of river's default size. River's squared error has no ½, so its 0.01
is 0.02 here. The time is the best of three passes, after one that loads the kernels.
"""

import itertools
import time

import numpy as np
from river import datasets, linear_model, preprocessing

import paralearn as plr

MOST_ROWS = 20_000
STREAMS = {
    "Phishing": (datasets.Phishing, 2),
    "Bananas": (datasets.Bananas, 2),
    "Shuttle": (datasets.Shuttle, 2),
    "ImageSegments": (datasets.ImageSegments, 7),
    "ChickWeights": (datasets.ChickWeights, None),
    "TrumpApproval": (datasets.TrumpApproval, None),
}


def ours(classes):
    front = plr.tables.arriving()
    dense = plr.para.dense(front.cod.size, classes or 1, init="zeros")
    if classes is None:
        return front >> plr.Backprop(0.02)(dense)
    return front >> plr.Backprop(0.01, "softmax")(dense) >> plr.tables.arriving_labels(classes)


def rivers(classes):
    kinds = {None: linear_model.LinearRegression, 2: linear_model.LogisticRegression}
    return preprocessing.StandardScaler() | kinds.get(classes, linear_model.SoftmaxRegression)()


def run(model, rows):
    answers, start = [], time.perf_counter()
    for x, y in rows:
        answers.append(model.predict_one(x))
        model.learn_one(x, y)
    return answers, len(rows) / (time.perf_counter() - start)


def score(answers, rows, classes):
    labels = [y for _, y in rows]
    if classes is None:
        return f"MAE {np.abs(np.ravel(answers) - labels).mean():.3f}"
    return f"{np.mean([a == y for a, y in zip(answers, labels, strict=True)]):.1%}"


def main():
    print("| Stream | Rows | paralearn | river | Rows a second | river's | Ratio |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    for name, (stream, classes) in STREAMS.items():
        rows, learner = list(itertools.islice(stream(), MOST_ROWS)), ours(classes)
        passes = [(run(plr.Model(learner), rows), run(rivers(classes), rows)) for _ in range(4)]
        scores = [score(answers, rows, classes) for answers, _ in passes[-1]]
        own, peer = (max(pair[side][1] for pair in passes[1:]) for side in (0, 1))
        cells = name, f"{len(rows):,}", *scores, f"{own:,.0f}", f"{peer:,.0f}", f"{own / peer:.2f}"
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
