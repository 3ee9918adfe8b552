"""Parts for streams, which meet their columns, categories and classes as those arrive."""

import functools
import numbers
import struct
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, TypeAlias

import numpy as np

from ..protocol import (
    Array,
    Batch,
    Batches,
    Error,
    Feedback,
    Flank,
    Learner,
    Message,
    R,
    Request,
    Set,
    Tree,
    Whole,
    Wire,
    compiled,
    saveable,
)
from . import _cells as cells
from ._targets import Answer

State: TypeAlias = dict[str, Any]


@saveable("space.records")
@dataclass(frozen=True, repr=False)
class Records(Wire):
    """Rows as dictionaries, with any keys."""

    numeric, by_name, shape = False, True, ()

    def reads(self, error: Error | None) -> Error:
        return Set("record").reads(error)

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

    def row(self, batch: Tree, index: int) -> Any:
        return batch[index]

    def conform(self, batch: Tree, rows: int, dtype: Any) -> Tree:
        return batch

    def flaw(self, batch: Tree, missing: bool) -> str | None:
        return None

    def sample(self, rng: np.random.Generator, rows: int, dtype: Any) -> None:
        return None

    def __repr__(self) -> str:
        return "Records()"


def _scale(sums: Any, slots: Any, values: Any, weight: float, out: Any) -> int:
    """Add a row to each slot's weight, mean and squared deviations (Welford, 1962), and scale it.

    A negative slot is a category's. Returns the place of an infinite value, or -1.
    """
    for i in range(len(slots)):
        slot, value = slots[i], values[i]
        if slot < 0:
            out[~slot] = 1
        elif np.isinf(value):
            return i
        elif not np.isnan(value):
            if weight:
                sums[0, slot] += weight
                gap = value - sums[1, slot]
                sums[1, slot] += gap * weight / sums[0, slot]
                sums[2, slot] += gap * weight * (value - sums[1, slot])
            if sums[2, slot] > 0:
                out[slot] = (value - sums[1, slot]) / np.sqrt(sums[2, slot] / sums[0, slot])
    return -1


@functools.cache
def _kernel() -> Callable[..., int]:
    return compiled(_scale)


@saveable("tables.arriving")
@dataclass(frozen=True)
class Arriving(Flank):
    """Its state has the `slots` of numbers by name and of categories by (name, value)."""

    width: Annotated[int, Whole(1, what="arriving's width")]
    name: str = "arriving"
    dom = Records()
    learns_by = "running means"
    uses_weights = True

    def derive(self) -> dict[str, Any]:
        return {"cod": R(self.width)}

    def init(self, seed: int) -> State:
        return {"slots": {}, "sums": np.zeros((3, self.width)), "full": False}

    def read_one(self, state: State, value: Any, weight: float) -> tuple[np.ndarray, State]:
        known, keys, slots, write = self._last[0]
        try:
            if known is not state["slots"] or keys != tuple(value):
                raise KeyError
            write(values := np.empty(len(keys)), 0, *value.values())
        except (KeyError, struct.error):  # Other keys than the last row's, or not all numbers.
            state, keys, slots, values = self._place(state, value, weight)
        out, sums = np.zeros(self.width), state["sums"].copy() if weight else state["sums"]
        if (bad := _kernel()(sums, slots, values, weight, out)) >= 0:
            raise ValueError(f"its input has infinity in the column {keys[bad]!r}")
        return out, {**state, "sums": sums} if weight else state

    def _place(self, state: State, row: Any, weight: float) -> tuple[State, Any, Any, Any]:
        """The state with any newcomers, and the keys, slots and values of a row's known entries."""
        entries = _entries(row)
        if weight and not state["full"] and not entries.keys() <= state["slots"].keys():
            state = self._admit(state, entries)
        known = state["slots"]
        keys = tuple(key for key in entries if key in known)
        slots = np.array([known[key] for key in keys], np.int64)
        if keys == tuple(row):
            self._last[0] = known, keys, slots, struct.Struct(f"{len(keys)}d").pack_into
        return state, keys, slots, np.array([entries[key] for key in keys], float)

    @cached_property
    def _last(self) -> list[Any]:
        """How the last row of plain numbers was laid out, which is how the next will be."""
        return [(None,) * 4]

    def _admit(self, state: State, keys: Iterable[Any]) -> State:
        slots = dict(state["slots"])
        for key in keys:
            if key not in slots and len(slots) == self.width:
                warnings.warn(
                    f"all {self.width} slots of {self.name!r} are taken, so {key!r} and every "
                    "later new column or category is left out; give it a larger width",
                    stacklevel=2,
                )
                return {**state, "slots": slots, "full": True}
            slots.setdefault(key, ~len(slots) if isinstance(key, tuple) else len(slots))
        return {**state, "slots": slots}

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
        # The kernel trusts these.
        sums, slots = state["sums"], state["slots"]
        own = [~slot if isinstance(key, tuple) else slot for key, slot in slots.items()]
        if own != list(range(min(len(own), self.width))):
            return "slots that are not numbered in order"
        sound = sums.shape == (3, self.width) and sums.dtype == float and np.isfinite(sums).all()
        return None if sound else f"sums that are not 3 × {self.width} finite numbers"


def _entries(row: Mapping[Any, Any]) -> dict[Any, float]:
    """A row's numbers by name, and its categories by (name, value). Missing cells are left out."""
    entries: dict[Any, float] = {}
    for name, cell in row.items():
        if isinstance(name, tuple):
            raise ValueError(f"its input has the key {name!r}; name columns by text or numbers")
        if isinstance(cell, str):
            entries[name, str(cell)] = 1
        elif isinstance(cell, float | int | np.bool_ | Decimal | numbers.Real):
            if cell == cell:
                entries[name] = float(cell)
        elif not cells.is_missing(cell):
            raise ValueError(
                f"its input has {cell!r:.60} in the column {name!r}, not a number or text"
            )
    return entries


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
