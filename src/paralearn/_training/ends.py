"""The two ends of a model, between the user's own values and the parts that learn.

An encoder in front gives the same output for a row in every epoch, and a decoder behind asks for
the same thing, so both are cut off and run once. The engine sees only what lies between.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np

from .._base.arrays import to_host
from .._category.learn import Learner
from .._diagram import values
from .._diagram.boxes import Batch, Part, Regroup
from .._diagram.graph import Graph
from .._diagram.messages import Feedback, Request
from .._diagram.parameters import Params
from .._diagram.spaces import Space
from .._diagram.sparse import Sparse
from .._diagram.sweep import Sweep
from .._diagram.values import Batches
from . import data as reading
from .sources import is_stream
from .spelled import Spelling


class Ends:
    """A graph cut in three: the `front` encoders, the `inner` graph, and the decoders."""

    def __init__(self, graph: Graph) -> None:
        self.graph, nodes = graph, graph.nodes
        given, fixed, front = set(graph.inputs), set[int](), []
        tied = {graph.keys[i] for i, node in enumerate(nodes) if node.owner >= 0}
        for i, node in enumerate(nodes):
            still = node.box.stateless or (node.frozen and node.leader < 0)
            encodes = node.box.encodes and still and graph.keys[i] not in tied
            if (encodes and given.issuperset(node.inputs)) or (
                isinstance(node.box, Regroup) and fixed.issuperset(node.inputs)
            ):
                front.append(i)
                given.update(node.outputs)
                fixed.update(node.outputs)
        last = (graph.producers.get(w) for w in graph.outputs)
        back = [i if i is not None and nodes[i].box.decodes else None for i in last]
        #: The part that decodes each output, if any does.
        self.decoders = [None if i is None else cast(Part, nodes[i].box) for i in back]
        self.decodes = any(self.decoders)
        self.front: Graph | None = None
        self.inner, self._keys = graph, dict[str, str]()
        if not front and not self.decodes:
            return
        rest = sorted(set(range(len(nodes))).difference(front, back))
        between = sorted(given.difference(w for i in front for w in nodes[i].inputs))
        outputs = [
            w if i is None else nodes[i].inputs[0] for w, i in zip(graph.outputs, back, strict=True)
        ]
        self.inner = graph.cut(rest, between if front else graph.inputs, outputs)
        self._keys = keys_in(graph, rest, self.inner)
        if front:
            self.front = graph.cut(front, graph.inputs, between)
            self._front_keys = keys_in(graph, front, self.front)

    @staticmethod
    def of(graph: Graph) -> "Ends":
        """Kept with the graph, so that its models share the inner graph's compiled code."""
        if "ends" not in graph.cache:
            graph.cache["ends"] = Ends(graph)
        return cast(Ends, graph.cache["ends"])

    def split(self, params: Params) -> tuple[Params, Params]:
        """The front's states and the inner graph's, each by its own keys."""
        if self.inner is self.graph:
            return {}, params
        front = {own: params[key] for key, own in self._front_keys.items()} if self.front else {}
        return front, {own: params[key] for key, own in self._keys.items()}

    def whole(self, front: Params, inner: Params) -> Params:
        if self.inner is self.graph:
            return inner
        keys = self._keys
        return {
            key: inner[keys[key]] if key in keys else front[self._front_keys[key]]
            for key in self.graph.owners
        }

    @cached_property
    def _sweep(self) -> Sweep:
        return Sweep(cast(Graph, self.front))

    def inputs(self, states: Params, x: Any, dtype: Any, what: str, training: bool = False) -> Any:
        """A user's rows as the inner graph takes them. With `training`, they are all of `fit`'s."""
        if self.front is None:
            return x
        inputs, rows = reading.read_inputs(self.front, x, dtype, what)
        numbers = np.arange(rows) if training else None
        batch = Batch(rows, dtype, training, numbers=numbers)
        return values.pack(to_host(self._sweep.implement(states, inputs, batch)))

    def input(self, states: Params, a: Any, dtype: Any) -> Any:
        if self.front is None:
            return a
        found = self._sweep.implement(
            states, reading.read_input(self.front, a, dtype), Batch(1, dtype)
        )
        return values.row_of(self.inner.dom, to_host(found), 0)

    def targets(self, y: Any, dtype: Any, what: str) -> Any:
        if not self.decodes or y is None:
            return y
        errors = [self.graph.error_on(w) for w in self.graph.outputs]
        return values.pack(
            self._asked(values.read_rows(self.graph.cod, y, dtype, what, errors), dtype, what)
        )

    def target(self, b: Any, dtype: Any) -> Any:
        if not self.decodes:
            return b
        errors = [self.graph.error_on(w) for w in self.graph.outputs]
        given = values.read_one(self.graph.cod, b, dtype, "the target", errors, scalars=True)
        return values.row_of(self.inner.cod, self._asked(given, dtype, "the target"), 0)

    def _asked(self, targets: Batches, dtype: Any, what: str) -> Batches:
        asked = []
        for part, b in zip(self.decoders, targets, strict=True):
            if part is not None:
                about = part.cod.wires, (part.error_on(0),), (b,), (Request(b),)
                try:
                    sent = part.backward(None, None, Feedback(*about, len(b), dtype))[1]
                except ValueError as error:
                    raise ValueError(f"{what} {error}") from None
                b = cast(Sequence[Request], sent)[0].value
            asked.append(b)
        return tuple(asked)

    def outputs(self, found: Batches, rows: int, dtype: Any) -> Batches:
        """The inner graph's outputs in the user's terms."""
        if len(found) > len(self.decoders):  # The wires of a model of format 1, for one decoder.
            found = (values.join(found),)
        return tuple(
            x if part is None else part.implement(None, (x,), Batch(rows, dtype))[0]
            for part, x in zip(self.decoders, found, strict=True)
        )


