"""The engine relies on more than the protocol says only where it knows the code."""

from typing import Any


def is_stock(value: Any) -> bool:
    """Whether its class is one of ours. A subclass of one's own may do anything."""
    return type(value).__module__.startswith("paralearn.")
