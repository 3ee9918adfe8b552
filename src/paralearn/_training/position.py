"""How far training has come. A model file holds it, so that training resumes exactly."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

from .._base.registry import saveable
from .._base.settings import Instance, Real, Settings, Whole

_ANY = Real(-math.inf, what="a loss")


@saveable("training.position")
@dataclass(frozen=True)
class Position(Settings):
    """`history`, in a file, has a record of each finished epoch; the rest is about this one."""

    history: Annotated[tuple[dict[str, Any], ...], Instance(tuple, what="the history")] = ()
    #: The rows of this epoch that have been learned, and their summed loss.
    row: Annotated[int, Whole(what="the position's row")] = 0
    loss: Annotated[float, _ANY] = 0.0
    #: The data, batch size and shuffling of this epoch. Only the same ones can continue it.
    job: Annotated[tuple[int, ...], Instance(tuple, what="the position's job")] = ()
    #: The best validation score (lower is better), what it was measured on, and the epochs since.
    best_loss: Annotated[float | None, _ANY] = None
    best_data: Annotated[int | None, Whole(what="the validation data's mark")] = None
    waited: Annotated[int, Whole(what="the epochs waited")] = 0
