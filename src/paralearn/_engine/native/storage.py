"""How the kernels lay out a chain's state: one flat array, with each layer padded to vectors.

Padding holds zeros and gets zero gradients, so it stays zero and no kernel has a ragged edge.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._base.arrays import Tree
from ..._category.layers import Connections, Dense, SparseAffine
from ..._diagram.parameters import Params
from ...optimizers import LAST_COUNT, SGD, Adam
from .chain import Chain, Link

_VECTOR_BYTES = 64

#: How many edges ahead a kernel may look, to prefetch. A layer's indices run over by as many.
AHEAD = 512


def lanes_of(dtype: Any) -> int:
    return _VECTOR_BYTES // np.dtype(dtype).itemsize


def padded(n: int, lanes: int) -> int:
    return n + -n % lanes


def row_stride(n: int, lanes: int) -> int:
    """The distance between rows of n numbers. At a power of two they would share cache sets."""
    length = padded(n, lanes)
    return length if length % (8 * lanes) else length + lanes


def aligned(size: int, dtype: Any, make: Any = np.zeros) -> np.ndarray:
    """A flat array in which no vector straddles two cache lines."""
    array: np.ndarray = make(size + lanes_of(dtype), dtype)
    return array[-array.ctypes.data % _VECTOR_BYTES // array.itemsize :][:size]


class Matrix:
    """A dense layer: a row of weights for each input, and then the biases."""

    def __init__(self, n: int, m: int, lanes: int) -> None:
        self.n, self.m, self.stride = n, m, row_stride(m, lanes)
        self.bias = padded(n, lanes) * self.stride
        self.size = self.bias + self.stride

    def _weights(self, memory: np.ndarray) -> np.ndarray:
        return memory[: self.n * self.stride].reshape(self.n, -1)[:, : self.m]

    def write(self, memory: np.ndarray, weights: Tree) -> None:
        self._weights(memory)[:], memory[self.bias :][: self.m] = weights["W"], weights["b"]

    def read(self, memory: np.ndarray) -> Tree:
        return {"W": self._weights(memory).copy(), "b": memory[self.bias :][: self.m].copy()}


def band_depths(layer: Connections, lanes: int) -> tuple[np.ndarray, np.ndarray]:
    """The number of edges into each target, and the most in each band of targets."""
    degrees = np.bincount(layer.targets, minlength=padded(layer.m, lanes))
    return degrees, degrees.reshape(-1, lanes).max(axis=1)


class Bands:
    """A sparse layer in sliced ELLPACK form, and then the biases.

    A band is one vector of targets. It lists every target's first edge, then every second edge,
    and so on from `starts[band]`. A target that runs out of edges reads a spare source past the
    last real one, whose value is always zero.
    """

    def __init__(self, layer: Connections, lanes: int) -> None:
        self.n, self.m = layer.n, layer.m
        sources, targets = layer.sources, layer.targets
        for ends, width in ((sources, layer.n), (targets, layer.m)):
            # `Connections` checked this, but the kernels rely on it to stay inside their arrays.
            if len(ends) and not 0 <= ends.min() <= ends.max() < width:
                raise ValueError("a sparse layer has an edge that is out of range")
        degrees, depths = band_depths(layer, lanes)
        self.starts = np.append(0, np.cumsum(depths * lanes)).astype(np.int64)
        self.bias = int(self.starts[-1])
        self.size = self.bias + len(degrees)
        # An edge lies one vector further on than the edge before it into the same target.
        firsts = (self.starts[:-1, None] + np.arange(lanes)).ravel()
        places = np.repeat(firsts - (np.cumsum(degrees) - degrees) * lanes, degrees)
        places += np.arange(0, len(places) * lanes, lanes)
        self._places = places.astype(np.min_scalar_type(self.size))
        spare = padded(layer.n, lanes)
        kind = np.uint16 if spare + lanes <= 2**16 else np.uint32
        spares = np.arange(spare, spare + lanes).astype(kind)
        self.index = np.tile(spares, (self.bias + AHEAD) // lanes)
        self.index[places] = sources

    def write(self, memory: np.ndarray, weights: Tree) -> None:
        memory[self._places], memory[self.bias :][: self.m] = weights["W"], weights["b"]

    def read(self, memory: np.ndarray) -> Tree:
        return {"W": memory[self._places], "b": memory[self.bias :][: self.m].copy()}


@dataclass(frozen=True)
class Shelf:
    """Where a layer's weights start. Its optimiser's `moments` follow, each in the same form."""

    link: Link
    form: Matrix | Bands
    start: int
    moments: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class State:
    memory: np.ndarray
    #: Each optimiser's count of steps when it was packed, and in one cell the steps taken since.
    counts: dict[str, int]
    taken: np.ndarray
    #: The scratch memory of the last program to run, because new pages cost as much as a step.
    spare: dict[Any, np.ndarray]

    def count(self, key: str) -> int:
        return min(self.counts[key] + int(self.taken[0]), LAST_COUNT)


class Storage:
    def __init__(self, chain: Chain, dtype: Any) -> None:
        self.dtype, self.lanes, self.size = np.dtype(dtype), lanes_of(dtype), 0
        self.shelves: dict[str, Shelf] = {}
        for link in chain.links:
            function, optimizer = link.part.function, link.part.optimizer
            form: Matrix | Bands
            if isinstance(function, Dense):
                form = Matrix(function.n, function.m, self.lanes)
            elif isinstance(function, SparseAffine):
                form = Bands(function.layer, self.lanes)
            else:
                continue
            assert link.key is not None and isinstance(optimizer, SGD | Adam)
            moments: tuple[str, ...] = ("mean", "square")
            if isinstance(optimizer, SGD):
                moments = ("velocity",) if optimizer.momentum else ()
            self.shelves[link.key] = Shelf(link, form, self.size, moments)
            self.size += form.size * (1 + len(moments))

    def pack(self, params: Params) -> State:
        memory, counts = aligned(self.size, self.dtype), {}
        for key, shelf in self.shelves.items():
            optimizer = params[key]["optimizer"]
            trees = params[key]["weights"], *(optimizer[name] for name in shelf.moments)
            for i, tree in enumerate(trees):
                shelf.form.write(memory[shelf.start + i * shelf.form.size :], tree)
            if "count" in optimizer:
                counts[key] = int(optimizer["count"])
        return State(memory, counts, np.zeros(1, np.int64), {})

    def unpack(self, state: State) -> Params:
        params = {}
        for key, shelf in self.shelves.items():
            weights, *moments = (
                shelf.form.read(state.memory[shelf.start + i * shelf.form.size :])
                for i in range(1 + len(shelf.moments))
            )
            optimizer = dict(zip(shelf.moments, moments, strict=True))
            if key in state.counts:
                count = state.count(key) if shelf.link.learns else state.counts[key]
                optimizer["count"] = np.array(count, np.int32)
            params[key] = {"weights": weights, "optimizer": optimizer}
        return params

    def copy(self, state: State) -> State:
        memory = aligned(self.size, self.dtype, np.empty)
        memory[:] = state.memory
        return State(memory, state.counts, state.taken.copy(), state.spare)
