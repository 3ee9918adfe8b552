"""Diagrams written as ordinary functions of wires.

The function runs once, and its calls are recorded. Only then is it known how often each wire is
read, so the copies and discards are written afterwards.
"""

import contextlib
import inspect
import linecache
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ..protocol import (
    CompositionError,
    Gradient,
    Graph,
    Learner,
    Para,
    Part,
    Space,
    Wire,
    Wiring,
    as_space,
    identity,
    mismatch,
    placing,
)
from ._signals import Signal


class Line(NamedTuple):
    """A line of the user's code."""

    file: str
    number: int

    @staticmethod
    def running() -> "Line":
        frame = inspect.currentframe()
        assert frame is not None
        ours = "paralearn.para.", "paralearn._diagram.", "contextlib"
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(ours):
            frame = frame.f_back
        return Line(frame.f_code.co_filename, frame.f_lineno)

    def __str__(self) -> str:
        text = linecache.getline(*self).strip()
        return f"{self.file}, line {self.number}" + (f": {text}" if text else "")


class Call(NamedTuple):
    diagram: Para | Learner
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    tie: str | None
    line: Line


class Recording:
    """The calls that one function has made so far."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.wires: list[Wire] = []
        self.calls: list[Call] = []

    @contextlib.contextmanager
    def located(self, line: Line | None = None) -> Iterator[None]:
        """Add the user's line to the message of an error."""
        try:
            yield
        except (TypeError, ValueError, IndexError) as error:
            if len(error.args) == 1 and "\n  at " not in str(error):
                error.args = (f"{error}\n  at {line or Line.running()}",)
            raise

    def fresh(self, space: Space) -> Signal:
        self.wires.extend(space)
        return Signal(self, tuple(range(len(self.wires) - len(space), len(self.wires))))

    def gather(self, given: Any, what: str = "a part is called on wires") -> Signal:
        """Wires, in any nesting of tuples and lists, side by side."""
        if isinstance(given, tuple | list):
            return Signal(self, tuple(w for item in given for w in self.gather(item, what)._wires))
        if not isinstance(given, Signal):
            raise TypeError(f"{what}; got {given!r:.60}")
        if given._recording is not self:
            raise CompositionError(
                f"this wire belongs to another function, {given._recording.name!r}; "
                f"pass it to {self.name!r} as an argument"
            )
        return given

    def place(self, diagram: Para | Learner, wires: Sequence[Any], tie: str | None) -> Signal:
        """Record one call, and return its outputs."""
        with self.located():
            inputs = self.gather(wires)
            if tie is not None and not isinstance(tie, str):
                raise TypeError(f"tie is a word that the tied calls share; got {tie!r}")
            try:
                identity(inputs.space).then(identity(diagram.dom))
            except CompositionError:
                first = next(iter(diagram.parts), "a bare wire")
                problem = f"{first!r} takes {diagram.dom}, but it is called on {inputs.space}"
                raise CompositionError(problem) from None
        outputs = self.fresh(diagram.cod)
        self.calls.append(Call(diagram, inputs._wires, outputs._wires, tie, Line.running()))
        return outputs

    def write(self, inputs: Signal, outputs: Signal, start: Line) -> Any:
        """The diagram of the calls, with each wire copied or discarded where it is made."""
        wiring = Wiring(inputs.space)
        reads = Counter([*(w for call in self.calls for w in call.inputs), *outputs._wires])
        copies: dict[int, Iterator[int]] = {}

        def share(wires: Sequence[int], written: Sequence[int]) -> None:
            for w, own in zip(wires, written, strict=True):
                copies[w] = iter([own] if reads[w] == 1 else wiring.copy(own, reads[w]))

        with self.located(start):
            share(inputs._wires, wiring.inputs)
        for call in self.calls:
            with self.located(call.line):
                given = (next(copies[w]) for w in call.inputs)
                share(call.outputs, wiring.add(call.diagram, *given))
        whole = wiring.finish(*(next(copies[w]) for w in outputs._wires))
        return whole.of(self._tied(whole.graph))

    def _tied(self, graph: Graph) -> Graph:
        """The graph, in which calls that share a word use the parameters of the first."""
        places = {key: i for i, key in reversed(list(enumerate(graph.keys)))}
        keys = iter(graph.owners)
        firsts: dict[str, list[str]] = {}
        owners: dict[str, int] = {}
        for call in self.calls:
            own = [next(keys) for _ in call.diagram.graph.owners]
            if call.tie is not None:
                with self.located(call.line):
                    first = firsts.setdefault(call.tie, own)
                    if not own or len(own) != len(first):
                        count = (
                            f"{len(own)} parameters, not {len(first)}" if own else "no parameter"
                        )
                        raise ValueError(f"cannot tie this call to {call.tie!r}: it has {count}")
                    for key, other in zip(first, own, strict=True):
                        if key != other:
                            _check_tie(graph, key, other)
                            owners[other] = places[key]
        pairs = zip(graph.nodes, graph.keys, strict=True)
        return graph.with_nodes(n._replace(owner=owners[k]) if k in owners else n for n, k in pairs)


