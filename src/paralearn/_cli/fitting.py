"""Running the epochs, with progress and a checkpoint that outlasts Ctrl-C or a kill."""

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import paralearn as plr

from .._readers.text import Refusal
from .models import read_card
from .terminal import Interrupted, Terminal

CHECKPOINT_SECONDS = 5.0
# Where there is no terminal for a bar, progress is a line this often.
_LINE_SECONDS = 5.0


def starting_model(
    terminal: Terminal, path: Path, learner: plr.Learner, job: str, seed: int, resume: bool | None
) -> plr.Model:
    """The checkpoint at `path` if it is of this very job, and otherwise a new model."""
    if resume is not False and path.exists():
        try:
            saved = read_card(path)
            if saved is None or saved.job != job:
                raise Refusal(f"{path} is from other data or other flags")
            model = plr.load(path, learner)
        except ValueError as problem:
            if resume:
                raise Refusal(f"cannot resume: {problem}") from None
            terminal.say(f"Starting afresh: {problem}.")
        else:
            terminal.say(f"Resuming from {path}, in epoch {len(model.history) + 1}.")
            return model
    elif resume:
        terminal.say(f"Starting afresh: there is no {path}.")
    return plr.Model(learner, seed)


def fit(
    terminal: Terminal,
    model: plr.Model,
    rows: tuple[Any, Any],
    epochs: int,
    path: Path,
    **options: Any,
) -> None:
    """Train to the end, keeping a checkpoint at `path`."""
    save_at, line_at, history = 0.0, 0.0, model.history
    shown, has_bar, warned = len(history), sys.stderr.isatty(), False

    def save() -> bool:
        nonlocal warned
        try:
            model.save(path)
        except OSError as error:
            if not warned:
                reason = error.strerror or error
                terminal.aside(
                    f"warning: cannot write {path} ({reason}), so no run can resume this one"
                )
            warned = True
            return False
        return True

    def tick(model: plr.Model) -> None:
        # Saving and reading the history take longer as it grows, so both go by the clock.
        nonlocal save_at, line_at, shown
        if (now := time.monotonic()) >= save_at:
            save()
            # A large model saves less often, so that saving takes at most a twentieth of the time.
            save_at = now + max(CHECKPOINT_SECONDS, 20 * (time.monotonic() - now))
        if not has_bar and now >= line_at and len(history := model.history) > shown:
            line_at, shown, last = now + _LINE_SECONDS, len(history), history[-1]
            losses = (
                f"{key.removesuffix('_loss')} {last[key]:.4g}" for key in last if "loss" in key
            )
            terminal.aside(f"epoch {shown}/{epochs}  {'  '.join(losses)}")

    left = 0 if shown and history[-1].get("stopped") else max(epochs - shown, 0)
    try:
        with _terminate_as_interrupt():
            model.fit(*rows, epochs=left, progress=has_bar, callback=tick, **options)
    except KeyboardInterrupt:
        saved = f", and saved {path}. The same command resumes from it" * save()
        raise Interrupted(f"Stopped{saved}.") from None
    except plr.NonFiniteError as error:
        path.unlink(missing_ok=True)
        raise Refusal(f"training diverged, at {error}. Try a smaller step size") from None
    save()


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
