"""Making any text safe to show, and guessing its width with no font at hand."""

import functools
import html
import re
import unicodedata
from typing import Any

import numpy as np

# Controls, marks that reorder or break a line, and what XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# Upper bounds, in ems, for the widest of the common sans-serif fonts.
_EMS = {
    character: ems
    for characters, ems in (
        (" ijlI.,:;'|·!", 0.34),
        ("ftr()[]-/\\J", 0.42),
        ('cksxyvz_"*?', 0.59),
        ("abdeghnopqu0123456789{}$EFLPSTY", 0.64),
        ("ABCDGHKNOQRUVXZ&", 0.79),
        ("w#+<=>^~×−M", 0.87),
    )
    for character in characters
}


def printable(text: object) -> str:
    """`text` with each unprintable character spelled out as Python would, such as `\\x1b`."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def escape(text: object) -> str:
    """Text for HTML or SVG, between tags or in an attribute."""
    return html.escape(printable(text))


@functools.lru_cache(maxsize=4096)
def _ems(character: str) -> float:
    if character in _EMS:
        return _EMS[character]
    if unicodedata.combining(character):
        return 0.0
    if ord(character) >= 0x1F000:  # Emoji.
        return 1.3
    return 0.68 if character.islower() and "\xdf" < character < "\u0400" else 1.05


def measure(text: str, size: float) -> float:
    """The most width that `text` is likely to take at this font size."""
    return size * sum(map(_ems, text))


def _fitting(text: str, size: float, width: float) -> int:
    """How many leading characters fit; at least one."""
    for count, character in enumerate(text):
        width -= size * _ems(character)
        if width < 0:
            return max(count, 1)
    return len(text)


def shorten(text: object, size: float, width: float) -> str:
    """One line that fits. It keeps both ends, because namesakes differ at the end."""
    line = printable(text)
    if _fitting(line, size, width) == len(line):
        return line
    head = line[: _fitting(line, size, 0.65 * width - size)]
    return f"{head}…{line[-_fitting(line[::-1], size, 0.35 * width) :]}"


def wrap(text: object, size: float, width: float, most: int = 3) -> list[str]:
    """Up to `most` lines that fit, broken after a space, `_` or `-` where there is one."""
    rest, lines = printable(text), list[str]()
    while len(lines) < most - 1 and (count := _fitting(rest, size, width)) < len(rest):
        gap = max(rest.rfind(mark, count // 3, count) for mark in " _-")
        count = gap + 1 if gap >= 0 else count
        lines.append(rest[:count].rstrip())
        rest = rest[count:]
    return [*lines, shorten(rest, size, width)]


def number(value: Any, digits: int = 3) -> str:
    """A short number, such as `−0.25`, `1,200` or `3e−7`."""
    value = float(value) + 0.0
    text = f"{value:,.0f}" if 10**digits <= abs(value) + 0.5 < 1e6 else f"{value:.{digits}g}"
    return re.sub(r"e\+?(-?)0*", r"e\1", text).replace("-", "−")


def _shown(value: Any, most: int) -> np.ndarray | None:
    """The numbers of a value that there is room for, if it is an array of numbers."""
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind not in "biuf":
        return None
    return np.ravel(value)[: most if value.size <= most else most - 1]


def summary(value: Any, most: int = 3, digits: int = 0) -> str:
    """A wire's value, with at most `most` of its numbers, each to at least `digits` digits."""
    if getattr(value, "dtype", None) == np.uint8 and value.size > 1 and value.max() < 2:
        return shorten("".join(map(str, value.flat)), 1, 4 * most)  # Bits.
    if (head := _shown(value, most)) is None:
        return shorten(repr(value), 1, 4 * most)
    digits = max(digits, 3 if value.size == 1 else 2)
    shown = [number(x, digits) if head.dtype.kind == "f" else str(x) for x in head]
    return shown[0] if value.size == 1 else f"[{', '.join(shown + ['…'] * (value.size > most))}]"


def digits_apart(value: Any, other: Any) -> int:
    """The fewest digits with which `summary` shows every difference between two values."""
    xs, ys = _shown(value, 3), _shown(other, 3)
    if xs is None or ys is None or xs.dtype.kind != "f":
        return 0
    pairs = [(x, y) for x, y in zip(xs, ys, strict=True) if x < y or x > y]
    counts = range(3 if value.size == 1 else 2, 17)
    return next((n for n in counts if all(number(x, n) != number(y, n) for x, y in pairs)), 17)


def count(n: int, noun: str, plural: str = "") -> str:
    return f"{n:,} {noun if n == 1 else plural or f'{noun}s'}"
