"""What the readers deliver: typed data, and what must be saved to read the same way again."""

from dataclasses import dataclass, replace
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
    #: The least and greatest training values, with dates in days since 1970.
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

    def scaled(self, images: np.ndarray) -> np.ndarray:
        """From such an image's own values to 0 to 255, unrounded."""
        low, high = self.levels or (0, 255)
        return ((images - low) * (255 / (high - low or 1))).clip(0, 255)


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
    #: The rows of more than 8 bits, which hold their own values until they are `fitted`.
    deep: np.ndarray | None = None
    #: Each image's file, if it has one of its own.
    files: tuple[Path, ...] = ()

    def fitted(self, train: np.ndarray) -> "ImageData":
        """The images on the scale that these training rows give."""
        if self.deep is None or not len(self.deep):
            return self
        rows = rows if len(rows := np.intersect1d(train, self.deep)) else self.deep
        sample = self.images[rows[:: 1 + len(rows) * self.images[0].size // 2**23]]
        least, low, high, most = np.quantile(sample, [0, 0.01, 0.99, 1]).tolist()
        if high > low:  # A few dead or hot pixels would squeeze all the others together.
            least, most = max(least, 2 * low - high), min(most, 2 * high - low)
        reading = ImageReading(shape=self.reading.shape, levels=(least, most))
        images = self.images.copy()
        for row in self.deep:
            images[row] = reading.scaled(images[row])
        self.notes.append(f"Took {least:g} as black and {most:g} as white, in images past 8 bits.")
        return replace(self, images=images, reading=reading, deep=None)


def typed(kind: str, values: np.ndarray) -> pl.Series:
    """A column of a frame, from numbers or days since 1970."""
    if kind == "date":
        ticks = pl.Series(np.round(values * 86_400e6), nan_to_null=True)
        return ticks.cast(pl.Int64, strict=False).cast(pl.Datetime("us"))
    return pl.Series(values, dtype=pl.Float64, nan_to_null=True)
