"""Where programs run: on the default device, or data-parallel on several.

On several, every device holds the whole state and takes a share of each batch. XLA divides the
one-device program, so the steps are the same. With several processes, each runs the same script.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ..._base.arrays import Array, Tree


def default_platform() -> str:
    device = jax.config.jax_default_device or jax.default_backend()  # type: ignore[attr-defined]
    return device if isinstance(device, str) else str(device.platform)


def _gather(array: np.ndarray, order: np.ndarray, steps: int) -> np.ndarray:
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


class OneDevice:
    #: Whether no other process takes part.
    alone = True

    def place(self, tree: Tree) -> Tree:
        """Put arrays on every device."""
        return jax.device_put(tree)

    def local(self, tree: Tree) -> Tree:
        """One copy of arrays that are on every device."""
        return tree

    def load(self, array: np.ndarray, order: np.ndarray, steps: int) -> Array:
        """Gather a row of `order` for each batch, with room for `steps` batches."""
        return _gather(array, order, steps)

    def share(self, rows: Tree) -> Tree:
        """Within a program, divide batches among the devices."""
        return rows

    def replicate(self, tree: Tree) -> Tree:
        """Within a program, keep arrays whole on every device."""
        return tree

    def everyones(self, numbers: list[int]) -> dict[int, list[int]]:
        """These numbers as each process has them. All must ask at once."""
        return {0: numbers}


class SeveralDevices(OneDevice):
    def __init__(self, devices: tuple[Any, ...]) -> None:
        self._devices, self._mesh = devices, Mesh(np.array(devices), ("rows",))
        self._whole = self._sharding()
        self.alone = self._whole.is_fully_addressable
        self._exchange: Callable[..., Array] = jax.jit(lambda x: x, out_shardings=self._whole)

    def _sharding(self, *axes: str | None) -> NamedSharding:
        return NamedSharding(self._mesh, PartitionSpec(*axes))

    def place(self, tree: Tree) -> Tree:
        # Unlike `device_put`, this waits for no other process.
        def replicate(leaf: Any) -> Array:
            leaf = leaf if isinstance(leaf, jax.Array) else np.asarray(leaf)
            return jax.make_array_from_callback(leaf.shape, self._whole, lambda _: leaf)

        return jax.tree.map(replicate, tree)

    def local(self, tree: Tree) -> Tree:
        return jax.tree.map(
            lambda x: x.addressable_data(0) if isinstance(x, jax.Array) else x, tree
        )

    def load(self, array: np.ndarray, order: np.ndarray, steps: int) -> Array:
        # An array on devices must divide evenly. One that does not is divided by `share`.
        even = order.shape[1] % len(self._devices) == 0
        sharding = self._sharding(None, "rows") if even else self._whole
        shape = steps, order.shape[1], *array.shape[1:]

        def own(index: Any) -> np.ndarray:
            return _gather(array, order[:, index[1]], steps)

        return jax.make_array_from_callback(shape, sharding, own)

    def share(self, rows: Tree) -> Tree:
        return _constrained(rows, self._sharding("rows"))

    def replicate(self, tree: Tree) -> Tree:
        return _constrained(tree, self._whole)

    def everyones(self, numbers: list[int]) -> dict[int, list[int]]:
        own, shape = np.array([numbers], np.uint32), (len(self._devices), len(numbers))
        table = jax.make_array_from_callback(shape, self._sharding("rows"), lambda _: own)
        rows = np.asarray(self._exchange(table)).tolist()
        return {device.process_index: row for device, row in zip(self._devices, rows, strict=True)}


def _constrained(tree: Tree, sharding: NamedSharding) -> Tree:
    def constrain(x: Array) -> Array:  # The slopes of whole numbers hold nothing.
        return x if x.dtype == jax.dtypes.float0 else jax.lax.with_sharding_constraint(x, sharding)

    return jax.tree.map(constrain, tree)
