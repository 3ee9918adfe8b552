"""One run of `paralearn train`: building its learner, training it, testing it and saving it."""

import contextlib
from pathlib import Path
from typing import Any, cast

import numpy as np

import paralearn as plr

from .._base.files import atomic
from .._readers.text import counted
from .._training.ends import encoded
from .._training.saving import ENDS
from . import encoding, fitting, learners
from .card import KEY, Card, Classes, Member
from .dataset import Dataset
from .models import answers
from .recipe import Recipe
from .scores import baselines, linear_is_better, member_table, score, score_table
from .terminal import Terminal

_SAMPLE_ROWS = 32
_FEW_IMAGES = 2000


class Job:
    """`fields` are those of the card that neither the data nor the learner gives."""

    def __init__(
        self, terminal: Terminal, data: Dataset, recipe: Recipe, fields: dict[str, Any]
    ) -> None:
        self._terminal, self._data, self._recipe = terminal, data, recipe
        self._blended = recipe.is_blend(data.source)
        self._rows, self._weights = data.rows.train, data.weighing(data.rows.train)
        self._encoder = None if data.pixels else encoding.encoder(data, recipe)
        shape = data.x.shape[1:] if self._encoder is None else (self._encoder.cod.size,)
        self._card = Card(
            version=2,
            inputs=data.inputs,
            pixels=data.pixels,
            target=data.target,
            shape=shape,
            **fields,
        )
        self._metadata: dict[str, Any] = {KEY: self._card.model_dump()}
        self._learner = self._inner()
        if self._encoder is not None:
            decoder = encoding.decoder(
                data, encoding.output_error(self._learner), self._card.balance
            )
            self._learner = self._encoder >> self._learner >> decoder
            if recipe.learner is not None:  # So that `load` needs only the user's own learner.
                self._metadata[ENDS] = self._encoder, decoder

    def _inner(self) -> plr.Learner:
        data, recipe, card = self._data, self._recipe, self._card
        dom, cod = plr.R(*card.shape), plr.R(card.target.width)
        if recipe.learner is not None:
            return learners.own_learner(recipe.learner, dom, cod)
        if self._encoder is None or not self._blended:
            return learners.stock_learner(recipe, dom, cod, card.target.task, len(self._rows))
        return plr.tables.blend(
            self._encoder,
            data.features(self._rows),
            cod.size,
            "softmax" if isinstance(card.target, Classes) else "quadratic",
            members=None if data.source == "table" else ["linear"],
            groups=data.groups,
            epochs=recipe.epochs,
            batch_size=recipe.batch_size,
            patience=recipe.patience,
        )

    def _pair(self, rows: np.ndarray) -> tuple[Any, np.ndarray]:
        x, y, graph = self._data.features(rows), self._data.y[rows], self._learner.graph
        if self._encoder is not None:
            return x, encoding.answers(self._data, rows)
        if len(graph.outputs) == 1 and graph.error_on(graph.outputs[0]).takes_classes:
            return x, y
        return x, y[:, None] == np.arange(self._card.target.width)

    def train(self, checkpoint: Path, seed: int, resume: bool | None) -> plr.Model:
        terminal, recipe, held = self._terminal, self._recipe, self._data.rows.validation
        job = self._card.job
        model = fitting.starting_model(terminal, checkpoint, self._learner, job, seed, resume)
        model.metadata = self._metadata
        # A bag takes all the rows at once, and makes its own steps and folds of them.
        options: dict[str, Any] = {"batch_size": len(self._rows), "shuffle": False}
        if not self._blended:
            validation = *self._pair(held), self._data.weighing(held)
            options = {"batch_size": recipe.batch_size, "validation": validation}
            options["patience"] = recipe.patience
        rows = self._pair(self._rows)
        fitting.fit(
            terminal, model, rows, recipe.epochs, checkpoint, weights=self._weights, **options
        )
        return model if self._blended else model.restore_best()

    def _matrix(self, rows: np.ndarray, training: bool) -> Any:
        x = self._data.features(rows)
        return (
            x.reshape(len(x), -1) if self._encoder is None else encoded(self._encoder, x, training)
        )

    def _tested(self, model: plr.Model) -> tuple[Card, np.ndarray]:
        data, card, test = self._data, self._card, self._data.rows.test
        found = answers(model, card, data.features(test))
        train = self._matrix(self._rows, True), data.y[self._rows], self._weights
        guesses = {"model": found, **baselines(card, *train, self._matrix(test, False))}
        scores = {
            who: score(data.y[test], own, data.weighing(test)) for who, own in guesses.items()
        }
        members = []
        if self._blended:
            state, parts = model.params["blend"], cast(Any, model.learner.parts["blend"]).members
            losses = state["losses"]
            if not isinstance(card.target, Classes):
                losses = np.sqrt(2 * losses) * card.target.scale
            own = zip(
                (list(f.parts)[-1] for f in parts),
                state["weights"].tolist(),
                losses.tolist(),
                strict=True,
            )
            members = [Member(name=name, weight=weight, loss=loss) for name, weight, loss in own]
        return card.model_copy(update={"scores": scores, "members": members}), found

    def finish(self, model: plr.Model, out: Path, report: Path | None, checkpoint: Path) -> None:
        terminal, history = self._terminal, model.history
        terminal.status("Testing, and fitting the linear baseline ...")
        card, found = self._tested(model)
        best, trained = len(history), f"Trained a blend for {counted(len(history), 'epoch')}."
        if not self._blended:
            best = min(history, key=lambda record: record["validation_loss"])["epoch"]
            trained = f"Trained for {counted(len(history), 'epoch')}, and kept epoch {best}."
        saved = model
        if self._blended and self._data.source == "images" and len(self._data.y) < _FEW_IMAGES:
            # With so few, each picture counts, and their features are worked out already.
            rows = np.arange(len(self._data.y))
            saved = plr.Model(self._learner, model.seed)
            saved.fit(*self._pair(rows), self._recipe.epochs, len(rows), progress=False)
            note = "After the test, the saved model was trained again with the test rows too."
            card = card.model_copy(update={"notes": [*card.notes, note]})
            terminal.say(note)
        saved.metadata = self._metadata | {KEY: card.model_dump()}
        with (
            contextlib.ExitStack() as files
        ):  # All that can fail comes before the model is replaced.
            if report is not None:
                from .report import page

                sample = self._pair(self._rows[:: 1 + len(self._rows) // _SAMPLE_ROWS])
                text = page(model, card, self._data, found, trained, sample)
                files.enter_context(atomic(report)).write_text(text, encoding="utf-8")
            saved.save(out)
        with contextlib.suppress(OSError):
            checkpoint.unlink()

        terminal.say(trained)
        if card.members:
            terminal.say("", "Its members, on rows that they did not train on:")
            terminal.table(member_table(card))
        terminal.say("", f"On {counted(len(found), 'test row')}:")
        terminal.table(score_table(card))
        if linear_is_better(card) and self._recipe.widths and not self._recipe.channels:
            advice = "" if self._blended else " --widths 0 trains such a model."
            terminal.say(f"The linear baseline did better on these rows.{advice}")
        terminal.say("", f"Saved the model as {out}.")
        if report is not None:
            terminal.say(f"Wrote the report to {report}.")
        paths = {"model": str(out), "report": report and str(report)}
        terminal.result(paths | card.summary() | {"epochs": len(history), "best_epoch": best})
