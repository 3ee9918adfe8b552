"""Direct feedback alignment, as a diagram: it needs no path that the wires do not show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np

from ..protocol import (
    Array,
    Batch,
    Batches,
    Editor,
    Error,
    Feedback,
    Function,
    Graph,
    Instance,
    Message,
    Part,
    Regroup,
    Slope,
    Space,
    Tree,
    Wire,
    as_space,
    draw_weights,
    floats,
    join,
    saveable,
    shapes,
)
from ._layer import Layer
from ._rule import Rule, Ruled


@saveable("rule.direct_feedback")
class DirectFeedback(Rule):
    """Direct feedback alignment (Nøkland, 2016): each layer hears straight from the output.

    A `tap` copies the input h of each layer to a last part, `direct_feedback`, which passes the
    output through and requests h - B·(output slope) on each copy, for a fixed random B. The layers
    themselves request no change.

    Raises:
        ValueError: When it is applied to a Para with a penalty, a sequence wire, or a box that
            holds several layers.

    Examples:
        >>> import paralearn as plr
        >>> plr.rules.DirectFeedback(0.1)(plr.para.dense(3, 2) >> plr.para.dense(2, 1))
        <Learner R(3) -> R(1): tap, dense, tap_2, dense_2, direct_feedback>
    """

    def request(self, layer: Layer) -> Batches:
        return tuple(jax.tree.map(jnp.zeros_like, layer.inputs))

    def translate(self, graph: Graph) -> Graph:
        if graph.penalties:
            name = graph.names[graph.readers[graph.penalties[0]]]
            raise ValueError(
                f"direct feedback hears only the outputs, so it would ignore the penalty {name!r}. "
                "Make that value an output, or use FeedbackAlignment"
            )
        plain = super().translate(graph)
        tapped = _with_taps(
            graph, [isinstance(n.box, Ruled) and n.box.rule is self for n in plain.nodes]
        )
        if len(tapped.outputs) == len(graph.outputs):
            return plain
        return _with_last_part(super().translate(tapped), len(graph.outputs), self.error)


@saveable("rule.tap")
@dataclass(frozen=True)
class Tap(Function):
    """δ under a name of its own, so that the user's copies keep theirs."""

    dom: Wire
    name = "tap"
    drawn_as = "copy"
    stateless = True

    def derive(self) -> dict[str, Any]:
        return {"cod": as_space(self.dom) ** 2}

    def implement(self, state: None, inputs: Batches, batch: Batch) -> Batches:
        return inputs * 2


@saveable("rule.broadcast")
@dataclass(frozen=True)
class Broadcast(Part):
    """The last part, from `cod @ hidden` to `cod`. Its state is every B, side by side."""

    cod: Space
    hidden: Space
    reads: Annotated[Error, Instance(Error, "an Error")]
    name = "direct_feedback"
    learns_by = "random feedback"
    traceable = uses_weights = True

    def derive(self) -> dict[str, Any]:
        return {"dom": as_space(self.cod) @ as_space(self.hidden), "error": self.reads}

    def init(self, seed: int) -> Tree:
        # Each B is scaled like a dense layer from its wire to the output.
        n, sizes = self.cod.size, [wire.size for wire in self.hidden]
        return {"B": draw_weights(seed, (n, sum(sizes)), "glorot", n, np.repeat(sizes, sizes))}

    def template(self) -> Tree:
        return shapes(B=(self.cod.size, self.hidden.size))

    def to_vector(self, state: Tree) -> Array:
        return np.zeros(0, np.float32)

    def forward(self, state: Tree, inputs: Batches, batch: Batch) -> tuple[Batches, None]:
        return inputs[: len(self.cod)], None

    def backward(
        self, state: Tree, residual: None, feedback: Feedback
    ) -> tuple[Tree, Sequence[Message]]:
        slopes, start = list(feedback.slopes), 0
        flat = join([slope.reshape(feedback.rows, -1) for slope in slopes])
        for wire in self.hidden:  # One product each, so that XLA drops those that nobody reads.
            block = state["B"][:, start : start + wire.size]
            slopes.append((flat @ block).reshape(feedback.rows, *wire.shape))
            start += wire.size
        return state, [Slope(slope, self.reads.on_input()) for slope in slopes]


def _is_real(wire: Wire, name: str) -> bool:
    """Whether the wire carries one real array, as opposed to whole numbers."""
    sample: Any = wire.sample(np.random.default_rng(0), 1, np.float32)
    if sample is not None and not floats(sample):
        return False
    if getattr(sample, "shape", None) != (1, *wire.shape):
        raise ValueError(
            f"direct feedback needs arrays of a fixed shape, but {name!r} has {wire} on a wire; "
            "give that part another rule"
        )
    return True


def _with_taps(graph: Graph, layers: Sequence[bool]) -> Graph:
    """Copy the inputs of the nodes marked in `layers` to further outputs."""
    editor = Editor(graph)
    for i, node in enumerate(graph.nodes):
        for w in node.inputs if layers[i] else ():
            if _is_real(graph.wires[w], graph.names[i]):
                taps = editor.splice(Tap(graph.wires[w]), [w], before=i)
                editor.outputs.extend(taps)
    return editor.finish()


def _with_last_part(graph: Graph, count: int, error: Error) -> Graph:
    """End the taps, which follow the first `count` outputs."""
    outputs, taps = graph.outputs[:count], graph.outputs[count:]
    # An error spans a wire as its producer declared it, so the last joins and splits come after.
    declared = set(outputs)
    for node in reversed(graph.nodes):
        if isinstance(node.box, Regroup) and declared.issuperset(node.outputs):
            declared = declared.difference(node.outputs).union(node.inputs)
    # A wire that no part touches is read by whatever comes in front, so it stays bare.
    ends = [
        w
        for w in sorted(declared.intersection(graph.producers))
        if _is_real(graph.wires[w], graph.names[graph.producers[w]])
    ]
    if not ends:
        raise ValueError("direct feedback needs an output of real numbers to take its slope from")
    cod, hidden = (Space.of([graph.wires[w] for w in some]) for some in (ends, taps))
    editor = Editor(graph)
    del editor.outputs[count:]
    editor.splice(Broadcast(cod, hidden, error), ends, taps)
    return editor.finish()
