"""The errors that a diagram of learners infers.

L sends a Para with no parameter to the same learner whatever the step, so such a Para may stand
among learners as it is. It reads the error of the parts in front, as it would inside their L.
And L(identity) is the identity, except that at an output it names the error there.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NoReturn

from .._base.arrays import Array
from .._base.registry import saveable
from .._diagram.boxes import Box, Function, Regroup
from .._diagram.error import Error, Quadratic
from .._diagram.graph import Graph, Node
from ..optimizers import SGD
from .gradient import Gradient


@saveable("error.undecided")
@dataclass(frozen=True)
class Undecided(Error):
    """The error of a box behind parts that disagree. It lets slopes through, but reads nothing."""

    name: str

    def value(self, x: Array, y: Array) -> NoReturn:
        raise ValueError(
            f"it has no error of its own, and the parts in front read {self.name}. Choose one by "
            "putting Backprop(error=...) around it, or at the output by >> "
            "Backprop(error=...)(identity(A))"
        )

    slope = value

    def request(self, x: Array, slope: Array) -> Array:
        return x - slope

    def on_input(self) -> Error:
        return Quadratic()


def infer(graph: Graph) -> Graph:
    """The graph with each bare function as a learner, and with no idle reader of an error."""
    roles = [_role(node.box) for node in graph.nodes]
    while "output" in roles and (idle := _needless_readers(graph) or _inner_readers(graph)):
        graph = _without(graph, idle)
    if "inferred" not in roles:
        return graph
    nodes: list[Node] = []
    # For each wire, the errors that its producers name. None stands for the wire's own.
    named: dict[int, set[Error | None]] = {w: {None} for w in graph.inputs}
    for node in graph.nodes:
        box, front = node.box, set[Error | None]().union(*(named[w] for w in node.inputs))
        if _role(box) == "inferred":
            function = box.trains or box
            assert isinstance(function, Function)
            if len(node.outputs) == 1:  # As where a shortcut is added to a layer's output.
                front.discard(None)
            box = Gradient(function, None, SGD(), _agreed(front), reading="inferred")
        for i, w in enumerate(node.outputs):
            named[w] = front if isinstance(box, Regroup) else {_named(box, i)}
        nodes.append(node._replace(box=box))
    return graph.with_nodes(nodes)


def ending(graph: Graph) -> set[int]:
    """The wires that reach an output through nothing but joins and splits."""
    wires = set(graph.outputs)
    for node in reversed(graph.nodes):
        if isinstance(node.box, Regroup) and not wires.isdisjoint(node.outputs):
            wires.update(node.inputs)
    return wires


def _role(box: Box) -> str:
    if isinstance(box, Gradient):
        return box.reading
    return "inferred" if isinstance(box, Function) and box.stateless else "given"


def _named(box: Box, index: int) -> Error | None:
    wire, error = box.cod.wires[index], box.error_on(index)
    if error == wire.reads(None):
        return None
    return box.error if error == wire.reads(box.error) else error


def _agreed(named: Collection[Error | None]) -> Error:
    errors = [error or Quadratic() for error in named]
    if len(errors) > 1:
        return Undecided(" and ".join(sorted(error.name for error in errors)))
    return errors[0] if errors else Quadratic()


def _inner_readers(graph: Graph) -> set[int]:
    """The readers that no longer stand at an output."""
    ends = ending(graph)
    readers = (i for i, node in enumerate(graph.nodes) if _role(node.box) == "output")
    return {i for i in readers if graph.nodes[i].outputs[0] not in ends}


def _needless_readers(graph: Graph) -> set[int]:
    """The readers whose error is there already."""
    idle = set()
    known: dict[int, set[Error | None]] = {w: {None} for w in graph.inputs}
    for i, node in enumerate(graph.nodes):
        box, role = node.box, _role(node.box)
        front = set[Error | None]().union(*(known[w] for w in node.inputs))
        if role == "output" and front == {box.error_on(0)}:
            idle.add(i)
        for j, w in enumerate(node.outputs):
            passes = i in idle or isinstance(box, Regroup)
            known[w] = front if passes else {None if role == "inferred" else box.error_on(j)}
    return idle


def _without(graph: Graph, identities: Collection[int]) -> Graph:
    if not identities:
        return graph
    same = {graph.nodes[i].outputs[0]: graph.nodes[i].inputs[0] for i in sorted(identities)}
    kept = [w for w in range(len(graph.wires)) if w not in same]
    wires = {w: new for new, w in enumerate(kept)}
    for output, source in same.items():
        wires[output] = wires[source]
    order = [i for i in range(len(graph.nodes)) if i not in identities]
    places = {-1: -1} | {i: new for new, i in enumerate(order)}

    def moved(ends: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(wires[w] for w in ends)

    def renumbered(node: Node) -> Node:
        node = node._replace(owner=places[node.owner], leader=places[node.leader])
        return node._replace(inputs=moved(node.inputs), outputs=moved(node.outputs))

    return Graph(
        tuple(graph.wires[w] for w in kept),
        tuple(renumbered(graph.nodes[i]) for i in order),
        tuple(group.moved(group.parent, wires) for group in graph.groups),
        moved(graph.inputs),
        moved(graph.outputs),
    )
