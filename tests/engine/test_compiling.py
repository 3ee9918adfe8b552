"""How much XLA compiles and keeps, and where it cannot run."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from engine.wirings import assert_like_sweep, chain

import paralearn as plr
from paralearn import R, Seq, para
from paralearn._engine import choice, jitted
from paralearn._engine.xla import loop, runner, segments

L = plr.Backprop(0.1)
X = np.random.default_rng(0).normal(size=(100, 2)).astype(np.float32)


@pytest.fixture
def traced(monkeypatch):
    """The batch size of each training loop that is traced."""
    sizes, steps = [], loop.Loop._steps
    monkeypatch.setattr(loop.Loop, "_steps", lambda *a: sizes.append(a[1][1]) or steps(*a))
    return sizes


def test_a_last_batch_and_a_stream_s_many_sizes_share_programs(traced):
    model = plr.Model(L(para.dense(2, 2)), backend="xla").fit(X, X, batch_size=30)
    assert traced == [30]
    model.fit([(X[:n], X[:n]) for n in range(17, 33)])
    assert traced == [30, 32]


class Centre(plr.protocol.Function):
    """It mixes rows, and does not say so."""

    dom = cod = R(2)
    name, stateless = "centre", True

    def implement(self, state, inputs, batch):
        return (inputs[0] - inputs[0].mean(axis=0),)


def test_a_function_of_ones_own_never_sees_padding(traced):
    plr.Model(L(para.dense(2, 2) >> plr.Para.of(Centre()))).fit(X, X, batch_size=30)
    assert traced == [30, 10]


@pytest.mark.slow
def test_padding_does_not_show_through_a_penalty_dropout_or_a_given_error(x64):
    fined = para.copy(R(2)) >> plr.identity(R(2)) @ para.penalty(R(2), 0.3)
    front = L(para.dense(2, 2) >> para.dropout(R(2), 0.3))
    for last in L(fined), plr.Backprop(0.1, input_error="product")(para.dense(2, 1)):
        assert_like_sweep(front >> last, batch_size=4)


def test_old_programs_are_dropped(monkeypatch):
    monkeypatch.setattr(jitted, "_MOST_PROGRAMS", 2)
    seen = []
    double = jitted.Jitted(lambda _, x: seen.append(len(x)) or 2 * x)
    for n in (1, 2, 1, 3, 1):
        np.testing.assert_array_equal(double(None, np.ones(n, "f")), [2] * n)
    assert seen == [1, 2, 3, 1]


def test_the_plain_sweep_drops_a_box_s_old_programs(monkeypatch):
    monkeypatch.setattr("paralearn._diagram.checked._MOST_PROGRAMS", 2)
    seen = []

    class Noted(Centre):
        def implement(self, state, inputs, batch):
            seen.append(batch.rows)
            return inputs

    model = plr.Model(L(plr.Para.of(Noted())), backend="sweep")
    seen.clear()
    for n in (2, 3, 2, 4, 2):
        np.testing.assert_allclose(model.predict(X[:n]), X[:n], 1e-6)
    assert seen == [2, 3, 4, 2]


def test_a_long_diagram_is_compiled_in_segments_with_ties_across_them(monkeypatch, x64):
    for module in (runner, segments):
        monkeypatch.setattr(module, "MOST_BOXES", 4)
    layers = chain([para.dense(2, 2) >> para.activation("tanh", R(2))] * 3)
    learner = plr.Backprop(0.1, optimizer="adam")(layers.tie("dense", "dense_3"))
    assert len(assert_like_sweep(learner)._trainer.now.runner._segments._segments) == 3


def test_long_sequences_are_predicted_a_few_at_a_time():
    learner = L(para.delayed_trace(para.elman(1, 64), R(64)) >> para.last(Seq(R(64))))
    engine = choice.choose(learner.graph, choice.Job(np.float32, 1, 1, False))
    for steps in (100, 10_000):
        rows = engine.most_rows((learner.dom.batch(np.zeros((1, steps, 1)), np.float32),))
        assert 2**20 < rows * steps * 64 < 2**24


def test_on_an_accelerator_products_are_in_full_precision_unless_jax_is_told(monkeypatch):
    f = para.dense(2, 2)

    def program():
        batch = plr.protocol.Batch(3, np.float32)
        sweep = plr.protocol.Sweep(f.graph)
        return str(jax.make_jaxpr(lambda x: sweep.implement(f.init(), (x,), batch))(X[:3]))

    assert "HIGHEST" not in program()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert "HIGHEST" in program()
    with jax.default_matmul_precision("default"):
        assert "HIGHEST" not in program()


SCRIPT = """
import multiprocessing, warnings
import jax, numpy as np, paralearn as plr
from paralearn._engine.disk import keep_compiled_code

keep_compiled_code()
events, X = [], np.ones((3, 2))
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
models = [plr.Model(plr.Backprop()(plr.para.dense(2, 1)), backend=b) for b in ("auto", "xla")]
wanted = models[1].predict(X)
print(sum(event.endswith("cache_hits") for event in events))

def predict(i):
    try:
        return np.allclose(models[i].predict(X), wanted)
    except RuntimeError as error:
        return str(error)

warnings.simplefilter("ignore")
with multiprocessing.get_context("fork").Pool(1) as pool:
    native, refusal = pool.map_async(predict, [0, 1]).get(100)
assert native is True and "spawn" in refusal
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_programs_on_disk_are_replaced_when_damaged_and_a_forked_child_does_not_hang(tmp_path):
    def hits():
        environment = {k: v for k, v in os.environ.items() if "JAX_" not in k}
        environment["NUMBA_CACHE_DIR"] = str(tmp_path)
        done = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True)
        assert (done.returncode, done.stderr) == (0, b"")
        return int(done.stdout)

    assert hits() == 0
    for file in (tmp_path / "paralearn" / "xla").iterdir():
        file.write_bytes(file.read_bytes()[:-9] + bytes(9))
    assert [hits(), hits()] == [0, 1]
