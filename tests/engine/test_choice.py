"""The choice of back end, and how it is explained."""

import numpy as np
import pytest
from engine.wirings import assert_like_sweep, by_vectors, chain, rows_for, tensor

import paralearn as plr
from paralearn import R, para
from paralearn._engine import choice

L = plr.Backprop(0.1)
NET = L(plr.Implementation("tanh")(plr.NNet.full(3, 4, 2)))
HOST = plr.Learner(R(2), R(2), implement=lambda p, a: a, request=lambda p, a, b: b, name="host")


def test_a_forced_back_end_that_cannot_run_the_learner_says_why():
    with pytest.raises(ValueError, match=r"the native back end cannot run this learner: .*'host'"):
        plr.Model(NET >> HOST, backend="native")
    with pytest.raises(ValueError, match="the merged wiring around part 'scale' has no kernel"):
        plr.Model(L(by_vectors(3, 2, biased=False)), backend="native")
    with pytest.raises(ValueError, match="unknown backend 'gpu'; use one of auto, native, xla"):
        plr.Model(NET, backend="gpu")


def test_an_explanation_places_every_part_and_prints_as_a_table():
    learner = L(by_vectors(3, 2)).named("cells") >> HOST >> L(para.dense(2, 1))
    explanation = plr.Model(learner, backend="xla").explain()
    assert list(explanation.parts) == list(learner.parts)
    assert str(explanation).splitlines() == [
        "xla: it was asked for",
        "  cells/copy, ..., cells/tanh_2 (13 parts)  xla   "
        "merged into a dense layer from R(3) to R(2)",
        "  host                                      host  "
        "called from Python, because JAX cannot trace it",
        "  dense                                     xla   compiled together with its neighbours",
    ]


def test_a_long_explanation_is_cut_short():
    learner = chain([L(para.dense(2, 2)) >> HOST] * 70)
    lines = str(plr.Model(learner).explain()).splitlines()
    assert lines[0].startswith("sweep: 70 runs of boxes between host parts would take XLA too long")
    assert (len(lines), lines[-1]) == (26, "  ... and 116 more lines; see .parts")


def test_small_networks_go_to_the_kernels_unless_the_default_device_is_not_the_cpu(monkeypatch):
    model = plr.Model(NET)
    assert model.explain(batch_size=1, rows=10**6).backend == "native"
    monkeypatch.setattr(choice, "default_platform", lambda: "gpu")
    explanation = model.explain(batch_size=1, rows=10**6)
    assert (explanation.backend, explanation.reason) == ("xla", "JAX's default device is a GPU")


@pytest.mark.slow
def test_a_model_continues_on_another_back_end(tmp_path):
    learner = plr.Backprop(0.01, optimizer="adam")(by_vectors(3, 2))
    X, Y = rows_for(learner, 6)
    plr.Model(learner, backend="xla").fit(X, Y, batch_size=3).save(tmp_path / "model")
    for backend in ("native", "sweep"):
        model = plr.load(tmp_path / "model", backend=backend).fit(X, Y, batch_size=3)
        model.save(tmp_path / "model")
    straight = plr.Model(learner, backend="xla").fit(X, Y, epochs=3, batch_size=3)
    vectors = (learner.to_vector(m.params) for m in (model, straight))
    np.testing.assert_allclose(*vectors, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("compose", [chain, tensor])
def test_thousands_of_scalar_boxes_train_as_one(compose):
    learner = L(compose([para.scale()] * 2100))
    model = plr.Model(learner, params=learner.from_vector(np.ones(2100, "f")))
    model.learn_one(np.ones(learner.dom.size), np.full(learner.cod.size, 2.0))
    np.testing.assert_allclose(learner.to_vector(model.params), 1.1, rtol=1e-6)
    assert model.explain().backend != "sweep"


def test_a_diagram_too_large_to_compile_is_swept():
    explanation = plr.Model(L(tensor([para.dense(1, 1)] * 2000 + [para.bias()]))).explain()
    assert explanation.reason == "2,001 boxes would take XLA too long to compile"


def test_large_edge_lists_are_arguments_of_the_program(x64):
    edges = np.argwhere(np.random.default_rng(0).random((100, 100)) < 0.5)
    learner = L(plr.Implementation("tanh")(plr.NNet.layer(100, 100, edges)))
    model = assert_like_sweep(learner)
    assert model._trainer.now.runner._loop._run._large


@pytest.mark.slow
def test_rows_that_fill_several_buffers(x64, monkeypatch):
    monkeypatch.setattr("paralearn._engine.xla.loop._CHUNK_BYTES", 300)
    assert_like_sweep(NET.named("fresh"), rows=30)
