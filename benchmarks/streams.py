"""Streams of dictionaries beside river's scaled linear models: predict each row, then learn it.

Both sides take plain steps of river's default size. River's squared error has no ½, so its 0.01
is 0.02 here. The time is the best of several passes, each with a new model.
"""

import itertools
import time

import numpy as np
from river import datasets, linear_model, preprocessing
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier, MLPRegressor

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


def partial_fits():
    """One row at a time through scikit-learn's interface, beside its own network of that size."""
    (X, y), size = load_digits(return_X_y=True), {"hidden_layer_sizes": (128, 128)}
    for own, peer, options in (
        (plr.Classifier(), MLPClassifier(**size), {"classes": np.arange(10)}),
        (plr.Regressor(), MLPRegressor(**size), {}),
    ):

        def rate(estimator, rows, options=options):
            start = time.perf_counter()
            for i in range(rows):
                estimator.partial_fit(X[i : i + 1], y[i : i + 1], **options)
            return rows / (time.perf_counter() - start)

        rates = [(rate(own, len(X)), rate(peer, 200)) for _ in range(3)]
        yield f"`{type(own).__name__}`", f"`{type(peer).__name__}`", *np.max(rates, axis=0)


def show(*cells, own, peer):
    print("|", " | ".join([*cells, f"{own:,.0f}", f"{peer:,.0f}", f"{own / peer:.2f}"]), "|")


def main():
    print("| Stream | Rows | Columns | paralearn | river | Rows a second | river's | Ratio |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |")
    for name, (stream, classes) in STREAMS.items():
        rows, learner = list(itertools.islice(stream(), MOST_ROWS)), ours(classes)
        count = 2 + MOST_ROWS // len(rows)
        passes = [(run(plr.Model(learner), rows), run(rivers(classes), rows)) for _ in range(count)]
        scores = [score(answers, rows, classes) for answers, _ in passes[-1]]
        own, peer = (max(pair[side][1] for pair in passes) for side in (0, 1))
        show(name, f"{len(rows):,}", str(len(rows[0][0])), *scores, own=own, peer=peer)
    print("\n| `partial_fit` on one row | Peer | Rows a second | The peer's | Ratio |")
    print("| --- | --- | ---: | ---: | ---: |")
    for *names, own, peer in partial_fits():
        show(*names, own=own, peer=peer)


if __name__ == "__main__":
    main()
