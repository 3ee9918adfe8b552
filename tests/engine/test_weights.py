"""Row weights mean the same on every back end, and through every rewrite."""

import numpy as np
import pytest
from engine.wirings import assert_same_params, by_vectors, chain, compiling_quickly, start_of

import paralearn as plr
from paralearn import R, para

pytestmark = pytest.mark.usefixtures("x64")

L = plr.Backprop(0.1, optimizer="momentum")
LAYER = para.dense(2, 2) >> para.activation("tanh", R(2))
X, Y = np.random.default_rng(0).normal(size=(2, 4, 2))
WEIGHTS = np.array([2, 0, 1, 5])


class Listener(plr.protocol.Part):
    """Passes its input on, and keeps the last request that it got."""

    dom = cod = R(2)
    name, uses_weights, uses_numbers = "listener", True, True

    def init(self, seed):
        return np.zeros((4, 2))

    def forward(self, state, inputs, batch):
        return inputs, None

    def backward(self, state, residual, feedback):
        return feedback.requests[0][np.argsort(feedback.numbers)], None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("f", "setting"),
    [
        (LAYER, {"backend": "native"}),
        (LAYER, {"backend": "sweep"}),
        (LAYER, {"devices": "all"}),
        (by_vectors(2, 2), {"backend": "native"}),
        (by_vectors(2, 2), {"backend": "xla"}),
        (chain([LAYER] * 13), {"backend": "xla"}),
    ],
)
@compiling_quickly()
def test_in_a_full_batch_whole_weights_are_repeated_rows(f, setting):
    learner, rows = L(f), np.repeat(np.arange(4), WEIGHTS)
    weighted = plr.Model(learner, params=start_of(learner), **setting)
    weighted.fit(X, Y, 3, 4, weights=WEIGHTS)
    repeated = plr.Model(learner, params=start_of(learner)).fit(X[rows], Y[rows], 3, len(rows))
    assert_same_params(weighted.params, repeated.params)
    assert weighted.history[-1]["loss"] == pytest.approx(repeated.history[-1]["loss"])
    assert weighted.loss(X, Y, weights=WEIGHTS) == pytest.approx(repeated.loss(X[rows], Y[rows]))


@pytest.mark.parametrize("setting", [{"backend": "sweep"}, {"backend": "xla"}, {"devices": "all"}])
@compiling_quickly()
def test_weights_never_scale_a_request_and_rows_keep_their_numbers(setting):
    learner = plr.Learner.of(Listener()) >> L(para.dense(2, 2))
    start = learner.init() | start_of(L(para.dense(2, 2)))
    model = plr.Model(learner, params=start, **setting).fit(X, Y, 1, 4, weights=WEIGHTS)
    W, b = (start["dense"]["weights"][name] for name in "Wb")
    np.testing.assert_allclose(model.params["listener"], X - (X @ W + b - Y) @ W.T)
