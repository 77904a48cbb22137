import io
import os
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from defendotron.cli.main import run_command_line

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """Return the directory of public data sets and networks, which are not part of the project."""
    directory = Path(os.environ.get("DEFENDOTRON_REFERENCE", Path(__file__).parents[2] / "shared" / "reference"))
    if not directory.is_dir():
        pytest.skip("the public reference data are absent; set DEFENDOTRON_REFERENCE to their directory")
    return directory


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command():
    """Return a function that runs a command line in this process."""

    def run_command(*arguments):
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            status = run_command_line([str(argument) for argument in arguments])
        return CommandResult(status, out.getvalue(), err.getvalue())

    return run_command
