"""One gradient learner made of many, whose like states are stacked."""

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
from ..._diagram.boxes import Batch, Function
from ..._diagram.error import Quadratic
from ..._diagram.values import Batches
from ...optimizers import SGD


class Stack(NamedTuple):
    """The parts called `keys`, which all learn as `part` does."""

    part: Gradient
    frozen: bool
    keys: Sequence[str]


@dataclass(frozen=True, eq=False)
class Stacked(Gradient):
    """Its function takes each stack's weights, under the first of that stack's keys.

    Its outputs must receive bare slopes. Each member keeps an optimiser state of its own, so no
    optimiser sees more than it did.
    """

    stacks: tuple[Stack, ...] = ()
    backpropagates = True
    __hash__ = object.__hash__

    @staticmethod
    def of(function: Function, stacks: Sequence[Stack]) -> "Stacked":
        return Stacked(function, None, SGD(), Quadratic(), None, tuple(stacks))

    def __eq__(self, other: object) -> bool:
        return self is other

    def _members(self, state: Tree) -> list[tuple[str, Stack, Tree]]:
        return [(s.keys[0], s, own) for s, own in zip(self.stacks, state or (), strict=True)]

    def weights(self, state: Tree) -> Tree:
        return {name: own["weights"] for name, _, own in self._members(state)}

    def next_buffers(self, state: Tree, inputs: Batches, batch: Batch) -> Tree:
        return self.function.next_buffers(self.weights(state), inputs, batch.told(self.function))

    def with_buffers(self, state: Tree, proposals: Sequence[Tree]) -> Tree:
        new = self.function.with_buffers(self.weights(state), proposals)
        return tuple({**own, "weights": new[name]} for name, _, own in self._members(state))

    def apply(self, state: Tree, changes: Sequence[Tree]) -> Tree:
        return tuple(
            own if s.frozen else jax.vmap(functools.partial(_apply, s.part))(own, changes[0][name])
            for name, s, own in self._members(state)
        )

    @property
    def keys(self) -> list[str]:
        return [key for stack in self.stacks for key in stack.keys]

    def pack(self, states: Sequence[Tree]) -> Tree:
        rest = iter(states)
        return tuple(jax.tree.map(_stack, *(next(rest) for _ in s.keys)) for s in self.stacks)

    def unpack(self, state: Tree) -> list[Tree]:
        states: list[Tree] = []
        for _, stack, own in self._members(to_host(state)):
            leaves, structure = jax.tree.flatten(own)
            rows = ([leaf[i, ...] for leaf in leaves] for i in range(len(stack.keys)))
            states.extend(jax.tree.unflatten(structure, row) for row in rows)
        return states


def _apply(part: Gradient, state: Tree, change: Tree) -> Tree:
    return conform_state(state, part.apply(state, [change]))


def _stack(*leaves: Any) -> Array:
    keys = not isinstance(leaves[0].dtype, np.dtype)
    return jnp.stack(leaves) if keys else np.array(leaves)
