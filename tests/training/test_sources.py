"""Memory-mapped arrays and streams train exactly as arrays in memory do."""

import tracemalloc

import numpy as np
import pytest

import paralearn as plr
from paralearn._training import sources

F = plr.Backprop(error="softmax", optimizer="adam")(plr.para.dense(5, 3))
X = np.random.default_rng(0).normal(size=(203, 5))
Y = np.random.default_rng(1).integers(3, size=203)


def weights(model):
    return F.to_vector(model.params)


def mapped(array, path):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


def batches(size=16):
    return ((X[i : i + size], Y[i : i + size]) for i in range(0, len(X), size))


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(sources, "_WINDOW_NUMBERS", 400)


@pytest.mark.parametrize("shuffle", [False, True])
def test_mapped_arrays_train_as_arrays_do(tmp_path, small_windows, shuffle):
    x = mapped(X, tmp_path / "x.npy")
    expected = plr.Model(F).fit(X, Y, epochs=2, batch_size=16, shuffle=shuffle)
    model = plr.Model(F).fit(x, list(Y), epochs=2, batch_size=16, shuffle=shuffle)
    np.testing.assert_array_equal(weights(model), weights(expected))
    assert model.history == expected.history
    np.testing.assert_allclose(model.predict(x), expected.predict(X), atol=1e-6)
    assert model.loss(x, Y) == pytest.approx(expected.loss(X, Y))


def test_a_flaw_late_in_a_mapped_array_is_found_before_training(tmp_path, small_windows):
    bad = X.copy()
    bad[170, 3] = np.nan
    x, model = mapped(bad, tmp_path / "x.npy"), plr.Model(F)
    for call in (lambda: model.fit(x, Y), lambda: model.predict(x)):
        with pytest.raises(ValueError, match="NaN at row 170, column 3"):
            call()
    with pytest.raises(ValueError, match="X has 203 rows, but Y has 202"):
        model.fit(x, Y[1:])
    np.testing.assert_array_equal(weights(model), weights(plr.Model(F)))


def test_memory_is_flat_in_the_rows_of_a_mapped_array(tmp_path, monkeypatch):
    # JAX frees a buffer of batches when it likes, so one more or fewer must not matter.
    monkeypatch.setattr("paralearn._engine.xla.loop._CHUNK_BYTES", 2**17)
    monkeypatch.setattr(sources, "_WINDOW_NUMBERS", 2**15)
    x = mapped(np.ones((400_000, 5), np.uint8), tmp_path / "x.npy")
    y = mapped(np.zeros(400_000, np.uint8), tmp_path / "y.npy")
    model = plr.Model(F, backend="xla").fit(x[:8000], y[:8000], batch_size=1000)
    peaks = []
    for rows in (40_000, 400_000):
        tracemalloc.start()
        model.fit(x[:rows], y[:rows], batch_size=1000, shuffle=False)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < x.size  # As float32, x would take four times this.


@pytest.mark.parametrize("stream", [batches, list(batches())], ids=["function", "list"])
def test_a_stream_trains_as_arrays_do(stream):
    expected = plr.Model(F).fit(X, Y, epochs=2, batch_size=16, shuffle=False)
    model = plr.Model(F).fit(stream, epochs=2)
    np.testing.assert_allclose(weights(model), weights(expected), atol=1e-6)
    assert [record["rows"] for record in model.history] == [203, 203]


def test_a_bad_batch_is_named_and_the_stream_resumes_there():
    broken = list(batches())
    broken[4] = (X[:16], Y[:15])
    model = plr.Model(F)
    with pytest.raises(ValueError, match="batch 4 of the stream: X has 16 rows, but Y has 15"):
        model.fit(broken)
    np.testing.assert_array_equal(weights(model), weights(plr.Model(F).fit(broken[:4])))
    np.testing.assert_array_equal(weights(model.fit(batches())), weights(plr.Model(F).fit(batches)))


def test_streams_that_cannot_serve_are_refused():
    with pytest.raises(ValueError, match="lasts for one epoch"):
        plr.Model(F).fit(batches(), epochs=2)
    with pytest.raises(ValueError, match="no rows"):
        plr.Model(F).fit(iter([]))
    with pytest.raises(ValueError, match="Y is missing"):
        plr.Model(F).fit(X)
    with pytest.raises(ValueError, match="Y is missing"):
        plr.Model(F).fit(X.tolist())
