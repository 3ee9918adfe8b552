"""What it takes to run a box natively, and the registry of the boxes that can be."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

from ..._base.arrays import Tree
from .buffers import Buffer
from .forms import Form

if TYPE_CHECKING:
    from .use import Use

#: Each wire's slope, or None where it is zero or is not wanted.
Slopes: TypeAlias = Sequence[Buffer | None]
#: The outputs, and a function from their slopes to the inputs'. A lone output's is never None.
Planned: TypeAlias = tuple[Sequence[Any], Callable[..., Slopes]]


class Declined(Exception):
    """The kernels cannot run a box. Its argument is a phrase to follow the part's name."""


class Operation:
    """Writes the kernel calls of one kind of box. Its constructor may raise `Declined`."""

    #: Whether its slope on the inputs is linear in its weights, so that a rule may swap them.
    takes_feedback = False
    #: Whether it wants shares of whole vectors of rows.
    blocked = False
    #: Roughly how many vector operations a row takes in training.
    cost: float

    def __init__(self, box: Any, lanes: int) -> None:
        self.box, self.lanes = box, lanes
        #: How each trained array lies in memory, by its key in the box's parameter.
        self.forms: dict[str, Form] = {}
        self.cost = 8 * box.cod.size / lanes

    def plan(self, use: "Use", *inputs: Any) -> Planned:
        """Write the calls of the way forward."""
        raise NotImplementedError

    def goes_before(self, other: "Operation") -> bool:
        """Whether it had better change places with a stateless operation that makes its input."""
        return False

    def fixed(self, state: Tree, dtype: np.dtype[Any]) -> dict[str, np.ndarray]:
        """The arrays of its state that kernels read and never change."""
        return {}

    def advanced(self, state: Tree, steps: int) -> Tree:
        """Its state, apart from the trained arrays, after so many steps."""
        return state


#: By the exact class of the box, since a subclass may compute anything.
OPERATIONS: dict[type, Callable[[Any, int], Operation]] = {}

_Maker = TypeVar("_Maker", bound=Callable[[Any, int], Operation])


def runs(*classes: type) -> Callable[[_Maker], _Maker]:
    """Register an operation, or a function that picks one, for some classes of box."""

    def register(maker: _Maker) -> _Maker:
        OPERATIONS.update(dict.fromkeys(classes, maker))
        return maker

    return register
