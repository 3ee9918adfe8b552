"""A Flax module, NNX or Linen, as a Para."""

from dataclasses import dataclass
from typing import Any

import jax

from ..protocol import Array, Batches, Para, Space, Tree, saveable
from ._jax_modules import Wrapped, mode_keywords
from ._support import require


def _flax(part: str) -> Any:
    return require(f"flax.{part}", "from_flax", "flax")


@saveable("learners.nnx")
@dataclass(frozen=True, eq=False)
class NNX(Wrapped):
    module: Any
    dom: Space
    cod: Space
    name: str

    def variables(self, key: Array) -> tuple[Tree, Tree]:
        return self._variables_of(self.module)

    def _variables_of(self, module: Any) -> tuple[Tree, Tree]:
        nnx = _flax("nnx")
        _, weights, others = nnx.split(module, nnx.Param, ...)
        return nnx.to_pure_dict(weights), nnx.to_pure_dict(others)

    def assemble(self, weights: Tree, others: Tree) -> Any:
        nnx = _flax("nnx")
        structure, *states = nnx.split(self.module, nnx.Param, ...)
        # Fresh variables, so that writing to one reaches nothing outside the copy.
        states = jax.tree.map(lambda leaf: leaf, states)
        for state, arrays in zip(states, (weights, others), strict=True):
            nnx.replace_by_pure_dict(state, arrays)
        return nnx.merge(structure, *states)

    def run(
        self, weights: Tree, others: Tree, inputs: Batches, training: bool, key: Array | None
    ) -> tuple[Any, Tree]:
        module, options = self.assemble(weights, others), mode_keywords(self.module, training)
        if not training:
            module.eval()
        if key is not None:
            options["rngs"] = _flax("nnx").Rngs(key)
        return module(*inputs, **options), self._variables_of(module)[1]


@saveable("learners.linen")
@dataclass(frozen=True, eq=False)
class Linen(Wrapped):
    module: Any
    dom: Space
    cod: Space
    name: str

    def variables(self, key: Array) -> tuple[Tree, Tree]:
        rows = jax.tree.map(lambda x: jax.numpy.zeros_like(x[:1]), self.examples())
        others = dict(self.module.init(key, *rows, **mode_keywords(self.module, False)))
        return others.pop("params", {}), others

    def assemble(self, weights: Tree, others: Tree) -> Any:
        return {"params": weights, **others}

    def run(
        self, weights: Tree, others: Tree, inputs: Batches, training: bool, key: Array | None
    ) -> tuple[Any, Tree]:
        options = mode_keywords(self.module, training)
        # Every stream that is not given falls back on that of "params".
        rngs = None if key is None else {"params": key}
        variables = self.assemble(weights, others)
        return self.module.apply(variables, *inputs, rngs=rngs, mutable=list(others), **options)


def from_flax(module: Any, dom: Space, cod: Space, *, name: str = "flax") -> Para:
    """A Flax module, NNX or Linen, as a Para, which any rule can train.

    An NNX module starts from its own variables. It learns in the mode that each of its layers is
    in now, and predicts in evaluation mode. A Linen module is initialised from the model's seed.
    In both, `Param`s are trained, and all other variables, such as running statistics, are buffers.

    Args:
        module: Takes rows, with an argument for each wire of `dom`. If its call has the keyword
            `train`, `training`, `is_training`, `deterministic` or `use_running_average`, that is
            set to say whether it is learning.
        dom, cod: The spaces of one example and of one result.
        name: The part's name.

    Returns:
        A Para from `dom` to `cod`. `to_module` gives the trained module back.

    Raises:
        TypeError: `module` is not a Flax module, or a wire is a `Set`.

    Examples:
        >>> from flax import linen
        >>> import paralearn as plr
        >>> f = plr.learners.from_flax(linen.Embed(10, 2), plr.Index(10), plr.R(2))
        >>> f.init()["flax"]["embedding"].shape
        (10, 2)
    """
    nnx = _flax("nnx")
    if isinstance(module, _flax("linen").Module):
        return Para.of(Linen(module, dom, cod, name))
    if not isinstance(module, nnx.Module):
        raise TypeError(f"from_flax takes an instance of a Flax module; got {module!r}")
    return Para.of(NNX(nnx.clone(module), dom, cod, name))
