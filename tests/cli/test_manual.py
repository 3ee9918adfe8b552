"""The pages on the command, run from top to bottom."""

import re
import sys
from pathlib import Path

import pytest
from typer.main import get_command

from paralearn._cli import app
from paralearn._readers import limits

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "command.md").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("page", ["command.md", "files.md"])
def test_its_commands_run(paralearn, monkeypatch, page):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    printed, names, text = "", {}, (DOCS / page).read_text(encoding="utf-8")
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
        if language == "sh":
            for line in code.splitlines():
                assert line.startswith("paralearn ")
                printed += paralearn(line.removeprefix("paralearn ")).stdout
        elif file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(code, names)
        else:  # Sample output, whose figures may differ between machines.
            for line in code.splitlines():
                assert _shape(line) in _shape(printed)


def _shape(text):
    return re.sub(r"[\d. ]+", " ", text).strip()


def test_it_has_every_flag_and_limit():
    commands = get_command(app).commands.values()
    flags = {name for command in commands for p in command.params for name in p.opts}
    assert not [flag for flag in flags if flag.startswith("--") and flag not in PAGE]
    pages = PAGE + (DOCS / "files.md").read_text(encoding="utf-8")
    stated = [value for name, value in vars(limits).items() if name.isupper()]
    assert not [value for value in stated if f"{value:,}" not in pages]
