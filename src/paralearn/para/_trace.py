"""What the two traces share (Section 7.5): a box that holds f: A ⊗ S → B ⊗ S."""

from typing import Any, ClassVar

import jax.numpy as jnp

from ..protocol import Batch, Batches, Inside, Nested, Para, R, Space, Tree, as_space, identity


class Trace(Nested):
    """`loop` is S, the last wires at each end of the body. `dom` and `cod` are A and B."""

    loop: Space
    #: When the loop is taken, for pictures.
    when: ClassVar[str]

    def derive(self) -> dict[str, Any]:
        _check(self.body, self.loop)
        nested = super().derive()
        dom, cod = (_without(end, self.loop) for end in (self.body.dom, self.body.cod))
        if (dom @ self.loop, cod @ self.loop) != (self.body.dom, self.body.cod):
            raise ValueError(f"the wires of {self.body!r} do not end in {self.loop}")
        return nested | {"dom": dom, "cod": cod, "deep": nested["deep"] or bool(len(self.loop))}

    def turn(
        self, weights: Tree, inputs: Batches, loop: Batches, batch: Batch
    ) -> tuple[Batches, Batches, Tree]:
        """Once round the loop: the body's outputs on B and on S, and its next buffers."""
        outputs, buffers = self.run(weights, (*inputs, *loop), batch)
        return outputs[: len(self.cod)], outputs[len(self.cod) :], buffers

    def zeros(self, batch: Batch) -> Batches:
        return tuple(jnp.zeros((batch.rows, *wire.shape), batch.dtype) for wire in self.loop)

    def diagram_inside(self) -> Inside:
        return Inside(self.body, len(self.loop), self.when)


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
    return Para.of((dom >> f >> cod).graph)
