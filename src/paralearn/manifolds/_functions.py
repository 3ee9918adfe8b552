"""Paras onto manifolds, off them, and with parameters on them."""

from dataclasses import dataclass
from typing import Annotated, Any

import jax.numpy as jnp
import numpy as np

from ..protocol import Batch, Batches, Function, Instance, Para, R, Tree, fixed_array, saveable
from ._parameters import SO, OnManifold
from ._wires import Manifold, Sphere, Torus

_MANIFOLD = "Circle(), a Torus or a Sphere"


@saveable("manifold.embed")
@dataclass(frozen=True)
class Embed(Function):
    dom: Annotated[Manifold, Instance(Manifold, _MANIFOLD, what="embed's space")]
    name = "embed"
    stateless = True

    def derive(self) -> dict[str, Any]:
        return {"cod": self.dom.ambient}

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        return (self.dom.embed(inputs[0]),)


def embed(space: Manifold) -> Para:
    """`Sphere(n)` into R(n + 1), or `Torus(n)` into R(2n) as each angle's cosine and sine.

    Args:
        space: A sphere or a torus.

    Returns:
        A Para with no parameter.

    Examples:
        >>> import paralearn as plr
        >>> plr.manifolds.embed(plr.manifolds.Circle()).implement({}, [0.0])
        array([1., 0.], dtype=float32)
    """
    return Para.of(Embed(space))


@saveable("manifold.project")
@dataclass(frozen=True)
class Project(Function):
    cod: Annotated[Manifold, Instance(Manifold, _MANIFOLD, what="project's space")]
    name = "project"
    stateless = True

    def derive(self) -> dict[str, Any]:
        return {"dom": self.cod.ambient}

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        return (self.cod.project(inputs[0]),)


def project(space: Manifold) -> Para:
    """The nearest point of `space`, which undoes `embed`. The origin goes to the first axis.

    Args:
        space: A sphere or a torus.

    Returns:
        A Para with no parameter, from the wire that `embed` gives.

    Examples:
        >>> import paralearn as plr
        >>> plr.manifolds.project(plr.manifolds.Sphere(1)).implement({}, [3, 4])
        array([0.6, 0.8], dtype=float32)
    """
    return Para.of(Project(space))


@saveable("manifold.wrap")
@dataclass(frozen=True)
class Wrap(Function):
    cod: Annotated[Torus, Instance(Torus, "Circle() or a Torus", what="wrap's space")]
    name = "wrap"
    stateless = True

    def derive(self) -> dict[str, Any]:
        return {"dom": R(self.cod.n)}

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        return (self.cod.admit(inputs[0]),)


def wrap(space: Torus) -> Para:
    """R(n) → `Torus(n)`: each number as an angle, modulo 2π.

    Args:
        space: A torus or a circle.

    Returns:
        A Para with no parameter.

    Examples:
        >>> import paralearn as plr
        >>> plr.manifolds.wrap(plr.manifolds.Circle()).implement({}, [7.0]).round(2)
        array([0.72], dtype=float32)
    """
    return Para.of(Wrap(space))


@saveable("manifold.point")
@dataclass(frozen=True, eq=False)
class Point(OnManifold):
    space: Annotated[Manifold | SO, Instance(Manifold | SO, f"SO(n), {_MANIFOLD}")]
    start: np.ndarray | None = None
    name: str = "point"
    dom = R(0)

    def derive(self) -> dict[str, Any]:
        space, start = self.space, self.start
        if start is not None:
            start = fixed_array(start, "a point's first value")
            if start.shape != space.shape:
                raise ValueError(f"a point of {space} has shape {space.shape}, not {start.shape}")
            if flaw := self.flaw(start):
                raise ValueError(f"a point's first value has {flaw}")
        return {"cod": R(*space.shape) if isinstance(space, SO) else space, "start": start}

    def init(self, seed: int) -> Tree:
        return super().init(seed) if self.start is None else self.start.astype(np.float32)

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        return (jnp.broadcast_to(state, (batch.rows, *self.space.shape)),)


def point(space: Manifold | SO, start: Any = None, *, name: str = "point") -> Para:
    """A learned point of a sphere, a torus or SO(n), which starts at `start` or at random.

    It maps R(0) to `space`, or to R(n, n) for SO(n). Feed it to a Para with no parameter to make
    any function whose parameter lies on the manifold.

    Args:
        space: Where the parameter lies.
        start: Its first value, of shape `space.shape`.

    Returns:
        A Para whose one part is `name`.

    Raises:
        ValueError: If `start` is not on the manifold.

    Examples:
        >>> import paralearn as plr
        >>> f = plr.manifolds.point(plr.manifolds.Sphere(1), start=[0, 1])
        >>> f.implement(f.init(), ())
        array([0., 1.], dtype=float32)
    """
    return Para.of(Point(space, start, name))


@saveable("manifold.rotation")
@dataclass(frozen=True)
class Rotation(OnManifold):
    dom: R | Sphere
    name: str = "rotation"

    def derive(self) -> dict[str, Any]:
        if not isinstance(self.dom, R | Sphere) or len(self.dom.shape) != 1:
            raise TypeError(f"rotation needs a space such as R(3) or Sphere(2); got {self.dom!r}")
        return {"space": SO(self.dom.size), "cod": self.dom}

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        return (jnp.matmul(inputs[0], state, precision="highest"),)


def rotation(space: R | Sphere, *, name: str = "rotation") -> Para:
    """`a @ Q` on R(n) or a sphere, for a learned Q in SO(n) that starts at random.

    Args:
        space: The wire at both ends.
        name: Its key in the parameters, whose value is Q.

    Returns:
        A Para.

    Examples:
        >>> import numpy as np, paralearn as plr
        >>> Q = plr.manifolds.rotation(plr.R(3)).init()["rotation"]
        >>> np.allclose(Q.T @ Q, np.eye(3), atol=1e-6)
        True
    """
    return Para.of(Rotation(space, name))
