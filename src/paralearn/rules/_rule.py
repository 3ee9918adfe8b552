"""`Rule`, the base of every rule, and the part that it makes of each layer."""

import dataclasses
import functools
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import InitVar, dataclass
from typing import Any, ClassVar, cast

import jax
import numpy as np

from ..errors import Alpha
from ..optimizers import StepSize
from ..protocol import (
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
    Settings,
    Tree,
    as_dtype,
    conform_state,
    consensus,
    mismatch,
    precision,
    saveable,
    to_host,
)
from ._inside import is_layer, leaves, passes_through_weights
from ._layer import Layer


@saveable("rule.exact")
@dataclass(frozen=True, repr=False)
class Rule(Backprop, Settings):
    """A way to learn, box by box. It takes the arguments of `Backprop`.

    A rule governs each box with trainable weights, and passes exact slopes through the others.
    Subclass it and override any of `init`, `backward_weights`, `gradient`, `request` and `update`;
    all but the first are in `jax.numpy`. What is not overridden is as in backpropagation. Settings
    of your own are dataclass fields.

    Examples:
        >>> import jax, paralearn as plr
        >>> class Signs(plr.rules.Rule):
        ...     def backward_weights(self, layer):
        ...         return jax.tree.map(jax.numpy.sign, layer.weights)
        >>> f = Signs()(plr.para.scale())
        >>> f.request(f.from_vector([-8.0]), [1.0], [-5.0])  # 1 - sign(-8) × (-8 + 5)
        array([-2.], dtype=float32)
    """

    step: StepSize | None = None
    error: Any = Backprop.usual_error
    alpha: InitVar[Alpha] = None
    input_error: Any = None
    optimizer: Any = "sgd"
    maximize: bool = dataclasses.field(default=False, kw_only=True)
    #: Say so if your own `gradient` and `update` honour row weights, as `layer.gradient` does.
    uses_weights: ClassVar[bool] = True
    #: Say so if you read `layer.key`.
    uses_key: ClassVar[bool] = False
    #: A few words for tables and pictures. By default, those of the class's name.
    learns_by: ClassVar[str] = "backprop"

    def __init_subclass__(cls) -> None:
        if vars(cls).keys() & {"gradient", "update", "learn"} and "uses_weights" not in vars(cls):
            cls.uses_weights = False
        if "learns_by" not in vars(cls):
            cls.learns_by = re.sub(r"\B(?=[A-Z])", " ", cls.__name__).lower()
        # Equal rules share compiled code, so a setting that equality cannot see would be lost.
        if "__init__" in vars(cls):
            raise TypeError(
                f"{cls.__name__} cannot define __init__; declare its settings as the fields of "
                "a @dataclass(frozen=True, kw_only=True)"
            )

    def __post_init__(self, alpha: Alpha) -> None:  # type: ignore[override]
        given = self.step, self.error, alpha, self.input_error, self.optimizer
        vars(self).update(vars(Backprop(*given, maximize=self.maximize)))
        super().__post_init__()

    def init(self, function: Function, seed: int) -> Tree:
        """The rule's own state for one box: a pytree of arrays, whose shapes never change.

        Args:
            function: The box.
            seed: It differs from the seed of the box's weights.
        """
        return None

    def template(self, function: Function) -> Tree:
        """The shapes of that state; see `Box.template`."""
        return self.init(function, 0)

    def backward_weights(self, layer: Layer) -> Tree:
        """The weights through which slopes go back, shaped like the box's own.

        They act at each linear map, also between the layers inside a trace or a graph.
        """
        return layer.weights

    def gradient(self, layer: Layer) -> Tree:
        """What the optimiser is given as the gradient, shaped like the weights."""
        return layer.gradient()

    def request(self, layer: Layer) -> Batches:
        """The slope to send back on each input wire. It acts only between boxes."""
        return layer.transpose(layer.backward_weights)

    def update(self, layer: Layer) -> Tree:
        """The rule's own next state."""
        return layer.state

    def __call__(self, f: Para) -> Learner:
        """The learner of `f`. It warns of each box inside which it can only backpropagate.

        Raises:
            ValueError: The rule overrides `request`, and a box holds layers that it cannot reach.
        """
        learner, kind = super().__call__(f), type(self)
        for problem in self.blind_spots(f.graph):
            warnings.warn(f"{kind.__name__} {problem}", OneLayerWarning, stacklevel=2)
        return learner

    def blind_spots(self, graph: Graph) -> Iterator[str]:
        """Where exact slopes would pass for this rule's work, as phrases to follow its name.

        Raises:
            ValueError: The rule overrides `request`, and a box holds layers that it cannot reach.
        """
        kind = type(self)
        between = kind.request is not Rule.request
        if not between and kind.backward_weights is Rule.backward_weights:
            return
        for name, node in zip(graph.names, graph.nodes, strict=True):
            if (
                between
                and not node.frozen
                and getattr(node.box, "deep", False)
                and is_layer(node.box)
            ):
                raise ValueError(
                    f"{kind.__name__} cannot reach between the layers inside {name!r}, and would "
                    "only backpropagate through them. Give that part Backprop or "
                    "FeedbackAlignment, and compose the learners"
                )
        yield from closed_boxes(graph)

    def part(self, function: Function) -> Part:
        if function.stateless:
            return super().part(function)
        # A state with nothing to train, such as dropout's, gets the exact rule.
        rule = self if is_layer(function) else Rule()
        return Ruled(function, self.step, self.optimizer, self.error, rule=rule)


