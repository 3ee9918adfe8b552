"""What the native back end refuses, where it stops, and what it never touches."""

import ctypes
import mmap
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import optax
import pytest

import paralearn as plr
from paralearn._engine import native
from paralearn._engine.native.program import Program
from paralearn._engine.runner import Examples

L, dense = plr.Backprop(0.1), plr.para.dense
SIGMOID = plr.Implementation("sigmoid")


def vector(model):
    return model.learner.to_vector(model.params)


@pytest.fixture(params=["numpy", "kernels"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(native.Native, "interprets", lambda *_: request.param == "numpy")


@pytest.mark.parametrize(
    ("learner", "reason"),
    [
        (L(dense(2, 2) @ dense(2, 2)), "not one chain"),
        (L(dense(2, 2) >> plr.para.activation(lambda x: x * x, plr.R(2))), "named activation"),
        (plr.rules.FeedbackAlignment()(dense(2, 2)), "plain backpropagation"),
        (plr.Backprop(optimizer=optax.sgd(0.1))(dense(2, 2)), "named optimiser"),
        (plr.Backprop(optimizer=plr.optimizers.Adam(epsilon=0))(dense(2, 2)), "no epsilon"),
        (plr.Backprop(lambda count: 0.1)(dense(2, 2)), "stock schedule"),
        (plr.Backprop(error=lambda x, y: (x - y) ** 2)(dense(2, 2)), "not a stock one"),
        (L(dense(2, 2)) >> plr.Backprop(input_error="product")(dense(2, 2)), "error of its own"),
        (L(plr.para.activation("tanh", plr.R(2))), "no dense or sparse layer"),
    ],
)
def test_what_the_kernels_cannot_run_is_refused_with_a_reason(learner, reason):
    assert reason in native.refusal(learner.graph, np.float32)


def test_the_choice_follows_the_job():
    small = plr.Model(L(SIGMOID(plr.NNet.full(16, 32, 4))))
    jobs = [(1, 1), (1, 4), (1, 5000), (32, 5000)]
    assert [small.explain(*job).backend for job in jobs] == ["native", "xla", "native", "xla"]
    ring = [(i, (i + k) % 3000) for i in range(3000) for k in range(3)]
    assert plr.Model(L(SIGMOID(plr.NNet.layer(3000, 3000, ring)))).explain().backend == "native"
    star = plr.NNet.layer(20_000, 2, [(i, 0) for i in range(20_000)])
    assert "most of the edges" in plr.Model(L(SIGMOID(star))).explain().reason


# Nothing reads input 2, so a NaN there would never reach the loss.
GAPPED = plr.Backprop(0.1, "softmax")(SIGMOID(plr.NNet.layer(3, 2, [(0, 0), (1, 1)])))
GOOD = np.ones(3, np.float32)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (np.array([1, 1, np.nan]), 0),
        (np.array([1, 1, 1e39]), 0),
        (np.ones(4), 0),
        (np.ones(1), 0),
        (np.ones(3, complex), 0),
        (np.array(["1", "2", "3"]), 0),
        (np.ma.array(GOOD, mask=[0, 1, 0]), 0),
        (GOOD, 2),
        (GOOD, -1),
        (GOOD, 0.5),
        (GOOD, np.ones(1)),
        (GOOD, np.array([np.inf, 0])),
    ],
)
def test_a_bad_example_is_refused_as_everywhere_and_changes_nothing(a, b, either_way):
    model, clean = (plr.Model(GAPPED).learn_one(GOOD, 1) for _ in range(2))
    calls = [lambda m: m.learn_one(a, b)]
    if a is not GOOD:
        calls += [lambda m: m.predict_one(a), lambda m: m.predict(a[None])]
    for call in calls:
        with pytest.raises(ValueError) as expected:
            call(plr.Model(GAPPED, backend="sweep"))
        with pytest.raises(ValueError) as found:
            call(model)
        assert str(found.value) == str(expected.value)
    np.testing.assert_array_equal(model.predict_one(GOOD), clean.predict_one(GOOD))
    np.testing.assert_array_equal(*(vector(m.learn_one(GOOD, 0)) for m in (model, clean)))


@pytest.mark.parametrize("label", [0, 1, 0.5])
def test_a_class_for_a_softmax_of_one_is_refused_by_the_short_cut_too(label):
    model = plr.Model(plr.Backprop(0.1, "softmax")(dense(3, 1)))
    model.predict_one(GOOD)
    with pytest.raises(ValueError, match="for two use R"):
        model.learn_one(GOOD, label)


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("fault", ["loss", "weights", "squashed"])
def test_training_stops_on_the_same_step_as_the_sweep(fault, size, either_way):
    f = dense(2, 1) >> plr.para.activation(
        "sigmoid" if fault == "squashed" else "identity", plr.R(1)
    )
    learner = L(f)
    X, Y = np.full((12, 2), 0.1, np.float32), np.ones((12, 1), np.float32)
    X[7], Y[7] = {"loss": (1, 1e30), "weights": ((1e30, -1e30), 1e9), "squashed": (3e38, 1)}[fault]
    outcomes = []
    for backend in ("sweep", "native"):
        model = plr.Model(learner, 0, learner.from_vector(np.float32([1, 1, 1])), backend=backend)
        with pytest.raises(plr.NonFiniteError) as error:
            model.fit(X, Y, batch_size=size, shuffle=False)
        with pytest.raises(plr.NonFiniteError) as again:
            model.learn_one(X[7], Y[7])
        outcomes.append((str(error.value), str(again.value), vector(model.learn_one(X[0], Y[0]))))
    assert outcomes[0][:2] == outcomes[1][:2]
    np.testing.assert_allclose(outcomes[1][2], outcomes[0][2], rtol=1e-6)


