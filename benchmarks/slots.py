"""Logistic regression on 2²⁰ slots, 40 entries a row, one row at a time.

    python benchmarks/slots.py

Vowpal Wabbit is timed if it is installed. It is given each row as a line of text, written ahead.
"""

import importlib.util

import numpy as np
import scipy.sparse
from harness import check_same, duration, race
from sklearn.linear_model import SGDClassifier

import paralearn as plr

ENTRIES, STEP = 40, 0.05


def problem(rng, slots, rows):
    picked = np.sort(rng.integers(slots, size=(rows, ENTRIES), dtype=np.int32))
    values = rng.random(picked.size, np.float32) / 4
    starts = np.arange(rows + 1, dtype=np.int32) * ENTRIES
    X = scipy.sparse.csr_matrix((values, picked.ravel(), starts), (rows, slots))
    X.sum_duplicates()
    return X, (X @ rng.normal(size=slots) > 0).astype(np.float32)


def learner(slots, optimizer="sgd"):
    return plr.Backprop(STEP, "logistic", optimizer=optimizer)(
        plr.para.dense(plr.Sparse(slots), 1, False)
    )


def whole_matrix(rng, slots):
    X, y = problem(rng, slots, int(rng.integers(50_000, 200_000)))
    settings = {"penalty": None, "learning_rate": "constant", "eta0": STEP, "fit_intercept": False}
    model, peer = plr.Model(learner(slots)), SGDClassifier("log_loss", shuffle=False, **settings)
    ours = model.fit(X, y, batch_size=1, shuffle=False).params["dense"]["weights"]["W"].T
    check_same("scikit-learn", [ours], [peer.partial_fit(X, y, classes=[0, 1]).coef_], [0])
    peer.set_params(shuffle=True)
    runs = {"ours": lambda: model.fit(X, y, batch_size=1), "peer": lambda: peer.partial_fit(X, y)}
    return [seconds / len(y) for seconds in race(runs, 4).values()]


def one_by_one(rng, slots, optimizer, peer=None):
    X, y = problem(rng, slots, 5000)
    rows = [dict(zip(x.indices.tolist(), x.data.tolist(), strict=True)) for x in X]
    model, pairs = plr.Model(learner(slots, optimizer)), list(zip(rows, y.tolist(), strict=True))
    runs = {"ours": lambda: [model.learn_one(a, b) for a, b in pairs]}
    if peer:
        lines = [
            f"{2 * b - 1:g} | " + " ".join(f"{k}:{v:.6f}" for k, v in a.items()) for a, b in pairs
        ]
        runs["peer"] = lambda: [peer.learn(line) for line in lines]
    else:
        few = plr.Model(learner(2**10, optimizer))
        narrow = [({k % 2**10: v for k, v in a.items()}, b) for a, b in pairs]
        runs["peer"] = lambda: [few.learn_one(a, b) for a, b in narrow]
    return [seconds / len(y) for seconds in race(runs, 4).values()]


def line(work, peer, measure):
    rng = np.random.default_rng(0)
    ours, theirs = np.array([measure(rng) for _ in range(5)]).T
    ratios = theirs / ours
    spread = f"{np.exp(np.log(ratios).mean()):.2f} | {ratios.min():.2f} to {ratios.max():.2f}"
    print(f"| {work} | {duration(np.median(ours))} | {peer} | {spread} |", flush=True)


def main():
    print("| Work | A row | Peer | Peer's time over ours | Range |")
    print("| --- | ---: | --- | ---: | ---: |")
    line("`fit`, shuffled", "`SGDClassifier`", lambda rng: whole_matrix(rng, 2**20))
    for name, flag in ("sgd", "--sgd"), ("adagrad", "--adaptive"):
        work = f'`learn_one`, `"{name}"`'
        line(work, "The same on 2¹⁰ slots", lambda rng, name=name: one_by_one(rng, 2**20, name))
        if importlib.util.find_spec("vowpalwabbit"):
            import vowpalwabbit

            peer = vowpalwabbit.Workspace(f"-b 20 --loss_function logistic --quiet {flag}")
            line(work, "Vowpal Wabbit", lambda rng, a=(name, peer): one_by_one(rng, 2**20, *a))


if __name__ == "__main__":
    main()
