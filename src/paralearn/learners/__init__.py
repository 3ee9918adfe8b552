"""Learners that need no derivatives, and adapters to and from other libraries."""

from ._black_box import black_box
from ._solver import solver
from ._trees import trees

__all__ = ["black_box", "solver", "trees"]
