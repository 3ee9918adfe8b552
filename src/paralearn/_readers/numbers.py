"""Numbers as people write them: `1,234.5`, `1 234,5`, `(12)`, `$3`, `4.5 kg`."""

import unicodedata
from collections.abc import Collection

import numpy as np
import polars as pl

from .readings import Readings, filled
from .table import Column

_TYPOGRAPHY = dict(zip("０１２３４５６７８９．，－−–’", "0123456789.,---'", strict=True))
_PARTS = (
    r"^(?<open>\()?(?<sign>[+-])?\s*(?<currency>[A-Z]{0,2}\p{Sc})?\s*(?<inner>[+-])?"
    r"(?<digits>[.,]?[0-9](?:[0-9.,'\s]*[0-9])?[.,]?)(?<power>[eE][+-]?[0-9]+)?(?<after>-)?"
    r"\s*(?<unit>[\p{Sc}%‰°\p{L}][\p{L}/²³]{0,9})?(?<close>\))?$"
)


def read_numbers(column: Column, missing: Collection[str] = (), unit: str = "") -> Readings:
    """The cells may share one unit. If it is given as `unit`, any of them may leave it out."""
    if column.cells.dtype.is_numeric() and not missing:
        values = _finite(column.cells)
        present = column.cells.is_not_null().to_numpy()
        return Readings(column, present, {"point": values, "comma": values})
    if not missing and column.cells.dtype == pl.String and (plain := _plain(column, column.cells)):
        return plain
    text = filled(column, missing)
    return _plain(column, text) or _written(column, text, unit)


def is_currency(unit: str) -> bool:
    return any(unicodedata.category(letter) == "Sc" for letter in unit)


def _finite(cells: pl.Series) -> np.ndarray:
    values = cells.cast(pl.Float64, strict=False).to_numpy()
    # Squares of these must stay finite, for a standard deviation.
    return np.where(np.abs(values) < 1e150, values, np.nan)


def _plain(column: Column, text: pl.Series) -> Readings | None:
    """The quick way, for a column as programs write it."""
    values, present = _finite(text), text.is_not_null().to_numpy()
    if (present & np.isnan(values)).any():
        return None
    pointed = text.str.contains(".", literal=True).fill_null(False)
    if not pointed.any() or column.cells.dtype.is_numeric():
        return Readings(column, present, {"point": values, "comma": values})
    if text.filter(pointed).str.contains(r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$").all():
        return None
    other = np.where(pointed.to_numpy(), np.nan, values)
    return Readings(column, present, {"point": values, "comma": other})


def _written(column: Column, text: pl.Series, given: str) -> Readings:
    parts = text.str.replace_many(_TYPOGRAPHY).str.extract_groups(_PARTS).struct.unnest()
    present = text.is_not_null().to_numpy()

    def has(name: str, value: str) -> np.ndarray:
        return parts[name].eq_missing(value).to_numpy().astype(int)

    minuses = has("open", "(") + has("sign", "-") + has("inner", "-") + has("after", "-")
    sound = (has("open", "(") == has("close", ")")) & (minuses <= 1)
    units = parts["currency"].fill_null("") + parts["unit"].fill_null("")
    unit = _shared_unit(units.filter(parts["digits"].is_not_null()))
    # A bare number may stand beside `$3`, but `500` beside `3k` is another quantity.
    allowed = [given or unit, *[""] * bool(given or unit == "%" or is_currency(unit))]
    sound &= units.is_in(allowed).to_numpy() | has("digits", "0").astype(bool)
    if not given:  # The end of `12.jpg` or `107-AB` is no unit.
        sound &= ~text.str.contains(r"[0-9][.-]\p{L}+$").fill_null(False).to_numpy()
    factor = np.where(sound, 1 - 2 * minuses, np.nan)

    def reading(mark: str, group: str) -> np.ndarray:
        gap = rf"[{group}'\s]"
        whole = rf"[1-9][0-9]{{0,2}}(?:(?:{gap}[0-9]{{3}})+|(?:,[0-9]{{2}})+{gap}[0-9]{{3}})"
        fits = parts["digits"].str.contains(rf"^(?:{whole}|[0-9]*)(?:[{mark}][0-9]*)?$")
        digits = parts["digits"].str.replace_all(gap, "").str.replace(mark, ".", literal=True)
        values = _finite(digits + parts["power"].fill_null("")) * factor
        return np.where(fits.fill_null(False).to_numpy(), values, np.nan)

    return Readings(column, present, {"point": reading(".", ","), "comma": reading(",", ".")}, unit)


def _shared_unit(units: pl.Series) -> str:
    """A currency or percent sign if any number has one, or else the most common unit."""
    symbols = units.filter(units.str.contains(r"[\p{Sc}%]"))
    return str((symbols if len(symbols) else units).mode().min() or "")
