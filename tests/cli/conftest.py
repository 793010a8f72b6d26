import pytest
from typer.testing import CliRunner

from glmjax.cli.app import app


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    """The command's result, which must be a success."""

    def run(*arguments):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result

    return run


@pytest.fixture
def fail():
    """The command's error, which must be one line and all that it prints."""

    def fail(*arguments, code=1):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert (result.exit_code, result.stdout) == (code, "")
        [line] = result.stderr.splitlines()
        assert line.startswith("error: ")
        return line

    return fail
