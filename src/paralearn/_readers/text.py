"""Comparing what people type, and quoting it back to them."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

#: Spellings of "no value", in lower case.
MISSING = frozenset(
    {"", "?", ".", "..", "...", "-", "--", "---", "–", "—", "\\n", "<na>", "(blank)", "(null)"}
    | {"na", "n/a", "n.a.", "n.a", "n.d.", "nan", "-nan", "nat", "null", "nil", "none", "missing"}
    | {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)

_WHOLE = re.compile(r"\+?(-?[0-9]+)(?:[.,]00?)?")
_ESCAPED_RETURN = re.compile("_x000[dD]_")
_PLAIN = str.maketrans("‘’“”–—−", "''\"\"---", "\0\u200b\ufeff")


class Refusal(ValueError):
    """Input that is broken or ambiguous. Its text is the whole message for the user."""


def label_key(text: str, keep_case: bool = False) -> str:
    """The same for all spellings of one label: `Café`, ` CAFÉ `; or `1`, `+1`, `1.0`."""
    text = _ESCAPED_RETURN.sub(" ", text)  # Older models have it in names from workbooks.
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_PLAIN).split())
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    return text if keep_case else text.casefold()


def name_key(name: str) -> str:
    """The same for all spellings of one column's name: `body_mass`, `Body Mass`, `bodyMass`."""
    # NumPy writes its header as a comment.
    return re.sub(r"(?<=\w)[ _-]+(?=\w)", "", label_key(name).removeprefix("# "))


def words(name: str) -> list[str]:
    """The words of a column's name, in lower case."""
    return re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def encodable(name: str) -> str:
    """A file's name may hold bytes that are not text."""
    return name.encode(errors="backslashreplace").decode()


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def listed(texts: Iterable[str], most: int = 8) -> str:
    texts = list(texts)
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quoted, texts[:most])) + more


def counted(n: int, noun: str, plural: str = "") -> str:
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def suggestion(wanted: str, names: Sequence[str]) -> str:
    close = difflib.get_close_matches(wanted[:100], [name[:100] for name in names], 1, 0.7)
    return f" Did you mean {quoted(close[0])}?" if close else ""


def gap_notes(gaps: Mapping[str, int]) -> list[str]:
    """`gaps` counts each column's missing values."""
    names = listed(name for name, count in gaps.items() if count)
    return [f"Filled in {counted(sum(gaps.values()), 'missing value')}, in {names}."] * bool(names)
