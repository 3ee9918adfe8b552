"""Numbers, dates and vectors, brought to a common scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from ..protocol import Batch, Batches, Feedback, Learner, Message, R, Slope, fixed_array, saveable
from . import _cells as cells
from ._wires import Columns, Encoder, Fixed, Table, check_kind, read, table_of

#: Past this many standard deviations, a value grows only as a logarithm.
_REACH = 8.0
#: In days: a year, a week, a day.
_PERIODS = (365.2425, 7.0, 1.0)


@saveable("tables.numbers")
@dataclass(frozen=True, eq=False)
class Numbers(Encoder):
    """Gives each column standardised, then the flags, then the sines and cosines of any cycles."""

    dom: Columns | R
    #: What stands for a missing value.
    fill: Annotated[np.ndarray, Fixed()]
    mean: Annotated[np.ndarray, Fixed()]
    scale: Annotated[np.ndarray, Fixed(positive=True)]
    #: The columns that have a flag, which is 1 for a missing value.
    flagged: Sequence[int] = ()
    #: Pairs of a column and the length of a cycle that it goes round.
    cycles: Sequence[tuple[int, float]] = ()

    def derive(self) -> dict[str, Any]:
        wire = Columns("", "vector", self.dom.size) if isinstance(self.dom, R) else self.dom
        kind = wire.kind if wire.kind in ("date", "vector") else "number"
        check_kind(wire, kind, len(self.fill), len(self.mean), len(self.scale))
        places = {*self.flagged, *(place for place, _ in self.cycles)}
        if not places <= set(range(self.dom.size)) or not all(p > 0 for _, p in self.cycles):
            raise ValueError(f"a flag or a cycle does not fit {self.dom}")
        width = self.dom.size + len(self.flagged) + 2 * len(self.cycles)
        return {"cod": R(width), "name": f"{kind}s"}

    def encode(self, values: np.ndarray, batch: Batch) -> np.ndarray:
        absent = np.isnan(values)
        z = (np.where(absent, self.fill, values) - self.mean) / self.scale
        if (far := abs(z) > _REACH).any():
            z[far] = np.sign(z[far]) * (_REACH + np.log1p((abs(z[far]) - _REACH).clip(0, 1e6)))
        pieces = [z, absent[:, list(self.flagged)]]
        if self.cycles:
            places, periods = zip(*self.cycles, strict=True)
            angles = 2 * np.pi * values[:, list(places)] / np.array(periods)
            pieces += [np.nan_to_num(np.sin(angles)), np.nan_to_num(np.cos(angles))]
        return np.concatenate(pieces, axis=1, dtype=batch.dtype)

    def backward(
        self, state: None, residual: Batches, feedback: Feedback
    ) -> tuple[None, Sequence[Message]]:
        if not isinstance(self.dom, R):
            return super().backward(state, residual, feedback)
        beyond = np.nan_to_num(abs(residual[0] - self.mean) / self.scale - _REACH, nan=np.inf)
        return None, [
            Slope(feedback.slopes[0][:, : self.dom.size] / self.scale / (1 + beyond.clip(0)))
        ]


def _statistics(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The median, mean and scale of each column."""
    found = np.tile([0.0, 0.0, 1.0], (values.shape[1], 1))
    for row, column in zip(found, values.T, strict=True):
        if len(known := np.sort(column[~np.isnan(column)])):
            # One wild value would otherwise squeeze all the others together.
            low, high = known[round(0.01 * (len(known) - 1))], known[round(0.99 * (len(known) - 1))]
            if high > low:
                known = known.clip(low - (high - low), high + (high - low))
            spread = known.std() if known[-1] > known[0] else 0  # Rounding is no spread.
            row[:] = np.median(known), known.mean(), spread or 1
    return found[:, 0], found[:, 1], found[:, 2]


def _flagged(values: np.ndarray) -> list[int]:
    return np.flatnonzero(np.isnan(values).any(axis=0)).tolist()


def numbers(table: Table, *, missing: Sequence[str] = ()) -> Learner:
    """Scale each column to mean 0 and variance 1, as in these rows.

    A missing value becomes the median. Each column that has one in these rows gets a further
    output, which is 1 where the value is missing. Past 8 standard deviations a value grows only
    as a logarithm, so one wild value does little harm.

    Args:
        table: The training rows of the columns to encode.
        missing: Spellings that also mean a missing value, in lower case.

    Returns:
        A learner from those columns to `R(columns + flags)`.

    Raises:
        ValueError: A cell is infinite, or is not a number.

    Examples:
        >>> import paralearn as plr
        >>> age = plr.tables.numbers({"age": [20, 40, None]})
        >>> plr.Model(age).predict({"age": [40, None]})
        array([[1., 0.],
               [0., 1.]], dtype=float32)
    """
    wire, values = read(table, "number", missing=missing)
    return Learner.of(Numbers(wire, *_statistics(values), _flagged(values)))


def dates(table: Table, *, missing: Sequence[str] = (), order: str | None = None) -> Learner:
    """Give each date its place in time, and in the year, the week and the day.

    The place in time is scaled as in `numbers`. Each cycle that the training dates go round adds
    a sine and a cosine.

    Args:
        table: The training rows of the columns to encode: dates, or text such as "2024-12-31".
        missing: Spellings that also mean a missing value, in lower case.
        order: "dmy" or "mdy", to read text such as 01/02/2024 too.

    Returns:
        A learner from those columns to a vector.

    Examples:
        >>> import paralearn as plr
        >>> plr.tables.dates({"sold": ["2024-01-01", "2024-01-20"]}).cod  # Time, and the week.
        R(3)
    """
    wire, days = read(table, "date", missing=missing, order=order)
    cycles = []
    for place, column in enumerate(days.T):
        if len(known := column[~np.isnan(column)]):
            span = np.ptp(known)
            periods = [p for p in _PERIODS if span > p and np.ptp(known % p) > 1e-6]
            cycles += [(place, period) for period in periods + [1.0] * bool(span <= 1)]
    return Learner.of(Numbers(wire, *_statistics(days), _flagged(days), cycles))


def vectors(table: Table) -> Learner:
    """Centre a column of vectors of one length, such as embeddings, and give it one scale.

    A missing vector becomes the mean. If these rows have one, a further output flags it.

    Args:
        table: The training rows of one column. Or a matrix, for a part that reads `R(length)`.

    Returns:
        A learner from that column to `R(length)`, or to `R(length + 1)`.

    Examples:
        >>> import paralearn as plr
        >>> plr.tables.vectors({"place": [[0.5, 2.0], [1.5, 4.0]]}).cod
        R(2)
    """
    wire: Columns | R
    if isinstance(table, np.ndarray) and table.ndim == 2:
        wire, values = R(table.shape[1]), fixed_array(table, "the matrix")
    else:
        first = cells.as_array(next(iter(table_of(table).values())))
        width = next((np.size(cell) for cell in first if not cells.is_missing(cell)), 1)
        wire, values = read(table, "vector", width=width)
    _, mean, scale = _statistics(values)
    scale = np.full(wire.size, np.sqrt(np.mean(scale**2)))
    return Learner.of(Numbers(wire, mean, mean, scale, _flagged(values[:, :1])))
