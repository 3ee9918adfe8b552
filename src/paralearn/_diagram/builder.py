"""Writing a graph from left to right."""

from collections.abc import Sequence

from .boxes import Box, Regroup
from .graph import Graph, Group, Node
from .spaces import Space, Wire


class Builder:
    """Writes a graph from left to right."""

    def __init__(self, dom: Space) -> None:
        self.wires: list[Wire] = []
        self.nodes: list[Node] = []
        self.groups: list[Group] = []
        self.inputs = self.fresh(dom)

    def fresh(self, space: Space) -> tuple[int, ...]:
        start = len(self.wires)
        self.wires.extend(space.wires)
        return tuple(range(start, len(self.wires)))

    def box(self, box: Box, inputs: Sequence[int], group: int = -1) -> tuple[int, ...]:
        outputs = self.fresh(box.cod)
        self.nodes.append(Node(box, tuple(inputs), outputs, group))
        return outputs

    def graph(self, graph: Graph, inputs: Sequence[int], group: int = -1) -> tuple[int, ...]:
        """Write a copy of `graph`, with parameters of its own."""
        wires = dict(zip(graph.inputs, inputs, strict=True))
        nodes, groups = len(self.nodes), len(self.groups)
        for node in graph.nodes:
            outputs = self.fresh(node.box.cod)
            wires.update(zip(node.outputs, outputs, strict=True))
            self.nodes.append(
                Node(
                    node.box,
                    tuple(wires[w] for w in node.inputs),
                    outputs,
                    group if node.group < 0 else node.group + groups,
                    node.owner if node.owner < 0 else node.owner + nodes,
                    node.leader if node.leader < 0 else node.leader + nodes,
                    node.frozen,
                )
            )
        for own in graph.groups:
            self.groups.append(own.moved(group if own.parent < 0 else own.parent + groups, wires))
        return tuple(wires[w] for w in graph.outputs)

    def regroup(self, wires: Sequence[int], space: Space, group: int = -1) -> list[int]:
        """Join and split `wires` so that they have the type `space`."""
        result: list[int] = []
        for left, right in stretches([self.wires[w] for w in wires], space.wires):
            have, want = Space.of([self.wires[w] for w in wires[left]]), space.wires[right]
            if have.wires == want:
                result.extend(wires[left])
            else:
                result.extend(self.box(Regroup(have, Space.of(want)), wires[left], group))
        return result

    def finish(self, outputs: Sequence[int]) -> Graph:
        parts = self.wires, self.nodes, self.groups, self.inputs, outputs
        return Graph(*map(tuple, parts))  # type: ignore[arg-type]


class Misfit(ValueError):
    """Two lists of wires stop matching at `left` and `right`."""

    def __init__(self, left: int, right: int) -> None:
        super().__init__("the wires do not have the types that are needed")
        self.left, self.right = left, right


def stretches(left: Sequence[Wire], right: Sequence[Wire]) -> list[tuple[slice, slice]]:
    """Pair off the shortest stretches that are equal, or are vectors of equal total size."""
    pairs, i, j = [], 0, 0
    while i < len(left) or j < len(right):
        start = i, j
        if i < len(left) and j < len(right) and left[i] == right[j]:
            i, j = i + 1, j + 1
        else:
            excess = 0
            while excess or (i, j) == start:
                if excess <= 0 and i < len(left) and left[i].is_vector:
                    excess, i = excess + left[i].size, i + 1
                elif excess > 0 and j < len(right) and right[j].is_vector:
                    excess, j = excess - right[j].size, j + 1
                else:
                    raise Misfit(*start)
        pairs.append((slice(start[0], i), slice(start[1], j)))
    return pairs
