"""Parametrised constants, and the factoring of any Para through one (Example 5.4)."""

from dataclasses import dataclass
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np

from ..protocol import (
    Batch,
    Batches,
    Function,
    Instance,
    Nested,
    Para,
    R,
    Tree,
    as_dtype,
    fixed_array,
    saveable,
    take,
)


@saveable("para.constant")
@dataclass(frozen=True, eq=False)
class Constant(Function):
    cod: Annotated[R, Instance(R, "one real wire, such as R(3)", what="a constant's space")]
    start: np.ndarray | None = None
    name: str = "constant"
    dom = R(0)

    def derive(self) -> dict[str, Any]:
        if self.start is None:
            return {}
        start = fixed_array(self.start, "a constant's first value")
        if start.shape != self.cod.shape:
            raise ValueError(f"a constant on {self.cod} cannot start with shape {start.shape}")
        return {"start": start}

    def init(self, seed: int) -> Tree:
        start = np.zeros(self.cod.shape) if self.start is None else self.start
        return start.astype(np.float32)

    def template(self) -> Tree:
        return jax.ShapeDtypeStruct(self.cod.shape, np.float32)

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        return (jnp.broadcast_to(state, (batch.rows, *self.cod.shape)),)[: len(self.cod)]


def constant(space: R, start: Any = None, *, name: str = "constant") -> Para:
    """A learned value with no input, such as a vector for each position: the paper's 1_P.

    Args:
        space: One real wire.
        start: Its first value, of that shape. By default it is 0. Freeze the part to keep it.

    Returns:
        A Para `R(0) → space`, which gives its own parameter.

    Raises:
        ValueError: `start` has another shape, or is not finite.

    Examples:
        >>> from paralearn import R, para
        >>> para.constant(R(2), [1, 2]).init()["constant"].tolist()
        [1.0, 2.0]
    """
    return Para.of(Constant(space, start, name))


@saveable("para.unparametrised")
@dataclass(frozen=True)
class Unparametrised(Nested):
    """`body`, taking its trainable numbers on a first wire."""

    body: Para
    seed: int = 0
    name = "function"

    def derive(self) -> dict[str, Any]:
        nested = super().derive()
        numbers = R(jax.eval_shape(self.to_vector, self.template()).size)
        return nested | {"dom": numbers @ self.body.dom, "stateless": True, "buffer_keys": ()}

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        extra = len(self.dom) - len(self.body.dom)

        def one(row: Batches) -> Batches:
            with jax.ensure_compile_time_eval():
                rest = self.body.init(self.seed)
            p = self.from_vector(rest, row[0]) if extra else rest
            p = as_dtype(p, batch.dtype)
            outputs = self.body.implement_batch(
                p, take(row[extra:], None), Batch(1, batch.dtype, batch.training)
            )
            return tuple(take(outputs, 0))

        return jax.vmap(one, axis_size=batch.rows)(inputs)


def factor(f: Para, seed: int = 0) -> tuple[Para, Para]:
    """Split f: A → B into its parameter, and a function that takes the parameter on a wire.

    Args:
        f: Any Para. Its buffers stay as they start, and each row runs alone.
        seed: The constant starts at `f.init(seed)`.

    Returns:
        A constant `R(0) → P` and a function `P @ A → B` with no parameter, such that
        `(constant @ identity(A)) >> function` is f. P is R(n), laid out as by `f.to_vector`.

    Raises:
        TypeError: f is not a Para.

    Examples:
        >>> from paralearn import para
        >>> constant, function = para.factor(para.dense(2, 1))
        >>> function.implement({}, ([3, 4, 5], [1, 1])).tolist()
        [12.0]
    """
    if not isinstance(f, Para):
        raise TypeError(f"factor takes a Para; got {f!r}")
    start = f.to_vector(f.init(seed))
    return constant(R(len(start)), start), Para.of(Unparametrised(f, seed))
