"""Logistic regression on 2²⁰ slots, 40 entries a row, one row at a time.

    python benchmarks/slots.py [fit] [learn_one]

On a `Sparse` wire each entry has a value. In an embedding each counts once, and they are added up.
Vowpal Wabbit is timed if it is installed. It is given each row as a line of text, written ahead.
"""

import importlib.util
import sys
from functools import partial

import numpy as np
import scipy.sparse
from harness import check_same, duration, race
from sklearn.linear_model import SGDClassifier

import paralearn as plr
from paralearn import R, para

SLOTS, ENTRIES, STEP = 2**20, 40, 0.05

#: For each way to give a row: whether it goes to an embedding, and that row from a one-row matrix.
FORMS = {
    "a dictionary": (False, lambda x: dict(zip(x.indices.tolist(), x.data.tolist(), strict=True))),
    "a SciPy row": (False, lambda x: x),
    "an array of indices": (True, lambda x: x.indices),
    "a list of indices": (True, lambda x: x.indices.tolist()),
}


def problem(rng, slots, rows, embedded):
    # Sorted draws, each moved up by its rank, are distinct.
    draws = np.sort(rng.integers(slots - ENTRIES + 1, size=(rows, ENTRIES), dtype=np.int32))
    picked = draws + np.arange(ENTRIES, dtype=np.int32)
    values = np.ones(picked.size, "f") if embedded else rng.random(picked.size, np.float32) / 4
    starts = np.arange(rows + 1, dtype=np.int32) * ENTRIES
    X = scipy.sparse.csr_matrix((values, picked.ravel(), starts), (rows, slots))
    return X, (X @ rng.normal(size=slots) > 0).astype(np.float32)


def model_of(slots, embedded, optimizer="sgd"):
    f = para.dense(plr.Sparse(slots), 1, False)
    if embedded:
        f = para.embedding(plr.Index(slots, ENTRIES), 1, std=0) >> para.flatten(R(ENTRIES, 1))
        f >>= para.linear(np.ones((ENTRIES, 1)))
    return plr.Model(plr.Backprop(STEP, "logistic", optimizer=optimizer)(f))


def weights_of(model):
    (state,) = model.params.values()
    return state["weights"]["W"].ravel()


def whole_matrix(embedded, rng):
    X, y = problem(rng, SLOTS, int(rng.integers(50_000, 200_000)), embedded)
    rows = X.indices.reshape(-1, ENTRIES) if embedded else X
    settings = {"penalty": None, "learning_rate": "constant", "eta0": STEP, "fit_intercept": False}
    model, peer = model_of(SLOTS, embedded), SGDClassifier("log_loss", shuffle=False, **settings)
    ours = weights_of(model.fit(rows, y, batch_size=1, shuffle=False))
    check_same("scikit-learn", [ours], [peer.partial_fit(X, y, classes=[0, 1]).coef_[0]], [0])
    peer.set_params(shuffle=True)
    runs = {"ours": partial(model.fit, rows, y, 1, 1), "peer": partial(peer.partial_fit, X, y)}
    return [seconds / len(y) for seconds in race(runs, 4).values()]


def stream(rng, slots, form, optimizer):
    """Some rows, a model that has learned them one by one, and a function that does so again."""
    embedded, row_of = FORMS[form]
    X, y = problem(rng, slots, int(rng.integers(3000, 6000)), embedded)
    model = model_of(slots, embedded, optimizer)
    pairs = list(zip(map(row_of, X), y.tolist(), strict=True))

    def learn():
        for a, b in pairs:
            model.learn_one(a, b)

    learn()
    return X, y, model, learn


def beside_fewer_slots(optimizer, rng):
    streams = {slots: stream(rng, slots, "a dictionary", optimizer) for slots in (SLOTS, 2**10)}
    times = race({slots: learn for slots, (*_, learn) in streams.items()}, 4)
    return [times[slots] / len(y) for slots, (_, y, *_) in streams.items()]


def beside_wabbit(form, optimizer, rng):
    import vowpalwabbit

    X, y, model, learn = stream(rng, SLOTS, form, optimizer)
    flags = {"sgd": "--sgd --power_t 0", "adagrad": "--adaptive"}[optimizer]
    peer = vowpalwabbit.Workspace(
        f"-b 20 --loss_function logistic --quiet --noconstant -l {STEP} {flags}"
    )
    entries = [
        f"{k}" if v == 1 else f"{k}:{v:.6f}"
        for k, v in zip(X.indices.tolist(), X.data.tolist(), strict=True)
    ]
    lines = [
        f"{2 * b - 1:g} | " + " ".join(entries[i * ENTRIES : (i + 1) * ENTRIES])
        for i, b in enumerate(y)
    ]

    def peer_learns():
        for text in lines:
            peer.learn(text)

    peer_learns()
    met = X[:200].indices
    theirs = np.array([peer.get_weight(slot) for slot in met.tolist()])
    check_same("Vowpal Wabbit", [weights_of(model)[met]], [theirs], [0])
    times = race({"ours": learn, "peer": peer_learns}, 5)
    peer.finish()
    return [seconds / len(y) for seconds in times.values()]


def line(work, peer, measure):
    rng = np.random.default_rng(0)
    ours, theirs = np.array([measure(rng) for _ in range(5)]).T
    ratios = theirs / ours
    spread = f"{np.exp(np.log(ratios).mean()):.2f} | {ratios.min():.2f} to {ratios.max():.2f}"
    print(f"| {work} | {duration(np.median(ours))} | {peer} | {spread} |", flush=True)


def fit():
    for embedded, name in enumerate(("a `Sparse` wire", "an embedding")):
        line(f"`fit`, shuffled, {name}", "`SGDClassifier`", partial(whole_matrix, embedded))


def learn_one():
    for optimizer in "sgd", "adagrad":
        work = f'`learn_one`, `"{optimizer}"`'
        line(work, "The same on 2¹⁰ slots", partial(beside_fewer_slots, optimizer))
        forms = FORMS if optimizer == "sgd" else ["a dictionary"]
        for form in forms if importlib.util.find_spec("vowpalwabbit") else ():
            line(f"{work}, {form}", "Vowpal Wabbit", partial(beside_wabbit, form, optimizer))


if __name__ == "__main__":
    print("| Work | A row | Peer | Peer's time over ours | Range |")
    print("| --- | ---: | --- | ---: | ---: |")
    for chosen in sys.argv[1:] or ("fit", "learn_one"):
        {"fit": fit, "learn_one": learn_one}[chosen]()
