"""A box that holds a Para."""

from typing import Any, cast

import jax

from .._base.arrays import Array, Tree, floats
from .._category.para import Para
from .._diagram import parameters
from .._diagram.boxes import Batch, Function, Inside
from .._diagram.sweep import Sweep
from .._diagram.values import Batches


class Nested(Function):
    """A function that runs the Para `body`, and whose parameter is the body's, by part name.

    Subclass it as a frozen dataclass with a field `body`. As it stands it is the same morphism as
    its body, in one box; override `forward` to call `run` in some other way, such as in a loop.

    Raises:
        TypeError: `body` is not a traceable Para.
        ValueError: It holds a penalty.

    Examples:
        >>> from dataclasses import dataclass
        >>> import paralearn as plr
        >>> @dataclass(frozen=True)
        ... class Twice(plr.protocol.Nested):
        ...     body: plr.Para
        ...     name = "twice"
        ...     def forward(self, state, inputs, batch):
        ...         return self.run(state, self.run(state, inputs, batch)[0], batch)
        >>> f = plr.Para.of(Twice(plr.para.dense(1, 1)))
        >>> f.implement(f.from_vector([3.0, 0.0]), [1])
        array([9.], dtype=float32)
    """

    body: Para

    def derive(self) -> dict[str, Any]:
        if not isinstance(self.body, Para):
            raise TypeError(f"{type(self).__name__} holds a Para; got {self.body!r}")
        graph = self.body.graph
        if not graph.traceable:
            raise TypeError(f"a box can hold only a traceable Para; got {self.body!r}")
        if graph.penalties:
            raise ValueError(
                "a box cannot hold a penalty; lead the value out, and penalise it there"
            )
        boxes = [cast(Function, node.box) for node in graph.nodes if not node.box.stateless]
        layers = [box for box in boxes if floats(box.trainable(box.template()))]
        return {
            "dom": self.body.dom,
            "cod": self.body.cod,
            "stateless": not graph.owners,
            "deep": len(layers) > 1 or any(box.deep for box in layers),
            "buffer_keys": tuple(key for key, box in self._learning.items() if box.buffer_keys),
            "uses_weights": any(node.box.uses_weights for node in graph.nodes),
            "uses_numbers": any(node.box.uses_numbers for node in graph.nodes),
        }

    def run(self, weights: Tree, inputs: Batches, batch: Batch) -> tuple[Batches, Tree]:
        """One pass through the body: its outputs, and the next state of its parts with buffers.

        Args:
            weights: The body's parameter.
            inputs, batch: As given to `forward`.
        """
        sweep = Sweep(self.body.graph)
        params = {
            key: jax.lax.stop_gradient(weights[key]) if node.frozen else weights[key]
            for key, node in sweep.graph.owners.items()
        }
        values = sweep.values(params, inputs, batch)
        return tuple(values[w] for w in sweep.graph.outputs), sweep.buffers(params, values, batch)

    def forward(self, state: Tree, inputs: Batches, batch: Batch) -> tuple[Batches, Tree]:
        return self.run(state, inputs, batch)

    def diagram_inside(self) -> Inside:
        return Inside(self.body)

    def row_cost(self) -> int:
        graph = self.body.graph
        return sum(w.size for w in graph.wires) + sum(node.box.row_cost() for node in graph.nodes)

    def init(self, seed: int) -> Tree:
        return self.body.init(seed)

    def template(self) -> Tree:
        return parameters.templates(self.body.graph)

    def trainable(self, state: Tree) -> Tree:
        owners = self.body.graph.owners
        return state and {key: node.box.trainable(state[key]) for key, node in owners.items()}

    def flaw(self, state: Tree) -> str | None:
        for key, node in self.body.graph.owners.items():
            if not self.stateless and (flaw := node.box.flaw(state[key])):
                return f"{flaw}, in {key!r}"
        return None

    def tangent(self, weights: Tree, gradient: Tree) -> Tree:
        own = self._learning.items()
        return gradient | {key: box.tangent(weights[key], gradient[key]) for key, box in own}

    def move(self, weights: Tree, step: Tree) -> Tree:
        own = self._learning.items()
        return weights | {key: box.move(weights[key], step[key]) for key, box in own}

    def to_vector(self, state: Tree) -> Array:
        return parameters.to_vector(self.body.graph, state)

    def from_vector(self, state: Tree, vector: Array) -> Tree:
        return parameters.fill(self.body.graph, state, vector)

    @property
    def _learning(self) -> dict[str, Function]:
        owners = self.body.graph.owners.items()
        return {key: cast(Function, node.box) for key, node in owners if not node.frozen}
