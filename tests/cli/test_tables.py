"""Tables as people save them. Nothing here trains."""

import csv
import datetime
import gzip
import io
import re
import unicodedata
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest

from paralearn._cli.dataset import training_set
from paralearn._cli.readers import limits, sources, table
from paralearn._cli.readers.dates import read_dates
from paralearn._cli.readers.numbers import read_numbers
from paralearn._cli.readers.options import Format, Roles
from paralearn._cli.readers.text import Refusal
from paralearn._cli.split import split_rows

HEADER = ["order_id", "placed_on", "price", "weight_kg", "city", "outcome"]
ROWS = [
    [
        700 + i,
        datetime.date(2023, 1, 1) + datetime.timedelta(17 * i),
        990.25 + 311 * (i * 7 % 30),
        None if i % 9 == 4 else 1.125 + i % 7,
        ["Oslo", "New York", "Zürich"][i % 3],
        ["kept", "sent back"][i * i % 5 % 2],
    ]
    for i in range(30)
]


def text(rows=ROWS, header=HEADER, cell=str, missing="", **dialect):
    file = io.StringIO()
    writer = csv.writer(file, **{"lineterminator": "\n", **dialect})
    writer.writerow(header)
    writer.writerows([missing if v is None else cell(v) for v in row] for row in rows)
    return file.getvalue()


