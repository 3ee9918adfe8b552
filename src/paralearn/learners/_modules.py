"""Taking a trained module back out of a model."""

from collections.abc import Iterator
from typing import Any

from ..protocol import Gradient, Graph, Learner, Nested
from ._jax_modules import Wrapped
from ._torch import Torch


def _modules(graph: Graph, params: dict[str, Any]) -> Iterator[tuple[str, Torch | Wrapped, Any]]:
    """Each wrapped module with its name and state, also inside loops and other nested boxes."""
    for name, key, node in zip(graph.names, graph.keys, graph.nodes, strict=True):
        if key != name:  # It has no state, or shares an earlier part's.
            continue
        box, state = node.box, params[name]
        if isinstance(box, Gradient):
            state, box = box.weights(state), box.function
        if isinstance(box, Torch | Wrapped):
            yield name, box, state
        elif isinstance(box, Nested):
            for inner, module, own in _modules(box.body.graph, state):
                yield f"{name}/{inner}", module, own


def to_module(model: Any, name: str | None = None) -> Any:
    """A copy of a wrapped PyTorch, Equinox or Flax module, as a model has trained it.

    It has the trained weights and running statistics, and its tied weights are still tied. Its
    layers are in the modes that they had when it was wrapped.

    Args:
        model: A `Model` with a part from `from_torch`, `from_equinox` or `from_flax`.
        name: That part's name. It is needed only if there are several.

    Returns:
        The module. For an Equinox module with a state, the pair `(module, state)`. For a Linen
        module, which holds no arrays itself, the variables for its `apply`.

    Raises:
        ValueError: There is no such part, or `name` is needed to choose one.

    Examples:
        >>> import torch, paralearn as plr
        >>> f = plr.learners.from_torch(torch.nn.Linear(1, 1), plr.R(1), plr.R(1))
        >>> plr.learners.to_module(plr.Model(f).fit([[1.0]], [[2.0]]))
        Linear(in_features=1, out_features=1, bias=True)
    """
    if not isinstance(getattr(model, "learner", None), Learner):
        raise TypeError(f"to_module takes a Model; got {model!r}")
    found = {own: (box, p) for own, box, p in _modules(model.learner.graph, model.params)}
    if not found:
        raise ValueError("this model has no part from from_torch, from_equinox or from_flax")
    if name is None and len(found) == 1:
        (name,) = found
    if name not in found:
        given = "several modules" if name is None else f"no module named {name!r}"
        raise ValueError(f"this model has {given}; name one of {', '.join(map(repr, found))}")
    module, state = found[name]
    return module.trained(state)
