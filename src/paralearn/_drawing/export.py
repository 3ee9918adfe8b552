"""A diagram in DisCoPy's terms."""

from typing import Any

from .._diagram.diagram import Diagram


def to_discopy(diagram: Diagram) -> Any:
    """The same boxes and wires as a `discopy.markov.Diagram`, with swaps written out."""
    try:
        from discopy import markov
    except ImportError:
        raise ImportError(
            "exporting needs DisCoPy; in a checkout, run: pip install '.[discopy]'"
        ) from None
    graph = diagram.graph
    types = [markov.Ty(repr(wire)) for wire in graph.wires]
    live, boxes, offsets = list(graph.inputs), [], []

    def type_of(wires: tuple[int, ...]) -> Any:
        return markov.Ty(*(types[w].inside[0] for w in wires))

    def gather(wires: tuple[int, ...]) -> int:
        """Bring wires together in order, and say where they start."""
        start = min(map(live.index, wires), default=len(live))
        for place, w in enumerate(wires, start):
            for i in range(live.index(w), place, -1):
                boxes.append(markov.Swap(types[live[i - 1]], types[w]))
                offsets.append(i - 1)
                live[i - 1 : i + 1] = w, live[i - 1]
        return start

    for name, node in zip(graph.names, graph.nodes, strict=True):
        n = len(node.inputs)
        steps: list[tuple[Any, tuple[int, ...], tuple[int, ...]]]
        if node.box.drawn_as == "copy":
            steps = [
                (markov.Copy(types[w], len(node.outputs) // n), (w,), node.outputs[i::n])
                for i, w in enumerate(node.inputs)
            ]
        else:
            box = markov.Box(name, type_of(node.inputs), type_of(node.outputs))
            steps = [(box, node.inputs, node.outputs)]
        for box, inputs, outputs in steps:
            start = gather(inputs)
            boxes.append(box)
            offsets.append(start)
            live[start : start + len(inputs)] = outputs
    gather(graph.outputs)
    return markov.Diagram.decode(type_of(graph.inputs), boxes=boxes, offsets=offsets)
