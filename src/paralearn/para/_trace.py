"""What the two traces share (Section 7.5): a box that holds f: A ⊗ S → B ⊗ S."""

from typing import Any

import jax
import jax.numpy as jnp

from .._category import parameters
from .._category.arrays import Array, Tree, floats
from .._category.boxes import Batch, Function
from .._category.para import Para
from .._category.spaces import R, Space, as_space
from .._category.values import Batches
from .._category.wiring import identity


class Trace(Function):
    """Its parameter is its body's, by part name. `loop` is S, the last wires at each end."""

    body: Para
    loop: Space

    def _ends(self) -> tuple[Space, Space]:
        """A and B, once the fields are checked."""
        _check(self.body, self.loop)
        if not self.body._graph.traceable:
            raise TypeError(f"a trace's body must be traceable; got {self.body!r}")
        dom, cod = (_without(end, self.loop) for end in (self.body.dom, self.body.cod))
        if (dom @ self.loop, cod @ self.loop) != (self.body.dom, self.body.cod):
            raise ValueError(f"the wires of {self.body!r} do not end in {self.loop}")
        object.__setattr__(self, "stateless", not self.body._graph.owners)
        nodes = (node for node in self.body._graph.nodes if not node.box.stateless)
        layers = [node.box for node in nodes if floats(node.box.template())]
        deep = len(self.loop) or len(layers) > 1 or any(getattr(x, "deep", 0) for x in layers)
        object.__setattr__(self, "deep", bool(deep))
        return dom, cod

    def run(
        self, weights: Tree, inputs: Batches, loop: Batches, batch: Batch
    ) -> tuple[Batches, Batches]:
        """The body's outputs on B, and on S."""
        params = {
            key: jax.lax.stop_gradient(weights[key]) if node.frozen else weights[key]
            for key, node in self.body._graph.owners.items()
        }
        outputs = self.body.implement_batch(params, (*inputs, *loop), batch)
        return outputs[: len(self.cod)], outputs[len(self.cod) :]

    def zeros(self, batch: Batch) -> Batches:
        return tuple(jnp.zeros((batch.rows, *wire.shape), batch.dtype) for wire in self.loop)

    def init(self, seed: int) -> Tree:
        return self.body.init(seed)

    def template(self) -> Tree:
        return parameters.templates(self.body._graph)

    def flaw(self, state: Tree) -> str | None:
        for key, node in self.body._graph.owners.items():
            if flaw := node.box.flaw(state[key]):
                return f"{flaw}, in {key!r}"
        return None

    def tangent(self, weights: Tree, gradient: Tree) -> Tree:
        return gradient | {
            key: box.tangent(weights[key], gradient[key]) for key, box in self._learning.items()
        }

    def move(self, weights: Tree, step: Tree) -> Tree:
        return weights | {
            key: box.move(weights[key], step[key]) for key, box in self._learning.items()
        }

    @property
    def _learning(self) -> dict[str, Any]:
        return {key: node.box for key, node in self.body._graph.owners.items() if not node.frozen}

    def to_vector(self, state: Tree) -> Array:
        return parameters.to_vector(self.body._graph, state)

    def from_vector(self, state: Tree, vector: Array) -> Tree:
        return parameters.fill(self.body._graph, state, vector)


def _check(f: Any, loop: Any) -> None:
    if not isinstance(f, Para):
        raise TypeError(f"a trace takes a Para; take the trace before applying a rule. Got {f!r}")
    if not all(isinstance(wire, R) for wire in as_space(loop, "a trace's state")):
        raise TypeError(f"a trace's state starts at zero, so it must be real; got {loop}")


def _without(space: Space, loop: Space) -> Space:
    """The A of `space` = A ⊗ `loop`. Vector wires are cut where they must be."""
    wires = list(space.wires)
    for wire in reversed(loop.wires):
        if wires[-1:] == [wire]:
            wires.pop()
            continue
        size = 0
        while size < wire.size and wire.is_vector and wires and wires[-1].is_vector:
            size += wires.pop().size
        if size < wire.size:
            raise ValueError(
                f"a trace over {loop} needs f: A @ {loop} -> B @ {loop}, but {space} does not end "
                f"in {loop}"
            )
        wires.extend(R(size - wire.size))
    return Space.of(wires)


def with_loop(f: Para, loop: Space) -> Para:
    """f, with its vector wires joined and split so that each end finishes with `loop`."""
    _check(f, loop)
    dom, cod = (identity(_without(end, loop) @ loop) for end in (f.dom, f.cod))
    return Para.of((dom >> f >> cod)._graph)
