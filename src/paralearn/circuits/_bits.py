"""The wire of bits, its error, and what every part on it shares."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from .. import para
from ..protocol import (
    Array,
    Backprop,
    Batch,
    Batches,
    Error,
    Feedback,
    Learner,
    Part,
    Request,
    Tree,
    Whole,
    Wire,
    is_traced,
    place,
    real_array,
    row_sums,
    saveable,
)

Width = Annotated[int, Whole(1, what="a number of bits")]


@saveable("error.hamming")
@dataclass(frozen=True)
class Hamming(Error):
    """Counts the bits that differ. Its slope says which they are."""

    name = "hamming"
    separable = True

    def value(self, x: Array, y: Array) -> Array:
        return row_sums((x != y).astype(np.float32))

    def slope(self, x: Array, y: Array) -> Array:
        return x ^ y

    def request(self, x: Array, slope: Array) -> Array:
        return x ^ slope


def not_bits(array: Array) -> np.ndarray:
    """The positions of the entries that are neither 0 nor 1."""
    return np.argwhere(~np.isin(array, (0, 1)))


@saveable("space.bits")
@dataclass(frozen=True, repr=False)
class Bits(Wire):
    """A wire of `n` bits. A value has shape (n,), and is held as 0s and 1s in `uint8`.

    Data may be booleans, or numbers that are 0 or 1; for `Bits(1)`, a plain column. The loss is the
    number of wrong bits in a row. Use `join` and `split` to change a wire's width.

    Examples:
        >>> import paralearn as plr
        >>> plr.identity(plr.circuits.Bits(3)).implement({}, [True, False, True])
        array([1, 0, 1], dtype=uint8)
    """

    n: Width

    def derive(self) -> dict[str, Any]:
        return {"shape": (self.n,)}

    def reads(self, error: Error | None) -> Error:
        return Hamming()

    def merged(self, value: Array, requests: Sequence[Array]) -> Array:
        return functools.reduce(operator.xor, (value ^ asked for asked in requests), value)

    def batch(self, data: Any, dtype: Any) -> Array:
        array = real_array(data, None)
        return self._bits(
            super().batch(array[:, None] if self.n == array.ndim == 1 else array, None)
        )

    def stack(self, values: Sequence[Any], dtype: Any) -> Array:
        arrays = [real_array(value, None) for value in values]
        return self._bits(super().stack([x if x.ndim else x[None] for x in arrays], None))

    def conform(self, batch: Array, rows: int, dtype: Any) -> Array:
        if len(batch := self.batch(batch, dtype)) != rows:
            raise ValueError(f"has {len(batch)} rows, not {rows}")
        return batch

    def flaw(self, batch: Array, missing: bool) -> str | None:
        if not len(others := not_bits(batch)):
            return None
        at = tuple(others[0])
        return (
            f"{batch[at]:g} at {place(at)}, but {self} holds 0s and 1s; compare it to a threshold"
        )

    def _bits(self, array: Array) -> Array:
        if is_traced(array):
            if array.dtype.kind == "f":
                raise ValueError(f"holds {array.dtype} values, but {self} needs booleans")
        elif flaw := self.flaw(array, False):  # Before the cast, which would round or wrap.
            raise ValueError(f"has {flaw}")
        return array.astype(np.uint8)

    def sample(self, rng: np.random.Generator, rows: int, dtype: Any) -> Array:
        return rng.integers(2, size=(rows, self.n), dtype=np.uint8)

    def __repr__(self) -> str:
        return f"Bits({self.n})"


class Logic(Part):
    """A part on bits. Define `implement`, `slopes` and, if it has a parameter, `learn`.

    Over ℤ₂ nothing is lost to rounding, so it always sends requests.
    """

    traceable = uses_weights = stateless = True
    infers_input_error = False
    learns_by: str | None = ""

    def slopes(self, state: Tree, inputs: Batches, d: Batches) -> Batches:
        """The slope on each input wire, for the slopes `d` on the outputs."""
        raise NotImplementedError

    def learn(self, state: Tree, inputs: Batches, feedback: Feedback) -> Tree:
        return state

    def forward(self, state: Tree, inputs: Batches, batch: Batch) -> tuple[Batches, Batches]:
        return self.implement(state, inputs, batch), inputs

    def backward(
        self, state: Tree, residual: Batches, feedback: Feedback
    ) -> tuple[Tree, list[Request]]:
        pairs = zip(residual, self.slopes(state, residual, feedback.slopes), strict=True)
        return self.learn(state, residual, feedback), [Request(x ^ slope) for x, slope in pairs]


def copy(n: int = 1, count: int = 2) -> Learner:
    """`count` copies of `Bits(n)`; with none, it discards. Going back, their slopes are XORed.

    So two copies that both ask for a flip cancel. `plr.diagram` copies bits in the same way.

    Args:
        n: The wire's width.
        count: How many copies it makes.

    Returns:
        A learner from `Bits(n)` to `Bits(n) ** count`.

    Examples:
        >>> from paralearn import circuits
        >>> circuits.copy().request({}, [0], ([1], [1]))
        array([0], dtype=uint8)
    """
    return Backprop()(para.copy(Bits(n), count))
