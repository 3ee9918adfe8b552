"""An idag's normal form: labelled nodes and counted edges, as arrays (Section 7.3).

Vertices are numbered through the inputs, then the nodes, then the outputs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.registry import saveable
from .._base.settings import Settings, whole_number

LABELS = ("λ", "β", "σ")
SCALE, BIAS, ACTIVATION = range(3)
#: A node that only passes its sum on. `contract` removes these.
JUNCTION = 3

_MOST_WIRES = 10**7
# Floats count exactly up to here.
_MOST_PATHS = 2**53


def interface(n: Any, what: str) -> int:
    if whole_number(n, what) > _MOST_WIRES:
        raise ValueError(f"{what} must be at most ten million; got {n}")
    return int(n)


def find_levels(size: int, edges: np.ndarray, show: Callable[[int], str] = str) -> np.ndarray:
    """The length of the longest path to each vertex. A cycle is refused, and shown as a path."""
    sources, targets = edges[np.argsort(edges[:, 0], kind="stable")].T
    starts = np.searchsorted(sources, np.arange(size + 1))
    waiting = np.bincount(targets, minlength=size)
    levels = np.full(size, -1)
    level, ready = 0, np.flatnonzero(waiting == 0)
    while len(ready):
        levels[ready] = level
        degrees = starts[ready + 1] - starts[ready]
        reached, times = np.unique(targets[spans(starts[ready], degrees)], return_counts=True)
        waiting[reached] -= times
        level, ready = level + 1, reached[waiting[reached] == 0]
    if (levels < 0).any():
        path = [show(vertex) for vertex in _cycle(edges[(levels[edges] < 0).all(axis=1)])]
        shown = path if len(path) <= 24 else [*path[:12], f"({len(path) - 20} more)", *path[-8:]]
        raise ValueError(f"the graph has a cycle: {' -> '.join(shown)}")
    return levels


def spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges with these starts and lengths, end to end."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def _cycle(edges: np.ndarray) -> list[int]:
    """A closed path, among edges whose every source is also a target."""
    before = {target: source for source, target in edges.tolist()}
    vertex, seen = min(before), dict[int, int]()
    while vertex not in seen:
        seen[vertex] = len(seen)
        vertex = before[vertex]
    path = list(seen)[seen[vertex] :][::-1]
    first = path.index(min(path))
    return [*path[first:], *path[: first + 1]]


def _integers(data: Any, what: str, *shape: int) -> np.ndarray:
    try:
        array = np.asarray(data if hasattr(data, "shape") else list(data))
    except (TypeError, ValueError):
        raise ValueError(what) from None
    if not array.size:
        return np.zeros((0, *shape), np.int64)
    if array.dtype.kind not in "iu" or not array.ndim or array.shape[1:] != shape:
        raise ValueError(f"{what}; got {array.dtype} values of shape {array.shape}")
    return array.astype(np.int64)


@saveable("idag.multigraph")
@dataclass(frozen=True, eq=False)
class Multigraph(Settings):
    """`edges` are distinct (source, target) rows, sorted by target and then source."""

    dom: int
    cod: int
    labels: np.ndarray
    edges: np.ndarray
    counts: np.ndarray | None = None

    def derive(self) -> dict[str, Any]:
        dom, cod = interface(self.dom, "an idag's inputs"), interface(self.cod, "an idag's outputs")
        labels = _integers(self.labels, "labels must be a list of codes")
        if not np.isin(labels, (SCALE, BIAS, ACTIVATION)).all():
            raise ValueError(f"an idag's labels are {', '.join(LABELS)}")
        edges = _integers(self.edges, "edges must be (source, target) pairs of whole numbers", 2)
        counts = np.ones(len(edges), np.int64)
        if self.counts is not None:
            counts = _integers(self.counts, "counts must be a list of whole numbers")
            if len(counts) != len(edges) or (counts < 1).any():
                raise ValueError(f"counts must give each of the {len(edges)} edges at least 1")
        end, size = dom + len(labels), dom + len(labels) + cod
        _check_ends(edges, dom, end, size, labels)
        keys, places = np.unique(edges[:, 1] * size + edges[:, 0], return_inverse=True)
        edges = np.stack(np.divmod(keys, max(size, 1))[::-1], axis=1)
        if (edges[:, 0] >= edges[:, 1]).any():
            find_levels(size, edges)
        arrays = {
            "labels": labels.astype(np.uint8),
            "edges": edges,
            "counts": _exact(np.bincount(places, counts)),
        }
        for array in arrays.values():
            array.flags.writeable = False
        return {"dom": dom, "cod": cod, **arrays}

    @property
    def size(self) -> int:
        return self.dom + len(self.labels) + self.cod

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Multigraph) and all(
            np.array_equal(getattr(self, name), getattr(other, name))
            for name in ("dom", "cod", "labels", "edges", "counts")
        )

    def __hash__(self) -> int:
        return hash((self.dom, self.cod, len(self.labels), len(self.edges)))


def _check_ends(edges: np.ndarray, dom: int, end: int, size: int, labels: np.ndarray) -> None:
    def refuse(bad: Any, problem: str) -> None:
        if bad.any():
            i = int(np.argmax(bad))
            raise ValueError(f"edge {i}, {tuple(edges[i].tolist())}, {problem}")

    outside = ((edges < 0) | (edges >= size)).any(axis=1)
    refuse(outside, f"is out of range: the vertices are 0 to {size - 1}")
    refuse(edges[:, 0] >= end, "leaves an output")
    refuse(edges[:, 1] < dom, "enters an input")
    refuse(np.isin(edges[:, 1], dom + np.flatnonzero(labels == BIAS)), "enters a β, which has none")


def _exact(counts: np.ndarray) -> np.ndarray:
    if (counts >= _MOST_PATHS).any():
        raise ValueError("two vertices are joined by 2**53 edges or more, too many to count")
    return counts.astype(np.int64)


def contract(
    dom: int, cod: int, labels: np.ndarray, edges: np.ndarray, counts: np.ndarray
) -> Multigraph:
    """Replace each path through junctions by an edge, multiplying the counts along it."""
    from scipy import sparse

    junction = np.concatenate([np.zeros(dom, bool), labels == JUNCTION, np.zeros(cod, bool)])
    size, ends = len(junction), (edges[:, 1], edges[:, 0])
    into = sparse.csr_array((counts.astype(float), ends), shape=(size, size))
    through, direct = (sparse.diags_array(x.astype(float)).tocsr() for x in (junction, ~junction))
    # Each round substitutes for every junction at once, so it halves the longest chain of them.
    while (rest := into @ through).nnz:
        into = into @ direct + rest @ into
    kept = np.flatnonzero(~junction)
    found = into[kept][:, kept].tocoo()
    edges = np.stack([found.col, found.row], axis=1)
    return Multigraph(dom, cod, labels[labels != JUNCTION], edges, _exact(found.data))
