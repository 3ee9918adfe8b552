"""Values as JSON plus named arrays, with no pickle.

JSON's own scalars and lists stand for themselves. Every other value is an object with one key,
which gives its kind. Only classes registered as `saveable` can be named.
"""

import collections
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from .._base.registry import CLASSES, TAGS, import_stock, settings_of
from .._category.learn import Learner
from .._category.para import Para
from .._category.wiring import Wires
from .._diagram.boxes import Box, box_key
from .._diagram.diagram import Diagram
from .._diagram.graph import Graph, Group, Node
from .._diagram.spaces import Space, Wire

_DIAGRAMS: dict[str, type[Diagram]] = {"wires": Wires, "para": Para, "learner": Learner}
_COLLECTIONS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, type] = {
    "dict": dict,
    "counter": collections.Counter,
    "ordered": collections.OrderedDict,
}
_TAGS = {kind: tag for tag, kind in (*_COLLECTIONS.items(), *_MAPPINGS.items())}


# The fields of a file's nodes, groups and values. Format 1 has them unnamed, in this order.
_NODE = "box", "inputs", "outputs", "group", "owner", "leader", "frozen"
_GROUP = "name", "parent", "inputs", "outputs"
_PAIRS = {
    "object": ("class", "fields"),
    "diagram": ("category", "graph"),
    "key": ("impl", "bits"),
    "objects": ("shape", "items"),
    "texts": ("shape", "items"),
}


def records(table: Any, unnamed: Sequence[str]) -> Iterator[dict[str, Any]]:
    """The rows of a table of named columns, or of format 1's list of rows with these fields."""
    named = isinstance(table, dict)
    for row in zip(*table.values(), strict=True) if named else table:
        fields = zip(table if named else unnamed, row, strict=False)
        yield {name: tuple(value) if isinstance(value, list) else value for name, value in fields}


class NotData(ValueError):
    """A value holds code, or an object that only pickle could write."""


class Encoder:
    def __init__(self) -> None:
        self.tensors: dict[str, np.ndarray] = {}

    def encode(self, value: Any, label: str = "data") -> Any:
        """`label` names any arrays inside, for people who open the file with other tools."""
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is list:
            return [self.encode(item, label) for item in value]
        if kind in _COLLECTIONS.values():
            return {_TAGS[kind]: [self.encode(item, label) for item in value]}
        if kind in _MAPPINGS.values():
            items = value.items()
            return {_TAGS[kind]: [[self.encode(k), self.encode(v, label)] for k, v in items]}
        if kind in (bytes, bytearray):
            return {kind.__name__: self._tensor(np.frombuffer(value, np.uint8), label)}
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            return self._array(value, label)
        if kind in TAGS:
            fields = {name: self.encode(item) for name, item in settings_of(value).items()}
            return {"object": {"class": TAGS[kind], "fields": fields}}
        if isinstance(value, Space) and not isinstance(value, Wire):
            return {"space": [self.encode(wire) for wire in value]}
        if isinstance(value, Diagram):
            tag = next(tag for tag, cls in _DIAGRAMS.items() if isinstance(value, cls))
            return {"diagram": {"category": tag, "graph": self.graph(value.graph)}}
        raise NotData(f"{'a function' if callable(value) else f'a {kind.__name__}'} is not data")

    def _array(self, value: Any, label: str) -> Any:
        if not isinstance(value.dtype, np.dtype):
            data = np.asarray(jax.random.key_data(value))
            return {
                "key": {"impl": str(jax.random.key_impl(value)), "bits": self._tensor(data, label)}
            }
        array = np.asarray(value)
        if isinstance(value, np.generic):
            return {"scalar": self._array(array, label)}
        if isinstance(value, jax.Array):
            return {"jax": self._array(array, label)}
        if array.flags.f_contiguous and not array.flags.c_contiguous:  # Layout affects rounding.
            return {"transposed": self._array(array.T, label)}
        if array.dtype.kind in "OU":
            items = [self.encode(item, label) for item in array.ravel().tolist()]
            return {
                "objects" if array.dtype == object else "texts": {
                    "shape": list(array.shape),
                    "items": items,
                }
            }
        if array.dtype.kind not in "biuf" or array.itemsize > 8:
            raise NotData(f"an array of {array.dtype} cannot be saved")
        return {"array": self._tensor(array, label)}

    def _tensor(self, array: np.ndarray, label: str) -> str:
        name = f"{len(self.tensors)}:{label.encode(errors='replace').decode()}"
        self.tensors[name] = np.asarray(array, array.dtype.newbyteorder("="), order="C")
        return name

    def graph(self, graph: Graph, lenient: bool = False) -> dict[str, Any]:
        """With `lenient`, a box or wire that holds code is only described."""
        tables: dict[str, list[Any]] = {"types": [], "boxes": []}
        places: dict[Any, int] = {}

        def index(table: str, value: Any) -> int:
            if (key := (table, box_key(value))) not in places:
                places[key] = len(tables[table])
                tables[table].append(self._described(value) if lenient else self.encode(value))
            return places[key]

        return {
            "wires": [index("types", wire) for wire in graph.wires],
            "nodes": {"box": [index("boxes", node.box) for node in graph.nodes]}
            | {name: [getattr(node, name) for node in graph.nodes] for name in _NODE[1:]},
            "groups": {name: [getattr(group, name) for group in graph.groups] for name in _GROUP},
            "inputs": graph.inputs,
            "outputs": graph.outputs,
            **tables,
        }

    def _described(self, value: Any) -> Any:
        count = len(self.tensors)
        try:
            return self.encode(value)
        except NotData:
            while len(self.tensors) > count:
                self.tensors.popitem()
            return {"code": value.name if isinstance(value, Box) else repr(value)}


