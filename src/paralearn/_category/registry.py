"""The closed list of classes that a model file may name."""

import dataclasses
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T", bound=type)

CLASSES: dict[str, type] = {}
TAGS: dict[type, str] = {}


def saveable(tag: str) -> Callable[[T], T]:
    """Let model files hold a dataclass under `tag`, as its fields.

    The tag and the field names become part of the file format. Loading calls the constructor
    on whatever the file says, so the constructor must check its arguments.
    """

    def register(cls: T) -> T:
        if not dataclasses.is_dataclass(cls):
            raise TypeError(f"only a dataclass can be saveable, and {cls!r} is not one")
        old = CLASSES.get(tag, cls)
        # The same class may be defined again, as when a notebook cell is rerun.
        if (old.__module__, old.__qualname__) != (cls.__module__, cls.__qualname__):
            raise ValueError(f"the tag {tag!r} already belongs to {old.__qualname__}")
        CLASSES[tag], TAGS[cls] = cls, tag
        return cls

    return register
