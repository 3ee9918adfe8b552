"""Lenses: the learners whose P is trivial (Fong and Johnson, *Lenses and Learners*, 2019).

Get is I: A → B, and put is r: A × B → A. A lens need obey none of these laws:

    GetPut: put(a, get(a)) = a
    PutGet: get(put(a, b)) = b
    PutPut: put(put(a, b), b′) = put(a, b′)
"""

import copy
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from .._base import arrays
from .._base.registry import saveable
from .._base.settings import Instance, whole_number
from .._category.learn import Learner
from .._checks.compare import read_tolerance
from .._checks.report import Findings, Report
from .._checks.samples import draw
from .._diagram import parameters
from .._diagram.boxes import Batch, Part
from .._diagram.messages import Feedback, Request
from .._diagram.spaces import Set, Space, Wire
from .._diagram.values import Batches


def lens(
    dom: Space,
    cod: Space,
    get: Callable[[Any], Any],
    put: Callable[[Any, Any], Any],
    name: str = "lens",
    *,
    traceable: bool = False,
) -> Learner:
    """The learner with no parameter whose I is `get(a)` and whose r is `put(a, b)`.

    Args:
        dom, cod: The spaces of a and of b.
        get, put: Functions on one example. `put` returns a changed a, and leaves its own alone.
        traceable: The two are written in `jax.numpy`, so compile them.

    Returns:
        A learner from `dom` to `cod`.

    Raises:
        TypeError: `get` or `put` is not a function.

    Examples:
        >>> import paralearn as plr
        >>> half = plr.theory.lens(plr.R(1), plr.R(1), lambda a: a / 2, lambda a, b: 2 * b)
        >>> half.request({}, [8], [3])
        array([6.], dtype=float32)
    """
    if not callable(get) or not callable(put):
        raise TypeError(f"the lens {name!r} needs functions for get and put")
    return Learner(
        dom,
        cod,
        implement=lambda _, a: get(a),
        request=lambda _, a, b: put(a, b),
        name=name,
        traceable=traceable,
    )


@saveable("lens.field")
@dataclass(frozen=True)
class Field(Part):
    dom: Annotated[Set, Instance(Set, "a wire such as Set('house')", what="the wire of records")]
    key: Annotated[str | int, Instance(str | int, "text or a whole number", what="a field's key")]
    cod: Wire
    name: str = "field"
    stateless = True
    learns_by = "lens"
    infers_input_error = False

    def derive(self) -> dict[str, Any]:
        if not isinstance(self.cod, Wire) or not len(self.cod):
            raise TypeError(f"a field lies on one wire, such as R(3); got {self.cod!r}")
        return {}

    def forward(self, state: None, inputs: Batches, batch: Batch) -> tuple[Batches, Any]:
        found = [self._get(record) for record in inputs[0]]
        found = [[value] if self._is_number(value) else value for value in found]
        try:
            output = self.cod.stack(found, batch.dtype)
        except ValueError as error:
            raise ValueError(f"the field {self.key!r} {error}") from None
        if flaw := self.cod.flaw(output, True):
            raise ValueError(f"the field {self.key!r} has {flaw}")
        return (output,), inputs[0]

    def backward(self, state: None, records: Any, feedback: Feedback) -> tuple[None, list[Request]]:
        (asked,) = arrays.to_host(feedback.requests)
        new = [self._put(record, self.cod.row(asked, i)) for i, record in enumerate(records)]
        return None, [Request(self.dom.stack(new, None))]

    def _is_number(self, value: Any) -> bool:
        return getattr(self.cod, "shape", None) == (1,) and np.ndim(value) == 0

    def _get(self, record: Any) -> Any:
        # Only declared fields are read, because the key may come from a file.
        known: Sequence[Any] = ()
        if isinstance(record, Mapping):
            if self.key in record:
                return record[self.key]
            known = list(record)
        elif isinstance(self.key, int) and isinstance(record, tuple | list | np.ndarray):
            known = range(len(record))
            if self.key in known:
                return record[self.key]
        else:
            known = getattr(record, "_fields", ())
            if dataclasses.is_dataclass(record):
                known = [field.name for field in dataclasses.fields(record)]
            if self.key in known:
                return getattr(record, str(self.key))
        raise ValueError(
            f"a record, of type {type(record).__name__}, has no field {self.key!r}; "
            f"its fields are {list(known[:12])}"
        )

    def _put(self, record: Any, value: Any) -> Any:
        value = value.item() if self._is_number(self._get(record)) else value
        if dataclasses.is_dataclass(record) and not isinstance(record, type):
            return dataclasses.replace(record, **{str(self.key): value})
        if isinstance(record, tuple):
            names = getattr(record, "_fields", None)
            items = list(record)
            items[self.key if isinstance(self.key, int) else record._fields.index(self.key)] = value  # type: ignore[attr-defined]
            return tuple(items) if names is None else type(record)(*items)
        if isinstance(record, np.ndarray):
            new: Any = record.astype(object)  # Or an array of integers would round the value.
        else:
            new = copy.copy(record) if hasattr(record, "__setitem__") else dict(record)
        new[self.key] = value
        return new


