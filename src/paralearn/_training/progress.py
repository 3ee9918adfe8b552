"""The progress bar."""

import sys
from types import TracebackType
from typing import Any, Self


def _watched() -> bool:
    if "ipykernel" in sys.modules:
        return True
    return sys.stderr is not None and sys.stderr.isatty()


class Bar:
    """One line on standard error, redrawn in place, which terminals and notebooks both show."""

    WIDTH = 20

    def __init__(self, show: bool | None, epochs: int) -> None:
        self._show = _watched() if show is None else show
        self._epochs, self._length = epochs, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        if self._length:
            print(file=sys.stderr, flush=True)

    def draw(self, epoch: int, fraction: float, record: dict[str, Any]) -> None:
        """Show that `fraction` of this fit's epoch number `epoch`, from 0, is done."""
        if not self._show:
            return
        done = (epoch + fraction) / self._epochs
        bar = ("#" * round(self.WIDTH * done)).ljust(self.WIDTH, "-")
        line = f"epoch {epoch + 1}/{self._epochs} [{bar}] {done:4.0%}"
        for key, label in (("loss", "loss"), ("validation_loss", "validation")):
            if key in record:
                line += f"  {label} {record[key]:.4g}"
        print(f"\r{line.ljust(self._length)}", end="", file=sys.stderr, flush=True)
        self._length = len(line)
