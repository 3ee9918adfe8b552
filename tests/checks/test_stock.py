"""`check` raises no false alarm on stock parts."""

import numpy as np
import pytest

import paralearn as plr
from paralearn import R, learners, para, rules

W = np.random.default_rng(0).normal(size=(3, 3))
STOCK = {
    # One row at the default step overshoots here, and a batch does not.
    "wide layer": lambda: para.dense(784, 10),
    "dropout and direct feedback": lambda: rules.DirectFeedback(error="softmax")(
        para.dropout(R(3), 0.5) >> para.dense(3, 3)
    ),
    "embedding": lambda: para.embedding(5, 3),
    "black box": lambda: learners.black_box(lambda x: np.tanh(x @ W), R(3), R(3)),
    "evolution": lambda: learners.black_box(lambda p, x: np.tanh(x @ p), R(3), R(3), params=W),
    "solver": lambda: learners.solver(lambda w: np.eye(3)[w.argmin(axis=1)], R(3)),
    "wires": lambda: plr.swap(R(1), plr.Set("word")),
}


@pytest.mark.parametrize("name", STOCK)
def test_no_false_alarm(name):
    assert plr.check(STOCK[name]()).failures == ()


def test_trees_pass_every_check():
    pytest.importorskip("xgboost")
    assert str(plr.check(learners.trees(3, 2))) == "ok"
