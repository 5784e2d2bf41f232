"""CI fails on a skip that it does not expect. These tests run pytest on a small file, with support/skips.py."""

import sys
from pathlib import Path

import pytest

from support.commands import ROOT, run

SKIPS = {
    "test_call.py": "def test(): pytest.skip({reason!r})",
    "test_mark.py": "@pytest.mark.skipif(True, reason={reason!r})\ndef test(): pass",
    "test_fixture.py": "@pytest.fixture\ndef thing(): pytest.skip({reason!r})\ndef test(thing): pass",
    "test_module.py": "pytest.importorskip('no_such_package', reason={reason!r})",
}
LISTED = "it needs large packages; run `make interop`"


def skip_in_every_way(reason, status, **variables):
    for name, code in SKIPS.items():
        Path(name).write_text("import pytest\n" + code.format(reason=reason))
    Path("pytest.ini").touch()
    variables = {"PYTHONPATH": ROOT / "tests", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1, "PYTEST_ADDOPTS": "", **variables}
    command = [sys.executable, "-m", "pytest", "-p", "support.skips", "--continue-on-collection-errors"]
    return run(*command, env=variables, status=status).stdout


@pytest.mark.parametrize("reason", ["the moon is full", LISTED], ids=["not listed", "its condition does not hold"])
def test_ci_fails_on_an_unexpected_skip(reason):
    printed = skip_in_every_way(reason, status=1, CI="true", INTEROP_PYTHON="python")
    assert "1 failed, 3 errors" in printed
    assert all(f"{name}:" in printed for name in SKIPS) and f"unexpected skip: {reason}" in printed


def test_ci_passes_with_a_listed_skip_whose_condition_holds():
    assert "4 skipped" in skip_in_every_way(LISTED, status=0, CI="true", INTEROP_PYTHON="")


def test_outside_ci_any_skip_is_only_reported():
    assert "4 skipped" in skip_in_every_way("the moon is full", status=0, CI="")


def test_this_suite_runs_with_the_plugin(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("support.skips")
