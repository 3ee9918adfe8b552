"""How the kernels hold a model's state: every trained array and its moments in one flat array."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..._base.arrays import Tree, to_host
from ..._diagram.parameters import Params
from ...optimizers import LAST_COUNT
from .call_table import Memory
from .forms import Form, aligned
from .reading import Placed, Reading


class Stored(NamedTuple):
    """Where an array starts. Its optimiser's moments follow, `gap` apart."""

    form: Form
    start: int
    gap: int


@dataclass(frozen=True, eq=False)
class State:
    memory: np.ndarray
    #: Each part's state as it was packed, without the arrays that are in `memory`.
    rest: Params
    #: What kernels read of that.
    fixed: Memory
    #: In one cell, the steps taken since.
    taken: np.ndarray
    #: The scratch memory of the last tables to run, because new pages cost as much as a step.
    spare: dict[Any, np.ndarray]

    def count(self, key: str) -> int:
        """How many steps a part that learns has taken."""
        return min(
            int(self.rest[key]["optimizer"].get("count", 0)) + int(self.taken[0]), LAST_COUNT
        )


def _moments(placed: Placed) -> tuple[str, ...]:
    return tuple(placed.trainer.optimizer.moments) if placed.trainer else ()


class Storage:
    def __init__(self, reading: Reading, dtype: Any) -> None:
        self.dtype, self.size = np.dtype(dtype), 0
        self.owners = {p.key: p for p in reading.placed if p.key is not None and p.node.owner < 0}
        self.arrays: dict[str, dict[str, Stored]] = {key: {} for key in self.owners}
        for key, placed in self.owners.items():
            for name, form in placed.operation.forms.items():
                # A few vectors more, lest a weight and its moments share cache sets.
                gap = form.size + 5 * placed.operation.lanes * (form.size % 1024 == 0)
                self.arrays[key][name] = Stored(form, self.size, gap)
                self.size += gap * (1 + len(_moments(placed)))

    def pack(self, params: Params) -> State:
        memory, rest, fixed = aligned(self.size, self.dtype), {}, dict[str, Any]()
        for key, placed in self.owners.items():
            state = params[key]
            if arrays := self.arrays[key]:
                trees = [state["weights"], *(state["optimizer"][m] for m in _moments(placed))]
                for name, (form, start, gap) in arrays.items():
                    for i, tree in enumerate(trees):
                        form.write(memory[start + i * gap :], tree[name])
                state = _with_trees(state, placed, [tree | dict.fromkeys(arrays) for tree in trees])
            rest[key] = state = to_host(state)
            own = placed.operation.fixed(state["weights"] if placed.trainer else state, self.dtype)
            ruled = placed.route.fixed(state.get("rule"), placed.operation.forms, self.dtype)
            fixed |= {f"{key} fixed {name}": array for name, array in own.items()}
            fixed |= {f"{key} rule {name}": array for name, array in ruled.items()}
        return State(memory, rest, fixed, np.zeros(1, np.int64), {})

    def unpack(self, packed: State) -> Params:
        params = {}
        for key, placed in self.owners.items():
            state = packed.rest[key]
            if placed.trainer:
                trees = [state["weights"], *(state["optimizer"][m] for m in _moments(placed))]
                for name, (form, start, gap) in self.arrays[key].items():
                    for i, tree in enumerate(trees):
                        trees[i] = tree | {name: form.read(packed.memory[start + i * gap :])}
                if placed.learns:
                    trees[0] = placed.operation.advanced(trees[0], int(packed.taken[0]))
                state = _with_trees(state, placed, trees)
                if placed.learns and "count" in state["optimizer"]:
                    state["optimizer"]["count"] = np.array(packed.count(key), np.int32)
            params[key] = state
        return params

    def copy(self, state: State) -> State:
        memory = aligned(self.size, self.dtype, np.empty)
        memory[:] = state.memory
        return replace(state, memory=memory, taken=state.taken.copy())


def _with_trees(state: Tree, placed: Placed, trees: list[Tree]) -> Tree:
    """A part's state with other weights, and other moments."""
    moments = dict(zip(_moments(placed), trees[1:], strict=True))
    return {**state, "weights": trees[0], "optimizer": {**state["optimizer"], **moments}}
