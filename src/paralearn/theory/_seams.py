"""Where a functor out of Learn would lose an inferred error.

Inside a composite, a part writes its request in the error that the part in front reads. Spans
and games pass bare requests, so they agree with the composite only if the part writes that same
error when it stands alone.
"""

from .._base.exceptions import CompositionError
from .._category.learn import Learner
from .._diagram.boxes import Regroup
from ._reading import gradient_learner


def in_series(first: Learner | None, second: Learner | None) -> Learner | None:
    """The learner behind a composite of two images, if both have one."""
    if first is None or second is None:
        return None
    whole = first >> second
    graph, count = whole.graph, len(first.graph.nodes)
    for name, node in zip(graph.names[count:], graph.nodes[count:], strict=True):
        box = node.box
        if isinstance(box, Regroup) or not box.infers_input_error:
            continue
        learner = gradient_learner(box)
        alone = learner.reads.on_input() if learner else None
        wires = list(node.inputs)
        while wires:
            i = graph.producers.get(wire := wires.pop())
            if i is not None and isinstance(graph.nodes[i].box, Regroup):
                wires.extend(graph.nodes[i].inputs)
            elif i is not None and i < count:
                reads, writes = graph.error_on(wire), graph.wires[wire].reads(alone)
                # An error such as α's spans a wire as its producer declared it.
                if reads != writes or not (reads.separable or wire in node.inputs):
                    raise CompositionError(
                        f"{graph.names[i]!r} reads requests in another error ({reads.name}) or "
                        f"scale than {name!r} writes them in when alone ({writes.name}); compose "
                        "the learners first, or give the second an input_error"
                    )
    return whole


def in_parallel(first: Learner | None, second: Learner | None) -> Learner | None:
    return None if first is None or second is None else first @ second
