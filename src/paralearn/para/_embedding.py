"""A learned table, which turns whole numbers into vectors, and vectors back into scores."""

from dataclasses import dataclass
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np

from ..protocol import (
    Batch,
    Batches,
    Function,
    Index,
    Instance,
    Para,
    R,
    Real,
    Seq,
    Tree,
    Whole,
    Wire,
    draw_weights,
    saveable,
    shapes,
)
from ._layers import real_wire
from ._steps import on_steps


@saveable("para.embedding")
@dataclass(frozen=True)
class Embedding(Function):
    dom: Annotated[Index, Instance(Index, "a space such as Index(9)", what="an embedding's input")]
    size: Annotated[int, Whole(1, what="an embedding's size")]
    name: str = "embedding"
    std: Annotated[float, Real(what="an embedding's std")] = 1.0

    def derive(self) -> dict[str, Any]:
        return {"cod": R(*self.dom.shape, self.size)}

    def init(self, seed: int) -> Tree:
        shape = self.dom.count, self.size
        return {"W": self.std * np.random.default_rng(seed).standard_normal(shape, np.float32)}

    def template(self) -> Tree:
        return shapes(W=(self.dom.count, self.size))

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        # A bad index made inside compiled code gives NaN, which is then reported.
        table = jnp.asarray(state["W"])
        return (table.at[inputs[0]].get(mode="fill", wrap_negative_indices=False),)


def embedding(
    space: Index | Seq | int, size: int, *, std: float = 1.0, name: str = "embedding"
) -> Para:
    """A learned vector for each whole number, such as each word.

    Args:
        space: `Index(count, ...)`, or a sequence of one. A number means `Index(count)`.
        size: The length of each vector, which becomes the output's last axis.
        std: The spread of the first vectors, which are normal. Make it small, such as 0.02, if the
            table is tied to an `unembedding`.

    Returns:
        A Para with the parameter `{"W": (count, size)}`.

    Examples:
        >>> from paralearn import Index, para
        >>> para.embedding(50, 16).cod, para.embedding(Index(50, 8), 16).cod
        (R(16), R(8, 16))
    """
    space = space if isinstance(space, Wire) else Index(space)
    return Para.of(on_steps(lambda item: Embedding(item, size, name, std), space))


@saveable("para.unembedding")
@dataclass(frozen=True)
class Unembedding(Function):
    dom: R
    count: Annotated[int, Whole(1, what="an unembedding's count")]
    name: str = "unembedding"

    def derive(self) -> dict[str, Any]:
        return {"cod": R(*real_wire(self.dom, "an unembedding").shape[:-1], self.count)}

    def init(self, seed: int) -> Tree:
        size = self.dom.shape[-1]
        return {"W": draw_weights(seed, (self.count, size), "glorot", size, self.count)}

    def template(self) -> Tree:
        return shapes(W=(self.count, self.dom.shape[-1]))

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        (x,) = inputs
        return ((x.reshape(-1, x.shape[-1]) @ state["W"].T).reshape(*x.shape[:-1], self.count),)


def unembedding(space: R | Seq, count: int, *, name: str = "unembedding") -> Para:
    """`a @ W.T`: a score for each row of a table. Tie it to an `embedding` to share that table.

    Args:
        space: One real wire, or a sequence of one, whose last axis is as long as a row.
        count: The number of rows, which becomes the output's last axis.

    Returns:
        A Para with the parameter `{"W": (count, size)}`.

    Examples:
        >>> from paralearn import R, para
        >>> f = para.embedding(50, 16, std=0.02) >> para.unembedding(R(16), 50)
        >>> list(f.tie("embedding", "unembedding").init())
        ['embedding']
    """
    return Para.of(on_steps(lambda item: Unembedding(item, count, name), space))
