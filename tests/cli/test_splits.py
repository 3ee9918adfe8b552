"""Which rows are held out. Nothing here trains."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

from paralearn._cli.dataset import training_set
from paralearn._cli.recipe import Recipe, Sampling
from paralearn._cli.split import split_rows
from paralearn._readers.options import Format, Roles
from paralearn._readers.text import Refusal

rng = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "a": rng.random(200).round(3),
        "b": rng.random(200).round(3),
        "year": rng.integers(2000, 2020, 200),
        "site": [f"s{i % 20}" for i in range(200)],
        "y": rng.choice(["up", "down"], 200),
    }
)


def read(table, recipe=None, **by):
    table.write_csv("t.csv")
    return training_set(
        Path("t.csv"), Format(), Roles("y"), recipe or Recipe(step=1), Sampling(**by)
    )


def test_each_class_is_held_out_in_its_share_but_keeps_a_row():
    classes = np.repeat([0, 1, 2], [150, 49, 1])
    train, validation, test = split_rows("", classes, 0.2, seed=3)
    assert sorted([*train, *validation, *test]) == list(range(200)) and 199 in train
    assert np.bincount(classes[test]).tolist() == [30, 10] and len(validation) == 24


def test_the_blend_trains_on_all_but_the_same_test_rows():
    blend, network = read(TABLE, Recipe()).rows, read(TABLE).rows
    assert blend.test.tolist() == network.test.tolist()
    assert (len(blend.train), len(blend.validation)) == (160, 0)


@pytest.mark.parametrize("by", [{}, {"group": "site"}])
def test_copies_stay_together_even_across_groups(by):
    moved = TABLE[:3].with_columns(site=pl.lit("s9")) if by else TABLE
    table = pl.concat([TABLE, TABLE, moved])
    data = read(table, **by)
    sides = [set(table[rows].select("a", "b").rows()) for rows in data.rows]
    assert sum(map(len, sides)) == 200 and any("copies" in note for note in data.notes)
    trained = table[data.rows.train].with_columns(group=data.groups)
    assert trained.select("a", "b", "group").n_unique() == len(sides[0])


def test_rows_that_are_equal_by_chance_are_not_copies():
    data = read(TABLE.select(pl.col("a") > 0.5, pl.col("b") > 0.5, "y"))
    assert len(data.rows.test) == 40 and not any("copies" in note for note in data.notes)


def test_a_group_is_on_one_side_and_is_no_feature():
    data = read(TABLE, group="site")
    assert [TABLE["site"][rows].n_unique() for rows in data.rows] == [14, 2, 4]
    assert "site" not in data.x.columns
    with pytest.raises(Refusal, match="too few groups"):
        read(TABLE.with_columns(site=pl.lit("one")), group="site")


def test_the_latest_rows_are_held_out_and_time_stays_a_feature():
    data = read(TABLE, time="year")
    train, validation, test = (TABLE["year"][rows] for rows in data.rows)
    assert train.max() < validation.min() and validation.max() < test.min()
    assert 40 <= len(test) < 60 and "year" in data.x.columns


def test_a_column_that_varies_only_in_held_out_rows_is_left_out():
    marked = np.isin(np.arange(200), read(TABLE).rows.test)
    data = read(TABLE.with_columns(late=marked * 1.5))
    assert "late" not in data.x.columns and "same in every training row: 'late'" in data.notes[-1]


def test_a_table_of_little_but_copies_is_split_and_says_so():
    data = read(pl.concat([TABLE[:4].with_columns(y=pl.Series(["up", "down"] * 2))] * 20))
    assert len(data.rows.test) == 16 and any("are not new" in note for note in data.notes)


def test_the_blend_s_folds_keep_groups_whole_and_follow_time():
    assert read(TABLE, Recipe()).groups is None
    data = read(TABLE, Recipe(), group="site")
    sites = TABLE[data.rows.train].with_columns(group=data.groups)
    assert sites.select("site", "group").n_unique() == sites["group"].n_unique() == 16
    data = read(TABLE, Recipe(), time="year")
    years = TABLE["year"].to_numpy()[data.rows.train]
    stretches = [years[data.groups == group] for group in range(5)]
    assert all(stretches[i].max() < stretches[i + 1].min() for i in range(4))


def test_a_column_of_deep_images_gets_its_levels_from_the_training_rows():
    for i in range(20):
        Image.fromarray(np.array([[1000, 1000 + 100 * i]], np.uint16)).save(f"{i}.png")
    table = TABLE[:20].select("y", photo=pl.Series([f"{i}.png" for i in range(20)]))
    data = read(table, Recipe(image_encoder="any"))
    assert data.inputs.fields[0].span == (1000, 1000 + 100 * data.rows.train.max())


def test_test_rows_that_a_group_makes_early_are_counted():
    data = read(TABLE, Recipe(), time="a", group="site")
    early = (TABLE["a"][data.rows.test] < TABLE["a"][data.rows.train].max()).sum()
    assert early and any(f"{early} of the 40 test rows come before" in n for n in data.notes)
    assert not any("are the latest" in note for note in data.notes)


@pytest.mark.parametrize(
    ("encoder", "how"),
    [(None, "resized to 8 x 8 in RGB"), ("any", "which the encoder resizes for itself")],
)
def test_the_first_note_says_what_resizes_a_folder_s_images(encoder, how):
    for i in range(20):
        Path("photos", "ab"[i % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2), i).save(f"photos/{'ab'[i % 2]}/{i}.png")
    Path("photos/a/list.txt").write_text("no image")
    data = training_set(Path("photos"), Format(), Roles(size=8), Recipe(image_encoder=encoder))
    assert data.notes[0] == f"Read 20 images, {how}."
    assert data.notes[1].startswith("Skipped 1 file")
