"""What `--report` puts on its page."""

from typing import Any

import numpy as np
import polars as pl

import paralearn as plr

from .._drawing.report import Bars, render
from .card import Card, Classes
from .dataset import Dataset
from .models import answers
from .scores import loss_name, member_table, row_losses, score_table, written

_SHUFFLED_CELLS = 2**16
_MOST_COLUMNS, _SHOWN_COLUMNS = 512, 20


def page(
    model: plr.Model, card: Card, data: Dataset, found: np.ndarray, trained: str, sample: Any
) -> str:
    """`found` is the model's answers for the test rows, and `sample` a few training rows."""
    (_, metric, *others), own, linear, constant = score_table(card)
    scores = {f"Test {name}": cell for name, cell in zip([metric, *others], own[1:], strict=True)}
    scores |= {f"{row[0].capitalize()}: {metric}": row[1] for row in (linear, constant)}
    bars = []
    if card.members:
        (_, title, _), *cells = member_table(card)
        caption = (
            "Each member is five copies of one learner. Its score is on training rows, each judged "
            "by the copy that never trained on it."
        )
        rows = [(row[:2], row[2], m.weight) for row, m in zip(cells, card.members, strict=True)]
        bars.append(Bars("The blend", caption, ("member", title, "weight"), rows))
    if data.source == "table" and 1 < data.x.width <= _MOST_COLUMNS:
        bars.append(_columns(model, card, data))
    classes = card.target.labels if isinstance(card.target, Classes) else None
    return render(
        model,
        title=f"Predicting {card.target.name} from {card.data}",
        facts=[*card.notes, trained],
        scores=scores,
        truth=data.y[data.rows.test],
        predicted=found.argmax(axis=1) if classes else found,
        labels=classes,
        sample=None if card.members else sample,
        bars=bars,
    )


def importance(model: plr.Model, card: Card, data: Dataset) -> dict[str, float]:
    """How much the test loss rises when each column is shuffled (Breiman, 2001), largest first."""
    rng, names = np.random.default_rng(model.seed), data.x.columns
    rows = data.rows.test
    if data.weights is not None:
        rows = rows[data.weights[rows] > 0]
    rows = rng.permutation(rows)[: min(2000, _SHUFFLED_CELLS // len(names))]
    table, order = data.x[rows], rng.permutation(len(rows))
    tables = [table, *(table.with_columns(table[name].gather(order)) for name in names)]
    found = answers(model, card, pl.concat(tables))
    losses = row_losses(np.tile(data.y[rows], len(tables)), found).reshape(len(tables), -1)
    usual, *shuffled = np.average(losses, 1, data.weighing(rows)) ** (0.5 if found.ndim == 1 else 1)
    rises = {name: float(loss - usual) for name, loss in zip(names, shuffled, strict=True)}
    return dict(sorted(rises.items(), key=lambda pair: -pair[1]))


def _columns(model: plr.Model, card: Card, data: Dataset) -> Bars:
    rises, (key, title) = importance(model, card, data), loss_name(card)
    caption = (
        f"How much the {title} on test rows rises when one column is shuffled. Columns that say "
        "the same thing share the credit."
    )
    if len(rises) > _SHOWN_COLUMNS:
        caption += f" These are the first {_SHOWN_COLUMNS} of {len(rises):,}."
    largest = max(*rises.values(), 1e-12)
    rows = [([name], written(key, rise), max(rise, 0) / largest) for name, rise in rises.items()]
    return Bars("Which columns matter", caption, ("column", "rise"), rows[:_SHOWN_COLUMNS])
