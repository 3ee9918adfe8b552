"""A rewritten graph, and the way between its parameters and the original's."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Protocol

from ..._base.arrays import Tree
from ..._diagram.builder import Builder
from ..._diagram.graph import Graph, Node
from ..._diagram.parameters import Params


class Layout(Protocol):
    """Holds the states of the parts called `keys` as one state."""

    @property
    def keys(self) -> Sequence[str]: ...

    def pack(self, states: Sequence[Tree]) -> Tree: ...

    def unpack(self, state: Tree) -> Sequence[Tree]: ...


class Patch(NamedTuple):
    """`body` stands for the consecutive `nodes`, between the wires `inputs` and `outputs`."""

    nodes: range
    inputs: Sequence[int]
    outputs: Sequence[int]
    body: Graph
    #: For each node of the body that has a state, where that comes from.
    layouts: dict[int, Layout]
    how: str


@dataclass(frozen=True, eq=False)
class Labelled(Graph):
    """A graph whose names are given, so that parts keep theirs when their namesakes go."""

    labels: tuple[str, ...]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return self.labels


def labelled(builder: Builder, outputs: Iterable[int], names: Iterable[str]) -> Graph:
    wires, nodes = tuple(builder.wires), tuple(builder.nodes)
    return Labelled(wires, nodes, (), builder.inputs, tuple(outputs), tuple(names))


@dataclass(frozen=True)
class Rewrite:
    source: Graph
    graph: Graph
    #: The key of each new state, in the order they were made.
    layouts: dict[str, Layout] = field(default_factory=dict)
    #: What became of each part that was replaced.
    notes: dict[str, str] = field(default_factory=dict)
    #: For each new part, the first of those that it replaces.
    origins: dict[str, str] = field(default_factory=dict)

    def reword(self, text: str) -> str:
        """A remark on the new graph, in the names that the user knows."""

        def origin(found: re.Match[str]) -> str:
            name = self.origins.get(found[1])
            return f"the merged wiring around part {name!r}" if name else "the joining of its wires"

        return re.sub(r"^part '(/\w+)'", origin, text)

    def pack(self, params: Params) -> Params:
        params = dict(params)
        for key, layout in self.layouts.items():
            params[key] = layout.pack([params.pop(old) for old in layout.keys])
        return params

    def unpack(self, params: Params) -> Params:
        params = dict(params)
        for key, layout in reversed(self.layouts.items()):
            params.update(zip(layout.keys, layout.unpack(params.pop(key)), strict=True))
        return {key: params[key] for key in self.source.owners}

    def patched(self, patches: Iterable[Patch], kind: str) -> "Rewrite":
        """Apply patches that do not overlap. `kind` goes into the names of the new parts."""
        starts = {patch.nodes.start: patch for patch in patches}
        if not starts:
            return self
        graph, layouts, notes = self.graph, dict(self.layouts), dict(self.notes)
        builder, origins = Builder(graph.dom), dict(self.origins)
        wires = dict(zip(graph.inputs, builder.inputs, strict=True))
        names: list[str] = []
        places, i = {-1: -1}, 0
        while i < len(graph.nodes):
            if patch := starts.get(i):
                first = next(filter(None, graph.keys[i : patch.nodes.stop]), graph.names[i])
                for j in range(len(patch.body.nodes)):
                    names.append(f"/{kind}_{len(names)}")  # No part's own name starts with "/".
                    origins[names[-1]] = first
                    if j in patch.layouts:
                        layouts[names[-1]] = patch.layouts[j]
                made = builder.graph(patch.body, [wires[w] for w in patch.inputs])
                wires.update(zip(patch.outputs, made, strict=True))
                notes.update(dict.fromkeys(graph.names[i : patch.nodes.stop], patch.how))
                i = patch.nodes.stop
                continue
            node, places[i] = graph.nodes[i], len(names)
            inputs, made = tuple(wires[w] for w in node.inputs), builder.fresh(node.box.cod)
            links = places[node.owner], places[node.leader]
            builder.nodes.append(Node(node.box, inputs, made, -1, *links, node.frozen))
            wires.update(zip(node.outputs, made, strict=True))
            names.append(graph.names[i])
            i += 1
        result = labelled(builder, (wires[w] for w in graph.outputs), names)
        return replace(self, graph=result, layouts=layouts, notes=notes, origins=origins)


def boundary(nodes: Sequence[Node]) -> tuple[list[int], list[int]]:
    """The wires that enter these nodes from outside, and those that leave them."""
    read = [w for node in nodes for w in node.inputs]
    made = [w for node in nodes for w in node.outputs]
    inner = set(read).intersection(made)
    return [w for w in read if w not in inner], [w for w in made if w not in inner]
