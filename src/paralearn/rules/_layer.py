"""What a rule sees of one box during one step."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax

from ..protocol import Array, Batch, Batches, Function, Tree, pull_back
from ._inside import linearise, of_numbers


@dataclass(frozen=True)
class Layer:
    """One box with trainable weights, on one batch.

    Attributes:
        function, weights: The box, and its parameter, with any buffers.
        state: The rule's own state for this box.
        inputs, outputs: Tuples with one array for each wire, and rows along the first axis.
        slopes: What came back on the outputs, as each row's slope of the error.
        batch: Its `rows`, `dtype` and any row `weights`.
        backward_weights: What the rule's method of that name gave, or else `weights`.

    Examples:
        >>> import paralearn as plr
        >>> class Hebb(plr.rules.Rule):
        ...     def gradient(self, layer):
        ...         return layer.gradient(tuple(-y for y in layer.outputs))
        >>> f = Hebb(0.5)(plr.para.scale())
        >>> f.to_vector(f.update(f.from_vector([1.0]), [2], [0])).tolist()  # w + ½ input × output
        [3.0]
    """

    function: Function
    weights: Tree
    state: Any
    inputs: Batches
    outputs: Batches
    slopes: Batches
    batch: Batch
    backward_weights: Tree = field(default=None, kw_only=True)
    size: Array | float | None = field(default=None, kw_only=True, repr=False)
    bits: Array | None = field(default=None, kw_only=True, repr=False)

    @property
    def step(self) -> Array | float:
        """The size of this step: the rule's `step`, or the value that its schedule has now."""
        if self.size is None:
            raise ValueError("its rule reads layer.step, but an Optax transformation hides that")
        return self.size

    @property
    def key(self) -> jax.Array:
        """A JAX random key, new at each step. It is saved with the model."""
        if self.bits is None:
            raise ValueError("its rule reads layer.key, so it must set uses_key = True")
        key: jax.Array = jax.random.wrap_key_data(jax.numpy.asarray(self.bits), impl="threefry2x32")
        return key

    def implement(self, weights: Tree, inputs: Batches) -> Batches:
        """The box's outputs. Where `weights` has None, the box's own are used."""
        return of_numbers(self.function, self.weights, self.batch)(weights, inputs)

    def transpose(self, weights: Tree, slopes: Batches | None = None) -> Batches:
        """The slopes carried back to the inputs, through these weights in place of the box's own.

        For a dense box this is `slopes @ weights["W"].T`. An activation inside the box keeps the
        derivative that it had in the forward pass.

        Args:
            weights: Shaped like the box's own.
            slopes: One for each output wire. By default, those that came back.

        Returns:
            A tuple with a slope for each input wire.
        """
        if slopes is None and weights is self.backward_weights and self.function.deep:
            return self._usual[1]
        return self._pull(weights, slopes)[1]

    def gradient(self, slopes: Batches | None = None) -> Tree:
        """The slopes carried to the weights, and averaged over rows by their weights.

        For a dense box's W this is `inputs.T @ slopes / rows`. Between the layers of a box that
        holds several, slopes pass through `backward_weights`.

        Args:
            slopes: One for each output wire. By default, those that came back.

        Returns:
            A pytree shaped like the trainable weights.
        """
        total, _ = self._usual if slopes is None else self._pull(self._inner, slopes)
        return jax.tree.map(lambda g: g / self.batch.rows, total)

    @property
    def _inner(self) -> Tree:
        steered = self.function.deep and self.backward_weights is not None
        return self.backward_weights if steered else self.weights

    @cached_property
    def _usual(self) -> tuple[Tree, Batches]:
        return self._pull(self._inner, None)

    def _pull(self, through: Tree, slopes: Batches | None) -> tuple[Tree, Batches]:
        _, pullback = linearise(self.function, self.weights, through, self.inputs, self.batch)
        slopes = self.slopes if slopes is None else tuple(slopes)
        total, back = pull_back(self.function, pullback, slopes, self.batch.weights)
        return total, tuple(back)
