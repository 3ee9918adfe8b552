"""The back end for layered networks: Numba kernels, for the jobs where XLA is weak."""

from typing import TYPE_CHECKING, Any

from ..._category.graph import Graph
from ..runner import Runner

if TYPE_CHECKING:
    from ..choice import Job


def refusal(graph: Graph, dtype: Any) -> str | None:
    """Why the kernels cannot run this graph, or None if they can."""
    return "the native kernels are not built yet"


def preference(graph: Graph, job: "Job") -> tuple[bool, str]:
    """Whether the kernels should run a job that they can, and why."""
    return False, "the native kernels are not built yet"


class Native(Runner):
    name = "native"
