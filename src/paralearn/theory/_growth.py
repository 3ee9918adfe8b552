"""Permuting, widening and deepening a trained model (Section 7.4).

Each keeps the function. It keeps the learning too when it is an isometry of weights onto a set
that the gradient never leaves.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from .._base.arrays import Array
from .._base.initial import draw_weights
from .._base.settings import real_number, whole_number
from .._category.bimonoid import Add, Copy
from .._category.gradient import Gradient
from .._category.layers import Activation, Dense
from .._category.learn import Learner
from .._diagram.boxes import Batch, Function
from .._diagram.editor import Editor
from .._diagram.graph import Graph, Group, Node
from .._diagram.parameters import Params
from .._diagram.spaces import R
from .._training.model import Model
from ..optimizers import SGD, Adam
from ._known import Neurons, neurons_of
from ._reading import graph_of
from ._transport import Change, transport
from ._two_morphisms import TwoMorphism


class Growth(NamedTuple):
    """A new model, and the 2-morphism that made it from the old one."""

    model: Model
    morphism: TwoMorphism

    @property
    def keeps(self) -> str:
        """ "function", or "learning" if training the new model is sure to mirror the old."""
        return self.morphism.keeps


class Unsuited(ValueError):
    """A layer cannot be grown."""


def permute(model: Model, layer: str, order: Sequence[int]) -> Growth:
    """Reorder the neurons of a hidden dense layer.

    Args:
        model: It is left as it was.
        layer: The name of a dense layer that `Backprop` trains.
        order: New neuron i is old neuron `order[i]`.

    Returns:
        The new `model`, the 2-`morphism` that made it, and what that `keeps`: the "function", or
        the "learning" too.

    Raises:
        ValueError: `order` does not list each neuron once, or the layer cannot be changed.

    Examples:
        >>> import paralearn as plr
        >>> net = plr.Implementation("tanh")(plr.NNet.full(2, 3, 1))
        >>> model = plr.Model(plr.Backprop()(net))
        >>> plr.theory.permute(model, "dense", [2, 0, 1]).keeps
        'learning'
    """
    graph = graph_of(model, "permute")
    path = hidden_path(graph, layer)
    width = graph.nodes[path[0]].box.cod.size
    index = [whole_number(i, "a neuron's position") for i in order]
    if sorted(index) != list(range(width)):
        raise ValueError(f"the order must list each of the {width} neurons of {layer!r} once")

    def reorder(array: Array, axis: int, power: int, name: str) -> Array:
        return np.take(array, index, axis)

    return _grown(model, model.learner, _on_neurons(graph, path, reorder), _symmetric(graph, path))


def widen(
    model: Model,
    layer: str,
    width: int,
    method: str = "fresh",
    *,
    noise: float = 0.5,
    seed: int = 0,
) -> Growth:
    """Give a hidden dense layer `width` neurons. The old ones keep their places.

    Moments carry over for SGD, momentum, Adam and AdamW, and for Optax's `sgd`, `adam`, `adamw`,
    `rmsprop` and `adagrad`, alone or in a chain. Sparse layers and convolutions do not grow.

    Args:
        model, layer: As for `permute`.
        width: More than it has now.
        method: "fresh" adds neurons with random weights in and zero weights out. "split" copies
            the old neurons in turn, and shares each outgoing weight among the copies. "zeros"
            adds neurons whose weights are all zero, which never learn if σ(0) = 0.
        noise: For "split", the relative spread of the shares. At 0 the copies stay equal.
        seed: Draws the fresh weights, or the shares.

    Returns:
        As `permute` does. The predictions and the optimiser's state carry over.

    Raises:
        ValueError: If the layer is tied, or more than activations and dropout lie between it and
            the next dense layer.

    Examples:
        >>> import paralearn as plr
        >>> net = plr.Implementation("tanh")(plr.NNet.full(2, 3, 1))
        >>> model = plr.Model(plr.Backprop()(net))
        >>> plr.theory.widen(model, "dense", 5).model.learner.parts["tanh"].cod
        R(5)
    """
    graph = graph_of(model, "widen")
    path = hidden_path(graph, layer)
    first, last = (graph.nodes[i] for i in (path[0], path[-1]))
    n, old, m = first.box.dom.size, first.box.cod.size, last.box.cod.size
    width = whole_number(width, f"the new width of {layer!r}", old + 1)
    noise, seed = real_number(noise, "noise"), whole_number(seed, "seed")
    if method not in ("fresh", "split", "zeros"):
        raise ValueError(f"unknown method {method!r}; use 'fresh', 'split' or 'zeros'")
    wires, nodes = list(graph.wires), list(graph.nodes)
    for i in path:
        sizes = n if i == path[0] else width, m if i == path[-1] else width
        box = replace(_learner(nodes[i]), function=_neurons(nodes[i]).resized(*sizes))
        nodes[i], wires[nodes[i].outputs[0]] = nodes[i]._replace(box=box), R(sizes[1])
    # The width is in the seed, so that widening twice does not draw the same neurons twice.
    rng, extra = np.random.default_rng([seed, width]), width - old
    fresh = _learner(nodes[path[0]]).function.init(draw := int(rng.integers(2**31)))["W"]
    fresh = (fresh if fresh.any() else draw_weights(draw, (n, width), "glorot", n, width))[:, old:]
    parents = np.arange(width) % old
    copies = np.bincount(parents)[parents]
    spread, sums = rng.normal(0, noise, (width, m)), np.zeros((old, m))
    np.add.at(sums, parents, spread)
    shares = (1 + spread - sums[parents] / copies[:, None]) / copies[:, None]

    def extend(array: Array, axis: int, power: int, name: str) -> Array:
        if method == "split":
            # Each copy's incoming gradient is its share of the old one; its outgoing is the same.
            factor = (1 if power else shares) if name == "out" else 1.0 / copies**power
            return np.take(array, parents, axis) * factor
        new = np.zeros_like(np.take(array, parents[:extra], axis))
        if method == "fresh" and power == 2:  # From zero, Adam's first steps would be too long.
            new += array.mean(axis, keepdims=True)
        elif method == "fresh" and (power, name) == (0, "in"):
            new += fresh
        return np.concatenate([array, new], axis)

    target = Learner.of(replace(graph, wires=tuple(wires), nodes=tuple(nodes)).validate())
    silent = method == "zeros" and _symmetric(graph, path) and _keeps_zero(graph, path)
    return _grown(model, target, _on_neurons(graph, path, extend), silent)


def deepen(model: Model, layer: str, *, frozen: bool = False) -> Growth:
    """Insert a layer that starts as the identity, after a hidden dense layer's activation.

    After ReLU it is an identity matrix and another ReLU. After any other activation it is
    h + tanh(h @ W + b), from W = 0 and b = 0. Its parts form the group `deeper`, numbered if that
    name is taken. It keeps the learning only while it is `frozen`.

    Its arguments and its result are otherwise those of `permute`.

    Examples:
        >>> import paralearn as plr
        >>> net = plr.Implementation("tanh")(plr.NNet.full(2, 3, 1))
        >>> model = plr.Model(plr.Backprop()(net))
        >>> list(plr.theory.deepen(model, "dense").model.params)
        ['dense', 'deeper/dense', 'dense_2']
    """
    graph = graph_of(model, "deepen")
    at, after = activated(graph, layer)
    space, relu = R(graph.nodes[at].box.cod.size), _neurons(graph.nodes[after]).rectifies
    new = _inserted(graph, at, after, relu, bool(frozen))
    (key,) = new.owners.keys() - graph.owners.keys()

    def change(trees: Params, power: int) -> Params:
        eye = np.eye(space.size, dtype=np.float32) * (relu and not power)
        start = {"W": eye, "b": np.zeros(space.size, np.float32)}
        if power == 2 and new.owners[key].leader >= 0:  # It takes on a count of steps never taken.
            start = {name: zeros + trees[layer][name].mean() for name, zeros in start.items()}
        return {key: start}

    return _grown(model, Learner.of(new), change, frozen)


def _grown(model: Model, target: Learner, change: Change, learning: bool) -> Growth:
    source = model.learner
    morphism = TwoMorphism(
        source,
        target,
        lambda p: transport(source.graph, target.graph, p, change),
        "learning" if learning else "function",
    )
    return Growth(morphism(model), morphism)


def _on_neurons(graph: Graph, path: list[int], each: Callable[..., Array]) -> Change:
    """Change every array that has an axis of the hidden neurons."""
    first, last = graph.names[path[0]], graph.names[path[-1]]

    def change(trees: Params, power: int) -> Params:
        into, out = dict(trees[first]), dict(trees[last])
        into["W"], out["W"] = each(into["W"], 1, power, "in"), each(out["W"], 0, power, "out")
        if "b" in into:
            into["b"] = each(into["b"], 0, power, "bias")
        return {first: into, last: out}

    return change


def _inserted(graph: Graph, at: int, after: int, relu: bool, frozen: bool) -> Graph:
    """`graph` with a layer like node `at` behind node `after`, in a group that renames no part."""
    like, space = graph.nodes[at], R(graph.nodes[at].box.cod.size)
    taken = {piece for name in graph.names for piece in name.split("/")}
    names = ("deeper" if n == 1 else f"deeper_{n}" for n in range(1, len(taken) + 2))
    group = Group(next(name for name in names if name not in taken), like.group)
    editor = Editor(replace(graph, groups=(*graph.groups, group)))

    def put(function: Function, wires: Sequence[int], extra: Sequence[int] = ()) -> Sequence[int]:
        box = replace(_learner(like), function=function, writes=None)
        box = replace(box, reads=_learner(graph.nodes[after]).reads)
        editor.splice(box, wires, extra, before=after + 1)
        leader = -1 if box.stateless or frozen else like.leader
        node = editor.nodes[-1]._replace(group=len(graph.groups), frozen=frozen, leader=leader)
        editor.nodes[-1] = node
        return node.outputs

    name = "relu" if relu else "tanh"
    dense, sigma = Dense(space.size, space.size), Activation(name, space, name)
    if relu:
        put(sigma, put(dense, graph.nodes[after].outputs))
    else:
        main, branch = put(Copy(space), graph.nodes[after].outputs)
        put(Add(space), [main], put(sigma, [], put(dense, [], [branch])))
    return editor.finish()


def _learner(node: Node) -> Gradient:
    return cast(Gradient, node.box)


def _known(node: Node) -> Neurons | None:
    """Only backpropagation grows: other rules keep state that growth does not know."""
    one_wire = len(node.inputs) == len(node.outputs) == 1
    return neurons_of(node.box.trains) if node.box.backpropagates and one_wire else None


def _neurons(node: Node) -> Neurons:
    return cast(Neurons, _known(node))


def _dense(graph: Graph, layer: str) -> int:
    names = [n for n, node in zip(graph.names, graph.nodes, strict=True) if _is_dense(node)]
    if layer not in names:
        raise Unsuited(
            f"{layer!r} is not a dense layer that Backprop trains; those are {names[:20]}"
        )
    return graph.names.index(layer)


def _is_dense(node: Node) -> bool:
    return bool((neurons := _known(node)) and neurons.affine)


def _next(graph: Graph, i: int, layer: str) -> int:
    if (wire := graph.nodes[i].outputs[0]) not in graph.readers:
        raise Unsuited(f"{layer!r} is not a hidden layer: its neurons are outputs")
    return graph.readers[wire]


def hidden_path(graph: Graph, layer: str) -> list[int]:
    """The nodes from a dense layer to the next, between which each neuron stays apart."""
    path = [_dense(graph, layer)]
    while len(path) == 1 or not _is_dense(graph.nodes[path[-1]]):
        path.append(_next(graph, path[-1], layer))
        node = graph.nodes[path[-1]]
        if _known(node) is None:
            raise Unsuited(
                f"the neurons of {layer!r} feed {graph.names[path[-1]]!r}; only activations and "
                "dropout may lie between a layer and the next dense one, all under Backprop"
            )
    for i in path:
        if graph.keys[i] is not None and graph.keys.count(graph.keys[i]) > 1:
            raise Unsuited(f"{graph.names[i]!r} is tied, so it cannot change alone")
    return path


def activated(graph: Graph, layer: str) -> tuple[int, int]:
    """The nodes of a hidden dense layer and of its activation."""
    at = _dense(graph, layer)
    after = _next(graph, at, layer)
    if _known(node := graph.nodes[after]) is None or not node.box.stateless:
        raise Unsuited(f"{layer!r} feeds {graph.names[after]!r}, not an activation of its own")
    _next(graph, after, layer)
    return at, after


def _symmetric(graph: Graph, path: list[int]) -> bool:
    """Whether learning is known to treat each neuron alike, and apart from the others."""
    nodes = [graph.nodes[i] for i in path]
    return all(
        (node.box.stateless or _is_dense(node))
        and type(_learner(node).optimizer) in (SGD, Adam)
        and (node is nodes[0] or node.box.infers_input_error)
        for node in nodes
    )


def _keeps_zero(graph: Graph, path: list[int]) -> bool:
    values = (np.zeros((1, graph.nodes[path[0]].box.cod.size), np.float32),)
    for i in path[1:-1]:
        values = graph.nodes[i].box.implement(None, values, Batch(1, np.float32))
    return not values[0].any()
