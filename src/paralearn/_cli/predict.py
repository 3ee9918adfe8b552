"""`paralearn predict`."""

import contextlib
import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._base.files import atomic
from .._readers.options import Format
from .._readers.sources import rows_to_predict
from .._readers.text import Refusal, counted, label_key, quoted
from .card import Card, Classes, Quantity
from .files import check_outputs
from .models import answers, open_model, read_card
from .terminal import Terminal, inert

# A spreadsheet runs a cell that starts so, unless it is a number or only signs.
_FORMULA = re.compile(r"[\s\0]*[=+\-@＝＋－＠]|[\t\r]")
_HARMLESS = re.compile(r"[+-]+|[+-][0-9.,]+(?:[eE][+-]?[0-9]+)?%?")
# Rows are predicted in blocks of at most this many probabilities.
_BLOCK = 2**20


def as_text(cell: str) -> str:
    """A cell that a spreadsheet shows, and does not run."""
    return f"'{cell}" if _FORMULA.match(cell) and not _HARMLESS.fullmatch(cell) else cell


def run(
    terminal: Terminal,
    path: Path,
    data: Path,
    out: Path | None,
    form: Format,
    keep: Sequence[str],
    verbatim: bool,
    spec: str | None,
) -> None:
    if out is None and terminal.as_json:
        raise Refusal("--json prints a summary, so the predictions need --out FILE")
    check_outputs({"--out": out}, {"the model": path, "the data": data})
    if (card := read_card(path)) is None:
        raise Refusal(
            f"{path} was not made by `paralearn train`, so it does not say how to read data. "
            "Use it from Python, with paralearn.load"
        )
    model = open_model(path, card, spec)
    rows, target = rows_to_predict(data, form, card.inputs, keep), card.target
    labels = target.labels if isinstance(target, Classes) else []
    header = ["prediction", *(f"probability_{label}" for label in labels)]
    if clash := {*map(label_key, header)}.intersection(map(label_key, rows.kept)):
        raise Refusal(f"--keep: the output has a column {quoted(clash.pop())} of its own")
    header = [*rows.kept, *header]

    marked: list[str] = []

    def shown(cells: Sequence[str]) -> list[str]:
        texts = list(cells) if verbatim else [as_text(cell) for cell in cells]
        if not marked:
            marked.extend(cell for cell, text in zip(cells, texts, strict=True) if cell != text)
        return (
            [inert(text) for text in texts] if out is None and terminal.stdout.isatty() else texts
        )

    count, names, size = 0, shown(labels), max(1, _BLOCK // target.width)
    with _output(terminal, out) as file:
        writer = csv.writer(file)
        for read, kept in rows:
            x = _inputs(card, data, read, kept)
            if not count:
                writer.writerow(shown(header))
            for start in range(0, len(x), size):
                block = slice(start, start + size)
                columns = _columns(answers(model, card, x[block]), target, names)
                writer.writerows(
                    zip(*(shown(cells[block]) for cells in kept), *columns, strict=True)
                )
            count += len(x)
    notes = list(rows.notes)
    if marked:
        notes.append(
            f"Put ' before text that a spreadsheet would run, such as {quoted(marked[0])} "
            "(--verbatim leaves it as it is)."
        )
    if not card.scores:
        notes.append(f"{path} is a checkpoint, so its training is unfinished.")
    terminal.say(*notes, f"Wrote {counted(count, 'prediction')}{f' to {out}' if out else ''}.")
    terminal.result({"out": str(out), "rows": count, "columns": header, "notes": notes})


def _inputs(card: Card, data: Path, read: Any, kept: list[list[str]]) -> Any:
    if card.pixels:
        return card.pixels.encode(read)
    if card.inputs.kind == "table":
        return read
    if not kept:
        raise Refusal(f"{data} has no image files for the model's encoder")
    root = data if data.is_dir() else data.parent
    return [{"image": str(root / name)} for name in kept[0]]


def _columns(found: np.ndarray, target: Classes | Quantity, names: list[str]) -> list[list[str]]:
    if isinstance(target, Quantity):
        # float32 resolves a ten-millionth of the target's spread, wherever its mean may be.
        digits = 6 - int(np.floor(np.log10(target.scale)))
        return [[repr(round(value, digits)) for value in found.tolist()]]
    shares = [[f"{share:.6g}" for share in column] for column in found.T.tolist()]
    return [[names[i] for i in found.argmax(axis=1)], *shares]


@contextlib.contextmanager
def _output(terminal: Terminal, out: Path | None) -> Iterator[IO[str]]:
    if out is not None:
        with atomic(out) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            yield file
        return
    terminal.give_up_stdout()
    if isinstance(terminal.stdout, io.TextIOWrapper):
        terminal.stdout.reconfigure(encoding="utf-8", newline="")
    yield terminal.stdout
    terminal.stdout.flush()
