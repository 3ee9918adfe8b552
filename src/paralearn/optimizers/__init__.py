"""How a gradient becomes a step. An optimiser's state is part of P.

The named ones follow PyTorch's formulas and defaults. They are written out here, not taken from
Optax, so that the layout of their state in a model file stays the same.
"""

from typing import Any

from .._base.settings import real_number
from ._optax import Optax
from ._optimizer import LAST_COUNT, Ascent, Coordinatewise, Optimizer, StepSize
from ._stock import SGD, AdaGrad, Adam

__all__ = [
    "LAST_COUNT",
    "SGD",
    "AdaGrad",
    "Adam",
    "Ascent",
    "Coordinatewise",
    "Optimizer",
    "StepSize",
    "as_optimizer",
    "as_step",
]

NAMED: dict[str, Optimizer] = {
    "sgd": SGD(),
    "momentum": SGD(momentum=0.9),
    "adam": Adam(),
    "adamw": Adam(decay=0.01),
    "adagrad": AdaGrad(),
}


def as_optimizer(optimizer: Any) -> Optimizer:
    """Read an optimiser given by name, as an Optax transformation, or as an `Optimizer`.

    Args:
        optimizer: Whatever `Backprop` takes as its `optimizer`.

    Returns:
        An `Optimizer`.

    Raises:
        ValueError: It is none of those.

    Examples:
        >>> import paralearn as plr
        >>> plr.optimizers.as_optimizer("momentum")
        SGD(momentum=0.9)
    """
    if isinstance(optimizer, Optimizer):
        return optimizer
    if isinstance(optimizer, str) and optimizer in NAMED:
        return NAMED[optimizer]
    if hasattr(optimizer, "init") and hasattr(optimizer, "update"):
        if isinstance(optimizer, type):
            raise ValueError(f"the optimizer {optimizer.__name__} is a class; call it first")
        return Optax(optimizer)
    raise ValueError(
        f"unknown optimizer {optimizer!r}; use one of {', '.join(NAMED)}, "
        "or an Optax transformation"
    )


def as_step(step: Any, optimizer: Optimizer) -> StepSize | None:
    """Read a step size or a schedule. None stands for the optimiser's usual step.

    Args:
        step: A number, a schedule or None.
        optimizer: What will take the step.

    Returns:
        A float or the schedule; or None, for an optimiser with a step size of its own.

    Raises:
        ValueError: The step is negative or not finite, or the optimiser has its own.

    Examples:
        >>> import paralearn as plr
        >>> plr.optimizers.as_step(None, plr.optimizers.Adam())
        0.001
    """
    if step is None:
        return optimizer.usual_step
    if optimizer.usual_step is None:
        raise ValueError("an Optax transformation has its own step size; leave `step` out")
    return step if callable(step) else real_number(step, "step")
