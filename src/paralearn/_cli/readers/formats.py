"""Telling a table's format from its first bytes."""

from collections.abc import Collection
from pathlib import Path

from .delimited import Delimited
from .options import Format
from .parquet import Parquet
from .table import Table
from .text import Refusal
from .workbook import Workbook


def open_table(path: Path, wanted: Collection[str], form: Format) -> Table:
    """`wanted` names help to find the header."""
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return Parquet(path)
    if magic == b"\xd0\xcf\x11\xe0":
        raise Refusal(f"{path} is an old or password-protected workbook. Save it as xlsx or CSV")
    reader = Workbook if magic == b"PK\x03\x04" else Delimited
    return reader(path, wanted if form.header else (), form)
