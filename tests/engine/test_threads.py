"""Predicting in one thread while another trains, and Ctrl-C among the kernels' threads."""

import threading

import numpy as np
import pytest

import paralearn as plr
from paralearn._engine import native
from paralearn._engine.native import call_table, runner, workspace
from paralearn._engine.xla import Segmented

F = plr.Backprop(0.1)(plr.para.dense(2, 1))
X = np.random.default_rng(0).random((1000, 2), np.float32)
Y = X[:, :1]


@pytest.fixture(autouse=True)
def pairs_go_to_xla(monkeypatch):
    monkeypatch.setattr(native, "is_outrun", lambda graph, dtype, rows: rows == 2)


def vector(model):
    return F.to_vector(model.params)


def test_a_prediction_in_the_middle_of_a_chunk_leaves_fit_alone(monkeypatch):
    expected, model, train = plr.Model(F).fit(X, Y, batch_size=1), plr.Model(F), native.Native.train

    def interrupted(*arguments):
        model.predict(X[:2])  # On XLA, which lays the state out in its own way.
        return train(*arguments)

    monkeypatch.setattr(native.Native, "train", interrupted)
    model.fit(X, Y, batch_size=1)
    np.testing.assert_array_equal(vector(model), vector(expected))
    assert model.history == expected.history


def test_a_step_taken_while_a_prediction_changes_the_layout_is_kept(monkeypatch):
    expected, model = (plr.Model(F).learn_one(X[0], Y[0]) for _ in range(2))
    learner, pack = threading.Thread(target=model.learn_one, args=(X[1], Y[1])), Segmented.pack

    def interrupted(*arguments):
        learner.start()
        learner.join(0.2)
        return pack(*arguments)

    monkeypatch.setattr(Segmented, "pack", interrupted)
    model.predict(X[:2])
    learner.join()
    np.testing.assert_array_equal(vector(model), vector(expected.learn_one(X[1], Y[1])))


def test_no_helper_spins_on_after_ctrl_c(monkeypatch):
    helpers = []

    def interrupted(work, count):
        helpers.append(threading.Thread(target=work, args=(1,), daemon=True))
        helpers[0].start()
        raise KeyboardInterrupt

    monkeypatch.setattr(call_table, "_with_helpers", interrupted)
    monkeypatch.setattr(runner, "threads", lambda: 2)
    monkeypatch.setattr(runner, "_LEAST_SHARED", 0)
    monkeypatch.setattr(workspace, "LEAST_SHARE", 1)
    model = plr.Model(plr.Backprop(0.1)(plr.para.dense(2, 1)), backend="native")
    before = vector(model)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y, batch_size=32)
    helpers[0].join(30)
    assert not helpers[0].is_alive()
    np.testing.assert_array_equal(vector(model), before)
