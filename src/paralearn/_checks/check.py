"""`check`: try each part of a learner on samples, where it stands in the composite."""

import copy
from typing import Any

import numpy as np

from .._base import arrays
from .._base.arrays import Tree
from .._base.exceptions import PartError
from .._base.settings import whole_number
from .._category.backprop import Backprop
from .._category.learn import Learner
from .._category.para import Para
from .._diagram import parameters, values
from .._diagram.boxes import Batch, Regroup, box_key
from .._diagram.checked import CheckedSweep
from .._diagram.graph import Graph
from .._diagram.messages import Message, Request, Slope
from .._diagram.parameters import Params
from .._diagram.spaces import R
from .._diagram.values import Batches
from .._training.model import Model
from . import samples
from .compare import difference
from .probe import Probe, Rows, as_fault
from .report import ALL, WHOLE, Fault, Findings, Report
from .stand_ins import watched
from .trials import Skip, Trials

# As many as a batch of `fit`, so that a step that is safe there is safe here.
_ROWS = 32


def check(f: Learner | Para | Model, X: Any = None, Y: Any = None, *, seed: int = 0) -> Report:
    """Try each part of a learner on samples, and report what it does wrong.

    The checks are that a part `runs`, returns the right `types` and `finite` numbers, leaves its
    `arguments` alone, has no hidden `randomness`, treats `batches` as it treats single rows, and
    that its update is a `descent` toward its target. Row `weights` and `buffers` are tried where
    the part declares them.

    Each part is tried on 32 rows of what the parts in front give it, before and after a step. A
    step that is far too long fails `descent`, except in a hidden gradient layer, where only the
    direction counts.

    Args:
        f: A learner, a Para (checked under `Backprop()`), or a model (at its parameters).
        X, Y: Examples, as for `fit`, in place of standard normal inputs and random targets.
            A `Set` cannot be sampled, so without them the parts that read one are skipped.
        seed: Draws the samples and the first parameter.

    Returns:
        A `theory.Report`, which is true when nothing failed and every part was tried.

    Raises:
        TypeError: `f` is none of those.

    Examples:
        >>> import paralearn as plr
        >>> wrong = plr.Learner(
        ...     plr.R(1), plr.R(1), lambda seed: 0.0, lambda p, a: a + p,
        ...     update=lambda p, a, b: p + 0.1 * (a + p - b)[0],  # The sign is wrong.
        ... )
        >>> [failure.check for failure in plr.check(wrong).failures]
        ['descent']
    """
    rng = np.random.default_rng(whole_number(seed, "seed"))
    if isinstance(f, Model):
        learner, params = f.learner, f.params
    elif isinstance(f, Learner | Para):
        learner = f if isinstance(f, Learner) else Backprop()(f)
        try:
            params = learner.init(seed)
        except PartError as error:
            found = Findings()
            found.fail(error.part, Fault("runs", f"its init: {error.problem}", {"seed": seed}))
            found.skip(WHOLE, ALL, "there is no parameter to try")
            return found.report()
    else:
        raise TypeError(f"check takes a Learner, a Para or a Model; got {f!r}")
    graph, dtype = learner.graph, parameters.precision(params)
    inputs, targets = samples.examples(graph, X, Y, _ROWS, rng, dtype)
    params = parameters.in_precision(graph, params, dtype)
    return _Survey(graph, params, dtype, rng).run(inputs, targets, seed)


