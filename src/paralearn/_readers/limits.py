"""What the command refuses. docs/files.md and docs/command.md state these."""

from .text import Refusal

COLUMNS = 25_000
CELLS = 2**28
CELL_CHARACTERS = 2**20
LINE_CHARACTERS = 2**24
WORKBOOK_BYTES = 2**31
CATEGORIES = 50_000
CLASSES = 5_000
IMAGE_SIDE = 1_024
#: Of all the encoded rows together, which training holds in memory as float32.
NUMBERS = 2**30
WEIGHTS = 2**27
#: The fewest rows that can be split three ways.
FEWEST_ROWS = 6


def check_size(where: object, rows: int, width: int, remedy: str) -> None:
    if rows * width > NUMBERS:
        raise Refusal(
            f"{where}: {rows:,} rows of {width:,} numbers are past the limit of "
            f"{NUMBERS:,} numbers. {remedy}"
        )


def check_columns(where: object, count: int, spare: int = 1) -> None:
    if count > spare * COLUMNS:
        raise Refusal(f"{where} has {count:,} columns, past the limit of {COLUMNS:,}")
