"""Fixtures for the tests of `translate` and `validate`."""

import shutil
import subprocess

import pytest

from tilewright._cli.main import main
from tilewright._translate import cutile_jl


@pytest.fixture(autouse=True)
def _own_front_end(monkeypatch):
    """The tests mean the same on a machine that has cuTile.jl."""
    monkeypatch.setattr(cutile_jl, "is_installed", lambda: False)


@pytest.fixture
def command(capsys):
    """Runs the command line in this process, and gives its status and all that it printed."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return status, printed.out + printed.err

    return run


@pytest.fixture
def julia():
    """Runs Julia, and gives what it printed."""
    if not shutil.which("julia"):
        pytest.skip("needs Julia on the PATH")

    def run(*arguments):
        options = ["--startup-file=no", "-O0"]
        result = subprocess.run(["julia", *options, *map(str, arguments)], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run
