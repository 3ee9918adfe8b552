import json
import shlex

import pytest
from typer.testing import CliRunner

from paralearn._cli import app


class Command:
    """Runs `paralearn` in this process."""

    def __call__(self, line, status=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, line):
        return json.loads(self(f"{line} --json").stdout)

    def refusal(self, line):
        """The one line with which it fails."""
        (message,) = [m for m in self(line, 1).stderr.splitlines() if not m.startswith("epoch ")]
        assert message.startswith("error: ") and "PARALEARN_TRACEBACK" not in message
        return message


@pytest.fixture(scope="session")
def paralearn():
    return Command()


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PARALEARN_TRACEBACK", raising=False)
