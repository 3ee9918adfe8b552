"""The category Para (Section 3): differentiable parametrised functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import jax

from . import arrays, parameters
from .arrays import Tree
from .boxes import Batch, Function
from .diagram import Diagram
from .parameters import Params
from .plain import over_rows
from .spaces import Space, as_space
from .sweep import Sweep
from .values import Batches


@dataclass(frozen=True)
class Traced(Function):
    """A user's function on one example."""

    dom: Space
    cod: Space
    name: str
    start: Callable[[Any], Tree] | None
    function: Callable[[Tree, Any], Any]

    def __post_init__(self) -> None:
        if not all(wire.numeric for wire in (*as_space(self.dom), *as_space(self.cod))):
            raise TypeError(f"the Para {self.name!r} has a Set on a wire; use a Learner")
        object.__setattr__(self, "stateless", self.start is None)

    def init(self, seed: int) -> Tree:
        if self.start is None:
            return None
        weights = self.start(jax.random.key(seed))
        return arrays.to_host(arrays.cast(weights, parameters.precision(weights)))

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        def one(a: Any) -> Any:
            return self.function(state, a)

        return over_rows(one, [(self.dom, inputs)], self.cod, batch, "its output", traced=True)


class Para(Diagram):
    """A parametrised function `dom → cod`, in `jax.numpy` (Definition 3.1).

    Args:
        init: `key -> p`, any pytree of arrays. Leave it out when P is trivial; p is then None.
        implement: I, as `(p, a) -> b` on one example.

    `Para.of(function)` makes a Para of a `Function`.
    """

    _box_type = Function

    def __init__(
        self,
        dom: Space,
        cod: Space,
        init: Callable[[Any], Tree] | None = None,
        implement: Callable[[Tree, Any], Any] | None = None,
        name: str = "para",
    ) -> None:
        if not callable(implement) or not (init is None or callable(init)):
            raise TypeError(f"the Para {name!r} needs functions for init and implement")
        self.__dict__.update(Para.of(Traced(dom, cod, name, init, implement)).__dict__)

    def implement_batch(self, p: Params, inputs: Batches, batch: Batch) -> Batches:
        """I on one batch per wire, unchecked and traceable: for a box that holds a diagram."""
        return Sweep(self._graph).implement(p, inputs, batch)

    def tie(self, *names: str) -> Self:
        """Give the named parts or groups, however far apart, one parameter (Example 5.4).

        It takes the name of the use written first, and each step moves it once, by the sum of
        its uses' gradients.
        """
        if len(set(names)) < 2:
            raise ValueError(f"tie needs the names of two or more parts or groups; got {names}")
        return self._tied([self._graph.select(name) for name in names])

    def _tied(self, uses: Sequence[Sequence[int]]) -> Self:
        graph = self._graph
        owner = [i if node.owner < 0 else node.owner for i, node in enumerate(graph.nodes)]

        def root(i: int) -> int:
            while owner[i] != i:
                i = owner[i]
            return i

        # One node for each parameter, because a use may hold ties of its own.
        lists = [list({graph.keys[i]: i for i in use if graph.keys[i]}.values()) for use in uses]
        if len(counts := {len(found) for found in lists}) > 1:
            raise ValueError(f"cannot tie diagrams with {sorted(counts)} parameters")
        shapes = parameters.templates(graph)
        for first, *others in zip(*lists, strict=True):
            for other in others:
                pair = f"cannot tie {graph.names[first]!r} and {graph.names[other]!r}"
                states = (shapes[str(graph.keys[i])] for i in (other, first))
                if problem := parameters.mismatch(*states):
                    raise ValueError(f"{pair}: the second's parameter {problem}")
                if graph.nodes[first].frozen != graph.nodes[other].frozen:
                    raise ValueError(f"{pair}: only one of them is frozen")
                low, high = sorted((root(first), root(other)))
                owner[high] = low
        nodes = (
            n._replace(owner=-1 if root(i) == i else root(i)) for i, n in enumerate(graph.nodes)
        )
        return self.of(graph.with_nodes(nodes))


def tie(f: Para, g: Para, *more: Para) -> Para:
    """`f @ g` with one parameter (Example 5.4). For parts far apart, see `Para.tie`."""
    whole = None
    uses: list[range] = []
    for piece in (f, g, *more):
        if not isinstance(piece, Para):
            raise TypeError(f"tie takes Paras; tie them before applying a rule. Got {piece!r}")
        start = uses[-1].stop if uses else 0
        uses.append(range(start, start + len(piece._graph.nodes)))
        whole = piece if whole is None else whole @ piece
    assert whole is not None
    return whole._tied(uses)
