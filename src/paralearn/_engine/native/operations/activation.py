"""The named activations."""

from dataclasses import replace
from typing import Any

from ...._category.layers import Activation
from ...._diagram.spaces import R
from .. import moves
from ..buffers import Buffer
from ..formulas import FORMULAS
from ..operation import Declined, Operation, Planned, Slopes, runs
from ..use import Use


@runs(Activation)
class Activate(Operation):
    def __init__(self, box: Any, lanes: int) -> None:
        super().__init__(box, lanes)
        if not isinstance(box.function, str) or box.function not in FORMULAS:
            raise Declined("is not a named activation")
        if any(type(wire) is not R for wire in box.dom):
            raise Declined("does not act on real arrays")
        self.cost = 20 * box.cod.size / lanes

    def plan(self, use: Use, *inputs: Buffer) -> Planned:
        if self.box.function == "identity":
            return inputs, lambda *slopes: slopes
        work, formula = use.work, FORMULAS[self.box.function]
        outputs = [replace(x, spare=False) if x.spare else work.like(x) for x in inputs]
        derivatives = [work.like(x) if use.requests[i] else None for i, x in enumerate(inputs)]
        for x, y, derivative in zip(inputs, outputs, derivatives, strict=True):
            work.pointwise(formula, [y, derivative], [x])

        def backward(*slopes: Buffer | None) -> Slopes:
            for slope, own in zip(slopes, derivatives, strict=True):
                if slope and own:
                    work.pointwise(moves.multiplied, [own], [own, work.laid_like(slope, own)])
            return [slope and own for slope, own in zip(slopes, derivatives, strict=True)]

        return outputs, backward
