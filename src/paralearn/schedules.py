"""Step schedules that a model file can hold. Pass one as a rule's `step`."""

from ._category.schedules import Cosine, Exponential, Linear, Piecewise, Schedule

__all__ = ["Cosine", "Exponential", "Linear", "Piecewise", "Schedule"]
