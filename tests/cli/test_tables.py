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

from paralearn._readers import limits, table
from paralearn._readers.dates import read_dates
from paralearn._readers.numbers import read_numbers
from paralearn._readers.options import Format, Roles
from paralearn._readers.sources import read_examples, rows_to_predict
from paralearn._readers.text import Refusal, label_key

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
    return read_examples(write(content), form or Format(), Roles(target, **roles))


def predict(content, data, form=None):
    """The rows as they are read for a model that was trained on `data`, and the notes."""
    rows = rows_to_predict(write(content), form or Format(), data.reading)
    return pl.concat(frame for frame, _ in rows), " ".join(rows.notes)


def classes(data):
    return [spellings[0] for spellings in data.target.spellings]


def kinds(data):
    return {field.name: field.kind for field in data.reading.fields}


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
    frame.with_columns(pl.col("city").cast(pl.Categorical), tags=pl.struct("city")).write_parquet(
        file
    )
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
    "a note with no gap": lambda: text() + "(30 rows in all)\n```\n",
    "spaces around quotes": lambda: text(quoting=csv.QUOTE_ALL).replace('","', '" , "'),
    "spaces": lambda: text().replace(",", " , "),
    "upper case": lambda: text().upper(),
    "mixed case": lambda: text().replace("kept", "KEPT", 2).replace("Oslo", "oslo ", 3),
    "header words": lambda: text(header=[n.replace("_", " ").title() for n in HEADER]),
    "column order": lambda: text([row[::-1] for row in ROWS], HEADER[::-1]),
    "row index": lambda: text([[i, *row] for i, row in enumerate(ROWS)], ["", *HEADER]),
    "row names": lambda: text([[f"r{i}", *row] for i, row in enumerate(ROWS)]),
    "row names as R writes them": lambda: text(
        [[i, *row] for i, row in enumerate(ROWS)],
        missing="NA",
        delimiter=" ",
        quoting=csv.QUOTE_ALL,
    ),
    "comments": lambda: "# a, b, c, d, e, outcome\n" * 150 + text().replace("\n7", '\n#x,"y\n7', 3),
    "header as a comment": lambda: "# " + text([row[::-1] for row in ROWS], HEADER[::-1]),
    "empty last cells omitted": lambda: text(
        [[*row[:3], *row[4:], row[3]] for row in ROWS], [*HEADER[:3], *HEADER[4:], HEADER[3]]
    ).replace(",\n", "\n"),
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


@pytest.mark.slow
@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_clean_rows(way):
    clean, saved = read(text()), read(SAVED[way]())
    city, day, price, weight = (cells.to_list() for cells in saved.frame)
    assert [label_key(name) for name in city] == [row[4].lower() for row in ROWS]
    assert [moment.date() for moment in day] == [row[1] for row in ROWS]
    assert [price, weight] == [[row[2] for row in ROWS], [row[3] for row in ROWS]]
    assert [saved.target.keys[code] for code in saved.target.codes] == [row[5] for row in ROWS]
    assert predict(SAVED[way](), clean)[0].equals(clean.frame)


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
        *(
            (bad, None, None)
            for bad in ("1,2,3", "1 2", "(12", "--1", "1-2", "inf", "1e999", "1.jpg")
        ),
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
        *(
            (month, 31, 31)
            for month in ("Feb-70", "1970 Feb", "February 1970", "70-Feb", "1970M02")
        ),
        *((quarter, 90, 90) for quarter in ("1970 Q2", "1970Q2", "Q2 1970")),
        ("1970-W02", 4, 4),
        ("Fri Jan  2 06:00:00 1970", 1.25, 1.25),
        ("Fri Jan 02 01:00:00 EST 1970", 1.25, 1.25),
        ("Fri Jan 02 1970 07:00:00 GMT+0100 (CET)", 1.25, 1.25),
        ("02/Jan/1970:04:00:00 -0200", 1.25, 1.25),
        ("1970-01-02 15:00 Asia/Tokyo", 1.25, 1.25),
        ("1970-01-02 08:00 UTC+2", 1.25, 1.25),
        ("January 2nd, 1970 at 12:00 AM", 1, 1),
        *((bad, None, None) for bad in ("Market 12", "1970-01-02 06:00 Mars/Base", "6:00 sharp")),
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
    assert (low.frame["a"][0], high.frame["a"][0]) == (1.25, 1250)

    dates = two_columns(f"01/{i:02}/1970" for i in range(1, 13))
    with pytest.raises(Refusal, match=r"line 3, column 'a': '01/02/1970' is ambiguous.*--dates"):
        read(dates)
    months, days = (read(dates, form=Format(dates=order)) for order in ("dmy", "mdy"))
    assert (months.frame["a"][1].month, days.frame["a"][1].day) == (2, 2)


