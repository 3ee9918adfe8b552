"""Data-parallel training: every device holds the whole state, and takes a share of each batch.

XLA divides the one-device program, so the steps are the same. With several processes, each runs
the same script on the same rows, and reads only its devices' share of them.
"""

import zlib
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .._base import arrays
from .._base.arrays import Array, Tree
from .._diagram.graph import Graph
from .._diagram.parameters import Params
from .._diagram.sweep import Sweep
from .._diagram.values import Batches
from .runner import Examples
from .xla import Compiled, gather


class _Replicas(NamedTuple):
    params: Params
    #: A checksum of the state as it was packed, by which processes see that they started alike.
    origin: int


class Sharded(Compiled):
    def __init__(self, graph: Graph, dtype: Any, devices: tuple[Any, ...]) -> None:
        super().__init__(graph, dtype)
        self.sweep = Sweep(graph)  # As written: its products are not laid out for one CPU.
        self._devices, self._mesh = devices, Mesh(np.array(devices), ("rows",))
        self._whole = self._sharding()
        self._alone = self._whole.is_fully_addressable
        self._exchange = jax.jit(lambda numbers: numbers, out_shardings=self._whole)

    def _sharding(self, *axes: str | None) -> NamedSharding:
        return NamedSharding(self._mesh, PartitionSpec(*axes))

    def place(self, tree: Tree) -> Tree:
        # Unlike `device_put`, this waits for no other process.
        def replicate(leaf: Any) -> Array:
            leaf = leaf if isinstance(leaf, jax.Array) else np.asarray(leaf)
            return jax.make_array_from_callback(leaf.shape, self._whole, lambda _: leaf)

        return jax.tree.map(replicate, tree)

    def pack(self, params: Params) -> Any:
        params = arrays.to_host(params)
        return _Replicas(self.place(params), 0 if self._alone else _checksum(params))

    def unpack(self, state: Any) -> Params:
        local = jax.tree.map(lambda leaf: leaf.addressable_data(0), state.params)
        return super().unpack(local)

    def agree(self, steps: int) -> int:
        return steps if self._alone else int(self._everyones([steps]).min())

    def train(
        self, state: Any, data: Examples, order: np.ndarray, batch_size: int, usual: int = 0
    ) -> tuple[Any, np.ndarray]:
        if not self._alone:
            sample = data.take(order[:: max(1, len(order) // 16)])
            self._refuse_unlike(
                {
                    "parameters": state.origin,
                    "batches": _checksum(
                        [order.astype(np.int64), np.array([batch_size, data.rows])]
                    ),
                    "rows": _checksum(sample.arrays),
                }
            )
        params, losses = super().train(state.params, data, order, batch_size)
        return _Replicas(params, 0), losses

    def _refuse_unlike(self, checksums: dict[str, int]) -> None:
        table = self._everyones(list(checksums.values()))
        for what, column in zip(checksums, table.T, strict=True):
            if (odd := column != column[0]).any():
                first, other = (self._devices[i].process_index for i in (0, int(odd.argmax())))
                raise ValueError(
                    f"processes {first} and {other} have different {what}; each must build the "
                    "same model with the same seed, and give fit all the rows and the same settings"
                )

    def _everyones(self, numbers: list[int]) -> np.ndarray:
        """These numbers as each device's process has them, one row for each device."""
        own = np.array([numbers], np.uint32)
        shape = len(self._devices), len(numbers)
        table = jax.make_array_from_callback(shape, self._sharding("rows"), lambda _: own)
        return np.asarray(self._exchange(table))

    def load(self, array: np.ndarray, order: np.ndarray, steps: int) -> Array:
        # An array on devices must divide evenly. One that does not is divided by `share`.
        even = order.shape[1] % len(self._devices) == 0
        sharding = self._sharding(None, "rows") if even else self._whole

        def own(index: Any) -> np.ndarray:
            return gather(array, order[:, index[1]], steps)

        return jax.make_array_from_callback(
            (steps, order.shape[1], *array.shape[1:]), sharding, own
        )

    def share(self, rows: Tree) -> Tree:
        return jax.lax.with_sharding_constraint(rows, self._sharding("rows"))

    def replicate(self, tree: Tree) -> Tree:
        return jax.lax.with_sharding_constraint(tree, self._whole)

    # Predicting is local, so that one process may do it while the others do not.

    def predict(self, state: Any, inputs: Batches, rows: int) -> Batches:
        return super().predict(self.unpack(state), inputs, rows)

    def losses(self, state: Any, data: Examples) -> Array:
        return super().losses(self.unpack(state), data)


def _checksum(tree: Tree) -> int:
    code = 0
    for leaf in jax.tree.leaves(tree):
        if isinstance(leaf, np.ndarray):
            code = zlib.crc32(leaf.tobytes(), code)
    return code
