"""The back end for a wholly traceable diagram: the sweep and its loop as one XLA program."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .._base import arrays
from .._base.arrays import Array, Tree
from .._diagram.graph import Graph
from .._diagram.parameters import Params
from .._diagram.sweep import Sweep
from .._diagram.values import Batches
from .program import Program
from .rewrites.products import lay_out_products
from .runner import Diverged, Examples, Runner

_CHUNK_BYTES = 2**23
_CHUNK_STEPS = 2**14


def stays_finite(old: Tree, new: Tree) -> Array:
    """Whether each array that was finite still is. NaN persists, so one late look finds it."""
    pairs = zip(arrays.floats(old), arrays.floats(new), strict=True)
    return jnp.array([jnp.isfinite(b).all() | ~jnp.isfinite(a).all() for a, b in pairs], bool).all()


def default_platform() -> str:
    device = jax.config.jax_default_device or jax.default_backend()  # type: ignore[attr-defined]
    return device if isinstance(device, str) else str(device.platform)


def _power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()


def gather(array: np.ndarray, order: np.ndarray, steps: int) -> np.ndarray:
    """The batches of `order` in a buffer for `steps`, aligned so that XLA reads it in place."""
    size = steps * order.shape[1] * array[:1].nbytes
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    buffer = memory[start : start + size].view(array.dtype)
    buffer = buffer.reshape(steps, order.shape[1], *array.shape[1:])
    if array.flags.c_contiguous:
        np.take(array, order, axis=0, out=buffer[: len(order)], mode="clip")
    else:  # np.take would first copy all of it.
        buffer[: len(order)] = array[order]
    return buffer


class Compiled(Runner):
    name = "xla"

    def __init__(self, graph: Graph, dtype: Any) -> None:
        super().__init__(graph, dtype)
        self.sweep = Sweep(lay_out_products(graph) if default_platform() == "cpu" else graph)
        self._train = Program(self._loop, self.place)
        self._predict = Program(lambda rows, state, xs: Runner.predict(self, state, xs, rows))
        self._losses = Program(
            lambda rows, state, data: Runner.losses(self, state, Examples.of(data, rows))
        )

    # On one device, these four have next to nothing to do.

    def place(self, tree: Tree) -> Tree:
        """Put arrays on every device."""
        return jax.device_put(tree)

    def load(self, array: np.ndarray, order: np.ndarray, steps: int) -> Array:
        """Gather batches for the devices."""
        return gather(array, order, steps)

    def share(self, rows: Tree) -> Tree:
        """Within the program, divide a batch among the devices."""
        return rows

    def replicate(self, tree: Tree) -> Tree:
        """Within the program, keep arrays whole on every device."""
        return tree

    def pack(self, params: Params) -> Any:
        return self.place(params)

    def unpack(self, state: Any) -> Params:
        return {key: state[key] for key in self.graph.owners}  # JAX sorts a dictionary's keys.

    def train(
        self, state: Any, data: Examples, order: np.ndarray, batch_size: int, usual: int = 0
    ) -> tuple[Any, np.ndarray]:
        # The buffers keep one shape and the step count is an argument, so chunks share one program.
        rows = data.arrays
        row = sum(array[:1].nbytes for array in jax.tree.leaves(rows))
        fit = max(1, _CHUNK_BYTES // max(1, row * batch_size))
        room = min(fit, _CHUNK_STEPS) if data.rows > batch_size else 1
        batches = order.reshape(-1, batch_size)
        results: list[tuple[Array, Array]] = []
        for start in range(0, len(batches), room):
            own = batches[start : start + room]
            chunk = jax.tree.map(lambda x, own=own: self.load(x, own, room), rows)
            # This chunk was gathered while the last one ran. Waiting now keeps memory flat.
            if results and not results[-1][1]:
                raise Diverged
            state, *result = self._train((room, batch_size), state, chunk, np.int32(len(own)))
            results.append((result[0], result[1]))
        if not results[-1][1]:
            raise Diverged
        losses = np.concatenate([np.asarray(losses) for losses, _ in results], dtype=np.float64)
        return state, losses[: len(batches)]

    def _loop(self, shape: tuple[int, int], state: Any, chunk: Tree, steps: Array) -> Any:
        def body(i: Array, carry: tuple[Any, Array]) -> tuple[Any, Array]:
            rows = jax.tree.map(lambda x: jax.lax.dynamic_index_in_dim(x, i, keepdims=False), chunk)
            data = Examples.of(self.share(rows), shape[1])
            inputs, targets, batch = data.inputs, data.targets, data.batch(self.dtype, True)
            step = self.sweep.step(carry[0], inputs, targets, batch)
            loss = jnp.sum(self.sweep.loss(step.values, targets, batch))
            losses = jax.lax.dynamic_update_index_in_dim(carry[1], loss, i, 0)
            return self.replicate((step.params, losses))

        start = state, jnp.zeros(shape[0], self.dtype)
        new, losses = jax.lax.fori_loop(np.int32(0), steps, body, start)
        return self.replicate((new, losses, stays_finite(state, new) & jnp.isfinite(losses).all()))

    def predict(self, state: Any, inputs: Batches, rows: int) -> Batches:
        padded, size = self._pad(inputs, rows)
        return tuple(arrays.take(jax.device_get(self._predict(size, state, padded)), slice(rows)))

    def losses(self, state: Any, data: Examples) -> Array:
        padded, size = self._pad(data.arrays, data.rows)
        return np.asarray(self._losses(size, state, padded))[: data.rows]

    def _pad(self, batches: Tree, rows: int) -> tuple[Tree, int]:
        """Repeat the last row up to a power of two, so that few sizes are ever compiled."""
        size = min(_power_of_two(rows), max(rows, 4096))
        if size == rows:
            return batches, size
        return arrays.take(batches, np.minimum(np.arange(size), rows - 1)), size