def edited(line, old, new):
    lines = text().split("\n")
    assert old in lines[line - 1]
    lines[line - 1] = lines[line - 1].replace(old, new, 1)
    return "\n".join(lines)


BROKEN = {
    "t.csv is empty": lambda: "\n \n",
    "column names but no rows": lambda: text([]),
    "no column 'outcome'. Did you mean 'outcom'?": lambda: edited(1, "outcome", "outcom"),
    "columns 5 and 6 are both called 'outcome'": lambda: edited(1, "city", "outcome"),
    "line 2, column 'price': 'about 990.25' is not a number": lambda: edited(2, "99", "about 99"),
    "line 2, column 'price': 'inf' is not a number": lambda: edited(2, "990.25", "inf"),
    "line 2, column 'price': '990,25' does not fit": lambda: edited(2, "990.25", '"990,25"'),
    "line 2, column 'placed_on': '2023-02-30' is not a date": lambda: edited(2, "01-01", "02-30"),
    "line 3: it has 7 cells, but the header has 6": lambda: edited(3, "New ", "New,"),
    "line 31: it has 5 cells": lambda: text().rpartition(",")[0],
    "line 3, column 'n': '####' is not a number": lambda: edited(3, "701", "####").replace(
        "order_id", "n"
    ),
    "line 3: a quotation mark": lambda: edited(3, "New", '"New'),
    "line 2: it has 3 cells": lambda: "a,outcome\n" + "".join(f"{i},5,x\n" for i in range(9)),
    "'outcome' has no values": lambda: text([[*row[:-1], None] for row in ROWS]),
    "text that seldom repeats": lambda: text([[*r[:-1], f"n{r[0]}"] for r in ROWS]),
    "no column to learn from": lambda: two_columns([""] * 12),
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


@pytest.mark.parametrize("limit", ["CATEGORIES", "CELLS", "WORKBOOK_BYTES"])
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
    data = read(text(enumerate(values), ["x", name]), name, task=task)
    assert (None if isinstance(data.target, np.ndarray) else classes(data)) == found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("PassengerId", [i * i for i in range(40)], None),
        ("PASSENGERID", [i * i for i in range(40)], None),
        ("Order No.", [i * i for i in range(40)], None),
        ("customer", range(5000, 5040), None),
        ("email", [f"p{i}@example.com" for i in range(40)], None),
        ("Nummer", range(1, 41), None),
        ("zip", [10_001 + i % 4 * 977 for i in range(40)], "category"),
        ("ref", [f"{i * 97:05}" for i in range(40)], None),
        ("ref", [f"{1000 + 7 * i}A" for i in range(40)], None),
        ("ref", [f"{'C' * (i % 9 == 0)}{53_000 + 7 * i}" for i in range(40)], None),
        ("ref", [f"{100 + 7 * i}-AB" for i in range(40)], None),
        ("ref", [f"{100 + 7 * i}XY" for i in range(40)], None),
        ("contact", [f"+47{9_000_000 + i * i}" for i in range(40)], None),
        ("file", [f"{1000 + 7 * i}.jpg" for i in range(40)], None),
        ("lines of code", [i * i for i in range(40)], "number"),
        ("voltage", [f"{100 + 7 * i}V" for i in range(40)], "number"),
        ("kiln", range(180, 140, -1), "number"),
        ("ballast", range(20, 60), "number"),
        ("dose (mg)", range(40), "number"),
        ("review", [f"it broke after {i} days" for i in range(40)], "text"),
        ("full name", [f"Ann Lee{i}" for i in range(40)], None),
        ("place", [f"[{i}, 0.5]" for i in range(40)], "vector"),
        ("year", range(1980, 2020), "number"),
        ("paid", [i * i for i in range(40)], "number"),
        ("store_id", [3, 8, 9, 12] * 10, "category"),
        ("children", ["0", "1", "2", "3+"] * 10, "category"),
    ],
)
def test_what_a_column_is_taken_for(name, values, kind):
    content = text([[v, i / 7, "xy"[i % 2]] for i, v in enumerate(values)], [name, "z", "outcome"])

    def kind_with(**roles):
        return kinds(read(content, **roles)).get(name)

    assert kind_with() == kind
    assert kind_with(categorical=(name,)) == "category"
    assert kind_with(ignore=(name.upper(),)) is None


def test_a_class_that_is_spelled_like_a_missing_value_can_be_kept():
    content = text([[i / 7, ["EU", "NA", "AS"][i % 3]] for i in range(30)], ["x", "outcome"])
    assert "10 rows with no 'outcome'. Took 'NA' to mean no value" in read(content).notes[1]
    assert classes(read(content, labels=("NA",))) == ["AS", "EU", "NA"]


