"""Workbooks and Parquet files, whose cells have types."""

import datetime
import decimal
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from paralearn._readers.options import Format, Roles
from paralearn._readers.sources import read_examples, rows_to_predict
from paralearn._readers.text import Refusal

BODY = [[i / 2, i / 4, "ab"[i % 2]] for i in range(8)]


def sheet(rows, *merges, edits=()):
    """`edits` are replacements in the workbook's XML."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merges:
        book.active.merge_cells(cells)
    book.save("plain.xlsx")
    with zipfile.ZipFile("plain.xlsx") as plain, zipfile.ZipFile("t.xlsx", "w") as edited:
        for name in plain.namelist():
            xml = plain.read(name).decode().replace("<v></v>", "<v/>").replace("<v />", "<v/>")
            for old, new in edits:
                xml = xml.replace(old, new)
            edited.writestr(name, xml)
    return Path("t.xlsx")


def read(path, target="y", **roles):
    return read_examples(Path(path), Format(), Roles(target, **roles))


def predict(path, data):
    return pl.concat(frame for frame, _ in rows_to_predict(Path(path), Format(), data.reading))


def test_a_merged_cell_fills_its_range_but_a_title_or_a_note_does_not():
    rows = [["y by site"], ["site", "x", "y"], *(["NS"[i // 4], *BODY[i][1:]] for i in range(8))]
    data = read(sheet([*rows, [], ["From the survey"]], "A1:C1", "A3:A6", "A7:A10", "A12:C12"))
    assert data.frame["site"].to_list() == list("NNNNSSSS")


@pytest.mark.parametrize(
    ("heading", "merges", "names"),
    [
        ([["Size", None, "y"], ["w", "h"]], ["A1:B1", "C1:C2"], ["Size w", "Size h"]),
        ([["Size", None, "y"], [2019, 2020]], ["A1:B1"], ["Size 2019", "Size 2020"]),
        ([["Size"], ["w", "h", "y"]], ["A1:B1"], ["w", "h"]),
        ([["w", "h", "y"], []], ["A1:A2", "B1:B2", "C1:C2"], ["w", "h"]),
        ([["Size", None, "y"]], ["A1:B1"], ["Size", "Size.1"]),
    ],
)
def test_headings_with_merged_cells(heading, merges, names):
    data = read(path := sheet([*heading, *BODY], *merges))
    assert data.frame.select(names).rows() == [tuple(row[:2]) for row in BODY]
    assert predict(path, data).equals(data.frame)


def test_a_grouped_column_answers_to_its_long_and_its_short_name():
    rows = [["Before", None, "After"], ["x", "y", "x", "z"], *([*row, 1.5] for row in BODY)]
    path = sheet(rows, "A1:B1", "C1:D1")
    assert read(path, "y").target_name == read(path, "before y").target_name == "Before y"


@pytest.mark.parametrize("saved", ["<v/>", "<v>0</v>"])
def test_a_formula_with_no_value_is_refused_by_cell_where_it_is_used(saved):
    data = read(sheet([["x", "z", "y"], *BODY]))
    path = sheet([["x", "z", "y"], *BODY, [1, "=A10*2", "a"]], edits=[("<v/>", saved)])
    for attempt in (lambda: read(path), lambda: predict(path, data)):
        with pytest.raises(Refusal, match="cell B10: its formula has no saved value"):
            attempt()
    assert len(read(path, ignore=("z",)).frame) == 9


def test_saved_values_escapes_and_strict_workbooks_are_read():
    edits = [
        ("<v/>", "<v>2</v>"),
        ("schemas.openxmlformats.org/spreadsheetml/2006", "purl.oclc.org/ooxml/spreadsheetml"),
        ("schemas.openxmlformats.org/officeDocument/2006", "purl.oclc.org/ooxml/officeDocument"),
    ]
    rows = [["x", "z_x000D_", "y"], *(["=1+1", "a_x0020_b", row[2]] for row in BODY)]
    assert read(sheet(rows, edits=edits)).frame.row(0, named=True) == {"x": 2, "z": "a b"}


def test_a_workbook_and_its_export_are_read_alike():
    rows = [[datetime.timedelta(hours=25 + i), i / 10, "ab"[i % 2]] for i in range(8)]
    book = sheet([["lap", "share", "y"], *rows])
    lines = (f"{25 + i}:00:00,{10 * i}%,{'ab'[i % 2]}\n" for i in range(8))
    Path("t.csv").write_text("lap,share,y\n" + "".join(lines))
    for trained, other in ((book, "t.csv"), ("t.csv", book)):
        data = read(trained)
        np.testing.assert_allclose(predict(other, data).to_numpy(), data.frame.to_numpy())


def frame(**columns):
    return pd.DataFrame({"x": np.arange(8) / 2, "y": list("abababab"), **columns})


@pytest.mark.parametrize("name", [None, "visit"])
def test_a_saved_index_is_no_feature(name):
    frame().set_axis(pd.Index([9, 4, 7, 1, 30, 2, 8, 5], name=name)).to_parquet("t.parquet")
    assert read("t.parquet").frame.columns == ["x"]
    name = name or "__index_level_0__"
    assert read("t.parquet", numeric=(name,)).frame[name][0] == 9


@pytest.mark.parametrize("step", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "D", "min"])
def test_a_period_is_its_start(step):
    periods = pd.period_range("1969-11-20", periods=8, freq=step)
    frame(when=periods).to_parquet("t.parquet")
    assert read("t.parquet").frame["when"].to_list() == periods.start_time.to_pydatetime().tolist()


@pytest.mark.parametrize("start", ["2024-01-01T10:00+05:30", "2024-01-01T01:00-03:30"])
def test_any_time_zone_is_read(start):
    frame(when=pd.date_range(start, periods=8)).to_parquet("t.parquet")
    assert read("t.parquet").frame["when"][0] == datetime.datetime(2024, 1, 1, 4, 30)


def test_vectors_are_read_and_must_keep_their_length():
    vectors = [None, *([i, 0.5] for i in range(7))]
    frame(v=vectors, ragged=[[1] * i for i in range(8)]).to_parquet("t.parquet")
    data = read("t.parquet")
    assert data.frame["v"].to_list() == vectors and "uneven length: 'ragged'" in str(data.notes)
    Path("t.csv").write_text("x,v\n1,[3. 0.5]\n")
    assert predict("t.csv", data)["v"].to_list() == [[3, 0.5]]
    frame(v=[[1.0, 2.0, 3.0]] * 8).to_parquet("t.parquet")
    with pytest.raises(Refusal, match=r"row 1, column 'v'.* not a vector of 2 finite numbers"):
        predict("t.parquet", data)


def test_a_column_that_cannot_be_read_is_named_and_matters_only_if_it_is_used():
    frame(vast=[decimal.Decimal(10**50)] * 8).to_parquet("t.parquet")
    with pytest.raises(Refusal, match=r"column 'vast': it cannot be read.*--ignore"):
        read("t.parquet")
    assert len(predict("t.parquet", read("t.parquet", ignore=("vast",)))) == 8
