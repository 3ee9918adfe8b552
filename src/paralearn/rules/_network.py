"""Rules that span layers, and what they see of a whole network during one step."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import jax

from ..protocol import (
    Activation,
    Array,
    Batches,
    Editor,
    Feedback,
    Graph,
    Learner,
    Message,
    Nested,
    Node,
    Para,
    R,
    Regroup,
    Sweep,
    Tree,
    Wiring,
    as_dtype,
    floats,
    is_float,
    pull_back,
    saveable,
)
from ._inside import is_layer
from ._layer import Layer
from ._rule import Rule, Ruled, closed_boxes


@dataclass(frozen=True)
class Network(Layer):
    """A whole Para on one batch, which can be cut at its hidden wires.

    A hidden wire is an output of a layer that another layer comes after. Values on those wires
    are given as a tuple of arrays, with rows along the first axis. It has all that a `Layer` has,
    with `weights` by part name.

    Attributes:
        slopes_at: From other outputs to the error's slopes there. Behind a part that sends slopes
            and no target, they are `slopes` everywhere.

    Examples:
        >>> import paralearn as plr
        >>> class Peek(plr.rules.NetworkRule):
        ...     def learn(self, network):
        ...         assert network.depth == 1 and network.hidden[0].shape == (1, 3)
        ...         return network.gradient(), network.transpose(network.weights)
        >>> f = Peek()(plr.para.dense(2, 3) >> plr.para.dense(3, 1))
        >>> f.request(f.init(), [1, 2], [0]).shape
        (2,)
    """

    slopes_at: Callable[[Batches], Batches] = field(kw_only=True)

    @property
    def hidden(self) -> tuple[Array, ...]:
        """The hidden wires' values in the forward pass."""
        return tuple(floats([self._forward[w] for w in self._cuts]))

    @property
    def depth(self) -> int:
        """The most hidden wires on any path."""
        return cast(Whole, self.function).depth

    def run(self, hidden: Sequence[Array]) -> tuple[Batches, tuple[Array, ...]]:
        """With the hidden wires held at these values: the outputs, and each wire's prediction.

        A wire's prediction is what its layer would put there.

        Args:
            hidden: A value for each hidden wire, shaped like `hidden`.
        """
        later = cast(Whole, self.function).later
        return self._held(later, self.weights, self._forward, hidden)

    def pull(
        self, hidden: Sequence[Array], on_outputs: Batches, on_predictions: Sequence[Array]
    ) -> tuple[Tree, Batches, tuple[Array, ...]]:
        """Carry slopes on the two results of `run` back, as far as the nearest hidden wires.

        Args:
            hidden: As in `run`.
            on_outputs, on_predictions: Slopes, shaped like its two results.

        Returns:
            The weights' gradient, averaged over rows by their weights; and each row's slopes on
            the inputs and on the hidden wires.
        """
        graph = self._sweep.graph

        def run(numbers: Tree, given: Tree) -> Tree:
            values = dict(zip(graph.inputs, given[0], strict=True))
            weights = self.function.with_trainable(self.weights, numbers)
            return self._held(self._sweep.everything, weights, values, given[1])

        numbers = self.function.trainable(self.weights)
        _, pullback = jax.vjp(run, numbers, (self.inputs, tuple(hidden)))
        slopes = as_dtype((tuple(on_outputs), tuple(on_predictions)), self.batch.dtype)
        total, back = pull_back(self.function, pullback, slopes, self.batch.weights)
        return jax.tree.map(lambda g: g / self.batch.rows, total), back[0], back[1]

    @property
    def _cuts(self) -> tuple[int, ...]:
        return cast(Whole, self.function).cuts

    @cached_property
    def _sweep(self) -> Sweep:
        return Sweep(cast(Whole, self.function).body.graph)

    @cached_property
    def _forward(self) -> dict[int, Tree]:
        return self._sweep.values(self.weights, self.inputs, self.batch)

    def _held(
        self, nodes: Sequence[int], weights: Tree, known: dict[int, Tree], hidden: Sequence[Array]
    ) -> tuple[Batches, tuple[Array, ...]]:
        """Run `nodes`. Any other's outputs are taken to be as `known`."""
        graph, given = self._sweep.graph, iter(hidden)
        held = {
            w: jax.tree.map(lambda x: next(given) if is_float(x) else x, self._forward[w])
            for w in self._cuts
        }
        params = {
            key: jax.lax.stop_gradient(weights[key]) if node.frozen else weights[key]
            for key, node in graph.owners.items()
        }
        values, predictions = known | held, dict(known)
        for i in nodes:
            self._sweep.forward([i], params, values, self.batch, keep=False)
            for w in held.keys() & graph.nodes[i].outputs:
                predictions[w], values[w] = values[w], held[w]
        outputs = tuple(values[w] for w in graph.outputs)
        return outputs, tuple(floats([predictions[w] for w in self._cuts]))


