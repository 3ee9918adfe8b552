"""The functor I: NNet → Para (Proposition 4.2), which extends to IDAG (Section 7.3)."""

from collections.abc import Callable
from dataclasses import dataclass

from .._base.activations import activation_name
from .._base.arrays import Array
from .._base.initial import check_scheme
from .._base.registry import pickled_as
from .._diagram.builder import Builder
from .._diagram.spaces import R
from .graph_function import GraphFunction
from .idag import IDAG
from .layers import Activation, Dense, SparseAffine
from .neurons import to_layers
from .nnet import NNet
from .para import Para


@pickled_as("Implementation")
@dataclass(frozen=True)
class Implementation:
    """The functor NNet → Para of an activation σ (Proposition 4.2). It takes an IDAG too.

    Each layer becomes an affine map and σ. Its parameter lists the weights by target and then by
    source, and then the biases. `init` is as for `para.dense`.

    Args:
        activation: σ, by name or as a function of one number.
        init: How the first weights are drawn.

    Examples:
        >>> import paralearn as plr
        >>> plr.Implementation("tanh")(plr.NNet.full(2, 3, 1))
        <Para R(2) -> R(1): dense, tanh, dense_2, tanh_2>
    """

    activation: str | Callable[[Array], Array]
    init: str = "glorot"

    def __post_init__(self) -> None:
        activation_name(self.activation)
        check_scheme(self.init)

    def __call__(self, net: NNet | IDAG) -> Para:
        if isinstance(net, IDAG):
            # A network's graph becomes its layers again, which every back end and rule sees into.
            if (layers := to_layers(net.multigraph)) is None:
                return Para.of(GraphFunction(net.multigraph, self.activation, self.init))
            net = NNet(net.dom, net.cod, tuple(layers))
        if not isinstance(net, NNet):
            raise TypeError(f"Implementation takes an NNet or an IDAG; got {net!r}")
        builder = Builder(R(net.dom))
        wires = builder.inputs
        for layer in net.layers:
            full = layer.edges is None and len(layer)
            affine = Dense(layer.n, layer.m, self.init) if full else SparseAffine(layer, self.init)
            sigma = Activation(self.activation, R(layer.m), activation_name(self.activation))
            wires = builder.box(sigma, builder.box(affine, wires))
        return Para.of(builder.finish(wires))
