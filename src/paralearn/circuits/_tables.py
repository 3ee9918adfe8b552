"""The parts that learn: a lookup table, and its special case with no input."""

from dataclasses import dataclass
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np

from ..protocol import (
    Array,
    Batch,
    Batches,
    Feedback,
    Learner,
    R,
    Tree,
    Whole,
    fixed_array,
    is_traced,
    saveable,
)
from ._bits import Bits, Logic, Width, not_bits


@saveable("circuit.lookup")
@dataclass(frozen=True, eq=False)
class Lookup(Logic):
    """Its state is the table, with a line of m bits for each of the 2ⁿ inputs."""

    n: Annotated[int, Whole(0, 24, what="a lookup table's number of input bits")]
    m: Width = 1
    start: np.ndarray | None = None
    name: str = "lookup"
    stateless = False
    learns_by = "flipping bits"

    def derive(self) -> dict[str, Any]:
        ends = {"dom": Bits(self.n) if self.n else R(0), "cod": Bits(self.m)}
        if self.start is None:
            return ends
        start, lines = fixed_array(self.start, f"the start of {self.name!r}"), 2**self.n
        if start.shape != (lines, self.m) and not (1 in (lines, self.m) and start.ndim == 1):
            raise ValueError(
                f"the start of {self.name!r} has shape {start.shape}, not {self.shape}"
            )
        if start.size != lines * self.m or len(not_bits(start)):
            raise ValueError(f"the start of {self.name!r} must be {lines * self.m} 0s and 1s")
        return ends | {"start": start.reshape(self.shape).astype(np.uint8)}

    @property
    def shape(self) -> tuple[int, int]:
        return 2**self.n, self.m

    def init(self, seed: int) -> Array:
        if self.start is not None:
            return self.start.copy()
        return np.random.default_rng(seed).integers(2, size=self.shape, dtype=np.uint8)

    def template(self) -> Tree:
        return jax.ShapeDtypeStruct(self.shape, np.uint8)

    def flaw(self, state: Array) -> str | None:
        if np.dtype(state.dtype) != np.uint8:
            return f"{state.dtype} entries, but a table holds bits as uint8"
        return None if is_traced(state) or state.max() < 2 else "an entry that is neither 0 nor 1"

    def implement(self, state: Array, inputs: Batches, batch: Batch) -> Batches:
        return (jnp.asarray(state)[self._lines(inputs, batch.rows)],)

    def slopes(self, state: Array, inputs: Batches, d: Batches) -> Batches:
        if not self.n:
            return ()
        table, lines = jnp.asarray(state), self._lines(inputs, len(d[0]))[:, None]
        flips = table[lines] ^ table[lines ^ self._places]
        return (jnp.bitwise_xor.reduce(flips & d[0][:, None], axis=2),)

    def learn(self, state: Array, inputs: Batches, feedback: Feedback) -> Array:
        # XORing the rows' slopes would let two that agree cancel, so they vote.
        lines, weights = self._lines(inputs, feedback.rows), feedback.weights
        votes = 2 * feedback.slopes[0].astype(np.int32) - 1
        if weights is not None:
            # A vote to keep counts a hair more, so that rounding cannot break a tie.
            votes = jnp.where(votes > 0, 1, -1 - 1e-5) * weights[:, None]
        wins = jnp.zeros(self.shape, votes.dtype).at[lines].add(votes) > 0
        return state ^ wins.astype(np.uint8)

    @property
    def _places(self) -> np.ndarray:
        return (1 << np.arange(self.n - 1, -1, -1, dtype=np.int32))[None]

    def _lines(self, inputs: Batches, rows: int) -> Array:
        return (inputs[0] * self._places).sum(axis=1) if self.n else np.zeros(rows, np.int32)


def lookup(n: int, m: int = 1, start: Any = None, *, name: str = "lookup") -> Learner:
    """A learned truth table from `Bits(n)` to `Bits(m)`. Frozen, it is any gate that you like.

    One row sets the line that it reads to what was requested. In a batch, the rows that read a line
    vote, by their weights: a bit flips if more ask for that than do not. Rows whose output
    does not depend on the bit vote to keep it, so prefer small batches for a hidden table.

    Args:
        n: The number of input bits, at most 24. Read as a binary number, they pick a line.
        m: The number of output bits.
        start: The first table, of shape (2ⁿ, m), or (2ⁿ,) for one output. By default it is random.
        name: Its key in the parameters, whose value is the table.

    Returns:
        A learner from `Bits(n)` to `Bits(m)`.

    Raises:
        ValueError: If `start` has another shape, or holds anything but 0s and 1s.

    Examples:
        >>> import paralearn as plr
        >>> model = plr.Model(plr.circuits.lookup(2))
        >>> model.fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]).params["lookup"].ravel()
        array([0, 1, 1, 0], dtype=uint8)
    """
    return Learner.of(Lookup(n, m, start, name))


def parameter(n: int = 1, start: Any = None, *, name: str = "parameter") -> Learner:
    """`n` learned bits, from `R(0)` to `Bits(n)`. Feed them to gates; frozen, they are constants.

    Args:
        n: The number of bits.
        start: Their first values, of shape (n,). By default they are random.
        name: Its key in the parameters, whose value has shape (1, n).

    Returns:
        A learner from `R(0)` to `Bits(n)`.

    Examples:
        >>> from paralearn import circuits
        >>> f = circuits.parameter(2, start=[0, 0])
        >>> f.implement(f.update(f.init(), (), [1, 0]), ())
        array([1, 0], dtype=uint8)
    """
    return Learner.of(Lookup(0, n, start, name))
