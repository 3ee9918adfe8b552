"""Outputs for many rows, and the classes of a model that meets them as they arrive."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from .._diagram.boxes import Batch
from .._diagram.values import Batches
from .._engine.runner import Examples
from ..protocol import Flank
from . import data as reading
from .trainer import Trainer


def outputs_of(
    trainer: Trainer, blocks: Iterable[tuple[Batches, int]], size: int | None = None
) -> tuple[Batches, int]:
    found = [(trainer.answers(Examples(xs, (), rows), size), rows) for xs, rows in blocks]
    if len(found) == 1:
        return found[0]
    outputs, counts = zip(*found, strict=True)
    return jax.tree.map(lambda *pieces: np.concatenate(pieces), *outputs), sum(counts)


def arrived_classes(trainer: Trainer) -> list[Any] | None:
    """The classes so far, if the last part meets them as they arrive."""
    graph = trainer.graph
    if not graph.nodes or not isinstance(last := graph.nodes[-1].box, Flank):
        return None
    return last.classes(trainer.params()[graph.names[-1]])


def arrived_probabilities(trainer: Trainer, X: Any, count: int) -> np.ndarray:
    (wire,) = trainer.graph.nodes[-1].inputs
    inputs, rows = reading.read_inputs(trainer.graph, X, trainer.dtype)
    found = trainer.plain.sweep.values(trainer.params(), inputs, Batch(rows, trainer.dtype))
    scores = np.asarray(found[wire], np.float64)[:, :count]
    if count < 2:
        return np.ones_like(scores)
    return trainer.graph.error_on(wire).class_probabilities(scores)
