import collections
import errno
import json
import os
import pickle
from pathlib import Path

import filelock
import jax
import numpy as np
import optax
import pytest
import safetensors
import safetensors.numpy

import paralearn as plr
from paralearn import R, para, schedules

DATA = Path(__file__).parents[1] / "data"
X, Y = np.random.default_rng(0).normal(size=(21, 2)), np.arange(21) % 2


def stock():
    sparse = plr.Implementation("tanh")(plr.NNet.layer(2, 3, [(0, 0), (1, 0), (1, 2)]))
    pair = para.tie(para.scale(), para.scale()) @ para.linear([[2.0]])
    first = plr.Backprop(0.1, alpha="mean", optimizer="momentum")(sparse >> pair).named("a <b>")
    rule = plr.Backprop(schedules.Cosine(0.1, 40), "softmax", optimizer="adamw")
    return (
        first >> plr.swap(R(1), R(2)) >> rule(para.dense(3, 2) >> para.dense(2, 2)).freeze("dense")
    )


def counter(state):
    return plr.Learner(R(1), R(1), lambda seed: state, lambda p, a: a, name="mine")


STOCK = stock()
CLIP = optax.chain(optax.clip_by_global_norm(1), optax.adam(0.1))
CODE = plr.Learner(
    R(2), R(2), lambda seed: 0.0, lambda p, a: a + p, lambda p, a, b: p + float(b[0] - a[0]) / 9
) >> plr.Backprop(error="softmax", optimizer=CLIP)(para.dense(2, 2) >> para.dense(2, 2))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.slow
@pytest.mark.parametrize(("f", "given"), [(STOCK, None), (CODE, CODE)], ids=["stock", "own code"])
def test_saving_at_any_step_and_resuming_equals_one_unbroken_run(tmp_path, f, given):
    paths = []

    def save(model):
        paths.append(tmp_path / str(len(paths)))
        model.save(paths[-1])

    options = {"batch_size": 4, "validation": (X, Y), "patience": 9}
    unbroken = plr.Model(f, seed=7).fit(X, Y, epochs=3, callback=save, **options)
    assert len(paths) > 3
    for path in (paths[0], paths[len(paths) // 2]):
        model = plr.load(path, given)
        model.fit(X, Y, epochs=3 - len(model.history), **options)
        assert list(model.params) == list(unbroken.params)
        np.testing.assert_equal(model.params, unbroken.params)
        assert model.history == unbroken.history


@pytest.mark.slow
def test_format_version_1_opens_whole():
    model = plr.load(DATA / "format-1" / "small.safetensors")
    expected = plr.Model(STOCK, seed=3).fit(X, Y, epochs=2, batch_size=4)
    assert model.metadata == {"labels": ["no", "yes"]}
    assert list(model.params) == ["a <b>/sparse", "a <b>/scale", "dense", "dense_2"]
    for trained in (model, expected):
        trained.fit(X, Y, batch_size=4)
    assert len(model.history) == 3
    np.testing.assert_allclose(model.predict(X), expected.predict(X), atol=1e-5)


def test_plain_states_come_back_exactly(path):
    state = {
        ("a", 1): [None, True, 2**80, -0.0, float("inf"), "é\ud800", b"\0", {3}],
        5: collections.Counter("aab"),
        "arrays": (np.float32(2), np.arange(6).reshape(2, 3).T, np.zeros(0), np.array(["x", "yz"])),
    }
    plr.Model(counter(state)).save(path)
    assert repr(plr.load(path, counter(None)).params["mine"]) == repr(state)


def test_a_state_that_needs_pickle_is_refused_by_name_and_the_old_file_is_kept(path):
    path.write_bytes(b"old")
    with pytest.raises(ValueError, match=r"'mine' cannot be saved without pickle.*deque"):
        plr.Model(counter(collections.deque([1]))).save(path)
    assert path.read_bytes() == b"old"
    f = plr.Learner(
        R(1),
        R(1),
        lambda s: collections.deque([1]),
        lambda p, a: a,
        export=list,
        restore=collections.deque,
    )
    plr.Model(f).save(path)
    assert plr.load(path, f).params["learner"] == collections.deque([1])


def test_a_write_that_fails_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full(descriptor):
        raise OSError("disk full")

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="disk full"):
        plr.Model(STOCK).save(path)
    assert [(file, file.read_bytes()) for file in path.parent.iterdir()] == [(path, b"old")]


def test_own_code_needs_the_same_learner(path):
    plr.Model(CODE).save(path)
    with pytest.raises(ValueError, match=r"'learner' has code of its own; pass the learner"):
        plr.load(path)
    with pytest.raises(ValueError, match="other parts or shapes"):
        plr.load(path, STOCK)
    wide, narrow = (
        plr.Backprop()(plr.Para(R(1), R(1), lambda key, n=n: np.ones(n), lambda p, a: a * p[0]))
        for n in (3, 2)
    )
    plr.Model(wide).save(path)
    with pytest.raises(ValueError, match=r"'para' has shape \(3,\).*needs \(2,\)"):
        plr.load(path, narrow)


def rewrite(path, old="", new="", **header):
    with safetensors.safe_open(path, "np") as file:
        metadata = {**file.metadata(), **header}
    assert old in metadata["model"]
    metadata["model"] = metadata["model"].replace(old, new)
    safetensors.numpy.save_file(safetensors.numpy.load_file(path), path, metadata)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p: p.write_bytes(p.read_bytes()[:-5]), "cut short"),
        (lambda p: p.write_bytes(p.read_bytes()[:100]), "cut short"),
        (lambda p: p.write_bytes(b""), "cut short"),
        (lambda p: p.write_bytes(pickle.dumps({"a": list(range(9))})), "not a paralearn model"),
        (lambda p: safetensors.numpy.save_file({"w": np.ones(2)}, p), "not a paralearn model"),
        (lambda p: rewrite(p, format_version="3"), "version, 3, is newer"),
        (lambda p: rewrite(p, model="[" * 10**5), "damaged"),
        (lambda p: rewrite(p, model=json.dumps({"diagram": 1})), "damaged"),
        (lambda p: rewrite(p, "para.dense", "os.system"), "'os.system' is not a stock one"),
        (lambda p: rewrite(p, '"n":3,"m":2', '"n":3,"m":1'), "do not have its type"),
        (lambda p: rewrite(p, '"n":2,"m":3', '"n":1,"m":3'), "out of range"),
        (lambda p: os.truncate(p, 2**32 + 1), "past the limit"),
    ],
)
def test_bad_files_are_refused_with_the_cause(path, spoil, message):
    plr.Model(STOCK).save(path)
    spoil(path)
    with pytest.raises(ValueError, match=message):
        plr.load(path)


