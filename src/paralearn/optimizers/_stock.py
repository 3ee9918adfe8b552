"""The optimisers that have names."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from .._base.registry import saveable
from .._base.settings import Real
from ._optimizer import Coordinatewise


@saveable("optimizer.sgd")
@dataclass(frozen=True)
class SGD(Coordinatewise):
    """p - ε∇E, the paper's update; with `momentum` μ, v ← μv + ∇E and p - εv.

    Args:
        momentum: μ, from 0 to under 1.

    Examples:
        >>> import paralearn as plr
        >>> f = plr.Backprop(0.5, optimizer=plr.optimizers.SGD(momentum=0.9))(plr.para.scale())
        >>> f.to_vector(f.update(f.from_vector([0.0]), [1], [4])).tolist()
        [2.0]
    """

    momentum: Annotated[float, Real(below=1, what="momentum")] = 0.0
    usual_step = 0.01

    def derive(self) -> dict[str, Any]:
        return {"moments": ("velocity",) if self.momentum else (), "idles": not self.momentum}

    def numbers(self, size: Any, taken: Any, xp: Any) -> tuple[Any, ...]:
        return size, self.momentum

    def formula(
        self, xp: Any, weight: Any, gradient: Any, moments: Sequence[Any], numbers: Sequence[Any]
    ) -> tuple[Any, tuple[Any, ...]]:
        size, momentum = numbers
        if not len(moments):
            return -size * gradient, ()
        velocity = momentum * moments[0] + gradient
        return -size * velocity, (velocity,)


@saveable("optimizer.adam")
@dataclass(frozen=True)
class Adam(Coordinatewise):
    """Adam (Kingma and Ba, 2015); with `decay`, AdamW (Loshchilov and Hutter, 2019).

    Args:
        beta1, beta2: How much of the gradient's running mean, and of its square's, a step keeps.
        epsilon: Added to the root of the latter before dividing by it.
        decay: Each step also takes this much of each weight away, times the step size.

    Examples:
        >>> import paralearn as plr
        >>> f = plr.Backprop(0.5, optimizer=plr.optimizers.Adam())(plr.para.scale())
        >>> p = f.update(f.from_vector([0.0]), [1], [100])  # The first step is always ε long.
        >>> round(f.to_vector(p).item(), 3)
        0.5
    """

    beta1: Annotated[float, Real(below=1, what="beta1")] = 0.9
    beta2: Annotated[float, Real(below=1, what="beta2")] = 0.999
    epsilon: Annotated[float, Real(what="epsilon")] = 1e-8
    decay: Annotated[float, Real(what="decay")] = 0.0
    usual_step = 1e-3
    moments = ("mean", "square")
    counts = True

    def numbers(self, size: Any, taken: Any, xp: Any) -> tuple[Any, ...]:
        b1, b2 = self.beta1, self.beta2
        # 1 - βᵗ, without the cancellation that costs float32 four digits.
        bias1, bias2 = (-xp.expm1((taken + 1) * math.log(b)) if b else 1.0 for b in (b1, b2))
        varying = size / bias1, 1 / xp.sqrt(bias2), size * self.decay
        return *varying, b1, 1 - b1, b2, 1 - b2, self.epsilon

    def formula(
        self, xp: Any, weight: Any, gradient: Any, moments: Sequence[Any], numbers: Sequence[Any]
    ) -> tuple[Any, tuple[Any, ...]]:
        rate, spread, decay, b1, rest1, b2, rest2, epsilon = numbers
        mean = b1 * moments[0] + rest1 * gradient
        square = b2 * moments[1] + rest2 * gradient * gradient
        return -rate * mean / (xp.sqrt(square) * spread + epsilon) - decay * weight, (mean, square)


@saveable("optimizer.adagrad")
@dataclass(frozen=True)
class AdaGrad(Coordinatewise):
    """AdaGrad (Duchi, Hazan and Singer, 2011): p - ε∇E / (√Σ∇E² + `epsilon`), over all steps.

    A weight that is seldom used keeps a long step, which suits sparse inputs.

    Args:
        epsilon: Keeps the divisor from 0.

    Examples:
        >>> import paralearn as plr
        >>> f = plr.Backprop(0.5, optimizer=plr.optimizers.AdaGrad())(plr.para.scale())
        >>> round(f.to_vector(f.update(f.from_vector([0.0]), [1], [100])).item(), 3)
        0.5
    """

    epsilon: Annotated[float, Real(1e-37, what="epsilon")] = 1e-10
    usual_step = 0.01
    moments = ("square",)
    idles = True

    def numbers(self, size: Any, taken: Any, xp: Any) -> tuple[Any, ...]:
        return size, self.epsilon

    def formula(
        self, xp: Any, weight: Any, gradient: Any, moments: Sequence[Any], numbers: Sequence[Any]
    ) -> tuple[Any, tuple[Any, ...]]:
        size, epsilon = numbers
        square = moments[0] + gradient * gradient
        return -size * gradient / (xp.sqrt(square) + epsilon), (square,)
