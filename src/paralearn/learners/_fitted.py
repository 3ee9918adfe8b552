"""A fitted scikit-learn estimator as plain data.

The data names no class. It is poured back into a `mould`: the same estimator, fitted to dummy rows.
"""

from typing import Any

import numpy as np

_PLAIN = (type(None), bool, int, float, str, np.generic)


def to_data(value: Any) -> Any:
    if isinstance(value, (*_PLAIN, np.ndarray)):
        return value
    if type(value) in (list, tuple):
        return type(value)(map(to_data, value))
    if type(value) is dict:
        return {"items": {key: to_data(item) for key, item in value.items()}}
    if isinstance(value, np.random.RandomState):
        return {"random": value.get_state()}
    if getattr(value, "__dict__", None) and not callable(value):
        return {"attributes": {name: to_data(item) for name, item in vars(value).items()}}
    return {"digest": _digest(value)}


def _digest(value: Any) -> str:
    """Stands for an object that cannot be taken apart, and so must be as it is in the mould."""
    import joblib

    try:
        return joblib.hash(value)
    except Exception:  # Such as a lambda, which is a setting and never learned.
        return type(value).__name__


def from_data(data: Any, mould: Any, place: str) -> Any:
    """The inverse of `to_data`. It uses up `mould`, and refuses data that does not fit it."""
    if isinstance(mould, np.ndarray):
        # Compiled code trusts these shapes.
        if not isinstance(data, np.ndarray) or data.shape != mould.shape:
            raise ValueError(f"{place} does not keep the shape {mould.shape}")
        if data.dtype.kind != mould.dtype.kind:
            raise ValueError(f"{place} holds {data.dtype}, not {mould.dtype}")
        return data.copy()
    if isinstance(data, list | tuple):
        moulds = list(mould) if isinstance(mould, list | tuple) else []
        if len(moulds) != len(data) and not all(isinstance(m, _PLAIN) for m in moulds):
            raise ValueError(f"{place} does not keep the length {len(moulds)}")
        moulds += [None] * (len(data) - len(moulds))
        pairs = enumerate(zip(data, moulds, strict=False))
        return type(data)(from_data(item, own, f"{place}[{i}]") for i, (item, own) in pairs)
    if not isinstance(data, dict):
        if not isinstance(mould, _PLAIN):
            raise ValueError(f"{place} must be a {type(mould).__name__}")
        return data
    ((kind, body),) = data.items()
    if kind == "items":
        own = mould if isinstance(mould, dict) else {}
        return {key: from_data(v, own.get(key), f"{place}[{key!r}]") for key, v in body.items()}
    if kind == "random":
        if not 0 <= body[2] <= len(body[1]):
            raise ValueError(f"{place} is not the state of a random generator")
        generator = np.random.RandomState()
        generator.set_state(body)
        return generator
    if kind == "attributes" and getattr(mould, "__dict__", None) and not callable(mould):
        own = vars(mould)
        if strange := [name for name in body if name not in own and hasattr(mould, name)]:
            raise ValueError(f"{place} has no attribute {strange[0]} of its own")
        new = {name: from_data(v, own.get(name), f"{place}.{name}") for name, v in body.items()}
        own.clear()
        own.update(new)
        return mould
    if kind == "digest" and body == _digest(mould):
        return mould
    raise ValueError(f"{place} is an object that only pickle could write")
