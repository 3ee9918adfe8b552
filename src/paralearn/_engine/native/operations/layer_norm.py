"""Layer normalisation."""

from typing import Any

from ....para._layers import LayerNorm
from ..buffers import Buffer, Lines, PerRow
from ..forms import Lined
from ..language import Pointer, Variable, intrinsic, loop, total, where, zeros
from ..operation import Operation, Planned, Slopes, runs
from ..use import Use


def normalise(
    y: Lines, unit: Lines, scales: Pointer, x: Lines, gain: Pointer, bias: Pointer, epsilon: Pointer
) -> None:
    """`unit` keeps the standardised input, and `scales` one over each line's deviation."""
    dtype, share = x.start.dtype, 1 / x.width.astype(x.start.dtype)
    # Each pass takes all the lines, so that no line waits for its own sums.
    for line in loop(x.height):
        sums = Variable(zeros(dtype))
        for i in x.columns():
            sums += where(x.real(i), x.line(line).load(i), 0)
        scales[line] = total(sums.now()) * share
    for line in loop(x.height):
        mean, squares = scales[line], Variable(zeros(dtype))
        for i in x.columns():
            centred = where(x.real(i), x.line(line).load(i) - mean, 0)
            unit.line(line).store(i, centred)
            squares += centred * centred
        scales[line] = 1 / intrinsic("sqrt", total(squares.now()) * share + epsilon[0])
    for line in loop(x.height):
        scale = scales[line]
        for i in x.columns():
            standard = unit.line(line).load(i) * scale
            unit.line(line).store(i, standard)
            y.line(line).store(i, standard * gain.load(i) + bias.load(i))


def request(back: Lines, slope: Lines, unit: Lines, scales: Pointer, gain: Pointer) -> None:
    dtype, share = gain.dtype, 1 / unit.width.astype(gain.dtype)
    for line in loop(unit.height):
        sums, products = Variable(zeros(dtype)), Variable(zeros(dtype))
        for i in unit.columns():
            inner = slope.line(line).load(i) * gain.load(i)
            sums += inner
            products += inner * unit.line(line).load(i)
        mean, along, scale = total(sums.now()) * share, total(products.now()) * share, scales[line]
        for i in unit.columns():
            inner = slope.line(line).load(i) * gain.load(i) - mean - unit.line(line).load(i) * along
            back.line(line).store(i, where(unit.real(i), inner * scale, 0))


@runs(LayerNorm)
class Normalise(Operation):
    takes_feedback = True

    def __init__(self, box: Any, lanes: int) -> None:
        super().__init__(box, lanes)
        self.forms = dict.fromkeys("Wb", Lined(box.dom.shape[-1:], lanes))
        self.cost = 20 * box.cod.size / lanes + 40

    def plan(self, use: Use, *inputs: Buffer) -> Planned:
        work, x = use.work, use.work.laid(inputs[0], self.box.dom.shape[-1])
        y, unit = work.like(x), work.like(x)
        scales = PerRow(work.reserve(work.rows * x.lines), x.lines)
        settings = use.start("W"), use.start("b"), work.numbers(self.box.epsilon)
        work.by_rows(normalise, y, unit, scales, x, *settings, singly=work.is_wide(x))

        def backward(slope: Buffer) -> Slopes:
            slope, back = work.laid_like(slope, x), work.like(x) if use.requests[0] else None
            if back:
                given = back, slope, unit, scales, use.backward("W")
                work.by_rows(request, *given, singly=work.is_wide(x))
            if use.learns:
                use.weights["W"].learn_from_lines(slope, unit)
                use.weights["b"].learn_from_lines(slope)
            return [back]

        return [y], backward
