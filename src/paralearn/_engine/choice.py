"""Which back end runs a job. It depends on the job alone, so that seeds reproduce."""

from typing import Any, NamedTuple

from .._category.boxes import Regroup
from .._category.graph import Graph
from .explanation import Explanation, Placement
from .mixed import Mixed
from .runner import Runner
from .xla import Compiled

BACKENDS = ("auto", "native", "xla", "sweep")

# Past this many traceable boxes, XLA takes longer to compile than most jobs take to run.
_MOST_COMPILED_BOXES = 2000


class Job(NamedTuple):
    dtype: Any
    batch_size: int
    rows: int
    training: bool
    #: One of `BACKENDS`.
    backend: str = "auto"
    #: The JAX devices that share each batch, or None for the default device alone.
    devices: tuple[Any, ...] | None = None


def choose(graph: Graph, job: Job) -> Runner:
    """The runner for a job, shared with every other model of this graph."""
    key = "kind", job.backend
    if key not in graph.cache:
        graph.cache[key] = _decide(graph, job)[0]
    return shared(graph.cache[key], graph, job.dtype)


def explain(graph: Graph, job: Job) -> Explanation:
    """What `choose` picks, and why. Nothing is compiled."""
    kind, reason = _decide(graph, job)
    traced = Placement("sweep", "one box at a time")
    if kind is not Runner:
        traced = Placement("xla", "compiled with its neighbours")
    host = Placement("host", "called from Python, because JAX cannot trace it")
    parts = {
        name: traced if node.box.traceable else host
        for name, node in zip(graph.names, graph.nodes, strict=True)
        if not isinstance(node.box, Regroup)
    }
    return Explanation(kind.name, reason, parts)


def _decide(graph: Graph, job: Job) -> tuple[type[Runner], str]:
    if job.backend not in BACKENDS:
        raise ValueError(f"unknown backend {job.backend!r}; use one of {', '.join(BACKENDS)}")
    if job.backend == "native":
        raise ValueError("the native back end cannot run this learner")
    if job.backend == "sweep":
        return Runner, "it was asked for"
    boxes = sum(node.box.traceable for node in graph.nodes)
    if job.backend == "auto" and boxes > _MOST_COMPILED_BOXES:
        return Runner, f"{boxes:,} boxes would take XLA too long to compile"
    if graph.traceable:
        return Compiled, "JAX can trace every part"
    return Mixed, "some parts run only on the host, so XLA compiles the runs between them"


def shared(kind: type[Runner], graph: Graph, dtype: Any) -> Runner:
    if (kind, dtype) not in graph.cache:
        graph.cache[kind, dtype] = kind(graph, dtype)
    runner: Runner = graph.cache[kind, dtype]
    return runner
