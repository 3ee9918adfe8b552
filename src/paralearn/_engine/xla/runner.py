"""The XLA back end, as `Model` sees it."""

from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from ..._base import arrays
from ..._base.arrays import Array, Tree
from ..._diagram.boxes import Batch
from ..._diagram.graph import Graph
from ..._diagram.parameters import Params
from ..._diagram.sweep import Sweep
from ..._diagram.values import Batches
from ..disk import open_cache
from ..host_row import host_row
from ..jitted import Jitted
from ..rewrites.products import lay_out_products
from ..runner import Examples, OneRow, Runner
from . import agreement
from .devices import OneDevice, SeveralDevices, default_platform
from .loop import Loop
from .segments import MOST_BOXES, Segments


class _Placed(NamedTuple):
    params: Params
    #: Checksums of the state as it was packed, by which processes see that they started alike.
    origin: tuple[int, int] = (0, 0)


class Segmented(Runner):
    """With `devices`, each batch is shared among them, and every process runs each host part."""

    name = "xla"

    def __init__(self, graph: Graph, dtype: Any, devices: tuple[Any, ...] | None = None) -> None:
        super().__init__(graph, dtype)
        open_cache()
        self._devices = OneDevice() if devices is None else SeveralDevices(devices)
        self._shared = devices is not None
        self._traced = [key for key, node in graph.owners.items() if node.box.traceable]
        laid = graph if self._shared or default_platform() != "cpu" else lay_out_products(graph)
        self._whole = graph.traceable and len(graph.nodes) <= MOST_BOXES
        if self._whole:
            self._loop, self.sweep = Loop(laid, dtype, self._devices), Sweep(laid)
            self._predict = Jitted(lambda rows, params, xs: Runner.predict(self, params, xs, rows))
            self._losses = Jitted(lambda n, p, data: Runner.losses(self, p, Examples.of(data, n)))
        else:
            self._segments = Segments(laid, dtype, self._devices)

    def pack(self, params: Params) -> _Placed:
        traced, origin = {key: params[key] for key in self._traced}, (0, 0)
        if self._shared:
            traced = arrays.to_host(traced)
        if not self._devices.alone:
            settings = agreement.settings_checksum(self.graph, params)
            origin = agreement.checksum({**params, **traced}), settings
        return _Placed({**params, **self._devices.place(traced)}, origin)

    def unpack(self, state: _Placed) -> Params:
        params = {key: state.params[key] for key in self.graph.owners}  # JAX sorts its keys.
        return params | self._devices.local({key: params[key] for key in self._traced})

    def checkpoint(self, state: _Placed) -> _Placed:
        return _Placed(super().checkpoint(state.params), state.origin)

    def one_row(self, state: _Placed) -> OneRow:
        return host_row(self.graph, self.dtype, state.params) if self._devices.alone else OneRow()

    def agree(self, steps: int) -> int:
        return steps if self._devices.alone else min(self._devices.everyones([steps]).values())[0]

    def train(
        self, state: _Placed, data: Examples, order: np.ndarray, batch_size: int, usual: int = 0
    ) -> tuple[_Placed, np.ndarray]:
        if not self._devices.alone:
            sample = data.take(order[:: max(1, len(order) // 16)])
            batches = order.astype(np.int64), np.array([batch_size, data.rows])
            found = *state.origin, agreement.checksum(batches), agreement.checksum(sample.arrays)
            kinds = "parameters", "settings", "batches", "rows"
            agreement.refuse_unlike(self._devices, dict(zip(kinds, found, strict=True)))
        if self._whole:
            params, losses = self._loop.train(state.params, data, order, batch_size, usual)
        else:
            params, losses = super().train(state.params, data, order, batch_size)
        return _Placed(params), losses

    def step(self, state: Params, data: Examples) -> tuple[Params, Array]:
        return self._segments.step(state, data)

    @cached_property
    def _local(self) -> Segments:
        """Predicting uses one device, so that one process may do it while the others do not."""
        return Segments(self.graph, self.dtype, OneDevice()) if self._shared else self._segments

    def predict(self, state: _Placed, inputs: Batches, rows: int) -> Batches:
        if not self._whole:
            return self._local.predict(self.unpack(state), inputs, Batch(rows, self.dtype))
        padded, size = self._pad(inputs, inputs, rows)
        found = self._predict(size, self.unpack(state), padded)
        return tuple(arrays.take(jax.device_get(found), slice(rows)))

    def losses(self, state: _Placed, data: Examples) -> Array:
        if not self._whole:
            return self._local.losses(self.unpack(state), data)
        padded, size = self._pad(data.arrays, data.inputs, data.rows)
        return np.asarray(self._losses(size, self.unpack(state), padded))[: data.rows]

    def _pad(self, batches: Tree, inputs: Batches, rows: int) -> tuple[Tree, int]:
        """Repeat the last row up to a power of two, so that few sizes are ever compiled."""
        size = min(1 << (rows - 1).bit_length(), max(rows, self.most_rows(inputs)))
        if size == rows:
            return batches, size
        return arrays.take(batches, np.minimum(np.arange(size), rows - 1)), size
