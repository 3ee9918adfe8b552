"""Which rows are held out, and how they are weighed."""

import numpy as np
import pandas as pd

import paralearn as plr

RNG = np.random.default_rng(0)


def test_copies_of_a_message_stay_on_one_side(paralearn):
    texts = [" ".join(f"w{i}" for i in RNG.integers(900, size=6)) for _ in range(100)]
    table = pd.DataFrame({"message": texts, "kind": RNG.choice(["a", "b"], 100)})
    pd.concat([table, table]).to_csv("t.csv", index=False)
    notes = paralearn.json("train t.csv -t kind -o m --widths 0 --epochs 1")["notes"]
    assert any("100" in note and "cop" in note for note in notes), notes


def test_a_time_column_keeps_the_file_s_spelling_and_balance_is_refused_with_weights(paralearn):
    days = pd.date_range("2020-01-01", periods=60).strftime("%Y-%m-%d")
    table = pd.DataFrame({"Date": days, "x": 1 + RNG.random(60), "kind": ["a", "b"] * 30})
    table.to_csv("t.csv", index=False)
    paralearn("train t.csv -t kind -o m --widths 0 --epochs 1 --time-column date")
    assert set(plr.load("m").predict(table)) <= {"a", "b"}
    refusal = paralearn.refusal("train t.csv -t kind -o m --balance --weight-column x")
    assert "Put the balance in the weights" in refusal
