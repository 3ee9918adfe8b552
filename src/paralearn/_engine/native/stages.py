"""Puts a step's calls into stages, between which threads wait for each other."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .buffers import Share, resolved
from .call_table import Call, Stage
from .compiler import Ref


class _Run(NamedTuple):
    """Calls that each thread makes on its share of the rows: at once, or `singly` on each row."""

    calls: list[Call]
    singly: bool


class Stages:
    def __init__(self, shares: Sequence[Share]) -> None:
        #: The calls that come before all others.
        self.first: list[Call] = []
        self._shares = shares
        self._items: list[_Run | list[list[Call]]] = []
        #: Where each buffer starts in the scratch memory, and the size of one of its rows.
        self._starts: list[int] = []
        self._sizes: list[int] = []

    def note_rows(self, start: Ref, size: int) -> None:
        self._starts.append(start.offset)
        self._sizes.append(size)

    def by_rows(self, call: Call, singly: bool) -> None:
        last = self._items[-1] if self._items else None
        if isinstance(last, _Run) and last.singly == singly:
            last.calls.append(call)
        else:
            self._items.append(_Run([call], singly))

    def side_by_side(self, tasks: Sequence[Sequence[Call]]) -> None:
        self._items.append([list(calls) for calls in tasks])

    def finish(self) -> list[Stage]:
        fleeting, stages = self._fleeting(), [[self.first]]
        for by_rows, items in itertools.groupby(self._items, lambda item: isinstance(item, _Run)):
            own: list[Any] = list(items)
            if by_rows:
                own = [[list(self._calls(own, share, fleeting)) for share in self._shares]]
            for stage in own:
                if len(stage) == 1 == len(stages[-1]):
                    stages[-1][0] += stage[0]
                else:
                    stages.append(stage)
        return [stage for stage in stages if any(stage)]

    def _calls(self, runs: list[_Run], share: Share, fleeting: set[int]) -> Iterator[Call]:
        for calls, singly in runs:
            if not singly:
                yield from (Call(c.kernel, resolved(c.arguments, share)) for c in calls)
            for back in range(share.rows * singly):
                row = Share(share.thread, share.first + back, 1)

                def reused(ref: Ref, back: int = back) -> Ref:
                    buffer = self._buffer(ref)
                    return ref + -back * self._sizes[buffer] if buffer in fleeting else ref

                yield from (Call(c.kernel, _map(reused, resolved(c.arguments, row))) for c in calls)

    def _fleeting(self) -> set[int]:
        """The buffers of a single run of rows. Each row may take the last one's place in them."""
        runs = {i for i, item in enumerate(self._items) if isinstance(item, _Run) and item.singly}
        users: dict[int, set[int]] = {}
        for i, item in enumerate(self._items if runs else ()):
            for call in item.calls if isinstance(item, _Run) else itertools.chain(*item):
                found: list[Ref] = []
                _map(found.append, resolved(call.arguments, self._shares[0]))
                for ref in found:
                    users.setdefault(self._buffer(ref), set()).add(i)
        return {buffer for buffer, own in users.items() if len(own) == 1 and own <= runs} - {-1}

    def _buffer(self, ref: Ref) -> int:
        """Which buffer a place lies in, or -1."""
        i = bisect.bisect_right(self._starts, ref.offset) - 1
        rows = self._shares[-1].first + self._shares[-1].rows
        inside = i >= 0 and ref.offset < self._starts[i] + rows * self._sizes[i]
        return i if inside and ref.array == "scratch" else -1


def _map(function: Callable[[Ref], Any], argument: Any) -> Any:
    if type(argument) is Ref:
        return function(argument)
    if isinstance(argument, tuple):
        return tuple.__new__(type(argument), [_map(function, item) for item in argument])
    return argument
