"""What a model file keeps of the user's data: how to encode inputs, and what outputs mean.

Each is fitted to training rows only. A file is untrusted, so pydantic checks them on loading.
"""

from typing import Annotated, Literal, Self

import numpy as np
import polars as pl
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from .readers import limits
from .readers.labels import Labels
from .readers.typed import ColumnReading, ImageReading, Record, TableReading

#: The most categories of one column that get an input of their own.
KEPT_CATEGORIES = 256
#: Past this many standard deviations, a value grows only as a logarithm.
_REACH = 8.0
#: In days: a year, a week, a day.
_PERIODS = (365.2425, 7.0, 1.0)


class Number(Record):
    """Standardised, with the median for a missing value and a flag if training had any."""

    kind: Literal["number"] = "number"
    name: str
    unit: str = ""
    median: float
    mean: float
    scale: PositiveFloat
    flagged: bool

    @classmethod
    def fit(cls, name: str, values: np.ndarray, unit: str = "") -> Self:
        known = values[~np.isnan(values)]
        # One wild value would otherwise squeeze all the others together.
        low, high = np.quantile(known, [0.01, 0.99], method="nearest")
        if high > low:
            known = known.clip(low - (high - low), high + (high - low))
        return cls(
            name=name,
            unit=unit,
            median=float(np.median(known)),
            mean=float(known.mean()),
            scale=float(known.std() if np.ptp(known) else 0) or 1.0,  # Rounding is no spread.
            flagged=len(known) < len(values),
        )

    @property
    def width(self) -> int:
        return 1 + self.flagged

    def encode(self, values: np.ndarray, out: np.ndarray) -> None:
        absent = np.isnan(values)
        z = (np.where(absent, self.median, values) - self.mean) / self.scale
        out[:, 0] = z.clip(-_REACH, _REACH) + np.sign(z) * np.log1p((abs(z) - _REACH).clip(0, 1e6))
        if self.flagged:
            out[:, 1] = absent


class Date(Record):
    """Its place in time, and on each of the cycles that the training dates go round."""

    kind: Literal["date"] = "date"
    name: str
    trend: Number
    periods: list[PositiveFloat] = Field(max_length=len(_PERIODS))

    @classmethod
    def fit(cls, name: str, days: np.ndarray) -> Self:
        known = days[~np.isnan(days)]
        periods = [p for p in _PERIODS if np.ptp(known) > p and np.ptp(known % p) > 1e-6]
        if np.ptp(known) <= 1:  # Times of day.
            periods.append(1.0)
        return cls(name=name, trend=Number.fit(name, days), periods=periods)

    @property
    def width(self) -> int:
        return self.trend.width + 2 * len(self.periods)

    def encode(self, days: np.ndarray, out: np.ndarray) -> None:
        self.trend.encode(days, out)
        angles = 2 * np.pi * days[:, None] / np.array(self.periods)
        out[:, self.trend.width :] = np.nan_to_num(np.hstack([np.sin(angles), np.cos(angles)]))


class Category(Record):
    """One input per category, less its share of the rows. An unseen one is all zeros: average."""

    kind: Literal["category"] = "category"
    name: str
    keys: list[str] = Field(min_length=1, max_length=KEPT_CATEGORIES)
    shares: list[Annotated[float, Field(ge=0, le=1)]]

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.keys) != len(self.shares):
            raise ValueError("each category needs a share")
        return self

    @classmethod
    def fit(cls, name: str, labels: Labels, rows: np.ndarray) -> Self:
        counts = np.bincount(labels.codes[rows])
        kept = np.sort(np.argsort(-counts, kind="stable")[:KEPT_CATEGORIES])
        kept = kept[counts[kept] > 0]
        shares = (counts[kept] / len(rows)).tolist()
        return cls(name=name, keys=[labels.keys[i] for i in kept], shares=shares)

    @property
    def width(self) -> int:
        return len(self.keys)

    def encode(self, labels: Labels, out: np.ndarray) -> None:
        places = labels.among(self.keys)
        rows = np.flatnonzero(places >= 0)
        out[rows] = -np.array(self.shares, np.float32)
        out[rows, places[rows]] += 1


Feature = Number | Date | Category


def plain(column: pl.Series, keep_case: bool) -> np.ndarray | Labels:
    if column.dtype == pl.String:
        return Labels.of(column, keep_case)
    if column.dtype == pl.Datetime:
        column = column.dt.epoch("us") / 86_400e6
    return column.to_numpy()


class Columns(Record):
    """A table's features, and the conventions of the file that they were fitted to."""

    kind: Literal["table"] = "table"
    features: list[Annotated[Feature, Field(discriminator="kind")]] = Field(min_length=1)
    keep_case: bool
    missing: list[str]
    separator: str | None
    decimal: Literal["point", "comma"] | None
    dates: Literal["dmy", "mdy"] | None

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(feature.width for feature in self.features),)

    @property
    def reading(self) -> TableReading:
        fields = [
            ColumnReading(
                name=f.name, kind=f.kind, unit=getattr(f, "unit", ""), known=getattr(f, "keys", [])
            )
            for f in self.features
        ]
        return TableReading(fields=fields, **self.model_dump(exclude={"features"}))

    def encode(self, frame: pl.DataFrame) -> np.ndarray:
        out, start = np.zeros((len(frame), *self.shape), np.float32), 0
        for feature in self.features:
            column = plain(frame[feature.name], self.keep_case)
            feature.encode(column, out[:, start : start + feature.width])  # type: ignore[arg-type]
            start += feature.width
        return out


class Pixels(Record):
    """Arrays of one shape, standardised by one mean and one scale."""

    kind: Literal["pixels"] = "pixels"
    shape: tuple[PositiveInt, ...] = Field(min_length=1)
    mean: float
    scale: PositiveFloat

    @classmethod
    def fit(cls, images: np.ndarray, rows: np.ndarray) -> Self:
        sample = images[rows[:: 1 + len(rows) * images[0].size // 2**23]]
        mean, scale = sample.mean(dtype=np.float64), sample.std(dtype=np.float64)
        return cls(shape=images.shape[1:], mean=float(mean), scale=float(scale) or 1.0)

    @property
    def reading(self) -> ImageReading:
        return ImageReading(shape=self.shape)

    def encode(self, images: np.ndarray) -> np.ndarray:
        out = images.astype(np.float32)
        out -= self.mean
        out /= self.scale
        return out


class Classes(Record):
    """The user's labels, in the order of the model's outputs."""

    task: Literal["classification"] = "classification"
    name: str
    labels: list[str] = Field(min_length=2, max_length=limits.CLASSES)
    #: The training rows of each class.
    counts: list[PositiveInt]

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.labels) != len(self.counts):
            raise ValueError("each class needs a count")
        return self

    @property
    def width(self) -> int:
        return len(self.labels)


class Quantity(Record):
    """A number to predict. The model sees it standardised."""

    task: Literal["regression"] = "regression"
    name: str
    mean: float
    scale: PositiveFloat

    @property
    def width(self) -> int:
        return 1

    def encode(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.mean) / self.scale).astype(np.float32)[:, None]

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        return outputs.astype(np.float64).reshape(-1) * self.scale + self.mean
