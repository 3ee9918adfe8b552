"""The last part under direct feedback, which sends the output's slope to every hidden wire."""

import itertools
from typing import Any

import numpy as np

from ...._base.arrays import Tree
from ....rules._direct import Broadcast
from ..buffers import Buffer, Lines
from ..forms import Lined, laid_out
from ..operation import Operation, Planned, Slopes, runs
from ..products import Written, as_grid, multiply, strips
from ..use import Use
from .dense import line_forward


@runs(Broadcast)
class Send(Operation):
    def __init__(self, box: Any, lanes: int) -> None:
        super().__init__(box, lanes)
        self.n = box.cod.size
        self._blocks = [Lined((self.n + -self.n % 4, wire.size), lanes) for wire in box.hidden]

    def fixed(self, state: Tree, dtype: np.dtype[Any]) -> dict[str, np.ndarray]:
        ends = list(itertools.accumulate(wire.size for wire in self.box.hidden))
        blocks = np.split(np.pad(state["B"], [(0, -self.n % 4), (0, 0)]), ends[:-1], axis=1)
        pairs = enumerate(zip(self._blocks, blocks, strict=True))
        return {str(i): laid_out(form, block, dtype) for i, (form, block) in pairs}

    def plan(self, use: Use, *inputs: Buffer) -> Planned:
        work, count = use.work, len(self.box.cod)

        def send(slope: Buffer, i: int) -> Buffer:
            form, back = self._blocks[i], work.buffer(self._blocks[i].width)
            to, block = Written(back.first_line), Lines(use.fixed(str(i)), form.stride, self.n, 0)
            if work.rows == 1:
                for span in strips(back.width, self.lanes, 4):
                    work.by_rows(line_forward, to, slope.start, block, *span)
                return back
            for call in multiply(to, back.stride, as_grid(slope), block, back.width, work.dtype):
                work.by_rows(call.kernel, *call.arguments)
            return back

        def backward(*slopes: Buffer | None) -> Slopes:
            given = [s or work.buffer(w.size) for s, w in zip(slopes, self.box.cod, strict=True)]
            flat = work.laid(given[0]) if count == 1 else work.recut(given, [self.n])[0]
            wanted = enumerate(use.requests[count:])
            return [*slopes, *(send(flat, i) if wants else None for i, wants in wanted)]

        return inputs[:count], backward
