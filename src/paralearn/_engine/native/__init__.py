"""The back end for layered networks: Numba kernels, for the jobs where XLA is weak.

`chain` reads a graph, `storage` lays out its state, and `planner` writes one step as a `program`
of calls to a fixed set of kernels. Numba is imported only when a program first needs them.
"""

from typing import TYPE_CHECKING, Any

from ..._category.layers import Dense, SparseAffine
from ..._diagram.graph import Graph
from .chain import read_chain
from .runner import Native
from .storage import band_depths, lanes_of

if TYPE_CHECKING:
    from ..choice import Job

__all__ = ["Native", "preference", "refusal"]

# Smaller epochs than these would be over before the kernels had loaded. Work is weights × rows.
_LEAST_STEPS = _LEAST_ROWS = 1000
_LEAST_EDGES, _LEAST_SPARSE_WORK = 2**16, 2**22
_LEAST_DENSE_WORK = 2**28
# A dense step of more work than this is better spread over all of a machine's cores, as XLA does.
_MOST_DENSE_STEP = 2**27
# The kernels pad each layer to a whole vector, which wastes most of a tiny network's batch.
_FEW_WEIGHTS, _MANY_ROWS = 256, 64
# How many times its edges a sparse layer may take up once it is padded.
_MOST_PADDING = 8


def refusal(graph: Graph, dtype: Any) -> str | None:
    """Why the kernels cannot run this graph, or None if they can."""
    chain = read_chain(graph, dtype)
    return chain if isinstance(chain, str) else None


def preference(graph: Graph, job: "Job") -> tuple[bool, str]:
    """Whether the kernels should run a job that they can, and why."""
    dense, edges, slots = _sizes(graph, job.dtype)
    if slots > _MOST_PADDING * edges + 2**16:
        return False, "a few nodes have most of the edges, which suits the native kernels badly"
    if job.rows == 1:
        return True, "a single row takes less time than a call to XLA"
    if edges >= _LEAST_EDGES or edges * job.rows >= _LEAST_SPARSE_WORK:
        return True, "the layers are sparse, where XLA is weak"
    heavy = job.rows >= _LEAST_ROWS and dense * job.rows >= _LEAST_DENSE_WORK
    if not heavy and job.rows < _LEAST_STEPS * job.batch_size:
        return False, "the job is too small to wait for the native kernels"
    if job.batch_size == 1:
        return True, "it learns one row at a time, where XLA is weak"
    if not job.training or dense * job.batch_size > _MOST_DENSE_STEP:
        return False, "it is large matrix products, where XLA is strong"
    if dense < _FEW_WEIGHTS and job.batch_size >= _MANY_ROWS:
        return False, "its layers are too narrow to fill a vector, and XLA fills them with rows"
    return True, "its steps are short enough for XLA's overhead to show"


def _sizes(graph: Graph, dtype: Any) -> tuple[int, int, int]:
    """The dense weights, the sparse ones, and the room that the sparse ones take."""
    if ("sizes", lanes := lanes_of(dtype)) not in graph.cache:
        chain = read_chain(graph, dtype)
        assert not isinstance(chain, str)
        functions = [link.part.function for link in chain.links]
        layers = [f.layer for f in functions if isinstance(f, SparseAffine)]
        graph.cache["sizes", lanes] = (
            sum(f.n * f.m for f in functions if isinstance(f, Dense)),
            sum(map(len, layers)),
            sum(int(band_depths(layer, lanes)[1].sum()) * lanes for layer in layers),
        )
    return graph.cache["sizes", lanes]
