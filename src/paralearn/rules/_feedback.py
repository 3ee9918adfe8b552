"""Rules that send slopes back through weights other than the box's own."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from ..protocol import Array, Function, Tree, saveable
from ._layer import Layer
from ._rule import Rule


def random_weights(function: Function, seed: int) -> Tree:
    """Weights shaped and scaled like the box's own, which say nothing about them."""
    rng = np.random.default_rng([seed, 2])

    def choose(drawn: Array, again: Array) -> Array:
        drawn = np.asarray(drawn)
        if not drawn.size or not np.array_equal(drawn, again):
            return drawn
        # The box starts this array the same every time, so another start would be a copy.
        unit = rng.uniform(-1, 1, drawn.shape)
        if not drawn.any():
            spread = drawn.size / (drawn.shape[-1] if drawn.ndim > 1 else function.cod.size or 1)
            return unit * math.sqrt(3 / max(1, spread))
        if (drawn == drawn.flat[0]).all():  # A gain. It has one weight per unit, too few to align.
            return drawn * (1 + unit / 2)
        return unit * np.sqrt(3 * np.mean(drawn**2))

    starts = (function.trainable(function.init(s)) for s in (seed, int(rng.integers(2**31))))
    return jax.tree.map(choose, *starts)


def weight_shapes(function: Function) -> Tree:
    return function.trainable(function.template())


@saveable("rule.feedback_alignment")
class FeedbackAlignment(Rule):
    """Feedback alignment (Lillicrap et al., 2016): the request uses a fixed random B for Wᵀ.

    B has the shape of the box's weights, so it is sparse for a sparse box and a kernel for a
    convolution. It also acts between the layers inside a trace or a graph.

    A gain that starts constant, as in `layer_norm`, has feedback of the same sign. Tied layers
    share B. A frozen layer still sends slopes back through it.

    Examples:
        >>> import paralearn as plr
        >>> f = plr.rules.FeedbackAlignment(0.1)(plr.para.dense(3, 2))
        >>> f.init()["dense"]["rule"]["feedback"]["W"].shape
        (3, 2)
    """

    def init(self, function: Function, seed: int) -> Tree:
        return {"feedback": random_weights(function, seed)}

    def template(self, function: Function) -> Tree:
        return {"feedback": weight_shapes(function)}

    def backward_weights(self, layer: Layer) -> Tree:
        return layer.state["feedback"]


@saveable("rule.sign_symmetry")
class SignSymmetry(Rule):
    """Sign symmetry (Liao, Leibo and Poggio, 2016): the request uses sign(W)ᵀ for Wᵀ.

    The signs are scaled by one fixed number per array, the mean size of a starting weight, so
    that slopes neither grow nor fade with depth. It also acts inside a trace or a graph.

    Examples:
        >>> import paralearn as plr
        >>> f = plr.rules.SignSymmetry()(plr.para.scale())
        >>> small, large = (f.request(f.from_vector([w]), [0], [1]) for w in (0.1, 9.0))
        >>> bool(small == large)  # Only the weight's sign counts.
        True
    """

    def init(self, function: Function, seed: int) -> Tree:
        weights = random_weights(function, seed)
        return {"scale": jax.tree.map(lambda w: abs(w).sum() / max(1, w.size), weights)}

    def template(self, function: Function) -> Tree:
        return {"scale": jax.tree.map(lambda _: np.float32(0), weight_shapes(function))}

    def backward_weights(self, layer: Layer) -> Tree:
        numbers = layer.function.trainable(layer.weights)
        return jax.tree.map(lambda w, scale: scale * jnp.sign(w), numbers, layer.state["scale"])
