"""Model files: safetensors, with the diagram as JSON in the metadata. See docs/saving.md."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import safetensors
import safetensors.numpy

from .._base.arrays import as_dtype
from .._base.exceptions import PartError
from .._base.files import atomic
from .._base.settings import whole_number
from .._base.states import filled
from .._category.learn import Learner
from .._diagram import parameters
from .._diagram.graph import Graph
from .._diagram.parameters import Params
from .codec import Decoder, Encoder, NotData, records
from .position import Position
from .states import export_states, naming, restore_states

FORMAT_VERSION = 2
MAX_BYTES = 2**32
#: In the metadata, the encoder and decoder that the command put around a user's own learner.
ENDS = "command_ends"
# safetensors refuses a header of over 100 MB.
MAX_HEADER_BYTES = 10**8


class Contents(NamedTuple):
    """All that a file holds of a model."""

    learner: Learner
    seed: int
    dtype: np.dtype[Any]
    params: Params
    best: Params | None
    position: Position
    metadata: dict[str, Any]
    #: For "X" and "Y", the names of the columns that plain wires were trained with.
    columns: dict[str, list[str]] | None = None


def write(model: Contents, path: str | os.PathLike[str]) -> None:
    graph, encoder = model.learner.graph, Encoder()
    if type(model.metadata) is not dict:
        raise ValueError(f"a model's metadata must be a dict; got {model.metadata!r:.60}")
    try:
        metadata = encoder.encode(model.metadata, "metadata")
    except NotData as error:
        raise ValueError(f"the model's metadata cannot be saved: {error}") from None
    document = {
        "diagram": encoder.graph(graph, lenient=True),
        "signature": _signature(graph),
        "seed": model.seed,
        "precision": model.dtype.name,
        "params": _encode_params(encoder, graph, model.params),
        "best": None if model.best is None else _encode_params(encoder, graph, model.best),
        "position": encoder.encode(model.position),
        "metadata": metadata,
        "columns": model.columns,
    }
    header = {
        "format": "paralearn",
        "format_version": str(FORMAT_VERSION),
        "model": json.dumps(document, separators=(",", ":"), allow_nan=False),
    }
    # Besides the diagram, the header lists each array in about a hundred bytes.
    if (
        len(json.dumps(header)) + sum(len(name) + 100 for name in encoder.tensors)
        > MAX_HEADER_BYTES
    ):
        raise ValueError(
            f"the diagram and metadata are too large to save: past {MAX_HEADER_BYTES:,} bytes. "
            "Keep large metadata in arrays"
        )
    content = safetensors.numpy.save(encoder.tensors, header)
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def _signature(graph: Graph) -> dict[str, list[Any]]:
    """What a learner passed to `load` must share with the saved one, as a table by columns."""
    nodes, boxes = graph.nodes, [node.box for node in graph.nodes]
    return {
        "name": [*graph.names, "the whole"],
        "key": [*graph.keys, None],
        "type": [f"{f.dom} -> {f.cod}" for f in boxes] + [f"{graph.dom} -> {graph.cod}"],
        "wires": [[*n.inputs, *n.outputs, *n.box.connections()] for n in nodes]
        + [[*graph.inputs, *graph.outputs]],
    }


def read(path: str | os.PathLike[str], learner: Learner | None, max_bytes: int) -> Contents:
    with _loading(path), _opened(Path(path), max_bytes) as (document, decoder):
        return _rebuild(document, decoder, learner)


def read_metadata(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A saved model's `metadata`, which can be read without its learner."""
    with _loading(path), _opened(Path(path), MAX_BYTES) as (document, decoder):
        return dict(decoder.decode(document["metadata"]))


