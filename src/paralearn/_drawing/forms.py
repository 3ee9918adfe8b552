"""What a morphism shows of itself: its `str`, its picture in a notebook, and its export."""

from collections.abc import Callable
from typing import Any

from .describe import describe
from .export import to_discopy
from .picture import in_notebook

FORMS: dict[str, Callable[[Any], Any]] = {
    "table": describe,
    "svg": in_notebook,
    "discopy": to_discopy,
}
