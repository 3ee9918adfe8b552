"""Training with no host part: the sweep and its loop over batches as one program."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..._base import arrays
from ..._base.arrays import Array, Tree
from ..._diagram.graph import Graph
from ..._diagram.parameters import Params
from ..._diagram.sweep import Sweep
from ..jitted import Jitted
from ..runner import Diverged, Examples
from .devices import OneDevice
from .padding import PaddedSweep, can_pad, padded_size

_CHUNK_BYTES = 2**23
_CHUNK_STEPS = 2**14


def stays_finite(old: Tree, new: Tree) -> Array:
    """Whether each array that was finite still is. NaN persists, so one late look finds it."""
    pairs = zip(arrays.floats(old), arrays.floats(new), strict=True)
    return jnp.array([jnp.isfinite(b).all() | ~jnp.isfinite(a).all() for a, b in pairs], bool).all()


class Loop:
    def __init__(self, graph: Graph, dtype: Any, devices: OneDevice) -> None:
        self._graph, self._dtype, self._devices = graph, dtype, devices
        self._pads = can_pad(graph)
        self._run = Jitted(self._steps, devices.place)

    def train(
        self, params: Params, data: Examples, order: np.ndarray, batch_size: int, usual: int
    ) -> tuple[Params, np.ndarray]:
        # The buffers keep one shape and the counts are arguments, so all chunks share one program.
        size, batches, several = batch_size, order.reshape(-1, batch_size), data.rows > batch_size
        if self._pads:
            size = max(usual, batch_size) if several else padded_size(batch_size)
        if size > batch_size:
            batches = batches[:, np.minimum(np.arange(size), batch_size - 1)]
        row = sum(x.nbytes for x in jax.tree.leaves(arrays.take(data.arrays, slice(1))))
        room = min(max(1, _CHUNK_BYTES // max(1, row * size)), _CHUNK_STEPS) if several else 1
        results: list[tuple[Array, Array]] = []
        for start in range(0, len(batches), room):
            own = batches[start : start + room]
            chunk = self._load(data.arrays, own, room)
            # This chunk was gathered while the last one ran. Waiting now keeps memory flat.
            if results and not results[-1][1]:
                raise Diverged
            counts = np.int32(len(own)), np.int32(batch_size)
            params, losses, healthy = self._run((room, size), params, chunk, *counts)
            results.append((losses, healthy))
        if not results[-1][1]:
            raise Diverged
        losses = np.concatenate([np.asarray(losses) for losses, _ in results], dtype=np.float64)
        return params, losses[: len(batches)]

    def _load(self, rows: Tree, order: np.ndarray, room: int) -> Tree:
        def load(batch: Tree) -> Tree:
            if not arrays.is_compact(batch):
                return self._devices.load(batch, order, room)
            places = np.arange(order.size).reshape(order.shape)
            return jax.tree.map(lambda x: self._devices.load(x, places, room), batch[order.ravel()])

        return jax.tree.map(load, rows, is_leaf=arrays.is_compact)

    def _steps(
        self, shape: tuple[int, int], params: Params, chunk: Tree, steps: Array, real: Array
    ) -> Any:
        graph, devices, (room, size) = self._graph, self._devices, shape
        padded = PaddedSweep(graph, size, real, self._dtype) if self._pads and size > 1 else None
        sweep = padded or Sweep(graph)

        def body(i: Array, carry: tuple[Any, Array]) -> Any:
            rows = jax.tree.map(lambda x: jax.lax.dynamic_index_in_dim(x, i, keepdims=False), chunk)
            data = Examples.of(devices.share(rows), size)
            batch = data.batch(self._dtype, True)
            step = sweep.step(carry[0], data.inputs, data.targets, batch)
            losses = sweep.loss(step.values, data.targets, batch)
            loss = jnp.sum(losses, where=padded.counted if padded else None)
            losses = jax.lax.dynamic_update_index_in_dim(carry[1], loss, i, 0)
            return devices.replicate((step.params, losses))

        start = params, jnp.zeros(room, self._dtype)
        new, losses = jax.lax.fori_loop(np.int32(0), steps, body, start)
        healthy = stays_finite(params, new) & jnp.isfinite(losses).all()
        return devices.replicate((new, losses, healthy))
