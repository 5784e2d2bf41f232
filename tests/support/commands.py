"""Running opscope and Python as a user would."""

import glob
import importlib.util
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
OPSCOPE = str(Path(sys.executable).with_name("opscope"))
TORCH = Path(importlib.util.find_spec("torch").origin).parent


def environment(**variables):
    return {**os.environ, **{name: str(value) for name, value in variables.items()}}


def run(*command, status=0, env=None, **options):
    """Runs to the end, and checks the exit status unless `status` is None."""
    command = [str(word) for word in command]
    done = subprocess.run(command, env=environment(**env or {}), capture_output=True, text=True, timeout=900, **options)
    assert status is None or done.returncode == status, f"{command}: {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def cli(*arguments, **options):
    return run(OPSCOPE, *arguments, **options)


def pythons():
    """Returns this interpreter, those of pyenv, and any that OPSCOPE_TEST_PYTHONS lists."""
    found = glob.glob(os.path.expanduser("~/.pyenv/versions/3.1[0-9].*/bin/python"))
    return [sys.executable, *sorted(found), *os.environ.get("OPSCOPE_TEST_PYTHONS", "").split()]


def python_command(script):
    return [sys.executable, "-c", textwrap.dedent(script)]


def python(script, **options):
    return run(*python_command(script), **options)


def info(*inputs):
    return json.loads(cli("info", *inputs, "--json").stdout)


def rows(*inputs):
    return {row["name"]: row for row in table(*inputs)}


def counts(*inputs):
    return {name: row["count"] for name, row in rows(*inputs).items()}


def table(*arguments):
    return json.loads(cli("summary", *arguments, "--json").stdout)["rows"]


def steps_of(*arguments):
    """The rows of `summary --by step`, in the order of their numbers."""
    return sorted(table(*arguments, "--by", "step"), key=lambda row: (row.get("rank", 0), row["step"]))


def compared(*arguments, status=0):
    return json.loads(cli("diff", *arguments, "--json", status=status).stdout)
