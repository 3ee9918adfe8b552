"""How far training has come. A model file holds it, so that training resumes exactly."""

from dataclasses import dataclass
from typing import Any

from .._base.registry import saveable
from .._base.settings import real_number, whole_number


@saveable("training.position")
@dataclass(frozen=True)
class Position:
    """`history`, in a file, has a record of each finished epoch; the rest is about this one."""

    history: tuple[dict[str, Any], ...] = ()
    #: The rows of this epoch that have been learned, and their summed loss.
    row: int = 0
    loss: float = 0.0
    #: The data, batch size and shuffling of this epoch. Only the same ones can continue it.
    job: tuple[int, ...] = ()
    #: The best validation score (lower is better), what it was measured on, and the epochs since.
    best_loss: float | None = None
    best_data: int | None = None
    waited: int = 0

    def __post_init__(self) -> None:
        whole_number(self.row, "the position's row")
        whole_number(self.waited, "the epochs waited")
        for loss in (self.loss, self.best_loss or 0.0):
            real_number(loss, "a loss", least=-float("inf"))
        if not isinstance(self.history, tuple):
            raise ValueError("the history must be a tuple of records")
