"""The order of a diagram's boxes and wires, from left to right and from top to bottom."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Ported(Protocol):
    @property
    def inputs(self) -> Sequence[int]: ...
    @property
    def outputs(self) -> Sequence[int]: ...


class Ranks(NamedTuple):
    """Of two things that lie one above the other, the upper has the lower rank.

    Each mapping is in order of rank.
    """

    wires: dict[int, int]
    nodes: dict[int, int]


def columns(nodes: Sequence[Ported], inputs: Sequence[int], ranks: Ranks) -> list[int]:
    """Each node's column: the first that it can have, but constants wait until they are read."""
    forks = _enclosing_forks(nodes, ranks)
    starts, fed = dict.fromkeys(inputs, 0), set(inputs)
    found: list[int] = []
    for i, node in enumerate(nodes):
        earliest = found[forks[i]] + 1 if i in forks else 0
        found.append(max((starts[w] for w in node.inputs), default=earliest))
        starts.update(dict.fromkeys(node.outputs, found[i] + 1))
        if not fed.isdisjoint(node.inputs):
            fed.update(node.outputs)
    ends: dict[int, int] = {}
    limits = [max(found, default=0) + 1] * len(nodes)
    for i, node in reversed(list(enumerate(nodes))):
        if node.outputs and fed.isdisjoint(node.outputs):
            found[i] = min(limits[i], *(ends.get(w, limits[i]) for w in node.outputs)) - 1
        ends.update(dict.fromkeys(node.inputs, found[i]))
        if i in forks:
            limits[forks[i]] = min(limits[forks[i]], found[i])
    return found


def _enclosing_forks(nodes: Sequence[Ported], ranks: Ranks) -> dict[int, int]:
    """For a node with no input, the one whose outputs pass on both its sides. That comes first."""
    found, forks = {}, list[tuple[int, int]]()
    for i, rank in ranks.nodes.items():
        while forks and forks[-1][1] < rank:
            forks.pop()
        if forks and forks[-1][0] < i and not nodes[i].inputs:
            found[i] = forks[-1][0]
        if len(nodes[i].outputs) > 1:
            forks.append((i, max(ranks.wires[w] for w in nodes[i].outputs)))
    return found


def ranks(nodes: Sequence[Ported], inputs: Sequence[int], outputs: Sequence[int]) -> Ranks:
    """Search back from the outputs, top first, which finds a planar order where there is one.

    A dead end leads to no output, so it is ranked along with the wire beside it.
    """
    producers = {w: i for i, node in enumerate(nodes) for w in node.outputs}
    readers = {w: i for i, node in enumerate(nodes) for w in node.inputs}
    live = set(outputs)
    for node in reversed(nodes):
        if not live.isdisjoint(node.outputs):
            live.update(node.inputs)
    above: dict[int, list[int]] = {}
    below: dict[int, list[int]] = {}
    for i, wires in ((-1, inputs), *enumerate(node.outputs for node in nodes)):
        dead = above[i] = []
        for w in wires:
            if w in live:
                dead = below[w] = []
            else:
                dead.append(w)

    found = Ranks({}, {})
    entered: set[int] = set()
    tasks = [("seek", w) for w in reversed(outputs)] + [("wire", w) for w in reversed(above[-1])]
    leftovers = iter(range(len(nodes)))  # For those that touch neither end of the diagram.
    while tasks or (tasks := [("node", i) for i in [next(leftovers, -1)] if i >= 0]):
        task, key = tasks.pop()
        rank = len(found.wires) + len(found.nodes)
        if task == "seek":
            tasks.append(("wire", key))
            if (i := producers.get(key, -1)) >= 0 and i not in entered:
                entered.add(i)
                tasks += [("node", i), *(("seek", w) for w in reversed(nodes[i].inputs))]
        elif task == "wire":
            found.wires[key] = rank
            if key in live:
                tasks += [("wire", w) for w in reversed(below[key])]
            else:
                tasks.append(("node", readers[key]))
        elif key not in found.nodes:
            found.nodes[key] = rank
            tasks += [("wire", w) for w in reversed(above[key])]
    return found