@contextlib.contextmanager
def _loading(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (OSError, ImportError):
        raise
    except (ValueError, PartError) as error:
        raise ValueError(f"cannot load {os.fspath(path)}: {error}") from error
    except Exception as error:
        cause = f"{type(error).__name__}: {error!s:.200}"
        raise ValueError(f"cannot load {os.fspath(path)}: it is damaged ({cause})") from error


@contextlib.contextmanager
def _opened(path: Path, max_bytes: int) -> Iterator[tuple[dict[str, Any], Decoder]]:
    size = path.stat().st_size
    if size > max_bytes:
        raise ValueError(
            f"its size, {size:,} bytes, is past the limit of {max_bytes:,}; "
            "raise max_bytes to allow it"
        )
    with path.open("rb") as file:
        start = file.read(9)
    if len(start) == 9 and start[8:] != b"{":
        raise ValueError("it is not a paralearn model, nor any safetensors file")
    header_size = int.from_bytes(start[:8], "little")
    if len(start) == 9 and header_size > MAX_HEADER_BYTES:
        raise ValueError(f"its header's size is past the limit of {MAX_HEADER_BYTES:,} bytes")
    try:
        with safetensors.safe_open(path, "np") as opened:
            header = opened.metadata() or {}
            if header.get("format") != "paralearn":
                raise ValueError("it is a safetensors file, but not a paralearn model")
            version = int(header["format_version"])
            if not 1 <= version <= FORMAT_VERSION:
                age = "newer" if version > FORMAT_VERSION else "unknown"
                raise ValueError(
                    f"its format version, {version}, is {age}: this paralearn reads versions 1 to "
                    f"{FORMAT_VERSION}. Upgrade paralearn"
                )
            yield json.loads(header["model"]), Decoder(opened.get_tensor)
    except safetensors.SafetensorError as error:
        raise ValueError(f"it is cut short (truncated) or damaged: {error}") from None


def _rebuild(document: dict[str, Any], decoder: Decoder, learner: Learner | None) -> Contents:
    position, metadata = (decoder.decode(document[key]) for key in ("position", "metadata"))
    if not isinstance(position, Position) or not isinstance(metadata, dict):
        raise ValueError("it is damaged: its position or metadata is of the wrong kind")
    if learner is not None and learner.dom.is_vector and ENDS in metadata:
        learner = metadata[ENDS][0] >> learner >> metadata[ENDS][1]
    if learner is None:
        try:
            learner = Learner.of(decoder.graph(document["diagram"]))
        except NotData as error:
            raise ValueError(f"{error}; pass the learner, as in load(path, learner)") from None
    else:
        _compare(document["signature"], _signature(learner.graph))
    graph = learner.graph
    if document["precision"] == "float64" and parameters.precision() != np.float64:
        raise ValueError("it is in float64; first call jax.config.update('jax_enable_x64', True)")
    dtype = np.dtype({"float32": np.float32, "float64": np.float64}[document["precision"]])
    params = _decode_params(decoder, graph, document["params"], dtype)
    best = document["best"]
    best = None if best is None else _decode_params(decoder, graph, best, dtype)
    seed = whole_number(document["seed"], "seed")
    if not all(isinstance(record, dict) for record in position.history):
        raise ValueError("it is damaged: its history is not a list of records")
    columns = {side: list(map(str, own)) for side, own in (document.get("columns") or {}).items()}
    return Contents(learner, seed, dtype, params, best, position, metadata, columns)


def _compare(saved: Any, given: dict[str, list[Any]]) -> None:
    pairs = (records(table, ("name", "key", "type", "wires")) for table in (saved, given))
    for old, new in zip(*pairs, strict=False):
        name, types, own, own_types = old["name"], old["type"], new["name"], new["type"]
        if (name, types) != (own, own_types):
            raise ValueError(
                f"the learner has other parts or shapes: the file has {name!r}, {types}, where the "
                f"learner has {own!r}, {own_types}"
            )
        if old != new:
            raise ValueError(f"{name!r} is wired or tied otherwise in the file than in the learner")


def _encode_params(encoder: Encoder, graph: Graph, params: Params) -> dict[str, Any]:
    encoded = {}
    for key, data in export_states(graph, params).items():
        with naming(key):
            if graph.owners[key].box.traceable:
                encoded[key] = {path: encoder.encode(x, key + path) for path, x in data.items()}
            else:
                encoded[key] = encoder.encode(data, key)
    return encoded


def _decode_params(decoder: Decoder, graph: Graph, encoded: dict[str, Any], dtype: Any) -> Params:
    def decode(key: str, data: Any) -> Any:
        if key not in graph.owners or not graph.owners[key].box.traceable:
            return decoder.decode(data)
        # Format 1 has the paths and arrays as a list of pairs.
        found = {path: decoder.decode(leaf) for path, leaf in dict(data).items()}
        if isinstance(data, list) and (box := graph.owners[key].box).buffer_keys:
            # It kept no buffers for a wrapped module, so those start afresh.
            first = box.init(0)
            fresh = filled(first, jax.tree.map(lambda _: False, box.trainable(first)))
            for path, leaf in jax.tree.leaves_with_path(fresh):
                if leaf is not False:
                    found.setdefault(jax.tree_util.keystr(path), as_dtype(leaf, dtype))
        return found

    return restore_states(graph, {key: decode(key, data) for key, data in encoded.items()}, dtype)
