"""What the native back end refuses, where it stops, and what it never touches."""

import ctypes
import mmap
import os

import numpy as np
import optax
import pytest

import paralearn as plr
from paralearn._engine import native
from paralearn._engine.native import compiler
from paralearn._engine.native.call_table import CallTable
from paralearn._engine.runner import Examples

L, dense = plr.Backprop(0.1), plr.para.dense
SIGMOID = plr.Implementation("sigmoid")


class Mine(plr.rules.FeedbackAlignment):
    pass


def vector(model):
    return model.learner.to_vector(model.params)


@pytest.mark.parametrize(
    ("learner", "reason"),
    [
        (L(dense(2, 2) @ plr.identity(plr.R(1))), "an output that no part makes"),
        (L(dense(2, 2) >> plr.para.activation(lambda x: x * x, plr.R(2))), "named activation"),
        (Mine()(dense(2, 2)), "a rule that has no kernels"),
        (plr.Backprop(optimizer=optax.sgd(0.1))(dense(2, 2)), "named optimiser"),
        (plr.Backprop(optimizer=plr.optimizers.Adam(epsilon=0))(dense(2, 2)), "no epsilon"),
        (plr.Backprop(lambda count: 0.1)(dense(2, 2)), "stock schedule"),
        (plr.Backprop(error=lambda x, y: (x - y) ** 2)(dense(2, 2)), "which has no kernel"),
        (L(dense(2, 2)) >> plr.Backprop(input_error="product")(dense(2, 2)), "error of its own"),
        (L(plr.para.attention(plr.R(2, 2), 1)), "has no kernel"),
    ],
)
def test_what_the_kernels_cannot_run_is_refused_with_a_reason(learner, reason):
    assert reason in native.refusal(learner.graph, np.float32)


def test_the_kernels_get_what_they_can_run_well():
    assert plr.Model(L(SIGMOID(plr.NNet.full(16, 32, 4)))).explain(32, 64).backend == "native"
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
def test_a_bad_example_is_refused_as_everywhere_and_changes_nothing(a, b):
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


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("fault", ["loss", "weights", "squashed"])
def test_training_stops_on_the_same_step_as_the_sweep(fault, size):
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
    with pytest.raises(ValueError, match=r"rows of R\(3\) are needed"):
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
    copy[:] = array.ravel()
    return copy


@pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
@pytest.mark.parametrize("size", [1, 3, 17])
def test_kernels_stay_inside_their_arrays(size, monkeypatch):
    """With a fence round every array, a stray access would end the process."""
    run, runs = CallTable.run, []

    def run_fenced(program, memory, *arguments):
        copies = {name: fenced(array) for name, array in memory.items()}
        run(program, copies, *arguments)
        for name in copies.keys() & {"state", "losses", "outputs"}:
            memory[name].flat = copies[name]
        runs.append(program)

    # The last source and target of a layer too wide for 16-bit indices, and one with no edges.
    wide = plr.NNet.layer(70_001, 17, [(70_000, 16), (0, 16), (5, 0)])
    net = wide >> plr.NNet.full(17, 1, 35) >> plr.NNet.layer(35, 3, []) >> plr.NNet.full(3, 19)
    image = plr.R(5, 1, 7)
    f = SIGMOID(net) >> dense(19, 35) >> plr.para.reshape(plr.R(35), image)
    f >>= plr.para.conv(image, 3, (3, 1)) >> plr.para.layer_norm(plr.R(5, 1, 3))
    learner = L(f >> plr.para.flatten(f.cod) >> plr.para.dropout(plr.R(15), 0.5))
    X, Y = np.ones((2 * size, net.dom), "f"), np.zeros((2 * size, 15), "f")
    expected = plr.Model(learner, backend="native").fit(X, Y, batch_size=size).predict(X)
    monkeypatch.setattr(CallTable, "run", run_fenced)
    found = plr.Model(learner, backend="native").fit(X, Y, batch_size=size).predict(X)
    assert len(set(runs)) == 2
    np.testing.assert_array_equal(found, expected)


@pytest.mark.slow
def test_kernels_are_kept_on_disk_where_they_can_be_and_damaged_ones_replaced(
    tmp_path, monkeypatch
):
    compiles, compile_ = [], compiler.Machine._compile
    monkeypatch.setattr(compiler.Machine, "_compile", lambda *a: compiles.append(1) or compile_(*a))

    def write_42(out):
        out[0] = 42

    def count_compiles(folder):
        """In what might be a new process."""
        monkeypatch.setenv("NUMBA_CACHE_DIR", str(folder))
        machine, out = compiler.Machine(), np.zeros(1, np.int64)
        monkeypatch.setattr(compiler, "_machine", lambda: machine)
        form = compiler.flatten((compiler.Ref("out", out.dtype),), compiles.clear() or [])
        address = compiler.address_of.__wrapped__(write_42, form)
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)((ctypes.c_int64 * 1)(out.ctypes.data))
        assert out[0] == 42
        return len(compiles)

    (tmp_path / "blocked").touch()  # A file in a folder's place blocks it even for root.
    assert [count_compiles(tmp_path / "blocked") for _ in range(2)] == [1, 1]
    assert [count_compiles(tmp_path) for _ in range(2)] == [1, 0]
    (file,) = tmp_path.rglob("*.nbc")
    file.write_bytes(file.read_bytes()[:96] + bytes(64) + file.read_bytes()[160:])
    assert [count_compiles(tmp_path) for _ in range(2)] == [1, 0]
