"""From dataframes and dictionaries to plain arrays. Neither pandas nor Polars is imported.

Functions raise `ValueError` with a phrase, as wires do.
"""

import datetime
import numbers
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

_WHOLE = re.compile(r"\+?(-?[0-9]+)(?:[.,]00?)?")
_PLAIN = str.maketrans("‘’“”–—−", "''\"\"---", "\0\u200b\ufeff")
_NUMERIC_DATE = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d{4})\b(.*)")
#: Thai, Japanese and Chinese put no spaces between words, so each character counts as one.
UNSPACED = "[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"
# The same words as `_readers.labels.BOOLEANS`. Importing this package there would load JAX.
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "on", "1"), True)
_TRUTHS |= dict.fromkeys(("false", "f", "no", "n", "off", "0"), False)
_EPOCH = datetime.datetime(1970, 1, 1)
_DAY = datetime.timedelta(days=1)


def as_table(data: Any) -> Mapping[str, Any] | None:
    """Each column by name, if `data` is a dataframe, a dictionary of columns or a list of rows."""
    if hasattr(data, "columns"):
        return _Frame(data)
    if isinstance(data, Mapping):
        return {str(name): cells for name, cells in data.items()}
    if isinstance(data, list) and data and all(hasattr(row, "keys") for row in data):
        names = dict.fromkeys(name for row in data for name in row.keys())  # noqa: SIM118
        return {str(name): objects([row.get(name) for row in data]) for name in names}
    return None


class _Frame(Mapping[str, Any]):
    def __init__(self, frame: Any) -> None:
        self._frame, self._names = frame, {str(name): name for name in frame.columns}

    def __getitem__(self, name: str) -> Any:
        if hasattr(column := self._frame[self._names[name]], "columns"):
            raise ValueError(f"has several columns called {name!r}")
        return column

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Any:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def pick(table: Mapping[str, Any], names: Sequence[str]) -> list[Any]:
    """The columns of these names. Spaces around and inside a name do not matter."""
    found = {name: name for name in names if name in table}
    if len(found) < len(names):
        found = {" ".join(name.split()): name for name in table} | found
    if absent := [name for name in names if name not in found]:
        raise ValueError(f"lacks the column{'s' * (len(absent) > 1)} {listed(absent)}")
    return [table[found[name]] for name in names]


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
    return ", ".join(map(repr, names[:8])) + more


def objects(values: Sequence[Any]) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def as_array(column: Any) -> np.ndarray:
    if isinstance(column, str | bytes) or not hasattr(column, "__len__"):
        raise ValueError(f"holds the one value {column!r:.60}, where a value for each row belongs")
    return objects(column) if isinstance(column, list | tuple) else np.asarray(column)


def is_missing(cell: Any) -> bool:
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(cell, float | np.floating | np.datetime64) and bool(cell != cell)


def spelled(cell: Any) -> str:
    """A cell as text, the same for 1 and 1.0. A missing one is empty."""
    if isinstance(cell, str):
        return str(cell)
    if isinstance(cell, float | np.floating) and cell.is_integer():
        return str(int(cell))
    return "" if is_missing(cell) else str(cell)


def folded(text: str, keep_case: bool = False) -> str:
    """The same for the usual spellings of one label: `Café` and ` CAFÉ `; `1`, `+1` and `1.0`."""
    text = " ".join(unicodedata.normalize("NFKC", text).translate(_PLAIN).split())
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    return text if keep_case else text.casefold()


def places(texts: np.ndarray, known: Sequence[str], keep_case: bool = False) -> np.ndarray:
    """Each text's place in `known`, as it is spelled or else as `folded`; or -1."""
    exact, cells = {key: i for i, key in enumerate(known)}, texts.tolist()
    if others := set(cells) - exact.keys():
        loose = {folded(key, keep_case): i for key, i in reversed(exact.items())}
        # A dataframe drops the zeros in front of a code.
        loose = {k.lstrip("0") or "0": i for k, i in loose.items() if k.isdecimal()} | loose
        loose = _yes_and_no(exact) | loose
        exact |= {text: loose.get(folded(text, keep_case), -1) for text in others}
    return np.fromiter(map(exact.__getitem__, cells), np.intp, len(cells))


def _yes_and_no(known: Mapping[str, int]) -> dict[str, int]:
    """The place of each word for yes or no, if one of each is all that is `known`."""
    if len(known) - ("" in known) != 2:
        return {}
    sides = {_TRUTHS.get(folded(key)): place for key, place in known.items() if key}
    if sides.keys() != {True, False}:
        return {}
    return {word: sides[truth] for word, truth in _TRUTHS.items()}


def as_texts(column: Any, missing: Collection[str] = ()) -> np.ndarray:
    cells = flat(as_array(column)).tolist()
    texts = [cell if type(cell) is str else spelled(cell) for cell in cells]
    if missing and (gaps := {text for text in set(texts) if text.strip().lower() in missing}):
        texts = ["" if text in gaps else text for text in texts]
    return objects(texts)


