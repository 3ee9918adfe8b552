"""A diagram's normal form: boxes in the order written, joined by numbered wires.

Identities, swaps and brackets leave no trace here, so the laws of a symmetric monoidal category
hold by construction. Every wire has one producer and one reader.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from .._base.registry import pickled_as, settings_of
from .boxes import Box, Part, Regroup, check_name
from .error import Error
from .spaces import R, Space, Wire


@pickled_as("node")
class Node(NamedTuple):
    """One use of a box. `group`, `owner` and `leader` are indices, or -1 for none.

    Examples:
        >>> from paralearn import para
        >>> node = (para.dense(2, 3) >> para.dense(3, 1)).graph.nodes[1]
        >>> node.box.cod, node.inputs, node.outputs
        (R(1), (1,), (2,))
    """

    box: Box
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    group: int = -1
    #: The earlier node whose parameter this one uses, if it is tied.
    owner: int = -1
    #: The first of the nodes that are updated together, by an optimiser that couples them.
    leader: int = -1
    frozen: bool = False


@pickled_as("group")
class Group(NamedTuple):
    """A named stretch of a diagram, in the group `parent`, with the wires at its two ends."""

    name: str
    parent: int = -1
    inputs: tuple[int, ...] = ()
    outputs: tuple[int, ...] = ()

    def moved(self, parent: int, wires: Mapping[int, int]) -> "Group":
        """The same group in a graph that numbers its wires otherwise."""
        ends = (tuple(wires[w] for w in end if w in wires) for end in (self.inputs, self.outputs))
        return Group(self.name, parent, *ends)


@pickled_as("graph")
@dataclass(frozen=True, eq=False)
class Graph:
    """A diagram's boxes in an order that can run, with the type of each numbered wire.

    It cannot be changed: `Editor` makes another. `Para.of` and `Learner.of` make it a diagram.

    Attributes:
        wires: Each wire's type, by its number.
        nodes: Each use of a box, as a `Node`.
        groups: The named groups.
        inputs, outputs: The numbers of the wires at its two ends.

    Examples:
        >>> from paralearn import R, para
        >>> graph = (para.dense(2, 3) >> para.dense(3, 1)).graph
        >>> graph.names, graph.nodes[1].inputs, graph.wires[1]
        (('dense', 'dense_2'), (1,), R(3))
    """

    wires: tuple[Wire, ...]
    nodes: tuple[Node, ...]
    groups: tuple[Group, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    def __getstate__(self) -> dict[str, Any]:
        nodes, groups = ([item._asdict() for item in items] for items in (self.nodes, self.groups))
        return settings_of(self) | {"nodes": nodes, "groups": groups}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for key, kind in (("nodes", Node), ("groups", Group)):
            vars(self)[key] = tuple(kind(**x) if isinstance(x, dict) else x for x in state[key])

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
    def couplings(self) -> list[list[str]]:
        """For each optimiser that couples parts, their keys, with the leader's first."""
        couplings: dict[int, list[str]] = {}
        for key, node in self.owners.items():
            if node.leader >= 0:
                couplings.setdefault(node.leader, []).append(key)
        return list(couplings.values())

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
    def uses_numbers(self) -> bool:
        return any(node.box.uses_numbers for node in self.nodes)

    @cached_property
    def penalties(self) -> tuple[int, ...]:
        """The wires whose values are added to the error, with no label."""
        return tuple(w for node in self.nodes if node.box.is_penalty for w in node.inputs)

    @cached_property
    def missing(self) -> frozenset[int]:
        """The wires that may carry NaN, because every part that reads them accepts it."""
        wires: set[int] = set()
        for node in reversed(self.nodes):
            passes = isinstance(node.box, Regroup) or node.box.drawn_as == "copy"
            if (passes and wires.issuperset(node.outputs)) or node.box.accepts_missing:
                wires.update(node.inputs)
        return frozenset(wires)

    @cached_property
    def own_losses(self) -> tuple[int, ...]:
        """The nodes whose parts measure their own loss."""
        kinds = enumerate(type(node.box) for node in self.nodes)
        return tuple(i for i, kind in kinds if getattr(kind, "loss", Part.loss) is not Part.loss)

    @cached_property
    def on_host(self) -> frozenset[int]:
        """The real wires that a host part reads. They keep float64 whatever the model's dtype."""
        hosts = (n for n in self.nodes if not n.box.traceable and n.box.accepts_float64)
        return frozenset(w for node in hosts for w in node.inputs if type(self.wires[w]) is R)

    @cached_property
    def exact_inputs(self) -> frozenset[int]:
        """The places of the inputs that are read as precisely as the user gives them."""
        return frozenset(i for i, w in enumerate(self.inputs) if w in self.on_host)

    @cached_property
    def exact_labels(self) -> frozenset[int]:
        """Likewise among the outputs."""
        own = {w for i in self.own_losses for w in self.nodes[i].outputs}
        return frozenset(i for i, w in enumerate(self.outputs) if w in own)

    def error_on(self, wire: int) -> Error:
        """The error that reads a request on `wire`, looking back through joins and splits."""
        named, source = None, wire
        while source in self.producers:
            node = self.nodes[self.producers[source]]
            if not isinstance(node.box, Regroup):
                named = node.box.error_on(node.outputs.index(source))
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
        """The nodes of the part or group called `name`.

        Raises:
            ValueError: Nothing has that name.

        Examples:
            >>> from paralearn import para
            >>> (para.dense(2, 3) >> para.dense(3, 1).named("head")).graph.select("head")
            [1]
        """
        found = self._members.get(name) if isinstance(name, str) else None
        if not found:
            known = ", ".join(self.names[:20]) + (", ..." if len(self.names) > 20 else "")
            raise ValueError(f"there is no part or group named {name!r}; the parts are {known}")
        return found

    def subgraph(self, name: str) -> "Graph":
        """The part or group called `name`, alone. Its nodes are those of `select`, in order.

        A tie to a node outside passes to the first use inside, and so does an optimiser's lead.

        Examples:
            >>> from paralearn import para
            >>> (para.dense(2, 3) >> para.dense(3, 1).named("head")).graph.subgraph("head").dom
            R(3)
        """
        chosen = self.select(name)
        nodes = [self.nodes[i] for i in chosen]
        read, made = ({w for n in nodes for w in getattr(n, end)} for end in ("inputs", "outputs"))
        inputs = [w for n in nodes for w in n.inputs if w not in made]
        outputs = [w for n in nodes for w in n.outputs if w not in read]
        around, kept = list(self._groups_around(nodes[0])), []
        if name in self.group_names:
            own = next(g for g in around if self.group_names[g] == name)
            around = around[around.index(own) :]
            kept = sorted({g for node in nodes for g in self._groups_around(node)} - set(around))
            # Only the group itself knows of the swaps and bare wires in it.
            first, last = self.groups[own].inputs, self.groups[own].outputs
            bare = set(first) & set(last)
            if set(first) - bare == set(inputs) and set(last) - bare <= set(outputs):
                inputs, outputs = list(first), list(dict.fromkeys([*last, *outputs]))
        return self.cut(chosen, inputs, outputs, kept)

    def cut(
        self,
        chosen: Sequence[int],
        inputs: Sequence[int],
        outputs: Sequence[int],
        kept: Sequence[int] | None = None,
    ) -> "Graph":
        """The `chosen` nodes alone, between these wires, in the `kept` groups or else in all."""
        nodes = [self.nodes[i] for i in chosen]
        kept = range(len(self.groups)) if kept is None else kept
        made = sorted(w for node in nodes for w in node.outputs)
        number = {w: i for i, w in enumerate([*inputs, *made])}
        groups = dict.fromkeys(range(-1, len(self.groups)), -1)
        groups |= {old: new for new, old in enumerate(kept)}
        owners: dict[str | None, int] = {}
        leaders: dict[int, int] = {}
        for place, (i, node) in enumerate(zip(chosen, nodes, strict=True)):
            owner = owners.setdefault(self.keys[i], place) if self.keys[i] else place
            nodes[place] = node._replace(
                inputs=tuple(number[w] for w in node.inputs),
                outputs=tuple(number[w] for w in node.outputs),
                group=groups[node.group],
                owner=owner if owner < place else -1,
                leader=leaders.setdefault(node.leader, place) if node.leader >= 0 else -1,
            )
        return Graph(
            tuple(self.wires[w] for w in number),
            tuple(nodes),
            tuple(self.groups[g].moved(groups[self.groups[g].parent], number) for g in kept),
            tuple(number[w] for w in inputs),
            tuple(number[w] for w in outputs),
        )

    def _groups_around(self, node: Node) -> Iterator[int]:
        group = node.group
        while group >= 0:
            yield group
            group = self.groups[group].parent

    def with_nodes(self, nodes: Iterable[Node]) -> "Graph":
        """The same wires and groups, with other nodes."""
        return dataclasses.replace(self, nodes=tuple(nodes))

    def map(self, functor: Callable[[Box], Box]) -> "Graph":
        """Replace each box and keep the wiring: a symmetric monoidal functor.

        Args:
            functor: From a box to another of the same `dom` and `cod`.

        Examples:
            >>> import paralearn as plr
            >>> plr.Learner.of(plr.para.dense(2, 3).graph.map(plr.Backprop().part))
            <Learner R(2) -> R(3): dense>
        """
        images: dict[int, Box] = {}
        for node in self.nodes:
            if id(node.box) not in images:
                box = node.box
                images[id(box)] = box if isinstance(box, Regroup) else functor(box)
        return self.with_nodes(node._replace(box=images[id(node.box)]) for node in self.nodes)

    def validate(self) -> "Graph":
        """Check a graph that composition did not build.

        Returns:
            This graph.

        Raises:
            ValueError: A wire has the wrong type, or has not exactly one producer and one reader.
        """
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
                -1 <= node.leader <= i,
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
