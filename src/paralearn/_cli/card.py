"""What the command keeps in a model's metadata. A file is untrusted, so pydantic checks it."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from .._readers import limits
from .._readers.typed import ImageReading, Record, TableReading

#: The card's key in `Model.metadata`.
KEY = "command"

Scores = dict[str, float | None]


class Pixels(Record):
    """Arrays of one shape, standardised by one mean and one scale."""

    mean: float
    scale: PositiveFloat

    @classmethod
    def fit(cls, images: np.ndarray, rows: np.ndarray) -> Self:
        sample = images[rows[:: 1 + len(rows) * images[0].size // 2**23]]
        mean, scale = sample.mean(dtype=np.float64), sample.std(dtype=np.float64)
        return cls(mean=float(mean), scale=float(scale) or 1.0)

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
    counts: list[NonNegativeInt]

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.labels) != len(self.counts):
            raise ValueError("each class needs a count")
        return self

    @property
    def width(self) -> int:
        return len(self.labels)


class Quantity(Record):
    """A number to predict, with its mean and spread over the training rows."""

    task: Literal["regression"] = "regression"
    name: str
    mean: float
    scale: PositiveFloat

    @property
    def width(self) -> int:
        return 1


class Member(Record):
    """One of a blend's members, with its loss on training rows that it was not trained on."""

    name: str
    weight: float
    loss: float


class Card(Record):
    version: Literal[1, 2] = 2
    #: The name of the data's file or folder.
    data: str
    inputs: Annotated[TableReading | ImageReading, Field(discriminator="kind")]
    #: For a model that takes pixels. Any other has its encoders in its diagram.
    pixels: Pixels | None = None
    #: The shape of an encoded row.
    shape: tuple[PositiveInt, ...]
    target: Annotated[Classes | Quantity, Field(discriminator="task")]
    rows: dict[str, int]
    notes: list[str]
    settings: dict[str, str | int | float | list[int]]
    balance: bool
    #: A digest of the rows and the settings. Only a run with the same one resumes a checkpoint.
    job: str
    #: The test scores of the model and the baselines. A checkpoint has none.
    scores: dict[str, Scores] = Field(default_factory=dict)
    members: list[Member] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, card: Any) -> Any:
        try:
            return card | _released_inputs(card["inputs"]) if card["version"] == 1 else card
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"it lacks {error}") from None

    def summary(self) -> dict[str, Any]:
        """For `--json`."""
        fields = self.inputs.fields if isinstance(self.inputs, TableReading) else []
        return {
            "task": self.target.task,
            "target": self.target.name,
            "classes": self.target.labels if isinstance(self.target, Classes) else None,
            "features": {field.name: field.kind for field in fields},
            "rows": self.rows,
            "settings": self.settings | {"balance": self.balance},
            "scores": self.scores,
            "members": [member.model_dump() for member in self.members],
            "notes": self.notes,
        }

    def balanced(self, shares: np.ndarray) -> np.ndarray:
        """With `--balance`, Bayes's rule from the training rows' classes to equally common ones."""
        if self.balance and isinstance(self.target, Classes):
            shares = shares / np.maximum(self.target.counts, 1)
        return shares / shares.sum(axis=1, keepdims=True)


def _released_inputs(inputs: dict[str, Any]) -> dict[str, Any]:
    """Version 1 kept the encoders here, together with how the data is read."""
    if inputs["kind"] == "pixels":
        reading = {"kind": "images", "shape": inputs["shape"]}
        return {"inputs": reading, "pixels": inputs, "shape": inputs["shape"]}
    fields, width = [], 0
    for feature in inputs["features"]:
        fields.append(feature | {"known": feature.get("keys", [])})
        width += len(feature.get("keys", [0])) + 2 * len(feature.get("periods", []))
        width += feature.get("trend", feature).get("flagged", 0)
    return {"inputs": inputs | {"fields": fields}, "shape": (width,)}
