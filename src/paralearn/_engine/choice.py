"""Which back end runs a job. It depends on the job alone, so that seeds reproduce."""

from typing import Any, NamedTuple

from .._category.graph import Graph
from .mixed import Mixed
from .runner import Runner
from .xla import Compiled

# Past this many traceable boxes, XLA takes longer to compile than most jobs take to run.
_MOST_COMPILED_BOXES = 2000


class Job(NamedTuple):
    dtype: Any
    batch_size: int
    rows: int
    training: bool


def choose(graph: Graph, job: Job) -> Runner:
    """The runner for a job, shared with every other model of this graph."""
    if "kind" not in graph.cache:
        if sum(node.box.traceable for node in graph.nodes) > _MOST_COMPILED_BOXES:
            graph.cache["kind"] = Runner
        else:
            graph.cache["kind"] = Compiled if graph.traceable else Mixed
    return shared(graph.cache["kind"], graph, job.dtype)


def shared(kind: type[Runner], graph: Graph, dtype: Any) -> Runner:
    if (kind, dtype) not in graph.cache:
        graph.cache[kind, dtype] = kind(graph, dtype)
    runner: Runner = graph.cache[kind, dtype]
    return runner