def test_a_stray_word_among_numbered_classes_names_the_flag():
    content = text([[i / 7, i % 3 if i else "x"] for i in range(30)], ["a", "outcome"])
    with pytest.raises(Refusal, match=r"line 2.*--task classification"):
        read(content)


def test_spaces_inside_a_quoted_label_are_kept():
    content = text().replace("kept", '"5"" , wide" ').replace(",,", ',"" ,')
    assert classes(read(content)) == ['5" , wide', "sent back"]


@pytest.mark.parametrize("last", ["Total,2", "\nEsso Express,"])
def test_a_row_of_a_known_category_is_neither_totals_nor_a_footnote(last):
    rows = [[["Total", "Esso Express", "BP"][i % 3], i / 7, "xy"[i % 2]] for i in range(30)]
    data = read(text(rows, ["brand", "a", "outcome"]))
    assert len(predict(f"brand,a\nBP,1\n{last}\n", data)[0]) == 2


def test_a_last_row_with_other_words_is_not_totals():
    data = read(text([row[4:] for row in ROWS] + [["Total", "kept"]], HEADER[4:]))
    assert len(data.frame) == 31


def test_a_lone_column_may_have_decimal_commas():
    data = read(two_columns(f"{i},5" for i in range(12)))
    assert [predict(content, data)[0].item() for content in ("a\n1,5\n", "a\n1.5\n")] == [1.5, 1.5]


def test_flags_for_spellings():
    content = two_columns([-999.0, *np.arange(11) / 2])
    assert read(content, form=Format(missing=("-999",))).frame["a"][0] is None
    cased = text().replace("sent back", "KEPT")
    assert classes(read(cased, keep_case=True)) == ["KEPT", "kept"]
    russian = text().replace("Zürich", "Омск").encode("cp1251")
    assert "Омск" in read(russian, form=Format(encoding="cp1251")).frame["city"]
    with pytest.raises(Refusal, match=r"line 4: it is not valid UTF-8 text.*--encoding"):
        read(russian, form=Format(encoding="utf-8"))
    with pytest.raises(Refusal, match="no column 'outcome'"):
        read(workbook(), form=Format(sheet="notes"))


@pytest.mark.parametrize("content", [text, parquet, workbook])
def test_rows_stream_in_chunks(content, monkeypatch):
    data = read(text())
    monkeypatch.setattr(table, "CHUNK_ROWS", 8)
    chunks = list(rows_to_predict(write(content()), Format(), data.reading, ["order_id"]))
    assert [len(x) for x, _ in chunks] == [8, 8, 8, 6]
    assert pl.concat(x for x, _ in chunks).equals(data.frame)
    assert [cell for _, (ids,) in chunks for cell in ids] == [str(row[0]) for row in ROWS]


def test_another_unit_is_refused_when_predicting():
    data = read(two_columns(f"{i}.5 kg" for i in range(12)))
    with pytest.raises(Refusal, match="line 2, column 'a': '3 lb' is unlike the training values"):
        predict("a\n3 lb\n", data)
    assert predict('a\n3\n""\n3 kg\n', data)[0]["a"].to_list() == [3, None, 3]


def test_repeated_names_are_told_apart_by_order():
    data = read("a,a,outcome\n" + "".join(f"{i}.5,{-i}.5,{'xy'[i % 2]}\n" for i in range(9)))
    assert data.frame.row(1, named=True) == {"a": 1.5, "a.1": -1.5}
    assert predict("a,a\n1,2\n", data)[0].row(0) == (1, 2)
    with pytest.raises(Refusal, match="both called 'a'"):
        predict("a,a\n1,2\n", read(two_columns(np.arange(9) / 2)))


def test_a_first_column_may_start_with_a_hash():
    cells = ["#ff0000", "# 1 hit", "#12"] * 4
    assert read(two_columns(cells) + "# The end\n").frame["a"].to_list() == cells


def test_a_quotation_mark_is_text_in_a_tsv_file_unless_it_encloses_a_cell():
    cells = ['"Giant" box', '"open', "tin", '12"', '"two\nlines"', '"a ""b"""'] * 2
    found = read(two_columns(cells, "\t")).frame["a"].to_list()
    assert found == ['"Giant" box', '"open', "tin", '12"', "two\nlines", 'a "b"'] * 2


