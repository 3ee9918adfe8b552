"""How a gradient becomes a step. An optimiser's state is part of P.

The named ones follow PyTorch's formulas and defaults. They are written out here, not taken from
Optax, so that the layout of their state in a model file stays the same.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from ._base.arrays import Array, Tree, namespace
from ._base.registry import saveable
from ._base.settings import Settings, real_number

__all__ = ["SGD", "Adam", "Optimizer", "StepSize", "as_optimizer", "as_step"]

StepSize: TypeAlias = float | Callable[[Array], Array]

#: Step counts stop here rather than overflow.
LAST_COUNT = 2**31 - 2


class Optimizer(Settings):
    """Turns gradients into steps. `step` is a size or a schedule."""

    usual_step: float | None
    #: Whether it may couple coordinates, and so acts on all that L was applied to at once.
    couples: bool = False

    def init(self, weights: Tree, step: StepSize | None) -> Tree:
        raise NotImplementedError

    def update(
        self, gradient: Tree, state: Tree, weights: Tree, step: StepSize | None
    ) -> tuple[Tree, Tree]:
        """What to add to the weights, and the optimiser's new state."""
        raise NotImplementedError

    def flaw(self, state: Tree) -> str | None:
        """Why no steps could have led to this state, as a phrase to follow "has"."""
        return f"a count of {state['count']} steps" if state.get("count", 0) < 0 else None


def _zeros(weights: Tree) -> Tree:
    return jax.tree.map(lambda w: namespace(w).zeros_like(w), weights)


def _advance(state: Tree, weights: Tree, step: Any) -> tuple[Any, Array, Tree]:
    """This step's size, the steps taken before it, and the state with one more counted."""
    if "count" not in state:
        return step, None, dict(state)
    dtype = jnp.result_type(np.float32, *jax.tree.leaves(weights))
    taken = jnp.asarray(state["count"], dtype)
    size = jnp.asarray(step(taken), dtype) if callable(step) else step
    return size, taken, {**state, "count": jnp.minimum(state["count"] + 1, LAST_COUNT)}


@saveable("optimizer.sgd")
@dataclass(frozen=True)
class SGD(Optimizer):
    """p - ε∇E, the paper's update; with `momentum` μ, v ← μv + ∇E and p - εv."""

    momentum: float = 0.0
    usual_step = 0.01

    def __post_init__(self) -> None:
        object.__setattr__(self, "momentum", real_number(self.momentum, "momentum", below=1))

    def init(self, weights: Tree, step: StepSize | None) -> Tree:
        state = {"count": np.zeros((), np.int32)} if callable(step) else {}
        return {**state, "velocity": _zeros(weights)} if self.momentum else state

    def update(
        self, gradient: Tree, state: Tree, weights: Tree, step: StepSize | None
    ) -> tuple[Tree, Tree]:
        size, _, state = _advance(state, weights, step)
        if self.momentum:
            gradient = jax.tree.map(lambda v, g: self.momentum * v + g, state["velocity"], gradient)
            state["velocity"] = gradient
        return jax.tree.map(lambda g: -size * g, gradient), state


@saveable("optimizer.adam")
@dataclass(frozen=True)
class Adam(Optimizer):
    """Adam (Kingma and Ba); with `decay`, AdamW (Loshchilov and Hutter)."""

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    decay: float = 0.0
    usual_step = 1e-3

    def __post_init__(self) -> None:
        for name, below in (("beta1", 1), ("beta2", 1), ("epsilon", np.inf), ("decay", np.inf)):
            object.__setattr__(self, name, real_number(getattr(self, name), name, below=below))

    def init(self, weights: Tree, step: StepSize | None) -> Tree:
        return {"count": np.zeros((), np.int32), "mean": _zeros(weights), "square": _zeros(weights)}

    def update(
        self, gradient: Tree, state: Tree, weights: Tree, step: StepSize | None
    ) -> tuple[Tree, Tree]:
        size, taken, state = _advance(state, weights, step)
        b1, b2 = self.beta1, self.beta2
        mean = jax.tree.map(lambda m, g: b1 * m + (1 - b1) * g, state["mean"], gradient)
        square = jax.tree.map(lambda v, g: b2 * v + (1 - b2) * g * g, state["square"], gradient)
        # 1 - βᵗ, without the cancellation that costs float32 four digits.
        bias1, bias2 = (-jnp.expm1((taken + 1) * math.log(b)) if b else 1.0 for b in (b1, b2))
        rate, spread = size / bias1, 1 / jnp.sqrt(bias2)

        def move(w: Array, m: Array, v: Array) -> Array:
            delta = -rate * m / (jnp.sqrt(v) * spread + self.epsilon)
            return delta - size * self.decay * w if self.decay else delta

        return jax.tree.map(move, weights, mean, square), {**state, "mean": mean, "square": square}


@saveable("optimizer.optax")
@dataclass(frozen=True)
class Optax(Optimizer):
    """Any Optax transformation."""

    transformation: Any
    usual_step = None
    couples = True

    def init(self, weights: Tree, step: StepSize | None) -> Tree:
        return self.transformation.init(weights)

    def update(
        self, gradient: Tree, state: Tree, weights: Tree, step: StepSize | None
    ) -> tuple[Tree, Tree]:
        delta, state = self.transformation.update(gradient, state, weights)
        return delta, state


NAMED: dict[str, Optimizer] = {
    "sgd": SGD(),
    "momentum": SGD(momentum=0.9),
    "adam": Adam(),
    "adamw": Adam(decay=0.01),
}


def as_optimizer(optimizer: Any) -> Optimizer:
    if isinstance(optimizer, Optimizer):
        return optimizer
    if isinstance(optimizer, str) and optimizer in NAMED:
        return NAMED[optimizer]
    if hasattr(optimizer, "init") and hasattr(optimizer, "update"):
        return Optax(optimizer)
    raise ValueError(
        f"unknown optimizer {optimizer!r}; use one of {', '.join(NAMED)}, "
        "or an Optax transformation"
    )


def as_step(step: Any, optimizer: Optimizer) -> StepSize | None:
    if step is None:
        return optimizer.usual_step
    if optimizer.usual_step is None:
        raise ValueError("an Optax transformation has its own step size; leave `step` out")
    return step if callable(step) else real_number(step, "step")
