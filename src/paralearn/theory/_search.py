"""Growing a network while its validation error falls."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .._base.settings import whole_number
from .._training.model import Model
from ._growth import Growth, Unsuited, activated, deepen, hidden_path, widen
from ._reading import graph_of


class Search(NamedTuple):
    """The best model found, and each step to it: `change`, `parameters` and `validation_loss`."""

    model: Model
    steps: list[dict[str, Any]]


def grow(
    model: Model,
    X: Any,
    Y: Any,
    validation: tuple[Any, Any],
    *,
    epochs: int = 5,
    batch_size: int = 32,
    rounds: int = 5,
    max_parameters: int | None = None,
    progress: bool | None = None,
) -> Search:
    """Grow a copy of `model`, greedily, for at most `rounds` rounds.

    Each round tries doubling each hidden layer, deepening after the last, and not growing at all.
    It trains each for `epochs`, and keeps the one with the lowest validation loss. The search
    ends when growth does not win, or nothing lowers the loss.

    Args:
        X, Y, epochs, batch_size, progress: As for `fit`, for each trial.
        validation: The rows (X, Y) that the trials are compared on.
        max_parameters: Leave out any trial with more trainable numbers.

    Returns:
        The best `model`, and the `steps` to it: `change`, `parameters` and `validation_loss`.

    Raises:
        ValueError: If no hidden dense layer can grow.

    Examples:
        >>> import paralearn as plr
        >>> net = plr.Implementation("tanh")(plr.NNet.full(2, 3, 1))
        >>> model = plr.Model(plr.Backprop()(net))
        >>> data = [[0, 1], [1, 0]], [1, 0]
        >>> plr.theory.grow(model, *data, data, rounds=0).steps[0]["parameters"]
        13
    """
    graph_of(model, "grow")
    epochs, rounds = whole_number(epochs, "epochs", 1), whole_number(rounds, "rounds")
    if max_parameters is not None:
        whole_number(max_parameters, "max_parameters", 1)
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise ValueError("validation must be a pair (X, Y)")
    if not any(_changes(model)):
        raise ValueError(f"{model.learner!r} has no hidden dense layer that can grow")

    def record(change: str, each: Model) -> dict[str, Any]:
        return {
            "change": change,
            "parameters": _size(each),
            "validation_loss": each.loss(*validation),
        }

    model = _copy(model)
    steps = [record("start", model)]
    for _ in range(rounds):
        best, step = None, steps[-1]
        for change, trial in _trials(model, max_parameters):
            result = record(change, trial.fit(X, Y, epochs, batch_size, progress=progress))
            if result["validation_loss"] < step["validation_loss"]:
                best, step = trial, result
        if best is None:
            break
        model = best
        steps.append(step)
        if step["change"] == "train":
            break
    return Search(model, steps)


def _copy(model: Model) -> Model:
    return model.successor(model.learner, model.params)


def _size(model: Model) -> int:
    return len(model.learner.to_vector(model.params))


def _trials(model: Model, most: int | None) -> Iterator[tuple[str, Model]]:
    yield "train", _copy(model)
    for change, make in _changes(model):
        trial = make().model
        if most is None or _size(trial) <= most:
            yield change, trial


def _changes(model: Model) -> Iterator[tuple[str, Callable[[], Growth]]]:
    graph, last = model.learner.graph, None
    for name, node in graph.owners.items():
        if node.frozen:
            continue
        try:
            if not graph.nodes[hidden_path(graph, name)[-1]].frozen:
                width = 2 * node.box.cod.size
                widened = functools.partial(widen, model, name, width, seed=model.seed)
                yield f"widen {name} to {width}", widened
            activated(graph, name)
            last = name
        except Unsuited:
            continue
    if last is not None:
        yield f"deepen after {last}", functools.partial(deepen, model, last)
