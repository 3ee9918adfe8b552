"""A penalty: an output that needs no label."""

from dataclasses import dataclass
from typing import Annotated, Any

from ..protocol import (
    Batch,
    Batches,
    Function,
    Instance,
    Padded,
    Para,
    R,
    Real,
    Seq,
    Space,
    row_sums,
    saveable,
)


@saveable("para.total")
@dataclass(frozen=True)
class Total(Function):
    """`weight` times the sum of every entry. Padding is zero, so it adds nothing."""

    dom: Annotated[Space, Instance(Space, "a space such as R(3)", what="a penalty's input")]
    weight: Annotated[float, Real(what="a penalty's weight")] = 1.0
    name = "total"
    stateless = True

    def derive(self) -> dict[str, Any]:
        items = [wire.item if isinstance(wire, Seq) else wire for wire in self.dom]
        if not items or not all(isinstance(item, R) for item in items):
            raise TypeError(f"a penalty needs real wires; got {self.dom}")
        return {"cod": R(1)}

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        first, *others = (row_sums(x.values if isinstance(x, Padded) else x) for x in inputs)
        return (self.weight * sum(others, first)[:, None],)


@saveable("para.penalty")
@dataclass(frozen=True)
class Penalty(Function):
    name: str = "penalty"
    dom, cod = R(1), R(0)
    stateless = is_penalty = True

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        return ()


def penalty(space: Space, weight: float = 1.0, *, name: str = "penalty") -> Para:
    """Add the entries of a value to each row's error, so that learning makes them small.

    It is an output that needs no label: `fit` takes no Y for it and `predict` does not return it,
    but every loss includes it.

    Args:
        space: Real wires, or sequences of them.
        weight: What their sum is multiplied by.

    Returns:
        A Para `space → R(0)`. It cannot stand inside a trace: lead the value out, and penalise the
        sequence.

    Examples:
        >>> import paralearn as plr
        >>> @plr.diagram(plr.R(2))
        ... def small(x):
        ...     plr.para.penalty(x.space, 0.5)(x * x)
        ...     return x
        >>> plr.Model(plr.Backprop()(small)).loss([[3, 4]], [[3, 4]])
        12.5
    """
    return Para.of(Total(space, weight)) >> Para.of(Penalty(name))
