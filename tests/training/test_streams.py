"""Streams of dictionaries, whose columns, categories and classes arrive as they go."""

import gc
import sys

import numpy as np
import pandas as pd
import pytest

import paralearn as plr
from paralearn import para, tables
from paralearn._engine.native.one_row import NativeRow

RNG = np.random.default_rng(0)
ROWS = [{"size": 50 + 9 * RNG.normal(), "pet": "ab"[i % 2]} for i in range(12)]
ROWS[5:] = [{"late": i, **row} for i, row in enumerate(ROWS[5:])]
ROWS[8]["size"] = None
LABELS = ["x", "y"] * 4 + ["z"] * 4


def classifier(error="softmax", width=5):
    line = plr.Backprop(0.1, error)(para.dense(width, 3))
    return plr.Model(tables.arriving(width) >> line >> tables.arriving_labels(3))


def test_numbers_are_scaled_by_their_weighted_past_and_newcomers_take_the_next_slot():
    model, weights = plr.Model(tables.arriving(5)), 1 + np.arange(12) % 3
    for row, weight in zip(ROWS, weights, strict=True):
        model.learn_one(row, np.zeros(5), weight)
    table = pd.DataFrame(ROWS).iloc[np.arange(12).repeat(weights)]
    size, late = ((3 - table[k].mean()) / table[k].std(ddof=0) for k in ("size", "late"))
    row = {"late": 3, "pet": "b", "size": 3, "unknown": 7}
    np.testing.assert_allclose(model.predict_one(row), [size, 0, 1, late, 0], rtol=1e-5)
    np.testing.assert_equal(model.predict_one({"pet": "c", "size": np.nan}), np.zeros(5))


@pytest.mark.slow
@pytest.mark.parametrize("error", ["softmax", "quadratic"])
def test_learn_one_equals_batches_of_one_also_across_a_save(error, tmp_path):
    single, batched = classifier(error), classifier(error)
    assert single.predict_one(ROWS[0]) is None
    for i, (row, label) in enumerate(zip(ROWS, LABELS, strict=True)):
        single.learn_one(row, label)
        if i == 6:
            single.save(tmp_path / "m")
            single = plr.load(tmp_path / "m")
    batched.fit(ROWS, LABELS, batch_size=1, shuffle=False)
    assert single.classes == batched.classes == ["x", "y", "z"]
    expected = batched.predict_proba(ROWS)
    np.testing.assert_allclose(single.predict_proba(pd.DataFrame(ROWS)), expected, atol=1e-5)
    assert [single.predict_one(row) for row in ROWS] == ["xyz"[i] for i in expected.argmax(axis=1)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row", "label", "message"),
    [
        (
            {"new": 1, "size": np.inf},
            "x",
            "'arriving': its input has infinity in the column 'size'",
        ),
        ({"size": [1]}, "x", r"has \[1\] in the column 'size'"),
        ({"new": 1}, "w", "'w' is one more than its 3 classes"),
        ({"new": 1}, None, "a label is text"),
    ],
)
def test_a_bad_example_changes_nothing(row, label, message):
    model = classifier().fit(ROWS, LABELS)
    before = model.params
    with pytest.raises(ValueError, match=message):
        model.learn_one(row, label)
    np.testing.assert_equal(model.params, before)


def test_running_out_of_slots_is_said_once():
    model = classifier(width=2)
    with pytest.warns(UserWarning, match=r"\('pet', 'b'\) and every later") as said:
        for row, label in zip(ROWS, LABELS, strict=True):
            model.learn_one(row, label)
    assert len(said) == 1


def test_an_estimator_learns_alike_from_one_row_in_any_form():
    X, y = RNG.integers(9, size=(6, 3)), RNG.normal(size=6)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    forms = [
        lambda i: X[i : i + 1].astype(float),
        lambda i: X[i : i + 1],
        lambda i: X[i : i + 1].tolist(),
        lambda i: frame[i : i + 1],
        lambda i: frame[i : i + 1][["c", "a", "b"] if i else ["a", "b", "c"]],
    ]
    answers = []
    for row in forms:
        regressor = plr.Regressor(hidden=(4,))
        for i in range(5):
            regressor.partial_fit(row(i), y[i : i + 1])
        answers.append(regressor.predict(row(5)))
    np.testing.assert_allclose(answers, answers[:1] * 5, rtol=1e-6)


def test_a_number_whose_square_overflows_is_refused():
    model = classifier().learn_one({"size": 1.0}, "x")
    with pytest.raises(ValueError, match="too large a number in the column 'size'"):
        model.learn_one({"size": 1e200}, "x")


@pytest.mark.parametrize("stepped", [False, True])
def test_ctrl_c_leaves_the_ends_and_the_middle_at_the_same_row(stepped, monkeypatch):
    model, twin = (classifier().learn_one(ROWS[0], "x") for _ in range(2))
    step = NativeRow._step

    def interrupted(row):
        if stepped:
            step(row)
        raise KeyboardInterrupt

    if stepped:
        twin.learn_one(ROWS[1], "y")
    monkeypatch.setattr(NativeRow, "_step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.learn_one(ROWS[1], "y")
    np.testing.assert_equal(model.params, twin.params)


@pytest.mark.filterwarnings("ignore:all 5 slots")
def test_memory_stays_bounded_when_every_row_brings_new_columns_and_categories():
    model, held = classifier(), []
    for lap in range(3):
        for i in range(1500 * lap, 1500 * (lap + 1)):
            row = {f"column {i}": i, "user": str(i), "size": i % 7}
            model.learn_one(row, "xyz"[i % 3]).predict_one(row)
        gc.collect()
        held.append(sys.getallocatedblocks())
    assert held[2] - held[1] < 200
