"""The category Para (Section 3): differentiable parametrised functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import jax

from .._base import arrays
from .._base.arrays import Array, Tree, is_float, row_mean
from .._base.registry import pickled_as, saveable
from .._base.states import mismatch
from .._diagram import parameters
from .._diagram.boxes import Batch, Function
from .._diagram.diagram import Diagram
from .._diagram.parameters import Params
from .._diagram.rows import over_rows
from .._diagram.spaces import Space, as_space
from .._diagram.sweep import Sweep
from .._diagram.values import Batches, pack


@saveable("para.function")
@dataclass(frozen=True)
class OnOneExample(Function):
    """A user's function on one example."""

    dom: Space
    cod: Space
    name: str
    start: Callable[[Any], Tree] | None
    function: Callable[[Tree, Any], Any]
    buffer_keys: tuple[str, ...] = ()

    def derive(self) -> dict[str, Any]:
        if not all(wire.numeric for wire in (*as_space(self.dom), *as_space(self.cod))):
            raise TypeError(f"the Para {self.name!r} has a Set on a wire; use a Learner")
        if self.buffer_keys and self.start is None:
            raise TypeError(f"the Para {self.name!r} has buffers, so it needs an init")
        return {"stateless": self.start is None, "uses_weights": bool(self.buffer_keys)}

    def init(self, seed: int) -> Tree:
        if self.start is None:
            return None
        weights = self.start(jax.random.key(seed))
        for key in self.buffer_keys:
            if not isinstance(weights, dict) or key not in weights:
                raise ValueError(f"its init must return a dictionary that has the buffer {key!r}")
        return arrays.to_host(arrays.as_dtype(weights, parameters.precision(weights)))

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        def one(a: Any) -> Any:
            return self._pair(state, a)[0] if self.buffer_keys else self.function(state, a)

        return over_rows(one, [(self.dom, inputs)], self.cod, batch, "its output", traced=True)

    def forward(self, state: Tree, inputs: Batches, batch: Batch) -> tuple[Batches, Tree]:
        def settle(old: Array, rows: Array) -> Array:
            # A mean of changes, so that a batch with no weight changes nothing.
            return old + row_mean(rows - old, batch.weights) if is_float(old) else rows[0]

        each = jax.vmap(lambda row: self._pair(state, pack(row))[1], axis_size=batch.rows)(inputs)
        old = {key: state[key] for key in self.buffer_keys}
        return self.implement(state, inputs, batch), jax.tree.map(settle, old, each)

    def _pair(self, state: Tree, a: Any) -> tuple[Any, Tree]:
        found = self.function(state, a)
        if not isinstance(found, tuple) or len(found) != 2:
            raise ValueError("it has buffers, so it must return (output, next buffers)")
        if problem := mismatch(found[1], {key: state[key] for key in self.buffer_keys}):
            raise ValueError(f"its dictionary of next buffers {problem}")
        return found


@pickled_as("Para")
class Para(Diagram):
    """A parametrised function `dom → cod`, in `jax.numpy` (Definition 3.1).

    It says what to compute, and not how to learn: a rule such as `Backprop` makes it a Learner.
    `Para.of(function)` makes a Para of a `protocol.Function`.

    Args:
        dom: The space of its input.
        cod: The space of its output.
        init: `key -> p`, any pytree of arrays. Leave it out when P is trivial; p is then None.
        implement: I, as `(p, a) -> b` on one example.
        name: The part's name.
        buffers: The keys of p, a dictionary, that are not trained. `implement` then returns
            `(b, {key: next value})`, and each step keeps the mean of its rows' next values.

    Raises:
        TypeError: A wire does not carry numbers, or a function is missing.

    Examples:
        >>> import jax.numpy as jnp, paralearn as plr
        >>> gain = plr.Para(plr.R(2), plr.R(2), lambda key: jnp.full(2, 3.0), lambda p, a: p * a)
        >>> gain.implement(gain.init(), [1, 2])
        array([3., 6.], dtype=float32)
    """

    _box_type = Function

    def __init__(
        self,
        dom: Space,
        cod: Space,
        init: Callable[[Any], Tree] | None = None,
        implement: Callable[[Tree, Any], Any] | None = None,
        name: str = "para",
        *,
        buffers: Sequence[str] = (),
    ) -> None:
        if not callable(implement) or not (init is None or callable(init)):
            raise TypeError(f"the Para {name!r} needs functions for init and implement")
        keys = (buffers,) if isinstance(buffers, str) else tuple(buffers)
        self.__dict__.update(Para.of(OnOneExample(dom, cod, name, init, implement, keys)).__dict__)

    def implement_batch(self, p: Params, inputs: Batches, batch: Batch) -> Batches:
        """I on one batch per wire, unchecked and traceable: for a box that holds a diagram."""
        return Sweep(self.graph).implement(p, inputs, batch)

    def tie(self, *names: str) -> Self:
        """Give the named parts or groups, however far apart, one parameter (Example 5.4).

        It takes the name of the use written first, and each step moves it once, by the sum of
        its uses' gradients.

        Args:
            names: Two or more parts or groups.

        Returns:
            A new Para.

        Raises:
            ValueError: Their parameters differ in shape, or only some are frozen.

        Examples:
            >>> from paralearn import R, para
            >>> list((para.dense(2, 2) >> para.dense(2, 2)).tie("dense", "dense_2").init())
            ['dense']
        """
        if len(set(names)) < 2:
            raise ValueError(f"tie needs the names of two or more parts or groups; got {names}")
        return self._tied([self.graph.select(name) for name in names])

    def _tied(self, uses: Sequence[Sequence[int]]) -> Self:
        graph = self.graph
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
                if problem := mismatch(*states):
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
    """`f @ g` with one parameter (Example 5.4). For parts far apart, see `Para.tie`.

    Args:
        f, g, more: Paras whose parameters have the same shapes.

    Returns:
        All of them side by side, with the names of f's parameter.

    Raises:
        ValueError: Their parameters differ in shape.

    Examples:
        >>> from paralearn import R, para
        >>> list(para.tie(para.dense(2, 2), para.dense(2, 2)).init())
        ['dense']
    """
    whole = None
    uses: list[range] = []
    for piece in (f, g, *more):
        if not isinstance(piece, Para):
            raise TypeError(f"tie takes Paras; tie them before applying a rule. Got {piece!r}")
        start = uses[-1].stop if uses else 0
        uses.append(range(start, start + len(piece.graph.nodes)))
        whole = piece if whole is None else whole @ piece
    assert whole is not None
    return whole._tied(uses)
