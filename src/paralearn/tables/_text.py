"""Free text as hashed words, pairs of words and groups of characters, weighted by TF-IDF."""

import itertools
import re
import zlib
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from ..protocol import Batch, Learner, R, Sparse, SparseRows, Tree, Whole, saveable, whole_number
from ._cells import UNSPACED
from ._wires import Columns, Encoder, Fixed, Table, check_kind, read

_TOKEN = re.compile(rf"{UNSPACED}|(?:(?!{UNSPACED})\w)+|[^\w\s]")
_GROUP = 4
# A hash's last two bits say whether it is of a word, a pair or a group. A word has several groups,
# which would otherwise drown it.
_WORD, _PAIR, _CHARACTERS = range(3)
_STRESS = np.array([1.0, 0.5, 0.5])


def _hashes(word: str) -> list[int]:
    marked = f"<{word[:100]}>"
    groups = (marked[i : i + _GROUP] for i in range(len(marked) - _GROUP + 1))
    pieces = [(_WORD, word), *((_CHARACTERS, group) for group in groups if len(word) > 2)]
    return [zlib.crc32(piece.encode(errors="replace")) << 2 | kind for kind, piece in pieces]


def _counts(values: np.ndarray) -> tuple[np.ndarray, ...]:
    """The distinct hashes; and for each that a row has, the row, its place and its count."""
    rows, hashes = [], []
    for place, column in enumerate(values.T):
        tokens = [_TOKEN.findall(text.casefold()) for text in column]
        words: dict[str, int] = {}
        ids = [words.setdefault(word, len(words)) for word in itertools.chain(*tokens)]
        row = np.repeat(np.arange(len(tokens)), list(map(len, tokens)))
        own = list(map(_hashes, words))  # Once for each distinct word.
        flat = np.fromiter(itertools.chain(*own), np.int64)
        sizes = np.fromiter(map(len, own), np.intp)
        starts, sizes = (np.cumsum(sizes) - sizes)[ids], sizes[ids]
        spread = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
        first, joined = flat[starts] >> 2, row[1:] == row[:-1]
        pairs = (first[:-1] * 1_000_003 + first[1:]) % 2**32 << 2 | _PAIR
        rows += [np.repeat(row, sizes), row[1:][joined]]
        hashes += [flat[spread] + (place << 34), pairs[joined] + (place << 34)]
    distinct, slots = np.unique(np.concatenate(hashes), return_inverse=True)
    pairs, counts = np.unique(np.concatenate(rows) * len(distinct) + slots, return_counts=True)
    return distinct, *np.divmod(pairs, max(len(distinct), 1)), counts.astype(np.float32)


@saveable("tables.text")
@dataclass(frozen=True, eq=False)
class Text(Encoder):
    dom: Columns
    #: The hashes that have a slot, in rising order. Each is exact in float64.
    hashes: Annotated[np.ndarray, Fixed()]
    weights: Annotated[np.ndarray, Fixed(positive=True)]
    sparse: bool = True
    #: A sparse row keeps its weightiest entries, since the longest row sets the cost of all.
    entries: Annotated[int, Whole(1)] = 256
    name = "text"

    def derive(self) -> dict[str, Any]:
        check_kind(self.dom, "text")
        if not 0 < len(self.hashes) == len(self.weights) or (np.diff(self.hashes) <= 0).any():
            raise ValueError("a text's hashes must rise, and each must have a weight")
        return {"cod": (Sparse if self.sparse else R)(len(self.hashes))}

    def encode(self, values: np.ndarray, batch: Batch) -> Tree:
        distinct, rows, places, counts = _counts(values)
        slots = np.searchsorted(self.hashes, distinct).clip(max=len(self.hashes) - 1)
        known = (self.hashes[slots] == distinct)[places]
        rows, slots = rows[known], slots[places[known]]
        weights = (1 + np.log(counts[known])) * self.weights[slots]
        if self.sparse:
            order = np.lexsort((-weights, rows))
            kept = np.sort(order[_ranks(rows) < self.entries])
            rows, slots, weights = rows[kept], slots[kept], weights[kept]
        weights /= np.sqrt(np.bincount(rows, weights**2))[rows]
        if not self.sparse:
            matrix = np.zeros((len(values), self.cod.size), batch.dtype)
            matrix[rows, slots] = weights
            return matrix
        ranks = _ranks(rows)
        # The width is a power of two, so that few widths are ever compiled.
        shape = len(values), 1 << int(ranks.max(initial=7)).bit_length()
        filled = np.zeros(shape, np.int32), np.zeros(shape, batch.dtype)
        filled[0][rows, ranks], filled[1][rows, ranks] = slots, weights
        return SparseRows(*filled)


def _ranks(rows: np.ndarray) -> np.ndarray:
    """Each entry's place within its row, for rows in order."""
    return np.arange(len(rows)) - np.searchsorted(rows, rows)


def text(table: Table, slots: int = 2**15, *, sparse: bool = True) -> Learner:
    """Turn free text into a vector of length 1, with nothing to download.

    Each word, pair of words and group of four characters is hashed, without regard to letter
    case. The hashes that most training rows have get a slot each, and are weighted by TF-IDF.

    Args:
        table: The training rows of the columns to encode. Each column has hashes of its own.
        slots: The most slots.
        sparse: Give a `Sparse` wire, which `para.dense` reads, with a row's 256 weightiest
            entries. Otherwise give a plain vector, for which a thousand slots are plenty.

    Returns:
        A learner from those columns to `Sparse(n)` or `R(n)`, where n is at most `slots`.

    Raises:
        ValueError: The table has no text.

    Examples:
        >>> import paralearn as plr
        >>> review = plr.tables.text({"review": ["So good", "So bad", "good"]})
        >>> review.cod  # Two words, and the three groups in <good>, are in two rows each.
        Sparse(5)
    """
    wire, values = read(table, "text")
    distinct, _, places, _ = _counts(values)
    if not len(distinct):
        raise ValueError(f"the table has no text in {', '.join(map(repr, wire.names))}")
    rows = np.bincount(places, minlength=len(distinct))
    stress = _STRESS[distinct & 3]
    kept = np.argsort(-rows * stress, kind="stable")
    kept = np.sort(kept[rows[kept] >= min(2, rows.max())][: whole_number(slots, "slots", 1)])
    rarity = 1 + np.log((1 + len(values)) / (1 + rows[kept]))
    return Learner.of(Text(wire, distinct[kept], rarity * stress[kept], sparse))
