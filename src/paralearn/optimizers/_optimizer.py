"""What an optimiser is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from .._base.arrays import Array, Tree, namespace
from .._base.registry import saveable
from .._base.settings import Instance, Settings

StepSize: TypeAlias = float | Callable[[Array], Array]

#: Step counts stop here rather than overflow.
LAST_COUNT = 2**31 - 2

# A schedule has ended if it is this small now, and at these multiples of the steps taken.
NOTHING, LATER = 1e-20, (1, 1.1, 2)


class Optimizer(Settings):
    """Turns gradients into steps. Subclass it as a frozen dataclass, with `init` and `update`.

    It also sets `usual_step`, the step size to take when none is given.

    In each method, `weights` is a pytree of arrays, and `step` is a size or a schedule.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> sgd, w = plr.optimizers.SGD(), {"w": np.ones(1)}
        >>> change, state = sgd.update({"w": np.array([4.0])}, sgd.init(w, 0.5), w, 0.5)
        >>> change["w"].tolist()
        [-2.0]
    """

    #: The step when none is given. None means that it takes none.
    usual_step: float | None
    #: Whether it may couple coordinates, and so acts on all that L was applied to at once.
    couples: bool = False
    #: Whether it raises the error.
    ascends: bool = False

    def init(self, weights: Tree, step: StepSize | None) -> Tree:
        """The first state. A schedule is read at the number under the key "count"."""
        raise NotImplementedError

    def update(
        self, gradient: Tree, state: Tree, weights: Tree, step: StepSize | None
    ) -> tuple[Tree, Tree]:
        """What to add to the weights, and the optimiser's new state."""
        raise NotImplementedError

    def objection(self, weights: Tree) -> str | None:
        """Why it cannot train weights of these shapes, if it cannot."""
        return None

    def shift(self, state: Tree, weights: Tree) -> Tree:
        """What to add to the weights for predicting, or None if they serve as they are."""
        return None

    def ended(self, state: Tree, weights: Tree, step: StepSize | None) -> int | None:
        """The steps taken, if its schedule has come to 0 for good."""
        taken = state.get("count") if isinstance(state, dict) else None
        if not callable(step) or not taken:
            return None
        sizes = (step(np.asarray(taken * later, np.float32)) for later in LATER)
        return None if any(size > NOTHING for size in sizes) else int(taken)

    def flaw(self, state: Tree) -> str | None:
        """Why no steps could have led to this state, as a phrase to follow "has"."""
        return f"a count of {state['count']} steps" if state.get("count", 0) < 0 else None


class Coordinatewise(Optimizer):
    """An optimiser that moves each number alone, by one formula that every back end shares.

    Examples:
        >>> import paralearn as plr
        >>> class Signs(plr.optimizers.Coordinatewise):
        ...     usual_step = 0.01
        ...     def numbers(self, size, taken, xp):
        ...         return (size,)
        ...     def formula(self, xp, weight, gradient, moments, numbers):
        ...         return -numbers[0] * gradient / xp.sqrt(gradient * gradient + 1e-12), ()
        >>> f = plr.Backprop(0.5, optimizer=Signs())(plr.para.scale())
        >>> f.to_vector(f.update(f.from_vector([0.0]), [1], [100])).tolist()
        [0.5]
    """

    #: The keys of its state that are shaped like the weights. They start at 0.
    moments: tuple[str, ...] = ()
    #: Whether `numbers` needs the count of steps taken, even with no schedule.
    counts: bool = False
    #: Whether a zero gradient changes nothing, so that a step may skip such weights.
    idles: bool = False

    def numbers(self, size: Any, taken: Any, xp: Any) -> tuple[Any, ...]:
        """Every scalar that `formula` needs, for a step of this size after `taken` steps.

        `xp` is NumPy, where these may be vectors over many steps, or `jax.numpy`.
        """
        raise NotImplementedError

    def formula(
        self, xp: Any, weight: Any, gradient: Any, moments: Sequence[Any], numbers: Sequence[Any]
    ) -> tuple[Any, tuple[Any, ...]]:
        """What to add to one array of weights, and its next moments.

        It uses only arithmetic and `xp.sqrt`, and reads its settings only from `numbers`, so that
        one kernel serves them all.
        """
        raise NotImplementedError

    def init(self, weights: Tree, step: StepSize | None) -> Tree:
        state = {"count": np.zeros((), np.int32)} if self.counts or callable(step) else {}
        return state | {key: jax.tree.map(_zeros, weights) for key in self.moments}

    def update(
        self, gradient: Tree, state: Tree, weights: Tree, step: StepSize | None
    ) -> tuple[Tree, Tree]:
        arrays, structure = jax.tree.flatten(weights)
        dtype = jnp.result_type(np.float32, *arrays)
        state, taken = dict(state), None
        if "count" in state:
            taken = jnp.asarray(state["count"], dtype)
            state["count"] = jnp.minimum(state["count"] + 1, LAST_COUNT)
        size = jnp.asarray(step(taken), dtype) if callable(step) and taken is not None else step
        numbers = self.numbers(size, taken, jnp)
        others = map(jax.tree.leaves, (gradient, *(state[key] for key in self.moments)))
        rows = zip(arrays, *others, strict=True)
        found = [self.formula(jnp, w, g, moments, numbers) for w, g, *moments in rows]
        for i, key in enumerate(self.moments):
            state[key] = jax.tree.unflatten(structure, [moments[i] for _, moments in found])
        return jax.tree.unflatten(structure, [delta for delta, _ in found]), state


def _zeros(array: Array) -> Any:
    return namespace(array).zeros_like(array)


@saveable("optimizer.ascent")
@dataclass(frozen=True)
class Ascent(Optimizer):
    """`base`, given the gradient's negative. `Backprop(maximize=True)` makes it.

    Args:
        base: Any optimiser.

    Examples:
        >>> import paralearn as plr
        >>> up = plr.optimizers.Ascent(plr.optimizers.SGD())
        >>> f = plr.Backprop(0.5, optimizer=up)(plr.para.scale())
        >>> f.to_vector(f.update(f.from_vector([0.0]), [1], [4])).tolist()
        [-2.0]
    """

    base: Annotated[Optimizer, Instance(Optimizer, "an Optimizer")]
    ascends = True

    def derive(self) -> dict[str, Any]:
        same = "usual_step", "couples", "init", "objection", "shift", "ended", "flaw"
        return {name: getattr(self.base, name) for name in same}

    def update(
        self, gradient: Tree, state: Tree, weights: Tree, step: StepSize | None
    ) -> tuple[Tree, Tree]:
        return self.base.update(jax.tree.map(jnp.negative, gradient), state, weights, step)
