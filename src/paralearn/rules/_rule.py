"""`Rule`, the base of every rule, and the part that it makes of each layer."""

import dataclasses
import re
import warnings
from collections.abc import Sequence
from dataclasses import InitVar, dataclass
from typing import Any, ClassVar, cast

import jax
import numpy as np

from ..optimizers import StepSize
from ..protocol import (
    Alpha,
    Backprop,
    Batch,
    Batches,
    Feedback,
    Function,
    Gradient,
    Graph,
    Learner,
    Message,
    Para,
    Part,
    Tree,
    as_dtype,
    conform_state,
    consensus,
    floats,
    mismatch,
    precision,
    saveable,
    templates,
    to_host,
)
from ._layer import Layer


@saveable("rule.exact")
@dataclass(frozen=True, repr=False)
class Rule(Backprop):
    """A way to learn, box by box. It takes the arguments of `Backprop`.

    A rule governs each box with trainable weights, and passes exact slopes through the others.
    Subclass it and override any of `init`, `gradient`, `request` and `update`; the last three are
    in `jax.numpy`. What is not overridden is as in backpropagation. Settings of your own are
    dataclass fields.
    """

    step: StepSize | None = None
    error: Any = Backprop.usual_error
    alpha: InitVar[Alpha] = None
    input_error: Any = None
    optimizer: Any = "sgd"
    maximize: bool = dataclasses.field(default=False, kw_only=True)
    #: Say so if your own `gradient` and `update` honour `layer.batch.weights`.
    uses_weights: ClassVar[bool] = True
    #: A few words for tables and pictures. By default, those of the class's name.
    learns_by: ClassVar[str | None] = None

    def __init_subclass__(cls) -> None:
        if vars(cls).keys() & {"gradient", "update"} and "uses_weights" not in vars(cls):
            cls.uses_weights = False
        # Equal rules share compiled code, so a setting that equality cannot see would be lost.
        if "__init__" in vars(cls):
            raise TypeError(
                f"{cls.__name__} cannot define __init__; declare its settings as the fields of "
                "a @dataclass(frozen=True, kw_only=True)"
            )

    def __post_init__(self, alpha: Alpha) -> None:
        given = self.step, self.error, alpha, self.input_error, self.optimizer
        vars(self).update(vars(Backprop(*given, maximize=self.maximize)))

    def init(self, function: Function, seed: int) -> Tree:
        """The rule's own state for one box: a pytree of arrays, whose shapes never change."""
        return None

    def template(self, function: Function) -> Tree:
        """The shapes of that state; see `Box.template`."""
        return self.init(function, 0)

    def gradient(self, layer: Layer) -> Tree:
        """What the optimiser is given as the gradient, shaped like the weights."""
        return layer.gradient()

    def request(self, layer: Layer) -> Batches:
        """The slope to send back on each input wire."""
        return layer.transpose(layer.weights)

    def update(self, layer: Layer) -> Tree:
        """The rule's own next state."""
        return layer.state

    def __call__(self, f: Para) -> Learner:
        learner = super().__call__(f)
        if type(self).request is not Rule.request:
            _announce_depth(f.graph, type(self).__name__)
        return learner

    def part(self, function: Function) -> Part:
        if function.stateless:
            return super().part(function)
        # A state with nothing to train, such as dropout's, gets the exact rule.
        rule = self if floats(function.trainable(function.template())) else Rule()
        return Ruled(function, self.step, self.optimizer, self.error, rule=rule)


class OneLayerWarning(UserWarning):
    """A box seems to hold several layers, between which a rule cannot act."""


def _announce_depth(graph: Graph, rule: str) -> None:
    """Inside a box the gradient is exact, which must not pass for the rule's own work."""
    shapes = templates(graph)
    for name, key, node in zip(graph.names, graph.keys, graph.nodes, strict=True):
        weights = floats(shapes[key]) if key is not None and not node.frozen else []
        if weights and cast(Function, node.box).deep:
            raise ValueError(
                f"{rule} cannot reach between the layers inside {name!r}, and would only "
                "backpropagate through them. Give that part Backprop, and compose the learners"
            )
        if sum(len(array.shape) > 1 for array in weights) > 1:
            warnings.warn(
                f"{rule} treats {name!r} as one layer, so it backpropagates inside it. If it has "
                "several layers, make each a Para and join them with >>",
                OneLayerWarning,
                stacklevel=3,
            )


@saveable("rule.layer")
@dataclass(frozen=True)
class Ruled(Gradient):
    """One box under a rule. Its state is a gradient learner's, with the rule's own as "rule"."""

    rule: Rule = dataclasses.field(kw_only=True)

    def derive(self) -> dict[str, Any]:
        if not isinstance(self.rule, Rule) or self.function.stateless:
            raise TypeError(f"{self.function.name!r} needs weights and a Rule; got {self.rule!r}")
        words = self.rule.learns_by or re.sub(r"\B(?=[A-Z])", " ", type(self.rule).__name__).lower()
        return super().derive() | {"uses_weights": self.rule.uses_weights, "learns_by": words}

    def init(self, seed: int) -> Tree:
        # The weights are those that Backprop starts from, and the rule's draws are independent.
        other = int(np.random.default_rng([seed, 1]).integers(2**31))
        state, own = super().init(seed), self.rule.init(self.function, other)
        return {**state, "rule": to_host(as_dtype(own, precision(state)))}

    def template(self) -> Tree:
        return {**super().template(), "rule": self.rule.template(self.function)}

    def forward(self, state: Tree, inputs: Batches, batch: Batch) -> tuple[Batches, Any]:
        return self.implement(state, inputs, batch), (inputs, batch)

    def backward(
        self, state: Tree, residual: Any, feedback: Feedback
    ) -> tuple[Tree, Sequence[Message]]:
        inputs, batch = residual
        slopes = as_dtype(feedback.slopes, feedback.dtype)
        weights, own = state["weights"], state["rule"]
        layer = Layer(self.function, weights, own, inputs, feedback.outputs, slopes, batch)
        change, messages = None, []
        if feedback.wants_update:
            gradient = self.rule.gradient(layer)
            if problem := mismatch(gradient, self.function.trainable(weights)):
                raise ValueError(f"its rule's gradient {problem}")
            change = gradient, conform_state(own, self.rule.update(layer))
        if feedback.wants_request:
            sent = self.rule.request(layer)
            if not isinstance(sent, tuple | list) or len(sent) != len(inputs):
                raise ValueError(
                    f"its rule's request must be a tuple with one slope for each wire of {self.dom}"
                )
            messages = self.messages(inputs, tuple(sent))
        return change, messages

    def gradient(self, weights: Tree, changes: Sequence[Tree]) -> Tree:
        return super().gradient(weights, [gradient for gradient, _ in changes])

    def apply(self, state: Tree, changes: Sequence[Tree]) -> Tree:
        return self.settle(super().apply(state, changes), changes)

    def settle(self, state: Tree, changes: Sequence[Tree]) -> Tree:
        """`state` with the rule's own moved on, by the mean of what its tied uses propose."""

        if not changes:
            return state
        return {
            **state,
            "rule": jax.tree.map(
                lambda old, *new: consensus(old, new), state["rule"], *(own for _, own in changes)
            ),
        }

    def apply_coupled(self, members: Sequence[tuple[Part, Tree, Sequence[Tree]]]) -> Sequence[Tree]:
        states = super().apply_coupled(members)
        return [
            cast(Ruled, part).settle(state, changes)
            for (part, _, changes), state in zip(members, states, strict=True)
        ]
