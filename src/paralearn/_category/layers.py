"""The boxes that a network's layer becomes: an affine map and an activation (Section 4)."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np

from .._base.activations import ACTIVATIONS, activation_name
from .._base.arrays import Array, Tree, join_flat
from .._base.initial import check_scheme, draw_weights, shapes
from .._base.registry import saveable
from .._base.settings import Instance, Settings, Whole
from .._diagram.boxes import Batch, Function
from .._diagram.spaces import R, Space, as_space
from .._diagram.values import Batches


@saveable("para.dense")
@dataclass(frozen=True)
class Dense(Function):
    """a @ W + b.

    Args:
        n, m: The sizes of its input and its output. W has shape (n, m), and b has shape (m,).
        scheme: How `draw_weights` starts W.
        name: Its key in the parameters.

    Examples:
        >>> import paralearn as plr
        >>> from paralearn.protocol import Dense
        >>> plr.Para.of(Dense(2, 3)).init()["dense"]["W"].shape
        (2, 3)
    """

    n: Annotated[int, Whole(1, what="a dense layer's inputs")]
    m: Annotated[int, Whole(1, what="a dense layer's outputs")]
    scheme: str = "glorot"
    name: str = "dense"

    def derive(self) -> dict[str, Any]:
        check_scheme(self.scheme)
        return {"dom": R(self.n), "cod": R(self.m)}

    def init(self, seed: int) -> Tree:
        weights = draw_weights(seed, (self.n, self.m), self.scheme, self.n, self.m)
        return {"W": weights, "b": np.zeros(self.m, np.float32)}

    def template(self) -> Tree:
        return shapes(W=(self.n, self.m), b=(self.m,))

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        return (inputs[0] @ state["W"] + state["b"],)

    def to_vector(self, state: Tree) -> Array:
        return join_flat([state["W"].T, state["b"]])

    def from_vector(self, state: Tree, vector: Array) -> Tree:
        return {"W": vector[: -self.m].reshape(self.m, self.n).T.copy(), "b": vector[-self.m :]}


@saveable("nnet.layer")
@dataclass(frozen=True, eq=False)
class Connections(Settings):
    """A set of connections C ⊆ [n] × [m], as (source, target) rows sorted by target, then source.

    `edges` is None for the full layer, which needs no list.
    """

    n: Annotated[int, Whole(0, 2**31 - 1, what="a layer's width")]
    m: Annotated[int, Whole(0, 2**31 - 1, what="a layer's width")]
    edges: np.ndarray | None

    def derive(self) -> dict[str, Any]:
        if self.edges is None:
            return {}
        edges = _sorted_edges(self.n, self.m, self.edges)
        return {"edges": None if len(edges) == self.n * self.m else edges}

    def __len__(self) -> int:
        return self.n * self.m if self.edges is None else len(self.edges)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Connections) or (self.n, self.m) != (other.n, other.m):
            return False
        return self.edges is other.edges or np.array_equal(self.edges, other.edges)  # type: ignore[arg-type]

    def __hash__(self) -> int:
        return hash((self.n, self.m, self.digest))

    @cached_property
    def digest(self) -> int:
        """A checksum of the connections."""
        return 0 if self.edges is None else zlib.crc32(self.edges.T.astype("<i4", copy=False).data)

    @cached_property
    def sources(self) -> np.ndarray:
        if self.edges is None:
            return np.tile(np.arange(self.n, dtype=np.int32), self.m)
        return self.edges[:, 0]

    @cached_property
    def targets(self) -> np.ndarray:
        if self.edges is None:
            return np.repeat(np.arange(self.m, dtype=np.int32), self.n)
        return self.edges[:, 1]


def _sorted_edges(n: int, m: int, given: Any) -> np.ndarray:
    try:
        edges = np.asarray(given if hasattr(given, "shape") else list(given))
    except (TypeError, ValueError):
        raise ValueError("edges must be a list of (source, target) pairs") from None
    if edges.size == 0:
        edges = np.zeros((0, 2), np.int32)
    if edges.ndim != 2 or edges.shape[1] != 2 or edges.dtype.kind not in "iuf":
        raise ValueError(
            f"edges must be (source, target) pairs of whole numbers; got {edges.dtype} values "
            f"of shape {edges.shape}. For a mask of shape (n, m), pass numpy.argwhere(mask)"
        )
    good = (edges >= 0) & (edges < (n, m))
    if edges.dtype.kind == "f":
        good &= edges == np.floor(edges)
    if not good.all():
        i = int(np.argmin(good.all(axis=1)))
        raise ValueError(
            f"edge {i}, {tuple(edges[i].tolist())}, is out of range: sources are whole numbers "
            f"from 0 to {n - 1}, and targets from 0 to {m - 1}"
        )
    keys = edges[:, 1].astype(np.int64) * n + edges[:, 0].astype(np.int64)
    ordered = np.sort(keys)
    if (repeats := ordered[1:] == ordered[:-1]).any():
        first, second = np.flatnonzero(keys == ordered[np.argmax(repeats)])[:2]
        raise ValueError(f"edge {second}, {tuple(edges[second].tolist())}, repeats edge {first}")
    result = np.empty((len(ordered), 2), np.int32, order="F")
    result[:, 1], result[:, 0] = np.divmod(ordered, max(n, 1))
    result.flags.writeable = False
    return result


@saveable("para.sparse")
@dataclass(frozen=True)
class SparseAffine(Function):
    """(Σᵢ wⱼᵢ xᵢ + bⱼ)ⱼ, with one weight per connection, in the layer's order."""

    layer: Annotated[Connections, Instance(Connections, "a layer", what="a sparse box's layer")]
    scheme: str = "glorot"
    name: str = "sparse"

    def derive(self) -> dict[str, Any]:
        check_scheme(self.scheme)
        return {"dom": R(self.layer.n), "cod": R(self.layer.m)}

    def init(self, seed: int) -> Tree:
        layer = self.layer
        fans = (
            np.bincount(ends).astype(np.float32)[ends] for ends in (layer.targets, layer.sources)
        )
        weights = draw_weights(seed, (len(layer),), self.scheme, *fans)
        return {"W": weights, "b": np.zeros(layer.m, np.float32)}

    def template(self) -> Tree:
        return shapes(W=(len(self.layer),), b=(self.layer.m,))

    def connections(self) -> list[int]:
        return [self.layer.digest]

    def row_cost(self) -> int:
        return len(self.layer) // 4  # One layer's edges are live at a time.

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        layer = self.layer
        if not len(layer):
            return (jnp.broadcast_to(state["b"], (batch.rows, layer.m)),) if layer.m else ()
        x, weights = jnp.asarray(inputs[0]), state["W"]
        checked: Any = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
        if batch.rows >= 8 and layer.n * layer.m <= 16 * len(layer):
            # Filling in the zeros costs less than visiting each edge for each row.
            places = jnp.zeros((layer.n, layer.m), weights.dtype).at[layer.sources, layer.targets]
            return (x @ places.set(weights, unique_indices=True, **checked) + state["b"],)
        terms = x.T.at[layer.sources].get(**checked) * weights[:, None]
        places = jnp.zeros((layer.m, batch.rows), terms.dtype).at[layer.targets]
        sums = places.add(terms, indices_are_sorted=True, **checked)
        return (sums.T + state["b"],)


@saveable("para.activation")
@dataclass(frozen=True)
class Activation(Function):
    """σ on each coordinate: a name in `ACTIVATIONS`, or a function of one number.

    Args:
        function: As in `para.activation`, which makes this box.
        dom: Its wires, which are the same at both ends.
        name: By default, the function's.

    Raises:
        TypeError: A wire does not carry numbers.

    Examples:
        >>> import paralearn as plr
        >>> from paralearn.protocol import Activation
        >>> plr.Para.of(Activation("relu", plr.R(2))).implement({}, [-1, 2]).tolist()
        [0.0, 2.0]
    """

    function: str | Callable[[Array], Array]
    dom: Space
    name: str = ""
    stateless = True

    def derive(self) -> dict[str, Any]:
        usual = activation_name(self.function)
        if not all(wire.numeric for wire in as_space(self.dom, "an activation's space")):
            raise TypeError(f"an activation needs numbers on its wires; got {self.dom}")
        return {"cod": self.dom, "name": self.name or usual}

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        function = self.function
        sigma = ACTIVATIONS[function] if isinstance(function, str) else jnp.vectorize(function)
        return tuple(sigma(x) for x in inputs)
