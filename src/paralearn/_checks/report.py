"""What a check found."""

import textwrap
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .compare import difference

#: Stands for a part's name where a finding is about the learner as a whole.
WHOLE = "(whole)"
#: Stands for a check's name where a part could not be tried at all.
ALL = "all"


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


class Counterexample(NamedTuple):
    """Arguments on which a check fails and, for a law, its two sides."""

    arguments: dict[str, Any]
    left: Any
    right: Any


@dataclass(frozen=True, repr=False)
class Report:
    """What a check of a learner, or of some laws, found. Print it to read it.

    A check that could not be run is skipped, and never counts as passed. The report is true when
    nothing failed and no part was left wholly untried.

    Attributes:
        failures: Each has a `part`, a `check`, a `problem` and a `counterexample`.
        skipped: Each has a `part`, a `check` and a `reason`.
        tried: Each `(part, check)` that was begun, in order.

    Examples:
        >>> import paralearn as plr
        >>> report = plr.check(plr.Learner(plr.Set("word"), plr.R(1), implement=lambda p, a: [1]))
        >>> report.ok, report.complete, report.passed, bool(report)
        (True, False, (), False)
    """

    failures: tuple[Failure, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    tried: tuple[tuple[str, str], ...] = ()

    @property
    def ok(self) -> bool:
        """Whether nothing failed."""
        return not self.failures

    @property
    def complete(self) -> bool:
        """Whether nothing failed and nothing was skipped."""
        return not (self.failures or self.skipped)

    @property
    def passed(self) -> tuple[tuple[str, str], ...]:
        """Each `(part, check)` that ran to its end and found nothing."""
        others = {each[:2] for each in (*self.failures, *self.skipped)}
        return tuple(pair for pair in self.tried if pair not in others)

    @property
    def names(self) -> tuple[str, ...]:
        """The checks or laws that were begun."""
        return tuple(dict.fromkeys(check for _, check in self.tried))

    @property
    def holds(self) -> dict[str, bool]:
        """Whether each check or law held everywhere. One that a skip leaves open is left out."""
        failed, unsure = ({each.check for each in some} for some in (self.failures, self.skipped))
        return {name: name not in failed for name in self.names if name not in unsure - failed}

    @property
    def counterexamples(self) -> dict[str, Counterexample]:
        """For each check or law that failed, its first `(arguments, left, right)`."""
        found: dict[str, Counterexample] = {}
        for failure in self.failures:
            rest = dict(failure.counterexample)
            sides = rest.pop("left", None), rest.pop("right", None)
            found.setdefault(failure.check, Counterexample(rest, *sides))
        return found

    def __bool__(self) -> bool:
        return self.ok and all(skip.check != ALL for skip in self.skipped)

    def __repr__(self) -> str:
        counts = {"failed": self.failures, "passed": self.passed, "skipped": self.skipped}
        verdict = ", ".join(f"{len(some)} {what}" for what, some in counts.items() if some)
        lines = ["ok" if self.complete else verdict]
        lines += [f"FAILED {failure}" for failure in self.failures]
        lines += [f"skipped {skip}" for skip in self.skipped]
        return "\n".join(lines)


class Fault(Exception):
    """A check failed. Whoever knows the arguments adds them as `example`."""

    def __init__(self, check: str, problem: str, example: dict[str, Any] | None = None) -> None:
        super().__init__(check, problem)
        self.check, self.problem, self.example = check, problem, example or {}


class Findings:
    """Gathers a report, keeping the first finding for each part and check."""

    def __init__(self) -> None:
        self.failures: dict[tuple[str, str], Failure] = {}
        self.skipped: dict[tuple[str, str], Skipped] = {}
        self.tried: dict[tuple[str, str], None] = {}

    def begin(self, part: str, *checks: str) -> None:
        self.tried.update(((part, check), None) for check in checks)

    def fail(self, part: str, fault: Fault) -> None:
        self.begin(part, fault.check)
        failure = Failure(part, fault.check, fault.problem, fault.example)
        self.failures.setdefault((part, fault.check), failure)

    def skip(self, part: str, check: str, reason: str) -> None:
        self.skipped.setdefault((part, check), Skipped(part, check, reason))

    def law(
        self, name: str, arguments: dict[str, Any], left: Any, right: Any, tolerance: float | None
    ) -> None:
        """Compare the two sides of an equation."""
        self.begin(WHOLE, name)
        if change := difference(left, right, tolerance):
            example = arguments | {"left": left, "right": right}
            self.fail(WHOLE, Fault(name, f"its two sides differ: {change}", example))

    def report(self) -> Report:
        return Report((*self.failures.values(),), (*self.skipped.values(),), (*self.tried,))
