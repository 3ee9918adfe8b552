"""`check` raises no false alarm on stock parts, and skips only what it must."""

import numpy as np
import pytest

import paralearn as plr
from paralearn import R, learners, manifolds, para, rules

W = np.random.default_rng(0).normal(size=(3, 3))
STOCK = {
    # One row at the default step overshoots here, and a batch does not.
    "wide layer": (lambda: para.dense(784, 10), set()),
    "dropout and direct feedback": (
        lambda: rules.DirectFeedback(error="softmax")(para.dropout(R(3), 0.5) >> para.dense(3, 3)),
        set(),
    ),
    "batch normalisation": (lambda: para.batch_norm(R(3)), set()),
    "sequence": (lambda: para.dense(plr.Seq(R(2)), 2), set()),
    "embedding": (lambda: para.embedding(5, 3), set()),
    "rotation": (lambda: manifolds.rotation(manifolds.Sphere(2)), set()),
    "black box": (lambda: learners.black_box(lambda x: np.tanh(x @ W), R(3), R(3)), set()),
    "evolution": (
        lambda: learners.black_box(lambda p, x: np.tanh(x @ p), R(3), R(3), params=W),
        set(),
    ),
    "solver": (lambda: learners.solver(lambda w: np.eye(3)[w.argmin(axis=1)], R(3)), set()),
    "trees": (lambda: learners.trees(3, 2), set()),
    "adversary": (lambda: plr.Backprop(maximize=True)(para.dense(3, 3)), set()),
    # A bag answers each row with another copy, so a row alone cannot be compared.
    "bag": (lambda: learners.bag(plr.Backprop()(para.dense(3, 2)), 2), {"batches"}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", STOCK)
def test_no_false_alarm_and_no_other_skip(name):
    make, skips = STOCK[name]
    report = plr.check(make())
    assert (report.failures, {skip.check for skip in report.skipped}) == ((), skips), report
    assert report.holds["randomness"]