class NetworkRule(Rule):
    """A rule that spans layers. The Para that it is applied to becomes one part.

    Subclass it and define `learn`. `init` and `update` are as for any `Rule`, for the whole. The
    part is named after the rule, and its weights are the Para's, by name.

    Examples:
        >>> import paralearn as plr
        >>> class LastLayer(plr.rules.NetworkRule):
        ...     def learn(self, network):
        ...         nothing = [0 * h for h in network.hidden]
        ...         return network.pull(network.hidden, network.slopes, nothing)[:2]
        >>> f = LastLayer(0.5)(plr.para.scale() >> plr.para.scale())
        >>> f.to_vector(f.update(f.from_vector([1.0, 1.0]), [1.0], [3.0]))
        array([1., 2.], dtype=float32)
    """

    def learn(self, network: Network) -> tuple[Tree, Batches]:
        """What the optimiser is given as the gradient, and the slope on each input wire."""
        raise NotImplementedError(f"{type(self).__name__} must define learn")

    def blind_spots(self, graph: Graph) -> Iterator[str]:
        for name, node in zip(graph.names, graph.nodes, strict=True):
            if getattr(node.box, "deep", False) and is_layer(node.box) and not node.frozen:
                yield f"treats {name!r} as one layer, so it backpropagates inside it"
        yield from closed_boxes(graph)

    def translate(self, graph: Graph) -> Graph:
        if not any(is_layer(node.box) for node in graph.owners.values()):
            return super().translate(graph)
        body, ends, after = _without_ends(graph)
        whole = Whole(Para.of(body), self.learns_by.replace(" ", "_").replace("/", "_"))
        part = Spanned(whole, self.step, self.optimizer, self.error, rule=self)
        wiring = Wiring(graph.dom)
        wires = dict(zip(ends, wiring.add(Learner.of(part), *wiring.inputs), strict=True))
        for node in after:
            outputs = wiring.add(Para.of(node.box), *(wires[w] for w in node.inputs))
            wires.update(zip(node.outputs, outputs, strict=True))
        learner: Learner = wiring.finish(*(wires[w] for w in graph.outputs))
        return learner.graph


def _without_ends(graph: Graph) -> tuple[Graph, list[int], list[Node]]:
    """The graph without its penalties and last joins; the wires it then ends in; and those nodes.

    An error spans a wire as its producer declared it, so the joins must come after the part.
    """
    editor = Editor(graph)
    ends, after = {w: w for w in graph.outputs}, list[Any]()
    for i, node in reversed(list(enumerate(graph.nodes))):
        if node.box.is_penalty:
            editor.wires.append(R(1))
            outputs: tuple[int, ...] = (len(editor.wires) - 1,)
            editor.nodes[i] = node._replace(
                box=Activation("identity", R(1), "end"), outputs=outputs
            )
        elif isinstance(node.box, Regroup) and ends.keys() >= set(node.outputs):
            undo = Regroup(node.box.cod, node.box.dom)
            outputs = editor.add(undo, [ends.pop(w) for w in node.outputs])
        else:
            continue
        ends.update(zip(node.inputs, outputs, strict=True))
        after.insert(0, node)
    editor.outputs = list(ends.values())
    return editor.finish(), list(ends), after


@saveable("rule.whole")
@dataclass(frozen=True)
class Whole(Nested):
    """A Para as one box. `cuts` are its hidden wires, and `later` the nodes that come after one."""

    body: Para
    name: str
    cuts: tuple[int, ...] = field(init=False, compare=False)
    later: tuple[int, ...] = field(init=False, compare=False)
    depth: int = field(init=False, compare=False)

    def derive(self) -> dict[str, Any]:
        nested, graph = super().derive(), self.body.graph
        layers = [is_layer(node.box) for node in graph.nodes]
        before: set[int] = set()  # The wires that lead to a layer.
        cuts: set[int] = set()
        for node, layer in zip(reversed(graph.nodes), reversed(layers), strict=True):
            leads = before.intersection(node.outputs)
            before.update(node.inputs if layer or leads else ())
            cuts.update(leads if layer else ())
        depths, later = dict.fromkeys(graph.inputs, 0), []
        for i, node in enumerate(graph.nodes):
            if depth := max((depths[w] for w in node.inputs), default=0):
                later.append(i)
            depths.update((w, depth + (w in cuts)) for w in node.outputs)
        found = {"cuts": tuple(sorted(cuts)), "later": tuple(later), "depth": max(depths.values())}
        return nested | found


@saveable("rule.network")
@dataclass(frozen=True)
class Spanned(Ruled):
    """A whole Para under a rule that spans its layers."""

    is_whole = True

    def derive(self) -> dict[str, Any]:
        if not isinstance(self.rule, NetworkRule) or not isinstance(self.function, Whole):
            raise TypeError(f"{self.function.name!r} needs a whole Para and a NetworkRule")
        return super().derive()

    def backward(
        self, state: Tree, residual: Any, feedback: Feedback
    ) -> tuple[Tree, Sequence[Message]]:
        def slopes_at(outputs: Batches) -> Batches:
            return dataclasses.replace(feedback, outputs=tuple(outputs)).slopes

        network = Network(**self.seen(state, residual, feedback), slopes_at=slopes_at)
        gradient, sent = cast(NetworkRule, self.rule).learn(network)
        return self.checked(network, gradient, sent, feedback)
