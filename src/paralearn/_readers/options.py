"""What the user may say about their data, where the command would otherwise infer it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    """How a table is written."""

    encoding: str | None = None
    sheet: str | None = None
    #: "point" or "comma", and "dmy" or "mdy", for the columns whose own cells do not show it.
    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    header: bool = True


@dataclass(frozen=True)
class Roles:
    """What to learn from the data."""

    target: str | None = None
    task: str | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    keep_case: bool = False
    #: The side of the square to which images are resized.
    size: int = 100
    test_size: float = 0.2
    seed: int = 0
    #: Classes whose names would otherwise mean "no value".
    labels: tuple[str, ...] = ()
    #: Columns that are read, but not as features: times, groups and weights.
    aside: tuple[str, ...] = ()
    #: Columns of free text, and of paths of images, where their cells do not show it.
    text: tuple[str, ...] = ()
    images: tuple[str, ...] = ()
