"""The functor L: Para → Learn (Theorems 3.2 and B.1)."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, cast

from .._base.registry import pickled_as
from .._diagram.boxes import Function, Part
from .._diagram.builder import Builder
from .._diagram.editor import Editor
from .._diagram.error import Error, Quadratic
from .._diagram.graph import Graph
from .._diagram.parameters import templates
from .._diagram.spaces import Wire
from ..errors import Alpha, ErrorLike, Product, as_error
from ..optimizers import SGD, Ascent, StepSize, as_optimizer, as_step
from .gradient import Gradient
from .inference import ending
from .layers import Activation
from .learn import Learner
from .para import Para


@pickled_as("Backprop")
class Backprop:
    """Gradient descent and backpropagation: call it on a Para to get a Learner.

    Args:
        step: ε, or a schedule. None is the optimiser's usual step.
        error: The error e that reads requests on the output: "quadratic", "product",
            "binary_cross_entropy", "logistic", "softmax", "cross_entropy", "poisson", "huber", a
            function e(x, y), or an `Error`. A list gives one for each output wire.
        alpha: Theorem B.1's α, which scales a wire's error: None, "mean", or a function of n.
        input_error: The error in which requests on the input are written. By default it is
            whatever the part in front reads, so that `L(f) >> L(g)` is `L(f >> g)`.
        optimizer: "sgd", "momentum", "adam", "adamw", "adagrad", an `Optimizer`, or an Optax
            transformation.
        maximize: Learn to raise the error, as an adversary of the other parts. Requests are
            unchanged, so those in front still lower it.

    Raises:
        ValueError: A setting is unknown or out of range.

    Examples:
        >>> import paralearn as plr
        >>> f = plr.Backprop(step=0.25)(plr.para.scale())
        >>> f.to_vector(f.update(f.from_vector([1.0]), [1.0], [3.0]))
        array([1.5], dtype=float32)
    """

    #: The error when none is given. Unlike a given one, it leaves a bare wire's error alone.
    usual_error: ClassVar[Error] = Quadratic()
    maximize: bool = False

    def __init__(
        self,
        step: StepSize | None = None,
        error: ErrorLike | Sequence[ErrorLike] = usual_error,
        alpha: Alpha = None,
        input_error: ErrorLike | None = None,
        optimizer: Any = "sgd",
        *,
        maximize: bool = False,
    ) -> None:
        if not isinstance(maximize, bool):
            raise ValueError(f"maximize must be True or False; got {maximize!r}")
        self.optimizer = as_optimizer(optimizer)
        if maximize and not self.optimizer.ascends:
            self.optimizer = Ascent(self.optimizer)
        self.maximize = self.optimizer.ascends
        self.step = as_step(step, self.optimizer)
        #: An `Error`, or a tuple with one for each output wire. `part` never sees a tuple.
        self.error: Any = (
            tuple(as_error(each, alpha) for each in error)
            if isinstance(error, list | tuple)
            else as_error(cast(ErrorLike, error), alpha)
        )
        self.input_error = None if input_error is None else as_error(input_error, alpha)
        if self.input_error is not None and self.input_error.no_inverse:
            raise ValueError(
                f"{self.input_error.name!r} cannot be the input_error, because it has no request: "
                f"{self.input_error.no_inverse}"
            )

    def part(self, function: Function) -> Part:
        """The learner of one box. Other rules override this."""
        return Gradient(function, self.step, self.optimizer, self.error)

    def translate(self, graph: Graph) -> Graph:
        """A Para's graph with a learner at each box. A rule that rewires it overrides this."""
        return graph.map(lambda box: self.part(cast(Function, box)))

    def __call__(self, f: Para) -> Learner:
        """The learner of `f`.

        Raises:
            TypeError: `f` is not a Para.
            ValueError: The errors do not match its outputs, or the optimiser cannot train it.
        """
        if not isinstance(f, Para):
            remedy = {"NNet": "; use Implementation first", "Learner": ", which learns already"}
            raise TypeError(
                f"{type(self).__name__} takes a Para; got {f!r}{remedy.get(type(f).__name__, '')}"
            )
        if not isinstance(self.error, tuple):
            return Learner.of(self._read_bare_wires(self._learning(f.graph)))
        if len(self.error) != len(f.cod):
            raise ValueError(
                f"there are {len(self.error)} errors, but {f.cod} has {len(f.cod)} output wires. "
                "To split a vector into wires, end with >> identity(R(m) @ R(n))"
            )
        inside = object.__new__(type(self))
        vars(inside).update(vars(self), error=self.usual_error)
        return Learner.of(_with_errors(inside._learning(f.graph), self.error))

    def _learning(self, graph: Graph) -> Graph:
        graph = self.translate(graph) if not self.optimizer.couples else self._coupled(graph)
        return graph if self.input_error is None else self._write_input_error(graph)

    def _coupled(self, graph: Graph) -> Graph:
        shapes = templates(graph)
        weights = [node.box.trainable(shapes[key]) for key, node in graph.owners.items()]
        seen = weights[0] if len(weights) == 1 else tuple(weights)
        if weights and (objection := self.optimizer.objection(seen)):
            raise ValueError(f"this optimizer cannot be used: {objection}")
        graph = self.translate(graph)
        coupled = [key for key, node in graph.owners.items() if node.box.trains]
        if len(coupled) < 2:
            return graph
        leader = graph.keys.index(coupled[0])
        return graph.with_nodes(
            node._replace(leader=leader) if node.box.trains and not node.box.stateless else node
            for node in graph.nodes
        )

    def _read_bare_wires(self, graph: Graph) -> Graph:
        """Have the error hold too on the wires that run from an input to an output."""
        if self.error is self.usual_error or not (bare := ending(graph) & set(graph.inputs)):
            return graph
        editor = Editor(graph)
        for w in sorted(bare):
            if _takes_errors(graph.wires[w]):
                editor.splice(_reader(graph.wires[w], self.error, "output"), [w])
        return editor.finish()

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
        listed = isinstance(self.error, tuple)
        error = [each.name for each in self.error] if listed else self.error.name
        settings = f"step={self.step!r}, error={error!r}, optimizer={self.optimizer!r}"
        return f"{type(self).__name__}({settings})"


def _takes_errors(wire: Wire) -> bool:
    """False for a wire with an error of its own, such as one of whole numbers."""
    return wire.reads(Product()) != wire.reads(None)


def _reader(wire: Wire, error: Error, reading: str) -> Gradient:
    return Gradient(Activation("identity", wire, "error"), None, SGD(), error, reading=reading)


def _with_errors(graph: Graph, errors: Sequence[Error]) -> Graph:
    """Have each output wire read by its own error, which spans the whole of that wire."""
    editor = Editor(graph)
    for w, error in zip(graph.outputs, errors, strict=True):
        i = graph.producers.get(w)
        box = None if i is None else graph.nodes[i].box
        if i is not None and isinstance(box, Gradient) and len(box.cod) == 1:
            editor.replace(i, dataclasses.replace(box, reads=error))
        elif _takes_errors(graph.wires[w]):
            editor.splice(_reader(graph.wires[w], error, "output" if i is None else "given"), [w])
    return editor.finish()
