import shlex

import pytest
from typer.testing import CliRunner

from weald.cli.commands import app


@pytest.fixture
def weald(tmp_path, monkeypatch):
    """Run a command line in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, f"weald {line}\n{result.output}"
        return result

    return run