def test_a_missing_header_is_noticed_and_a_flag_reads_the_file():
    content = "".join(f"{i}.5,{['oak', 'ash'][i % 2]},{i % 5}.25\n" for i in range(12))
    assert "--no-header" in " ".join(read(content, "oak").notes)
    with pytest.raises(Refusal, match="--no-header"):
        read(content, "tree")
    data = read(content, "2", Format(header=False))
    assert len(data.frame) == 12 and classes(data) == ["ash", "oak"]
    assert predict("7,8\n", data)[0].equals(predict("7,oak,8\n", data)[0])
    bare = text().partition("\n")[2]
    assert predict(bare, read(text()), Format(header=False))[0].equals(read(text()).frame)
    years = "land,2019,2020\n" + "".join(f"{'ab'[i % 2]},{i}.5,{i}.25\n" for i in range(9))
    assert "--no-header" not in " ".join(read(years, "land").notes)


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        ("25:10", 1510),
        ("1:02.5", 62.5),
        ("26:00:01", 93_601),
        ("1 day, 2:00:01", 93_601),
        ("-1 days +23:00:00", -3600),
        ("1h 30m", 5400),
        ("2 hours and 5 sec", 7205),
        ("P1DT2M", 86_520),
    ],
)
def test_durations(cell, seconds):
    data = read(two_columns([cell, "99:00", "1 min 1 s"] * 4))
    assert data.frame["a"][:3].to_list() == [seconds, 5940, 61]
    assert predict(f"a;b\n{cell};\n", data)[0].item() == seconds


def test_a_count_is_a_setting_if_the_target_follows_it_without_being_sorted():
    wavy, noise = np.sin(np.arange(40) / 5), np.random.default_rng(0).random(40)
    for y, kind in ((wavy, "number"), (noise, None), (np.sort(noise), None)):
        data = read(text(zip(range(40), noise[::-1], y, strict=True), ["knob", "z", "outcome"]))
        assert kinds(data).get("knob") == kind


def test_a_clock_time_is_a_duration_by_its_name_or_as_the_target():
    data = read(text([[f"{i}:30"] * 3 for i in range(12)], ["opens", "lap time", "outcome"]))
    assert kinds(data) == {"opens": "date", "lap time": "number"}
    assert data.frame["lap time"][1] == data.target[1] == 90


@pytest.mark.parametrize(
    ("trained", "given", "wanted"),
    [
        (["True", "False"], ["yes", "0", "T", "FALSE"], ["True", "False", "True", "False"]),
        (["X", "Y"], ["yes", "y"], ["yes", "Y"]),
        ([0, 1], ["TRUE", "no", "1"], [1, 0, 1]),
        (["02134", "10001"], ["2134", "10,001", "2134.0"], ["02134", "10001", "02134"]),
        (["0.5", "1.5", "big", "huge"], ["0,50", "15e-1"], ["0.5", "1.5"]),
        (["2024-01-31", "never", "soon"], ["31 Jan 2024 00:00"], ["2024-01-31"]),
        ([0.25, 0.5], ["50%"], [0.5]),
        (["AA", "Aa", "aa", "Other"], ["aa", "Aa", "OTHER"], ["aa", "Aa", "Other"]),
        (["1931-05-06", "1960-01-01"], ["20/05/45"], [datetime.datetime(1945, 5, 20)]),
        (["2060-05-06", "2071-01-01"], ["Jan-75"], [datetime.datetime(2075, 1, 1)]),
        (["2020-05-06", "2021-01-01"], ["20240131", "45322"], [datetime.datetime(2024, 1, 31)] * 2),
    ],
)
def test_predict_reads_other_spellings(trained, given, wanted):
    data = read(text([[v, i / 7, "xy"[i % 2]] for i, v in enumerate(trained * 6)], "azy"), "y")
    found, _ = predict(text([[cell, 1] for cell in given], "az", delimiter=";"), data)
    assert found["a"].to_list() == wanted


@pytest.mark.parametrize(
    ("cells", "count"),
    [
        (["AA", "Aa", "aa", "untyped"], 4),
        (["mW", "MW", "kW"], 3),
        (["a", "A", "b"], 3),
        (["m", "M", "f", "F"], 2),
        (["Oslo", "OSLO", "NY", "ny"], 2),
    ],
)
def test_letter_case_is_kept_where_it_is_meant_and_a_merge_is_reported(cells, count):
    data = read(two_columns(cells * 5))
    assert data.frame["a"].n_unique() == count
    assert ("--keep-case" in " ".join(data.notes)) == (count < len(cells))


def test_a_column_may_name_images_beside_the_table():
    Path("set/photos").mkdir(parents=True)
    names = [f"photos/{1000 + i}.jpg" for i in range(12)]
    for name in names:
        Path("set", name).touch()
    data = read_examples(write(two_columns(names), "set/t.csv"), Format(), Roles("outcome"))
    assert kinds(data) == {"a": "image"}
    assert data.frame["a"].to_list() == [str(Path("set", name).absolute()) for name in names]
    with pytest.raises(Refusal, match=r"line 2, column 'a': 'gone.jpg' is not a file"):
        predict("a\ngone.jpg\n", data)
