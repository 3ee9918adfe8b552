"""An epoch of `fit`: its steps, and what is measured and decided when it ends."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._diagram import parameters
from .position import Position
from .sources import Source
from .trainer import Trainer
from .validation import Validation


def run_epoch(
    trainer: Trainer, source: Source, batch_size: int, seed: int | None
) -> Iterator[Position]:
    """Learn the rest of the current epoch, shuffled by any `seed`, pausing after each chunk."""
    mark, windows = source.epoch(batch_size, None if seed is None else [seed, trainer.now.epochs])
    job = (mark, min(batch_size, source.rows), int(seed is not None)) if source.rows else (mark,)
    if trainer.now.position.job != job or trainer.now.position.row > (source.rows or math.inf):
        trainer.move(row=0, loss=0.0, job=job)
    for window in windows:
        for _ in trainer.chunks(window):
            yield trainer.now.position


def end_epoch(
    trainer: Trainer,
    held_out: Validation | None,
    patience: int | None,
    size: int | None,
    predict: Callable[..., Any],
) -> dict[str, Any]:
    """Tell the parts that ask, and record the epoch. If anything fails, neither is done."""
    before = trainer.now
    position, best = before.position, before.best
    record: dict[str, Any] = {"epoch": before.epochs + 1, "rows": position.row}
    record["loss"] = position.loss / position.row
    position = replace(position, row=0, loss=0.0, job=())
    try:
        trainer.now = trainer.after_epoch()
        if held_out is not None:
            record["validation_loss"] = mean_loss(trainer, held_out.source, size)
            record |= held_out.measure(lambda X: predict(X, batch_size=size))
        now = trainer.now
        if held_out is not None and patience is not None:
            score, lowest = held_out.score(record), position.best_loss
            if lowest is None or position.best_data != held_out.mark or score < lowest:
                position = replace(position, best_loss=score, best_data=held_out.mark, waited=0)
                best = trainer.snapshot()
            elif position.waited + 1 < patience:
                position = replace(position, waited=position.waited + 1)
            elif best is not None:
                record["stopped"], position = True, replace(position, waited=0)
                now = now._replace(runner=None, state=parameters.snapshot(trainer.graph, best))
        if trainer.plain.sweep.told_of_epochs and trainer.plain.sweep.finished(now.params()):
            record["stopped"] = True
        trainer.records[before.epochs :] = [record]
        before = now._replace(position=position, best=best, epochs=before.epochs + 1)
    finally:
        trainer.now = before
    return record


def mean_loss(trainer: Trainer, source: Source, most: int | None) -> float:
    total, rows = 0.0, 0
    for window in source.epoch(1, None)[1]:
        data = window.data
        runner, state = trainer.ready(data.rows, data.rows, training=False)
        size, rows = most or runner.most_rows(data.inputs), rows + data.rows
        for start in range(0, data.rows, size):
            chunk = data.take(window.order[start : start + size])
            losses = np.asarray(runner.losses(state, chunk), np.float64)
            if not np.isfinite(losses).all():
                losses = np.asarray(trainer.plain.losses(trainer.params(), chunk), np.float64)
            total += float(losses.sum())
    return total / rows


def warn_if_stalled(trainer: Trainer) -> bool:
    if reason := trainer.stalled():
        remedy = "To train on, start a learner with other settings from these weights"
        warnings.warn(f"{reason}, so it learns nothing more. {remedy}", stacklevel=3)
    return bool(reason)