def test_rows_and_edges_out_of_range_never_reach_a_kernel():
    engine = native.Native(GAPPED.graph, np.float32)
    state, X, Y = engine.pack(GAPPED.init()), np.ones((4, 3), "f"), np.ones((4, 2), "f")
    for row in (-1, 4):
        with pytest.raises(IndexError, match="not among the 4"):
            engine.train(state, Examples((X,), (Y,), 9), np.array([row]), 1)
    with pytest.raises(ValueError, match="rows of 3 numbers"):
        engine.predict(state, (Y,), 4)
    net = plr.NNet.layer(3, 2, [(0, 0)])
    edges = net.layers[0].edges
    edges.flags.writeable = True
    edges[0, 0] = 3
    with pytest.raises(ValueError, match="edge that is out of range"):
        plr.Model(L(SIGMOID(net))).predict_one(GOOD)


def fenced(array):
    """A copy between two pages that cannot be touched, ending right at the second."""
    page = mmap.PAGESIZE
    size = array.nbytes + -array.nbytes % page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for start in (0, page + size):
        address = ctypes.c_void_p(memory.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    copy = memory[page + size - array.nbytes : page + size].view(array.dtype)
    copy[:] = array
    return copy


@pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
@pytest.mark.parametrize("size", [1, 3, 17])
def test_kernels_stay_inside_their_arrays(size, monkeypatch):
    """With a fence round every array, a stray access would end the process."""
    run, runs = Program.run, []

    def run_fenced(program, memory, *arguments):
        copies = {name: fenced(array) for name, array in memory.items()}
        run(program, copies, *arguments)
        for name in copies.keys() & {"state", "losses", "outputs"}:
            memory[name][:] = copies[name]
        runs.append(program)

    # The last source and target of a layer too wide for 16-bit indices, and one with no edges.
    wide = plr.NNet.layer(70_001, 17, [(70_000, 16), (0, 16), (5, 0)])
    net = wide >> plr.NNet.full(17, 1, 35) >> plr.NNet.layer(35, 3, []) >> plr.NNet.full(3, 19)
    learner = L(SIGMOID(net))
    X, Y = np.ones((2 * size, net.dom), "f"), np.zeros((2 * size, net.cod), "f")
    monkeypatch.setattr(native.Native, "interprets", lambda *_: False)
    expected = plr.Model(learner, backend="native").fit(X, Y, batch_size=size).predict(X)
    monkeypatch.setattr(Program, "run", run_fenced)
    found = plr.Model(learner, backend="native").fit(X, Y, batch_size=size).predict(X)
    assert len(set(runs)) == 2
    np.testing.assert_array_equal(found, expected)


SCRIPT = """
import sys
import numpy as np
import paralearn as plr

model, a = plr.Model(plr.Backprop(0.1)(plr.para.dense(2, 1))), np.ones(2)
for _ in range(50):
    model.learn_one(a, 3.0).predict_one(a)
model.fit(np.eye(2), [1, 2], epochs=3, batch_size=1)
assert "numba" not in sys.modules
first = model.predict_one(a)
for _ in range(5000):
    assert model.predict_one(a) == first

from paralearn._engine.native import program

print(sum(kernel.cache_hits for kernel in program._READY.values()), len(program._READY))
"""


def test_a_small_job_loads_no_kernel_and_a_long_one_caches_them_where_it_can(tmp_path):
    package = tmp_path / "site" / "paralearn"
    shutil.copytree(Path(plr.__file__).parent, package, ignore=shutil.ignore_patterns("*.nb?"))
    # A file in a folder's place blocks it even for root.
    shutil.rmtree(package / "_engine/native/__pycache__", ignore_errors=True)
    for blocked in (package / "_engine/native/__pycache__", tmp_path / "blocked"):
        blocked.touch()

    def hits(home):
        places = {"HOME": home, "XDG_CACHE_HOME": home, "PYTHONPATH": package.parent}
        environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
        environment.update({name: str(place) for name, place in places.items()})
        command = [sys.executable, "-W", "error", "-c", SCRIPT]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        loaded, total = map(int, done.stdout.split())
        return loaded / total

    assert hits(tmp_path / "blocked") == 0
    assert [hits(tmp_path / "home") for _ in range(2)] == [0, 1]
