"""A learned table, which turns whole numbers into vectors."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from ..protocol import (
    Batch,
    Batches,
    Function,
    Index,
    Para,
    R,
    Tree,
    Wire,
    saveable,
    shapes,
    whole_number,
)


@saveable("para.embedding")
@dataclass(frozen=True)
class Embedding(Function):
    dom: Index
    size: int
    name: str = "embedding"

    def __post_init__(self) -> None:
        if not isinstance(self.dom, Index):
            raise TypeError(f"an embedding needs a space such as Index(1000); got {self.dom!r}")
        object.__setattr__(self, "size", whole_number(self.size, "an embedding's size", 1))
        object.__setattr__(self, "cod", R(*self.dom.shape, self.size))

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
