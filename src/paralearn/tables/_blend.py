"""The default model for a table: a blend of boosted trees and networks, each in a bag."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from .. import learners, para
from ..errors import ErrorLike
from ..optimizers import SGD, Adam
from ..protocol import (
    Backprop,
    Batch,
    Batches,
    Feedback,
    Learner,
    Message,
    OneOf,
    Para,
    Part,
    R,
    Slope,
    Space,
    Sparse,
    Whole,
    as_space,
    identity,
    no_change,
    saveable,
    whole_number,
)
from ..schedules import Cosine
from ._categories import Means
from ._features import periodic, ramps
from ._numbers import Numbers
from ._wires import Table, table_of

#: How many epochs the members share their work out over.
_EPOCHS = 15
_FOLDS = 5
_MOST_EXPANDED = 256
#: A leaf holds every output, so trees are slow past this many.
_MOST_TREE_OUTPUTS = 100
_MEMBER = OneOf(("trees", "ramps", "waves", "linear", "text"))
_TREES_AN_EPOCH = 60
_ADAMW = Adam(decay=0.1)


@saveable("tables.first")
@dataclass(frozen=True)
class First(Part):
    """Passes on its first wires, and asks for no change to the others."""

    dom: Space
    count: Annotated[int, Whole(1)] = 1
    name = "first"
    stateless = True
    learns_by = "fixed"

    def derive(self) -> dict[str, Any]:
        return {"cod": Space.of(as_space(self.dom).wires[: self.count])}

    def forward(self, state: None, inputs: Batches, batch: Batch) -> tuple[Batches, Batches]:
        return inputs[: self.count], inputs[self.count :]

    def backward(
        self, state: None, residual: Batches, feedback: Feedback
    ) -> tuple[None, Sequence[Message]]:
        return None, [*map(Slope, feedback.slopes), *map(no_change, residual)]


def network(widths: Sequence[int], activation: str, dropout: float = 0.0) -> Para:
    """Dense layers of these widths. The last starts at zero."""
    layers = []
    for n, m in itertools.pairwise(widths[:-1]):
        layers += [para.dense(n, m), para.activation(activation, R(m))]
        layers += [para.dropout(R(m), dropout)] if dropout else []
    layers.append(para.dense(widths[-2], widths[-1], init="zeros", name="output"))
    return functools.reduce(operator.rshift, layers)


def _leading_numbers(encoder: Learner, table: Table) -> np.ndarray:
    """What the encoder's first parts make of these rows, as far as that is measured quantities."""
    pieces = []
    for box in encoder.parts.values():
        if not isinstance(box, Numbers | Means) or getattr(box.dom, "kind", None) == "vector":
            break
        values = box.dom.batch(table, np.float32)
        values = values[:: 1 + len(values) // 20_000]
        pieces.append(box.encode(values, Batch(len(values), np.float32)))
    return np.hstack(pieces)[:, :_MOST_EXPANDED] if pieces else np.zeros((1, 0))


@dataclass(frozen=True)
class _Members:
    """Each method builds one member, which reads the encoder's vector, its text, or both."""

    cod: Space
    #: The first columns of some encoded rows.
    numbers: np.ndarray
    #: How many rows each copy trains on.
    rows: int
    outputs: int
    error: ErrorLike
    epochs: int
    batch_size: int
    patience: int
    groups: Any = None

    @property
    def width(self) -> int:
        return sum(wire.size for wire in self.cod if wire.is_vector)

    def _plan(
        self, steps: int, passes: float, step: float, optimizer: Any
    ) -> tuple[Backprop, float]:
        """A rule for at least so many steps and passes in all, and the passes in each epoch."""
        per_pass = max(self.rows / self.batch_size, 1)
        each = math.ceil(max(steps, passes * per_pass) / _EPOCHS)
        total = self.epochs * each
        rule = Backprop(Cosine(step, total, total // 50), self.error, optimizer=optimizer)
        return rule, each / per_pass

    @property
    def _passes(self) -> float:
        """With more rows, a network needs fewer passes over them."""
        return min(15, 2000 / math.sqrt(self.rows))

    def _bag(self, learner: Learner, passes: float, name: str) -> Learner:
        options: dict[str, Any] = {"patience": self.patience, "batch_size": self.batch_size}
        return learners.bag(
            learner, _FOLDS, passes=passes, groups=self.groups, name=name, **options
        )

    def _ramps(self) -> Learner:
        count = self.numbers.shape[1]
        whole = np.pad(self.numbers, ((0, 0), (0, self.width - count)))
        return ramps(whole, first=count) if count else identity(R(self.width))

    def trees(self) -> Learner:
        most = _TREES_AN_EPOCH * self.epochs
        settings: dict[str, Any] = {"depth": 6, "rows": 0.8, "columns": 0.5, "penalty": 3.0}
        # More rows bear longer steps, and would otherwise need more trees.
        settings["rate"] = 0.05 if self.rows < 4_000 else 0.07 if self.rows < 30_000 else 0.1
        settings["bins"] = 128 if self.rows < 30_000 else 256
        settings |= {"per_epoch": _TREES_AN_EPOCH, "max_trees": most, "error": self.error}
        trees = learners.trees(self.width, self.outputs, **settings)
        patience = math.ceil(self.patience / 4)  # Their loss is smooth.
        return learners.bag(trees, _FOLDS, patience=patience, groups=self.groups, name="trees")

    def ramps(self) -> Learner:
        front, (rule, passes) = self._ramps(), self._plan(1000, self._passes, 0.005, _ADAMW)
        f = network([front.cod.size, 128, 64, self.outputs], "relu")
        return front >> self._bag(rule(f), passes, "ramp network")

    def waves(self) -> Learner:
        front = periodic(self.width, first=max(self.numbers.shape[1], 1))
        rule, passes = self._plan(1500, self._passes, 0.01, _ADAMW)
        f = front >> network([front.cod.size, 64, 64, self.outputs], "silu", 0.1)
        return self._bag(rule(f), passes, "wave network")

    def linear(self) -> Learner:
        # Plain steps from zero pass near each ridge solution, and this size is stable for any data.
        rule, passes = self._plan(1000, self._passes, 0.5 / max(self.width, 10), SGD(momentum=0.9))
        line = rule(network([self.width, self.outputs], "identity"))
        if len(self.cod) > 1:
            words = self._words(self._plan(1000, self._passes, 0.1, "adagrad")[0])
            line = line @ words >> rule(para.add(R(self.outputs)))
        return self._bag(line, passes, "linear")

    def _words(self, rule: Backprop) -> Learner:
        return rule(para.dense(self.cod.wires[-1], self.outputs, init="zeros", name="words"))

    def text(self) -> Learner:
        """A linear model of the text, added to a network of the other columns."""
        words, out = self.cod.wires[-1], R(self.outputs)
        rule, passes = self._plan(600, 30, 0.3, "adagrad")
        line = self._words(rule)
        if not self.width:
            return self._bag(line, passes, "text")
        front, (rule, _) = self._ramps(), self._plan(600, 30, 0.003, _ADAMW)
        f = rule(network([front.cod.size, 128, 64, self.outputs], "relu", 0.1))
        both = f @ line >> rule(para.add(out))
        return front @ identity(words) >> self._bag(both, passes, "text network")


def blend(
    encoder: Learner,
    table: Table,
    outputs: int = 1,
    error: ErrorLike = "quadratic",
    *,
    members: Sequence[str] | None = None,
    groups: Any = None,
    epochs: int = _EPOCHS,
    batch_size: int | None = None,
    patience: int = 4,
) -> Learner:
    """The default model for a table: a blend of trees and networks, each a bag of five copies.

    Train it with all the rows as one batch, as in `fit(table, y, 15, batch_size=len(table))`. Each
    copy takes its own steps, and stops early on the fold of rows that it does not train on.

    Args:
        encoder: What stands in front, as from `encode`. It gives one vector, sparse text, or both.
        table: The training rows. They set the ramps, and the lengths of the schedules.
        outputs: The number of classes, or of standardised quantities.
        error: "softmax" for classes.
        members: Any of "trees", "ramps", "waves", "linear" and "text". By default, all that apply.
        groups: A label for each row. Rows with one label share a fold, as in `learners.bag`.
        epochs: The epochs that `fit` will be given. Each is 60 trees, and a fifteenth of the
            steps that a network usually needs on so many rows.
        batch_size: The rows in a network's step. By default, 64 to 512.
        patience: The epochs with no gain after which a network stops. Trees wait a quarter as long.

    Returns:
        A learner from `encoder.cod` to `R(outputs)`, whose one part is called "blend".

    Raises:
        TypeError: The encoder gives something else.
        ValueError: A member has nothing to read.

    Examples:
        >>> import paralearn as plr
        >>> table = {"size": [1, 2, 8, 9], "home": ["house", "house", "farm", "farm"]}
        >>> encoder = plr.tables.encode(table)
        >>> learner = encoder >> plr.tables.blend(encoder, table, 2, "softmax")
        >>> [list(member.parts)[-1] for member in learner.parts["blend"].members]
        ['trees', 'ramp network', 'wave network', 'linear']
    """
    cod, table = encoder.cod, table if hasattr(table, "tocsr") else table_of(table)
    has = [wire.is_vector for wire in cod if wire.is_vector or isinstance(wire, Sparse)]
    if len(has) < len(cod) or has not in ([True], [False], [True, False]):
        raise TypeError(
            f"the blend reads one vector, sparse text, or both; the encoder gives {cod}"
        )
    rows = table.shape[0] if hasattr(table, "tocsr") else len(next(iter(table.values())))
    if groups is not None and len(groups) != rows:
        raise ValueError(f"groups has {len(groups)} labels, but the table has {rows} rows")
    rows = math.ceil(rows * (_FOLDS - 1) / _FOLDS)
    size = batch_size or (64 if rows < 4_000 else 128 if rows < 200_000 else 512)
    counts = {"outputs": outputs, "epochs": epochs, "batch_size": size, "patience": patience}
    counts = {name: whole_number(count, name, 1) for name, count in counts.items()}
    maker = _Members(
        cod, _leading_numbers(encoder, table), rows, error=error, groups=groups, **counts
    )
    possible = ["trees", "ramps", "waves", "linear"] * has[0] + ["text"] * (not has[-1])
    if members is None:
        members = [name for name in possible if name != "trees" or outputs <= _MOST_TREE_OUTPUTS]
    built = []
    for name in members:
        if _MEMBER(name, "member") not in possible:
            raise ValueError(f"the member {name!r} has nothing to read in {cod}")
        member = getattr(maker, name)()
        built.append(member if len(member.dom) == len(cod) else Learner.of(First(cod)) >> member)
    return learners.blend(*built, parallel=True)
