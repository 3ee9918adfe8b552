"""The public protocols for boxes: `Function` in Para, and `Part` in Learn.

Boxes are immutable and hold no state. Their methods work on batches, one per wire, and never
change their arguments. Equal boxes share compiled code, so frozen dataclasses suit them best.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from .arrays import Array, Tree, floats, is_float, join_flat, map_leaves
from .errors import Error
from .messages import Feedback, Message
from .registry import saveable
from .spaces import Space
from .values import Batches, join, split


class Batch(NamedTuple):
    """What a box is told about the batch it is given."""

    rows: int
    dtype: Any
    training: bool = False
    #: For a host part, how many requests it has made before from this same state, as in dreaming.
    repeat: int = 0


class Box:
    """What the boxes of Para and of Learn have in common."""

    dom: Space
    cod: Space
    name: str
    #: Whether P is trivial. Such a box has no entry in the parameters, and its state is None.
    stateless: bool = False
    #: Whether JAX can trace every method that takes a batch. The state is then a pytree of arrays
    #: whose shapes never change.
    traceable: bool = False
    #: Whether NaN on its inputs means a missing value.
    accepts_missing: bool = False
    #: The error that it reads on its outputs; None is each wire's own, quadratic on R(n).
    error: Error | None = None

    def init(self, seed: int) -> Any:
        """The first state."""
        if not self.stateless:
            raise NotImplementedError("a box with a state must define init")

    def implement(self, state: Any, inputs: Batches, batch: Batch) -> Batches:
        """The paper's I, on a batch."""
        raise NotImplementedError

    def to_vector(self, state: Any) -> Array:
        """The trainable numbers, flat. By default these are all the floats in the state."""
        return join_flat(floats(state))

    def from_vector(self, state: Any, vector: Array) -> Any:
        """`state` with other trainable numbers, in the precision of `vector`."""
        start = 0

        def fill(leaf: Any) -> Any:
            nonlocal start
            if not is_float(leaf):
                return leaf
            start += np.size(leaf)
            return vector[start - np.size(leaf) : start].reshape(np.shape(leaf))[()]

        return map_leaves(fill, state) if len(vector) else state

    def template(self) -> Tree:
        """A traceable box's state, of which only the shapes and dtypes matter.

        Override it, returning `jax.ShapeDtypeStruct`s, so that a model file's claims are checked
        before any memory is spent on them.
        """
        return self.init(0)

    def flaw(self, state: Any) -> str | None:
        """Why a state of the right shape is not in P, as a phrase to follow "has"."""
        return None

    def snapshot(self, state: Any) -> Any:
        """A copy of the state that later steps cannot reach. An immutable state is its own."""
        return copy.deepcopy(state)

    def export(self, state: Any) -> Any:
        """A host box's state as plain data: arrays, numbers, text, bytes and containers."""
        return state

    def restore(self, data: Any) -> Any:
        """The inverse of `export`. The data comes from a file, so check it."""
        return data


class Function(Box):
    """A differentiable parametrised function I: P × A → B, in `jax.numpy` (Definition 3.1).

    Its state is its parameter: a pytree whose float leaves are trained.
    """

    traceable = True
    #: Whether it holds a network, in which slopes pass through some weights to reach others.
    deep: bool = False

    def tangent(self, weights: Tree, gradient: Tree) -> Tree:
        """The gradient within P, where P is a manifold."""
        return gradient

    def move(self, weights: Tree, step: Tree) -> Tree:
        """The parameter one step on. `step` has None for each leaf that is not a float."""
        return jax.tree.map(lambda w, d: w if d is None else w + d, weights, step)


class Part(Box):
    """A learner (P, I, U, r) on batches (Definition 2.1), which runs forward once per step.

    Define `init`, `forward` and `backward`.
    """

    def forward(self, state: Any, inputs: Batches, batch: Batch) -> tuple[Batches, Any]:
        """The outputs, and a residual for `backward`: a pytree, if the part is traceable."""
        raise NotImplementedError

    def backward(
        self, state: Any, residual: Any, feedback: Feedback
    ) -> tuple[Any, Sequence[Message] | None]:
        """The paper's (U, r): the new state, and a `Request` or `Slope` on each input wire.

        A part that defines `apply` returns, in place of its new state, a change for it to apply.
        """
        raise NotImplementedError

    def implement(self, state: Any, inputs: Batches, batch: Batch) -> Batches:
        return self.forward(state, inputs, batch)[0]

    def apply(self, state: Any, changes: Sequence[Any]) -> Any:
        """The new state, given the change from each tied use of this part."""
        (new,) = changes
        return new

    def start_team(self, members: Sequence[tuple["Part", Any]]) -> Sequence[Any]:
        """The first states of a team that this part leads, from each member's own."""
        raise NotImplementedError

    def apply_team(self, members: Sequence[tuple["Part", Any, Sequence[Any]]]) -> Sequence[Any]:
        """`apply` for a whole team at once. A frozen member has no changes."""
        raise NotImplementedError


@saveable("box.regroup")
@dataclass(frozen=True)
class Regroup(Box):
    """Joins and splits vector wires. Para is strict: ℝ² ⊗ ℝ³ is ℝ⁵."""

    dom: Space
    cod: Space
    name = "regroup"
    stateless = True
    traceable = True

    def __post_init__(self) -> None:
        if not (self.dom.is_vector and self.cod.is_vector and self.dom.size == self.cod.size):
            raise ValueError(f"{self.dom} cannot be regrouped as {self.cod}")

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        return split(join(inputs), self.cod.wires)


def check_name(name: Any) -> str:
    if not isinstance(name, str) or not name or "/" in name:
        raise ValueError(f"a name must be non-empty text without '/'; got {name!r}")
    return name


def box_key(box: Box) -> Any:
    """A dictionary key that equal boxes share, also for boxes that cannot be hashed."""
    try:
        hash(box)
    except TypeError:
        return id(box)
    return box
