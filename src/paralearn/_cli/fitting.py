"""Running the epochs, with progress and a checkpoint that outlasts Ctrl-C or a kill."""

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import paralearn as plr

from .card import KEY, Card
from .models import read_card
from .readers.text import Refusal
from .recipe import Recipe
from .terminal import Interrupted, Terminal

CHECKPOINT_SECONDS = 5.0
# Where there is no terminal for a bar, progress is a line this often.
_LINE_SECONDS = 5.0

Pair = tuple[np.ndarray, np.ndarray]


def starting_model(
    terminal: Terminal, path: Path, learner: plr.Learner, card: Card, seed: int, resume: bool | None
) -> plr.Model:
    """The checkpoint at `path` if it is of this very job, and otherwise a new model."""
    if resume is not False and path.exists():
        try:
            saved = read_card(path)
            if saved is None or saved.job != card.job:
                raise Refusal(f"{path} is from other data or other flags")
            model = plr.load(path, learner)
        except ValueError as problem:
            if resume:
                raise Refusal(f"cannot resume: {problem}") from None
            terminal.say(f"Starting afresh: {problem}.")
        else:
            terminal.say(f"Resuming from {path}, in epoch {len(model.history) + 1}.")
            model.metadata[KEY] = card.model_dump()
            return model
    elif resume:
        terminal.say(f"Starting afresh: there is no {path}.")
    model = plr.Model(learner, seed)
    model.metadata[KEY] = card.model_dump()
    return model


def fit(
    terminal: Terminal, model: plr.Model, recipe: Recipe, train: Pair, validation: Pair, path: Path
) -> None:
    """Train to the end, keeping a checkpoint at `path`, and return to the best parameters."""
    save_at, line_at, shown = 0.0, 0.0, len(model.history)
    has_bar = sys.stderr.isatty()

    def tick(model: plr.Model) -> None:
        nonlocal save_at, line_at, shown
        if (now := time.monotonic()) >= save_at:
            model.save(path)
            # A large model saves less often, so that saving takes at most a twentieth of the time.
            save_at = now + max(CHECKPOINT_SECONDS, 20 * (time.monotonic() - now))
        if not has_bar and now >= line_at and len(history := model.history) > shown:
            line_at, shown, last = now + _LINE_SECONDS, len(history), history[-1]
            losses = f"loss {last['loss']:.4g}  validation {last['validation_loss']:.4g}"
            terminal.aside(f"epoch {shown}/{recipe.epochs}  {losses}")

    stopped = shown and model.history[-1].get("stopped")
    try:
        with _terminate_as_interrupt():
            model.fit(
                *train,
                epochs=0 if stopped else max(recipe.epochs - shown, 0),
                batch_size=recipe.batch_size,
                progress=has_bar,
                validation=validation,
                patience=recipe.patience,
                callback=tick,
            )
    except KeyboardInterrupt:
        model.save(path)
        raise Interrupted(f"Stopped, and saved {path}. The same command resumes from it.") from None
    except plr.NonFiniteError as error:
        path.unlink(missing_ok=True)
        raise Refusal(f"training diverged, at {error}. Try a smaller step size") from None
    model.save(path)
    model.restore_best()


@contextlib.contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
