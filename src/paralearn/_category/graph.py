"""A diagram's normal form: boxes in the order written, joined by numbered wires.

Identities, swaps and brackets leave no trace here, so the laws of a symmetric monoidal category
hold by construction. Every wire has one producer and one reader.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from .boxes import Box, Regroup, check_name
from .errors import Error
from .spaces import Space, Wire


class Node(NamedTuple):
    """One use of a box. `group`, `owner` and `team` are indices, or -1 for none."""

    box: Box
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    group: int = -1
    #: The earlier node whose parameter this one uses, if it is tied.
    owner: int = -1
    #: The first of the nodes that are updated together, by an optimiser that couples them.
    team: int = -1
    frozen: bool = False


class Group(NamedTuple):
    name: str
    parent: int = -1


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in an order that can run, with the type of each numbered wire."""

    wires: tuple[Wire, ...]
    nodes: tuple[Node, ...]
    groups: tuple[Group, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @cached_property
    def cache(self) -> dict[Any, Any]:
        """Whatever has been derived from this graph, such as compiled code."""
        return {}

    @cached_property
    def dom(self) -> Space:
        return Space.of([self.wires[w] for w in self.inputs])

    @cached_property
    def cod(self) -> Space:
        return Space.of([self.wires[w] for w in self.outputs])

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Each node's full name, such as `encoder/dense_2`."""
        return self._naming[0]

    @cached_property
    def group_names(self) -> tuple[str, ...]:
        return tuple(self._naming[1].get(i, group.name) for i, group in enumerate(self.groups))

    @cached_property
    def _naming(self) -> tuple[tuple[str, ...], dict[int, str]]:
        taken: set[str] = set()
        counts: Counter[str] = Counter()
        paths: dict[int, str] = {}

        def claim(parent: int, name: str) -> str:
            stem = f"{paths[parent]}/{name}" if parent >= 0 else name
            while True:
                counts[stem] += 1
                path = stem if counts[stem] == 1 else f"{stem}_{counts[stem]}"
                if path not in taken:
                    taken.add(path)
                    return path

        names = []
        for node in self.nodes:
            unnamed, group = [], node.group
            while group >= 0 and group not in paths:
                unnamed.append(group)
                group = self.groups[group].parent
            for group in reversed(unnamed):
                paths[group] = claim(self.groups[group].parent, self.groups[group].name)
            names.append(claim(node.group, node.box.name))
        return tuple(names), paths

    @cached_property
    def keys(self) -> tuple[str | None, ...]:
        """For each node, the key of its state in the parameters."""
        return tuple(
            None if node.box.stateless else self.names[i if node.owner < 0 else node.owner]
            for i, node in enumerate(self.nodes)
        )

    @cached_property
    def owners(self) -> dict[str, Node]:
        """The first node with each key, in the order written."""
        pairs = zip(self.keys, self.nodes, strict=True)
        return {key: node for key, node in pairs if key is not None and node.owner < 0}

    @cached_property
    def teams(self) -> list[list[str]]:
        """The keys of each team, leader first."""
        teams: dict[int, list[str]] = {}
        for key, node in self.owners.items():
            if node.team >= 0:
                teams.setdefault(node.team, []).append(key)
        return list(teams.values())

    @cached_property
    def producers(self) -> dict[int, int]:
        """For each wire that is not an input, the node that it leaves."""
        return {w: i for i, node in enumerate(self.nodes) for w in node.outputs}

    @cached_property
    def readers(self) -> dict[int, int]:
        """For each wire that is not an output, the node that it enters."""
        return {w: i for i, node in enumerate(self.nodes) for w in node.inputs}

    @cached_property
    def traceable(self) -> bool:
        return all(n.box.traceable for n in self.nodes) and all(w.numeric for w in self.wires)

    @cached_property
    def missing(self) -> frozenset[int]:
        """The wires that may carry NaN, because every part that reads them accepts it."""
        wires: set[int] = set()
        for node in reversed(self.nodes):
            passes = isinstance(node.box, Regroup) and wires.issuperset(node.outputs)
            if passes or node.box.accepts_missing:
                wires.update(node.inputs)
        return frozenset(wires)

    def error_on(self, wire: int) -> Error:
        """The error that reads a request on `wire`, looking back through joins and splits."""
        named, source = None, wire
        while source in self.producers:
            node = self.nodes[self.producers[source]]
            if not isinstance(node.box, Regroup):
                named = node.box.error
                break
            source = node.inputs[0]
        error = self.wires[wire].reads(named)
        # Classes make sense only on the whole wire that the softmax spans.
        whole = self.wires[source] == self.wires[wire]
        return error if whole or not error.takes_classes else self.wires[wire].reads(None)

    @cached_property
    def _members(self) -> dict[str, list[int]]:
        members: dict[str, list[int]] = {}
        for i, name in enumerate(self.names):
            while name:
                members.setdefault(name, []).append(i)
                name = name.rpartition("/")[0]
        return members

    def select(self, name: str) -> list[int]:
        """The nodes of the part or group called `name`."""
        found = self._members.get(name) if isinstance(name, str) else None
        if not found:
            known = ", ".join(self.names[:20]) + (", ..." if len(self.names) > 20 else "")
            raise ValueError(f"there is no part or group named {name!r}; the parts are {known}")
        return found

    def with_nodes(self, nodes: Iterable[Node]) -> "Graph":
        return dataclasses.replace(self, nodes=tuple(nodes))

    def map(self, functor: Callable[[Box], Box]) -> "Graph":
        """Replace each box and keep the wiring: a symmetric monoidal functor."""
        images: dict[int, Box] = {}
        for node in self.nodes:
            if id(node.box) not in images:
                box = node.box
                images[id(box)] = box if isinstance(box, Regroup) else functor(box)
        return self.with_nodes(node._replace(box=images[id(node.box)]) for node in self.nodes)

    def validate(self) -> "Graph":
        """Check a graph that composition did not build."""
        live, made = set(self.inputs), set(self.inputs)
        for i, group in enumerate(self.groups):
            check_name(group.name)
            if not -1 <= group.parent < i:
                raise ValueError(f"group {group.name!r} lies in a group that does not precede it")
        for i, node in enumerate(self.nodes):
            name = check_name(node.box.name)
            for wire in node.inputs:
                if wire not in live:
                    raise ValueError(f"{name!r} reads wire {wire}, which is not there to be read")
                live.remove(wire)
            if not all(0 <= w < len(self.wires) for w in node.outputs):
                raise ValueError(f"{name!r} writes a wire that does not exist")
            live.update(node.outputs)
            made.update(node.outputs)
            for ends, space in ((node.inputs, node.box.dom), (node.outputs, node.box.cod)):
                if tuple(self.wires[w] for w in ends) != space.wires:
                    raise ValueError(f"the wires at {name!r} do not have its type {space}")
            links = (
                -1 <= node.owner < i,
                -1 <= node.team <= i,
                -1 <= node.group < len(self.groups),
            )
            if not all(links) or (node.owner >= 0 and self.keys[i] not in self.owners):
                raise ValueError(f"{name!r} is tied to, or grouped in, something that is not there")
        count = len(self.inputs) + sum(len(node.outputs) for node in self.nodes)
        if made != set(range(len(self.wires))) or count != len(made):
            raise ValueError("each wire must have exactly one producer")
        if sorted(live) != sorted(self.outputs):
            raise ValueError("each wire must be read exactly once; copy or discard it explicitly")
        return self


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
        for name, parent in graph.groups:
            self.groups.append(Group(name, group if parent < 0 else parent + groups))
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
                    node.team if node.team < 0 else node.team + nodes,
                    node.frozen,
                )
            )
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
