"""The last part of a model, which turns its outputs into the user's own labels or units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from ..errors import ErrorLike, as_error
from ..protocol import (
    Batch,
    Batches,
    Error,
    Feedback,
    Instance,
    Learner,
    Message,
    Part,
    Positive,
    R,
    Real,
    Request,
    saveable,
)
from . import _cells as cells
from ._wires import Cells, Fixed


@saveable("space.answer")
@dataclass(frozen=True, repr=False)
class Answer(Cells):
    """One label or number for each row, in an array of whatever type suits them."""

    name: Annotated[str, Instance(str)]

    def batch(self, data: Any, dtype: Any) -> np.ndarray:
        if (table := cells.as_table(data)) is not None:
            (data,) = table.values() if len(table) == 1 else cells.pick(table, [self.name])
        return cells.flat(cells.as_array(data))

    def stack(self, values: Sequence[Any], dtype: Any) -> np.ndarray:
        return cells.objects(values)

    def __repr__(self) -> str:
        return f"Answer({self.name!r})"


class Decoder(Part):
    """A lens: `decode` is its get, and `encode` its put, which ignores the old value."""

    stateless = decodes = True
    learns_by = "fixed"

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def encode(self, answers: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def forward(self, state: None, inputs: Batches, batch: Batch) -> tuple[Batches, None]:
        return (self.decode(np.asarray(inputs[0], np.float64)),), None

    def backward(
        self, state: None, residual: None, feedback: Feedback
    ) -> tuple[None, Sequence[Message]]:
        return None, [Request(self.encode(feedback.requests[0]).astype(feedback.dtype))]


@saveable("tables.labels")
@dataclass(frozen=True, eq=False)
class Labels(Decoder):
    cod: Annotated[Answer, Instance(Answer)]
    labels: Sequence[Any]
    #: The error under which the outputs are trained.
    trained: Annotated[Error, Instance(Error)]
    #: What each class's probability is multiplied by.
    boost: Annotated[np.ndarray | None, Fixed(positive=True)] = None
    name = "labels"

    def derive(self) -> dict[str, Any]:
        keys = [cells.spelled(label) for label in self.labels]
        if len(set(keys)) < max(len(keys), 2):
            raise ValueError(f"a classifier needs two or more distinct classes; got {keys[:8]}")
        if self.boost is not None and len(self.boost) != len(keys):
            raise ValueError("each class needs its own boost")
        return {"dom": R(len(keys)), "labels": tuple(self.labels)}

    def probabilities(self, outputs: np.ndarray) -> np.ndarray:
        found = self.trained.class_probabilities(outputs) * (
            1 if self.boost is None else self.boost
        )
        return found / found.sum(axis=1, keepdims=True)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        alike = len(set(map(type, self.labels))) == 1
        known = np.array(self.labels, None if alike else object)
        return known[self.probabilities(outputs).argmax(axis=1)]

    def encode(self, answers: np.ndarray) -> np.ndarray:
        texts = cells.as_texts(answers)
        found = cells.places(texts, [cells.spelled(label) for label in self.labels])
        if (found < 0).any():
            row = int(found.argmin())
            held = repr(texts[row]) if texts[row] else "no label"
            raise ValueError(
                f"has {held} at row {row}; the classes are {cells.listed(self.labels)}"
            )
        return found[:, None] == np.arange(len(self.labels))


def _answer(y: Any, name: str | None) -> tuple[Answer, np.ndarray]:
    wire = Answer(name or str(getattr(y, "name", None) or "target"))
    try:
        return wire, wire.batch(y, None)
    except ValueError as error:
        raise ValueError(f"y {error}") from None


def labels(
    y: Any,
    *,
    classes: Sequence[Any] | None = None,
    error: ErrorLike = "softmax",
    balance: bool = False,
    name: str | None = None,
) -> Learner:
    """End a classifier, so that it learns from your own labels and answers in them.

    A model that ends so also has `predict_proba` and `classes`. Its loss is that of the part in
    front.

    Args:
        y: The training rows' labels: text, whole numbers or booleans.
        classes: Their order. By default it is sorted.
        error: The error of the part in front, which says how its outputs become probabilities.
        balance: Predict as if all classes were equally common, by Bayes's rule.
        name: The target's column. By default it is the name of `y`.

    Returns:
        A learner from `R(classes)` to the label of the likeliest.

    Raises:
        ValueError: There are fewer than two classes, or a label is missing.

    Examples:
        >>> import paralearn as plr
        >>> plr.tables.labels(["cat", "dog", "cat"]).implement({}, [0.2, 1.5])
        'dog'
    """
    wire, values = _answer(y, name)
    if classes is None:
        found = {cell for cell in values.tolist() if not cells.is_missing(cell)}
        classes = sorted(found, key=lambda label: (isinstance(label, str), label))
    plain = [label.item() if isinstance(label, np.generic) else label for label in classes]
    part = Labels(wire, plain, as_error(error))
    try:
        counts = part.encode(values).sum(axis=0)
    except ValueError as problem:
        raise ValueError(f"y {problem}") from None
    return Learner.of(Labels(wire, plain, part.trained, 1 / counts.clip(1)) if balance else part)


@saveable("tables.quantity")
@dataclass(frozen=True)
class Quantity(Decoder):
    cod: Annotated[Answer, Instance(Answer)]
    mean: Annotated[float, Real(-np.inf)]
    scale: Annotated[float, Positive()]
    trained: Annotated[Error, Instance(Error)]
    #: No answer is below this.
    floor: Annotated[float | None, Real(-np.inf)] = None
    dom = R(1)
    name = "quantity"

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        values = self.trained.expected(outputs)[:, 0] * self.scale + self.mean
        return values if self.floor is None else values.clip(self.floor)

    def encode(self, answers: np.ndarray) -> np.ndarray:
        return (_known(answers)[:, None] - self.mean) / self.scale


def _known(answers: np.ndarray) -> np.ndarray:
    if np.isnan(values := cells.as_numbers(answers)).any():
        raise ValueError(f"has no value at row {np.isnan(values).argmax()}")
    return values


def quantity(y: Any, *, error: ErrorLike = "quadratic", name: str | None = None) -> Learner:
    """End a regressor, so that it learns and answers in your own units.

    The part in front sees the target with mean 0 and variance 1. If no target is negative, no
    answer is either; if they are all positive, so are the answers.

    Args:
        y: The training rows' targets.
        error: The error of the part in front. Under one such as "poisson", which is not a matter
            of differences, the target is left as it is, and the answer is the expected value.
        name: The target's column. By default it is the name of `y`.

    Returns:
        A learner from `R(1)` to a number in float64.

    Raises:
        ValueError: A target is not a finite number.

    Examples:
        >>> import paralearn as plr
        >>> plr.tables.quantity([100, 300]).implement({}, [0.5])
        250.0
    """
    wire, values = _answer(y, name)
    try:
        values, trained = _known(values), as_error(error)
    except ValueError as problem:
        raise ValueError(f"y {problem}") from None
    mean, scale = (values.mean(), values.std() or 1.0) if trained.shifts_freely() else (0.0, 1.0)
    # It keeps the targets' sign, but leaves room to go below them.
    floor = values.min() / 2 if values.min() >= 0 else None
    return Learner.of(Quantity(wire, mean, scale, trained, floor))
