"""Carrying slopes back through other weights, at every linear map inside a box.

A box that holds a diagram is opened, and each of its layers is treated in turn. Any other box is
differentiated as usual, and what its backward pass keeps of the weights alone is then exchanged.
All that it keeps of the inputs, such as which ReLUs were on, stays as in the true forward pass.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, cast

import jax
import numpy as np

from ..protocol import Batch, Batches, Box, Function, Nested, Para, Tree, as_dtype, floats, is_float

#: From slopes on the outputs to the gradient of the trainable weights, and slopes on the inputs.
Pullback = Callable[[Batches], tuple[Tree, Batches]]
OfNumbers = Callable[[Tree, Batches], Batches]


def is_layer(box: Box) -> bool:
    """Whether it has weights to train."""
    return not box.stateless and bool(floats(box.trainable(box.template())))


def opens(function: Function) -> bool:
    """Whether it shows the diagram that it runs."""
    return isinstance(function, Nested) and function.diagram_inside() is not None


def leaves(name: str, function: Function) -> Iterator[tuple[str, Function]]:
    """Each box inside it that does not open, or else itself, with its full name."""
    if function.stateless or not opens(function):
        yield name, function
        return
    graph = cast(Nested, function).body.graph
    for inner, node in zip(graph.names, graph.nodes, strict=True):
        if isinstance(node.box, Function) and not node.frozen:
            yield from leaves(f"{name}/{inner}", node.box)


def of_numbers(function: Function, weights: Tree, batch: Batch) -> OfNumbers:
    """The box as a function of its trainable numbers and its inputs."""

    def run(numbers: Tree, inputs: Batches) -> Batches:
        outputs = function.implement(
            function.with_trainable(weights, numbers), tuple(inputs), batch.told(function)
        )
        return tuple(as_dtype(tuple(outputs), batch.dtype))

    return run


def linearise(
    function: Function, weights: Tree, through: Tree, inputs: Batches, batch: Batch
) -> tuple[Batches, Pullback]:
    """The outputs, and a pullback, itself a pytree, in which slopes pass through `through`."""
    run, numbers = of_numbers(function, weights, batch), function.trainable(weights)
    if through is weights:
        return cast(tuple[Batches, Pullback], jax.vjp(run, numbers, inputs))
    others = function.trainable(function.with_trainable(weights, through))
    if opens(function):
        run = _opened(cast(Nested, function), weights, others, batch)
        return cast(tuple[Batches, Pullback], jax.vjp(run, numbers, inputs))
    outputs, exact = jax.vjp(run, numbers, inputs)
    if _is_affine(run, numbers, inputs):
        return outputs, jax.tree_util.Partial(_both, exact, jax.vjp(run, others, inputs)[1])
    exchanged = _exchanged(run, numbers, others, inputs)
    return outputs, exchanged if function.deep else jax.tree_util.Partial(_both, exact, exchanged)


def passes_through_weights(function: Function) -> bool:
    """Whether slopes inside it pass through some of its weights to reach others."""
    rng, batch = np.random.default_rng(0), Batch(2, np.float32, training=True)
    inputs = tuple(wire.sample(rng, batch.rows, batch.dtype) for wire in function.dom)
    if any(x is None for x in inputs):
        return sum(len(w.shape) > 1 for w in floats(function.template())) > 1
    found = []

    def trial(weights: Tree, inputs: Batches) -> None:
        run, numbers = of_numbers(function, weights, batch), function.trainable(weights)

        def gradient(others: Tree) -> Tree:
            return _exchanged(run, numbers, others, inputs)(_slopes(run, numbers, inputs))[0]

        found.append(not _is_affine(run, numbers, inputs) and any(_depend(gradient, numbers)))

    jax.eval_shape(trial, function.template(), inputs)
    return found[0]


def _both(for_weights: Pullback, for_inputs: Pullback, slopes: Batches) -> tuple[Tree, Batches]:
    return for_weights(slopes)[0], for_inputs(slopes)[1]


def _slopes(run: OfNumbers, numbers: Tree, inputs: Batches) -> Batches:
    """Any slopes that a pullback of `run` accepts."""

    def zeros(y: Any) -> Any:
        return jax.numpy.zeros_like(y) if is_float(y) else np.zeros(y.shape, jax.dtypes.float0)

    return cast(Batches, jax.tree.map(zeros, jax.eval_shape(run, numbers, inputs)))


def _is_affine(run: OfNumbers, numbers: Tree, inputs: Batches) -> bool:
    """Whether nothing bends after the weights, so that the box may simply be given others."""

    def gradient(numbers: Tree) -> Tree:
        return jax.vjp(run, numbers, inputs)[1](_slopes(run, numbers, inputs))[0]

    return not any(_depend(gradient, numbers))


def _exchanged(run: OfNumbers, numbers: Tree, others: Tree, inputs: Batches) -> Pullback:
    # One traced program serves both sets of weights, so that what they keep lines up.
    program, shapes = jax.make_jaxpr(lambda *xs: jax.vjp(run, *xs)[1], return_shape=True)(
        numbers, inputs
    )

    def kept(numbers: Tree, inputs: Batches) -> Any:
        return jax.core.eval_jaxpr(
            program.jaxpr, program.consts, *jax.tree.leaves((numbers, inputs))
        )

    of_inputs = _depend(functools.partial(kept, numbers), inputs)
    choices = zip(of_inputs, kept(numbers, inputs), kept(others, inputs), strict=True)
    chosen = [own if depends else other for depends, own, other in choices]
    return cast(Pullback, jax.tree.unflatten(jax.tree.structure(shapes), chosen))


def _depend(function: Callable[[Tree], Tree], argument: Tree) -> list[bool]:
    """For each array that `function` returns, whether it depends on the argument.

    `vmap` works this out exactly, also through loops, and nothing is computed.
    """
    found: list[bool] = []

    @jax.custom_batching.custom_vmap
    def watch(results: Tree, _: Tree) -> tuple[()]:
        return ()

    def note(size: int, mapped: Any, *_: Tree) -> Any:
        found.extend(mapped[0])
        return (), ()

    watch.def_vmap(note)
    twice = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((2, *np.shape(x)), jax.numpy.result_type(x)), argument
    )
    mark = jax.ShapeDtypeStruct((2,), np.float32)  # So that `note` is called in any case.
    jax.eval_shape(jax.vmap(lambda x, m: watch(jax.tree.leaves(function(x)), m)), twice, mark)
    return found


def _opened(function: Nested, weights: Tree, others: Tree, batch: Batch) -> OfNumbers:
    graph = function.body.graph.map(lambda box: _Steered(box) if is_layer(box) else box)
    steered = dataclasses.replace(cast(Any, function), body=Para.of(graph))

    def run(numbers: Tree, inputs: Batches) -> Batches:
        state = function.with_trainable(weights, numbers)
        for key, node in graph.owners.items():
            if isinstance(node.box, _Steered):
                state[key] = state[key], others[key]
        outputs = steered.implement(state, inputs, batch.told(function))
        return tuple(as_dtype(tuple(outputs), batch.dtype))

    return run


@dataclass(frozen=True)
class _Steered(Function):
    """A layer whose state is a pair: its own, and the weights that slopes pass through."""

    function: Any

    def derive(self) -> dict[str, Any]:
        same = "dom", "cod", "name", "uses_weights", "uses_numbers"
        return {name: getattr(self.function, name) for name in same}

    def template(self) -> Tree:
        return self.function.template()

    def implement(self, state: Tree, inputs: Batches, batch: Batch) -> Batches:
        return _steer(self.function, self.function.trainable(state[0]), inputs, (*state, batch))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _steer(function: Function, numbers: Tree, inputs: Batches, fixed: Tree) -> Batches:
    weights, _, batch = fixed
    return of_numbers(function, weights, batch)(numbers, inputs)


_steer.defvjp(
    lambda function, _, inputs, fixed: linearise(function, fixed[0], fixed[1], inputs, fixed[2]),
    lambda function, pullback, slopes: (*pullback(slopes), None),
)
