"""Gradient-boosted trees (Friedman, 2001) as a learner.

`part` decides when trees grow, `boosting` what they fit, and `bins` where they split. The modules
that Numba compiles, `walks` and `splits`, are imported on first use, and so is XGBoost.
"""

from .part import Trees, trees

__all__ = ["Trees", "trees"]
