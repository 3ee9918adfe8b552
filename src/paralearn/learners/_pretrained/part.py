"""An encoder as a part. All that defines it is in its fields, so a model file is complete."""

import hashlib
import json
import math
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
import safetensors.numpy

from ...protocol import (
    Batch,
    Batches,
    Feedback,
    Instance,
    Message,
    OneOf,
    Positive,
    R,
    Request,
    Set,
    Whole,
    real_number,
    saveable,
    weighted,
    whole_number,
)
from .._support import Unchanging, read_array, read_fields, sealed
from .network import POOLINGS, build, libraries, pool, without_code

# A call swaps a state's weights into the network that all states share.
_BORROWED = threading.RLock()
_ROWS_AT_ONCE = 16
#: The most that a frozen encoder keeps of the vectors that it has worked out.
_KEPT_BYTES = 2**29
_MOMENTS = "exp_avg", "exp_avg_sq"

State = dict[str, Any] | None


def _missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    absent = isinstance(value, float) and value != value
    return value is None or absent or type(value).__name__ == "NAType"  # As pandas writes it.


@dataclass(frozen=True)
class Encoder(Unchanging):
    """Frozen, it has no state. Otherwise that is its `weights`, and Adam's `moments` and `steps`.

    `config` and `reader` are JSON: the network's settings, and its tokeniser or image processor.
    `weights` is a safetensors file of the weights that it starts from.
    """

    config: Annotated[bytes, Instance(bytes)] = field(repr=False)
    reader: Annotated[bytes, Instance(bytes)] = field(repr=False)
    weights: Annotated[bytes, Instance(bytes)] = field(repr=False)
    size: Annotated[int, Whole(1)]
    pooling: Annotated[str, OneOf(POOLINGS)]
    unit_length: Annotated[bool, Instance(bool)]
    step: Annotated[float | None, Positive(what="an encoder's step")]
    name: str
    encodes = True
    uses_weights = True
    #: The name of its wire, and of its half of a model that reads both texts and images.
    wire: ClassVar[str]
    half: ClassVar[str]

    def derive(self) -> dict[str, Any]:
        how = "pretrained" if self.step is None else f"fine-tuning, adam {self.step:g}"
        ends = {"dom": Set(self.wire), "cod": R(self.size)}
        return {**ends, "stateless": self.step is None, "learns_by": how}

    def prepare(self, values: Sequence[Any]) -> dict[str, Any]:
        """The network's arguments for some rows."""
        raise NotImplementedError

    def mark(self, value: Any) -> Any:
        """What tells a value from any other, at any time; or None if nothing cheap does."""
        raise NotImplementedError

    @cached_property
    def _kept(self) -> dict[Any, np.ndarray]:
        """Vectors by their values' marks. It is no part of a state or of a file."""
        return {}

    @cached_property
    def _network(self) -> Any:
        return build(json.loads(self.config), safetensors.numpy.load(self.weights), self.half)

    def init(self, seed: int) -> State:
        if self.stateless:
            return None
        weights = {key: sealed(value.numpy()) for key, value in self._network.named_parameters()}
        return {"weights": weights, "moments": {}, "steps": 0}

    def features(self, values: Sequence[Any], tensors: dict[str, Any]) -> Any:
        """The vectors of rows that are not missing, with `tensors` in place of its own weights."""
        torch, given = libraries()[0], self.prepare(values)
        with _BORROWED:
            output = torch.func.functional_call(self._network, tensors, (), given)
        found = pool(output, given.get("attention_mask"), self.pooling)
        return torch.nn.functional.normalize(found) if self.unit_length else found

    def _run(self, state: State, values: np.ndarray, learning: bool) -> tuple[Any, dict[str, Any]]:
        torch = libraries()[0]
        weights = {} if state is None else state["weights"]
        tensors = {key: torch.tensor(w, requires_grad=learning) for key, w in weights.items()}
        # Equal texts or paths are encoded once, and texts of like length together.
        places: dict[Any, int] = {}
        firsts = np.full(len(values), -1)
        for i, value in enumerate(values):
            if not _missing(value):
                firsts[i] = places.setdefault(self.mark(value) or i, i)
        found = torch.zeros(len(values) + 1, self.size, dtype=torch.float32)  # Row -1 stays 0.
        kept = self._kept if self.stateless else {}
        for mark in [mark for mark in places if mark in kept]:
            found.numpy()[places.pop(mark)] = kept[mark]
        order = sorted(places.values(), key=lambda i: isinstance(values[i], str) and len(values[i]))
        with torch.set_grad_enabled(learning):
            for start in range(0, len(order), _ROWS_AT_ONCE):
                rows = order[start : start + _ROWS_AT_ONCE]
                found[rows] = self.features(list(values[rows]), tensors)
            if self.stateless:
                room = max(_KEPT_BYTES // (4 * self.size + 300) - len(kept), 0)
                new = [(mark, i) for mark, i in places.items() if not isinstance(mark, int)][:room]
                kept.update((mark, found.numpy()[i].copy()) for mark, i in new)
            return found[firsts], tensors

    def implement(self, state: State, inputs: Batches, batch: Batch) -> Batches:
        return (self._run(state, inputs[0], learning=False)[0].numpy(),)

    def forward(self, state: State, inputs: Batches, batch: Batch) -> tuple[Batches, Any]:
        found, tensors = self._run(state, inputs[0], learning=not self.stateless)
        return (found.detach().numpy().copy(),), (inputs[0], found, tensors)

    def backward(
        self, state: State, residual: Any, feedback: Feedback
    ) -> tuple[State, Sequence[Message] | None]:
        torch, (values, found, tensors) = libraries()[0], residual
        if state is not None and feedback.wants_update and found.requires_grad:
            slope = weighted(np.asarray(feedback.slopes[0]), feedback.weights) / feedback.rows
            found.backward(torch.tensor(slope, dtype=found.dtype))
            state = self._descend(state, tensors)
        return state, [Request(values)]

    def _descend(self, state: dict[str, Any], tensors: dict[str, Any]) -> State:
        torch = libraries()[0]
        adam = torch.optim.Adam(tensors.values(), self.step)
        for key, moments in state["moments"].items():
            own = {name: torch.tensor(moments[name]) for name in _MOMENTS}
            adam.state[tensors[key]] = {**own, "step": torch.tensor(float(state["steps"]))}
        adam.step()

        def array(tensor: Any) -> np.ndarray:
            found = tensor.detach().numpy()
            found.flags.writeable = False
            return found

        moved = {key: adam.state[tensor] for key, tensor in tensors.items() if tensor in adam.state}
        return {
            "weights": {key: array(tensor) for key, tensor in tensors.items()},
            "moments": {
                k: {name: array(own[name]) for name in _MOMENTS} for k, own in moved.items()
            },
            "steps": state["steps"] + 1,
        }

    def restore(self, data: Any) -> State:
        weights, moments, steps = read_fields(data, "weights", "moments", "steps")
        shapes = {key: tuple(value.shape) for key, value in self._network.named_parameters()}
        if not isinstance(moments, dict) or not moments.keys() <= shapes.keys():
            raise ValueError("Adam's moments must be a mapping from the names of its weights")

        def read(key: str, array: Any) -> np.ndarray:
            return read_array(array, key, shapes[key], np.float32)

        weights = dict(zip(shapes, read_fields(weights, *shapes), strict=True))
        return {
            "weights": {key: read(key, array) for key, array in weights.items()},
            "moments": {
                key: {
                    n: read(key, a)
                    for n, a in zip(_MOMENTS, read_fields(own, *_MOMENTS), strict=True)
                }
                for key, own in moments.items()
            },
            "steps": whole_number(steps, "the count of steps"),
        }


@saveable("learners.text_encoder")
@dataclass(frozen=True)
class TextEncoder(Encoder):
    wire, half = "text", "text_model"

    def mark(self, value: Any) -> Any:
        text = isinstance(value, str) and value.encode(errors="surrogatepass")
        return hashlib.blake2b(text, digest_size=16).digest() if text else None

    @cached_property
    def _tokenizer(self) -> Any:
        import tokenizers

        return tokenizers.Tokenizer.from_str(self.reader.decode())

    def prepare(self, values: Sequence[Any]) -> dict[str, Any]:
        for value in values:
            if not isinstance(value, str):
                raise ValueError(
                    f"it reads texts, and got the {type(value).__name__} {value!r:.60}"
                )
        torch = libraries()[0]
        found = self._tokenizer.encode_batch([v.encode(errors="replace").decode() for v in values])
        return {
            "input_ids": torch.tensor([each.ids for each in found]),
            "attention_mask": torch.tensor([each.attention_mask for each in found]),
        }


@saveable("learners.image_encoder")
@dataclass(frozen=True)
class ImageEncoder(Encoder):
    #: The values that stand for black and for white in images of more than 8 bits.
    levels: tuple[float, float] | None = None
    wire, half = "image", "vision_model"

    def derive(self) -> dict[str, Any]:
        if self.levels is None:
            return super().derive()
        levels = tuple(real_number(level, "a level", -math.inf) for level in self.levels)
        if len(levels) != 2 or levels[0] > levels[1]:
            raise ValueError(f"levels are the values of black and then of white; got {levels}")
        return super().derive() | {"levels": levels}

    def mark(self, value: Any) -> Any:
        try:
            file = os.stat(os.fspath(value))
        except (OSError, TypeError, ValueError):  # It is no path, or `prepare` says what is wrong.
            return None
        return os.path.abspath(value), file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns

    @cached_property
    def _processor(self) -> Any:
        settings = without_code(json.loads(self.reader))
        name = str(settings.pop("image_processor_type")).removesuffix("Pil")
        if not name.endswith("ImageProcessor") or not hasattr(libraries()[1], f"{name}Pil"):
            raise ValueError(f"Transformers has no {name} that works without torchvision")
        return getattr(libraries()[1], f"{name}Pil").from_dict(settings)

    def prepare(self, values: Sequence[Any]) -> dict[str, Any]:
        from .._pictures import picture

        # One at a time, so that only one photograph is ever in memory at its full size.
        options = {"return_tensors": "pt", "input_data_format": "channels_last"}
        pictures = (picture(value, self.levels) for value in values)
        pixels = [self._processor(each, **options)["pixel_values"] for each in pictures]
        return {"pixel_values": libraries()[0].cat(pixels).float()}
