"""A fixed matrix, such as the one that adds up a row's embeddings: a dense layer's kernels."""

from types import SimpleNamespace
from typing import Any, cast

from ....para._linear import Linear
from ..buffers import Buffer
from ..forms import laid_out
from ..operation import Declined, Planned, runs
from ..routes import Way
from ..use import Use
from .dense import Layer


@runs(Linear)
class FixedLayer(Layer):
    takes_feedback = False

    def __init__(self, box: Any, lanes: int) -> None:
        if not box.matrix.size:
            raise Declined("has an empty matrix")
        super().__init__(SimpleNamespace(dom=box.dom, cod=box.cod, template=dict), lanes)
        self.box, self._form = box, self.forms.pop("W")

    def plan(self, use: Use, *inputs: Buffer) -> Planned:
        matrix = use.work.constant(laid_out(self._form, self.box.matrix, use.work.dtype))
        frozen = SimpleNamespace(
            work=use.work,
            requests=use.requests,
            learns=False,
            weights={"W": SimpleNamespace(start=matrix, cost=0)},
            start=lambda name: None,
            way=lambda name: Way(matrix),
            backward=lambda name: matrix,
        )
        return super().plan(cast(Use, frozen), *inputs)
