"""The boxes that copy, add, join, split and reshape."""

from dataclasses import replace
from typing import Any

from ...._category.bimonoid import Add, Copy
from ...._diagram.boxes import Regroup
from ...._diagram.spaces import R
from ....para._layers import Reshape
from ....rules._direct import Tap
from ..buffers import Buffer
from ..operation import Declined, Operation, Planned, Slopes, runs
from ..use import Use


@runs(Copy, Tap)
class Share(Operation):
    """The copies are one buffer."""

    def plan(self, use: Use, *inputs: Any) -> Planned:
        shared = [replace(x, spare=False) if isinstance(x, Buffer) else x for x in inputs]

        def backward(*slopes: Buffer | None) -> Slopes:
            terms = [list(filter(None, slopes[i :: len(inputs)])) for i in range(len(inputs))]
            wanted = zip(terms, use.requests, strict=True)
            return [use.work.summed(own) if own and wants else None for own, wants in wanted]

        return shared * (len(self.box.cod) // max(1, len(inputs))), backward


@runs(Add)
class Sum(Operation):
    def plan(self, use: Use, *inputs: Buffer) -> Planned:
        work, wires = use.work, self.box.cod.wires
        sums = [
            work.summed(inputs[i :: len(wires)]) if inputs else work.buffer(wire.size)
            for i, wire in enumerate(wires)
        ]
        return sums, lambda *slopes: slopes * self.box.count


@runs(Regroup)
class Recut(Operation):
    def plan(self, use: Use, *inputs: Buffer) -> Planned:
        work, dom, cod = use.work, self.box.dom, self.box.cod

        def backward(*slopes: Buffer | None) -> Slopes:
            given = [slope or work.buffer(w.size) for slope, w in zip(slopes, cod, strict=True)]
            return work.recut(given, [wire.size for wire in dom])

        return work.recut(inputs, [wire.size for wire in cod]), backward


@runs(Reshape)
class Same(Operation):
    """Each reader asks for the lines that it needs."""

    def __init__(self, box: Any, lanes: int) -> None:
        super().__init__(box, lanes)
        if type(box.dom) is not R:
            raise Declined("does not act on a real array")
        self.cost = 0

    def plan(self, use: Use, *inputs: Buffer) -> Planned:
        return inputs, lambda slope: [slope]
