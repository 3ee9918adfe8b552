"""Columns whose cells are neither numbers nor categories: prose, vectors and paths of images."""

import os
from collections.abc import Collection
from pathlib import Path

import polars as pl

from .readings import filled
from .table import Column


def read_cells(
    column: Column, kind: str, missing: Collection[str], folder: Path, width: int = 0
) -> pl.Series:
    """A vector's length is `width`, or else that of the first."""
    if kind == "vector":
        return _vectors(column, missing, width)
    text = filled(column, missing)
    if kind == "text":
        return text
    paths = pl.Series([cell and find_file(cell, folder) for cell in text], dtype=pl.String)
    for row in (paths.is_null() & text.is_not_null()).arg_true():
        raise column.refusal(row, f"is not a file in {folder.absolute()}. Correct it, or empty it")
    return paths


def find_file(written: str, folder: Path) -> str | None:
    """A path in a table starts from the table's folder, or else from the current one."""
    spellings = (written, written.replace("\\", "/"))
    paths = (start / spelling for start in (folder, Path()) for spelling in spellings)
    return next((str(path.absolute()) for path in paths if os.path.isfile(path)), None)


def _vectors(column: Column, missing: Collection[str], width: int) -> pl.Series:
    lists = column.cells
    if lists.dtype != pl.List:
        lists = filled(column, missing).str.extract_all(r"[^\[\](),;\s]+")
    numbers = lists.cast(pl.List(pl.Float32), strict=False)
    width = width or lists.list.len().drop_nulls()[0]
    sound = numbers.list.eval(pl.element().is_finite()).list.sum() == width
    for row in (lists.is_not_null() & ~(sound & (lists.list.len() == width))).arg_true():
        raise column.refusal(row, f"is not a vector of {width:,} finite numbers")
    return numbers.list.to_array(width)
