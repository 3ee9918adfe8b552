"""What to show of a diagram: figures, in frames within frames."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .._category.para import Para
from .._diagram.boxes import Inside, Regroup
from .._diagram.graph import Graph, Node
from .._diagram.spaces import R, Wire
from . import marks, order
from .marks import Mark
from .rows import Block
from .text import count


class Note(NamedTuple):
    """What travels along a wire, in brief and at more length."""

    value: str = ""
    request: str = ""
    tip: str = ""


class Label(NamedTuple):
    wire: Wire | None = None
    note: Note = Note()


@dataclass(eq=False)
class Figure(Block):
    kind: Literal["box", "symbol", "closed", "copy", "add", "regroup", "node", "frame"] = "box"
    name: str = ""
    mark: Mark = marks.PLAIN
    tip: str = ""
    #: The parameter's number, if it is tied.
    tie: int = 0


@dataclass(eq=False)
class Frame(Figure):
    """The whole diagram, a group or a trace. `ends` are the wires as its members know them."""

    members: list[Figure] = field(default_factory=list)
    ends: tuple[Sequence[int], Sequence[int]] = ((), ())
    loops: int = 0
    #: Whether it may fold into rows. Members side by side fold each within its own frame.
    folds: bool = True
    labels: dict[int, Label] = field(default_factory=dict)
    depth: int = 0


class _Scope(NamedTuple):
    """A graph to show in a frame. `mark` is that of the box that holds it, if one does."""

    graph: Graph
    frame: Frame
    prefix: str = ""
    mark: Mark | None = None
    #: Figures that go after the graph's own.
    last: Sequence[Figure] = ()


class Outline:
    """`frames` has each frame before those within it. `ties` names each tied parameter."""

    def __init__(
        self, graph: Graph, closed: Collection[str] | bool, notes: Mapping[int, Note]
    ) -> None:
        self.closed = closed if isinstance(closed, bool) else set(closed)
        self.frames = [Frame((), (), kind="frame", ends=(graph.inputs, graph.outputs))]
        self.ties: dict[str, int] = {}
        self._closable: dict[str, None] = {}
        self._scopes = [_Scope(graph, self.frames[0])]
        for scope in self._scopes:  # It grows as boxes are opened.
            self._fill(scope, notes if scope.mark is None else {})
        if isinstance(self.closed, set):
            for name in sorted(self.closed.difference(self._closable)):
                if not any(name.startswith(f"{outer}/") for outer in self.closed):
                    known = ", ".join(map(repr, list(self._closable)[:20])) or "none"
                    raise ValueError(f"there is no group {name!r} to close; the groups are {known}")

    def _closes(self, name: str) -> bool:
        self._closable[name] = None
        return self.closed if isinstance(self.closed, bool) else name in self.closed

    def _fill(self, scope: _Scope, notes: Mapping[int, Note]) -> None:
        graph = scope.graph
        ranks = order.ranks(graph.nodes, graph.inputs, graph.outputs).wires
        tied = {node.owner for node in graph.nodes if node.owner >= 0}
        quiet = _evident(graph)
        stack: list[tuple[int, Frame]] = [(-1, scope.frame)]
        opened = {-1}

        def finish(frame: Frame, outermost: bool) -> None:
            made = {w for figure in frame.members for w in figure.outputs}
            read = {w for figure in frame.members for w in figure.inputs}
            if not outermost:
                frame.inputs = sorted(read - made, key=ranks.__getitem__)
                frame.outputs = sorted(made - read, key=ranks.__getitem__)
                frame.ends = frame.inputs, frame.outputs
            # A wire is labelled once, in the innermost frame that holds both its ends.
            own = made.union(graph.inputs) if outermost else made & read
            for w in own.intersection(range(len(graph.wires))):
                wire = None if w in quiet else graph.wires[w]
                frame.labels[w] = Label(wire, notes.get(w, Note()))

        def leave_to(group: int) -> None:
            while stack[-1][0] != group:
                index, frame = stack.pop()
                opened.remove(index)
                finish(frame, outermost=False)
                if frame.kind == "closed":
                    _summarise(frame)

        for i, node in enumerate(graph.nodes):
            entering, group = [], node.group
            while group not in opened:
                entering.append(group)
                group = graph.groups[group].parent
            leave_to(group)
            for group in reversed(entering):
                path = scope.prefix + graph.group_names[group]
                frame = self._frame(stack[-1][1], path, self._closes(path))
                stack.append((group, frame))
                opened.add(group)
            key = scope.prefix + str(graph.keys[i])
            shared = node.owner >= 0 or i in tied
            tie = self.ties.setdefault(key, len(self.ties) + 1) if shared else 0
            self._add(stack[-1][1], node, scope.prefix + graph.names[i], scope.mark, tie)
        leave_to(-1)
        scope.frame.members += scope.last
        finish(scope.frame, outermost=True)

    def _frame(self, parent: Frame, path: str, closed: bool) -> Frame:
        frame = Frame((), (), name=path.rpartition("/")[2], tip=path, depth=parent.depth + 1)
        frame.kind = "closed" if closed or parent.kind == "closed" else "frame"
        parent.members.append(frame)
        if frame.kind == "frame":
            self.frames.append(frame)
        return frame

    def _add(self, frame: Frame, node: Node, path: str, outer: Mark | None, tie: int) -> None:
        box, mark = node.box, marks.mark(node.box, node.frozen)
        # Functions learn as the box that holds them does, and nothing learns in a frozen one.
        frozen = outer == marks.FROZEN and mark.style not in ("plain", "fixed")
        if outer is not None and (mark == marks.WEIGHTS or frozen):
            mark = outer
        tip = f"{path}: {box.dom} → {box.cod}" + (f", {mark.words}" if mark.words else "")
        if box.drawn_as in marks.DOTS:
            frame.members += _dots(box.drawn_as == "copy", node.inputs, node.outputs, tip)
            return
        inside = _openable(node)
        if inside and not self._closes(path) and frame.kind != "closed":
            inner = self._frame(frame, path, closed=False)
            inner.inputs, inner.outputs, inner.tip, inner.tie = node.inputs, node.outputs, tip, tie
            last = _open(inner, node, inside)
            self._scopes.append(_Scope(inside.diagram.graph, inner, f"{path}/", mark, last))
            return
        # Only a part that learns is worth telling from its namesakes.
        name = box.name if box.stateless or mark == marks.PLAIN else path.rpartition("/")[2]
        figure = Figure(node.inputs, node.outputs, name=name, mark=mark, tip=tip, tie=tie)
        if inside:
            figure.kind = "closed"
        elif box.drawn_as == "bar" or isinstance(box, Regroup):
            figure.kind = "regroup"
        elif box.drawn_as:
            figure.kind, figure.name = "symbol", box.drawn_as
        frame.members.append(figure)


def _dots(copies: bool, inputs: Sequence[int], outputs: Sequence[int], tip: str) -> list[Figure]:
    """One dot for each wire that is copied, or that is a sum."""
    n, kind = len(inputs if copies else outputs), "copy" if copies else "add"
    return [Figure(inputs[i::n], outputs[i::n], kind=kind, tip=tip) for i in range(n)]  # type: ignore[arg-type]


def _openable(node: Node) -> Inside | None:
    """The diagram in a box, if it has the box's wires: once, or once for each of some members."""
    inside = node.box.diagram_inside()
    if inside is None:
        return None
    for own, inner in ((node.inputs, inside.diagram.dom), (node.outputs, inside.diagram.cod)):
        wires = len(inner) - inside.loops
        if wires != len(own) and (inside.loops or not own or wires < len(own) or wires % len(own)):
            return None
    return inside


