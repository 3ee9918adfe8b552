"""`paralearn train`."""

import hashlib
import json
from pathlib import Path

import numpy as np

import paralearn as plr

from .card import KEY, Card
from .dataset import training_set
from .encoders import Classes
from .files import check_outputs
from .readers import limits
from .readers.options import Format, Roles
from .readers.text import Refusal, counted, encodable
from .recipe import Recipe, locate
from .scores import baselines, linear_is_better, score, score_table
from .split import Dataset
from .terminal import Terminal

_SAMPLE_ROWS = 32


def run(
    terminal: Terminal,
    path: Path,
    out: Path,
    report: Path | None,
    form: Format,
    roles: Roles,
    recipe: Recipe,
    *,
    balance: bool,
    resume: bool | None,
) -> None:
    checkpoint = out.parent / f"{out.name}.checkpoint"
    check_outputs(
        {"--out": out, "the checkpoint": checkpoint, "--report": report}, {"the data": path}
    )
    if not 0 < roles.test_size < 1:
        raise Refusal(f"--test-size must be between 0 and 1; got {roles.test_size}")
    if roles.size > limits.IMAGE_SIDE:
        raise Refusal(f"--size is past the limit of {limits.IMAGE_SIDE:,}")
    terminal.status(f"Reading {path} ...")
    data = training_set(path, form, roles)
    task, rows = data.target.task, len(data.y.train)
    if balance and task != "classification":
        raise Refusal("--balance is for classes, and this target is a quantity")
    recipe = recipe.completed(data.source, rows, data.inputs.shape, task)
    card = _card(path, data, recipe, roles.seed, balance)
    terminal.say(*card.notes)

    # JAX loads only now, so that bad data is refused at once.
    from . import fitting, learners, models

    if recipe.learner is None:
        learner = learners.stock_learner(recipe, *models.spaces(card), task, rows)
    else:
        learner = learners.own_learner(recipe.learner, *models.spaces(card))
    model = fitting.starting_model(terminal, checkpoint, learner, card, roles.seed, resume)
    train = data.x.train, _targets(data, data.y.train, learner)
    validation = data.x.validation, _targets(data, data.y.validation, learner)
    fitting.fit(terminal, model, recipe, train, validation, checkpoint)

    terminal.status("Testing, and fitting the linear baseline ...")
    answers = models.answers(model, card, data.x.test)
    predicted = answers.argmax(axis=1) if task == "classification" else answers
    guesses = {"model": predicted, **baselines(data, card)}
    scores = {who: score(data.y.test, guess, task) for who, guess in guesses.items()}
    card = card.model_copy(update={"scores": scores})
    model.metadata[KEY] = card.model_dump()
    model.save(out)
    checkpoint.unlink()

    best = min(model.history, key=lambda record: record["validation_loss"])["epoch"]
    epochs = f"Trained for {counted(len(model.history), 'epoch')}, and kept epoch {best}."
    terminal.say(epochs, "", f"On {counted(len(predicted), 'test row')}:")
    terminal.table(score_table(card))
    if linear_is_better(card) and recipe.widths and not recipe.channels:
        terminal.say(
            "The linear baseline did better on these rows. --widths 0 trains such a model."
        )
    terminal.say("", f"Saved the model as {out}.")
    if report is not None:
        spread = slice(None, None, 1 + rows // _SAMPLE_ROWS)  # The rows may be sorted by class.
        sample = train[0][spread], train[1][spread]
        _write_report(report, model, card, epochs, data.y.test, predicted, sample)
        terminal.say(f"Wrote the report to {report}.")
    files = {"model": str(out), "report": report and str(report)}
    terminal.result(files | card.summary() | {"epochs": len(model.history), "best_epoch": best})


def _card(path: Path, data: Dataset, recipe: Recipe, seed: int, balance: bool) -> Card:
    settings = recipe.settings() | {"seed": seed}
    digest = hashlib.sha256(json.dumps(settings).encode())
    for array in (data.x.train, data.y.train, data.x.validation, data.y.validation):
        digest.update(np.ascontiguousarray(array).data)
    if recipe.learner is not None:
        digest.update(locate(recipe.learner)[0].read_bytes())
    rows = {name: len(part) for name, part in data.y._asdict().items()}
    split = "Rows: {train:,} to train, {validation:,} to stop early, {test:,} to test."
    return Card(
        data=encodable(path.resolve().name),
        inputs=data.inputs,
        target=data.target,
        rows=rows,
        notes=[*map(encodable, data.notes), split.format(**rows)],
        settings=settings,
        balance=balance,
        job=digest.hexdigest(),
    )


def _targets(data: Dataset, y: np.ndarray, learner: "plr.Learner") -> np.ndarray:
    if not isinstance(data.target, Classes):
        return data.target.encode(y)
    graph = learner.graph
    if len(graph.outputs) == 1 and graph.error_on(graph.outputs[0]).takes_classes:
        return y
    return (y[:, None] == np.arange(data.target.width)).astype(np.float32)


def _write_report(
    path: Path,
    model: "plr.Model",
    card: Card,
    epochs: str,
    truth: np.ndarray,
    predicted: np.ndarray,
    sample: tuple[np.ndarray, np.ndarray],
) -> None:
    from .._base.files import atomic
    from .._drawing.report import render

    (_, metric, other, *_), own, linear, constant = score_table(card)
    scores = {f"Test {metric}": own[1], f"Test {other}": own[2]}
    scores |= {f"{row[0].capitalize()}: {metric}": row[1] for row in (linear, constant)}
    page = render(
        model,
        title=f"Predicting {card.target.name} from {card.data}",
        facts=[*card.notes, epochs],
        scores=scores,
        truth=truth,
        predicted=predicted,
        labels=card.target.labels if isinstance(card.target, Classes) else None,
        sample=sample,
    )
    with atomic(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
