"""A part at either end of a model, which can take single examples as users write them."""

from typing import Any

from .._base.arrays import Array
from .._diagram.boxes import Part


class Flank(Part):
    """A host part between one wire of the user's values and one vector, which learns from those.

    It stands at the front or the back of a model, and its update depends only on the user's value:
    the input at the front, and the label at the back. So `learn_one` and `predict_one` can call
    these methods, which must agree with a batch of one, and keep the rest of the model compiled.

    Examples:
        >>> import paralearn as plr
        >>> f = plr.tables.arriving_labels(2)
        >>> (part,) = f.parts.values()
        >>> index, state = part.read_one(part.init(0), "cat", 1.0)
        >>> index, part.classes(state)
        (0, ['cat'])
    """

    def read_one(self, state: Any, value: Any, weight: float) -> tuple[Any, Any]:
        """The vector or class for a user's value, and the new state. Weight 0 learns nothing.

        The vector is a NumPy array, or an `array.array` of doubles, which is quicker to fill.

        Args:
            state: This part's state.
            value: The input, at the front; the label, at the back.
            weight: The example's weight.
        """
        raise NotImplementedError

    def write_one(self, state: Any, output: Array) -> Any:
        """At the back, the user's value for one output."""
        raise NotImplementedError

    def classes(self, state: Any) -> list[Any] | None:
        """At the back of a classifier, the label of each output that is in use."""
        return None
