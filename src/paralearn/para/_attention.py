"""Multi-head self-attention (Vaswani et al., 2017).

Its two linear maps are ordinary dense boxes, so a rule that acts on each box reaches them.
"""

from dataclasses import dataclass
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np

from ..protocol import (
    Batch,
    Batches,
    Function,
    Instance,
    Padded,
    Para,
    R,
    Seq,
    Whole,
    masked,
    saveable,
)
from ._linear import dense

# A sequence's length is not known in advance, so its memory is reckoned at this many steps.
_USUAL_STEPS = 256


@saveable("para.attend")
@dataclass(frozen=True)
class Attend(Function):
    """softmax(q kᵀ / √size) v for each head, from each step's (q, k, v) side by side."""

    cod: R | Seq
    heads: Annotated[int, Whole(1, what="attention's heads")]
    causal: Annotated[bool, Instance(bool, "True or False", what="attention's causal")] = False
    name = "attend"
    stateless = True

    def derive(self) -> dict[str, Any]:
        space = self.cod
        sequence = isinstance(space, Seq) and space.item.is_vector
        if not sequence and not (isinstance(space, R) and len(space.shape) == 2):
            raise TypeError(f"attention needs R(steps, width) or Seq(R(width)); got {space!r}")
        *steps, width = space.shape
        if width % self.heads:
            raise ValueError(f"the width of {space} cannot be shared among {self.heads} heads")
        return {"dom": Seq(R(3 * width)) if sequence else R(*steps, 3 * width)}

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        (x,) = inputs
        values = jnp.asarray(x.values if isinstance(x, Padded) else x)
        rows, steps, _ = values.shape
        q, k, v = values.reshape(rows, steps, 3, self.heads, -1).transpose(2, 0, 3, 1, 4)
        scores = (q * q.shape[-1] ** -0.5) @ k.mT
        if self.causal:
            scores = jnp.where(np.tri(steps, dtype=bool)[None, None], scores, -np.inf)
        if isinstance(x, Padded):
            scores = jnp.where(x.mask[:, None, None], scores, -np.inf)
        mixed = (jax.nn.softmax(scores) @ v).swapaxes(1, 2).reshape(rows, steps, -1)
        return (Padded(masked(mixed, x.mask), x.lengths) if isinstance(x, Padded) else mixed,)

    def row_cost(self) -> int:
        pairs = _USUAL_STEPS if isinstance(self.cod, Seq) else self.cod.shape[0] ** 2
        return 2 * self.heads * pairs


def attention(space: R | Seq, heads: int, causal: bool = False, *, name: str = "attention") -> Para:
    """Multi-head self-attention: each step takes a learned mixture of the steps.

    It has the formula and the first weights of PyTorch's `MultiheadAttention`, and `to_vector`
    lists its numbers in the same order. It knows nothing of positions, so add those to its input.

    Args:
        space: `R(steps, width)`, or `Seq(R(width))`, whose padding no step attends to.
        heads: How many mixtures are taken, each of `width / heads` numbers.
        causal: Whether a step sees only itself and earlier steps.

    Returns:
        A Para `space → space`. It is a group with two dense parts: "inputs" makes the queries, keys
        and values, side by side, and "output" combines the heads.

    Raises:
        TypeError: `space` is neither of those.
        ValueError: `heads` does not divide the width.

    Examples:
        >>> from paralearn import R, para
        >>> p = para.attention(R(10, 32), 4, causal=True).init()
        >>> {name: state["W"].shape for name, state in p.items()}
        {'attention/inputs': (32, 96), 'attention/output': (32, 32)}
    """
    attend, width = Para.of(Attend(space, heads, causal)), space.shape[-1]
    first = dense(space, 3 * width, name="inputs")
    return (first >> attend >> dense(space, width, init="pytorch", name="output")).named(name)
