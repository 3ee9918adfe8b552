"""What the readers deliver: typed data, and what must be saved to read the same way again."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from .labels import Labels


class Record(BaseModel):
    """Part of a model file. A file is untrusted, so pydantic checks it on loading."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class ColumnReading(Record):
    name: str
    kind: Literal["number", "date", "category", "text", "vector", "image"]
    unit: str = ""
    #: The keys of the categories that training saw.
    known: list[str] = Field(default_factory=list)


class TableReading(Record):
    """A table's features, and the conventions of the file that they came from."""

    kind: Literal["table"] = "table"
    fields: list[ColumnReading]
    keep_case: bool
    missing: list[str]
    separator: str | None
    decimal: Literal["point", "comma"] | None
    dates: Literal["dmy", "mdy"] | None


class ImageReading(Record):
    kind: Literal["images"] = "images"
    shape: tuple[PositiveInt, ...] = Field(min_length=1)


@dataclass(frozen=True)
class TableData:
    """The rows that have a target. In `frame`, null is a missing value."""

    #: A column for each of `reading.fields`: Float64, Datetime or String.
    frame: pl.DataFrame
    target_name: str
    #: Classes, or numbers.
    target: Labels | np.ndarray
    #: The columns of `Roles.aside`, by the names given there.
    aside: pl.DataFrame
    reading: TableReading
    #: What was inferred, in sentences.
    notes: list[str]


@dataclass(frozen=True)
class ImageData:
    images: np.ndarray
    target: Labels
    #: The rows that the folder sets apart for testing.
    test: np.ndarray | None
    reading: ImageReading
    notes: list[str]
    #: "images" or "idx".
    source: str
    #: The rows that the folder sets apart for validation.
    validation: np.ndarray | None = None

    def fitted(self, train: np.ndarray) -> "ImageData":
        """The images on the scale that these training rows give."""
        return self


def typed(name: str, kind: str, values: np.ndarray | Labels) -> pl.Series:
    """A column of a frame, from numbers, days since 1970, or labels."""
    if isinstance(values, Labels):
        return pl.Series(name, [key or None for key in values.keys], pl.String).gather(values.codes)
    if kind == "date":
        ticks = pl.Series(name, np.round(values * 86_400e6), nan_to_null=True)
        return ticks.cast(pl.Int64).cast(pl.Datetime("us"))
    return pl.Series(name, values, pl.Float64, nan_to_null=True)
