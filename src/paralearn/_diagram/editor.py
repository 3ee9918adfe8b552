"""Changing a graph: what a rule that adds wires of its own is written with."""

import dataclasses
import heapq
import math
from collections.abc import Sequence

from .boxes import Box
from .graph import Graph, Node


class Editor:
    """Makes a changed copy of a graph.

    Nodes and wires keep their numbers while it is edited, and new ones follow them. `finish` puts
    the nodes in an order that can run, and checks that every wire is read exactly once.

    Attributes:
        nodes, wires: The nodes so far, and each wire's type.
        outputs: The graph's output wires. Append a wire that nothing reads to make it an output.

    Examples:
        >>> from paralearn import Para, R, para, protocol
        >>> graph = (para.dense(2, 3) >> para.dense(3, 1)).graph
        >>> editor = protocol.Editor(graph)
        >>> copy = para.copy(R(3)).parts["copy"]
        >>> editor.outputs += editor.splice(copy, graph.nodes[1].inputs, before=1)
        >>> Para.of(editor.finish())
        <Para R(2) -> R(1) @ R(3): dense, copy, dense_2>
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.wires, self.nodes = list(graph.wires), list(graph.nodes)
        self.outputs = list(graph.outputs)
        self._readers = dict(graph.readers)
        #: Where each node would like to stand. A new one stands just before another, or last.
        self._places = [(i, math.inf) for i in range(len(self.nodes))]

    def replace(self, index: int, box: Box) -> None:
        """Put another box of the same type at a node. Its ties and group stay.

        Args:
            index: The node's number.
            box: What takes its box's place.

        Examples:
            >>> from paralearn import para
            >>> from paralearn.protocol import Dense, Editor
            >>> editor = Editor(para.dense(2, 3).graph)
            >>> editor.replace(0, Dense(2, 3, name="mine"))
            >>> editor.finish().names
            ('mine',)
        """
        self.nodes[index] = self.nodes[index]._replace(box=box)

    def add(self, box: Box, inputs: Sequence[int], *, before: int | None = None) -> tuple[int, ...]:
        """Have a new box read wires that nothing reads, and return its output wires.

        It stands just before the node `before`, and in its group; by default, last and in none.

        Args:
            box: The new box.
            inputs: The numbers of the wires that it reads.
            before: The number of a node.
        """
        outputs = tuple(range(len(self.wires), len(self.wires) + len(box.cod)))
        self.wires.extend(box.cod)
        index, group = len(self.nodes), -1 if before is None else self.nodes[before].group
        self._readers.update(dict.fromkeys(inputs, index))
        self._places.append((index if before is None else self._places[before][0], index))
        self.nodes.append(Node(box, tuple(inputs), outputs, group))
        return outputs

    def splice(
        self,
        box: Box,
        wires: Sequence[int],
        extra: Sequence[int] = (),
        *,
        before: int | None = None,
    ) -> tuple[int, ...]:
        """Cut `wires` and put a box in the gap, as `add` does. Returns the outputs left over.

        The box reads `wires` and then `extra`. Its first outputs go wherever `wires` went.
        """
        readers = [self._readers.get(w) for w in wires]
        outputs = self.add(box, [*wires, *extra], before=before)
        new = dict(zip(wires, outputs[: len(wires)], strict=True))
        for w, reader in zip(wires, readers, strict=True):
            if reader is None:
                self.outputs = [new[w] if end == w else end for end in self.outputs]
            else:
                node, self._readers[new[w]] = self.nodes[reader], reader
                inputs = tuple(new[w] if end == w else end for end in node.inputs)
                self.nodes[reader] = node._replace(inputs=inputs)
        return outputs[len(wires) :]

    def finish(self) -> Graph:
        """The edited graph.

        Raises:
            ValueError: It has a cycle, or a wire that is not read exactly once.
        """
        order = self._order()
        place = {-1: -1} | {old: new for new, old in enumerate(order)}
        nodes = (self.nodes[i] for i in order)
        return dataclasses.replace(
            self._graph,
            wires=tuple(self.wires),
            nodes=tuple(n._replace(owner=place[n.owner], leader=place[n.leader]) for n in nodes),
            outputs=tuple(self.outputs),
        ).validate()

    def _order(self) -> list[int]:
        made = {w for node in self.nodes for w in node.outputs}
        waiting = [sum(w in made for w in node.inputs) for node in self.nodes]
        ready = sorted((self._places[i], i) for i, count in enumerate(waiting) if not count)
        order = []
        while ready:
            order.append(heapq.heappop(ready)[1])
            for w in self.nodes[order[-1]].outputs:
                if (reader := self._readers.get(w)) is not None:
                    waiting[reader] -= 1
                    if not waiting[reader]:
                        heapq.heappush(ready, (self._places[reader], reader))
        if len(order) < len(self.nodes):
            stuck = next(node for node, count in zip(self.nodes, waiting, strict=True) if count)
            raise ValueError(f"{stuck.box.name!r} lies on a cycle, or reads a wire read elsewhere")
        return order