def _check_tie(graph: Graph, key: str, other: str) -> None:
    first, second = graph.owners[key], graph.owners[other]
    pair = f"cannot tie {key!r} and {other!r}"
    if first.frozen != second.frozen:
        raise ValueError(f"{pair}: only one of them is frozen")
    if not isinstance(first.box, Part):
        if problem := mismatch(second.box.template(), first.box.template()):
            raise ValueError(f"{pair}: the second's parameter {problem}")
    elif first.box != second.box or not isinstance(first.box, Gradient):
        raise TypeError(
            f"{pair}: among learners, only calls of one gradient learner can be tied. "
            "Tie Paras, and then apply the rule"
        )


def diagram(*spaces: Space) -> Callable[[Callable[..., Any]], Any]:
    """Turn a function of wires into a diagram: a Para, or a Learner if it calls learners.

    The function runs once, with a `Signal` for each argument, and returns one or a tuple of them.
    Calling a diagram on wires places it. A wire that is used twice is copied, and one that is never
    used is discarded. Each call has a parameter of its own, unless it shares a word with another,
    as in `f(a, tie="twin")` and `f(b, tie="twin")`.

    Args:
        spaces: One for each argument of the function.

    Returns:
        A decorator, whose result is the same diagram as one written with `>>` and `@`.

    Raises:
        CompositionError: Shapes do not meet, or a wire comes from another function.
        TypeError: The function asks for a wire's value, as `if` does, or returns no wire.

    Examples:
        >>> from paralearn import R, diagram, para
        >>> @diagram(R(3))
        ... def block(x):
        ...     return x + para.dense(x.space, 3)(x)
        >>> block
        <Para R(3) -> R(3): copy, dense, add>
    """
    for space in spaces:
        as_space(space, "in @diagram(A, B, ...), each argument")

    def decorate(function: Callable[..., Any]) -> Any:
        recording, start = Recording(getattr(function, "__name__", "it")), Line.running()
        arguments = [recording.fresh(space) for space in spaces]
        try:
            inspect.signature(function).bind(*arguments)
        except TypeError as problem:
            need = f"@diagram needs one space for each argument of {recording.name!r}"
            raise TypeError(f"{need}; with {len(spaces)}, {problem}\n  at {start}") from None
        token = placing.set(recording.place)
        try:
            result = function(*arguments)
        except TypeError as error:
            if Signal.__name__ in str(error):  # As NumPy and JAX refuse a wire, in their own words.
                error.add_note("A wire has no value: call a Para on it, as in f(x).")
            raise
        finally:
            placing.reset(token)
        with recording.located(start):
            outputs = recording.gather(result, f"{recording.name!r} must return wires")
        return recording.write(recording.gather(arguments), outputs, start)

    return decorate