def test_a_small_file_cannot_claim_a_huge_model(path):
    plr.Model(plr.Backprop(optimizer="adam")(para.dense(77, 77))).save(path)
    rewrite(path, ":77", ":1000000")
    rewrite(path, "[77]", "[1000000]")
    with pytest.raises(ValueError, match=r"shape \(77, 77\).*needs \(1000000, 1000000\)"):
        plr.load(path)


def test_arrays_come_back_of_their_own_kind_and_layout(path):
    plr.Model(counter([jax.numpy.ones(2), np.ones((2, 3)).T])).save(path)
    on_device, by_column = plr.load(path, counter(None)).params["mine"]
    assert isinstance(on_device, jax.Array)
    assert by_column.flags.f_contiguous


def test_a_float64_model_stays_one_whatever_its_host_parts_keep(x64, path):
    keeper = plr.Learner(R(1), R(1), lambda s: [], lambda p, a: a, lambda p, a, b: [np.float32(a)])
    f = plr.Backprop()(para.dense(2, 1)) >> keeper
    model = plr.Model(f, params=f.from_vector(np.full(3, 0.1))).fit(X, Y)
    model.save(path)
    np.testing.assert_equal(plr.load(path, f).params, model.params)


def test_a_learner_with_other_connections_is_refused(path):
    straight, crossed = (
        plr.Backprop()(plr.Implementation(lambda x: x)(plr.NNet.layer(2, 2, edges)))
        for edges in ([(0, 0), (1, 1)], [(1, 0), (0, 1)])
    )
    plr.Model(straight).save(path)
    with pytest.raises(ValueError, match="'sparse' is wired or tied otherwise"):
        plr.load(path, crossed)


@pytest.mark.slow
def test_format_version_1_opens_with_rules_trees_images_graphs_traces_and_rotations():
    model = plr.load(DATA / "format-1" / "stock.safetensors")
    x, y, predictions = (model.metadata[key] for key in ("X", "Y", "predictions"))
    np.testing.assert_allclose(model.predict(x), predictions, atol=1e-5)
    unbroken = model.metadata["next_loss"]
    assert model.fit(x, y, batch_size=40).history[-1]["loss"] == pytest.approx(unbroken, rel=1e-4)


def test_a_killed_save_s_scratch_file_is_cleared_and_a_living_one_s_is_not(path):
    dead, living = (path.with_name(f".{path.name}.{digit * 8}.tmp") for digit in "01")
    for scratch in (dead, living):
        scratch.write_bytes(b"half")
    with filelock.FileLock(f"{living}.lock"):
        plr.Model(STOCK).save(path)
    assert set(path.parent.glob("*.tmp")) == {living} and not list(path.parent.glob("*00*"))


def test_a_full_disk_names_the_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left on device: '.*/model.safetensors'"):
        plr.Model(STOCK).save(path)


@pytest.mark.parametrize(
    ("leaf", "value", "message"),
    [
        ("['weights']['W']", np.nan, "numbers that are not finite"),
        ("['count']", -3, "a count of -3"),
    ],
)
def test_a_file_with_impossible_numbers_is_refused_by_part(path, leaf, value, message):
    plr.Model(STOCK).save(path)
    with safetensors.safe_open(path, "np") as file:
        header = file.metadata()
    tensors = safetensors.numpy.load_file(path)
    name = next(name for name in tensors if ":dense_2[" in name and name.endswith(leaf))
    safetensors.numpy.save_file(tensors | {name: np.full_like(tensors[name], value)}, path, header)
    with pytest.raises(ValueError, match=f"part 'dense_2' has {message}"):
        plr.load(path)


@pytest.mark.slow
def test_a_file_names_its_fields_so_their_order_is_free(path):
    model = plr.Model(STOCK).fit(X, Y)
    model.save(path)
    with safetensors.safe_open(path, "np") as file:
        header = file.metadata()
    backward = json.loads(header["model"], object_pairs_hook=lambda pairs: dict(reversed(pairs)))
    header["model"] = json.dumps(backward)
    safetensors.numpy.save_file(safetensors.numpy.load_file(path), path, header)
    for learner in (None, STOCK):
        np.testing.assert_equal(plr.load(path, learner).params, model.params)


@pytest.mark.slow
def test_an_optimiser_s_state_in_bfloat16_loads(path):
    f = plr.Backprop(optimizer=optax.adam(0.1, mu_dtype=jax.numpy.bfloat16))(para.dense(2, 2))
    model = plr.Model(f).fit(X, X)
    model.save(path)
    np.testing.assert_equal(plr.load(path, f).fit(X, X).params, model.fit(X, X).params)
