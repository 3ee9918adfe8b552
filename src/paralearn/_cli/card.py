"""What the command keeps in a model's metadata, and how it reads the model's outputs."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from .encoders import Classes, Columns, Pixels, Quantity
from .readers.typed import Record

#: The card's key in `Model.metadata`.
KEY = "command"

Scores = dict[str, float | None]


class Card(Record):
    version: Literal[1] = 1
    #: The name of the data's file or folder.
    data: str
    inputs: Annotated[Columns | Pixels, Field(discriminator="kind")]
    target: Annotated[Classes | Quantity, Field(discriminator="task")]
    rows: dict[str, int]
    notes: list[str]
    settings: dict[str, str | int | float | list[int]]
    balance: bool
    #: A digest of the rows and the settings. Only a run with the same one resumes a checkpoint.
    job: str
    #: The test scores of the model and the baselines. A checkpoint has none.
    scores: dict[str, Scores] = Field(default_factory=dict)

    def summary(self) -> dict[str, Any]:
        """For `--json`."""
        features = self.inputs.features if isinstance(self.inputs, Columns) else []
        return {
            "task": self.target.task,
            "target": self.target.name,
            "classes": self.target.labels if isinstance(self.target, Classes) else None,
            "features": {feature.name: feature.kind for feature in features},
            "rows": self.rows,
            "settings": self.settings | {"balance": self.balance},
            "scores": self.scores,
            "notes": self.notes,
        }

    def probabilities(self, outputs: np.ndarray, error: str) -> np.ndarray:
        """From the outputs of a classifier that was trained on the error of this name."""
        assert isinstance(self.target, Classes)
        outputs = outputs.astype(np.float64)
        if error == "softmax":
            weights = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        elif error == "logistic":
            logs = -np.logaddexp(0, -outputs)
            weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        else:
            weights = outputs.clip(0) + 1e-9 * (outputs == outputs.max(axis=1, keepdims=True))
        if self.balance:  # Bayes's rule, from the training rows' shares to equal ones.
            weights = weights / np.array(self.target.counts, np.float64)
        return weights / weights.sum(axis=1, keepdims=True)
