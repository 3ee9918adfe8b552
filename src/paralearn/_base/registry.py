"""The closed list of classes that a model file may name."""

import copyreg
import dataclasses
import importlib
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T", bound=type)

CLASSES: dict[str, type] = {}
TAGS: dict[type, str] = {}


PICKLED: dict[str, type] = {}


def saveable(tag: str) -> Callable[[T], T]:
    """Let model files hold a dataclass under `tag`, as its fields.

    The tag and the field names become part of the file format. Loading calls the constructor
    on whatever the file says, so the constructor must check its arguments.

    Args:
        tag: Its name in files. Start it with your package's name, so that it is yours alone.

    Returns:
        A class decorator.

    Raises:
        TypeError: The class is not a dataclass.
        ValueError: The tag belongs to another class.

    Examples:
        >>> from dataclasses import dataclass
        >>> from paralearn.protocol import saveable
        >>> @saveable("example.range")
        ... @dataclass(frozen=True)
        ... class Range:
        ...     high: float
    """

    def register(cls: T) -> T:
        if not dataclasses.is_dataclass(cls):
            raise TypeError(f"only a dataclass can be saveable, and {cls!r} is not one")
        old = CLASSES.get(tag, cls)
        # The same class may be defined again, as when a notebook cell is rerun.
        if (old.__module__, old.__qualname__) != (cls.__module__, cls.__qualname__):
            raise ValueError(f"the tag {tag!r} already belongs to {old.__qualname__}")
        CLASSES[tag], TAGS[cls] = cls, tag
        if cls.__module__.startswith("paralearn."):
            cls.__setstate__ = _construct  # type: ignore[attr-defined]
            pickled_as(tag, settings_of)(cls)
        return cls

    return register


def settings_of(value: Any) -> dict[str, Any]:
    """The arguments that would make a dataclass again."""
    return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}


def _construct(self: Any, state: dict[str, Any]) -> None:
    """Unpickle through the constructor, which gives later settings their defaults."""
    if type(self).__module__.startswith("paralearn."):
        names = (f.name for f in dataclasses.fields(self) if f.init)
        self.__init__(**{name: state[name] for name in names if name in state})
    else:  # A user's subclass may have any constructor.
        vars(self).update(state)


def pickled_as(
    name: str, state: Callable[[Any], Any] = lambda value: value.__getstate__()
) -> Callable[[T], T]:
    """Have pickles call a class `name`, and not by its module, which may move."""

    def register(cls: T) -> T:
        PICKLED[name] = cls
        copyreg.pickle(cls, lambda value: (blank, (name,), state(value)))  # type: ignore
        return cls

    return register


def stock_class(name: str) -> type:
    """The class that pickles call `name`."""
    package = importlib.import_module("paralearn")
    if name in package.__all__:
        return getattr(package, name)
    import_stock(name)
    return PICKLED[name]


def blank(name: str) -> Any:
    """An object for pickle to fill."""
    return object.__new__(stock_class(name))


# Pickles find it there, wherever it lives.
blank.__module__, blank.__qualname__ = "paralearn", "_blank"


# The modules whose classes a file may name, with the commonest first.
_STOCK = (
    "tables",
    "para",
    "_training.bag",
    "_training.blend",
    "learners._trees",
    "rules",
    "_category.implementation",
    "learners._pretrained",
    "learners._solver",
    "learners._black_box",
    "learners._sklearn",
    "learners._torch",
    "learners._equinox",
    "learners._flax",
    "manifolds",
    "circuits",
    "theory",
)


def import_stock(tag: str) -> None:
    """Import stock modules until `tag` is known. A file can choose no module but these."""
    for module in _STOCK:
        if tag in PICKLED:
            return
        importlib.import_module(f"paralearn.{module}")
