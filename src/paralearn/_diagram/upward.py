"""The one step upward: drawing is built on diagrams, and is imported only when asked for."""

from typing import Any, Literal


def display(form: Literal["table", "svg", "discopy"], morphism: Any) -> Any:
    from .._drawing.forms import FORMS

    return FORMS[form](morphism)
