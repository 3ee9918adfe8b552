"""Row weights and buffers pass through every stock rule."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import paralearn as plr
from paralearn import R, para, rules

RULES = pytest.mark.parametrize(
    "rule",
    [
        rules.FeedbackAlignment,
        rules.SignSymmetry,
        rules.DirectFeedback,
        rules.TargetPropagation,
        rules.PredictiveCoding,
    ],
)
X, Y = np.random.default_rng(0).normal(size=(2, 5, 2))
DENSE = para.dense(2, 2)


@pytest.mark.slow
@RULES
def test_whole_weights_equal_repeated_rows(rule):
    bent = para.layer_norm(R(2), 1.0)
    f = rule(0.1)(DENSE >> bent >> DENSE)
    counts = np.array([1, 3, 0, 2, 1])
    weighted = plr.Model(f).fit(X, Y, epochs=2, shuffle=False, weights=counts)
    repeated = plr.Model(f).fit(X.repeat(counts, 0), Y.repeat(counts, 0), epochs=2, shuffle=False)
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-5), weighted.params, repeated.params)
    assert not np.allclose(f.to_vector(weighted.params), f.to_vector(f.init()), atol=1e-3)


def centre(p, a):
    return p["gain"] * (a - p["mean"]), {"mean": (p["mean"] + a) / 2}


@pytest.mark.slow
@RULES
def test_buffers_tie_freeze_and_save(rule, tmp_path):
    def box(name):
        start = {"gain": np.ones(2), "mean": np.zeros(2)}
        return plr.Para(R(2), R(2), lambda key: start, centre, name, buffers=["mean"])

    tied = para.tie(box("tied"), box("tied")) >> para.add(R(2))
    f = rule(0.1)(tied >> box("frozen").freeze() >> DENSE)
    plr.Model(f).fit((X, Y), Y).save(tmp_path / "model")
    p = plr.load(tmp_path / "model", f).params
    whole = p.get("predictive_coding")
    weights = whole["weights"] if whole else {k: s.get("weights") for k, s in p.items()}
    assert_allclose(weights["tied"]["mean"], (X.mean(0) + Y.mean(0)) / 4, atol=1e-6)
    assert_array_equal(weights["frozen"]["mean"], 0)
    assert (weights["tied"]["gain"] != 1).all()
