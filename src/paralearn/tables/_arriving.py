"""Parts for streams, which meet their columns, categories and classes as those arrive."""

import array
import math
import numbers
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, TypeAlias

import numpy as np

from ..protocol import (
    Array,
    Batch,
    Batches,
    Feedback,
    Flank,
    Learner,
    Message,
    R,
    Request,
    Whole,
    saveable,
)
from . import _cells as cells
from ._targets import Answer
from ._wires import Cells

State: TypeAlias = dict[str, Any]
_PLAIN = frozenset({float, int, bool})
_ZERO = array.array("d", [0])


@saveable("space.records")
@dataclass(frozen=True, repr=False)
class Records(Cells):
    """Rows as dictionaries, with any keys."""

    by_name = True

    def batch(self, data: Any, dtype: Any) -> np.ndarray:
        if isinstance(data, list | np.ndarray):
            return self.stack(list(data), dtype)
        if (table := cells.as_table(data)) is None:
            raise ValueError("must be a dataframe, or a list of dictionaries")
        columns = [cells.as_array(column).tolist() for column in table.values()]
        return cells.objects(
            [dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True)]
        )

    def stack(self, values: Sequence[Any], dtype: Any) -> np.ndarray:
        for row, value in enumerate(values):
            if not hasattr(value, "items"):
                raise ValueError(f"has {value!r:.60} at row {row}, which is not a dictionary")
        return cells.objects([dict(value.items()) for value in values])

    def __repr__(self) -> str:
        return "Records()"


@saveable("tables.arriving")
@dataclass(frozen=True)
class Arriving(Flank):
    """Its state has the slot of each of the `categories`, by (name, value), and the `columns`.

    A column of numbers has a slot, and the weight, mean, spread and squared deviations of its
    values (Welford, 1962). They are Python's own numbers, which are quickest for a single row.
    """

    width: Annotated[int, Whole(1, what="arriving's width")]
    name: str = "arriving"
    dom = Records()
    learns_by = "running means"
    uses_weights = accepts_missing = True

    def derive(self) -> dict[str, Any]:
        return {"cod": R(self.width)}

    def init(self, seed: int) -> State:
        return {"columns": {}, "categories": {}, "full": False}

    def snapshot(self, state: State) -> State:
        return {**state, "columns": dict(state["columns"]), "categories": dict(state["categories"])}

    def read_one(self, state: State, value: Any, weight: float) -> tuple[Any, State]:
        out, columns = _ZERO * self.width, state["columns"]
        if weight:
            state = state.copy()
            state["columns"] = columns = columns.copy()
        for name, cell in value.items():
            # NaN and infinity are the numbers that leave something when taken from themselves.
            usual = type(cell) in _PLAIN and not cell - cell and name in columns
            if not usual and (cell := self._meet(state, name, cell, weight, out)) is None:
                continue
            slot, total, mean, spread, squares = columns[name]
            gap = cell - mean
            if weight:
                total += weight
                mean += gap * weight / total
                squares += gap * weight * (gap := cell - mean)
                if squares - squares:
                    raise ValueError(f"its input has too large a number in the column {name!r}")
                spread = math.sqrt(squares / total) if squares > 0.0 else 0.0
                columns[name] = slot, total, mean, spread, squares
            if spread:
                out[slot] = gap / spread
        return out, state

    def _meet(self, state: State, name: Any, cell: Any, weight: float, out: Any) -> float | None:
        """Admit a newcomer to `state`, or mark a category in `out`. Returns any number to scale."""
        if isinstance(cell, str):
            key = name, str(cell)
            if key not in state["categories"] and weight and self._has_room(state, key):
                state["categories"] = {**state["categories"], key: _taken(state)}
            if (slot := state["categories"].get(key)) is not None:
                out[slot] = 1.0
            return None
        if not isinstance(cell, float | int | np.bool_ | Decimal | numbers.Real):
            if cell is None or cells.is_missing(cell):
                return None
            raise ValueError(
                f"its input has {cell!r:.60} in the column {name!r}, not a number or text"
            )
        if math.isinf(number := float(cell)):
            raise ValueError(f"its input has infinity in the column {name!r}")
        if math.isnan(number):
            return None
        if name not in state["columns"] and weight and self._has_room(state, name):
            state["columns"][name] = _taken(state), 0.0, 0.0, 0.0, 0.0
        return number if name in state["columns"] else None

    def _has_room(self, state: State, key: Any) -> bool:
        if _taken(state) == self.width and not state["full"]:
            warnings.warn(
                f"all {self.width} slots of {self.name!r} are taken, so {key!r} and every "
                "later new column or category is left out; give it a larger width",
                stacklevel=2,
            )
            state["full"] = True
        return not state["full"]

    def forward(self, state: State, inputs: Batches, batch: Batch) -> tuple[Batches, Any]:
        if batch.training:
            weights = np.ones(batch.rows) if batch.weights is None else batch.weights
            for row, weight in zip(inputs[0], weights.tolist(), strict=True):
                state = self.read_one(state, row, weight)[1]
        rows = [self.read_one(state, row, 0.0)[0] for row in inputs[0]]
        return (np.array(rows, batch.dtype),), (state, inputs[0])

    def backward(
        self, state: State, residual: Any, feedback: Feedback
    ) -> tuple[State, Sequence[Message]]:
        return residual[0], [Request(residual[1])]

    def to_vector(self, state: State) -> Array:
        return np.zeros(0, np.float32)

    def flaw(self, state: State) -> str | None:
        sums = list(state["columns"].values())
        if not all(len(own) == 5 and np.isfinite(own).all() and own[1] > 0 for own in sums):
            return "a column that lacks a slot, a positive weight, a mean, a spread or its squares"
        slots = sorted([*state["categories"].values(), *(own[0] for own in sums)])
        in_order = slots == list(range(min(len(slots), self.width)))
        return None if in_order else "slots that are not numbered in order"


