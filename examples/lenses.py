"""Spans of lenses compose as learners do, and a lens feeds a record's field to a trained part."""

import sys

import numpy as np
from sklearn.datasets import load_wine

import paralearn as plr
from paralearn.theory import Span, check_lens, dream, field


def span_gap(steps=50):
    """How far a composite span strays from the composite learner, and how far both travel."""
    L, implement = plr.Backprop(0.1), plr.Implementation("tanh")
    f, g = L(implement(plr.NNet.full(3, 4))), L(implement(plr.NNet.full(4, 2)))
    whole, span = f >> g, Span.of(f) >> Span.of(g)
    rng = np.random.default_rng(0)
    p, q, a = f.init(0), g.init(1), np.zeros(3, np.float32)
    point = (p, a), (q, f.implement(p, a))

    def numbers(point):
        return np.concatenate([f.to_vector(point[0][0]), g.to_vector(point[1][0])])

    start, gap = numbers(point), 0.0
    pq = whole.from_vector(start)
    for _ in range(steps):
        a, c = rng.normal(size=3), rng.uniform(-1, 1, 2)
        point = span.right.request({}, span.left.request({}, point, a), c)
        gap = max(gap, abs(span.left.implement({}, point) - whole.request(pq, a, c)).max())
        pq = whole.update(pq, a, c)
        gap = max(gap, abs(numbers(point) - whole.to_vector(pq)).max())
    return gap, abs(numbers(point) - start).max()


def wine(epochs=30):
    """Classify records by one field, then ask what would have to change in one of them."""
    X, y = load_wine(return_X_y=True)
    train, test = np.split(np.random.default_rng(0).permutation(len(X)), [120])
    X = (X - X[train].mean(0)) / X[train].std(0)
    records = np.array([{"label": f"bottle {i}", "assay": row} for i, row in enumerate(X)])
    assay = field(plr.Set("wine"), "assay", plr.R(13))
    model = plr.Model(assay >> plr.Backprop(0.1, "softmax")(plr.para.dense(13, 3)))
    model.fit(records[train], y[train], epochs)
    other = (y[test] + 1) % 3
    changed = dream(model, records[test], other, iterations=20)
    intact = all(a["label"] == b["label"] for a, b in zip(changed, records[test], strict=True))
    return {
        "laws": check_lens(assay, records),
        "accuracy": np.mean(model.predict(records[test]).argmax(1) == y[test]),
        "majority": np.mean(y[test] == np.bincount(y[train]).argmax()),
        "edited": intact * np.mean(model.predict(changed).argmax(1) == other),
    }


if __name__ == "__main__":
    gap, travelled = span_gap()
    print(
        f"Spans and learners differ by {gap:.1e} over 50 steps that move weights by {travelled:.2f}"
    )
    found = wine()
    print(f"The field's lens: {found['laws']}")
    print(f"Field >> classifier: {found['accuracy']:.1%}; commonest class: {found['majority']:.1%}")
    print(f"Records put back as another class, other fields intact: {found['edited']:.1%}")
    sys.exit(
        int(not (gap < 1e-5 and found["laws"] and min(found["accuracy"], found["edited"]) > 0.9))
    )
