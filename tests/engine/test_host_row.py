"""A diagram of one host part takes single examples by a short cut that changes nothing."""

import numpy as np
import pytest

import paralearn as plr
from paralearn import R

X = np.random.default_rng(0).normal(size=(300, 2))


@pytest.mark.slow
@pytest.mark.parametrize(("error", "size"), [("quadratic", 1), ("softmax", 3)])
def test_trees_learn_one_by_one_as_under_the_plain_sweep(error, size):
    learner = plr.learners.trees(2, size, error=error)
    quick, plain = plr.Model(learner), plr.Model(learner, backend="sweep")
    for a in X:
        b = int(a[0] > 0) if size > 1 else float(a[0])
        np.testing.assert_array_equal(*(m.learn_one(a, b).predict_one(a) for m in (quick, plain)))
    assert quick.predict(X).std(axis=0).max() > 0


def test_a_failed_step_names_the_part_and_leaves_its_state():
    def update(p, a, b):
        p += a  # In place, before it fails.
        return p / float(b[0])

    part = plr.Learner(R(1), R(1), lambda seed: np.ones(1), lambda p, a: p, update, name="sum")
    model, a = plr.Model(part), np.ones(1)
    model.predict_one(a), model.learn_one(a, 1.0).predict_one(a)
    with pytest.raises(plr.PartError, match="'sum'"), np.errstate(divide="raise"):
        model.learn_one(a, 0.0)
    with pytest.raises(plr.NonFiniteError, match="'sum'"), np.errstate(divide="ignore"):
        model.learn_one(a, 0.0)
    assert model.predict_one(a) == 2
