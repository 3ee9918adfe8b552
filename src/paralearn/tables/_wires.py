"""The wire that carries a table's columns, and what the parts that read it share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np

from ..protocol import (
    Batch,
    Batches,
    Check,
    Error,
    Feedback,
    Instance,
    Learner,
    Message,
    OneOf,
    Part,
    Request,
    Set,
    Tree,
    Whole,
    Wire,
    fixed_array,
    saveable,
)
from . import _cells as cells

KINDS = ("number", "date", "category", "text", "vector", "any")

#: A pandas or Polars dataframe, a dictionary of columns, or a list of dictionaries.
Table: TypeAlias = Any


class Texts(Check):
    """Some texts, as a tuple."""

    def __call__(self, value: Any, what: str) -> tuple[str, ...]:
        texts = (value,) if isinstance(value, str) else tuple(value)
        if not all(isinstance(text, str) for text in texts):
            raise TypeError(f"{what} must be text; got {value!r:.60}")
        return tuple(map(str, texts))


@dataclass(frozen=True)
class Fixed(Check):
    """A finite array with this many axes."""

    axes: int = 1
    positive: bool = False

    def __call__(self, value: Any, what: str) -> np.ndarray:
        array = fixed_array(value, what)
        if array.ndim != self.axes or (self.positive and (array <= 0).any()):
            raise ValueError(
                f"{what} must have {self.axes} axes{' and be positive' * self.positive}"
            )
        return array


@saveable("space.columns")
@dataclass(frozen=True, repr=False)
class Columns(Wire):
    """A wire that carries some columns of a table, which it finds by name.

    A model whose input wires are all `Columns` takes a pandas or Polars dataframe, a dictionary
    of columns or a list of dictionaries, and for one example a dictionary. Other columns are
    ignored, and two wires may name the same one.

    Args:
        names: The columns.
        kind: What they hold. A batch of "number" is float64 of shape (rows, columns), with NaN
            for a missing value; "date" is the same, in days since 1970; "category" and "text"
            hold `str`, with "" for a missing value; "any" holds the cells as they are. A batch of
            "vector", which is one column, has shape (rows, width).
        width: The length of a vector.
        missing: Further spellings of a missing value, in lower case.
        order: "dmy" or "mdy", to read text such as 01/02/2024 as a date.

    Raises:
        ValueError: There are no names, or `width` does not suit `kind`.

    Examples:
        >>> import paralearn as plr
        >>> wire = plr.tables.Columns(["age", "height"])
        >>> wire.batch({"height": [1.8, 1.6], "age": [40, None], "name": ["Al", "Bo"]}, "float32")
        array([[40. ,  1.8],
               [ nan,  1.6]])
    """

    names: Annotated[Sequence[str], Texts()]
    kind: Annotated[str, OneOf(KINDS, what="kind of column")] = "number"
    width: Annotated[int | None, Whole(1)] = None
    missing: Annotated[Sequence[str], Texts()] = ()
    order: Annotated[str | None, OneOf(("dmy", "mdy"))] = None
    numeric = False
    by_name = True

    def derive(self) -> dict[str, Any]:
        if not self.names:
            raise ValueError("Columns needs the name of a column")
        if (self.kind == "vector") != bool(self.width) or (self.width and len(self.names) > 1):
            raise ValueError("a vector is one column with a width, and no other kind has a width")
        return {"shape": (self.width or len(self.names),)}

    def reads(self, error: Error | None) -> Error:
        return Set("cell").reads(error)

    def batch(self, data: Any, dtype: Any) -> np.ndarray:
        if (table := cells.as_table(data)) is not None:
            found = cells.pick(table, self.names)
        elif len(self.names) == 1:
            found = [data]
        else:
            raise ValueError(f"must be a table with the columns {cells.listed(self.names)}")
        read = [self._read(name, column) for name, column in zip(self.names, found, strict=True)]
        if len(lengths := {len(column) for column in read}) > 1:
            raise ValueError(f"has columns of unequal lengths: {sorted(lengths)}")
        return read[0] if self.width else np.stack(read, axis=1)

    def _read(self, name: str, column: Any) -> np.ndarray:
        try:
            match self.kind:
                case "number":
                    return cells.as_numbers(column, self.missing)
                case "date":
                    return cells.as_days(column, self.missing, self.order)
                case "vector":
                    return cells.as_vectors(column, self.width)
                case "any":
                    return cells.objects(list(cells.as_array(column)))
            return cells.as_texts(column, self.missing)
        except (TypeError, ValueError) as error:
            raise ValueError(f"has a column {name!r} that {error}") from None

    def stack(self, values: Sequence[Any], dtype: Any) -> np.ndarray:
        return self.batch(list(values), dtype)

    def row(self, batch: Tree, index: int) -> dict[str, Any]:
        row = [batch[index].copy()] if self.width else batch[index].tolist()
        if self.kind == "date":
            row = list(np.round(batch[index] * 86_400e6).astype("M8[us]"))
        return dict(zip(self.names, row, strict=True))

    def conform(self, batch: Tree, rows: int, dtype: Any) -> Tree:
        if np.shape(batch) != (rows, *self.shape):
            raise ValueError(f"has shape {np.shape(batch)}, but {self} needs {(rows, *self.shape)}")
        return batch

    def flaw(self, batch: Tree, missing: bool) -> str | None:
        return None if batch.dtype == object else super().flaw(batch, missing)

    def sample(self, rng: np.random.Generator, rows: int, dtype: Any) -> Tree | None:
        real = self.kind in ("number", "date", "vector")
        return rng.standard_normal((rows, *self.shape)) if real else None

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self.names)) if len(self.names) < 3 else len(self.names)
        return f"Columns({shown})"


class Cells(Wire):
    """A wire that carries one of the user's own values in each row, whatever its type."""

    numeric, shape = False, ()

    def reads(self, error: Error | None) -> Error:
        return Set("cell").reads(error)

    def row(self, batch: Tree, index: int) -> Any:
        return batch[index : index + 1].tolist()[0]

    def conform(self, batch: Tree, rows: int, dtype: Any) -> Tree:
        return batch

    def flaw(self, batch: Tree, missing: bool) -> str | None:
        return None

    def sample(self, rng: np.random.Generator, rows: int, dtype: Any) -> None:
        return None


