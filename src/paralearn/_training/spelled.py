"""Raw tables for a model from the command, with numbers and dates spelled as in its file."""

from collections.abc import Mapping
from typing import Any, Self

from ..tables import _cells as cells


class Spelling:
    """Reads `$1,200` or `Jan-20` by the conventions that the command found in training."""

    def __init__(self, inputs: dict[str, Any]) -> None:
        self._inputs = inputs
        self._kinds = {field["name"]: field["kind"] for field in inputs["fields"]}

    @classmethod
    def of(cls, metadata: Mapping[str, Any]) -> Self | None:
        try:
            inputs = metadata["command"]["inputs"]
            return cls(inputs if "fields" in inputs else inputs | {"fields": inputs["features"]})
        except (LookupError, TypeError):  # Images, or not from the command.
            return None

    def rows(self, x: Any, what: str) -> Any:
        """`x` with values in place of such text; or as it is, if it has none."""
        if (table := cells.as_table(x)) is None:
            return x
        try:
            columns = dict(zip(self._kinds, cells.pick(table, list(self._kinds)), strict=True))
            texts = {
                name: cells.as_texts(columns[name]).tolist()
                for name, kind in self._kinds.items()
                if kind in ("number", "date", "vector") and _is_written(columns[name], kind)
            }
        except ValueError:  # The model's wires say what is wrong with the table.
            return x
        if not texts:
            return x
        from .._readers.frames import typed_columns

        return columns | typed_columns(texts, self._inputs, what)

    def row(self, a: Any) -> Any:
        """The same for one example."""
        if not isinstance(a, Mapping) or (table := self.rows(one := [a], "the input")) is one:
            return a
        return {name: column[0] for name, column in table.items()}


def _is_written(column: Any, kind: str) -> bool:
    if (column := cells.as_array(column)).dtype.kind == "O":
        return any(issubclass(own, str) for own in set(map(type, column.flat)))
    # A dataframe takes a date such as 20240131 for a number.
    return bool(column.size) and column.dtype.kind in ("Uiuf" if kind == "date" else "U")
