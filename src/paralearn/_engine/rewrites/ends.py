"""Many vector wires at either end of a graph become one, which the host joins or splits."""

from dataclasses import dataclass, replace

from ..._category.gradient import Gradient
from ..._category.layers import Activation
from ..._diagram.boxes import Regroup
from ..._diagram.builder import Builder
from ..._diagram.error import Error
from ..._diagram.graph import Graph
from ..._diagram.spaces import R, Space
from ...errors import Scaled
from ...optimizers import SGD
from ..scaling import unscaled
from .rewrite import Rewrite, labelled


@dataclass(frozen=True)
class _Fixed:
    """An α that ignores the size of its wire."""

    factor: float

    def __call__(self, n: int) -> float:
        return self.factor


def reader(space: Space, error: Error) -> Gradient:
    """The identity, which turns a request in `error` into a bare slope."""
    return Gradient(Activation("identity", space, "identity"), None, SGD(), error)


def join_ends(rewrite: Rewrite) -> Rewrite:
    graph = rewrite.graph
    joins = len(graph.dom) > 1 and _is_flat(graph.dom) and graph.missing.isdisjoint(graph.inputs)
    builder = Builder(R(graph.dom.size) if joins else graph.dom)
    inputs = builder.box(Regroup(R(graph.dom.size), graph.dom), builder.inputs) if joins else None
    outputs = builder.graph(graph, inputs or builder.inputs)
    names = ["/split"] * joins + list(graph.names)
    if error := _common_error(graph):
        whole = R(graph.cod.size)
        joined = builder.box(Regroup(graph.cod, whole), outputs)
        outputs = builder.box(reader(whole, error), joined)
        names += ["/join", "/error"]
    return replace(rewrite, graph=labelled(builder, outputs, names))


def _is_flat(space: Space) -> bool:
    return all(type(wire) is R and wire.is_vector for wire in space)


def _common_error(graph: Graph) -> Error | None:
    """An error on the joined outputs that is the sum of those on their producers' wires."""
    if not _is_flat(graph.cod):
        return None
    wires = set(graph.outputs)
    errors: list[Error | None] = []
    for node in reversed(graph.nodes):
        ends = wires.intersection(node.outputs)
        if isinstance(node.box, Regroup) and len(ends) == len(node.outputs):
            wires.update(node.inputs)
        elif ends and not node.box.backpropagates:
            return None
        else:
            errors.extend(_per_coordinate(graph.error_on(w), graph.wires[w].size) for w in ends)
    alike = len(errors) > 1 and all(error == errors[0] for error in errors)
    return errors[0] if alike and wires.isdisjoint(graph.inputs) else None


def _per_coordinate(error: Error, size: int) -> Error | None:
    base, factor = unscaled(error, size)
    if not base.separable:
        return None
    return base if factor == 1 else Scaled(base, _Fixed(factor))
