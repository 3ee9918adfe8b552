"""What a check found."""

import textwrap
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

#: Stands for a part's name where a finding is about the learner as a whole.
WHOLE = "(whole)"


class Failure(NamedTuple):
    """`counterexample` holds the arguments that show it, under the paper's names p, a and b."""

    part: str
    check: str
    problem: str
    counterexample: dict[str, Any]

    def __str__(self) -> str:
        with np.printoptions(precision=4, threshold=12, edgeitems=3, legacy="1.25"):
            shown = [
                f"\n    {name} = {textwrap.shorten(repr(value)[:2000], 160, placeholder=' ...')}"
                for name, value in self.counterexample.items()
            ]
        return f"{self.part}: {self.check}: {self.problem}{''.join(shown)}"


class Skipped(NamedTuple):
    part: str
    check: str
    reason: str

    def __str__(self) -> str:
        return f"{self.part}: {self.check}: {self.reason}"


@dataclass(frozen=True, repr=False)
class Report:
    """The failures, and the checks that could not be run. It is true when nothing failed."""

    failures: tuple[Failure, ...] = ()
    skipped: tuple[Skipped, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        verdict = "ok" if self.ok else f"{len(self.failures)} failed"
        lines = [verdict + (f", {len(self.skipped)} skipped" if self.skipped else "")]
        lines += [f"FAILED {failure}" for failure in self.failures]
        lines += [f"skipped {skip}" for skip in self.skipped]
        return "\n".join(lines)
