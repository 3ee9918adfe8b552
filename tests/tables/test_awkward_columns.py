"""Columns and rows that are easily misread."""

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

import paralearn as plr
from paralearn import tables

RNG = np.random.default_rng(0)


def encoded(encoder, table):
    return plr.Model(encoder).predict(table)


def test_a_code_is_known_without_the_zeros_in_front_of_it():
    encoder = tables.encode({"zip": ["02134", "00501", "10001"] * 3})
    as_text, as_numbers = ({"zip": codes} for codes in (["02134", "00501"], [2134, 501]))
    np.testing.assert_equal(encoded(encoder, as_numbers), encoded(encoder, as_text))


def test_a_mostly_empty_column_takes_its_kind_from_the_cells_that_it_has():
    assert tables.kinds_of({"promo": [None, "spring"] + [None] * 4000}) == {"promo": "category"}


def test_text_with_no_spaces_is_text():
    texts = ["".join(map(chr, 0x4E00 + RNG.integers(200, size=12))) for _ in range(50)]
    assert tables.kinds_of({"note": texts}) == {"note": "text"}


def test_rows_that_differ_only_inside_a_long_vector_stay_apart():
    vectors = np.zeros((40, 1200))
    vectors[np.arange(40), 500 + np.arange(40) % 2] = 1
    table, y = pd.DataFrame({"vector": list(vectors)}), np.arange(40) % 2
    assert plr.Classifier(hidden=(4,), epochs=20).fit(table, y).score(table, y) == 1


def test_a_table_of_numbers_may_have_a_duration():
    table = pd.DataFrame({"x": RNG.normal(size=40), "wait": pd.to_timedelta(range(40), "s")})
    assert plr.Regressor().fit(table, np.arange(40)).score(table, np.arange(40)) > 0.9


def test_sixty_rows_of_noise_give_no_worse_than_a_constant():
    X, y = RNG.normal(size=(460, 8)), RNG.integers(2, size=460)
    assert log_loss(y[60:], plr.Classifier().fit(X[:60], y[:60]).predict_proba(X[60:])) < 0.75
