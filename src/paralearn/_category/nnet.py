"""The category NNet (Section 4)."""

import itertools
from typing import Any

from .._base.exceptions import CompositionError
from .._base.registry import pickled_as
from .._base.settings import whole_number
from .._diagram.upward import display
from .layers import Connections


@pickled_as("NNet")
class NNet:
    """A neural network `dom → cod`: a sequence of layers, each a set of connections.

    Build one with `layer`, `full` or `identity`, and join them with `>>` (Definition 4.1).

    Examples:
        >>> from paralearn import NNet
        >>> NNet.layer(2, 2, [(0, 0), (1, 0), (1, 1)]) >> NNet.full(2, 1)
        <NNet 2-2-1, 5 connections>
    """

    def __init__(self, dom: int, cod: int, pieces: tuple["Connections | NNet", ...]) -> None:
        self.dom, self.cod, self._pieces = dom, cod, pieces

    @staticmethod
    def layer(n: int, m: int, edges: Any) -> "NNet":
        """One layer from n neurons to m, with (source, target) pairs counted from 0.

        Args:
            n, m: The numbers of neurons before and after it.
            edges: A list of pairs, or an array of shape (connections, 2).

        Raises:
            ValueError: An edge is repeated or out of range.

        Examples:
            >>> from paralearn import NNet
            >>> NNet.layer(2, 2, [(0, 0), (1, 0), (1, 1)])
            <NNet 2-2, 3 connections>
        """
        if edges is None:
            raise ValueError("a layer needs its edges; for all of them, use NNet.full")
        layer = Connections(n, m, edges)
        return NNet(layer.n, layer.m, (layer,))

    @staticmethod
    def full(*widths: int) -> "NNet":
        """Fully connected layers between columns of these widths.

        Args:
            widths: The number of neurons in each column, from the inputs on.

        Raises:
            ValueError: No width is given.

        Examples:
            >>> from paralearn import NNet
            >>> NNet.full(4, 3, 1)
            <NNet 4-3-1, 15 connections>
        """
        if not widths:
            raise ValueError("NNet.full needs the width of each column, as in full(784, 30, 10)")
        sizes = [whole_number(width, "a layer's width") for width in widths]
        layers = tuple(Connections(n, m, None) for n, m in itertools.pairwise(sizes))
        return NNet(sizes[0], sizes[-1], layers)

    @staticmethod
    def identity(n: int) -> "NNet":
        """The network with no layers.

        Examples:
            >>> from paralearn import NNet
            >>> NNet.identity(3).layers
            ()
        """
        return NNet.full(n)

    @property
    def layers(self) -> tuple[Connections, ...]:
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
        """Concatenation.

        Raises:
            CompositionError: `other` is not an `NNet`, or its inputs do not match these outputs.

        Examples:
            >>> from paralearn import NNet
            >>> NNet.full(4, 3) >> NNet.full(3, 1)
            <NNet 4-3-1, 15 connections>
        """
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

    def __getstate__(self) -> dict[str, Any]:
        return {"dom": self.dom, "cod": self.cod, "layers": self.layers}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.dom, self.cod, self._pieces = state["dom"], state["cod"], state["layers"]

    def __repr__(self) -> str:
        widths = [str(self.dom), *(str(layer.m) for layer in self.layers)]
        shown = widths if len(widths) <= 8 else [*widths[:4], "...", *widths[-3:]]
        return f"<NNet {'-'.join(shown)}, {sum(map(len, self.layers))} connections>"

    def _repr_svg_(self) -> str | None:
        return display("svg", self)
