"""The category IDAG (Section 7.3): acyclic multigraphs with ordered inputs and outputs.

Edges into a vertex add, and edges out of it copy. Composition joins paths and multiplies their
counts, so copying and then adding doubles, as it does in Para.
"""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.exceptions import CompositionError
from .._base.registry import pickled_as
from .._base.settings import whole_number
from .._diagram.multigraph import JUNCTION, LABELS, Multigraph, contract, find_levels, interface
from .._diagram.upward import display
from . import neurons
from .nnet import NNet


class _Pair(NamedTuple):
    first: "IDAG"
    second: "IDAG"
    in_series: bool


@pickled_as("IDAG")
class IDAG:
    """A graph from `dom` numbers to `cod` numbers. `Implementation(σ)` makes a Para of it.

    For a graph of neurons, use `from_edges`, `from_networkx` or `of`. The constructor takes the
    nodes themselves, with vertices numbered through the inputs, the nodes and the outputs.

    Edges carry no weights: those into a node add, and those out of it copy. `==` compares graphs
    with their nodes in order, so two that differ only in numbering are unequal.

    The parameter lists the λs and βs in the order of their vertices. A graph of neurons goes level
    by level, with neurons sorted by name if their names can be compared. Unless it is that of an
    `NNet`, it runs as one part, which JAX differentiates in reverse mode only.

    Args:
        labels: For each node, "λ" (times a weight), "β" (a bias) or "σ" (the activation).
        edges: (source, target) pairs of vertices. A pair given twice counts twice.
        counts: How many edges each pair stands for.

    Raises:
        ValueError: The graph has a cycle, or an edge that is out of range.

    Examples:
        >>> from paralearn import IDAG
        >>> IDAG.from_edges([("x", "h"), ("h", "y"), ("x", "y")], ["x"], ["y"])
        <IDAG 1 -> 1: 3 λ, 2 β, 2 σ>
    """

    dom: int
    cod: int
    _term: Multigraph | _Pair

    def __init__(
        self, dom: int, cod: int, labels: Iterable[str], edges: Any, counts: Any = None
    ) -> None:
        codes = []
        for i, label in enumerate(labels):
            if label not in LABELS:
                raise ValueError(f"node {i} has the label {label!r}; use {', '.join(LABELS)}")
            codes.append(LABELS.index(label))
        graph = Multigraph(dom, cod, np.array(codes, int), edges, counts)
        self.__dict__.update(wrap(graph).__dict__)

    @staticmethod
    def from_edges(
        edges: Iterable[tuple[Hashable, Hashable]],
        inputs: Sequence[Hashable],
        outputs: Sequence[Hashable],
        *,
        linear: Sequence[Hashable] = (),
    ) -> "IDAG":
        """The idag of (source, target) connections between neurons, which have any names.

        Each connection gets a λ. Each name that is not an input gets a β and, unless it is listed
        in `linear`, a σ.

        Args:
            edges: Pairs of names, which are any hashable values.
            inputs, outputs: Their names, in order.
            linear: The neurons that have no activation, which suits outputs.

        Raises:
            ValueError: A connection is repeated, enters an input, or closes a cycle.

        Examples:
            >>> from paralearn import IDAG
            >>> IDAG.from_edges([("x", "h"), ("h", "y")], ["x"], ["y"], linear=["y"])
            <IDAG 1 -> 1: 2 λ, 2 β, 1 σ>
        """
        return wrap(neurons.from_edges(edges, inputs, outputs, linear))

    @staticmethod
    def from_networkx(
        graph: Any,
        inputs: Sequence[Hashable] | None = None,
        outputs: Sequence[Hashable] | None = None,
        *,
        linear: Sequence[Hashable] = (),
    ) -> "IDAG":
        """`from_edges` for a NetworkX digraph. Attributes, such as edge weights, are not read.

        The inputs and outputs default to its sources and sinks, in the order of its nodes.

        Args:
            graph: A `networkx.DiGraph` with no cycle.
            inputs, outputs, linear: As in `from_edges`.

        Raises:
            TypeError: `graph` is not directed.

        Examples:
            >>> from paralearn import IDAG
            >>> import networkx
            >>> IDAG.from_networkx(networkx.DiGraph([("x", "h"), ("h", "y")]))
            <IDAG 1 -> 1: 2 λ, 2 β, 2 σ>
        """
        if not hasattr(graph, "is_directed") or not graph.is_directed():
            raise TypeError(f"from_networkx takes a DiGraph; got a {type(graph).__name__}")
        if inputs is None:
            inputs = [name for name, degree in graph.in_degree() if not degree]
        if outputs is None:
            outputs = [name for name, degree in graph.out_degree() if not degree]
        return wrap(neurons.from_edges(graph.edges(), inputs, outputs, linear, graph.nodes))

    @staticmethod
    def of(net: NNet) -> "IDAG":
        """The functor NNet → IDAG.

        Args:
            net: Each of its connections becomes a λ, and each neuron a β and a σ.

        Raises:
            TypeError: `net` is not an `NNet`.

        Examples:
            >>> from paralearn import IDAG, NNet
            >>> IDAG.of(NNet.full(2, 1))
            <IDAG 2 -> 1: 2 λ, 1 β, 1 σ>
        """
        if not isinstance(net, NNet):
            raise TypeError(f"IDAG.of takes an NNet; for a list of edges, use from_edges: {net!r}")
        return wrap(neurons.from_layers(net.dom, net.layers))

    @staticmethod
    def identity(n: int) -> "IDAG":
        """n bare wires.

        Examples:
            >>> from paralearn import IDAG
            >>> IDAG.identity(2).edges.tolist()
            [[0, 2], [1, 3]]
        """
        return IDAG.copy(n, 1)

    @staticmethod
    def swap(n: int, m: int) -> "IDAG":
        """The braiding, which takes the first n wires past the other m.

        Examples:
            >>> from paralearn import IDAG
            >>> IDAG.swap(1, 1).edges.tolist()
            [[1, 2], [0, 3]]
        """
        size = interface(n, "an idag's inputs") + interface(m, "an idag's inputs")
        return _wires(size, size, np.roll(np.arange(size), m), np.arange(size))

    @staticmethod
    def copy(n: int, count: int = 2) -> "IDAG":
        """δ: `count` copies of n wires.

        Examples:
            >>> from paralearn import IDAG
            >>> IDAG.copy(2, 3).cod
            6
        """
        cod = _repeated(n, count)
        return _wires(n, cod, np.tile(np.arange(n), count), np.arange(cod))

    @staticmethod
    def add(n: int, count: int = 2) -> "IDAG":
        """μ: the sum of `count` bundles of n wires.

        Examples:
            >>> from paralearn import IDAG
            >>> (IDAG.copy(1) >> IDAG.add(1)).counts.tolist()  # One edge, which counts twice.
            [2]
        """
        dom = _repeated(n, count)
        return _wires(dom, n, np.arange(dom), np.tile(np.arange(n), count))

    @staticmethod
    def discard(n: int) -> "IDAG":
        """ε: n inputs, and no output.

        Examples:
            >>> from paralearn import IDAG
            >>> IDAG.discard(2).cod
            0
        """
        return IDAG.copy(n, 0)

    @staticmethod
    def zero(n: int) -> "IDAG":
        """η: n outputs that no edge enters.

        Examples:
            >>> from paralearn import IDAG
            >>> IDAG.zero(2).dom
            0
        """
        return IDAG.add(n, 0)

    def then(self, other: "IDAG") -> "IDAG":
        """Composition in series. This graph's nodes come first.

        Raises:
            CompositionError: `other` has not as many inputs as this graph has outputs.

        Examples:
            >>> from paralearn import IDAG, NNet
            >>> IDAG.copy(1) >> IDAG.of(NNet.full(2, 1))
            <IDAG 1 -> 1: 2 λ, 1 β, 1 σ>
        """
        if self.cod != _as_idag(other).dom:
            raise CompositionError(
                f"cannot compose {self}, which gives {self.cod} outputs, with {other}, which "
                f"takes {other.dom} inputs"
            )
        return _new(_Pair(self, other, True), self.dom, other.cod)

    def tensor(self, other: "IDAG") -> "IDAG":
        """Composition in parallel. This graph's nodes come first.

        Examples:
            >>> from paralearn import IDAG, NNet
            >>> IDAG.of(NNet.full(2, 1)) @ IDAG.identity(1)
            <IDAG 3 -> 2: 2 λ, 1 β, 1 σ>
        """
        dom, cod = self.dom + _as_idag(other).dom, self.cod + other.cod
        return _new(_Pair(self, other, False), dom, cod)

    def __rshift__(self, other: "IDAG") -> "IDAG":
        return self.then(other)

    def __matmul__(self, other: "IDAG") -> "IDAG":
        return self.tensor(other)

    @property
    def multigraph(self) -> Multigraph:
        """Its normal form: labelled nodes and counted edges, as arrays."""
        if isinstance(self._term, _Pair):
            self.__dict__["_term"] = _write(self)
        assert isinstance(self._term, Multigraph)
        return self._term

    @property
    def inputs(self) -> range:
        """The vertices that are inputs, in order."""
        return range(self.dom)

    @property
    def nodes(self) -> range:
        """The vertices that have labels. The λs and βs, in this order, are the parameter."""
        return range(self.dom, self.multigraph.size - self.cod)

    @property
    def outputs(self) -> range:
        """The vertices that are outputs, in order."""
        return range(self.multigraph.size - self.cod, self.multigraph.size)

    @property
    def labels(self) -> tuple[str, ...]:
        """For each of `nodes`, "λ", "β" or "σ"."""
        return tuple(LABELS[code] for code in self.multigraph.labels.tolist())

    @property
    def edges(self) -> np.ndarray:
        """The distinct (source, target) pairs, as rows sorted by target and then source."""
        return self.multigraph.edges

    @property
    def counts(self) -> np.ndarray:
        """How many edges each row of `edges` stands for."""
        return np.asarray(self.multigraph.counts)

    @property
    def levels(self) -> np.ndarray:
        """For each vertex, the length of the longest path to it."""
        return find_levels(self.multigraph.size, self.edges)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("an IDAG cannot be changed; build another")

    def __eq__(self, other: object) -> bool:
        """Whether the graphs are the same, with their nodes in the same order."""
        return isinstance(other, IDAG) and self.multigraph == other.multigraph

    def __hash__(self) -> int:
        return hash(self.multigraph)

    def __getstate__(self) -> dict[str, Any]:
        return {"multigraph": self.multigraph}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(wrap(state["multigraph"])))

    def __repr__(self) -> str:
        counts = np.bincount(self.multigraph.labels, minlength=len(LABELS))
        nodes = ", ".join(f"{n} {label}" for n, label in zip(counts, LABELS, strict=True) if n)
        return f"<IDAG {self.dom} -> {self.cod}: {nodes or 'wires'}>"

    def _repr_svg_(self) -> str | None:
        return display("svg", self)


