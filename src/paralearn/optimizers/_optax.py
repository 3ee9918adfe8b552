"""Optax transformations, which are recognised without importing Optax."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from .._base.arrays import Array, Tree
from .._base.registry import saveable
from .._base.states import mismatch
from ._optimizer import LAST_COUNT, LATER, NOTHING, Optimizer, StepSize


@saveable("optimizer.optax")
@dataclass(frozen=True)
class Optax(Optimizer):
    """An Optax transformation that needs only gradients and weights."""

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

    def objection(self, weights: Tree) -> str | None:
        try:
            state = jax.eval_shape(lambda weights: self.init(weights, None), weights)
            if _inside(state, "steps_since_sync", "fast_state"):
                return "it keeps two sets of weights, and a part has one"
            delta, _ = jax.eval_shape(lambda w, s: self.update(w, s, w, None), weights, state)
            jax.eval_shape(self.shift, state, weights)
        except Exception as error:
            reason = str(error).split("\n")[0][:200]
            if needs := re.findall(r"\b(?:(?:value|grad|obj)_fn\b|(?:value|grad)(?='))", reason):
                return f"it needs the loss ({', '.join(needs)}), and a part has only its gradient"
            return f"it fails on a gradient and weights alone: {reason}"
        if problem := mismatch(delta, weights):
            return f"it needs more than one gradient for the whole batch: its step {problem:.100}"
        return None

    def shift(self, state: Tree, weights: Tree) -> Tree:
        def toward(other: Tree, share: Any) -> Tree:
            return jax.tree.map(lambda w, o: share * (o - w), weights, other)

        if free := _inside(state, "b1", "weight_sum", "z"):
            # Schedule-free training happens at b1·x + (1 - b1)·z, and x is the model.
            return toward(free[0].z, 1 - 1 / free[0].b1)
        if sharp := _inside(state, "steps_since_sync", "adv_state", "cache"):
            # Between its real steps, SAM stands at weights that are worse on purpose.
            return toward(sharp[0].cache, 1)
        return None

    def ended(self, state: Tree, weights: Tree, step: StepSize | None) -> int | None:
        clocks = [s for s in _inside(state, "count") if "Schedule" in type(s).__name__]
        taken = max((int(clock.count) for clock in clocks), default=0)
        if not taken:
            return None
        # The schedule is hidden in a closure, so see whether it moves anything at other times.
        counts = [*(min(int(taken * later), LAST_COUNT) for later in LATER), taken // 2, 1, 0]
        weights = weights if jax.tree.leaves(weights) else jnp.ones((2, 2))
        moves = (_longest_step(self, weights, count) > NOTHING for count in counts)
        try:
            return taken if next((i for i, m in enumerate(moves) if m), 0) >= len(LATER) else None
        except Exception:  # It suits only the weights of all its parts together.
            return None


def _inside(state: Tree, *fields: str) -> list[Any]:
    """The named tuples in an Optax state that have these fields."""

    def wanted(node: Any) -> bool:
        return set(fields).issubset(getattr(node, "_fields", ()))

    found = list(filter(wanted, jax.tree.leaves(state, is_leaf=wanted)))
    return found + [inner for node in found for inner in _inside(tuple(node), *fields)]


@functools.partial(jax.jit, static_argnums=0)
def _longest_step(optimizer: Optimizer, weights: Tree, count: int) -> Array:
    def wind(path: Sequence[Any], leaf: Array) -> Array:
        return jnp.full_like(leaf, count) if getattr(path[-1], "name", "") == "count" else leaf

    ones = jax.tree.map(jnp.ones_like, weights)
    state, longest = jax.tree.map_with_path(wind, optimizer.init(ones, None)), jnp.zeros(())
    for step in jax.tree.leaves(optimizer.update(ones, state, ones, None)[0]):
        longest = jnp.maximum(longest, abs(step).max(initial=0))
    return longest
