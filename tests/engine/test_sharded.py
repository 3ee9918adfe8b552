"""Training on several devices, and in several processes, takes the steps of one device."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from engine.wirings import assert_like_sweep, assert_same_params, by_vectors

import paralearn as plr
from paralearn import R, para
from paralearn._engine.xla.devices import SeveralDevices
from paralearn._engine.xla.loop import Loop

pytestmark = pytest.mark.skipif(jax.device_count() < 2, reason="needs two devices")

PAGE = Path(__file__).parents[2] / "docs" / "distributed.md"
NET = plr.Implementation("tanh")(plr.NNet.full(4, 8, 2))


@pytest.mark.slow
def test_two_devices_match_the_sweep_with_a_smaller_last_batch(x64):
    clipped = optax.chain(optax.clip_by_global_norm(0.1), optax.adam(0.01))
    front = plr.Backprop(optimizer=clipped)(NET >> para.dropout(R(2), 0.2))
    by_rows = plr.Learner(
        R(2),
        R(2),
        lambda seed: np.ones(2),
        lambda p, a: p * a,
        lambda p, a, b: p + 0.1 * a * (b - p * a),
        lambda p, a, b: b,
        traceable=True,
    )
    learner = front >> by_rows >> plr.Backprop(0.1)(by_vectors(2, 2))
    assert_like_sweep(learner, {"devices": "all"}, batch_size=4, rows=11)


@pytest.mark.parametrize(("batch_size", "share"), [(14, 7), (13, 7)])
def test_each_device_computes_only_its_share_of_a_batch(batch_size, share):
    learner = plr.Backprop()(NET)
    devices, order = SeveralDevices(tuple(jax.devices()[:2])), np.arange(batch_size)[None]
    rows = [(devices.load(np.ones((batch_size, n), "f"), order, 1),) for n in (4, 2)]
    steps = jax.jit(Loop(learner.graph, np.dtype("float32"), devices)._steps, static_argnums=0)
    lowered = steps.lower((1, batch_size), devices.place(learner.init()), (*rows, None, None), 1, 9)
    program = lowered.compile().as_text()
    assert "all-reduce" in program
    assert f"f32[{share},8]" in program
    assert f"f32[{batch_size},8]" not in program


def test_one_named_device_holds_the_state():
    device = jax.devices()[1]
    model = plr.Model(plr.Backprop()(NET), devices=[device]).learn_one(np.ones(4), np.ones(2))
    assert all(leaf.devices() == {device} for leaf in jax.tree.leaves(model._trainer.params()))


@pytest.mark.slow
def test_trees_a_solver_and_a_black_box_train_on_two_devices_as_on_one():
    rule = plr.Backprop(0.05, optimizer="adam")
    choose = plr.learners.solver(lambda w: np.eye(2)[w.argmin(axis=1)], R(2))
    box = plr.learners.black_box(lambda p, a: p * a, R(2), R(2), params=np.ones(2))
    front = rule(NET) >> plr.learners.trees(2, 2) >> rule(para.dense(2, 2))
    learner = front >> box >> rule(para.dense(2, 2)) >> choose
    X = np.random.default_rng(0).normal(size=(75, 4))
    Y = np.eye(2)[(X[:, 0] > 0).astype(int)]
    one, two = (plr.Model(learner, devices=d).fit(X, Y, 2, 30) for d in (None, "all"))
    start, *ends = map(learner.to_vector, (learner.init(), one.params, two.params))
    assert abs(ends[0] - start).max() > 0.1
    np.testing.assert_allclose(*ends, atol=1e-4)
    np.testing.assert_array_equal(one.predict(X), two.predict(X))
    assert len(two._trainer.now.state.params["dense"]["weights"]["W"].devices()) == 2


def test_a_lone_process_s_share_is_all_the_rows():
    X = np.random.default_rng(0).normal(size=(37, 4))
    whole, own = (
        plr.Model(plr.Backprop()(NET)).fit(X, X[:, :2], 2, 8, weights=1 + X[:, 0] ** 2, own_share=s)
        for s in (False, True)
    )
    assert_same_params(whole.params, own.params, 0)
    with pytest.raises(ValueError, match="own_share needs arrays, not a stream"):
        own.fit([(X, X[:, :2])], own_share=True)


def test_the_native_back_end_takes_no_devices():
    with pytest.raises(ValueError, match="the native back end takes no devices"):
        plr.Model(plr.Backprop()(NET), backend="native", devices="all")


# After the page's script: clocks that disagree, and then each way for processes to differ.
MORE = """
from paralearn._training import trainer