def _new(term: Multigraph | _Pair, dom: int, cod: int) -> IDAG:
    idag = object.__new__(IDAG)
    idag.__dict__.update(_term=term, dom=dom, cod=cod)
    return idag


def wrap(graph: Multigraph) -> IDAG:
    """The idag with this normal form. The pickles of version 0.1.0 call it by this name."""
    return _new(graph, graph.dom, graph.cod)


def _as_idag(other: Any) -> IDAG:
    if not isinstance(other, IDAG):
        remedy = "make the graph a Para first, as in Implementation('relu')(graph)"
        if isinstance(other, NNet):
            remedy = "make the network a graph first, with IDAG.of(net)"
        raise CompositionError(f"an IDAG does not compose with a {type(other).__name__}; {remedy}")
    return other


def _repeated(n: int, count: int) -> int:
    wires = interface(n, "the number of wires") * whole_number(count, "count")
    return interface(wires, "the number of wires")


def _wires(dom: int, cod: int, sources: np.ndarray, targets: np.ndarray) -> IDAG:
    return IDAG(dom, cod, (), np.stack([sources, dom + targets], axis=1))


def _write(idag: IDAG) -> Multigraph:
    """Lay out the pieces, with a junction on each wire between two, and then contract those."""
    labels, edges, counts = [], [], []
    # The outputs' numbers are not known until the end, so they count back from it.
    size, tasks = idag.dom, [(idag, 0, -idag.cod)]
    while tasks:
        current, start, end = tasks.pop()
        term = current._term
        if isinstance(term, Multigraph):
            vertices = [
                first + np.arange(n)
                for first, n in ((start, term.dom), (size, len(term.labels)), (end, term.cod))
            ]
            labels.append(term.labels)
            edges.append(np.concatenate(vertices)[term.edges])
            counts.append(current.counts)
            size += len(term.labels)
        elif term.in_series:
            tasks += [(term.second, size, end), (term.first, start, size)]
            labels.append(np.full(term.first.cod, JUNCTION, np.uint8))
            size += term.first.cod
        else:
            rest = term.second, start + term.first.dom, end + term.first.cod
            tasks += [rest, (term.first, start, end)]
    joined = np.concatenate(edges) % max(1, size + idag.cod)
    return contract(idag.dom, idag.cod, np.concatenate(labels), joined, np.concatenate(counts))
