"""Models that take tables by column name, and answer in the user's own labels."""

import pickle
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import paralearn as plr
from paralearn import tables
from paralearn.protocol import Part, Request

rng = np.random.default_rng(0)
X = pd.DataFrame({"a": rng.normal(size=40), "b": rng.normal(size=40), "c": ["u", "v"] * 20})
LABELS = pd.Series(np.where(X["a"] > 0, "up", "down"), name="way")
ENCODER = tables.encode(X)
NETWORK = plr.Backprop(0.3, "softmax")(plr.para.dense(ENCODER.cod.size, 2))
CLASSIFIER = ENCODER >> NETWORK >> tables.labels(LABELS)
LINE = plr.Backprop(0.1)(plr.para.dense(2, 1))


def test_cutting_off_the_ends_changes_no_step():
    model, p = plr.Model(CLASSIFIER), CLASSIFIER.init(0)
    for i in range(3):
        p = CLASSIFIER.update(p, X.iloc[i].to_dict(), LABELS[i])
    model.learn_one(X.iloc[0].to_dict(), LABELS[0]).learn_one(X.iloc[1], LABELS[1])
    model.fit(X[2:3], LABELS[2:3])
    assert_allclose(CLASSIFIER.to_vector(model.params), CLASSIFIER.to_vector(p), atol=1e-6)
    assert model.predict_one(X.iloc[5]) == CLASSIFIER.implement(p, X.iloc[5].to_dict())
    assert model.explain().backend == plr.Model(NETWORK).explain().backend


def test_a_classifier_answers_in_labels_after_saving(tmp_path):
    def right(y, predicted):
        return np.mean(y == predicted)

    model = plr.Model(CLASSIFIER).fit(X, LABELS, 30, validation=(X, LABELS), metrics=[right])
    assert model.history[-1]["validation_right"] > 0.9 and model.classes == ["down", "up"]
    shares = model.predict_proba(X)
    chosen = shares[np.arange(40), (LABELS == "up").astype(int)]
    assert model.loss(X, LABELS) == pytest.approx(-np.log(chosen).mean(), rel=1e-4)
    model.save(tmp_path / "m")
    for other in (plr.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        reordered = pl.DataFrame(X[["c", "b", "a"]].to_dict("list"))
        assert_array_equal(other.predict(reordered), np.array(["down", "up"])[shares.argmax(1)])
    with pytest.raises(ValueError, match="lacks the column 'b'"):
        model.predict(X.drop(columns="b"))
    with pytest.raises(ValueError, match="Y has 'left' at row 0; the classes are 'down', 'up'"):
        model.fit(X[:1], ["left"])
    assert len(model.fit(iter([(X, LABELS)])).history) == 31


def test_a_quantity_keeps_its_units_and_its_sign():
    y = 1e9 + X["a"].to_numpy()
    model = plr.Model(tables.numbers(X[["a", "b"]]) >> LINE >> tables.quantity(y)).fit(X, y, 60)
    assert_allclose(model.predict(X), y, atol=0.01, rtol=0)
    assert tables.quantity([1, 1000]).implement({}, [-5]) > 0
    assert tables.quantity([-1, 1000]).implement({}, [-5]) < -1
    assert tables.quantity([0, 9], error="poisson").implement({}, [1]) == pytest.approx(np.e)


@dataclass(frozen=True, eq=False)
class Counting(Part):
    seen: list = field(default_factory=list)
    dom, cod, name, encodes = plr.R(2), plr.R(2), "counting", True

    def init(self, seed):
        return {"by": 2.0}

    def forward(self, state, inputs, batch):
        self.seen.append(batch.rows)
        return (inputs[0] * state["by"],), inputs

    def backward(self, state, residual, feedback):
        return state, [Request(residual[0])]


def test_a_frozen_encoder_runs_once_for_each_row_and_keeps_its_state():
    part, x = Counting(), X[["a", "b"]].to_numpy()
    model = plr.Model(plr.Learner.of(part).freeze() >> LINE).fit(x, x[:, 0], epochs=5)
    assert part.seen == [40] and model.params["counting"] == {"by": 2.0}
    bias = model.params["dense"]["weights"]["b"]
    assert_allclose(model.set_states({"counting": {"by": 0.0}}).predict(x), [bias] * 40)
    plr.Model(plr.Learner.of(learning := Counting()) >> LINE).fit(x, x[:, 0], epochs=2)
    assert sum(learning.seen) == 80


def test_a_plain_model_remembers_the_names_of_its_columns(tmp_path):
    plr.Model(LINE).fit(X[["a", "b"]], X["a"], 5).save(tmp_path / "m")
    model = plr.load(tmp_path / "m")
    wanted = model.predict(X[["a", "b"]].to_numpy())
    assert_array_equal(model.predict(X[["c", "b", "a"]]), wanted)
    for row in (X.iloc[0, ::-1], X.iloc[0, ::-1].to_dict()):
        assert_allclose(model.predict_one(row), wanted[0], rtol=1e-6)
    with pytest.raises(ValueError, match="lacks the column 'a', which the model was trained with"):
        model.fit(X[["b", "b"]].set_axis(["b", "z"], axis=1), X["a"])
    first, second = plr.Model(LINE), plr.Model(LINE)
    first.learn_one({"a": 1, "b": 2}, 1).learn_one({"b": 0, "a": 3}, 2)
    second.learn_one([1, 2], 1).learn_one([3, 0], 2)
    assert_array_equal(LINE.to_vector(first.params), LINE.to_vector(second.params))


def test_the_linear_member_adds_up_words_and_numbers():
    rng = np.random.default_rng(0)
    size, word = rng.normal(size=200), rng.choice(["great", "awful"], 200)
    table, y = {"size": size, "note": word.tolist()}, size + (word == "great")
    encoder = plr.tables.encode(table, kinds={"note": "text"}, sparse=True)
    learner = encoder >> plr.tables.blend(encoder, table, members=["linear"])
    model = plr.Model(learner).fit(table, y, epochs=15, batch_size=200)
    np.testing.assert_allclose(model.predict(table)[:, 0], y, atol=0.05)
