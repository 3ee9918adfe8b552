"""The sweep as it runs outside `jax.jit`, naming the first part to produce NaN or infinity.

It is here, and not in the engine, because a diagram's own `update` and `request` run it.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax

from .._base.arrays import Array, Tree, all_finite, is_traced
from .._base.exceptions import NonFiniteError
from .boxes import Box, Regroup, box_key
from .calls import apply_box, end_epoch_box, forward_box
from .graph import Graph
from .messages import Message
from .parameters import Params, count_non_finite
from .sweep import Change, Sweep

# Compiling a box costs about as much as fifty uncompiled calls, so it pays only if boxes recur.
_MOST_COMPILED = 256
# A box has a program for each size of batch that it meets.
_MOST_PROGRAMS = 16


class CheckedSweep(Sweep):
    """With `eager`, each box is compiled alone and checked; without, only host parts are."""

    def __init__(
        self, graph: Graph, *, requests: bool = False, updates: bool = True, eager: bool = True
    ) -> None:
        super().__init__(graph, requests=requests, updates=updates)
        self.eager = eager
        self._compiles = eager and len({box_key(n.box) for n in graph.nodes}) <= _MOST_COMPILED

    def call(self, i: int, function: Callable[..., Any], static: Any, *arguments: Any) -> Any:
        box = self.graph.nodes[i].box
        worth_it = self._compiles and box.traceable and not isinstance(box, Regroup)
        if not worth_it or box_key(box) is not box or function is end_epoch_box:
            return super().call(i, function, static, *arguments)
        result = super().call(i, _compiled(function, box), static, *arguments)
        # Compiled code can only give NaN for an output or request that has no value.
        # Uncompiled, the box or the wire's error says why.
        made = result[0] if function is forward_box else result
        if function is apply_box or box.accepts_missing or all_finite(made):
            return result
        with jax.disable_jit():
            return super().call(i, function, static, *arguments)

    def admit(self, i: int, what: str, wire: int, sent: Any) -> Any:
        checked = self.eager or not self.graph.nodes[i].box.traceable
        if checked and wire not in self.graph.missing and not all_finite(sent):
            raise NonFiniteError(self.graph.names[i], f"its {what} is not finite")
        return super().admit(i, what, wire, sent)

    def apply(self, params: Params, changes: dict[int, Change]) -> Params:
        return self._checked(params, super().apply(params, changes))

    def end_epoch(self, params: Params) -> Params:
        return self._checked(params, super().end_epoch(params))

    def wire_loss(self, wire: int, value: Tree, message: Message) -> Array:
        graph, losses = self.graph, super().wire_loss(wire, value, message)
        if self.eager and not all_finite(losses):
            name = graph.names[graph.producers[wire]] if wire in graph.producers else "identity"
            error = graph.error_on(wire).name
            raise NonFiniteError(name, f"the {error} error of its output is not finite")
        return losses

    def _checked(self, old: Params, new: Params) -> Params:
        for key, state in new.items():
            box = self.graph.owners[key].box
            if (self.eager or not box.traceable) and not is_traced(state):
                flaws = count_non_finite(box, state)
                if flaws and flaws > count_non_finite(box, old[key]):
                    raise NonFiniteError(key, "its updated state is not finite; try a smaller step")
        return new


@functools.lru_cache(maxsize=4 * _MOST_COMPILED)
def _compiled(function: Callable[..., Any], box: Box) -> Callable[..., Any]:
    """JAX keeps programs as long as their function, so that is replaced when it has too many."""

    def fresh() -> tuple[Callable[..., Any], list[None]]:
        def counted(*arguments: Any) -> Any:
            programs.append(None)
            return function(box, *arguments)

        programs: list[None] = []
        return jax.jit(counted, static_argnums=0), programs

    jitted, programs = fresh()

    def run(_: Box, *arguments: Any) -> Any:
        nonlocal jitted, programs
        if len(programs) > _MOST_PROGRAMS:
            jitted, programs = fresh()
        return jitted(*arguments)

    return run