class Decoder:
    """Raises one of Python's usual exceptions on anything malformed."""

    def __init__(self, tensor: Callable[[str], np.ndarray]) -> None:
        self._read, self._taken = tensor, set[str]()

    def _tensor(self, name: str) -> np.ndarray:
        if name in self._taken:  # Or a small file could fill the memory.
            raise KeyError(name)
        self._taken.add(name)
        return self._read(name)

    def decode(self, data: Any) -> Any:
        if isinstance(data, list):
            return [self.decode(item) for item in data]
        if not isinstance(data, dict):
            return data
        ((kind, body),) = data.items()
        if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](self.decode(item) for item in body)
        if kind in _MAPPINGS:
            return _MAPPINGS[kind]({self.decode(k): self.decode(v) for k, v in body})
        if kind in _PAIRS and isinstance(body, list):
            body = dict(zip(_PAIRS[kind], body, strict=True))
        match kind:
            case "float":
                return float(body)
            case "array":
                return self._tensor(body)
            case "bytes":
                return self._tensor(body).tobytes()
            case "bytearray":
                return bytearray(self._tensor(body).tobytes())
            case "jax":
                return jax.numpy.asarray(self.decode(body))
            case "transposed":
                return self.decode(body).T
            case "scalar":
                return self.decode(body)[()]
            case "key":
                bits = jax.numpy.asarray(self._tensor(body["bits"]))
                return jax.random.wrap_key_data(bits, impl=body["impl"])
            case "objects":
                return np.fromiter(self.decode(body["items"]), object).reshape(body["shape"])
            case "texts":
                return np.array(body["items"], str).reshape(body["shape"])
            case "space":
                return Space.of([self._typed(wire, Wire) for wire in body])
            case "diagram":
                return _DIAGRAMS[body["category"]].of(self.graph(body["graph"]))
            case "object":
                import_stock(body["class"])
                if body["class"] not in CLASSES:
                    raise NotData(f"the class {body['class']!r} is not a stock one")
                return CLASSES[body["class"]](
                    **{name: self.decode(v) for name, v in body["fields"].items()}
                )
            case "code":
                raise NotData(f"{body!r} has code of its own")
        raise ValueError(f"unknown kind of value {kind!r}")

    def _typed(self, data: Any, kind: type) -> Any:
        value = self.decode(data)
        if not isinstance(value, kind):
            raise ValueError(f"expected a {kind.__name__}, found a {type(value).__name__}")
        return value

    def graph(self, data: dict[str, Any]) -> Graph:
        boxes = [self._typed(box, Box) for box in data["boxes"]]
        types = [self._typed(wire, Wire) for wire in data["types"]]
        return Graph(
            tuple(types[i] for i in data["wires"]),
            tuple(Node(**n | {"box": boxes[n["box"]]}) for n in records(data["nodes"], _NODE)),
            tuple(Group(**group) for group in records(data["groups"], _GROUP)),
            tuple(data["inputs"]),
            tuple(data["outputs"]),
        ).validate()
