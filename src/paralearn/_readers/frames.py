"""A dataframe whose cells are spelled as in a file, read as `paralearn predict` reads that file."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from .options import Format
from .table import Column, Table
from .table_rows import TableRows
from .typed import TableReading


class _Texts(Table):
    def __init__(self, what: str, columns: Mapping[str, list[str]], separator: str | None) -> None:
        super().__init__(Path(what), list(columns), "a table")
        self.separator, self._columns = separator, list(columns.values())

    def _chunks(self, places: Sequence[int], size: int) -> Iterator[list[Column]]:
        rows, origin = np.arange(len(self._columns[0])), f"{self.path}, row"
        cells = (pl.Series(self._columns[place], dtype=pl.String) for place in places)
        yield [
            Column(self.names[i], own, origin, rows) for i, own in zip(places, cells, strict=True)
        ]


def typed_columns(texts: Mapping[str, list[str]], inputs: Any, what: str) -> dict[str, np.ndarray]:
    """The values of some columns of text. `inputs` is a `TableReading`, as a model file has it."""
    reading = TableReading.model_validate(inputs)
    fields = [field for field in reading.fields if field.name in texts]
    table = _Texts(what, texts, reading.separator)
    ((frame, _),) = TableRows(table, Format(), reading.model_copy(update={"fields": fields}), ())
    return {column.name: column.to_numpy() for column in frame}