def as_numbers(column: Any, missing: Collection[str] = ()) -> np.ndarray:
    """In float64, with NaN for a missing value. A duration is in seconds."""
    array = flat(as_array(column))
    if array.dtype.kind == "m":
        return array / np.timedelta64(1, "s")
    if array.dtype.kind in "biuf":
        values = array.astype(np.float64)
    else:
        values = _each(array, _number, missing, "a number")
    for code in filter(re.compile(r"-?\d+(\.\d+)?").fullmatch, missing):
        values[values == float(code)] = np.nan
    if np.isinf(values).any():
        raise ValueError(f"has infinity at row {np.isinf(values).argmax()}")
    return values


def _number(cell: Any) -> float:
    if isinstance(cell, np.complexfloating | np.datetime64):
        raise TypeError
    return cell.total_seconds() if isinstance(cell, datetime.timedelta) else float(cell)


def as_days(column: Any, missing: Collection[str] = (), order: str | None = None) -> np.ndarray:
    """Days since 1970 in UTC. Text is ISO 8601, or in the `order` "dmy" or "mdy"."""

    def days(cell: Any) -> float:
        if isinstance(cell, np.datetime64):
            return float((cell - np.datetime64(0, "s")) / np.timedelta64(1, "D"))
        if isinstance(cell, str):
            if order and (found := _NUMERIC_DATE.fullmatch(cell.strip())):
                day, month = found.group(1, 2) if order == "dmy" else found.group(2, 1)
                cell = f"{found[3]}-{month:0>2}-{day:0>2}{found[4]}"
            cell = datetime.datetime.fromisoformat(cell.strip())
        if not isinstance(cell, datetime.datetime):
            cell = datetime.datetime.combine(cell, datetime.time())
        return (cell.replace(tzinfo=None) - _EPOCH - (cell.utcoffset() or 0 * _DAY)) / _DAY

    array = flat(as_array(column))
    if array.dtype.kind == "M":
        return (array.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    return _each(array, days, missing, "a date, nor ISO text such as '2024-12-31'")


def as_vectors(column: Any, size: int | None = None) -> np.ndarray:
    """A matrix, with a row of NaN for each missing vector."""
    cells = [None if is_missing(c) else np.asarray(c, np.float64) for c in as_array(column)]
    size = size or next((cell.size for cell in cells if cell is not None), 1)
    matrix = np.full((len(cells), size), np.nan)
    for row, cell in enumerate(cells):
        if cell is not None and (cell.shape != (size,) or np.isinf(cell).any()):
            raise ValueError(f"has {cell.tolist()!r:.60} at row {row}, not {size} finite numbers")
        matrix[row] = np.nan if cell is None else cell
    return matrix


def flat(array: np.ndarray) -> np.ndarray:
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise ValueError(f"has shape {array.shape}, where one value for each row belongs")
    return array.reshape(-1)


def _each(
    array: np.ndarray, read: Callable[[Any], float], missing: Collection[str], noun: str
) -> np.ndarray:
    values = np.full(len(array), np.nan)
    for row, cell in enumerate(array):
        blank = isinstance(cell, str) and (not cell.strip() or cell.strip().lower() in missing)
        try:
            if not blank and not is_missing(cell):
                values[row] = read(cell)
        except (TypeError, ValueError):
            raise ValueError(f"has {str(cell)!r:.60} at row {row}, which is not {noun}") from None
    return values


def kind_of(column: Any) -> str:
    """By its type. Text is a category unless it has several words and seldom repeats."""
    array = as_array(column)
    if str(getattr(column, "dtype", "")).lower().startswith(("categor", "enum")):
        return "category"
    if array.ndim > 1:
        return "vector"
    if array.dtype.kind in "biufmM":
        return "date" if array.dtype.kind == "M" else "number"
    cells = [cell for cell in array if not is_missing(cell)]
    cells = cells[:: 1 + len(cells) // 2000]
    for kind, types in (
        ("number", numbers.Number | np.bool_ | datetime.timedelta),
        ("date", datetime.date | np.datetime64),
        ("vector", list | tuple | np.ndarray),
    ):
        if all(isinstance(cell, types) for cell in cells):
            return kind
    texts = [text for text in map(spelled, cells) if text]
    if texts and all(re.match(r"\d{4}-\d\d-\d\d($|[T ]\d\d:\d\d)", text) for text in texts):
        return "date"
    words = sum(len(text.split()) + len(re.findall(UNSPACED, text)) / 2 for text in texts)
    wordy = words >= 2.5 * len(texts)
    return "text" if wordy and len(set(texts)) > max(20, 0.3 * len(texts)) else "category"