trainer._CHUNK_SECONDS = [1e-9, 100][rank]
model.fit(X[:96], Y[:96], batch_size=16)
np.save(f"weights{rank}", f.to_vector(model.params))
for seed, rows, size in ((rank, X, 16), (0, X + rank, 16), (0, X, 16 + 2 * rank)):
    try:
        plr.Model(f, seed, devices="all").fit(rows, Y, batch_size=size)
    except ValueError as error:
        print(error)
import optax

for rule in plr.Backprop(0.1 + rank), plr.Backprop(optimizer=optax.sgd(0.1 + rank)):
    try:
        plr.Model(rule(plr.para.dense(4, 2)), devices="all").fit(X, Y)
    except ValueError as error:
        print(error)
mixed = f >> plr.learners.trees(2, 2) >> plr.Backprop(0.1)(plr.para.dense(2, 2))
np.save(f"mixed{rank}", plr.Model(mixed, devices="all").fit(X[:150], Y[:150], 2, 50).predict(X))
own, w = [slice(0, 3), slice(3, 150)][rank], np.arange(150) % 3 + 1
shared = plr.Model(mixed, devices="all")
shared.fit(X[own], Y[own], 2, 50, weights=w[own], own_share=True)
np.save(f"shared{rank}", shared.predict(X))
for rows, size in ((X[own, : 4 - rank], 50), (X[own], 50 + rank)):
    try:
        shared.fit(rows, Y[own], 1, size, own_share=True)
    except ValueError as error:
        print(error)
"""


@pytest.mark.slow
def test_two_processes_on_loopback_match_one(tmp_path):
    (script,) = re.findall(r"```py\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    (tmp_path / "train.py").write_text(script + MORE, encoding="utf-8")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    # A proxy would be given the loopback traffic too.
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    environment["JAX_NUM_CPU_DEVICES"] = "1"
    environment["PYTHONPATH"] = str(Path(plr.__file__).parents[1])
    options = {"cwd": tmp_path, "env": environment, "stdout": subprocess.PIPE, "text": True}
    processes = [
        subprocess.Popen([sys.executable, "train.py", address, "2", rank], **options)
        for rank in "01"
    ]
    try:
        outputs = [process.communicate(timeout=400)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0, 0]

    saved = plr.load(tmp_path / "model.plr")
    X = np.random.default_rng(0).normal(size=(1003, 4))
    Y = np.tanh(X[:, :2])
    alone = plr.Model(saved.learner, backend="xla").fit(X, Y, epochs=2, batch_size=16)
    assert_same_params(saved.params, alone.params, 1e-5)
    weights = saved.learner.to_vector(alone.fit(X[:96], Y[:96], batch_size=16).params)
    mixed = saved.learner >> plr.learners.trees(2, 2) >> plr.Backprop(0.1)(para.dense(2, 2))
    predicted = plr.Model(mixed).fit(X[:150], Y[:150], 2, 50).predict(X)
    weighted = plr.Model(mixed).fit(X[:150], Y[:150], 2, 50, weights=np.arange(150) % 3 + 1)
    assert "process 1 could not read its share" in outputs[0]
    for rank, output in enumerate(outputs):
        shared = np.load(tmp_path / f"shared{rank}.npy")
        np.testing.assert_allclose(shared, weighted.predict(X), atol=1e-3)
        assert "have a different batch_size" in output
        np.testing.assert_allclose(np.load(tmp_path / f"weights{rank}.npy"), weights, atol=1e-5)
        found = re.findall(r"processes 0 and 1 have different (\w+)", output)
        assert found == ["parameters", "rows", "batches", "settings", "settings"]
        np.testing.assert_allclose(np.load(tmp_path / f"mixed{rank}.npy"), predicted, atol=1e-3)
