"""The category NNet, and the functor I: NNet → Para (Section 4)."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .arrays import Array, whole_number
from .faults import CompositionError
from .graph import Builder
from .layers import Activation, Dense, Layer, Sparse, activation_name, check_scheme
from .para import Para
from .spaces import R

if TYPE_CHECKING:
    from .idag import IDAG


class NNet:
    """A neural network `dom → cod`: a sequence of layers, each a set of connections.

    Build one with `layer`, `full` or `identity`, and join them with `>>` (Definition 4.1).
    """

    def __init__(self, dom: int, cod: int, pieces: tuple["Layer | NNet", ...]) -> None:
        self.dom, self.cod, self._pieces = dom, cod, pieces

    @staticmethod
    def layer(n: int, m: int, edges: Any) -> "NNet":
        """One layer from n neurons to m, with (source, target) pairs counted from 0."""
        if edges is None:
            raise ValueError("a layer needs its edges; for all of them, use NNet.full")
        layer = Layer(n, m, edges)
        return NNet(layer.n, layer.m, (layer,))

    @staticmethod
    def full(*widths: int) -> "NNet":
        """Fully connected layers between columns of these widths."""
        if not widths:
            raise ValueError("NNet.full needs the width of each column, as in full(784, 30, 10)")
        sizes = [whole_number(width, "a layer's width") for width in widths]
        layers = tuple(Layer(n, m, None) for n, m in itertools.pairwise(sizes))
        return NNet(sizes[0], sizes[-1], layers)

    @staticmethod
    def identity(n: int) -> "NNet":
        """The network with no layers."""
        return NNet.full(n)

    @property
    def layers(self) -> tuple[Layer, ...]:
        found, stack = [], list(reversed(self._pieces))
        while stack:
            piece = stack.pop()
            if isinstance(piece, NNet):
                stack.extend(reversed(piece._pieces))
            else:
                found.append(piece)
        self._pieces = layers = tuple(found)
        return layers

    def then(self, other: "NNet") -> "NNet":
        """Concatenation."""
        if not isinstance(other, NNet):
            raise CompositionError(
                f"an NNet does not compose with a {type(other).__name__}; make the network a Para "
                "first, as in Implementation('relu')(net)"
            )
        if self.cod != other.dom:
            raise CompositionError(
                f"cannot compose {self}, which gives {self.cod} outputs, with {other}, which "
                f"takes {other.dom} inputs"
            )
        return NNet(self.dom, other.cod, (self, other))

    def __rshift__(self, other: "NNet") -> "NNet":
        return self.then(other)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NNet) and (self.dom, self.layers) == (other.dom, other.layers)

    def __hash__(self) -> int:
        return hash((self.dom, self.layers))

    def __reduce__(self) -> tuple[Any, ...]:
        return NNet, (self.dom, self.cod, self.layers)

    def __repr__(self) -> str:
        widths = [str(self.dom), *(str(layer.m) for layer in self.layers)]
        shown = widths if len(widths) <= 8 else [*widths[:4], "...", *widths[-3:]]
        return f"<NNet {'-'.join(shown)}, {sum(map(len, self.layers))} connections>"

    def _repr_svg_(self) -> str | None:
        from .._drawing.picture import in_notebook

        return in_notebook(self)


@dataclass(frozen=True)
class Implementation:
    """The functor NNet → Para of an activation σ (Proposition 4.2). It takes an IDAG too.

    Each layer becomes an affine map and σ. Its parameter lists the weights by target and then by
    source, and then the biases. `init` is as for `para.dense`.
    """

    activation: str | Callable[[Array], Array]
    init: str = "glorot"

    def __post_init__(self) -> None:
        activation_name(self.activation)
        check_scheme(self.init)

    def __call__(self, net: "NNet | IDAG") -> Para:
        if not isinstance(net, NNet):
            from .levels import implement_idag  # IDAG is built on this module.

            return implement_idag(self, net)
        builder = Builder(R(net.dom))
        wires = builder.inputs
        for layer in net.layers:
            full = layer.edges is None and len(layer)
            affine = Dense(layer.n, layer.m, self.init) if full else Sparse(layer, self.init)
            sigma = Activation(self.activation, R(layer.m), activation_name(self.activation))
            wires = builder.box(sigma, builder.box(affine, wires))
        return Para.of(builder.finish(wires))
