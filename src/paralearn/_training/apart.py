"""Taking one part or group out of a trained model."""

from typing import cast

from .._category.learn import Learner
from .._category.wiring import Wiring
from .._diagram.boxes import Function, Part
from .._diagram.graph import Graph
from .._diagram.parameters import Params, start_couplings


def part_alone(whole: Learner, name: str) -> Learner:
    """`whole.part(name)`, without the outputs that a rule added, such as direct feedback's taps."""
    learner, graph = whole.part(name), whole.graph
    if name not in graph.group_names:
        return learner
    count = len(graph.groups[graph.group_names.index(name)].outputs)
    if not 0 < count < len(learner.cod):  # A group from a file of format 1 does not know its own.
        return learner
    wiring = Wiring(learner.dom)
    ends = wiring.add(learner, *wiring.inputs)
    for w in ends[count:]:
        wiring.copy(w, 0)
    return cast(Learner, wiring.finish(*ends[:count]))


def uncoupled(graph: Graph, states: Params) -> Params:
    """The states with any shared optimiser started afresh, from the weights that predict."""
    states = dict(states)
    for key in (key for keys in graph.couplings for key in keys):
        if "shift" in (state := states[key]):
            function = cast(Function, cast(Part, graph.owners[key].box).trains)
            states[key] = {**state, "weights": function.move(state["weights"], state["shift"])}
    return start_couplings(graph, states)
