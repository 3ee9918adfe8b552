"""Boosted trees beside XGBoost and LightGBM.

    python benchmarks/trees.py [speed] [letter] [stream]

Times are the least of a few runs, after a small run that compiles the kernels. Each side gets the
same depth, rate, number of trees, and share of rows and columns, and every core.
"""

import functools
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import xgboost

import paralearn as plr
from paralearn.para import activation, dense

LETTER = Path("/usr/lib/R/site-library/mlbench/data/LetterRecognition.rda")


def table(rows, columns, seed=0):
    """Friedman's first regression problem, padded with columns of noise; and 20,000 test rows."""
    rng = np.random.default_rng(seed)
    x = rng.random((rows + 20_000, columns), np.float32)
    a, b, c, d, e = x.T[:5]
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
    y += rng.standard_normal(len(y), np.float32)
    return x[:rows], y[:rows], x[rows:], y[rows:]


def timed(work, runs):
    best = np.inf
    for _ in range(runs):
        start = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - start)
    return best, result


def compare(label, rows, columns, count, /, batch=None, classes=False, runs=2, **shares):
    x, y, x_test, y_test = table(rows, columns)
    if classes:
        y, y_test = (y > 14).astype(int), (y_test > 14).astype(int)
    rate, error = shares.pop("rate", 0.1), "logistic" if classes else "quadratic"
    shares = {"columns": 1.0, "rows": 1.0} | shares
    f = plr.learners.trees(columns, 1, rate=rate, max_trees=count, error=error, **shares)
    settings = {
        "objective": "binary:logistic" if classes else "reg:squarederror",
        "max_depth": 6,
        "eta": rate,
        "colsample_bynode": shares["columns"],
        "subsample": shares["rows"],
    }
    epochs = count if batch is None else count // 10
    plr.Model(f).fit(x, y, epochs=2, batch_size=batch or rows)
    ours, model = timed(lambda: plr.Model(f).fit(x, y, epochs, batch or rows), runs)
    peer, booster = timed(
        lambda: xgboost.train(settings, xgboost.QuantileDMatrix(x, y), count), runs
    )
    assert model.params["trees"]["rounds"] == count

    def score(output):
        if classes:
            return np.mean(np.logaddexp(0, output) - output * y_test)
        return np.sqrt(np.mean((output - y_test) ** 2))

    margins = booster.inplace_predict(x_test, predict_type="margin")
    errors = score(model.predict(x_test)[:, 0]) / score(margins)
    cells = f"{ours:.2f} | {peer:.2f} | {ours / peer:.2f} | {errors:.3f}"
    print(f"| {rows:,} × {columns}, {count:,} trees, {label} | {cells} |", flush=True)


def speed():
    print("| Work | Ours, s | XGBoost, s | Time over XGBoost's | Test error over XGBoost's |")
    print("| --- | --- | --- | --- | --- |")
    compare("full batches", 40_000, 30, 200)
    compare("full batches, a quarter of the columns", 40_000, 30, 200, columns=0.25)
    compare("batches of 256", 40_000, 30, 200, batch=256)
    compare("full batches", 400_000, 30, 200, runs=1)
    compare("full batches", 40_000, 30, 2000, runs=1)
    compare("full batches, two classes", 100_000, 12, 200, classes=True)
    compare("batches of 256, two classes", 20_000, 80, 200, batch=256, classes=True)
    sampled = {"rate": 0.05, "rows": 0.8, "columns": 0.3}
    for rows in (500, 5000):
        compare("full batches, sampled", rows, 20, 300, **sampled)


def letter():
    """Frey and Slate's letters, from Debian's r-cran-mlbench, with their usual split."""
    import rdata
    from lightgbm import LGBMClassifier

    with warnings.catch_warnings(action="ignore"):  # The file names no text encoding.
        frame = rdata.read_rda(LETTER)["LetterRecognition"]
    x, y = frame.iloc[:, 1:].to_numpy(np.float32), frame.iloc[:, 0].cat.codes.to_numpy(int)
    x, y, x_test, y_test = x[:16_000], y[:16_000], x[16_000:], y[16_000:]
    trees = plr.learners.trees
    network = dense(32, 64) >> activation("relu", plr.R(64)) >> dense(64, 26)
    alone = trees(16, 26, error="softmax")
    cases = [(f"Trees alone, batches of {size:,}", alone, size) for size in (256, 4096)]
    for step in (0.001, 0.01):
        whole = trees(16, 32) >> plr.Backprop(step, "softmax", optimizer="adam")(network)
        cases.append((f"Trees `>>` network, Adam at {step}, batches of 256", whole, 256))
    print("| Model | Test accuracy | Seconds |\n| --- | --- | --- |")
    for label, learner, size in cases:
        took, model = timed(functools.partial(plr.Model(learner).fit, x, y, 30, size), 1)
        accuracy = np.mean(model.predict(x_test).argmax(1) == y_test)
        print(f"| {label} | {accuracy:.1%} | {took:.1f} |", flush=True)
    took, peer = timed(lambda: LGBMClassifier(verbose=-1).fit(x, y), 1)
    print(f"| LightGBM's defaults | {peer.score(x_test, y_test):.1%} | {took:.1f} |")


def stream():
    print("| Predict, then learn, one row at a time | Rows a second |\n| --- | --- |")
    for rows, columns in ((20_000, 10), (100_000, 30)):
        x, y, *_ = table(rows, columns)

        def run(x=x, y=y):
            model = plr.Model(plr.learners.trees(x.shape[1], 1))
            for a, b in zip(x, y, strict=True):
                model.predict_one(a)
                model.learn_one(a, b)

        run(x[:200], y[:200])
        print(f"| {rows:,} × {columns} | {rows / timed(run, 1)[0]:,.0f} |", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("speed", "letter", "stream"):
        {"speed": speed, "letter": letter, "stream": stream}[name]()
        print()
