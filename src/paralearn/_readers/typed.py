"""What the readers deliver: typed data, and what must be saved to read the same way again."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

from .labels import Labels


class Record(BaseModel):
    """Part of a model file. A file is untrusted, so pydantic checks it on loading."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class ColumnReading(Record):
    name: str
    kind: Literal["number", "date", "category", "text", "vector", "image"]
    unit: str = ""
    #: The categories that training saw.
    known: list[str] = Field(default_factory=list)
    #: The least and greatest training values, with dates in days since 1970. For images of more
    #: than 8 bits, those of black and of white.
    span: tuple[float, float] | None = None
    #: A vector's length.
    width: NonNegativeInt = 0


class TableReading(Record):
    """A table's features, and the conventions of the file that they came from."""

    kind: Literal["table"] = "table"
    fields: list[ColumnReading]
    keep_case: bool
    missing: list[str]
    separator: str | None
    decimal: Literal["point", "comma"] | None
    dates: Literal["dmy", "mdy"] | None
    #: Whether the file had a header; all its columns, in order; and the target's name.
    header: bool = True
    names: list[str] = Field(default_factory=list)
    target: str = ""


class ImageReading(Record):
    kind: Literal["images"] = "images"
    shape: tuple[PositiveInt, ...] = Field(min_length=1)
    #: The values that stand for black and for white in images of more than 8 bits.
    levels: tuple[float, float] | None = None


@dataclass(frozen=True)
class TableData:
    """The rows that have a target. In `frame`, null is a missing value."""

    #: A column for each of `reading.fields`: Float64, Datetime, String or Array.
    frame: pl.DataFrame
    target_name: str
    #: Classes, or numbers.
    target: Labels | np.ndarray
    #: The columns of `Roles.aside`, by the names given there.
    aside: pl.DataFrame
    reading: TableReading
    #: What was inferred, in sentences.
    notes: list[str]
    #: How each column of `aside` was read.
    aside_fields: list[ColumnReading]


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
    #: The rows of more than 8 bits, which hold their own values until they are `on_one_scale`.
    deep: np.ndarray | None = None
    #: Each image's file, if it has one of its own.
    files: tuple[Path, ...] = ()


def typed(kind: str, values: np.ndarray) -> pl.Series:
    """A column of a frame, from numbers or days since 1970."""
    if kind == "date":
        ticks = pl.Series(np.round(values * 86_400e6), nan_to_null=True)
        return ticks.cast(pl.Int64, strict=False).cast(pl.Datetime("us"))
    return pl.Series(values, dtype=pl.Float64, nan_to_null=True)
