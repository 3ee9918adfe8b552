"""Each encoder against its formula, and the ways in which a table may be given."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import paralearn as plr
from paralearn import tables

ROWS = {
    "age": [20.0, 30.0, None, 50.0, 45.0, 31.0],
    "city": ["Oslo", "Lima", "Oslo", None, "Rome", "Oslo"],
    "member": [True, False, True, True, False, True],
    "seen": [datetime.date(2023, 1, 1) + datetime.timedelta(100 * i) for i in range(6)],
    "place": [[float(i), 2.0 * i] for i in range(6)],
}


def encoded(encoder, table):
    return plr.Model(encoder, backend="sweep").predict(table)


def test_numbers_are_standardised_filled_flagged_and_tamed():
    known = np.array([1.0, 2.0, 6.0])
    encoder = tables.numbers({"x": [*known, None]})
    z = (np.array([1, 2]) - known.mean()) / known.std()
    found = encoded(encoder, {"x": [1, np.nan, 1e30]})
    assert_allclose(found, [[z[0], 0], [z[1], 1], [8 + np.log1p(1e6), 0]], rtol=1e-6)


def test_rounding_is_no_spread():
    assert abs(encoded(tables.numbers({"x": [0.1] * 60}), {"x": [0.2]})) == pytest.approx(0.1)


def test_dates_go_round_the_year_and_the_week_in_any_spelling():
    encoder = tables.dates({"d": ROWS["seen"]}, order="dmy")
    spellings = ["2024-03-02", "2/3/2024", datetime.date(2024, 3, 2), np.datetime64("2024-03-02")]
    found = encoded(encoder, {"d": [*spellings, pd.Timestamp("2024-03-02 01:00+01:00")]})
    angles = 2 * np.pi * (datetime.date(2024, 3, 2) - datetime.date(1970, 1, 1)).days
    angles /= np.array([365.2425, 7])
    assert_allclose(found[:, 1:], [[*np.sin(angles), *np.cos(angles)]] * 5, atol=1e-6)


def test_an_unseen_category_is_the_average_and_spellings_meet():
    table = {"c": ["a", "a", "B", "1"]}
    encoder = tables.categories(table)
    assert_allclose(encoded(encoder, table).mean(axis=0), 0, atol=1e-7)
    assert_array_equal(encoded(encoder, {"c": ["new", None]}), 0)
    assert_array_equal(encoded(encoder, {"c": ["A ", "a", "b", 1.0]}), encoded(encoder, table))
    assert_array_equal(encoded(tables.categories(table, keep_case=True), {"c": ["b"]}), 0)


def test_a_row_never_sees_its_own_target_in_a_mean():
    rng = np.random.default_rng(0)
    table, y = {"shop": rng.integers(150, size=600)}, rng.normal(size=600)
    encoder, line = tables.means(table, y), plr.Backprop(0.3)(plr.para.dense(2, 1))
    assert np.corrcoef(encoded(encoder, table)[:, 0], y)[0, 1] > 0.4
    model = plr.Model(encoder >> line, backend="sweep").fit(table, y, 12, batch_size=600)
    assert abs(model.params["dense"]["weights"]["W"][0, 0]) < 0.15


def test_text_agrees_with_tf_idf_on_short_words():
    from sklearn.feature_extraction.text import TfidfTransformer

    # No word has a group of characters, and no pair is in two rows.
    table = {"t": ["up up go", "Go on", "on UP", "up"]}
    wanted = TfidfTransformer(sublinear_tf=True).fit_transform(
        [[2, 1, 0], [0, 1, 1], [1, 0, 1], [1, 0, 0]]
    )
    dense = encoded(tables.text(table, sparse=False), table)
    assert_allclose(dense @ dense.T, (wanted @ wanted.T).toarray(), atol=1e-6)
    row = tables.text(table).implement({}, {"t": "up up go"})
    assert_allclose(dense[0, list(row)], list(row.values()), atol=1e-6)
    assert_array_equal(encoded(tables.text(table, sparse=False), {"t": [None, "zzz"]}), 0)


def test_ramps_pass_back_the_slope_of_their_formula():
    ramps = tables.ramps([[0, 0], [2, 1], [10, 0]], 2)
    assert_allclose(ramps.implement({}, [4, 1]), [4, 1, 0.5, -0.25])
    assert_allclose(ramps.request({}, [4, 1], [3, 1, -0.5, -1.25]), [4 - 1 - 1 / 8, 1])


def test_periodic_features_follow_their_formula():
    f, x = tables.periodic(3, 2, first=2), np.array([0.5, -1, 2], np.float32)
    own = (p := f.init(0))["periodic"]
    waves = np.sin(own["frequency"] * x[:2] + own["phase"]).ravel()
    assert_allclose(f.implement(p, x), [*x, *waves], atol=1e-6)


@pytest.mark.parametrize(
    "form",
    [
        pd.DataFrame,
        pl.DataFrame,
        lambda rows: pd.DataFrame(rows).convert_dtypes().astype({"city": "category"}),
        lambda rows: pl.DataFrame(rows).cast({"city": pl.Categorical, "place": pl.Array(float, 2)}),
        lambda rows: pd.DataFrame(rows).assign(other=1).iloc[:, ::-1],
        lambda rows: pl.DataFrame(rows).to_dicts(),
    ],
)
def test_every_form_of_a_table_is_read_alike(form):
    encoder = tables.encode(ROWS)
    assert_array_equal(encoded(encoder, form(ROWS)), encoded(encoder, ROWS))
    assert tables.kinds_of(form(ROWS)).items() >= tables.kinds_of(ROWS).items()
    assert list(tables.kinds_of(ROWS).values()) == [
        "number",
        "category",
        "number",
        "date",
        "vector",
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"age": [1, "tall"] * 3}, "column 'age' that has 'tall' at row 1, which is not a number"),
        ({"age": [np.inf] * 6}, "column 'age' that has infinity at row 0"),
        ({"seen": ["soon"] * 6}, "'soon' at row 0, which is not a date"),
        ({"place": [[1.0]] * 6}, "not 2 finite numbers"),
        ({"age": [1]}, "unequal"),
        ({"city": "Oslo"}, "the one value 'Oslo'"),
    ],
)
def test_a_bad_cell_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        encoded(tables.encode(ROWS), ROWS | change)


def test_a_row_s_mean_never_sees_the_targets_of_its_group():
    table, y = {"shop": [*"aabbccddee"]}, np.repeat([1.0, 5, 2, 9, 3], 2)
    means = plr.tables.means(table, y, groups=table["shop"])
    rows = means.dom.wires[0].batch(table, np.float32)
    told = plr.protocol.Batch(10, np.float32, training=True, numbers=np.arange(10))
    assert not means.parts["means"].encode(rows, told)[:, 0].any()
    assert plr.Model(means).predict(table)[:, 0].all()


@pytest.mark.parametrize("known", [(True, False), ("yes", "no"), ("1", "0"), ("Y", "N")])
def test_a_yes_or_no_column_takes_any_spelling_of_them(known):
    encoder = tables.categories({"vip": [*known, None]})
    expected = encoded(encoder, {"vip": list(known)})
    for given in [True, False], [1, 0], [1.0, 0.0], ["Yes", "no"], ["TRUE", "FALSE"]:
        assert_array_equal(encoded(encoder, {"vip": given}), expected)


def test_letters_that_are_not_a_yes_and_a_no_stay_letters():
    for letters in ["f", "m"], ["f", "n"], ["f", "t", "x"]:
        assert not encoded(tables.categories({"c": letters}), {"c": [False, 0]}).any()


def test_a_missing_column_is_named_without_its_wire():
    with pytest.raises(ValueError, match=r"^X lacks the column 'city'"):
        encoded(tables.encode(ROWS), {k: v for k, v in ROWS.items() if k != "city"})
