"""The progress bar."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any


def _watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextlib.contextmanager
def progress_bar(
    show: bool | None, epochs: int
) -> Iterator[Callable[[int, float, Mapping[str, Any]], None]]:
    """Yield a function that shows which epoch, from 0, is how far done, and its measures."""
    if not epochs or not (_watched() if show is None else show):
        yield lambda *_: None
        return
    from rich import console, progress  # Slow to import, and most runs show nothing.

    # As a terminal even in a notebook, where Rich would otherwise need widgets.
    screen = console.Console(stderr=True, force_terminal=True, force_jupyter=False)
    with progress.Progress(
        progress.TextColumn("epoch {task.fields[epoch]}"),
        progress.BarColumn(20),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.description}", markup=False),
        console=screen,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task, drawn = bar.add_task("", total=epochs, epoch=f"1/{epochs}"), 0.0

        def draw(epoch: int, fraction: float, record: Mapping[str, Any]) -> None:
            nonlocal drawn
            shown = (key for key in record if key == "loss" or key.startswith("validation_"))
            text = "  ".join(f"{k.removesuffix('_loss')} {record[k]:.4g}" for k in shown)
            place = f"{epoch + 1}/{epochs}"
            bar.update(task, completed=epoch + fraction, description=text, epoch=place)
            if time.monotonic() > drawn + 0.1:  # Drawing takes longer than a small epoch.
                bar.refresh()
                drawn = time.monotonic()

        yield draw
