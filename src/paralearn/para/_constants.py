"""Parametrised constants, and the factoring of any Para through one (Example 5.4)."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._category import arrays, parameters
from .._category.arrays import Tree
from .._category.boxes import Batch, Function
from .._category.para import Para
from .._category.registry import saveable
from .._category.spaces import R, Space
from .._category.values import Batches
from ._generators import fixed_array


@saveable("para.constant")
@dataclass(frozen=True, eq=False)
class Constant(Function):
    cod: R
    start: np.ndarray | None = None
    name: str = "constant"
    dom = R(0)

    def __post_init__(self) -> None:
        if not isinstance(self.cod, R):
            raise TypeError(f"a constant lies on one real wire, such as R(3); got {self.cod!r}")
        if self.start is not None:
            start = fixed_array(self.start, "a constant's first value")
            if start.shape != self.cod.shape:
                raise ValueError(f"a constant on {self.cod} cannot start with shape {start.shape}")
            object.__setattr__(self, "start", start)

    def init(self, seed: int) -> Tree:
        start = np.zeros(self.cod.shape) if self.start is None else self.start
        return start.astype(np.float32)

    def template(self) -> Tree:
        return jax.ShapeDtypeStruct(self.cod.shape, np.float32)

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        return (jnp.broadcast_to(state, (batch.rows, *self.cod.shape)),)[: len(self.cod)]


def constant(space: R, start: Any = None, *, name: str = "constant") -> Para:
    """1_P: from R(0) to `space`, giving its own parameter, which starts at `start` or at 0."""
    return Para.of(Constant(space, start, name))


@saveable("para.unparametrised")
@dataclass(frozen=True)
class Unparametrised(Function):
    """`body`, taking its trainable numbers on a first wire."""

    body: Para
    seed: int = 0
    name = "function"
    stateless = True

    def __post_init__(self) -> None:
        graph = self.body._graph
        shapes = parameters.templates(graph)
        vectors = {
            key: jax.eval_shape(node.box.to_vector, shapes[key])
            for key, node in graph.owners.items()
            if not node.frozen
        }
        numbers: Space = R(sum(vector.size for vector in vectors.values()))
        object.__setattr__(self, "dom", numbers @ self.body.dom)
        object.__setattr__(self, "cod", self.body.cod)

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        extra = len(self.dom) - len(self.body.dom)

        def one(row: Batches) -> Batches:
            with jax.ensure_compile_time_eval():
                rest = self.body.init(self.seed)
            p = parameters.fill(self.body._graph, rest, row[0]) if extra else rest
            p = arrays.cast(p, batch.dtype)
            outputs = self.body.implement_batch(
                p, arrays.take(row[extra:], None), batch._replace(rows=1)
            )
            return tuple(arrays.take(outputs, 0))

        return jax.vmap(one, axis_size=batch.rows)(inputs)


def factor(f: Para, seed: int = 0) -> tuple[Para, Para]:
    """Split f: A → B into a constant R(0) → P and a function P @ A → B with no parameter.

    `(constant @ identity(A)) >> function` is f. P is R(n), laid out as by `f.to_vector`, and the
    constant starts at `f.init(seed)`.
    """
    if not isinstance(f, Para):
        raise TypeError(f"factor takes a Para; got {f!r}")
    start = f.to_vector(f.init(seed))
    return constant(R(len(start)), start), Para.of(Unparametrised(f, seed))
