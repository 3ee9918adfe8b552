"""String diagrams: the one immutable type beneath Para and Learn.

`>>` and `@` only record their operands, in constant time. The graph is written out once, by a
loop, when something first needs it.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from .._base import arrays
from .._base.arrays import Array
from .._base.exceptions import CompositionError
from . import parameters, values
from .boxes import Batch, Box, Regroup, check_name
from .builder import Builder, Misfit, stretches
from .checked import CheckedSweep
from .graph import Graph, Group
from .parameters import Params
from .spaces import Space, as_space
from .sweep import Sweep
from .upward import display

if TYPE_CHECKING:
    from ..para._signals import Signal

#: What calling a diagram does, given `(diagram, wires, tie)`. `@diagram` sets it while it runs.
placing: "ContextVar[Callable[..., Signal] | None]" = ContextVar("placing", default=None)


class _Then(NamedTuple):
    first: "Diagram"
    second: "Diagram"


class _Tensor(NamedTuple):
    first: "Diagram"
    second: "Diagram"


class _Named(NamedTuple):
    name: str
    body: "Diagram"


class Diagram:
    """A morphism `dom → cod`, built from boxes with `>>` (`then`) and `@` (`tensor`)."""

    dom: Space
    cod: Space
    _term: Box | Graph | _Then | _Tensor | _Named
    _box_type: ClassVar[type[Box]] = Box

    @classmethod
    def of(cls, source: Box | Graph) -> Self:
        """The diagram of one box, or of a graph of them.

        Args:
            source: A `protocol.Function` for a Para, a `protocol.Part` for a Learner, or a
                `protocol.Graph` of them.

        Raises:
            TypeError: A box is of the other kind.

        Examples:
            >>> import paralearn as plr
            >>> from paralearn.protocol import Dense
            >>> plr.Para.of(Dense(2, 3))
            <Para R(2) -> R(3): dense>
        """
        source = cls._completed(source) if isinstance(source, Graph) else source
        boxes = [node.box for node in source.nodes] if isinstance(source, Graph) else [source]
        for box in boxes:
            if not isinstance(box, cls._box_type | Regroup):
                raise TypeError(f"a {cls.__name__} is made of {cls._box_type.__name__}s: {box!r}")
            check_name(box.name)
        return cls._new(source, as_space(source.dom, "dom"), as_space(source.cod, "cod"))

    @staticmethod
    def _completed(graph: Graph) -> Graph:
        """A graph as it was written, with whatever this category infers."""
        return graph

    def _admits(self, other: "Diagram") -> bool:
        """Whether a diagram of another category may stand in this one as it is."""
        return False

    @classmethod
    def _new(cls, term: Any, dom: Space, cod: Space) -> Self:
        diagram = object.__new__(cls)
        diagram.__dict__.update(_term=term, dom=dom, cod=cod)
        return diagram

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a {type(self).__name__} cannot be changed; build another")

    def __getstate__(self) -> dict[str, Any]:
        return {"graph": self.graph}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(self.of(state["graph"])))

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def then(self, other: "Diagram") -> Self:
        """Composition in series. Vector wires join and split where their total sizes match.

        Args:
            other: What reads this diagram's output. `f >> g` is `f.then(g)`.

        Returns:
            A diagram from `self.dom` to `other.cod`.

        Raises:
            CompositionError: The types do not meet, or a Para with weights meets a Learner.

        Examples:
            >>> from paralearn import R, para
            >>> para.dense(2, 3) >> para.dense(3, 1)
            <Para R(2) -> R(1): dense, dense_2>
        """
        kind = self.category_with(other)
        if self.cod.wires != other.dom.wires:
            try:
                stretches(self.cod.wires, other.dom.wires)
            except Misfit as misfit:
                raise CompositionError(_explain(self, other, misfit)) from None
        return kind._new(_Then(self, other), self.dom, other.cod)

    def tensor(self, other: "Diagram") -> Self:
        """Composition in parallel: the monoidal product.

        Args:
            other: What stands beside this diagram. `f @ g` is `f.tensor(g)`.

        Returns:
            A diagram from `self.dom @ other.dom` to `self.cod @ other.cod`.

        Examples:
            >>> from paralearn import R, para
            >>> para.dense(2, 3) @ para.dense(4, 1)
            <Para R(2) @ R(4) -> R(3) @ R(1): dense, dense_2>
        """
        kind = self.category_with(other)
        return kind._new(_Tensor(self, other), self.dom @ other.dom, self.cod @ other.cod)

    def __rshift__(self, other: "Diagram") -> Self:
        return self.then(other)

    def __matmul__(self, other: "Diagram") -> Self:
        return self.tensor(other)

    def __call__(self, *wires: "Signal", tie: str | None = None) -> "Signal":
        """Place it on wires, in a function under `@diagram`. Calls with one `tie` share P."""
        if (place := placing.get()) is None:
            raise TypeError(
                f"a {type(self).__name__} is called only on the wires of a running function under "
                "@diagram. To compute with it, use implement(p, a), or a Model's predict"
            )
        return place(self, wires, tie)

    def category_with(self, other: Any) -> type[Self]:
        """`Para` or `Learner`: whichever a composite with `other` is.

        Raises:
            CompositionError: They cannot stand in one diagram.
        """
        # Bare wires belong to both categories, so they take on their neighbour's.
        if isinstance(other, Diagram):
            if issubclass(other._box_type, self._box_type):
                return type(other)  # type: ignore[return-value]
            if issubclass(self._box_type, other._box_type):
                return type(self)
            for host, guest in ((self, other), (other, self)):
                if host._admits(guest):
                    return type(host)  # type: ignore[return-value]
        remedy = {
            "Para": "make the Para a learner first, as in Backprop()(f)",
            "Learner": "make the Para a learner first, as in Backprop()(f)",
            "NNet": "make the network a Para first, as in Implementation('relu')(net)",
        }.get(type(other).__name__, "for a bare wire, use identity(A)")
        raise CompositionError(
            f"a {type(self).__name__} does not compose with a {type(other).__name__}; {remedy}"
        )

    def named(self, name: str) -> Self:
        """The same diagram as a group: its parts' names start with `name/`.

        Examples:
            >>> from paralearn import R, para
            >>> list(para.dense(2, 3).named("head").parts)
            ['head/dense']
        """
        return self._new(_Named(check_name(name), self), self.dom, self.cod)

    def part(self, name: str) -> Self:
        """The part or group called `name`, as a diagram of its own.

        Raises:
            ValueError: Nothing has that name.

        Examples:
            >>> from paralearn import R, para
            >>> (para.dense(2, 3).named("front") >> para.dense(3, 1)).part("front")
            <Para R(2) -> R(3): dense>
        """
        return self.of(self.graph.subgraph(name))

    def freeze(self, *names: str) -> Self:
        """Stop the named parts or groups, or all, from learning. They still pass requests.

        Args:
            names: Full names, as `print(f)` lists them, or names of groups.

        Returns:
            A new diagram.

        Raises:
            ValueError: Nothing has one of the names.

        Examples:
            >>> from paralearn import R, para
            >>> f = (para.dense(2, 3) >> para.dense(3, 1)).freeze("dense")
            >>> len(f.to_vector(f.init()))
            4
        """
        return self._with_frozen(names, True)

    def unfreeze(self, *names: str) -> Self:
        """Undo `freeze`.

        Args:
            names: As in `freeze`.

        Returns:
            A new diagram.

        Examples:
            >>> from paralearn import para
            >>> f = para.dense(2, 3).freeze().unfreeze()
            >>> len(f.to_vector(f.init()))
            9
        """
        return self._with_frozen(names, False)

    def _with_frozen(self, names: Sequence[str], frozen: bool) -> Self:
        graph = self.graph
        chosen = {i for name in names for i in graph.select(name)}
        keys = {graph.keys[i] for i in chosen} - {None}
        nodes = (
            node._replace(frozen=frozen) if not names or i in chosen or key in keys else node
            for i, (node, key) in enumerate(zip(graph.nodes, graph.keys, strict=True))
        )
        return self.of(graph.with_nodes(nodes))

    @property
    def graph(self) -> Graph:
        """The boxes, in the order written, and the wires between them."""
        if not isinstance(self._term, Graph):
            self.__dict__["_term"] = self._completed(_write(self))
        assert isinstance(self._term, Graph)
        return self._term

    @property
    def parts(self) -> dict[str, Box]:
        """Every box by its full name, in the order written."""
        pairs = zip(self.graph.names, self.graph.nodes, strict=True)
        return {name: node.box for name, node in pairs if not isinstance(node.box, Regroup)}

    def init(self, seed: int = 0) -> Params:
        """A first parameter: each part's state, by name.

        Args:
            seed: With a part's name, and the number of namesakes before it, this decides its state.

        Returns:
            A dictionary. A part with no state has no entry.

        Examples:
            >>> from paralearn import R, para
            >>> list((para.dense(2, 3) >> para.activation("relu", R(3)) >> para.dense(3, 1)).init())
            ['dense', 'dense_2']
        """
        return parameters.init(self.graph, seed)

    def to_vector(self, p: Params) -> Array:
        """The trainable numbers, flat, with parts in the order written.

        Args:
            p: A parameter, as from `init`.

        Returns:
            A vector, without buffers, optimisers' states or the numbers of frozen parts.

        Examples:
            >>> from paralearn import para
            >>> f = para.dense(2, 3)
            >>> f.to_vector(f.init()).shape
            (9,)
        """
        return parameters.to_vector(self.graph, parameters.check(self.graph, p))

    def from_vector(self, v: Any, seed: int = 0) -> Params:
        """The parameter with these trainable numbers, and all other state as from `init(seed)`.

        Args:
            v: Numbers in the order of `to_vector`. Their precision becomes the parameter's.
            seed: For the rest of the state.

        Raises:
            ValueError: `v` has another length, or is not finite.

        Examples:
            >>> from paralearn import para
            >>> para.dense(2, 1).from_vector([1.0, 2.0, 3.0])["dense"]["b"]
            array([3.])
        """
        return parameters.from_vector(self.graph, v, seed)

    def implement(self, p: Params, a: Any) -> Any:
        """I(p, a), on one example.

        Args:
            p: A parameter, as from `init`.
            a: One value of `dom`: an array for one wire, and a tuple for several.

        Returns:
            One value of `cod`.

        Raises:
            ValueError: `p` or `a` does not fit.
            PartError: A part failed.

        Examples:
            >>> from paralearn import R, para
            >>> line = para.dense(1, 1)
            >>> line.implement(line.from_vector([2.0, 1.0]), [3])
            array([7.], dtype=float32)
        """
        p, inputs, batch = self._read(p, a)
        outputs = self._sweep(requests=False).implement(p, inputs, batch)
        return values.row_of(self.cod, arrays.to_host(outputs), 0)

    def _read(self, p: Params, a: Any, *others: Any) -> tuple[Params, values.Batches, Batch]:
        graph = self.graph
        p = parameters.check(graph, p)
        dtype = parameters.precision(p, a, others)
        inputs = values.read_one(self.dom, a, dtype, "the input", exact=graph.exact_inputs)
        if not arrays.is_traced(inputs):
            missing = [w in graph.missing for w in graph.inputs]
            values.refuse_flaws(self.dom, inputs, "the input", missing)
        return parameters.in_precision(graph, p, dtype), inputs, Batch(1, dtype)

    def _sweep(self, requests: bool) -> Sweep:
        cache = self.graph.cache
        if ("sweep", requests) not in cache:
            cache["sweep", requests] = CheckedSweep(
                self.graph, requests=requests, updates=not requests
            )
        sweep: Sweep = cache["sweep", requests]
        return sweep

    def __repr__(self) -> str:
        names = [name if name.isprintable() else repr(name) for name in self.parts]
        shown = ", ".join(names[:12]) + (f", ... ({len(names)} parts)" if len(names) > 12 else "")
        return f"<{type(self).__name__} {self.dom} -> {self.cod}: {shown or 'wires'}>"

    def __str__(self) -> str:
        """A table of the parts, with their types and sizes, and how each learns."""
        return display("table", self)

    def _repr_svg_(self) -> str | None:
        return display("svg", self)

    def to_discopy(self) -> Any:
        """A `discopy.markov.Diagram` whose boxes have the parts' full names.

        Copies, discards and swaps become DisCoPy's own, and a join or split becomes a box named
        `regroup`. A trace stays one box. Ties and parameters are not exported.

        Raises:
            ImportError: The `discopy` extra is not installed.

        Examples:
            >>> from paralearn import para
            >>> [box.name for box in (para.dense(2, 3) >> para.dense(3, 1)).to_discopy().boxes]
            ['dense', 'dense_2']
        """
        return display("discopy", self)


def _write(diagram: Diagram) -> Graph:
    builder = Builder(diagram.dom)
    result: list[int] = []
    # Each task takes its inputs from the front of `source`, and appends its outputs to `sink`.
    # A list as source holds the outputs of an earlier task, which may need regrouping.
    # A task with no diagram closes a group, whose outputs are its source.
    tasks: list[tuple[Diagram | None, Iterator[int] | list[int], list[int], int]]
    tasks = [(diagram, iter(builder.inputs), result, -1)]
    while tasks:
        current, source, sink, group = tasks.pop()
        if current is None:
            builder.groups[group] = builder.groups[group]._replace(outputs=tuple(source))
            sink.extend(source)
            continue
        if isinstance(source, list):
            same = tuple(builder.wires[w] for w in source) == current.dom.wires
            source = iter(source if same else builder.regroup(source, current.dom, group))
        term = current._term
        if isinstance(term, _Then):
            middle: list[int] = []
            tasks += [(term.second, middle, sink, group), (term.first, source, middle, group)]
        elif isinstance(term, _Tensor):
            tasks += [(term.second, source, sink, group), (term.first, source, sink, group)]
        elif isinstance(term, _Named):
            inputs, inside = tuple(itertools.islice(source, len(current.dom))), len(builder.groups)
            builder.groups.append(Group(term.name, group, inputs))
            made: list[int] = []
            tasks += [(None, made, sink, inside), (term.body, iter(inputs), made, inside)]
        else:
            inputs = tuple(itertools.islice(source, len(current.dom)))
            if isinstance(term, Graph):
                sink.extend(builder.graph(term, inputs, group))
            else:
                sink.extend(builder.box(term, inputs, group))
    return builder.finish(result)


def _explain(first: Diagram, second: Diagram, misfit: Misfit) -> str:
    def end(graph: Graph, wires: Sequence[int], index: int, nodes: dict[int, int]) -> str:
        if not wires:
            return repr(graph.names[-1 if graph is first.graph else 0]) if graph.nodes else "a wire"
        wire = wires[min(index, len(wires) - 1)]
        return repr(graph.names[nodes[wire]]) if wire in nodes else "a bare wire"

    left = end(first.graph, first.graph.outputs, misfit.left, first.graph.producers)
    right = end(second.graph, second.graph.inputs, misfit.right, second.graph.readers)
    gives = Space.of(first.cod.wires[misfit.left :])
    takes = Space.of(second.dom.wires[misfit.right :])
    after = f" (after {misfit.left} wires that match)" if misfit.left else ""
    return f"cannot compose {left}, which gives {gives}, with {right}, which takes {takes}{after}"
