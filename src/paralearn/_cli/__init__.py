"""The `paralearn` command. It imports JAX only inside commands, so that help appears at once."""

import atexit
import enum
import gc
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from .. import __version__
from .._readers.options import Format, Roles
from .recipe import RULES, Recipe, Sampling
from .terminal import Terminal

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

_DATA, _MODEL, _TRAINING = "Reading the data", "The model", "Training"

Task = enum.StrEnum("Task", ["classification", "regression"])
Rule = enum.StrEnum("Rule", list(RULES))  # type: ignore[misc]
Optimizer = enum.StrEnum("Optimizer", ["adamw", "adam", "momentum", "sgd"])
Decimal = enum.StrEnum("Decimal", ["point", "comma"])
Dates = enum.StrEnum("Dates", ["dmy", "mdy"])


def _flag(panel: str, text: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=text, rich_help_panel=panel, **more)


Data = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="A CSV, TSV, Parquet or xlsx table, a folder of IDX files, or a folder of images.",
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file that `train` wrote.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
OwnLearner = Annotated[
    str | None,
    _flag(
        _MODEL,
        "Run this function of yours, which takes (dom, cod) and returns a Learner.",
        metavar="FILE.py:FUNCTION",
    ),
]
Encoding = Annotated[str | None, _flag(_DATA, "The text encoding, such as cp1251.", metavar="NAME")]
Sheet = Annotated[str | None, _flag(_DATA, "The workbook's sheet.", metavar="NAME")]
DecimalMark = Annotated[Decimal | None, _flag(_DATA, "The decimal mark, where it is ambiguous.")]
DateOrder = Annotated[Dates | None, _flag(_DATA, "The order in dates, where it is ambiguous.")]
Missing = Annotated[
    list[str] | None, _flag(_DATA, "A further spelling of a missing value.", metavar="TEXT")
]
NoHeader = Annotated[
    bool, _flag(_DATA, "The first row is data; columns are called 1, 2, ...", "--no-header")
]


def _imported() -> None:
    """Collect garbage again, if `main` stopped that. What has been made so far lasts to the end."""
    if not gc.isenabled():
        gc.freeze()
        gc.enable()


