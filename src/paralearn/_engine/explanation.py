"""What runs where, and why."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

_MOST_LINES = 24


class Placement(NamedTuple):
    """One part runs on `backend`, which is "native", "xla", "sweep" or "host", as `how` says."""

    backend: str
    how: str


@dataclass(frozen=True, repr=False)
class Explanation:
    """The back end of a job, the reason for it, and each part's placement by name."""

    backend: str
    reason: str
    parts: dict[str, Placement]

    def __repr__(self) -> str:
        rows = []
        for place, group in itertools.groupby(self.parts, self.parts.__getitem__):
            names = list(group)
            many = f"{names[0]}, ..., {names[-1]} ({len(names)} parts)"
            rows.append((", ".join(names) if len(names) <= 3 else many, *place))
        shown = rows[:_MOST_LINES]
        widths = [max((len(row[i]) for row in shown), default=0) for i in range(2)]
        lines = [f"{self.backend}: {self.reason}"]
        lines += [f"  {a:{widths[0]}}  {b:{widths[1]}}  {c}" for a, b, c in shown]
        if len(rows) > len(shown):
            lines.append(f"  ... and {len(rows) - len(shown)} more lines; see .parts")
        return "\n".join(lines)
