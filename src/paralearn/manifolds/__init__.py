"""Manifolds as wires and as parameter spaces (Section 7.5)."""

from ._functions import embed, point, project, rotation, wrap
from ._parameters import SO
from ._wires import Circle, Geodesic, Sphere, Torus

__all__ = [
    "SO",
    "Circle",
    "Geodesic",
    "Sphere",
    "Torus",
    "embed",
    "point",
    "project",
    "rotation",
    "wrap",
]
