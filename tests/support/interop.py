"""Runs scripts that use Holistic Trace Analysis or Paddle, in the environment that `make interop` makes for them."""

import json
import os
import textwrap
from pathlib import Path

import pytest

from support.commands import run

PYTHON = os.environ.get("INTEROP_PYTHON")
needs_interop = pytest.mark.skipif(not PYTHON, reason="it needs large packages; run `make interop`")


def evaluate(script, *arguments):
    """Runs the script with the arguments in `sys.argv`, and returns its variable `result`, passed through JSON."""
    ending = "\nimport json, pathlib\npathlib.Path('result.txt').write_text(json.dumps(result))"
    run(PYTHON, "-c", textwrap.dedent(script) + ending, *arguments)
    return json.loads(Path("result.txt").read_text())
