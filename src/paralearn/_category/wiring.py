"""Identities, swaps, and diagrams wired by hand."""

from collections.abc import Sequence
from typing import Any

from .._base.exceptions import CompositionError
from .._base.registry import pickled_as
from .._base.settings import whole_number
from .._diagram.boxes import Box
from .._diagram.builder import Builder, Misfit
from .._diagram.diagram import Diagram
from .._diagram.spaces import Space, as_space
from .bimonoid import Copy, CopyOfSet
from .learn import Learner
from .para import Para


@pickled_as("wires")
class Wires(Learner, Para):
    """A diagram with no parts, which is a morphism of both Learn and Para."""

    _box_type = Box  # type: ignore[assignment]


def permute(space: Space, order: Sequence[int]) -> Wires:
    """Reorder wires: output i is input `order[i]`. Requests go back the same way.

    Args:
        space: Any wires.
        order: Each wire's number, counted from 0, in the new order.

    Returns:
        A diagram that composes with Paras and with Learners.

    Raises:
        ValueError: `order` does not list each wire once.

    Examples:
        >>> import paralearn as plr
        >>> plr.permute(plr.R(1) @ plr.R(2) @ plr.R(3), [2, 0, 1]).cod
        R(3) @ R(1) @ R(2)
    """
    builder = Builder(as_space(space))
    order = [whole_number(i, "a wire's position") for i in order]
    if sorted(order) != list(builder.inputs):
        raise ValueError(f"the order must list each of the {len(space)} wires once; got {order}")
    return Wires.of(builder.finish(order))


def identity(space: Space) -> Wires:
    """(1, id, !, π₂): passes values forward and requests back.

    Args:
        space: Any wires.

    Returns:
        A diagram that composes with Paras and with Learners.

    Examples:
        >>> import paralearn as plr
        >>> plr.identity(plr.R(1)) @ plr.para.dense(2, 3)
        <Para R(1) @ R(2) -> R(1) @ R(3): dense>
    """
    return permute(space, range(len(as_space(space))))


def swap(first: Space, second: Space) -> Wires:
    """The braiding `first @ second → second @ first`.

    Args:
        first, second: Any wires.

    Returns:
        A diagram that composes with Paras and with Learners.

    Examples:
        >>> import paralearn as plr
        >>> plr.swap(plr.R(1), plr.Set("word")).cod
        Set('word') @ R(1)
    """
    n, m = len(as_space(first)), len(as_space(second))
    return permute(first @ second, [*range(n, n + m), *range(n)])


class Wiring:
    """Builds a diagram wire by wire, where swaps would be tedious.

    `inputs` are the first wires, `add` places a diagram and returns its output wires, and
    `finish` names the outputs. Each wire is read exactly once.

    Args:
        dom: The space of the diagram's input.

    Examples:
        >>> import paralearn as plr
        >>> wiring = plr.protocol.Wiring(plr.R(2))
        >>> x, skip = wiring.copy(*wiring.inputs)
        >>> wiring.finish(skip, *wiring.add(plr.para.dense(2, 3), x))
        <Para R(2) -> R(2) @ R(3): copy, dense>
    """

    def __init__(self, dom: Space) -> None:
        self._builder = Builder(as_space(dom))
        self._kind: Diagram = identity(Space.of(()))
        self.inputs = self._builder.inputs
        self._unread = set(self.inputs)

    def add(self, diagram: Diagram, *wires: int) -> tuple[int, ...]:
        """Place a diagram on these wires, and return its output wires.

        Args:
            diagram: A Para or a Learner.
            wires: The numbers of the wires that it reads.

        Raises:
            CompositionError: They do not have its input's type.
        """
        kind = self._kind.category_with(diagram)
        given = self._space(wires)
        try:
            inputs = self._builder.regroup(wires, diagram.dom)
        except Misfit:
            raise CompositionError(f"{diagram!r} takes {diagram.dom}, not {given}") from None
        outputs = self._builder.graph(diagram.graph, inputs)
        self._unread.difference_update(wires)
        self._unread.update(outputs)
        # A Para with weights stands for them all, because no learner may join it.
        if kind is type(diagram) and (kind is not type(self._kind) or diagram.graph.owners):
            self._kind = diagram
        return outputs

    def copy(self, wire: int, count: int = 2) -> tuple[int, ...]:
        """`count` copies of any wire; 0 discards it. Copying a `Set` makes the whole a Learner.

        Args:
            wire: Its number. It is read here, so use the copies from now on.
            count: How many copies to make.

        Returns:
            The copies' numbers.

        Examples:
            >>> import paralearn as plr
            >>> plr.Wiring(plr.R(2)).copy(0, 3)
            (1, 2, 3)
        """
        (space,) = self._space([wire])
        box = Para.of(Copy(space, count)) if space.numeric else Learner.of(CopyOfSet(space, count))
        return self.add(box, wire)

    def finish(self, *wires: int) -> Any:
        """The Para or Learner with these output wires.

        Raises:
            ValueError: Some other wire is never read.
        """
        self._space(wires)
        if left := self._unread.difference(wires):
            raise ValueError(f"wire {min(left)} is never read; discard it explicitly")
        return self._kind.of(self._builder.finish(wires))

    def _space(self, wires: Sequence[int]) -> Space:
        if len(set(wires)) < len(wires) or not self._unread.issuperset(wires):
            raise ValueError(f"one of the wires {wires} is unknown or is read twice; copy it first")
        return Space.of([self._builder.wires[w] for w in wires])
