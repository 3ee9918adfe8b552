"""The parts that `check` runs beside a part, or in its place."""

import dataclasses
from collections.abc import Callable
from typing import Any

from .._category.four_functions import FourFunctions
from .._diagram.boxes import Box, Part
from .by_class import ByClass
from .compare import difference, record
from .report import Fault

_ROLES = "implement", "update", "request"


@ByClass
def reference_of(part: Part) -> Part | None:
    """A plainer part that `check` holds this one to, or None.

    Register one for a part that you have made fast, with `@reference_of.register(MyPart)`. The two
    must have the same states. The `batches` check then compares their outputs, requests and
    updates. For a `Learner`, the reference is the same learner without its batch functions.

    Args:
        part: The part that is being checked.

    Examples:
        >>> import paralearn as plr
        >>> plr.theory.reference_of(plr.learners.trees(2, 1).parts["trees"]) is None
        True
    """
    return None


@reference_of.register(FourFunctions)
def _by_rows(part: FourFunctions) -> Part:
    twins: dict[str, Any] = {f"batch_{x}": None for x in _ROLES if getattr(part, f"one_{x}")}
    return dataclasses.replace(part, **twins)


@ByClass
def watched(box: Box) -> Box:
    """The box, reporting changes that the probe cannot see. Most boxes hide none."""
    return box


@watched.register(FourFunctions)
def _watch_copies(box: FourFunctions) -> Box:
    """A user's plain functions get private copies of their arguments."""

    def watch(role: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(state: Any, *data: Any) -> Any:
            def arguments() -> list[Any]:
                return [record(box.export(state) if box.start else None), *map(record, data)]

            before, result = arguments(), function(state, *data)
            for name, old, new in zip("pab", before, arguments(), strict=False):
                if change := difference(old, new):
                    raise Fault("arguments", f"its {role} changes its argument {name}: {change}")
            return result

        return call

    functions: dict[str, Any] = {
        name: watch(name.removeprefix("one_"), function)
        for name in (f"{rows}_{role}" for rows in ("one", "batch") for role in _ROLES)
        if (function := getattr(box, name))
    }
    return box if box.traceable else dataclasses.replace(box, **functions)