def _version(asked: bool) -> None:
    if asked:
        print(f"paralearn {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Learning algorithms that compose. Train a model on your own files, and predict with it."""


@app.command()
def train(
    data: Data,
    out: Annotated[Path, Option("--out", "-o", metavar="MODEL", help="The model file to write.")],
    target: Annotated[
        str | None, Option("--target", "-t", metavar="COLUMN", help="The column to predict.")
    ] = None,
    task: Annotated[
        Task | None,
        Option(metavar="NAME", help="classification or regression; else the values decide."),
    ] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML report.")] = None,
    json: Json = False,
    ignore: Annotated[
        list[str] | None, _flag(_DATA, "Leave these columns out.", metavar="COLUMNS")
    ] = None,
    categorical: Annotated[
        list[str] | None, _flag(_DATA, "Read these columns as categories.", metavar="COLUMNS")
    ] = None,
    numeric: Annotated[
        list[str] | None, _flag(_DATA, "Read these columns as numbers.", metavar="COLUMNS")
    ] = None,
    text: Annotated[
        list[str] | None, _flag(_DATA, "Read these columns as free text.", metavar="COLUMNS")
    ] = None,
    images: Annotated[
        list[str] | None, _flag(_DATA, "Read these columns as paths of images.", metavar="COLUMNS")
    ] = None,
    keep_case: Annotated[
        bool, _flag(_DATA, "Tell labels apart by letter case.", "--keep-case")
    ] = False,
    missing: Missing = None,
    label: Annotated[
        list[str] | None,
        _flag(_DATA, "A class that is spelled like a missing value, such as NA.", metavar="TEXT"),
    ] = None,
    decimal: DecimalMark = None,
    dates: DateOrder = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    no_header: NoHeader = False,
    size: Annotated[int, _flag(_DATA, "Resize a folder's images to this side.", min=1)] = 100,
    widths: Annotated[
        str | None, _flag(_MODEL, "The hidden layers; 0 for none.", metavar="128,64")
    ] = None,
    channels: Annotated[
        str | None, _flag(_MODEL, "The convolutions, for images; 0 for none.", metavar="16,32")
    ] = None,
    dropout: Annotated[float | None, _flag(_MODEL, "The share of hidden units dropped.")] = None,
    rule: Annotated[
        Rule | None, _flag(_MODEL, f"How it learns: {', '.join(RULES)}.", metavar="NAME")
    ] = None,
    optimizer: Annotated[
        Optimizer | None, _flag(_MODEL, "By default, adamw.", "--optimizer", "--optimiser")
    ] = None,
    step: Annotated[float | None, _flag(_MODEL, "The largest step size (learning rate).")] = None,
    learner: OwnLearner = None,
    text_encoder: Annotated[
        str | None, _flag(_MODEL, "A Hugging Face model or folder, to read text.", metavar="NAME")
    ] = None,
    image_encoder: Annotated[
        str | None, _flag(_MODEL, "A Hugging Face model or folder, to read images.", metavar="NAME")
    ] = None,
    balance: Annotated[
        bool, _flag(_MODEL, "Predict as if all classes were equally common.", "--balance")
    ] = False,
    epochs: Annotated[int | None, _flag(_TRAINING, "The most passes to make.", min=1)] = None,
    batch_size: Annotated[int | None, _flag(_TRAINING, "Rows per step.", min=1)] = None,
    patience: Annotated[
        int | None, _flag(_TRAINING, "Stop after this many epochs with no gain.", min=1)
    ] = None,
    test_size: Annotated[float, _flag(_TRAINING, "The share of rows held out to test.")] = 0.2,
    time_column: Annotated[
        str | None, _flag(_TRAINING, "Test on the latest rows by this column.", metavar="COLUMN")
    ] = None,
    group_column: Annotated[
        str | None, _flag(_TRAINING, "Never split rows that share this value.", metavar="COLUMN")
    ] = None,
    weight_column: Annotated[
        str | None, _flag(_TRAINING, "Weigh each row by this column.", metavar="COLUMN")
    ] = None,
    seed: Annotated[int, _flag(_TRAINING, "Drives all that is random.", min=0, max=2**31 - 1)] = 0,
    resume: Annotated[
        bool | None,
        _flag(
            _TRAINING,
            "Insist on the checkpoint, or ignore it. By default it is used if it fits.",
            "--resume/--no-resume",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Train a model on your data, and test it on rows that it has not seen.

    A table gets a blend of trees and networks. Flags that describe a network give that one instead.
    """
    with Terminal(json) as terminal:
        from .train import run

        _imported()
        form = Format(encoding, sheet, decimal, dates, tuple(missing or ()), not no_header)
        columns = tuple(ignore or ()), tuple(categorical or ()), tuple(numeric or ())
        roles = Roles(target, task, *columns, keep_case, size, test_size, seed, tuple(label or ()))
        roles = replace(roles, text=tuple(text or ()), images=tuple(images or ()))
        recipe = Recipe.from_flags(
            widths,
            channels,
            dropout=dropout,
            rule=rule and rule.value,
            optimizer=optimizer and optimizer.value,
            step=step,
            learner=learner,
            epochs=epochs,
            batch_size=batch_size,
            patience=patience,
            text_encoder=text_encoder,
            image_encoder=image_encoder,
        )
        by = Sampling(time_column, group_column, weight_column)
        run(terminal, data, out, report, form, roles, recipe, by, balance=balance, resume=resume)


@app.command()
def predict(
    model: ModelFile,
    data: Data,
    out: Annotated[
        Path | None,
        Option("--out", "-o", metavar="FILE", help="The CSV to write; by default it is printed."),
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMNS", help="Copy these columns to the output.")
    ] = None,
    verbatim: Annotated[
        bool,
        Option("--verbatim", help="Put no ' before text that a spreadsheet takes for a formula."),
    ] = False,
    json: Json = False,
    learner: OwnLearner = None,
    missing: Missing = None,
    decimal: DecimalMark = None,
    dates: DateOrder = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    no_header: NoHeader = False,
) -> None:
    """Write a prediction for each row or image, in order, as CSV."""
    with Terminal(json) as terminal:
        from .predict import run

        _imported()
        form = Format(encoding, sheet, decimal, dates, tuple(missing or ()), not no_header)
        run(terminal, model, data, out, form, keep or [], verbatim, learner)


@app.command()
def show(
    model: ModelFile,
    out: Annotated[
        Path | None, Option("--out", "-o", metavar="FILE.svg", help="Draw the diagram as SVG.")
    ] = None,
    json: Json = False,
    learner: OwnLearner = None,
) -> None:
    """Describe and draw a model."""
    with Terminal(json) as terminal:
        from .show import run

        _imported()
        run(terminal, model, out, learner)


@app.command()
def demo() -> None:
    """Train trees and a network as one composite on handwritten digits, and test it."""
    from .demo import run

    _imported()
    run()


def main() -> None:
    from .._engine.disk import keep_compiled_code

    # Searching the imported modules for garbage, now and at exit, would slow a short command.
    gc.disable()
    atexit.register(gc.freeze)
    keep_compiled_code()
    app(prog_name="paralearn")