class OneLayerWarning(UserWarning):
    """A box seems to hold several layers, between which a rule cannot act."""


def closed_boxes(graph: Graph) -> Iterator[str]:
    """The boxes that hide layers from every rule, as phrases to follow a rule's name."""
    hides = functools.cache(passes_through_weights)
    for outer, node in zip(graph.names, graph.nodes, strict=True):
        if node.frozen or not isinstance(node.box, Function):
            continue
        for name, box in leaves(outer, node.box):
            if box.stateless and (inside := box.diagram_inside()) and inside.diagram.graph.owners:
                yield (
                    f"only backpropagates through {name!r}, whose weights come on a wire. Apply "
                    "it to the Para as it was before factoring"
                )
            elif is_layer(box) and not (box.deep and len(box.dom)):
                try:
                    hash(box)
                except TypeError:
                    hidden = passes_through_weights(box)
                else:
                    hidden = hides(box)
                if hidden:
                    yield (
                        f"treats {name!r} as one layer, so it backpropagates inside it. If it has "
                        "several layers, make each a Para and join them with >>"
                    )


@saveable("rule.layer")
@dataclass(frozen=True)
class Ruled(Gradient):
    """One box under a rule. Its state is a gradient learner's, with the rule's own as "rule".

    For a rule that `uses_key`, "key" holds a seed and the number of steps taken.
    """

    rule: Rule = dataclasses.field(kw_only=True)

    def derive(self) -> dict[str, Any]:
        if not isinstance(self.rule, Rule) or self.function.stateless:
            raise TypeError(f"{self.function.name!r} needs weights and a Rule; got {self.rule!r}")
        own = {"uses_weights": self.rule.uses_weights, "learns_by": self.rule.learns_by}
        return super().derive() | own

    def init(self, seed: int) -> Tree:
        # The weights are those that Backprop starts from, and the rule's draws are independent.
        other = int(np.random.default_rng([seed, 1]).integers(2**31))
        state, own = super().init(seed), self.rule.init(self.function, other)
        key = {"key": np.array([other, 0], np.uint32)} if self.rule.uses_key else {}
        return {**state, "rule": to_host(as_dtype(own, precision(state))), **key}

    def template(self) -> Tree:
        key = {"key": np.zeros(2, np.uint32)} if self.rule.uses_key else {}
        return {**super().template(), "rule": self.rule.template(self.function), **key}

    def forward(self, state: Tree, inputs: Batches, batch: Batch) -> tuple[Batches, Any]:
        return self.implement(state, inputs, batch), (inputs, batch)

    def backward(
        self, state: Tree, residual: Any, feedback: Feedback
    ) -> tuple[Tree, Sequence[Message]]:
        layer = Layer(**self.seen(state, residual, feedback))
        layer = dataclasses.replace(layer, backward_weights=self.rule.backward_weights(layer))
        gradient = self.rule.gradient(layer) if feedback.wants_update else None
        sent = self.rule.request(layer) if feedback.wants_request else None
        return self.checked(layer, gradient, sent, feedback)

    def seen(self, state: Tree, residual: Any, feedback: Feedback) -> dict[str, Any]:
        """The fields of a `Layer`."""
        inputs, batch = residual
        size: Any = self.step
        if callable(size):
            count = (
                state["optimizer"].get("count") if isinstance(state["optimizer"], dict) else None
            )
            size = None if count is None else size(jax.numpy.asarray(count, batch.dtype))
        return {
            "function": self.function,
            "weights": state["weights"],
            "state": state["rule"],
            "inputs": inputs,
            "outputs": feedback.outputs,
            "slopes": as_dtype(feedback.slopes, feedback.dtype),
            "batch": batch,
            "backward_weights": state["weights"],
            "size": size,
            "bits": state.get("key"),
        }

    def checked(
        self, layer: Layer, gradient: Tree, sent: Any, feedback: Feedback
    ) -> tuple[Tree, Sequence[Message]]:
        """The change and the messages, from what the rule gave."""
        change, messages = None, []
        if feedback.wants_update:
            if problem := mismatch(gradient, self.function.trainable(layer.weights)):
                raise ValueError(f"its rule's gradient {problem}")
            change = gradient, conform_state(layer.state, self.rule.update(layer))
        if feedback.wants_request:
            if not isinstance(sent, tuple | list) or len(sent) != len(layer.inputs):
                raise ValueError(
                    f"its rule's request must be a tuple with one slope for each wire of {self.dom}"
                )
            messages = self.messages(layer.inputs, tuple(sent))
        return change, messages

    def gradient(self, weights: Tree, changes: Sequence[Tree]) -> Tree:
        return super().gradient(weights, [gradient for gradient, _ in changes])

    def apply(self, state: Tree, changes: Sequence[Tree]) -> Tree:
        return self.settle(super().apply(state, changes), changes)

    def settle(self, state: Tree, changes: Sequence[Tree]) -> Tree:
        """`state` with the rule's own moved on, by the mean of what its tied uses propose."""
        if not changes:
            return state
        proposed = (own for _, own in changes)
        own = jax.tree.map(lambda old, *new: consensus(old, new), state["rule"], *proposed)
        key = {"key": state["key"] + np.array([0, 1], np.uint32)} if "key" in state else {}
        return {**state, "rule": own, **key}

    def apply_coupled(self, members: Sequence[tuple[Part, Tree, Sequence[Tree]]]) -> Sequence[Tree]:
        states = super().apply_coupled(members)
        return [
            cast(Ruled, part).settle(state, changes)
            for (part, _, changes), state in zip(members, states, strict=True)
        ]
