"""The way in: a path becomes examples, or rows to predict."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from .delimited import Delimited
from .idx import IdxRows, is_idx, training_idx
from .options import Format, Roles
from .parquet import Parquet
from .table import Table
from .table_rows import TableRows
from .text import Refusal
from .typed import ImageData, ImageReading, TableData, TableReading

# A reader is imported when it is needed, so that `predict` starts quickly.
if TYPE_CHECKING:
    from .images import ImageRows


def check_readable(path: Path) -> None:
    if not path.exists():
        raise Refusal(f"{path} does not exist")
    if not path.is_file() and not path.is_dir():
        raise Refusal(f"{path} is a pipe or a device. Save its content to a file first")


def open_table(path: Path, wanted: Collection[str], form: Format) -> Table:
    """Its format is told from its first bytes. `wanted` names help to find the header."""
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return Parquet(path)
    if magic == b"\xd0\xcf\x11\xe0":
        raise Refusal(f"{path} is an old or password-protected workbook. Save it as xlsx or CSV")
    wanted = wanted if form.header else ()
    if magic == b"PK\x03\x04":
        from .workbook import Workbook

        return Workbook(path, wanted, form)
    return Delimited(path, wanted, form)


def read_examples(path: Path, form: Format, roles: Roles) -> TableData | ImageData:
    from .images import training_images
    from .table_examples import training_table

    check_readable(path)
    if not path.is_dir():
        if is_idx(path):
            raise Refusal(f"{path} is one IDX file. Give the folder that has images and labels")
        table = open_table(path, [roles.target] if roles.target else [], form)
        return training_table(table, form, roles)
    if roles.task == "regression" or roles.ignore or roles.categorical or roles.numeric:
        raise Refusal(f"{path} is a folder of images in classes, with no columns and no regression")
    data = training_idx(path, roles) if is_idx(path) else training_images(path, roles)
    if roles.target is not None:
        data.notes.append("A folder has no columns, so --target is not used.")
    return data


def rows_to_predict(
    path: Path, form: Format, inputs: TableReading | ImageReading, keep: Sequence[str] = ()
) -> "TableRows | IdxRows | ImageRows":
    """Iterating gives frames or arrays of images, each with the text of the `kept` columns."""
    check_readable(path)
    if isinstance(inputs, TableReading):
        if path.is_dir():
            raise Refusal(f"{path} is a folder, but the model was trained on a table")
        form = replace(form, header=form.header and inputs.header)
        table = open_table(path, [field.name for field in inputs.fields], form)
        return TableRows(table, form, inputs, keep)
    if keep:
        raise Refusal("--keep copies a table's columns, but the model was trained on images")
    from .images import ImageRows

    return IdxRows(path, inputs) if is_idx(path) else ImageRows(path, inputs)
