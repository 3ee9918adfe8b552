"""Finding the row of column names among a table's first rows."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from .text import name_key

#: A row's number in its file, counted from 1, and its cells.
Row: TypeAlias = tuple[int, list[str]]

#: The header is looked for among this many rows that are neither empty nor comments.
SAMPLE_ROWS = 100
#: A number or a date, roughly.
is_figure = re.compile(r"\s*[-+$(]?[.,]?\d[-+\d.,:/ eET%)]*").fullmatch


class Header(NamedTuple):
    #: Its index in the sample, and how many of the wanted names it has.
    place: int
    matches: int


def is_empty(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def first_rows(rows: Iterable[Row]) -> list[Row]:
    sample, counted = [], 0
    for row in itertools.islice((r for r in rows if not is_empty(r[1])), 100 * SAMPLE_ROWS):
        sample.append(row)
        if (counted := counted + (row[1][0][:1] != "#")) == SAMPLE_ROWS:
            break
    return sample


def find_header(sample: Sequence[Row], wanted: Collection[str]) -> Header:
    """The first row that has the most of the `wanted` names and is as full as the table."""
    keys = {name_key(name) for name in wanted}
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in sample]
    matches = [
        len(keys.intersection(name_key(c) for c in cells if c in keys or not _is_digits(c)))
        for _, cells in sample
    ]
    most = max(matches)
    candidates = [i for i, count in enumerate(matches) if count == most]
    usual = max(Counter(filled).items(), key=lambda item: item[::-1])[0]
    # A column of row numbers often has no name, so one gap is allowed.
    enough = min(max(usual - 1, 2), max(filled[i] for i in candidates))
    place = next(i for i in candidates if filled[i] >= enough)
    # A comment may mention the names, or be the header itself.
    plain = next((i for i in range(place, len(sample)) if sample[i][1][0][:2] != "# "), place)
    better = matches[plain] == most and not any(map(is_figure, sample[plain][1]))
    return Header(plain if better else place, most)


def _is_digits(cell: str) -> bool:
    """A quick way past the numbers of a wide table."""
    return cell.replace(".", "").isdigit()


def looks_like_data(names: list[str], body: Sequence[Row]) -> bool:
    """Whether the names are like the cells below them. Rising numbers, such as years, are not."""
    figures, recur = [], []
    for name, *cells in zip(names, *(c for _, c in body if len(c) >= len(names)), strict=False):
        if 2 * sum(bool(is_figure(cell)) for cell in cells) <= len(cells):
            recur.append(name in cells)
        elif is_figure(name):
            figures.append((len(name), name))
        elif name:
            return False
    if not figures:
        return bool(recur) and all(recur)
    return any(recur) or len(figures) == 1 or figures != sorted(set(figures))
