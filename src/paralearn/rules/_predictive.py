"""Predictive coding."""

from dataclasses import dataclass
from typing import Annotated

import jax
import jax.numpy as jnp

from ..protocol import Array, Batches, Positive, Tree, Whole, row_sums, saveable, weighted
from ._network import Network, NetworkRule

Wires = tuple[Array, ...]

_ITERATIONS_FOR_EACH_WIRE = 10
_FIRST_RATE = 0.5


@saveable("rule.predictive_coding")
@dataclass(frozen=True, kw_only=True, repr=False)
class PredictiveCoding(NetworkRule):
    """Predictive coding (Whittington and Bogacz, 2017): wires settle, and layers learn locally.

    Each hidden wire starts at its forward value. The wires then descend an energy: half the
    squared distance of each from what its layer predicts, plus `nudge` times the output's error.
    Each layer is given the gradient of its own term, divided by `nudge`. With settled wires, that
    tends to backpropagation's gradient as `nudge` falls to 0.

    Each row sets its own rate of descent, by the rule of Barzilai and Borwein (1988).

    With a list of errors, or in front of another gradient learner, the error's slope is held at its
    forward value while the wires settle. A `nudge` below about 0.01 needs float64.

    Args:
        nudge: How hard the error pulls on the wires.
        iterations: Steps of descent in each step of learning. None is 10 for each hidden wire on
            the longest path. The error moves back by one hidden wire in each.

    Examples:
        >>> import paralearn as plr
        >>> f = plr.rules.PredictiveCoding(1.0, nudge=1.0)(plr.para.scale() >> plr.para.scale())
        >>> f.to_vector(f.update(f.from_vector([1.0, 1.0]), [1.0], [3.0]))  # The wire settles at 2.
        array([2., 3.], dtype=float32)
    """

    nudge: Annotated[float, Positive(what="nudge")] = 0.1
    iterations: Annotated[int | None, Whole(1, 10**6, what="iterations")] = None
    uses_weights = True

    def learn(self, network: Network) -> tuple[Tree, Batches]:
        count = self.iterations or _ITERATIONS_FOR_EACH_WIRE * network.depth
        if count < network.depth:
            raise ValueError(
                f"with iterations={count} the error cannot cross {network.depth} hidden wires, so "
                "the first layers would never learn"
            )

        def slopes(hidden: Wires) -> tuple[Tree, Batches, Wires]:
            """The energy's slopes, divided by the nudge."""
            outputs, predictions = network.run(hidden)
            misses = [(p - h) / self.nudge for p, h in zip(predictions, hidden, strict=True)]
            gradient, request, back = network.pull(hidden, network.slopes_at(outputs), misses)
            return gradient, request, tuple(map(jnp.subtract, back, misses))

        def descend(_: int, last: tuple[Wires, Wires, Array]) -> tuple[Wires, Wires, Array]:
            hidden, before, rate = last
            slope = slopes(hidden)[2]
            # The last move was `rate` times `before`. Take the rate that best explains its effect.
            change = tuple(map(jnp.subtract, before, slope))
            along, size = _dot(before, change), _dot(change, change)
            known = (along > 0) & (size > 0)
            rate = jnp.minimum(rate * jnp.where(known, along / jnp.where(known, size, 1), 2), 1)
            return tuple(map(jnp.subtract, hidden, weighted(slope, self.nudge * rate))), slope, rate

        hidden = network.hidden
        if hidden:
            rate = jnp.full(network.batch.rows, _FIRST_RATE / 2, network.batch.dtype)
            start = hidden, tuple(map(jnp.zeros_like, hidden)), rate
            hidden = jax.lax.fori_loop(0, count, descend, start)[0]
        return slopes(hidden)[:2]


def _dot(first: Wires, second: Wires) -> Array:
    return jnp.asarray(sum(row_sums(a * b) for a, b in zip(first, second, strict=True)))
