"""Skip connections, from the bimonoid (Proposition 5.1)."""

from typing import Any, overload

from ..protocol import CompositionError, Learner, Para, Seq, Space, Wiring, add, copy, identity
from ._recurrent import each


@overload
def residual(f: Para, shortcut: Para | None = None) -> Para: ...
@overload
def residual(f: Learner, shortcut: Learner | Para | None = None) -> Learner: ...
def residual(f: Any, shortcut: Any = None) -> Any:
    """f(a) + a, which is `copy >> (f @ identity) >> add`; or f(a) + shortcut(a).

    Args:
        f: A Para or a Learner, and the result is the same. Around a learner, the sum is read with
            that learner's error.
        shortcut: Of the same type as f, for when f changes the shape.

    Returns:
        A diagram with the type of f.

    Raises:
        CompositionError: The two do not have the same type.

    Examples:
        >>> import paralearn as plr
        >>> plr.para.residual(plr.Backprop()(plr.para.dense(2, 2)))
        <Learner R(2) -> R(2): copy, dense, add>
    """
    for piece in (f, f if shortcut is None else shortcut):
        if not isinstance(piece, Para | Learner):
            raise TypeError(f"residual takes a Para or a Learner; got {piece!r}")
    skip = identity(f.dom) if shortcut is None else shortcut
    try:
        around = identity(f.dom) >> skip >> identity(f.cod)
    except CompositionError:
        raise CompositionError(
            f"a residual around {f.dom} -> {f.cod} needs a shortcut of that type; "
            f"got {skip.dom} -> {skip.cod}"
        ) from None
    return copy(f.dom) >> f @ around >> _sum(f.cod)


def _sum(space: Space) -> Para:
    """`add`, taking each sequence wire alone, because their lengths may differ."""
    if not any(isinstance(wire, Seq) for wire in space):
        return add(space)
    wiring = Wiring(space @ space)
    sums: list[int] = []
    for i, wire in enumerate(space):
        plus = each(add(wire.item)) if isinstance(wire, Seq) else add(wire)
        sums.extend(wiring.add(plus, *wiring.inputs[i :: len(space)]))
    return Para.of(wiring.finish(*sums).graph)
