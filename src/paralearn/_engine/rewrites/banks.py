"""One gradient learner made of many, whose like states are stacked in banks."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..._base.arrays import Array, Tree, to_host
from ..._base.states import conform_state
from ..._category.gradient import Gradient
from ..._diagram.boxes import Function
from ..._diagram.error import Quadratic
from ...optimizers import SGD


class Bank(NamedTuple):
    """The parts called `keys`, which all learn as `part` does."""

    part: Gradient
    frozen: bool
    keys: Sequence[str]


@dataclass(frozen=True, eq=False)
class Banked(Gradient):
    """Its function takes each bank's stacked weights, and its outputs must receive bare slopes.

    Each member keeps an optimiser state of its own, so no optimiser sees more than it did.
    """

    banks: tuple[Bank, ...] = ()
    __hash__ = object.__hash__

    @staticmethod
    def of(function: Function, banks: Sequence[Bank]) -> "Banked":
        return Banked(function, None, SGD(), Quadratic(), None, tuple(banks))

    def __eq__(self, other: object) -> bool:
        return self is other

    def weights(self, state: Tree) -> Tree:
        return tuple(own["weights"] for own in state or ())

    def apply(self, state: Tree, changes: Sequence[Tree]) -> Tree:
        return tuple(
            own if bank.frozen else jax.vmap(functools.partial(_apply, bank.part))(own, change)
            for bank, own, change in zip(self.banks, state, changes[0], strict=True)
        )

    @property
    def keys(self) -> list[str]:
        return [key for bank in self.banks for key in bank.keys]

    def pack(self, states: Sequence[Tree]) -> Tree:
        rest = iter(states)
        return tuple(jax.tree.map(_stack, *(next(rest) for _ in bank.keys)) for bank in self.banks)

    def unpack(self, state: Tree) -> list[Tree]:
        states: list[Tree] = []
        for bank, own in zip(self.banks, to_host(state), strict=True):
            leaves, structure = jax.tree.flatten(own)
            rows = ([leaf[i, ...] for leaf in leaves] for i in range(len(bank.keys)))
            states.extend(jax.tree.unflatten(structure, row) for row in rows)
        return states


def _apply(part: Gradient, state: Tree, change: Tree) -> Tree:
    return conform_state(state, part.apply(state, [change]))


def _stack(*leaves: Any) -> Array:
    keys = not isinstance(leaves[0].dtype, np.dtype)
    return jnp.stack(leaves) if keys else np.array(leaves)
