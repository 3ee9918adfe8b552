"""Where neighbouring gradient learners are one: L(f) >> L(g) is L(f >> g) (Theorem 3.2)."""

from typing import Any, NamedTuple

from ..._diagram.boxes import Regroup
from ..._diagram.graph import Graph
from ..._diagram.spaces import R
from ..._diagram.sweep import Sweep


class Slopes(NamedTuple):
    #: For each node, whether it is the plain chain rule, which may be merged with its neighbours.
    mergeable: list[bool]
    #: The wires whose message is a bare slope, so that their producer's error plays no part.
    wires: set[int]


def _predicts_otherwise(part: Any) -> bool:
    """Whether its optimiser keeps other weights for predicting than those that it trains."""
    return bool(not part.stateless and part.optimizer.couples and "shift" in part.template())


def slopes(graph: Graph) -> Slopes:
    wanted = Sweep(graph).wanted
    real = [type(wire) is R for wire in graph.wires]
    # A wire that may carry NaN never does behind a function of numbers that refuses it.
    sure = (n for n in graph.nodes if n.box.backpropagates and not n.box.accepts_missing)
    missing = graph.missing.difference(w for node in sure for w in node.outputs)
    found = Slopes([False] * len(graph.nodes), set())
    for i in reversed(range(len(graph.nodes))):
        node = graph.nodes[i]
        box = node.box
        if box.backpropagates:
            # A given input error changes a request only, which matters if somebody reads it.
            bare = box.infers_input_error or wanted.isdisjoint(node.inputs)
        else:
            bare = isinstance(box, Regroup) and found.wires.issuperset(node.outputs)
        if bare:
            found.wires.update(w for w in node.inputs if real[w])
            found.mergeable[i] = (
                node.leader < 0
                and not (box.is_penalty or _predicts_otherwise(box))
                and all(real[w] for w in (*node.inputs, *node.outputs))
                and missing.isdisjoint((*node.inputs, *node.outputs))
            )
    return found
