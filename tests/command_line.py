"""The command line, run within this process."""

import json
import shlex

import pytest
from typer.testing import CliRunner

from conefold.cli.app import make_app

APP = make_app()


def run(line, code=0):
    result = CliRunner().invoke(APP, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == code, result.output
    assert "\x1b" not in result.stdout
    return result


def facts(line, code=0):
    """All of standard output must be one object of strict JSON."""
    return json.loads(run(f"{line} --json", code).stdout, parse_constant=pytest.fail)
