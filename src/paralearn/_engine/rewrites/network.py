"""Reads a wiring of λ, β, σ, μ and δ as neurons (Example 5.3), however it was drawn."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..._category.bimonoid import Add, Bias, Copy, Scale
from ..._category.layers import Activation
from ..._diagram.boxes import Regroup
from ..._diagram.graph import Graph

#: As a source, the constant that a bias multiplies; as a weight, that of a bare wire.
ONE = -1

#: (source, weight) pairs, to be summed. A source is a value, and a weight an index of a key.
Terms: TypeAlias = list[tuple[int, int]]
#: What one coordinate of a wire carries: a value, or a sum that has yet to become one.
_Form: TypeAlias = int | Terms


class Neuron(NamedTuple):
    terms: Terms
    activation: Any


class Network:
    """The neurons of some nodes. Values are numbered: the `width` inputs, then the neurons."""

    def __init__(
        self, graph: Graph, nodes: range, inputs: Sequence[int], outputs: Sequence[int]
    ) -> None:
        self.graph = graph
        self.neurons: list[Neuron] = []
        self.width = sum(graph.wires[w].size for w in inputs)
        weights: dict[Any, int] = {}
        forms: dict[int, list[_Form]] = {}

        def deal(flat: Sequence[_Form], wires: Sequence[int]) -> None:
            start = 0
            for w in wires:
                forms[w] = list(flat[start : (start := start + graph.wires[w].size)])

        deal(range(self.width), inputs)
        for i in nodes:
            node, key = graph.nodes[i], graph.keys[i]
            weight = ONE if key is None else weights.setdefault(key, len(weights))
            flat = [form for w in node.inputs for form in forms.pop(w)]
            function = node.box.trains or node.box
            deal(GENERATORS[type(function)](self, function, flat, weight), node.outputs)
        self.keys: list[str] = list(weights)
        self.outputs = [self._value(form) for w in outputs for form in forms[w]]

    # What each generator makes of the forms on its inputs.

    def _scale(self, _: Scale, forms: list[_Form], weight: int) -> Sequence[_Form]:
        return [[(self._value(forms[0]), weight)]]

    def _add(self, add: Add, forms: list[_Form], _: int) -> Sequence[_Form]:
        n = add.space.size
        return forms if add.count == 1 else [_sum(forms[i::n]) for i in range(n)]

    def _copy(self, copy: Copy, forms: list[_Form], _: int) -> Sequence[_Form]:
        return forms if copy.count == 1 else [self._value(form) for form in forms] * copy.count

    def _activate(self, sigma: Activation, forms: list[_Form], _: int) -> Sequence[_Form]:
        if sigma.function == "identity":
            return forms
        return [self._neuron(_terms(form), sigma.function) for form in forms]

    def _value(self, form: _Form) -> int:
        return form if isinstance(form, int) else self._neuron(form, "identity")

    def _neuron(self, terms: Terms, activation: Any) -> int:
        self.neurons.append(Neuron(terms, activation))
        return self.width + len(self.neurons) - 1

    def neuron(self, value: int) -> Neuron:
        return self.neurons[value - self.width]

    def levels(self) -> list[list[int]]:
        """The neurons' values in groups, each of which reads only the inputs and those before."""
        values = range(self.width, self.width + len(self.neurons))
        depth = dict.fromkeys(range(ONE, self.width), 0)
        for value in values:
            depth[value] = 1 + max((depth[s] for s, _ in self.neuron(value).terms), default=0)
        # Each goes as late as it can, so that a neuron with only a bias joins its own layer.
        latest = dict.fromkeys(self.outputs, max(depth.values()))
        for value in reversed(values):
            depth[value] = here = latest.get(value, depth[value])
            for source, _ in self.neuron(value).terms:
                latest[source] = min(latest.get(source, here), here - 1)
        ordered = sorted(values, key=depth.__getitem__)
        return [list(level) for _, level in itertools.groupby(ordered, depth.__getitem__)]


#: By the exact class of the function.
GENERATORS: dict[type, Callable[[Network, Any, list[_Form], int], Sequence[_Form]]] = {
    Scale: Network._scale,
    Bias: lambda network, _, forms, weight: [[(ONE, weight)]],
    Add: Network._add,
    Copy: Network._copy,
    Activation: Network._activate,
    Regroup: lambda network, _, forms, weight: forms,
}


def _terms(form: _Form) -> Terms:
    return [(form, ONE)] if isinstance(form, int) else form


def _sum(forms: list[_Form]) -> Terms:
    # A sum has one reader, so the longest can take in the rest, and long chains of μ stay cheap.
    parts = sorted(map(_terms, forms), key=len)
    total = parts.pop() if parts else []
    for part in parts:
        total.extend(part)
    return total
