"""`make test-churn` runs this for ten minutes on each Python."""

import json
import os
import sys

import pytest

import opscope
from support.commands import ROOT, TORCH, cli, pythons, run

SECONDS = os.environ.get("CHURN_SECONDS", "1.5")


@pytest.mark.parametrize("interpreter", pythons())
def test_sampling_survives_churn_and_mixes_up_no_code_objects(interpreter, tmp_path):
    variables = {}
    if "CHURN_SECONDS" in os.environ and interpreter != sys.executable:
        run(interpreter, "-m", "pip", "install", "--quiet", "--target", tmp_path / "packages", "greenlet")
        variables["PYTHONPATH"] = tmp_path / "packages"
    arguments = os.path.dirname(opscope.__file__), TORCH / "lib/libtorch_cpu.so", SECONDS
    done = run(interpreter, ROOT / "tests/support/churn.py", *arguments, env=variables)
    summary = json.loads(cli("summary", "run.opscope", "--by", "function", "--json").stdout)
    print(interpreter, done.stdout.strip(), summary["stack_samples"], "samples,", summary["torn_stacks"], "torn")
    assert "churn" in {row["name"] for row in summary["rows"]}
    made = [row for row in summary["rows"] if row["name"].startswith("made_") or row["file"].startswith("made_")]
    assert [row for row in made if row["name"] not in ("<module>", row["file"].removesuffix(".py"))] == []