def _open(frame: Frame, node: Node, inside: Inside) -> list[Figure]:
    """Fit a frame round `inside`. Members share its inputs, and the figure returned mixes them."""
    body, last = inside.diagram.graph, []
    inputs, outputs, spare = body.inputs, body.outputs, itertools.count(len(body.wires))
    words = inside.words if inside.loops or not isinstance(inside.diagram, Para) else ""
    if len(inputs) > len(node.inputs) + inside.loops:
        inputs = tuple(itertools.islice(spare, len(node.inputs)))
        frame.members += _dots(True, inputs, body.inputs, frame.tip)
    if len(outputs) > len(node.outputs) + inside.loops:
        outputs = tuple(itertools.islice(spare, len(node.outputs)))
        mark = marks.mark(node.box, node.frozen)
        last = [Figure(body.outputs, outputs, name=words or frame.name, mark=mark, tip=frame.tip)]
        words, frame.folds = "", False
    frame.ends, frame.loops, frame.mark = (inputs, outputs), inside.loops, Mark("plain", words)
    return last


def _summarise(group: Frame) -> None:
    """Mark a closed group as its members are marked. Closed ones within it hand theirs over."""
    members = []
    for figure in group.members:
        members += figure.members if isinstance(figure, Frame) else [figure]
    group.members = members
    found = dict.fromkeys(figure.mark for figure in members if figure.mark != marks.PLAIN)
    words = ", ".join(mark.words for mark in found if mark.words)
    styles = {mark.style for mark in found} or {"plain"}
    group.mark = Mark(styles.pop() if len(styles) == 1 else "mixed", words)
    parts = count(sum(figure.kind != "regroup" for figure in members), "part")
    group.tip += f": {parts}" + (f", {words}" if words else "")


def _evident(graph: Graph) -> set[int]:
    """The wires whose type goes without saying."""
    symbols = {node.box.drawn_as for node in graph.nodes}.difference(marks.DOTS, [None])
    if symbols and set(graph.wires) == {R(1)}:
        return set(range(len(graph.wires)))  # As in the paper's neurons.
    wires: set[int] = set()
    for node in graph.nodes:
        if node.box.drawn_as in marks.DOTS:
            wires.update(node.outputs if node.box.drawn_as == "copy" else node.inputs)
    return wires.difference(graph.inputs, graph.outputs)
