"""The model and the schedule: what the flags ask for, and defaults to suit the data."""

import math
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from .._readers.text import Refusal, quoted

#: Each rule's name on the command line, and in the library.
RULES = {
    "backprop": "Backprop",
    "feedback-alignment": "FeedbackAlignment",
    "sign-symmetry": "SignSymmetry",
    "direct-feedback": "DirectFeedback",
    "target-propagation": "TargetPropagation",
}
_STEPS = {"adamw": 0.003, "adam": 0.003, "momentum": 0.02, "sgd": 0.1}
NETWORK_FLAGS = ("widths", "channels", "dropout", "rule", "optimizer", "step")
_MOST_LAYERS = 100


@dataclass(frozen=True)
class Recipe:
    """None stands for the default until `completed` fills it in."""

    widths: Any = None
    channels: Any = None
    dropout: Any = None
    rule: Any = None
    optimizer: Any = None
    step: Any = None
    learner: str | None = None
    epochs: Any = None
    batch_size: Any = None
    patience: Any = None
    text_encoder: str | None = None
    image_encoder: str | None = None
    #: "blend" or "network", once it is completed.
    model: str | None = None

    @classmethod
    def from_flags(cls, widths: str | None, channels: str | None, **others: Any) -> Self:
        recipe = cls(_sizes("--widths", widths), _sizes("--channels", channels), **others)
        if recipe.dropout is not None and not 0 <= recipe.dropout < 1:
            raise Refusal(f"--dropout must be at least 0 and below 1; got {recipe.dropout}")
        if recipe.step is not None and not 0 < recipe.step < math.inf:
            raise Refusal(f"--step must be a positive number; got {recipe.step}")
        given = [f"--{name}" for name in NETWORK_FLAGS if getattr(recipe, name) is not None]
        if recipe.learner is not None and given:
            raise Refusal(f"--learner builds the whole model, so leave out {', '.join(given)}")
        return recipe

    def is_blend(self, source: str) -> bool:
        if self.model is not None:
            return self.model == "blend"
        described = any(getattr(self, name) is not None for name in (*NETWORK_FLAGS, "learner"))
        return not described and (source == "table" or self.image_encoder is not None)

    def completed(self, source: str, rows: int, shape: tuple[int, ...], task: str) -> Self:
        """`source` is "table", "images" or "idx", and `rows` counts the training rows."""
        if self.channels and len(shape) != 3:
            raise Refusal("--channels is for images, and this data has none")
        if self.is_blend(source):
            # What its networks are, so that a script finds the same settings for every model.
            network = {"widths": [128, 64], "channels": [], "dropout": 0.1, "rule": "backprop"}
            size = 64 if rows < 5_000 else 128 if rows < 250_000 else 512
            usual = {"batch_size": size, "epochs": 15, "patience": 4, "model": "blend"}
            return self._with(network | {"optimizer": "adamw", "step": 0.003} | usual)
        source = "table" if self.image_encoder else source
        batch_size = self.batch_size or (
            32 if source == "images" or rows < 2_000 else 128 if rows < 200_000 else 512
        )
        # Small data needs many passes, and gets them cheaply.
        least, most = (10, 60) if source == "images" else (10, 200)
        seen = {"table": 2_000_000, "idx": 800_000, "images": 300_000}[source]
        epochs = self.epochs or min(most, max(least, seen // rows))
        defaults: dict[str, Any] = {
            "model": "network",
            "batch_size": batch_size,
            "epochs": epochs,
            "patience": max(10, epochs // 4),
        }
        if self.learner is None:
            channels = [16, 32, 32] if source == "images" else []
            convolves = channels if self.channels is None else self.channels
            defaults |= {
                "channels": channels,
                "widths": [64] if convolves else [128, 64] if rows < 2_000 else [256, 128],
                "dropout": 0.25 if convolves else 0.1 if task == "classification" else 0.0,
                "rule": "backprop",
                "optimizer": "adamw",
                "step": _STEPS[self.optimizer or "adamw"],
            }
        return self._with(defaults)

    def _with(self, defaults: dict[str, Any]) -> Self:
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})

    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}


@dataclass(frozen=True)
class Sampling:
    """The columns that say how rows are split and weighed."""

    time: str | None = None
    group: str | None = None
    weight: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.settings().values()))

    def settings(self) -> dict[str, str]:
        return {f"{role}_column": name for role, name in asdict(self).items() if name}


def locate(spec: str) -> tuple[Path, str]:
    """The file and the function's name in `FILE.py:FUNCTION`."""
    file, _, name = spec.rpartition(":")
    if not file or not name.isidentifier():
        raise Refusal(f"--learner takes FILE.py:FUNCTION, as in mine.py:build; got {quoted(spec)}")
    if not Path(file).is_file():
        raise Refusal(f"--learner: there is no file {file}")
    return Path(file), name


def _sizes(flag: str, text: str | None) -> list[int] | None:
    if text is None:
        return None
    if text.strip() in ("", "0"):
        return []
    sizes = re.split(r"[,\s]+", text.strip())
    if not all(re.fullmatch(r"[1-9][0-9]{0,9}", size) for size in sizes):
        raise Refusal(f"{flag} takes positive whole numbers, as in 128,64; got {quoted(text)}")
    if len(sizes) > _MOST_LAYERS:
        raise Refusal(f"{flag} has {len(sizes)} layers, past the limit of {_MOST_LAYERS}")
    return [int(size) for size in sizes]
