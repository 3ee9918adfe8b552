"""A trained composite as a function, for use outside the library."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from .._category.learn import Learner
from .._diagram import parameters, values
from .._diagram.boxes import Batch
from .._diagram.sweep import Sweep
from .model import Model


def _learner(model: Any, user: str) -> Learner:
    if not isinstance(getattr(model, "learner", None), Learner):
        raise TypeError(f"{user} takes a Model; got {model!r}")
    return model.learner


def as_function(model: Model) -> Callable[[Any], Any]:
    """`model.predict` as it is now: a function from rows to rows that later training leaves alone.

    So it can be another model's black box.

    Args:
        model: Any model. Its parameters are copied.

    Raises:
        TypeError: `model` is not a Model.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> X = np.linspace(-1, 1, 20)[:, None]
        >>> line = plr.Backprop(0.5)(plr.para.dense(1, 1))
        >>> plr.learners.as_function(plr.Model(line))(X).shape
        (20, 1)
    """
    return type(model)(_learner(model, "as_function"), params=model.params).predict


def as_jax(model: Model) -> Callable[[Any], Any]:
    """`as_function` for `jax.jit`, `jax.grad` and `jax.vmap`. Every part must be traceable.

    It checks shapes, but not whether values are finite.

    Args:
        model: A model with no host part. Its parameters are copied.

    Returns:
        A function from rows to rows. Its derivatives are the true ones, whichever rule trained the
        model.

    Raises:
        TypeError: `model` is not a Model, or has a host part.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> X = np.linspace(-1, 1, 20)[:, None]
        >>> line = plr.Backprop(0.5)(plr.para.dense(1, 1))
        >>> import jax
        >>> function = plr.learners.as_jax(plr.Model(line, params=line.from_vector([2.0, 1.0])))
        >>> jax.grad(lambda x: function(x).sum())(np.ones((1, 1)))
        Array([[2.]], dtype=float32)
    """
    graph = _learner(model, "as_jax").graph
    if not graph.traceable:
        nodes = zip(graph.names, graph.nodes, strict=True)
        hosts = ", ".join(repr(name) for name, node in nodes if not node.box.traceable)
        raise TypeError(f"JAX cannot trace {hosts or 'a wire of sets'}; use as_function")
    params = model.params
    sweep, dtype = Sweep(graph), parameters.precision(params)

    def function(rows: Any) -> Any:
        inputs = jax.tree.map(jnp.asarray, values.read_rows(graph.dom, rows, dtype, "X"))
        count = values.row_count(inputs[0]) if inputs else len(rows)
        outputs = sweep.implement(jax.tree.map(jnp.asarray, params), inputs, Batch(count, dtype))
        return values.join(outputs) if outputs and graph.cod.is_vector else values.pack(outputs)

    return function
