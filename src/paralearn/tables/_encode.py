"""A whole table at once: the right encoder for each column."""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

from ..protocol import Learner, OneOf, R, Wiring, fixed_array, identity
from . import _cells as cells
from ._categories import categories, means
from ._numbers import dates, numbers, vectors
from ._text import text
from ._wires import Table, table_of

_KIND = OneOf(("number", "date", "category", "text", "vector"))
#: A column with more categories than this also gets their mean targets.
_FEW = 8
#: Beside their means, only so many of the commonest get an output of their own.
_MOST_BESIDE_MEANS = 24


def kinds_of(table: Table, given: Mapping[str, str] | None = None) -> dict[str, str]:
    """What each column holds: "number", "date", "category", "text" or "vector".

    The column's type decides. Text is a category, unless it is ISO dates, or has a few words to a
    cell and seldom repeats.

    Args:
        table: A dataframe, a dictionary of columns or a list of dictionaries.
        given: Kinds by column, which hold whatever the cells are.

    Returns:
        Each column's kind, by its name.

    Raises:
        ValueError: `given` names a column that the table lacks.

    Examples:
        >>> import paralearn as plr
        >>> plr.tables.kinds_of({"age": [31], "born": ["1994-05-01"], "city": ["Oslo"]})
        {'age': 'number', 'born': 'date', 'city': 'category'}
    """
    columns, given = table_of(table), given or {}
    if absent := [name for name in given if name not in columns]:
        raise ValueError(f"kinds names {cells.listed(absent)}, which the table lacks")
    found = {}
    for name, column in columns.items():
        try:
            found[name] = given[name] if name in given else cells.kind_of(column)
        except ValueError as error:
            raise ValueError(f"the column {name!r} {error}") from None
        _KIND(found[name], "kind of column")
    return found


def beside(parts: Sequence[Learner]) -> Learner:
    """The parts side by side, with their vectors joined into one, and any other wires after it."""
    whole = functools.reduce(operator.matmul, parts)
    wiring = Wiring(whole.dom)
    ends = dict(zip(wiring.add(whole, *wiring.inputs), whole.cod, strict=True))
    joined = [w for w, wire in ends.items() if wire.is_vector]
    others = [w for w in ends if w not in joined]
    if joined:
        joined = list(wiring.add(identity(R(sum(ends[w].size for w in joined))), *joined))
    learner: Learner = wiring.finish(*joined, *others)
    return learner


def encode(
    table: Table,
    y: Any = None,
    *,
    kinds: Mapping[str, str] | None = None,
    groups: Any = None,
    parts: Sequence[Learner] = (),
    slots: int = 1024,
    sparse: bool = False,
    keep_case: bool = False,
    missing: Sequence[str] = (),
    order: str | None = None,
) -> Learner:
    """Encode every column of a table by its kind, and join the results into one vector.

    Args:
        table: The training rows: a dataframe, a dictionary of columns or a list of dictionaries.
            The order of its columns is of no account.
        y: Their targets, as in `means`. With them, a column of over 8 categories also gets `means`,
            unless there are over 8 targets or classes.
        kinds: The kinds of some columns, where `kinds_of` would be wrong.
        groups: As in `means`.
        parts: Encoders of your own. The columns that they read get no other.
        slots, sparse: As in `text`. Sparse text is a second wire.
        keep_case, missing, order: As in `categories` and `dates`.

    Returns:
        A learner from the columns to `R(n)`, in the order: numbers, means, dates, categories,
        vectors, text and `parts`.

    Raises:
        ValueError: A cell is not of its column's kind.

    Examples:
        >>> import paralearn as plr
        >>> table = {"age": [20, 40], "city": ["Lima", "Oslo"]}
        >>> plr.Model(plr.tables.encode(table)).predict_one({"city": "Oslo", "age": 50})
        array([ 2. , -0.5,  0.5], dtype=float32)
    """
    columns = table_of(table)
    taken = {name for part in parts for wire in part.dom for name in getattr(wire, "names", ())}
    held: dict[str, dict[str, Any]] = {kind: {} for kind in _KIND.options}
    for name, kind in sorted(kinds_of(columns, kinds).items()):
        if name not in taken:
            held[kind][name] = columns[name]
    if y is not None and (y := fixed_array(y, "y")).ndim == 2:
        # The second of two classes says it all, and too many would give too many means.
        two = y.shape[1] == 2 and (y.sum(axis=1) == 1).all()
        y = y[:, 1:] if two else y if y.shape[1] <= _FEW else None
    options: dict[str, Any] = {"keep_case": keep_case, "missing": missing}
    many = {
        name: column
        for name, column in held["category"].items()
        if y is not None and len(set(cells.as_texts(column))) > _FEW
    }
    found = [
        held["number"] and numbers(held["number"], missing=missing),
        many and means(many, y, groups=groups, **options),
        held["date"] and dates(held["date"], missing=missing, order=order),
        held["category"]
        and categories(held["category"], most=_MOST_BESIDE_MEANS if many else 256, **options),
        *(vectors({name: column}) for name, column in held["vector"].items()),
        held["text"] and text(held["text"], slots, sparse=sparse),
    ]
    return beside([*(part for part in found if isinstance(part, Learner)), *parts])
