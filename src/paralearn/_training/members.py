"""What `bag` and `blend` share: a part that holds whole learners, and mixes their answers."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

import numpy as np

from .._base.arrays import Array, Tree, to_host
from .._category.learn import Learner
from .._diagram import parameters
from .._diagram.boxes import Part
from .._diagram.error import Error
from .._diagram.graph import Graph
from .._diagram.messages import Message, Pieces, Request, Slope, as_slope
from .._diagram.parameters import Params
from .._diagram.spaces import R
from .._diagram.sweep import Sweep
from .._diagram.values import Batches
from .._engine.native.call_table import cores, work_alone

T = TypeVar("T")
#: In the thread of a parallel blend's member, it has the `pool` that all the members share.
_thread = threading.local()


class Ensemble(Part):
    """A host part with the type and errors of its first member. It never changes a state."""

    accepts_float64 = False
    uses_numbers = True

    @property
    def learners(self) -> Sequence[Learner]:
        raise NotImplementedError

    def derive(self) -> dict[str, Any]:
        for member in self.learners:
            if not isinstance(member, Learner):
                raise TypeError(f"{self.name} takes Learners; apply a rule first. Got {member!r}")
            if not len(member.cod) or not all(isinstance(wire, R) for wire in member.cod):
                raise TypeError(f"{self.name} averages answers, so they must be real: {member!r}")
        graphs = [member.graph for member in self.learners]
        learning = [node for g in graphs for node in g.owners.values() if not node.frozen]
        return {
            "dom": graphs[0].dom,
            "cod": graphs[0].cod,
            "error": self.error_on(0),
            "accepts_missing": all(g.missing.issuperset(g.inputs) for g in graphs),
            "can_stall": any(cast(Part, node.box).can_stall for node in learning),
            "uses_weights": all(node.box.uses_weights for node in learning),
        }

    def error_on(self, index: int) -> Error:
        graph = self.learners[0].graph
        return graph.error_on(graph.outputs[index])

    def losses(self, outputs: Batches, targets: Batches) -> np.ndarray:
        """Each row's error."""
        pairs = enumerate(zip(outputs, targets, strict=True))
        return np.array([self.error_on(i).value(x, y) for i, (x, y) in pairs], float).sum(axis=0)

    def states(self, state: Any) -> Iterator[tuple[Graph, Params]]:
        """Each learner's graph with the parameter that it is training."""
        raise NotImplementedError

    def with_states(self, state: Any, states: Sequence[Params]) -> Any:
        raise NotImplementedError

    def stalls(self, state: Any) -> Iterator[str | None]:
        """For each learner, why one of its parts will learn nothing more, if one will not."""
        for graph, params in self.states(state):
            parts = {k: cast(Part, n.box) for k, n in graph.owners.items() if not n.frozen}
            reasons = ((k, part.stalled(params[k])) for k, part in parts.items() if part.can_stall)
            yield next((f"holds {key!r}, which {why}" for key, why in reasons if why), None)

    def stalled(self, state: Any) -> str | None:
        return next(filter(None, self.stalls(state)), None)

    def snapshot(self, state: Any) -> Any:
        return self.with_states(state, [parameters.snapshot(*own) for own in self.states(state)])

    def to_vector(self, state: Any) -> Array:
        return np.concatenate([parameters.to_vector(*own) for own in self.states(state)])

    def from_vector(self, state: Any, vector: Array) -> Any:
        members = list(self.states(state))
        ends = np.cumsum([len(parameters.to_vector(*own)) for own in members])
        pieces = zip(members, np.split(vector, ends[:-1]), strict=True)
        return self.with_states(state, [parameters.fill(*own, piece) for own, piece in pieces])


def each_member(function: Callable[..., T], parallel: bool, *arguments: Iterable[Any]) -> list[T]:
    """`map`, with a thread for each member if `parallel`."""
    if not parallel:
        return list(map(function, *arguments))
    copies = ThreadPoolExecutor(cores(), initializer=work_alone)
    members = ThreadPoolExecutor(initializer=setattr, initargs=(_thread, "pool", copies))
    try:
        return list(members.map(function, *arguments))
    finally:  # After Ctrl-C, what a thread still works out is never used.
        for pool in members, copies:
            pool.shutdown(wait=False, cancel_futures=True)


def each_copy(function: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    """`map`. In a parallel blend, the copies of all the bags queue for the cores."""
    return list((_thread.pool.map if hasattr(_thread, "pool") else map)(function, *arguments))


def seeds(seed: int, count: int) -> list[int]:
    return [int(own) for own in np.random.default_rng(seed).integers(2**31, size=count)]


def input_messages(
    sweep: Sweep, values: dict[int, Tree], messages: dict[int, Message]
) -> list[Request | Slope]:
    """What a member sent back along its inputs, each as one kind of message."""
    graph, found = sweep.graph, []
    for w in graph.inputs:
        message, wire = messages[w], graph.wires[w]
        if isinstance(message, Pieces):
            message = Slope(as_slope(message, values[w], wire, wire.reads(None)))
        found.append(to_host(message))
    return found
