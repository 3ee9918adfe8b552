"""The functor L: Para → Learn (Theorems 3.2 and B.1)."""

import dataclasses
from typing import Any, cast

from .._base.registry import pickled_as
from .._diagram.boxes import Function, Part
from .._diagram.builder import Builder
from .._diagram.graph import Graph
from ..errors import Alpha, ErrorLike, as_error
from ..optimizers import StepSize, as_optimizer, as_step
from .gradient import Gradient
from .layers import Activation
from .learn import Learner
from .para import Para


@pickled_as("Backprop")
class Backprop:
    """Gradient descent and backpropagation: call it on a Para to get a Learner.

    Args:
        step: ε, or a schedule. None is the optimiser's usual step.
        error: The error e that reads requests on the output: "quadratic", "product",
            "binary_cross_entropy", "logistic", "softmax", a function e(x, y), or an `Error`.
        alpha: Theorem B.1's α, which scales a wire's error: None, "mean", or a function of n.
        input_error: The error in which requests on the input are written. By default it is
            whatever the part in front reads, so that `L(f) >> L(g)` is `L(f >> g)`.
        optimizer: "sgd", "momentum", "adam", "adamw", an `Optimizer`, or an Optax transformation.
    """

    def __init__(
        self,
        step: StepSize | None = None,
        error: ErrorLike = "quadratic",
        alpha: Alpha = None,
        input_error: ErrorLike | None = None,
        optimizer: Any = "sgd",
    ) -> None:
        self.optimizer = as_optimizer(optimizer)
        self.step = as_step(step, self.optimizer)
        self.error = as_error(error, alpha)
        self.input_error = None if input_error is None else as_error(input_error, alpha)
        if self.input_error is not None and self.input_error.no_inverse:
            raise ValueError(
                f"{self.input_error.name!r} cannot be the input_error, because it has no request: "
                f"{self.input_error.no_inverse}"
            )

    def part(self, function: Function) -> Part:
        """The learner of one box. Other rules override this."""
        return Gradient(function, self.step, self.optimizer, self.error)

    def __call__(self, f: Para) -> Learner:
        if not isinstance(f, Para):
            remedy = {"NNet": "; use Implementation first", "Learner": ", which learns already"}
            raise TypeError(
                f"{type(self).__name__} takes a Para; got {f!r}{remedy.get(type(f).__name__, '')}"
            )
        graph = f.graph.map(lambda box: self.part(cast(Function, box)))
        if self.input_error is not None:
            graph = self._write_input_error(graph)
        if self.optimizer.couples and len(graph.owners) > 1:
            leader = graph.keys.index(next(iter(graph.owners)))
            graph = graph.with_nodes(
                node if node.box.stateless else node._replace(leader=leader) for node in graph.nodes
            )
        return Learner.of(graph)

    def _write_input_error(self, graph: Graph) -> Graph:
        """Have the given error on the graph's inputs alone; those inside are still inferred."""
        outer, nodes = set(graph.inputs), []
        marked: set[int] = set()
        for node in graph.nodes:
            if isinstance(node.box, Gradient) and outer.issuperset(node.inputs):
                marked.update(node.inputs)
                node = node._replace(box=dataclasses.replace(node.box, writes=self.input_error))
            nodes.append(node)
        builder = Builder(graph.dom)
        inputs = list(builder.inputs)
        for i, (w, wire) in enumerate(zip(graph.inputs, graph.dom, strict=True)):
            if w not in marked:  # It meets inner wires or none, so it needs a box of its own.
                same = Activation("identity", wire, "input")
                part = Gradient(same, self.step, self.optimizer, self.error, self.input_error)
                (inputs[i],) = builder.box(part, [inputs[i]])
        return builder.finish(builder.graph(graph.with_nodes(nodes), inputs))

    def __repr__(self) -> str:
        settings = f"step={self.step!r}, error={self.error.name!r}, optimizer={self.optimizer!r}"
        return f"{type(self).__name__}({settings})"