def _taken(state: State) -> int:
    return len(state["columns"]) + len(state["categories"])


def arriving(width: int = 64, *, name: str = "arriving") -> Learner:
    """Begin a model for a stream of dictionaries, whose keys need not be known beforehand.

    Each new column of numbers takes the next free slot, and is scaled by its running mean and
    spread. Text is a category: each new value of a column takes a slot, which is 1 or 0. Whatever
    is missing from a row, or has not been learned yet, is 0. When the slots run out there is a
    warning, and later newcomers are left out.

    Args:
        width: How many slots there are.
        name: The part's name.

    Returns:
        A learner from dictionaries, or the rows of a dataframe, to `R(width)`.

    Examples:
        >>> import paralearn as plr
        >>> model = plr.Model(plr.tables.arriving(3))
        >>> model = model.learn_one({"age": 20}, [0] * 3)
        >>> model = model.learn_one({"age": 40, "pet": "cat"}, [0] * 3)
        >>> model.predict_one({"pet": "cat", "age": 50})
        array([2., 1., 0.], dtype=float32)
    """
    return Learner.of(Arriving(width, name))


@saveable("tables.arriving_labels")
@dataclass(frozen=True)
class ArrivingLabels(Flank):
    """Its state is the labels so far, in the order of the outputs."""

    most: Annotated[int, Whole(2, what="the most classes")]
    name: str = "labels"
    cod = Answer("label")
    learns_by = "listing classes"
    uses_weights = True

    def derive(self) -> dict[str, Any]:
        return {"dom": R(self.most)}

    def init(self, seed: int) -> tuple[Any, ...]:
        return ()

    def read_one(self, state: Any, value: Any, weight: float) -> tuple[int, Any]:
        if value in state:
            return state.index(value), state
        value = value.item() if isinstance(value, np.generic) else value
        if cells.is_missing(value) or not isinstance(value, str | int | float):
            raise ValueError(f"a label is text, a number or a boolean; got {value!r:.60}")
        if len(state) == self.most:
            raise ValueError(
                f"the label {value!r} is one more than its {self.most} classes, "
                f"{cells.listed(state)}"
            )
        return len(state), (*state, value)

    def write_one(self, state: Any, output: Array) -> Any:
        if len(state) == self.most:
            return state[output.argmax()]
        return state[output[: len(state)].argmax()] if state else None

    def classes(self, state: Any) -> list[Any]:
        return list(state)

    def forward(self, state: Any, inputs: Batches, batch: Batch) -> tuple[Batches, None]:
        return (cells.objects([self.write_one(state, row) for row in inputs[0]]),), None

    def backward(
        self, state: Any, residual: None, feedback: Feedback
    ) -> tuple[Any, Sequence[Message]]:
        asked = np.zeros((feedback.rows, self.most), feedback.dtype)
        for row, label in zip(asked, feedback.requests[0].tolist(), strict=True):
            index, state = self.read_one(state, label, 1.0)
            row[index] = 1
        return state, [Request(asked)]

    def to_vector(self, state: Any) -> Array:
        return np.zeros(0, np.float32)

    def flaw(self, state: Any) -> str | None:
        fits = isinstance(state, tuple) and len(state) <= self.most
        return None if fits else f"labels that are not a tuple of at most {self.most}"


def arriving_labels(most: int, *, name: str = "labels") -> Learner:
    """End a classifier for a stream, whose classes need not be known beforehand.

    Each new label takes the next free output. It answers with the likeliest label so far, or with
    None before it has learned any. Its loss is the share of wrong answers.

    Args:
        most: How many classes there is room for. One more is refused, and the model is unchanged.
        name: The part's name.

    Returns:
        A learner from `R(most)` to a label.

    Examples:
        >>> import paralearn as plr
        >>> line = plr.Backprop(0.5, "softmax")(plr.para.dense(4, 3))
        >>> model = plr.Model(plr.tables.arriving(4) >> line >> plr.tables.arriving_labels(3))
        >>> for sound, animal in [("purr", "cat"), ("moo", "cow")] * 9:
        ...     model = model.learn_one({"sound": sound}, animal)
        >>> model.predict_one({"sound": "moo"}), model.classes
        ('cow', ['cat', 'cow'])
    """
    return Learner.of(ArrivingLabels(most, name))
