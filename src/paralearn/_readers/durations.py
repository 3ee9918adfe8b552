"""Lengths of time, in seconds."""

import math
import re
from collections.abc import Collection

from .readings import Readings, filled, parsed
from .table import Column

#: The unit of a column of durations.
DURATION = "h:mm:ss"

_SECONDS = {"w(?:eeks?)?": 604_800.0, "d(?:ays?)?": 86_400, "h(?:ours?|rs?)?": 3_600}
_SECONDS |= {"m(?:in(?:ute)?s?)?": 60, "s(?:ec(?:ond)?s?)?": 1, "ms": 0.001}
_SPELLED = re.compile("".join(rf"(?:(\d+(?:\.\d+)?) ?{u},? ?(?:and )?)?" for u in _SECONDS))
_CLOCK = re.compile(r"(?:(-?\d+) days?,? \+?)?(-)?((?:\d+:[0-5]\d|\d+):[0-5]\d(?:[.,]\d+)?)")


def read_durations(column: Column, missing: Collection[str] = ()) -> Readings:
    """`25:10` is minutes and seconds. Also `26:03:04`, `1 day, 2:03:04`, `1h 30m` and `PT90M`."""
    present, seconds = parsed(filled(column, missing), _seconds, 1)
    return Readings(column, present, {"point": seconds[:, 0], "comma": seconds[:, 0]}, DURATION)


def _seconds(text: str) -> tuple[float]:
    if found := len(text) < 100 and _CLOCK.fullmatch(text):
        parts = reversed(found[3].replace(",", ".").split(":"))
        clock = sum(float(part) * 60**i for i, part in enumerate(parts))
        return (86_400 * int(found[1] or 0) + (-clock if found[2] else clock),)
    if re.fullmatch(r"P[\d.WD]*(?:T[\d.HMS]+)?", text):
        text = text[1:].replace("T", "").lower()
    if found := 0 < len(text) < 100 and _SPELLED.fullmatch(text):
        return (sum(float(n) * s for n, s in zip(found.groups(0), _SECONDS.values(), strict=True)),)
    return (math.nan,)
