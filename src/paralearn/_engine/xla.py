"""The back end for a wholly traceable diagram: the sweep and its loop as one XLA program."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._category import arrays
from .._category.arrays import Array, Tree
from .._category.boxes import Batch
from .._category.graph import Graph
from .._category.parameters import Params
from .._category.sweep import Sweep
from .._category.values import Batches
from .runner import Diverged, Examples, Runner

_CHUNK_BYTES = 2**23
_CHUNK_STEPS = 2**14


def stays_finite(old: Tree, new: Tree) -> Array:
    """Whether each array that was finite still is. NaN persists, so one late look finds it."""
    pairs = zip(arrays.floats(old), arrays.floats(new), strict=True)
    return jnp.array([jnp.isfinite(b).all() | ~jnp.isfinite(a).all() for a, b in pairs], bool).all()


def _power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()


def _gather(array: np.ndarray, order: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Rows in a buffer of a fixed shape, aligned so that XLA reads it where it lies."""
    size = shape[0] * shape[1] * array[:1].nbytes
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    buffer = memory[start : start + size].view(array.dtype).reshape(-1, *array.shape[1:])
    if array.flags.c_contiguous:
        np.take(array, order, axis=0, out=buffer[: len(order)], mode="clip")
    else:  # np.take would first copy all of it.
        buffer[: len(order)] = array[order]
    return buffer.reshape(*shape, *array.shape[1:])


class Compiled(Runner):
    name = "xla"

    def __init__(self, graph: Graph, dtype: Any) -> None:
        super().__init__(graph, dtype)
        self.sweep = Sweep(graph)
        self._train = jax.jit(self._loop, static_argnums=3)
        self._predict = jax.jit(super().predict, static_argnums=2)
        self._losses = jax.jit(
            lambda state, xs, ys, rows: Runner.losses(self, state, Examples(xs, ys, rows)),
            static_argnums=3,
        )

    def pack(self, params: Params) -> Any:
        return jax.device_put(params)

    def most_steps(self, data: Examples, batch_size: int) -> int:
        row = sum(array[:1].nbytes for array in jax.tree.leaves((data.inputs, data.targets)))
        fit = max(1, _CHUNK_BYTES // max(1, row * batch_size))
        return min(fit, _CHUNK_STEPS, _power_of_two(max(1, data.rows // batch_size)))

    def train(
        self, state: Any, data: Examples, order: np.ndarray, batch_size: int
    ) -> tuple[Any, np.ndarray]:
        # The buffers keep one shape and the step count is an argument, so chunks share one program.
        steps, shape = len(order) // batch_size, (self.most_steps(data, batch_size), batch_size)
        chunk = jax.tree.map(lambda x: _gather(x, order, shape), (data.inputs, data.targets))
        new, losses, finite = self._train(state, chunk, np.int32(steps), shape)
        if not finite:
            raise Diverged
        return new, np.asarray(losses)[:steps].astype(np.float64)

    def _loop(self, state: Any, chunk: Tree, steps: Array, shape: tuple[int, int]) -> Any:
        batch = Batch(shape[1], self.dtype, training=True)

        def body(i: Array, carry: tuple[Any, Array]) -> tuple[Any, Array]:
            inputs, targets = jax.tree.map(
                lambda x: jax.lax.dynamic_index_in_dim(x, i, keepdims=False), chunk
            )
            step = self.sweep.step(carry[0], inputs, targets, batch)
            loss = jnp.sum(self.sweep.loss(step.values, targets, batch))
            return step.params, jax.lax.dynamic_update_index_in_dim(carry[1], loss, i, 0)

        start = state, jnp.zeros(shape[0], self.dtype)
        new, losses = jax.lax.fori_loop(np.int32(0), steps, body, start)
        return new, losses, stays_finite(state, new) & jnp.isfinite(losses).all()

    def predict(self, state: Any, inputs: Batches, rows: int) -> Batches:
        padded, size = self._pad(inputs, rows)
        return tuple(arrays.take(jax.device_get(self._predict(state, padded, size)), slice(rows)))

    def losses(self, state: Any, data: Examples) -> Array:
        padded, size = self._pad((data.inputs, data.targets), data.rows)
        return np.asarray(self._losses(state, *padded, size))[: data.rows]

    def _pad(self, batches: Tree, rows: int) -> tuple[Tree, int]:
        """Repeat the last row up to a power of two, so that few sizes are ever compiled."""
        size = min(_power_of_two(rows), max(rows, self.most_rows()))
        if size == rows:
            return batches, size
        return arrays.take(batches, np.minimum(np.arange(size), rows - 1)), size
