"""Paras onto manifolds, off them, and with parameters on them."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from ..protocol import Batch, Batches, Function, Para, R, Tree, fixed_array, saveable
from ._parameters import SO, OnManifold
from ._wires import Manifold, Sphere, Torus


def _manifold(space: Any, what: str) -> Manifold:
    if not isinstance(space, Manifold):
        raise TypeError(f"{what} needs Circle(), a Torus or a Sphere; got {space!r}")
    return space


@saveable("manifold.embed")
@dataclass(frozen=True)
class Embed(Function):
    dom: Manifold
    name = "embed"
    stateless = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "cod", _manifold(self.dom, "embed").ambient)

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        return (self.dom.embed(inputs[0]),)


def embed(space: Manifold) -> Para:
    """`Sphere(n)` into R(n + 1), or `Torus(n)` into R(2n) as each angle's cosine and sine."""
    return Para.of(Embed(space))


@saveable("manifold.project")
@dataclass(frozen=True)
class Project(Function):
    cod: Manifold
    name = "project"
    stateless = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "dom", _manifold(self.cod, "project").ambient)

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        return (self.cod.project(inputs[0]),)


def project(space: Manifold) -> Para:
    """The nearest point of `space`, which undoes `embed`. The origin goes to the first axis."""
    return Para.of(Project(space))


@saveable("manifold.wrap")
@dataclass(frozen=True)
class Wrap(Function):
    cod: Torus
    name = "wrap"
    stateless = True

    def __post_init__(self) -> None:
        if not isinstance(self.cod, Torus):
            raise TypeError(f"wrap needs Circle() or a Torus; got {self.cod!r}")
        object.__setattr__(self, "dom", R(self.cod.n))

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        return (self.cod.admit(inputs[0]),)


def wrap(space: Torus) -> Para:
    """R(n) → `Torus(n)`: each number as an angle, modulo 2π."""
    return Para.of(Wrap(space))


@saveable("manifold.point")
@dataclass(frozen=True, eq=False)
class Point(OnManifold):
    space: Manifold | SO
    start: np.ndarray | None = None
    name: str = "point"
    dom = R(0)

    def __post_init__(self) -> None:
        space = self.space
        cod = R(*space.shape) if isinstance(space, SO) else _manifold(space, "point")
        object.__setattr__(self, "cod", cod)
        if self.start is not None:
            start = fixed_array(self.start, "a point's first value")
            if start.shape != space.shape:
                raise ValueError(f"a point of {space} has shape {space.shape}, not {start.shape}")
            if flaw := self.flaw(start):
                raise ValueError(f"a point's first value has {flaw}")
            object.__setattr__(self, "start", start)

    def init(self, seed: int) -> Tree:
        return super().init(seed) if self.start is None else self.start.astype(np.float32)

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        return (jnp.broadcast_to(state, (batch.rows, *self.space.shape)),)


def point(space: Manifold | SO, start: Any = None, *, name: str = "point") -> Para:
    """A learned point of a sphere, a torus or SO(n), which starts at `start` or at random.

    It maps R(0) to `space`, or to R(n, n) for SO(n). Feed it to a Para with no parameter to make
    any function whose parameter lies on the manifold.
    """
    return Para.of(Point(space, start, name))


@saveable("manifold.rotation")
@dataclass(frozen=True)
class Rotation(OnManifold):
    dom: R | Sphere
    name: str = "rotation"

    def __post_init__(self) -> None:
        if not isinstance(self.dom, R | Sphere) or len(self.dom.shape) != 1:
            raise TypeError(f"rotation needs a space such as R(3) or Sphere(2); got {self.dom!r}")
        object.__setattr__(self, "space", SO(self.dom.size))
        object.__setattr__(self, "cod", self.dom)

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        return (jnp.matmul(inputs[0], state, precision="highest"),)


def rotation(space: R | Sphere, *, name: str = "rotation") -> Para:
    """`a @ Q` on R(n) or a sphere, for a learned Q in SO(n) that starts at random."""
    return Para.of(Rotation(space, name))