class _Survey(Findings):
    def __init__(self, graph: Graph, params: Params, dtype: Any, rng: np.random.Generator) -> None:
        super().__init__()
        self.graph, self.params, self.dtype, self.rng = graph, params, dtype, rng
        self.sweep = CheckedSweep(graph.map(watched), requests=True)
        #: Requests that random numbers cannot stand in for, by wire.
        self.asked: dict[int, Message] = {}

    def run(self, inputs: Batches, targets: Batches | None, seed: int) -> Report:
        graph = self.graph
        trouble = self._whole_step(inputs, targets)
        found: dict[int, Tree] = dict(zip(graph.inputs, inputs, strict=True))
        tried = set()
        for i, (name, node) in enumerate(zip(graph.names, graph.nodes, strict=True)):
            for w in node.inputs:  # Behind a part that failed or was skipped, sample afresh.
                if found.get(w) is None:
                    found[w] = graph.wires[w].sample(self.rng, _ROWS, self.dtype)
            if blind := [graph.wires[w] for w in node.inputs if found[w] is None]:
                self.skip(name, ALL, f"{blind[0]} cannot be sampled; pass examples as X and Y")
                continue
            probe = Probe(self.sweep, i, self.dtype)
            rows = Rows(tuple(found[w] for w in node.inputs), None, _ROWS)
            outputs = self._outputs(name, probe, rows)
            if outputs is None:
                continue
            found.update(zip(node.outputs, outputs, strict=True))
            # Equal boxes in like places behave alike, and a network may have thousands.
            last = set(graph.outputs).issuperset(node.outputs)
            kind = box_key(node.box), node.frozen, last
            if not isinstance(node.box, Regroup) and kind not in tried:
                tried.add(kind)
                self._init(name, probe, seed)
                messages = self._messages(name, probe, outputs, last)
                self._trials(name, probe, rows._replace(messages=messages))
        if trouble is not None and not self.failures:
            self.fail(*trouble)
        return self.report()

    def _whole_step(self, inputs: Batches, targets: Batches | None) -> tuple[str, Fault] | None:
        """Step the whole learner. Returns what went wrong, for when no part fails alone."""
        graph, sweep = self.graph, CheckedSweep(self.graph, requests=True)
        if targets is not None:
            self.asked = sweep.ask(targets)
        if any(batch is None for batch in inputs):
            return None
        example = {"p": self.params, "a": values.pack(inputs)}
        try:
            with np.errstate(all="ignore"):
                params, inputs = parameters.snapshot(graph, self.params), copy.deepcopy(inputs)
                if targets is None:
                    outputs = sweep.implement(params, inputs, Batch(_ROWS, self.dtype))
                    targets = tuple(
                        samples.target(graph.wires[w], graph.error_on(w), output, self.rng)
                        for w, output in zip(graph.outputs, outputs, strict=True)
                    )
                example["b"] = values.pack(targets)
                batch = Batch(_ROWS, self.dtype, training=True)
                step = sweep.step(params, inputs, copy.deepcopy(targets), batch)
                # A part that judges its own labels, as a solver does, may refuse random ones.
                if self.asked or not graph.own_losses:
                    sweep.loss(step.values, targets, batch)
        except Exception as error:
            fault = as_fault(error)
            fault.example = example
            return error.part if isinstance(error, PartError) else WHOLE, fault
        for w, message in step.messages.items():
            if not isinstance(graph.wires[w], R) and w not in graph.outputs:
                self.asked[w] = arrays.to_host(message)
        return None

    def _outputs(self, name: str, probe: Probe, rows: Rows) -> Batches | None:
        try:
            return probe.predict(self.params, rows)
        except Fault as fault:
            try:  # One row makes a better counterexample.
                for i in range(rows.size):
                    probe.predict(self.params, rows.take([i]))
            except Fault as smaller:
                self._give_up(name, smaller)
            else:
                self._give_up(name, fault)
            return None

    def _give_up(self, name: str, fault: Fault) -> None:
        self.fail(name, fault)
        self.skip(name, "the rest", "they need a part that runs cleanly")

    def _init(self, name: str, probe: Probe, seed: int) -> None:
        if probe.key is not None:
            first, second = (probe.state({probe.key: probe.box.init(seed)}) for _ in range(2))
            if change := difference(first, second):
                problem = f"its init differs between two calls with one seed ({change})"
                self.fail(name, Fault("randomness", problem, {"seed": seed}))

    def _messages(
        self, name: str, probe: Probe, outputs: Batches, last: bool
    ) -> tuple[Message, ...]:
        messages: list[Message] = []
        ends = zip(probe.node.outputs, probe.box.cod, probe.errors, outputs, strict=True)
        for w, wire, error, output in ends:
            if w in self.asked:
                messages.append(self.asked[w])
            elif isinstance(wire, R) and probe.box.trains and not last:
                # Its error need not be defined on a hidden wire, nor say what step is too long.
                messages.append(Slope(wire.sample(self.rng, _ROWS, self.dtype)))
            else:
                if not wire.numeric:
                    self.skip(name, "targets", f"only its own outputs were tried on {wire}; pass Y")
                messages.append(Request(samples.target(wire, error, output, self.rng)))
        return tuple(messages)

    def _trials(self, name: str, probe: Probe, rows: Rows) -> None:
        params, box = self.params, probe.box
        learns = self.sweep.learns[probe.index]
        every = ["arguments", "randomness", "batches"]
        # A function with no numbers to train, such as dropout, has no target.
        state = params.get(probe.key or "")
        numbers = box.traceable and (box.trains or arrays.floats(state))
        trains = learns and box.improves and (not numbers or len(box.to_vector(state)))
        declared = {
            "descent": trains,
            "weights": learns and box.uses_weights,
            "buffers": learns and box.buffer_keys,
        }
        first = every + [which for which, applies in declared.items() if applies]
        # A first state is often blank, and hides what the next one shows.
        for round_ in range(2 if learns else 1):
            try:
                trials = Trials(probe, params, rows)
            except Fault as fault:
                self._give_up(name, fault)
                return
            self.begin(name, "runs", "types", "finite", *first)
            for which in every if round_ else first:
                if which in ("batches", "weights") and (name, "randomness") in self.failures:
                    self.skip(name, which, "hidden randomness leaves nothing to compare")
                    continue
                try:
                    getattr(trials, which)()
                except Fault as fault:
                    self.fail(name, fault)
                except Skip as skip:
                    self.skip(name, which, str(skip))
            params = trials.whole.params
