"""`jax.jit` that keeps a bounded number of programs, and large constants out of them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax

from .._base.arrays import Tree

if TYPE_CHECKING:
    from jax.extend.core import ClosedJaxpr

_MOST_EMBEDDED_NUMBERS = 2**12
# Each program takes megabytes, and dozens of the memory mappings that a process may have.
_MOST_PROGRAMS = 32


class Jitted:
    """Compiles `function(static, *arguments)`, passing any large constants as arguments.

    XLA would otherwise copy them into the program, and try to compute with them as it compiles.
    """

    def __init__(
        self, function: Callable[..., Tree], place: Callable[[Tree], Tree] = jax.device_put
    ) -> None:
        self._function, self._place = function, place
        self._forget()

    def _forget(self) -> None:
        function, traces = self._function, list[Any]()

        def counted(*arguments: Any) -> Tree:  # JAX keeps programs as long as their function.
            traces.append(None)
            return function(*arguments)

        self._jitted, self._traces = jax.jit(counted, static_argnums=0), traces
        self._small: set[Any] = set()
        self._large: dict[Any, Callable[[list[Any]], Tree]] = {}

    def __call__(self, static: Any, *arguments: Tree) -> Tree:
        if len(self._traces) > _MOST_PROGRAMS:
            self._forget()
        if static in self._small:
            return self._jitted(static, *arguments)
        leaves, structure = jax.tree.flatten(arguments)
        key = static, structure, tuple(map(jax.typeof, leaves))
        if (run := self._large.get(key)) is None:
            traced = self._jitted.trace(static, *arguments)
            if all(getattr(c, "size", 1) <= _MOST_EMBEDDED_NUMBERS for c in traced.jaxpr.consts):
                self._small.add(static)
                return self._jitted(static, *arguments)
            run = self._large[key] = self._hoist(traced.jaxpr, jax.tree.structure(traced.out_info))
        return run(leaves)

    def _hoist(self, closed: "ClosedJaxpr", result: Any) -> Callable[[list[Any]], Tree]:
        jaxpr, constants = closed.jaxpr, self._place(closed.consts)

        @jax.jit
        def run(constants: list[Any], leaves: list[Any]) -> Tree:
            return jax.tree.unflatten(result, jax.core.eval_jaxpr(jaxpr, constants, *leaves))

        return lambda leaves: run(constants, leaves)