def keys_in(graph: Graph, kept: Sequence[int], piece: Graph) -> dict[str, str]:
    pairs = zip((graph.keys[i] for i in kept), piece.keys, strict=True)
    return {key: own for key, own in pairs if key is not None and own is not None}


def encoded(encoder: Learner, table: Any, training: bool = False) -> Any:
    """What an encoder makes of some rows, as one matrix. It is SciPy's if any wire is sparse."""
    graph, dtype = encoder.graph, np.dtype(np.float32)
    inputs, rows = reading.read_inputs(graph, table, dtype)
    batch = Batch(rows, dtype, training, numbers=np.arange(rows) if training else None)
    found = to_host(Sweep(graph).implement(encoder.init(0), inputs, batch))
    if graph.cod.is_vector:
        return values.join(found)
    from scipy import sparse

    pairs = zip(graph.cod, found, strict=True)
    return sparse.hstack(
        [sparse.csr_array(x) if w.is_vector else x.to_scipy(w.size) for w, x in pairs], "csr"
    )


def names_in(data: Any) -> list[str] | None:
    """The names of a dataframe's columns, or of one row's entries, if they are all text."""
    if hasattr(data, "columns"):
        names = list(data.columns)
    elif isinstance(data, Mapping) and not hasattr(data, "tocsr"):
        names = list(data)
    else:
        return None
    return names if names and all(isinstance(name, str) for name in names) else None


