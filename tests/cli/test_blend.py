"""The default model for a table, from end to end."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score

import paralearn as plr
from paralearn._cli.dataset import training_set
from paralearn._readers.options import Format, Roles

pytestmark = pytest.mark.slow
TRAIN = "train t.csv --target kept --epochs 4"


def orders(rows=300):
    rng = np.random.default_rng(0)
    price, city = rng.normal(100, 20, rows).round(2), rng.choice(["Oslo", "Lima", "?"], rows)
    table = {"price": price, "city": city, "noise": rng.random(rows).round(3)}
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(700, size=rows), "D")
    table |= {"day": days.strftime("%d/%m/%Y"), "kept": ((price > 100) != (city == "Oslo")) * 1}
    return pd.DataFrame(table)


def test_it_trains_reports_and_predicts_on_a_raw_dataframe(paralearn):
    (table := orders()).to_csv("t.csv", index=False)
    result = paralearn.json(f"{TRAIN} --out m --report r.html")
    assert result["scores"]["model"]["auc"] > 0.95 > result["scores"]["linear"]["auc"]
    assert sum(member["weight"] for member in result["members"]) == pytest.approx(1)
    assert {"widths", "rule", "step", "batch_size"} < result["settings"].keys()
    page = Path("r.html").read_text(encoding="utf-8")
    ranked = re.findall(r"<td>(\w+)</td>", page.partition("Which columns matter")[2])
    assert set(ranked[:2]) == {"price", "city"} and "<td>wave network</td>" in page
    assert "wave network" in paralearn("show m --out d.svg").stdout

    paralearn("predict m t.csv --out p.csv")
    model, written = plr.load("m"), pd.read_csv("p.csv")
    assert accuracy_score(table["kept"], model.predict(table.iloc[:, ::-1])) > 0.9
    np.testing.assert_allclose(model.predict_proba(table), written.iloc[:, 1:], atol=1e-5)


def test_it_resumes_to_the_same_model(paralearn, monkeypatch):
    (table := orders()).to_csv("t.csv", index=False)
    paralearn(f"{TRAIN} --out whole")
    fit = plr.Model.fit

    def two_epochs(model, *rows, epochs, **options):
        fit(model, *rows, epochs=2, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(plr.Model, "fit", two_epochs)
        paralearn(f"{TRAIN} --out m", 130)
    assert "in epoch 3" in paralearn(f"{TRAIN} --out m").stdout
    np.testing.assert_array_equal(*(plr.load(m).predict_proba(table) for m in ("m", "whole")))


def test_text_and_numbers_add_up_and_weights_count_in_the_scores(paralearn):
    rng, words = (
        np.random.default_rng(0),
        ["the", "a", "very", "quite", "box", "lid", "came", "was"],
    )
    good, size = rng.random(400) < 0.5, rng.normal(size=400).round(3)
    reviews = [" ".join([*rng.choice(words, 6), "lovely" if own else "broken"]) for own in good]
    table = pd.DataFrame({"review": reviews, "size": size, "w": rng.integers(1, 4, 400)})
    (table := table.assign(stars=2 * good + size)).to_csv("t.csv", index=False)
    result = paralearn.json(
        "train t.csv -t stars --weight-column w --epochs 4 -o m --report r.html"
    )
    assert result["features"] == {"review": "text", "size": "number"}
    assert result["scores"]["model"]["r2"] > 0.9
    test = table.iloc[training_set(Path("t.csv"), Format(), Roles("stars")).rows.test]
    misses = abs(plr.load("m").predict(test) - test["stars"])
    assert result["scores"]["model"]["mae"] == pytest.approx(np.average(misses, weights=test["w"]))


def test_cells_spelled_as_in_the_file_predict_the_same_in_python(paralearn):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(900, size=60), "D")
    table = {"day": days.strftime("%m/%d/%y"), "month": days.strftime("%b-%y")}
    table |= {"price": [f"${n:,}" for n in rng.integers(5000, size=60)], "y": rng.random(60)}
    table |= {"share": [f"{n}%" if n > 5 else "n/a" for n in rng.integers(99, size=60)]}
    pd.DataFrame(table).to_csv("t.csv", index=False)
    kinds = paralearn.json("train t.csv -t y --widths 4 --epochs 2 -o m")["features"]
    assert kinds == {"day": "date", "month": "date", "price": "number", "share": "number"}
    paralearn("predict m t.csv -o p.csv")
    model, raw, written = plr.load("m"), pd.read_csv("t.csv"), pd.read_csv("p.csv")["prediction"]
    np.testing.assert_allclose(model.predict(raw), written, atol=1e-5)
    # One row cannot show that the month comes first, but the model knows.
    row = int(np.argmax((days.day < 13) & (days.day != days.month)))
    assert model.predict_one(raw.iloc[row]) == pytest.approx(written[row], abs=1e-5)
    with pytest.raises(ValueError, match="X, row 0, column 'price': 'cheap' is not a number"):
        model.predict(raw.assign(price="cheap"))
