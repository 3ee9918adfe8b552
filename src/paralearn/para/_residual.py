"""Skip connections, from the bimonoid (Proposition 5.1)."""

from ..protocol import CompositionError, Para, Seq, Space, Wiring, add, copy, identity
from ._recurrent import each


def residual(f: Para, shortcut: Para | None = None) -> Para:
    """f(a) + a, which is `copy >> (f @ identity) >> add`; or f(a) + shortcut(a)."""
    for piece in (f, f if shortcut is None else shortcut):
        if not isinstance(piece, Para):
            raise TypeError(f"residual takes a Para; apply a rule afterwards. Got {piece!r}")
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
