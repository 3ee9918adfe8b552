"""Dense layers, laid out for the faster of XLA's two matrix products on the CPU.

That one takes no transposed left operand, which is just what a weight's gradient has.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any

import jax

from ..._base.arrays import Array, Tree
from ..._category.layers import Dense
from ..._diagram.boxes import Batch, Box
from ..._diagram.graph import Graph
from ..._diagram.values import Batches
from ..stock import is_stock


@jax.custom_vjp
def _product(x: Array, weights: Array) -> Array:
    return x @ weights


def _pull(residual: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    x, weights = residual
    # The barrier stops XLA from folding the transposition back into the product.
    return slope @ weights.T, jax.lax.optimization_barrier(x.T) @ slope


_product.defvjp(lambda x, weights: (x @ weights, (x, weights)), _pull)


@dataclass(frozen=True)
class _Dense(Dense):
    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        if batch.rows == 1:
            return super().implement(state, inputs, batch)
        return (_product(inputs[0], state["W"]) + state["b"],)


def lay_out_products(graph: Graph) -> Graph:
    def image(box: Box) -> Box:
        # A rule of one's own might differentiate forward, which `_product` cannot do.
        part: Any = box
        if type(part.trains) is not Dense or not is_stock(getattr(part, "rule", part)):
            return box
        laid: Box = dataclasses.replace(part, function=_Dense(*dataclasses.astuple(part.trains)))
        return laid

    return graph.map(image)