def write(content, name="t.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


def read(content, target="outcome", form=None, **roles):
    return training_set(write(content), form or Format(), Roles(target, **roles))


def rows_to_predict(path, form, inputs, keep=()):
    rows = sources.rows_to_predict(path, form, inputs.reading, keep)
    return Encoded([(inputs.encode(frame), kept) for frame, kept in rows], rows.notes)


class Encoded(list):
    def __init__(self, chunks, notes):
        super().__init__(chunks)
        self.notes = notes


def numbers_as(pattern, marks=",."):
    table = str.maketrans(",.", marks)
    return lambda v: pattern.format(v).translate(table) if isinstance(v, float) else str(v)


def dates_as(pattern):
    return lambda v: v.strftime(pattern) if isinstance(v, datetime.date) else str(v)


def workbook(*above, notes_first=False):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in (*above, HEADER, *ROWS):
        book.active.append([None, *row] if above else row)
    book.create_sheet("Notes", 0 if notes_first else 1).append(["Exported", "today"])
    book.save(file)
    return file.getvalue()


def parquet():
    file = io.BytesIO()
    frame = pl.DataFrame(ROWS, schema=HEADER, orient="row")
    frame.with_columns(pl.col("city").cast(pl.Categorical), tags=[1, 2]).write_parquet(file)
    return file.getvalue()


SAVED = {
    "semicolons": lambda: text(delimiter=";"),
    "tabs": lambda: text(delimiter="\t"),
    "decimal commas": lambda: text(cell=numbers_as("{}", ".,"), delimiter=";"),
    "quoted decimal commas": lambda: text(cell=numbers_as("{}", ".,")),
    "thousands commas": lambda: text(cell=numbers_as("{:,}")),
    "thousands points": lambda: text(cell=numbers_as("{:,}", ".,"), delimiter=";"),
    "thousands spaces": lambda: text(cell=numbers_as("{:,}", "\u00a0,"), delimiter="\t"),
    "currency": lambda: text(cell=numbers_as("${:,}")),
    "bom": lambda: text().encode("utf-8-sig"),
    "utf-16": lambda: text(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "utf-16 unmarked": lambda: text().encode("utf-16-be"),
    "windows-1252": lambda: text().encode("cp1252"),
    "decomposed": lambda: unicodedata.normalize("NFD", text()),
    "cr": lambda: text(lineterminator="\r"),
    "gzip": lambda: gzip.compress(text().encode()),
    "title": lambda: "Outcome\nExported 2024-01-01, by hand\n\n" + text(),
    "title with quotes": lambda: '"Big" orders of 5" disks\n' + text(),
    "sep line": lambda: "sep=;\n" + text(delimiter=";"),
    "empty rows": lambda: text().replace("\n", "\n\n,,,,,\n  \n", 3),
    "totals": lambda: text() + "Total,,1,2,,\n",
    "footnotes": lambda: text() + "\nSource: the shop\nPrices in dollars,,,,,\n",
    "spaces around quotes": lambda: text(quoting=csv.QUOTE_ALL).replace('","', '" , "'),
    "spaces": lambda: text().replace(",", " , "),
    "upper case": lambda: text().upper(),
    "mixed case": lambda: text().replace("kept", "KEPT", 2).replace("Oslo", "oslo ", 3),
    "header words": lambda: text(header=[n.replace("_", " ").title() for n in HEADER]),
    "column order": lambda: text([row[::-1] for row in ROWS], HEADER[::-1]),
    "row index": lambda: text([[i, *row] for i, row in enumerate(ROWS)], ["", *HEADER]),
    "trailing separator": lambda: text(lineterminator=",\n"),
    **{m: lambda m=m: text(missing=m) for m in ("NA", "n/a", "NaN", "null", "?", "-", "#N/A")},
    **{
        p: lambda p=p: text(cell=dates_as(p))
        for p in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%Y/%m/%d 00:00")
    },
    "xlsx": workbook,
    "xlsx with a title": lambda: workbook(["Orders"], [], notes_first=True),
    "parquet": parquet,
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_clean_rows(way):
    clean, saved = read(text()), read(SAVED[way]())
    assert [f.kind for f in saved.inputs.features] == ["category", "date", "number", "number"]
    for mine, theirs in zip((*clean.x, *clean.y), (*saved.x, *saved.y), strict=True):
        np.testing.assert_array_equal(mine, theirs)
    chunks = [
        [x for x, _ in rows_to_predict(write(content), Format(), clean.inputs)]
        for content in (text(), SAVED[way]())
    ]
    np.testing.assert_array_equal(*chunks)


def column(*cells):
    return table.Column("c", pl.Series(cells), "line", np.arange(len(cells)))


@pytest.mark.parametrize(
    ("cell", "point", "comma"),
    [
        ("1,234", 1234, 1.234),
        ("1.234", 1.234, 1234),
        ("0,123", None, 0.123),
        ("1,234.5", 1234.5, None),
        ("1.234.567", None, 1234567),
        ("12,34,567", 1234567, None),
        ("1'234.5", 1234.5, None),
        ("1 234,5", None, 1234.5),
        ("(12)", -12, -12),
        ("12-", -12, -12),
        ("−１２", -12, -12),
        ("-€1,5", None, -1.5),
        ("2,5E-3", None, 0.0025),
        ("12 kg", 12, 12),
        *((bad, None, None) for bad in ("1,2,3", "1 2", "(12", "--1", "1-2", "inf", "1e999")),
    ],
)
def test_numbers(cell, point, comma):
    found = read_numbers(column(cell)).values
    np.testing.assert_array_equal(
        [found["point"][0], found["comma"][0]], np.array([point, comma], float)
    )


@pytest.mark.parametrize(
    ("cell", "day_first", "month_first"),
    [
        ("02/01/1970", 1, 31),
        ("13/01/70", 12, None),
        ("1/13/1970 6:00 PM", None, 12.75),
        ("02.01.1970", 1, 1),
        ("Fri, 2 Jan 1970", 1, 1),
        ("1970-01-02T06:00:00+06:00", 1, 1),
        ("1970-01-02 12:00:00.000Z", 1.5, 1.5),
        ("1970-02", 31, 31),
        ("06:00", 0.25, 0.25),
        *((bad, None, None) for bad in ("May", "12", "1970-13-01", "30/02/1970", "1.2.3", "25:00")),
    ],
)
def test_dates(cell, day_first, month_first):
    found = read_dates(column(cell)).values
    np.testing.assert_array_equal(
        [found["dmy"][0], found["mdy"][0]], np.array([day_first, month_first], float)
    )


def two_columns(cells, separator=";", name="a"):
    lines = [f"{cell}{separator}{'xy'[i % 2]}\n" for i, cell in enumerate(cells)]
    return f"{name}{separator}outcome\n" + "".join(lines)


def test_an_ambiguous_value_is_refused_until_a_flag_settles_it():
    numbers = two_columns(f"{i},250" for i in range(1, 13))
    with pytest.raises(Refusal, match=r"line 2, column 'a': '1,250' is ambiguous.*--decimal comma"):
        read(numbers)
    low, high = (read(numbers, form=Format(decimal=mark)) for mark in ("comma", "point"))
    assert high.inputs.features[0].mean == pytest.approx(1000 * low.inputs.features[0].mean)

    dates = two_columns(f"01/{i:02}/1970" for i in range(1, 13))
    with pytest.raises(Refusal, match=r"line 3, column 'a': '01/02/1970' is ambiguous.*--dates"):
        read(dates)
    months, days = (read(dates, form=Format(dates=order)) for order in ("dmy", "mdy"))
    assert days.inputs.features[0].trend.mean < 12 < months.inputs.features[0].trend.mean


def edited(line, old, new):
    lines = text().split("\n")
    assert old in lines[line - 1]
    lines[line - 1] = lines[line - 1].replace(old, new, 1)
    return "\n".join(lines)


BROKEN = {
    "t.csv is empty": lambda: "\n \n",
    "column names but no rows": lambda: text([]),
    "no column 'outcome'. Did you mean 'outcom'?": lambda: edited(1, "outcome", "outcom"),
    "columns 3 and 5 are both called 'price'": lambda: edited(1, "city", "price"),
    "line 2, column 'price': 'about 990.25' is not a number": lambda: edited(2, "99", "about 99"),
    "line 2, column 'price': 'inf' is not a number": lambda: edited(2, "990.25", "inf"),
    "line 2, column 'price': '990,25' does not fit": lambda: edited(2, "990.25", '"990,25"'),
    "line 2, column 'placed_on': '2023-02-30' is not a date": lambda: edited(2, "01-01", "02-30"),
    "line 3: it has 7 cells, but the header on line 1 has 6": lambda: edited(3, "New ", "New,"),
    "line 31: it has 5 cells": lambda: text().rpartition(",")[0],
    "line 3: a quotation mark": lambda: edited(3, "New", '"New'),
    "line 7: it is not valid UTF-8": lambda: text().encode().replace(b"705,", b"\xff705,"),
    "only one class, 'kept'": lambda: text().replace("sent back", "kept"),
    "'outcome' has no values": lambda: text([[*row[:-1], None] for row in ROWS]),
    "has 5 examples to learn from": lambda: text(ROWS[:5]),
    "text that seldom repeats": lambda: text([[*r[:-1], f"n{r[0]}"] for r in ROWS]),
    "no column to learn from": lambda: two_columns(["same"] * 12),
    "is not a CSV, TSV, Parquet or xlsx table": lambda: bytes(range(256)) * 9,
    "Parquet file that is cut short": lambda: parquet()[:-20],
    "not an xlsx workbook, or is damaged": lambda: workbook()[:-200],
    "t.csv is cut short or damaged": lambda: gzip.compress(text().encode())[:-30],
    "past the limit of 25,000": lambda: "outcome" + ",c" * limits.COLUMNS + "\n",
    "line 2: a cell is past the limit": lambda: edited(2, "Oslo", "o" * 2**20 + "o"),
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_table_is_refused_with_its_cause(message):
    with pytest.raises(Refusal, match=re.escape(message)) as caught:
        read(BROKEN[message]())
    assert "t.csv" in str(caught.value)


@pytest.mark.parametrize("limit", ["CATEGORIES", "CLASSES", "CELLS", "NUMBERS", "WORKBOOK_BYTES"])
def test_each_limit_refuses(limit, monkeypatch):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(Refusal, match="past the limit of 1"):
        read(workbook())


def test_it_says_what_it_inferred():
    rows = [*ROWS, [*ROWS[0][:-1], "n/a"], [*ROWS[1][:-1], None]]
    content = "Orders\n" + text(rows, cell=numbers_as("{}", ".,"), delimiter=";")
    notes = " ".join(read(content.encode("cp1252")).notes)
    for fact in (
        "Windows-1252 text separated by semicolons",
        "names are on line 2",
        "Left out 2 rows with no 'outcome'",
        "Decimal commas: 'price', 'weight_kg'",
        "Filled in 3 missing values, in 'weight_kg'",
    ):
        assert fact in notes
    assert re.search(r"identifiers[^:]*: 'order_id'", notes)


def test_encoders_see_only_the_training_rows():
    held_out = np.concatenate(split_rows("", np.array([r[-1] != "kept" for r in ROWS]), 0.2, 0)[1:])
    rows = [
        [*row[:2], 1e6 + i / 2, None, "Bergen", row[5]] if i in held_out else row
        for i, row in enumerate(ROWS)
    ]
    inputs = read(text(rows)).inputs
    assert inputs == read(text()).inputs
    prices = [row[2] for i, row in enumerate(ROWS) if i not in held_out]
    price = inputs.features[2]
    assert (price.mean, price.scale) == pytest.approx((np.mean(prices), np.std(prices)))


@pytest.mark.parametrize(
    ("name", "values", "task", "found"),
    [
        ("y", ["-1", "+1", "1.0"] * 10, None, ["-1", "+1"]),
        ("y", [10, 2, 33] * 10, None, ["2", "10", "33"]),
        ("y", ["None", "mild", "NA"] * 10, None, ["mild", "None"]),
        ("y", ["+", "-"] * 15, None, ["+", "-"]),
        ("y", [10, 2, 33] * 10, "regression", None),
        ("y", [0.5, 2.5, 1] * 10, None, None),
        ("y", list(range(30)) * 3, None, None),
        ("label", list(range(30)) * 3, None, [str(i) for i in range(30)]),
        ("y", [0.5, 2.5, 1] * 10, "classification", ["1", "0.5", "2.5"]),
    ],
)
def test_classification_is_told_from_regression(name, values, task, found):
    target = read(text(enumerate(values), ["x", name]), name, task=task).target
    assert getattr(target, "labels", None) == found


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("PassengerId", [i * i for i in range(40)], None),
        ("PASSENGERID", [i * i for i in range(40)], None),
        ("Order No.", [i * i for i in range(40)], None),
        ("customer", range(5000, 5040), None),
        ("email", [f"p{i}@example.com" for i in range(40)], None),
        ("year", range(1980, 2020), "number"),
        ("paid", [i * i for i in range(40)], "number"),
        ("store_id", [3, 8, 9, 12] * 10, "category"),
        ("children", ["0", "1", "2", "3+"] * 10, "category"),
    ],
)
def test_what_a_column_is_taken_for(name, values, kind):
    content = text([[v, i / 7, "xy"[i % 2]] for i, v in enumerate(values)], [name, "z", "outcome"])

    def kind_with(**roles):
        return {f.name: f.kind for f in read(content, **roles).inputs.features}.get(name)

    assert kind_with() == kind
    assert kind_with(categorical=(name,)) == "category"
    assert kind_with(ignore=(name.upper(),)) is None


def test_a_class_that_is_spelled_like_a_missing_value_can_be_kept():
    content = text([[i / 7, ["EU", "NA", "AS"][i % 3]] for i in range(30)], ["x", "outcome"])
    assert "10 rows with no 'outcome'. Took 'NA' to mean no value" in read(content).notes[1]
    assert read(content, labels=("NA",)).target.labels == ["AS", "EU", "NA"]


def test_a_stray_word_among_numbered_classes_names_the_flag():
    content = text([[i / 7, i % 3 if i else "x"] for i in range(30)], ["a", "outcome"])
    with pytest.raises(Refusal, match=r"line 2.*--task classification"):
        read(content)


def test_spaces_inside_a_quoted_label_are_kept():
    content = text().replace("kept", '"5"" , wide" ').replace(",,", ',"" ,')
    assert read(content).target.labels == ['5" , wide', "sent back"]


@pytest.mark.parametrize("last", ["Total,2", "\nEsso Express,"])
def test_a_row_of_a_known_category_is_neither_totals_nor_a_footnote(last):
    rows = [[["Total", "Esso Express", "BP"][i % 3], i / 7, "xy"[i % 2]] for i in range(30)]
    inputs = read(text(rows, ["brand", "a", "outcome"])).inputs
    ((x, _),) = rows_to_predict(write(f"brand,a\nBP,1\n{last}\n"), Format(), inputs)
    assert len(x) == 2


def test_a_last_row_with_other_words_is_not_totals():
    data = read(text([row[4:] for row in ROWS] + [["Total", "kept"]], HEADER[4:]))
    assert sum(map(len, data.y)) == 31


def test_a_lone_column_may_have_decimal_commas():
    inputs = read(two_columns(f"{i},5" for i in range(12))).inputs
    found = [[*rows_to_predict(write(c), Format(), inputs)] for c in ("a\n1,5\n", "a\n1.5\n")]
    np.testing.assert_array_equal(found[0][0][0], found[1][0][0])


def test_rounding_is_not_taken_for_a_columns_spread():
    (feature,) = read(two_columns([0.1, 0.1, ""] * 20)).inputs.features
    assert feature.scale == 1


def test_flags_for_spellings():
    content = two_columns([-999.0, *np.arange(11) / 2])
    assert read(content, form=Format(missing=("-999",))).inputs.features[0].mean > 0
    cased = text().replace("sent back", "KEPT")
    assert read(cased, keep_case=True).target.labels == ["KEPT", "kept"]
    russian = text().replace("Zürich", "Омск").encode("cp1251")
    assert "омск" in read(russian, form=Format(encoding="cp1251")).inputs.features[0].keys
    with pytest.raises(Refusal, match="no column 'outcome'"):
        read(workbook(), form=Format(sheet="notes"))


def test_every_class_keeps_a_training_row_and_its_share():
    groups = np.repeat(np.arange(4), [900, 97, 2, 1])
    train, validation, test = split_rows("", groups, 0.2, seed=3)
    assert sorted([*train, *validation, *test]) == list(range(1000))
    assert np.bincount(groups[train]).all()
    np.testing.assert_allclose(np.bincount(groups[test])[:2], [180, 19.4], atol=1)


def test_an_unseen_category_is_the_average_one():
    data = read(text())
    rows = rows_to_predict(write(text([[*ROWS[0][:4], "Lima", ""]])), Format(), data.inputs)
    ((x, _),) = rows
    np.testing.assert_allclose(x[0, :3], data.x.train[:, :3].mean(axis=0), atol=1e-6)
    assert "1 unseen value of 'city', such as 'Lima'" in rows.notes[-1]


@pytest.mark.parametrize("content", [text, parquet, workbook])
def test_rows_stream_in_chunks(content, monkeypatch):
    inputs = read(text()).inputs
    ((whole, _),) = rows_to_predict(write(content()), Format(), inputs)
    monkeypatch.setattr(table, "CHUNK_ROWS", 8)
    chunks = list(rows_to_predict(Path("t.csv"), Format(), inputs, ["order_id"]))
    assert [len(x) for x, _ in chunks] == [8, 8, 8, 6]
    np.testing.assert_array_equal(np.concatenate([x for x, _ in chunks]), whole)
    assert [cell for _, (ids,) in chunks for cell in ids] == [str(row[0]) for row in ROWS]


def test_another_unit_is_refused_when_predicting():
    inputs = read(two_columns(f"{i}.5 kg" for i in range(12))).inputs
    with pytest.raises(Refusal, match="line 2, column 'a': '3 lb' is unlike the training values"):
        list(rows_to_predict(write("a\n3 lb\n"), Format(), inputs))
    ((x, _),) = rows_to_predict(write('a\n3\n""\n3 kg\n'), Format(), inputs)
    assert x[0] == x[2] != x[1]
