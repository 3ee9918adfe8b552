"""An Equinox module as a Para."""

import inspect
from dataclasses import dataclass
from typing import Any

import jax

from ..protocol import Array, Batches, Para, Space, Tree, row_count, saveable
from ._jax_modules import Wrapped
from ._support import require


def _equinox() -> Any:
    return require("equinox", "from_equinox", "equinox")


def _layers(module: Any, kind: type) -> list[Any]:
    found = jax.tree.leaves(module, is_leaf=lambda node: isinstance(node, kind))
    return [node for node in found if isinstance(node, kind)]


@saveable("learners.equinox")
@dataclass(frozen=True, eq=False)
class Equinox(Wrapped):
    module: Any
    #: Its `eqx.nn.State`, or None for a module that takes none.
    state: Any
    dom: Space
    cod: Space
    name: str

    def derive(self) -> dict[str, Any]:
        eqx = _equinox()
        if not isinstance(self.module, eqx.Module):
            raise TypeError(
                f"from_equinox takes an instance of equinox.Module; got {self.module!r}"
            )
        if not isinstance(self.state, eqx.nn.State | None):
            raise TypeError(f"state must be an equinox.nn.State; got {self.state!r}")
        if self.state is None and _layers(self.module, eqx.nn.StateIndex):
            raise ValueError(
                "this module keeps a State: make both with equinox.nn.make_with_state, and pass "
                "from_equinox(module, dom, cod, state=state)"
            )
        return super().derive()

    def variables(self, key: Array) -> tuple[Tree, Tree]:
        eqx = _equinox()
        return eqx.filter(self.module, eqx.is_inexact_array), {"state": self.state}

    def _with(self, weights: Tree) -> Any:
        return _equinox().combine(weights, self.module)

    def run(
        self, weights: Tree, others: Tree, inputs: Batches, training: bool, key: Array | None
    ) -> tuple[Any, Tree]:
        nn, state = _equinox().nn, others["state"]
        module = self._with(weights) if training else nn.inference_mode(self._with(weights))
        # Some modules insist on the argument even where they draw nothing.
        takes_key = "key" in inspect.signature(module.__call__).parameters

        def one(row: Batches, key: Array | None) -> tuple[Any, Tree]:
            options = {"key": key} if takes_key or key is not None else {}
            if state is None:
                return module(*row, **options), None
            return module(*row, state=state, **options)

        keys = None if key is None else jax.random.split(key, row_count(inputs[0]))
        axis = next((layer.axis_name for layer in _layers(module, nn.BatchNorm)), "batch")
        axis = axis[0] if isinstance(axis, tuple | list) else axis
        outputs, state = jax.vmap(one, out_axes=(0, None), axis_name=axis)(inputs, keys)
        return outputs, {"state": state}

    def assemble(self, weights: Tree, others: Tree) -> Any:
        module = self._with(weights)
        return module if self.state is None else (module, others["state"])


def from_equinox(
    module: Any, dom: Space, cod: Space, *, state: Any = None, name: str = "equinox"
) -> Para:
    """An Equinox module as a Para, which any rule can train.

    Its real and complex arrays are the parameter, and start as they are in `module`. It learns in
    the mode that each of its layers is in now, and predicts in inference mode. If it needs a
    `key`, as dropout does, each row gets one of its own.

    A complex array is kept as its real and imaginary parts.

    Args:
        module: Takes one example, with an argument for each wire of `dom`.
        dom, cod: The spaces of one example and of one result.
        state: The `equinox.nn.State` of a module that has one, as with batch normalisation. The
            module is then called as `module(x, state=state)`, and returns `(y, state)`.
        name: The part's name.

    Returns:
        A Para from `dom` to `cod`. `to_module` gives the trained module back.

    Raises:
        TypeError: `module` is not an Equinox module, or a wire is a `Set`.
        ValueError: The module keeps a state, and none is given.

    Examples:
        >>> import equinox as eqx, jax, paralearn as plr
        >>> layer = eqx.nn.Linear(3, 2, key=jax.random.key(0))
        >>> f = plr.learners.from_equinox(layer, plr.R(3), plr.R(2))
        >>> sorted(f.init()["equinox"])
        ['bias', 'weight']
    """
    # A copy, because Equinox spends a State when it is used.
    return Para.of(Equinox(module, jax.tree.map(lambda leaf: leaf, state), dom, cod, name))