class Encoder(Part):
    """A part with one input, which learns nothing and asks for no change. Define `encode`."""

    stateless = encodes = accepts_missing = True
    learns_by = "fixed"

    def encode(self, values: np.ndarray, batch: Batch) -> Tree:
        raise NotImplementedError

    def forward(self, state: None, inputs: Batches, batch: Batch) -> tuple[Batches, Batches]:
        return (self.encode(inputs[0], batch),), inputs

    def backward(
        self, state: None, residual: Batches, feedback: Feedback
    ) -> tuple[None, Sequence[Message]]:
        return None, [Request(residual[0])]


def check_kind(wire: Any, kind: str, *lengths: int) -> None:
    """Refuse a wire of another kind, or statistics that are not one for each of its columns."""
    if not isinstance(wire, Columns) or wire.kind != kind:
        raise TypeError(f"this part reads Columns of the kind {kind!r}; got {wire!r}")
    if set(lengths) - {wire.size}:
        raise ValueError(f"{wire} has {wire.size} columns, but the statistics have {lengths}")


def table_of(data: Table) -> Mapping[str, Any]:
    """The columns of a table by name. A named series is a table of one column."""
    if (table := cells.as_table(data)) is None and getattr(data, "name", None) is not None:
        table = {str(data.name): data}
    if not table:
        raise ValueError(
            "the rows to fit must be a dataframe or a dictionary with some columns; "
            f"got {data!r:.60}"
        )
    return table


def read(data: Table, kind: str, **options: Any) -> tuple[Columns, np.ndarray]:
    """The wire for all of a table's columns, and their batch."""
    table = table_of(data)
    wire = Columns(tuple(table), kind, **options)
    try:
        values = wire.batch(table, np.float64)
    except ValueError as error:
        raise ValueError(f"the table {error}") from None
    if not len(values):
        raise ValueError("the table has no rows")
    return wire, values


@saveable("tables.column")
@dataclass(frozen=True)
class Column(Encoder):
    dom: Columns
    cod: Annotated[Wire, Instance(Wire, "one wire, such as Set('text') or R(8, 8)")]
    name = "column"

    def derive(self) -> dict[str, Any]:
        if not isinstance(self.dom, Columns) or self.dom.size != 1:
            raise TypeError(f"this part reads one column; got {self.dom!r}")
        return {}

    def encode(self, values: np.ndarray, batch: Batch) -> Tree:
        return self.cod.stack(values[:, 0].tolist(), batch.dtype)


def column(name: str, space: Wire, *, text: bool = False) -> Learner:
    """Put the cells of one column, as they are, on a wire for a part of your own.

    Args:
        name: The column.
        space: The wire, of which each cell must be a value.
        text: Make each cell a `str` first, and a missing one "".

    Returns:
        A learner from that column to `space`.

    Examples:
        >>> import paralearn as plr
        >>> plr.tables.column("patch", plr.R(2, 2)).implement({}, {"patch": [[1, 2], [3, 4]]})
        array([[1., 2.],
               [3., 4.]], dtype=float32)
    """
    return Learner.of(Column(Columns([name], "text" if text else "any"), space))
