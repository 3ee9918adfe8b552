"""A combinatorial solver as a learner (Vlastelica et al., 2020)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from ..protocol import (
    Batch,
    Batches,
    Feedback,
    Learner,
    Message,
    Part,
    Positive,
    R,
    Real,
    Slope,
    Space,
    as_space,
    saveable,
)
from ._support import call_on_rows


@saveable("learners.solver")
@dataclass(frozen=True, eq=False)
class Solver(Part):
    function: Callable[[Any], Any]
    dom: Space
    reach: Annotated[float, Positive(what="a solver's reach")]
    least: Annotated[float | None, Real(-np.inf, what="a solver's least")]
    name: str
    stateless = True
    learns_by = "perturbed requests"

    def derive(self) -> dict[str, Any]:
        if not callable(self.function):
            raise TypeError(f"a solver needs a function on rows of costs; got {self.function!r}")
        if not len(as_space(self.dom)) or not all(isinstance(wire, R) for wire in self.dom):
            raise TypeError(f"a solver's costs lie on real wires, such as R(6, 6); got {self.dom}")
        return {"cod": self.dom}

    def forward(self, state: None, inputs: Batches, batch: Batch) -> tuple[Batches, Batches]:
        if self.least is not None:
            inputs = tuple(np.maximum(costs, self.least) for costs in inputs)
        return call_on_rows(self.function, inputs, self.cod, batch.rows, batch.dtype), inputs

    def backward(
        self, state: None, residual: Batches, feedback: Feedback
    ) -> tuple[None, Sequence[Message]]:
        pairs = zip(residual, feedback.slopes, strict=True)
        tilted = tuple(costs + self.reach * np.asarray(slope) for costs, slope in pairs)
        try:
            better, _ = self.forward(None, tilted, Batch(feedback.rows, feedback.dtype))
        except Exception as error:
            error.add_note("This was on tilted costs, which can be negative unless `least` is set.")
            raise
        moves = zip(better, feedback.outputs, strict=True)
        return None, [Slope((new - old) / self.reach) for new, old in moves]


def solver(
    fn: Callable[[Any], Any],
    space: Space,
    *,
    reach: float = 10.0,
    least: float | None = None,
    name: str = "solver",
) -> Learner:
    """A solver s(w) = argmin ⟨w, y⟩ as a learner from `space` to `space`, with no parameter.

    With the slope d on its output, the slope on the costs is (s(w + λd) - s(w)) / λ. So a step
    solves each row twice.

    Args:
        fn: Maps rows of costs w to rows of minimisers y, of the same shape.
        reach: λ. It must be large enough, beside the costs, for w + λd to change the solution.
        least: Raise any lower cost to this before solving, as Dijkstra's algorithm needs.
    """
    return Learner.of(Solver(fn, space, reach, least, name))