class Translator:
    """One model's way from the user's values to those of its inner graph.

    Attributes:
        states: The states of the frozen parts in front.
        columns: For "X" and "Y", the names that plain vector wires were first trained with.
        released: For a model of format 1 from the command, the ends that its metadata describes.
        spelling: For any model of a table from the command, how that table's cells were written.
    """

    def __init__(self, ends: Ends, states: Params, dtype: Any) -> None:
        self.ends, self.states, self._dtype = ends, states, dtype
        self.columns: dict[str, list[str]] = {}
        self.released: Ends | None = None
        self.spelling: Spelling | None = None
        #: Whether arrays pass as they are.
        self.bare = ends.inner is ends.graph
        #: The types of single input that do.
        named = len(ends.graph.dom) == 1 and ends.graph.dom.wires[0].by_name
        plain = {dict} if named or isinstance(ends.graph.dom, Sparse) else {np.ndarray, list}
        self.untouched = plain if self.bare else set()

    def ends_for(self, x: Any) -> Ends:
        if self.released is not None and names_in(_row(x)):
            return self.released
        return self.ends

    def _ordered(self, side: str, space: Space, data: Any, what: str, learning: bool) -> Any:
        """Named values in the order of those that the model first learned from."""
        if not space.is_vector or (names := names_in(data)) is None:
            return data
        if learning and len(names) == space.size and (side == "X" or len(names) > 1):
            self.columns.setdefault(side, names)
        known = self.columns.get(side, names)
        if len(distinct := set(names)) < len(names) and names != known:
            raise ValueError(f"{what} has columns that share a name, so they cannot be matched")
        if absent := [name for name in known if name not in distinct]:
            raise ValueError(
                f"{what} lacks the column{'s' * (len(absent) > 1)} "
                f"{', '.join(map(repr, absent[:8]))}, which the model was trained with"
            )
        if not isinstance(data, Mapping):
            return data if names == known else data[known]
        cells = [data[name] for name in known]
        return np.column_stack(cells) if np.ndim(cells[0]) else cells

    def inputs(
        self, x: Any, what: str = "X", *, learning: bool = False, whole: bool = False
    ) -> Any:
        ends = self.ends_for(x)
        x = x if self.spelling is None else self.spelling.rows(x, what)
        x = self._ordered("X", ends.graph.dom, x, what, learning)
        return ends.inputs(self.states, x, self._dtype, what, whole)

    def rows(self, x: Any, y: Any, whose: str = "", *, learning: bool = False) -> tuple[Any, Any]:
        """Paired rows, or a stream of batches, as `fit` takes them."""
        if is_stream(self.ends.graph, x, y):
            if isinstance(x, Iterator):
                return self._stream(x, learning), None
            return lambda: self._stream(x if isinstance(x, Iterable) else x(), learning), None
        return self._pair(x, y, whose, learning, whole=learning)

    def _pair(self, x: Any, y: Any, whose: str, learning: bool, whole: bool) -> tuple[Any, Any]:
        ends = self.ends_for(x)
        y = self._ordered("Y", ends.graph.cod, y, f"{whose}Y", learning)
        x = self.inputs(x, f"{whose}X", learning=learning, whole=whole)
        return x, ends.targets(y, self._dtype, f"{whose}Y")

    def _stream(self, batches: Iterable[Any], learning: bool) -> Iterator[Any]:
        for i, item in enumerate(batches):
            if isinstance(item, tuple | list) and len(item) in (2, 3):
                whose = f"batch {i} of the stream: "
                item = *self._pair(item[0], item[1], whose, learning, whole=False), *item[2:]
            yield item

    def input(self, a: Any, *, learning: bool = False) -> Any:
        ends = self.ends_for(a)
        a = a if self.spelling is None else self.spelling.row(_row(a))
        if ends.graph.dom.is_vector:
            # A stream may be asked before it is taught, and a dictionary has no order of its own.
            learning = learning or isinstance(a, Mapping)
            a = self._ordered("X", ends.graph.dom, _row(a), "the input", learning)
        return ends.input(self.states, a, self._dtype)

    def example(self, a: Any, b: Any) -> tuple[Any, Any]:
        ends = self.ends_for(a)
        if ends.graph.cod.is_vector:
            b = self._ordered("Y", ends.graph.cod, _row(b), "the target", True)
        return self.input(a, learning=True), ends.target(b, self._dtype)


def _row(value: Any) -> Any:
    """A pandas series whose entries have names as a dictionary, and anything else as it is."""
    if hasattr(value, "keys") and hasattr(value, "dtype") and not isinstance(value, Mapping):
        named = len(value) and isinstance(value.index[0], str) and value.index.is_unique
        return dict(value.items()) if named else value
    return value
