"""Dense layers, laid out for the faster of XLA's two matrix products on the CPU.

That one takes no transposed left operand, which is just what a weight's gradient has.
"""

import dataclasses
from dataclasses import dataclass

import jax

from ..._base.arrays import Array, Tree
from ..._category.gradient import Gradient
from ..._category.layers import Dense
from ..._diagram.boxes import Batch, Box
from ..._diagram.graph import Graph
from ..._diagram.values import Batches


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
        if type(box) is not Gradient or type(box.function) is not Dense:
            return box
        return dataclasses.replace(box, function=_Dense(*dataclasses.astuple(box.function)))

    return graph.map(image)