def field(record: Set, key: str | int, space: Wire, *, name: str = "field") -> Learner:
    """The lens from a record onto one field. Its put returns a changed copy of the record.

    Args:
        record: The wire of records: mappings, dataclasses, named tuples or sequences.
        key: The field's name, or its position in a sequence.
        space: The field's wire. On R(1) or a circle, the field may be a plain number.

    Returns:
        A learner from `record` to `space`, which saves with its model.

    Examples:
        >>> import paralearn as plr
        >>> area = plr.theory.field(plr.Set("house"), "area", plr.R(1))
        >>> area.request({}, {"street": "High", "area": 1.0}, [3])
        {'street': 'High', 'area': 3.0}
    """
    return Learner.of(Field(record, key, space, name))


def require_lens(f: Any, what: str) -> Learner:
    if not isinstance(f, Learner):
        raise TypeError(f"{what} must be a lens, a Learner with no parameter; got {f!r}")
    if f.graph.owners:
        raise ValueError(
            f"{what} is not a lens, because {next(iter(f.graph.owners))!r} has a parameter; "
            "Span.of(f).right is the lens of a learner"
        )
    return f


def check_lens(
    f: Learner,
    sources: Sequence[Any] | None = None,
    views: Sequence[Any] | None = None,
    *,
    samples: int = 20,
    seed: int = 0,
    tolerance: float | None = None,
) -> Report:
    """Test the laws GetPut, PutGet and PutPut on samples.

    Args:
        f: A learner with no parameter.
        sources, views: Lists of values of `f.dom` and of `f.cod`. They are random where they are
            left out, which a `Set` does not allow.
        samples: How many times to try each law.
        tolerance: How far floats may differ, relative to 1 + the largest in their array. The
            default is 1e-5, or 1e-9 in float64.

    Returns:
        A `Report`, with a counterexample to each law that fails.

    Examples:
        >>> import paralearn as plr
        >>> deaf = plr.theory.lens(plr.R(1), plr.R(1), lambda a: a, lambda a, b: a)
        >>> plr.theory.check_lens(deaf).holds
        {'GetPut': True, 'PutGet': False, 'PutPut': True}
    """
    require_lens(f, "check_lens's argument")
    count, tolerance = whole_number(samples, "samples", 1), read_tolerance(tolerance)
    rng, dtype = np.random.default_rng(seed), parameters.precision()
    starts = draw(f.dom, sources, count, rng, dtype, "sources")
    ends = draw(f.cod, views, 2 * count, rng, dtype, "views")
    found = Findings()
    for a, b, c in zip(starts, ends[::2], ends[1::2], strict=True):
        put = f.request({}, a, b)
        sides = {
            "GetPut": ({"a": a}, f.request({}, a, f.implement({}, a)), a),
            "PutGet": ({"a": a, "b": b}, f.implement({}, put), b),
            "PutPut": ({"a": a, "b": b, "b′": c}, f.request({}, put, c), f.request({}, a, c)),
        }
        for law, case in sides.items():
            found.law(law, *case, tolerance)
    return found.report()
