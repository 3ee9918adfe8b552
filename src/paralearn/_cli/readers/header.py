"""Finding the row of column names among a table's first rows."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

from .text import name_key

#: A row's number in its file, counted from 1, and its cells.
Row: TypeAlias = tuple[int, list[str]]

#: The header is looked for among this many rows that are not empty.
SAMPLE_ROWS = 100


class Header(NamedTuple):
    #: Its index in the sample, and how many of the wanted names it has.
    place: int
    matches: int


def is_empty(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def find_header(sample: Sequence[Row], wanted: Collection[str]) -> Header:
    """The first row that has the most of the `wanted` names and is as full as the table."""
    keys = {name_key(name) for name in wanted}
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in sample]
    matches = [
        len(keys.intersection(name_key(cell) for cell in cells if not _is_digits(cell, keys)))
        for _, cells in sample
    ]
    most = max(matches)
    candidates = [i for i, count in enumerate(matches) if count == most]
    usual = max(Counter(filled).items(), key=lambda item: item[::-1])[0]
    # A column of row numbers often has no name, so one gap is allowed.
    enough = min(max(usual - 1, 2), max(filled[i] for i in candidates))
    return Header(next(i for i in candidates if filled[i] >= enough), most)


def _is_digits(cell: str, keys: Collection[str]) -> bool:
    """A quick way past the numbers of a wide table."""
    return cell.replace(".", "").isdigit() and cell not in keys
