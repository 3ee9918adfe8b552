"""Recurrent cells R(n) @ R(m) → R(m) @ R(m), whose output is their new state."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np

from ..protocol import (
    Array,
    Batch,
    Batches,
    Function,
    Para,
    R,
    Tree,
    Whole,
    copy,
    draw_weights,
    identity,
    saveable,
    shapes,
)
from . import _linear
from ._linear import dense


def elman(n: int, m: int, activation: str | Callable[[Array], Array] = "tanh") -> Para:
    """The recurrent cell h ← σ([a, h] @ W + b) (Elman, 1990).

    Args:
        n: The size of one step's input.
        m: The size of the state h.
        activation: σ, as for `activation`.

    Returns:
        A Para `R(n) @ R(m) → R(m) @ R(m)`, whose output is its new state. Trace it over `R(m)`.

    Examples:
        >>> from paralearn import R, para
        >>> para.delayed_trace(para.elman(3, 8), R(8)).cod
        Seq(R(8))
    """
    sums = identity(R(n) @ R(m)) >> dense(n + m, m, name="elman")
    return Para.of((sums >> _linear.activation(activation, R(m)) >> copy(R(m))).graph)


@saveable("para.gru")
@dataclass(frozen=True)
class GRU(Function):
    """The columns of W and U, and the entries of b, are those of r, then z, then the candidate."""

    n: Annotated[int, Whole(1, what="a GRU's inputs")]
    m: Annotated[int, Whole(1, what="a GRU's state size")]
    name: str = "gru"

    def derive(self) -> dict[str, Any]:
        return {"dom": R(self.n) @ R(self.m), "cod": R(self.m)}

    def init(self, seed: int) -> Tree:
        n, m = self.n, self.m
        weights = draw_weights(seed, (n + m, 3 * m), "glorot", n + m, m)
        biases = np.zeros(4 * m, np.float32)
        return {"W": weights[:n], "U": weights[n:], "b": biases[m:], "c": biases[:m]}

    def template(self) -> Tree:
        n, m = self.n, self.m
        return shapes(W=(n, 3 * m), U=(m, 3 * m), b=(3 * m,), c=(m,))

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        (a, h), m = inputs, self.m
        given, kept = a @ state["W"] + state["b"], h @ state["U"]
        reset, keep = jnp.split(jax.nn.sigmoid(given[:, : 2 * m] + kept[:, : 2 * m]), 2, axis=1)
        candidate = jnp.tanh(given[:, 2 * m :] + reset * (kept[:, 2 * m :] + state["c"]))
        return (candidate + keep * (h - candidate),)


def gru(n: int, m: int, *, name: str = "gru") -> Para:
    """A gated recurrent unit (Cho et al., 2014), with PyTorch's formula.

    r and z are sigmoid(a @ W + h @ U + b), each with its own columns, and the new state is
    z * h + (1 - z) * tanh(a @ W + b + r * (h @ U + c)).

    Args:
        n: The size of one step's input.
        m: The size of the state h.

    Returns:
        A Para `R(n) @ R(m) → R(m) @ R(m)`, whose output is its new state. Trace it over `R(m)`.

    Examples:
        >>> from paralearn import R, para
        >>> para.delayed_trace(para.gru(3, 8), R(8)).dom
        Seq(R(3))
    """
    return Para.of(GRU(n, m, name)) >> copy(R(m))
