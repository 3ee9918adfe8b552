"""A learned table, which turns whole numbers into vectors."""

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
    Tree,
    Whole,
    Wire,
    saveable,
    shapes,
)


@saveable("para.embedding")
@dataclass(frozen=True)
class Embedding(Function):
    dom: Annotated[Index, Instance(Index, "a space such as Index(9)", what="an embedding's input")]
    size: Annotated[int, Whole(1, what="an embedding's size")]
    name: str = "embedding"

    def derive(self) -> dict[str, Any]:
        return {"cod": R(*self.dom.shape, self.size)}

    def init(self, seed: int) -> Tree:
        shape = self.dom.count, self.size
        return {"W": np.random.default_rng(seed).standard_normal(shape, np.float32)}

    def template(self) -> Tree:
        return shapes(W=(self.dom.count, self.size))

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        # A bad index made inside compiled code gives NaN, which is then reported.
        table = jnp.asarray(state["W"])
        return (table.at[inputs[0]].get(mode="fill", wrap_negative_indices=False),)


def embedding(space: Index | int, size: int, *, name: str = "embedding") -> Para:
    """Row `a` of a learned table `{"W": (count, size)}`, which starts standard normal.

    It maps `Index(count)`, or just `count`, to R(size), and `Index(count, k)` to R(k, size).
    """
    return Para.of(Embedding(space if isinstance(space, Wire) else Index(space), size, name))
