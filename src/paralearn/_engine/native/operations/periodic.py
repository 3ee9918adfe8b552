"""A learned scale for each input, followed by learned sines of the first few."""

from typing import Any

from ....tables import Periodic
from .. import moves
from ..buffers import Buffer, Lines
from ..forms import Lined
from ..formulas import FORMULAS
from ..language import Value
from ..operation import Operation, Planned, Slopes, runs
from ..use import Use


def _wave(x: Value, frequency: Value, phase: Value) -> Any:
    return FORMULAS["sin"](frequency * x + phase)


@runs(Periodic)
class Waves(Operation):
    def __init__(self, box: Any, lanes: int) -> None:
        super().__init__(box, lanes)
        end_to_end = Lined((box.waves, box.count), lanes, box.count)
        self.forms = {"scale": Lined((box.size,), lanes), "frequency": end_to_end}
        self.forms["phase"] = end_to_end
        self.cost = 40 * box.cod.size / lanes

    def plan(self, use: Use, *inputs: Buffer) -> Planned:
        work, box, x = use.work, self.box, use.work.laid(inputs[0])
        scale, frequency, phase = (Lines(own.start, 0, 1, 0) for own in use.weights.values())
        scaled, sizes = work.like(x), [box.size, box.waves * box.count]
        repeated, sines, cosines = (work.buffer(sizes[1]) for _ in range(3))
        work.pointwise(moves.multiplied, [scaled], [x, scale])
        work.move(work.stretches(repeated, 0, box.count), work.stretches(x), box.count, box.waves)
        work.pointwise(_wave, [sines, cosines], [repeated, frequency, phase])

        def backward(slope: Buffer) -> Slopes:
            direct, on_angles = work.recut([slope], sizes)
            work.pointwise(moves.multiplied, [on_angles], [on_angles, cosines])
            if use.learns:
                use.weights["scale"].learn_from_lines(direct, x)
                use.weights["frequency"].learn_from_lines(on_angles, repeated)
                use.weights["phase"].learn_from_lines(on_angles)
            if not use.requests[0]:
                return [None]
            work.pointwise(moves.multiplied, [cosines], [on_angles, frequency])
            back, through = work.like(x), work.like(x)
            work.pointwise(moves.multiplied, [back], [direct, scale])
            folded = work.summed(work.recut([cosines], [box.count] * box.waves))
            work.move(work.stretches(through), work.stretches(folded), box.count)
            return [work.summed([back, through])]

        return work.recut([scaled, sines], [box.cod.size]), backward
