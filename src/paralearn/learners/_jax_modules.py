"""What Equinox and Flax modules share as Paras. The parameter maps each path to an array."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..protocol import (
    Array,
    Batch,
    Batches,
    Function,
    Space,
    Tree,
    as_dtype,
    as_space,
    is_float,
    precision,
    read_rows,
    saveable,
    to_host,
)

# The buffer from which a module that takes a key gets it: a seed, and the steps taken.
_KEY = "random_key"

# The keywords by which modules are told their mode, and each one's value in training.
_MODES = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
}


def mode_keywords(module: Any, training: bool) -> dict[str, bool]:
    """The mode, for a module whose call takes it, unless the module fixes it as an attribute."""
    taken = inspect.signature(module.__call__).parameters
    return {
        name: training == value
        for name, value in _MODES.items()
        if name in taken and not isinstance(getattr(module, name, None), bool)
    }


def _is_key(leaf: Any) -> bool:
    return bool(jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key))


def _plain(tree: Tree) -> dict[str, Array]:
    """Real arrays by path. A complex number is kept as its two parts, and a key as its bits."""
    found = {}
    for path, leaf in jax.tree.leaves_with_path(tree):
        leaf = leaf if hasattr(leaf, "dtype") else np.asarray(leaf)
        if _is_key(leaf):
            leaf = jax.random.key_data(leaf)
        elif jnp.iscomplexobj(leaf):
            leaf = jnp.stack([leaf.real, leaf.imag], axis=-1)
        found[jax.tree_util.keystr(path, simple=True, separator=".")] = leaf
    return found


def _poured(arrays: Tree, mould: Tree) -> Tree:
    """The inverse of `_plain`, for a tree of the same shapes as `mould`."""

    def leaf(path: Any, like: Any) -> Array:
        array = jnp.asarray(arrays[jax.tree_util.keystr(path, simple=True, separator=".")])
        if _is_key(like):
            return jax.random.wrap_key_data(
                array, impl=jax.random.key_impl(jnp.zeros((), like.dtype))
            )
        return jax.lax.complex(array[..., 0], array[..., 1]) if jnp.iscomplexobj(like) else array

    return jax.tree.map_with_path(leaf, mould)


class Wrapped(Function):
    """Another library's module. Its variables that are not trained are buffers."""

    _moulds: tuple[Tree, Tree]

    def variables(self, key: Array) -> tuple[Tree, Tree]:
        """Its first weights and other variables, each in the library's own pytree."""
        raise NotImplementedError

    def run(
        self, weights: Tree, others: Tree, inputs: Batches, training: bool, key: Array | None
    ) -> tuple[Any, Tree]:
        """Its outputs on a batch, and the other variables afterwards."""
        raise NotImplementedError

    def assemble(self, weights: Tree, others: Tree) -> Any:
        """What its library's users call, with these variables."""
        raise TypeError(f"the module {self.name!r} is from a pickle too old to give it back")

    def derive(self) -> dict[str, Any]:
        if not all(wire.numeric for wire in (*as_space(self.dom, "dom"), *as_space(self.cod))):
            raise TypeError(f"the module {self.name!r} has a Set on a wire")
        weights, others = jax.eval_shape(self.variables, jax.random.key(0))
        buffers = jax.eval_shape(_plain, others)
        return {
            "_moulds": (weights, others),
            "buffer_keys": (*buffers, *([_KEY] if self._needs_key(weights, others) else [])),
            # Running statistics cannot honour weights, so it has to see them to refuse them.
            "uses_weights": any(map(is_float, buffers.values())),
        }

    def examples(self) -> Batches:
        """Two rows of the right types."""
        return tuple(wire.sample(np.random.default_rng(0), 2, precision()) for wire in self.dom)

    def _needs_key(self, weights: Tree, others: Tree) -> bool:
        def runs(key: Array | None) -> bool:
            def run(weights: Tree, others: Tree, inputs: Batches) -> Any:
                return self.run(weights, others, inputs, True, key)[0]

            try:
                jax.eval_shape(run, weights, others, self.examples())
            except Exception:  # Any fault but a missing key comes back, by name, when it is used.
                return False
            return True

        return not runs(None) and runs(jax.random.key(0))

    def init(self, seed: int) -> Tree:
        weights, others = map(_plain, self.variables(jax.random.key(seed)))
        if _KEY in self.buffer_keys:
            others[_KEY] = np.array([seed, 0], np.uint32)
        return to_host(as_dtype(weights | others, precision(weights)))

    def forward(self, state: Tree, inputs: Batches, batch: Batch) -> tuple[Batches, Tree]:
        weights, others = (_poured(state, mould) for mould in self._moulds)
        before, key = _plain(others), None
        if _KEY in state:
            key = jax.random.wrap_key_data(jnp.asarray(state[_KEY], np.uint32), impl="threefry2x32")
        inputs = jax.tree.map(jnp.asarray, inputs)
        outputs, others = self.run(weights, others, inputs, batch.training, key)
        after = _plain(others)
        moved = [path for path, old in before.items() if is_float(old) and after[path] is not old]
        if moved and batch.training and batch.weights is not None:
            raise ValueError(
                f"it cannot honour row weights, because its module keeps statistics of the rows "
                f"in {moved[0]!r}. Repeat rows instead, or use para.batch_norm"
            )
        if _KEY in state:
            after[_KEY] = state[_KEY] + np.array([0, 1], np.uint32)
        buffers = {path: after[path] for path in self.buffer_keys}
        return read_rows(self.cod, outputs, batch.dtype, "its output"), buffers

    def trained(self, state: Tree) -> Any:
        """A copy of the module with this state."""
        return self.assemble(*(_poured(state, mould) for mould in self._moulds))


@saveable("learners.module")
@dataclass(frozen=True, eq=False)
class Module(Wrapped):
    """A module as version 0.1.0 held it, in closures that cloudpickle may have kept."""

    start: Callable[[Any], Tree]
    call: Callable[..., Any]
    dom: Space
    cod: Space
    name: str

    def variables(self, key: Array) -> tuple[Tree, Tree]:
        return self.start(key), {}

    def run(
        self, weights: Tree, others: Tree, inputs: Batches, training: bool, key: Array | None
    ) -> tuple[Any, Tree]:
        return self.call(weights, *inputs), others
