"""Equinox and Flax modules as Paras. Each parameter is a mapping from path to array."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from ..protocol import (
    Batch,
    Batches,
    Function,
    Para,
    Space,
    Tree,
    as_dtype,
    as_space,
    precision,
    read_rows,
    to_host,
)
from ._support import require


@dataclass(frozen=True, eq=False)
class Module(Function):
    """`call(weights, *inputs)` on batches, where `start(key)` gives a pytree of weights."""

    start: Callable[[Any], Tree]
    call: Callable[..., Any]
    dom: Space
    cod: Space
    name: str

    def __post_init__(self) -> None:
        if not all(wire.numeric for wire in (*as_space(self.dom), *as_space(self.cod))):
            raise TypeError(f"the module {self.name!r} has a Set on a wire")

    @functools.cached_property
    def _layout(self) -> tuple[list[str], Any]:
        found, structure = jax.tree.flatten_with_path(jax.eval_shape(self.start, jax.random.key(0)))
        return [jax.tree_util.keystr(p, simple=True, separator=".") for p, _ in found], structure

    def init(self, seed: int) -> Tree:
        leaves = jax.tree.leaves(self.start(jax.random.key(seed)))
        weights = dict(zip(self._layout[0], leaves, strict=True))
        return to_host(as_dtype(weights, precision(weights)))

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        paths, structure = self._layout
        weights = jax.tree.unflatten(structure, [jnp.asarray(state[path]) for path in paths])
        outputs = self.call(weights, *inputs)
        return read_rows(self.cod, outputs, batch.dtype, "its output")


def from_equinox(module: Any, dom: Space, cod: Space, *, name: str = "equinox") -> Para:
    """An Equinox module, which takes one example with an argument for each wire.

    Its float arrays are the parameter, and start as they are in `module`. It runs in inference
    mode, so dropout is off.
    """
    eqx = require("equinox", "from_equinox", "equinox")
    if not isinstance(module, eqx.Module):
        raise TypeError(f"from_equinox takes an instance of equinox.Module; got {module!r}")
    weights, rest = eqx.partition(eqx.nn.inference_mode(module), eqx.is_inexact_array)

    def call(own: Tree, *inputs: Any) -> Any:
        return jax.vmap(eqx.combine(own, rest))(*inputs)

    return Para.of(Module(lambda key: weights, call, dom, cod, name))


def from_flax(module: Any, dom: Space, cod: Space, *, name: str = "flax") -> Para:
    """A Flax module, NNX or Linen, which takes rows with an argument for each wire.

    An NNX module starts from its own `Param`s and runs in evaluation mode, with its other
    variables fixed. A Linen module is initialised from the seed, and may have only `params`.
    """
    nnx, linen = (require(f"flax.{part}", "from_flax", "flax") for part in ("nnx", "linen"))
    if isinstance(module, linen.Module):
        return Para.of(Module(*_linen(module, as_space(dom, "dom")), dom, cod, name))
    if not isinstance(module, nnx.Module):
        raise TypeError(f"from_flax takes an instance of a Flax module; got {module!r}")
    module = nnx.clone(module)
    module.eval()
    structure, params, rest = nnx.split(module, nnx.Param, ...)
    weights = nnx.to_pure_dict(params)

    def call(own: Tree, *inputs: Any) -> Any:
        # Fresh variables, so that writing to one reaches nothing outside this call.
        mine, others = jax.tree.map(lambda leaf: leaf, (params, rest))
        nnx.replace_by_pure_dict(mine, own)
        return nnx.merge(structure, mine, others)(*inputs)

    return Para.of(Module(lambda key: weights, call, dom, cod, name))


def _linen(module: Any, dom: Space) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def start(key: Any) -> Tree:
        variables = module.init(key, *(jnp.zeros((1, *wire.shape)) for wire in dom))
        if others := sorted(set(variables) - {"params"}):
            raise ValueError(f"a Para has only parameters, but this module also keeps {others}")
        return variables.get("params", {})

    return start, lambda own, *inputs: module.apply({"params": own}, *inputs)
