"""Which back end runs a job. It depends on the job alone, so that seeds reproduce."""

from typing import Any, NamedTuple

import jax

from .._diagram.boxes import Regroup
from .._diagram.graph import Graph
from . import native
from .explanation import Explanation, Placement
from .forks import refuse_if_forked
from .rewrites.layered import Uneven
from .rewrites.neurons import merge_neurons
from .rewrites.repeats import scan_repeats
from .rewrites.rewrite import Rewrite
from .rewritten import Rewritten
from .runner import Runner
from .xla import Segmented, default_platform
from .xla.segments import runs_of

BACKENDS = ("auto", "native", "xla", "sweep")

# Past these, XLA takes longer to compile than most jobs take to run.
_MOST_COMPILED_BOXES = 2000
_MOST_COMPILED_WIRES = 8000
_MOST_COMPILED_RUNS = 64

_MOST_REMEMBERED_JOBS = 256


class Job(NamedTuple):
    dtype: Any
    batch_size: int
    rows: int
    training: bool
    #: One of `BACKENDS`.
    backend: str = "auto"
    #: The JAX devices that share each batch, or None for the default device alone.
    devices: tuple[Any, ...] | None = None


class _Plan(NamedTuple):
    kind: type[Runner]
    rewrite: Rewrite
    reason: str


def choose(graph: Graph, job: Job) -> Runner:
    """The runner for a job, shared with every other model of this graph."""
    runners: dict[Job, Runner] = graph.cache.setdefault("runners", {})
    if (runner := runners.get(job)) is None:
        if len(runners) >= _MOST_REMEMBERED_JOBS:
            runners.clear()
        runner = runners[job] = _runner(graph, job, layers=True)
    if runner.needs_xla:
        refuse_if_forked()
    return runner


def explain(graph: Graph, job: Job) -> Explanation:
    """What `choose` picks, and why. Nothing is compiled."""
    kind, rewrite, reason = _plan(graph, job, layers=True)
    backend = kind.name
    usual = {
        "native": "in the kernels' loop",
        "xla": "compiled together with its neighbours",
        "sweep": "called on its own",
    }[backend]
    parts = {}
    for name, node in zip(graph.names, graph.nodes, strict=True):
        if not node.box.traceable:
            parts[name] = Placement("host", "called from Python, because JAX cannot trace it")
        elif not isinstance(node.box, Regroup):
            parts[name] = Placement(backend, rewrite.notes.get(name, usual))
    return Explanation(backend, reason, parts)


def shared(kind: type[Runner], graph: Graph, dtype: Any, *options: Any) -> Runner:
    key = kind, dtype, *options
    if key not in graph.cache:
        graph.cache[key] = kind(graph, dtype, *options)
    runner: Runner = graph.cache[key]
    return runner


def _runner(graph: Graph, job: Job, layers: bool) -> Runner:
    kind, rewrite, _ = _plan(graph, job, layers)
    inner = shared(kind, rewrite.graph, job.dtype, *([job.devices] if kind is Segmented else []))
    if rewrite.graph is graph:
        return inner

    def aside(problem: Uneven) -> Runner:
        if job.backend == "native":
            raise ValueError(f"the native back end cannot run this learner: {problem}")
        return _runner(graph, job, layers=False)

    key = inner, job.backend
    if key not in graph.cache:
        graph.cache[key] = Rewritten(rewrite, inner, aside)
    runner: Runner = graph.cache[key]
    return runner


def _plan(graph: Graph, job: Job, layers: bool) -> _Plan:
    _check(job)
    asked = "it was asked for"
    if job.backend == "sweep":
        return _Plan(Runner, Rewrite(graph, graph), asked)
    if ("merged", layers) not in graph.cache:
        graph.cache["merged", layers] = merge_neurons(graph, layers)
    merged: Rewrite = graph.cache["merged", layers]
    if job.backend == "native":
        if refusal := _refusal(merged, job):
            raise ValueError(f"the native back end cannot run this learner: {refusal}")
        return _Plan(native.Native, merged, asked)
    if job.devices is not None:
        count = len(job.devices)
        reason = f"each batch is shared among {count} devices" if count > 1 else "a device is named"
    elif job.backend == "xla":
        reason = asked
    else:
        natively, reason = _natively(merged, job)
        if natively:
            return _Plan(native.Native, merged, reason)
    if "scanned" not in merged.graph.cache:
        scanned = scan_repeats(merged)
        merged.graph.cache["scanned"] = scanned, _too_large(scanned.graph)
    scanned, too_large = merged.graph.cache["scanned"]
    if too_large and job.backend == "auto" and job.devices is None:
        return _Plan(Runner, scanned, f"{too_large} would take XLA too long to compile")
    return _Plan(Segmented, scanned, reason)


def _check(job: Job) -> None:
    if job.backend not in BACKENDS:
        raise ValueError(f"unknown backend {job.backend!r}; use one of {', '.join(BACKENDS)}")
    if job.devices is None:
        return
    if job.backend in ("native", "sweep"):
        raise ValueError(f"the {job.backend} back end takes no devices; use backend='xla'")
    if all(device.process_index != jax.process_index() for device in job.devices):
        raise ValueError(f"none of the devices belongs to this process, {jax.process_index()}")


def _refusal(merged: Rewrite, job: Job) -> str | None:
    return merged.reword(native.refusal(merged.graph, job.dtype) or "") or None


def _natively(merged: Rewrite, job: Job) -> tuple[bool, str]:
    """Whether the kernels get a job that is left to us, and why."""
    if (platform := default_platform()) != "cpu":
        return False, f"JAX's default device is a {platform.upper()}"
    if refusal := _refusal(merged, job):
        return False, f"the native kernels do not apply: {refusal}"
    if native.is_outrun(merged.graph, job.dtype, job.batch_size):
        return False, "it is large matrix products, for which XLA uses more cores"
    return True, "every part has a kernel"


def _too_large(graph: Graph) -> str | None:
    traced = [node.box.traceable for node in graph.nodes]
    runs = sum(compiled for _, compiled in runs_of(graph))
    wires = sum(len(n.inputs) + len(n.outputs) for n in graph.nodes if n.box.traceable) // 2
    for count, most, what in (
        (sum(traced), _MOST_COMPILED_BOXES, "boxes"),
        (max(wires, len(graph.inputs)), _MOST_COMPILED_WIRES, "wires"),
        (runs, _MOST_COMPILED_RUNS, "runs of boxes between host parts"),
    ):
        if count > most:
            return f"{count:,} {what}"
    return None
