"""The back end for networks on a CPU: a step is a table of calls to kernels of our own.

`reading` finds one of the `operations` for each box, `storage` lays out their state, and the
`planner` has each write its calls. Kernels are written in the `language`, and compiled by LLVM.
"""

from typing import Any

from ..._diagram.graph import Graph
from .call_table import cores, threads
from .reading import read_graph
from .runner import Native

__all__ = ["Native", "is_outrun", "refusal"]

# A step of more vector operations than this is better spread over all of a large machine's cores.
_MOST_IN_A_STEP = 2**25


def refusal(graph: Graph, dtype: Any) -> str | None:
    """Why the kernels cannot run this graph, or None if they can."""
    reading = read_graph(graph, dtype)
    return reading if isinstance(reading, str) else None


def is_outrun(graph: Graph, dtype: Any, batch_size: int) -> bool:
    """Whether a step is large products, for which XLA has far more cores than the kernels use."""
    reading = read_graph(graph, dtype)
    assert not isinstance(reading, str)
    dense = sum(p.operation.cost for p in reading.placed if not p.operation.blocked)
    return cores() > 2 * threads() and dense * batch_size > _MOST_IN_A_STEP
